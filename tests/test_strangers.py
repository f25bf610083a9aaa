"""A stranger's files are only data: whatever they hold, they open or get a clear refusal."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import gymnasium as gym
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neural_doom_env.data.recording import Recording
from neural_doom_env.errors import UserError

SAMPLES = Path(__file__).parent / "samples"
VALUES = st.sampled_from(
    [None, True, -1, 0, 1, 3, 2**16, 10**12, 0.5, "", "../x", "/x", [], [0], [[]], {}, {"a": 1}]
)


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 3)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


def changed(path, place, value):
    whole = inner = json.loads(path.read_text())
    for key in place[:-1]:
        inner = inner[key]
    inner[place[-1]] = value
    return json.dumps(whole)


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    return shutil.copytree(SAMPLES, tmp_path_factory.mktemp("copies") / "samples")


@settings(max_examples=150)
@given(name=st.sampled_from(["world-2", "world-3"]), data=st.data(), value=VALUES)
def test_any_manifest_plays_or_is_refused(copies, name, data, value):
    original = SAMPLES / name / "manifest.json"
    manifest = json.loads(original.read_text()) | {"provenance": 0, "files": 0, "scores": 0}
    place = data.draw(st.sampled_from(list(places(manifest))))
    (copies / name / "manifest.json").write_text(changed(original, place, value))
    with suppress(UserError), gym.make("NeuralDoom-v0", checkpoint=copies / name) as env:
        env.reset(seed=0)
        assert env.step(0)[0] in env.observation_space


@settings(max_examples=100)
@given(data=st.data(), value=VALUES)
def test_any_recording_header_opens_or_is_refused(copies, data, value):
    original = SAMPLES / "recording-2" / "recording.json"
    place = data.draw(st.sampled_from(list(places(json.loads(original.read_text())))))
    (copies / "recording-2" / "recording.json").write_text(changed(original, place, value))
    with suppress(UserError):
        recording = Recording([copies / "recording-2"])
        assert recording.episodes[0].variables(recording.scenario.counter_variables).shape[1] == 3


@settings(max_examples=300)
@given(
    position=st.integers(0, 1200) | st.integers(0, 20_000),
    byte=st.sampled_from(b'09"a\0'),
    cut=st.booleans(),
)
def test_any_episode_reads_whole_or_is_refused(copies, position, byte, cut):
    name = "recording-1/episodes/0000000.safetensors"
    data = (SAMPLES / name).read_bytes()
    rest = b"" if cut else bytes([byte]) + data[position + 1 :]
    (copies / name).write_bytes(data[:position] + rest)
    (original,) = Recording([SAMPLES / "recording-1"]).episodes
    with suppress(UserError):
        (episode,) = Recording([copies / "recording-1"]).episodes
        assert (episode.frames() == original.frames()).all()
        assert episode.labels().shape == original.labels().shape
        assert len(episode.array("actions")) + 1 == len(episode.variables(("HEALTH",))) == 3
        assert len(episode.sprites()["x"]) == 6


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (("denoiser", "config", "reading_blocks"), 10**6, "the limit is 64"),
        (("student", "config", "teacher", "width"), 10**9, "the limit is"),
        (("denoiser", "config", "width"), 2**19, "does not describe its files"),
        (("sampling", "denoising_steps"), 10**6, "<= 1000"),
        (("scores",), {"padding": "x" * 2**22}, "over the limit of 4 MiB"),
        (("scenario", "wad"), "../secret.wad", "scenario.wad"),
    ],
    ids=lambda value: "" if isinstance(value, dict) else None,
)
def test_a_world_over_a_limit(tmp_path, place, value, message):
    path = shutil.copytree(SAMPLES / "world-2", tmp_path / "world") / "manifest.json"
    path.write_text(changed(path, place, value))
    with pytest.raises(UserError, match=message):
        gym.make("NeuralDoom-v0", checkpoint=path.parent)


def test_a_batch_over_a_limit(env_id):
    with pytest.raises(UserError, match="num_envs must be at most"):
        gym.make_vec(env_id, 10**9)
    with pytest.raises(UserError, match="GiB for its states and screens"):
        gym.make_vec("NeuralDoom-v0", 2**16, screen_size=(4096, 4096))
