"""A world's files: what is shipped, and what a damaged one says."""

import json

import gymnasium as gym
import pytest
import safetensors.torch
import torch

from neural_doom_env.agents.policy_file import read_policy
from neural_doom_env.errors import UserError
from neural_doom_env.game.engine import wad_hashes
from neural_doom_env.manifest import SHIPPED, UNFIT, find_world, shipped_checkpoints

FILES = ["manifest.json", "denoiser.safetensors", "episode_starts.safetensors"]


def load(folder, **arguments):
    return gym.make("NeuralDoom-v0", checkpoint=folder, **arguments)


def edit(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize("name", [*shipped_checkpoints(), *sorted(UNFIT.iterdir())])
def test_a_shipped_world_is_small_and_measured(name):
    folder, manifest = find_world(None, name)
    assert manifest.scores["verdict"]["fit"] or folder.parent == UNFIT
    assert sum(path.stat().st_size for path in folder.iterdir()) <= 8 * 2**20
    for role in ("autoencoder", "denoiser", "student"):
        tensors = safetensors.torch.load_file(folder / f"{role}.safetensors")
        assert {x.dtype for x in tensors.values() if x.is_floating_point()} == {torch.float16}
    assert manifest.wads == wad_hashes(manifest.scenario)
    for command in ("evaluate", "transfer", "verdict"):
        assert manifest.scores[command]["world_hash"] == manifest.world_hash


@pytest.mark.parametrize(("pattern", "mib"), [("**/*.*", 48), ("**/*-pixels/*", 12)])
def test_the_shipped_worlds_fit(pattern, mib):
    assert 0 < sum(path.stat().st_size for path in SHIPPED.glob(pattern)) <= mib * 2**20


def test_every_shipped_agent_opens():
    paths = [*SHIPPED.rglob("agent.safetensors"), *SHIPPED.rglob("best.safetensors")]
    assert paths and all(read_policy(path)[0] for path in paths)


@pytest.mark.parametrize("name", FILES)
def test_a_missing_file_is_named(world_copy, name):
    (world_copy / name).unlink()
    with pytest.raises(UserError, match=f"{name} is missing"):
        load(world_copy)


@pytest.mark.parametrize("name", FILES)
def test_a_truncated_file_is_named_even_if_the_world_is_loaded(world_copy, name, keep):
    keep(load(world_copy))
    (world_copy / name).write_bytes((world_copy / name).read_bytes()[:200])
    with pytest.raises(UserError, match=f"{name} is (damaged|truncated)"):
        load(world_copy)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.update(format_version=99, more=1), "format version 99.*upgrade"),
        (lambda m: m.update(surprise=1), "surprise"),
        (lambda m: m["denoiser"]["config"].update(width=24), "does not describe its files"),
        (lambda m: m["denoiser"]["config"].update(depth=2), "depth"),
        (lambda m: m["denoiser"].update(architecture="Other"), "unknown denoiser 'Other'"),
        (lambda m: m["scenario"].update(config="../other.cfg"), "scenario.config"),
    ],
)
def test_a_wrong_manifest_says_what_is_wrong(world_copy, change, message):
    edit(world_copy, change)
    with pytest.raises(UserError, match=message):
        load(world_copy)


def test_a_manifest_saved_on_windows_opens(world_copy, debug_world):
    path = world_copy / "manifest.json"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert find_world(None, world_copy)[1] == find_world(None, debug_world)[1]


def test_a_scenario_that_contradicts_the_checkpoint(debug_world):
    with pytest.raises(UserError, match="'defend_the_center', not of 'basic'"):
        load(debug_world, scenario="basic")
