"""Record on generated maps, learn the base's dynamics, and compare them with real Doom."""

import dataclasses
import functools
import multiprocessing
import operator
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium as gym
import msgspec
import torch

from neural_doom_env.envs.map_choice import USERS_MAPS
from neural_doom_env.errors import UserError, check_count, check_seed
from neural_doom_env.evaluation import across_maps
from neural_doom_env.evaluation.rival import race, set_ups
from neural_doom_env.evaluation.speed import steps_per_second
from neural_doom_env.game.generator import generate
from neural_doom_env.ids import IDS
from neural_doom_env.manifest import Provenance, check_writable
from neural_doom_env.scenario import get_scenario
from neural_doom_env.support.hardware import cores, describe, pick_device
from neural_doom_env.support.progress import progress
from neural_doom_env.support.runs import claim
from neural_doom_env.support.storage import write_json
from neural_doom_env.training.mapped.collect import MOST_EPISODES, collect, episode_path
from neural_doom_env.training.mapped.trainer import train_base
from neural_doom_env.training.presets import Schedule
from neural_doom_env.worlds.mapped.checkpoint import BASE_FILE, base_folder, load_base, save_base

FORMAT_VERSION = 1

_BATCH_SIZE, _LEARNING_RATE = 2048, 0.008
_WARM_UP_STEPS, _RACE_SECONDS = 100, 10  # by then, monsters are awake
_SHARE = 50  # episodes that a worker records with one engine


@dataclasses.dataclass(frozen=True)
class BaseSettings:
    """Learn the dynamics of any map, and compare them with real Doom on maps that they never saw.

    The defaults make the shipped base, in about an hour and a half of one core.
    """

    out: Path = Path("runs/base")
    """The run's folder. The same command resumes it."""
    checkpoint: str | None = None
    """Only compare this one: a base's folder, or `base` for the shipped one."""
    tours: int = 4000
    """Episodes to record on generated maps, each on its own."""
    fights: int = 2000
    """Further episodes, with more monsters and more weapons."""
    errands: int = 3000
    """Further short ones, each at a door, a switch or another line with a special."""
    steps: int = 3600
    """Of training."""
    maps: int = 200
    """How many to compare on. With 0 it only trains."""
    first_map: int = 0
    """Their first number. To tune a base, take 3,000,000 or more."""
    workers: int = 2
    """Processes that record and compare."""
    seed: int = 0
    """Of training, and of the world's episodes."""
    save_scores: bool = False
    """Keep the comparison in the base's base.json."""

    def __post_init__(self) -> None:
        check_seed(self.seed)
        check_count("--tours", self.tours, least=2, most=MOST_EPISODES)
        check_count("--fights", self.fights, least=0, most=MOST_EPISODES)
        check_count("--errands", self.errands, least=0, most=MOST_EPISODES)
        check_count("--steps", self.steps)
        check_count("--workers", self.workers)
        check_count("--maps", self.maps, least=0, most=10_000)
        check_count("--first-map", self.first_map, least=0)
        if self.maps and USERS_MAPS.stop - self.maps < self.first_map < 3 * USERS_MAPS.stop:
            raise UserError(
                "maps from 1,000,000 to 2,999,999 are trained on: choose another --first-map"
            )


def base(settings: BaseSettings) -> dict[str, Any]:
    if not (
        folder := base_folder(settings.checkpoint) if settings.checkpoint else _learn(settings)
    ):
        raise UserError(f"{settings.checkpoint} is no base: it has no {BASE_FILE}")
    if settings.save_scores:
        check_writable(folder)
    world, manifest = load_base(folder)
    result = {"format_version": FORMAT_VERSION, "world_hash": manifest.world_hash}
    result |= {name: getattr(settings, name) for name in ("first_map", "maps", "seed")}
    result |= {"hardware": describe(pick_device("cpu"))}
    if settings.maps:
        result["speed"] = _speed(
            folder, range(settings.first_map, settings.first_map + settings.maps)
        )
        levels = [generate(settings.first_map + number) for number in range(settings.maps)]
        given, names = (world, levels, settings.seed), across_maps.PLAYERS
        jobs = [functools.partial(across_maps.measure_player, *given, name) for name in names]
        jobs.append(functools.partial(across_maps.measure_walk, *given))
        *players, walk = _run("Comparing", jobs, settings.workers)
        result |= {"walk": walk, "players": dict(zip(names, players, strict=True))}
    if settings.save_scores:
        write_json(folder / BASE_FILE, msgspec.structs.replace(manifest, scores=result))
    return result | {"world": str(folder)}


def _speed(folder: Path, maps: range) -> dict[str, Any]:
    """With a game on each map. The rival is raw ViZDoom in the default arena, where it is fast."""
    game: dict[str, Any] = {"checkpoint": folder, "maps": maps, "obs_type": "state"}
    with (
        closing(gym.make_vec(IDS["neural"], len(maps), **game)) as envs,
        set_ups(get_scenario(None), 2 * cores()) as rivals,
    ):
        envs.reset(seed=0, options={"map": range(len(maps))})
        for _ in range(_WARM_UP_STEPS):
            envs.step(envs.action_space.sample())
        return race(functools.partial(steps_per_second, envs), rivals["raw"], _RACE_SECONDS, 5)


def _learn(settings: BaseSettings) -> Path:
    made = {
        name: getattr(settings, name) for name in ("tours", "fights", "errands", "steps", "seed")
    }
    with claim(settings.out, "base", made):
        if not ((folder := settings.out / "world") / BASE_FILE).exists():
            paths, schedule = (
                _record(settings),
                Schedule(settings.steps, _BATCH_SIZE, _LEARNING_RATE),
            )
            world, real_steps = train_base(paths, schedule, settings.out, settings.seed)
            command = " ".join(["neural-doom base", *(f"--{name} {x}" for name, x in made.items())])
            save_base(
                world,
                folder,
                Provenance(real_steps, (command,), made, describe(pick_device("cpu"))),
            )
    return folder


def _record(settings: BaseSettings) -> list[Path]:
    (folder := settings.out / "episodes").mkdir(exist_ok=True)
    counts = {"tour": settings.tours, "fight": settings.fights, "errand": settings.errands}
    shares = [
        (x, range(n)[first : first + _SHARE])
        for x, n in counts.items()
        for first in range(0, n, _SHARE)
    ]
    _run("Recording", [functools.partial(collect, folder, *x) for x in shares], settings.workers)
    paths = (episode_path(folder, kind, number) for kind, own in shares for number in own)
    return [path for path in paths if path.exists()]


def _run(title: str, jobs: Sequence[Callable[[], Any]], workers: int) -> list[Any]:
    spawn, results = multiprocessing.get_context("spawn"), []
    with (
        ProcessPoolExecutor(workers, spawn, torch.set_num_threads, (1,)) as pool,
        progress(title, len(jobs)) as report,
    ):
        for result in map(operator.call, jobs) if workers == 1 else pool.map(operator.call, jobs):
            results.append(result)
            report(len(results), "")
    return results
