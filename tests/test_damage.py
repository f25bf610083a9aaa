"""A damaged file ends a command with one line that names it."""

import shutil

import numpy as np
import pytest
import safetensors.numpy
import torch
from safetensors import safe_open
from test_formats import SAMPLES

from neural_doom_env.cli.main import main
from neural_doom_env.data.episode import Episode
from neural_doom_env.data.recording import Recording, episode_paths
from neural_doom_env.data.rows import cached_rows
from neural_doom_env.errors import UserError
from neural_doom_env.scenario import get_scenario
from neural_doom_env.support.runs import load_state, save_state


def zero(path, name, part=slice(None)):
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    tensors = safetensors.numpy.load_file(path)
    tensors[name][part] = 0
    safetensors.numpy.save_file(tensors, path, metadata)


def cut(path):
    path.write_bytes(path.read_bytes()[:-64])


@pytest.fixture
def refused(capsys):
    def check(path, *words):
        assert main([str(word) for word in words]) == 2
        assert str(path) in capsys.readouterr().err.splitlines()[-1]

    return check


@pytest.mark.parametrize("name", ["variables", "actions", "rewards", "tics", "actors", "lines"])
def test_zeros_in_a_recording(name, recording, tmp_path, refused):
    data = shutil.copytree(recording, tmp_path / "data")
    path = data / "map.safetensors" if name == "lines" else episode_paths(data)[3]
    zero(path, name, slice(-9, None))
    refused(path, "train", "--recording", data, "--preset", "debug", "--out", tmp_path / "out")


def test_zeros_in_an_episode_from_before_checksums(tmp_path):
    data = shutil.copytree(SAMPLES / "recording-3", tmp_path / "data")
    zero(path := episode_paths(data)[0], "variables", 1)
    with pytest.raises(UserError, match="no health, and plays on"):
        Episode(path).counters(get_scenario(None))


def test_a_finished_world_that_is_cut_short(recording, mapped_world, tmp_path, refused):
    out = shutil.copytree(mapped_world.parent, tmp_path / "run")
    cut(path := out / "world" / "script.safetensors")
    refused(path, "train", "--recording", recording, "--preset", "debug", "--out", out)
    refused(path, "info", "--checkpoint", out)
    shutil.rmtree(out / "world")
    cut(path := out / "script" / "state.pt")
    refused(path, "train", "--recording", recording, "--preset", "debug", "--out", out)


def test_zeros_in_a_state_and_a_short_cache(tmp_path):
    save_state(path := tmp_path / "state.pt", {"weights": torch.ones(999)})
    path.write_bytes(path.read_bytes().replace(np.ones(9, "f4").tobytes(), bytes(36), 1))
    with pytest.raises(UserError, match="delete it"):
        load_state(path)
    with pytest.raises(UserError, match="delete it"):
        cached_rows(iter(()), (9999, 2), path, "")


def test_a_changed_arena(tmp_path):
    flags = "--scenario my_way_home --policy random --learn-steps 0 --play-steps 5 --envs 1 --out"
    assert main(["record", *flags.split(), str(tmp_path)]) == 0
    cut(tmp_path / "arena.wad")
    with pytest.raises(UserError, match=r"arena\.wad is truncated"):
        Recording([tmp_path])
