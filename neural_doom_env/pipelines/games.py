"""Open a world beside its real twin, or beside a recording of it."""

import atexit
import shlex
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from neural_doom_env.checkpoint import load_world
from neural_doom_env.data.recording import Recording
from neural_doom_env.errors import UserError
from neural_doom_env.evaluation.pixel_subject import PixelSubject
from neural_doom_env.evaluation.subject import Subject
from neural_doom_env.ids import IDS
from neural_doom_env.manifest import Manifest
from neural_doom_env.scenario import ARENA_FILE
from neural_doom_env.support.hardware import pick_device, pick_dtype
from neural_doom_env.support.storage import sha256
from neural_doom_env.worlds.finding import OnBase, World, any_world, game_of, is_shipped

MOST_STEPS = 2100  # of a scored episode: a game with no timeout might never end
# No shipped world has learned from this seed.
_QUICK_RECORDING = "--policy scripted --learn-steps 0 --play-steps 20000 --seed 9"
_MOST_GAMES = {"neural": 50, "real": 10}


@contextmanager
def scoring_envs(game: str, episodes: int, **arguments: Any) -> Iterator[VectorEnv]:
    games = min(episodes, _MOST_GAMES[game])
    with closing(gym.make_vec(IDS[game], games, max_episode_steps=MOST_STEPS, **arguments)) as envs:
        yield envs


def world_and_recording(settings: Any) -> tuple[World, Recording]:
    """From a command's flags. With no world named, it is the shipped one of the recorded game."""
    if missing := [folder for folder in settings.recording if not folder.exists()]:
        given = (name for name in ("scenario", "checkpoint") if getattr(settings, name))
        flags = "".join(f"--{name} {shlex.quote(getattr(settings, name))} " for name in given)
        flags += f"{_QUICK_RECORDING} --out {shlex.quote(str(missing[0]))}"
        raise UserError(f"{missing[0]} is missing. Make it with: neural-doom record {flags}")
    recording, scenario = Recording(settings.recording), settings.scenario
    if not (scenario or settings.checkpoint) and is_shipped(recording.scenario.name):
        scenario = recording.scenario.name
    world = any_world(scenario, settings.checkpoint)
    if not is_same_game(world, recording):
        raise UserError(f"{settings.recording[0]} is a recording of another game than the world's")
    is_old = isinstance(world[1], Manifest) and world[1].dynamics
    return world, with_objects(recording) if is_old else recording


def subject_of(world: World, device: str, dtype: str = "auto") -> Subject:
    if isinstance(manifest := world[1], OnBase):
        from neural_doom_env.training.mapped.scripts.subject import (
            BaseSubject,  # only this needs ViZDoom
        )

        return BaseSubject(manifest)
    own = load_world(world[0], where := pick_device(device), pick_dtype(dtype, where))
    if manifest.kind == "pixels":
        return PixelSubject(own)
    from neural_doom_env.worlds.legacy.subjects import SUBJECTS

    return SUBJECTS[manifest.kind](own)


def with_objects(recording: Recording) -> Recording:
    """As a version 4 mapped world needs it. An older one is replayed into scratch folders."""
    counters = set(recording.scenario.carried_counters)
    if all(x.has_actors and counters <= set(x.header.variables) for x in recording.episodes):
        return recording
    from neural_doom_env.pipelines.replay import replay  # only this needs ViZDoom

    scratch = Path(tempfile.mkdtemp(prefix="neural-doom-"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    folders = [scratch / str(number) for number in range(len(recording.parts))]
    for part, folder in zip(recording.parts, folders, strict=True):
        replay(part.episodes[0].path.parents[1], folder, None)
    return Recording(folders)


def is_same_game(world: World, recording: Recording) -> bool:
    """A user's own arena must be the very same. Other WADs change with ViZDoom's releases."""
    scenario, _, arena = game_of(world)
    own = scenario, arena and sha256(Path(arena))
    if own != (recording.scenario, recording.wads.get(ARENA_FILE)):
        return False
    if world[1].wads not in ({}, recording.wads):
        warnings.warn("The recording's WADs are not those the world learned.", stacklevel=2)
    return True


def world_inputs(folder: Path, manifest: Manifest | OnBase) -> dict[str, Any]:
    """What a run that plays a world and its twin depends on."""
    from neural_doom_env.game.engine import wad_hashes

    return {"world": manifest.rules_hash, "WAD": wad_hashes(*game_of((folder, manifest)))}
