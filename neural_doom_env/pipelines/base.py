"""Record on many maps, learn the base's dynamics and pictures, and compare them with real Doom."""

import dataclasses
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from msgspec.structs import replace

from neural_doom_env.envs.map_choice import USERS_MAPS
from neural_doom_env.errors import UserError, check_count, check_seed
from neural_doom_env.evaluation import across_maps
from neural_doom_env.evaluation.across_maps import Venue
from neural_doom_env.evaluation.perceptual import find_weights
from neural_doom_env.evaluation.rival import race, set_ups
from neural_doom_env.evaluation.speed import steps_per_second
from neural_doom_env.game.config_file import Game
from neural_doom_env.game.generator import generate
from neural_doom_env.game.maps import freedoom
from neural_doom_env.ids import IDS
from neural_doom_env.manifest import Provenance, check_writable
from neural_doom_env.scenario import get_scenario
from neural_doom_env.support.hardware import cores, describe, pick_device
from neural_doom_env.support.jobs import run_jobs
from neural_doom_env.support.runs import claim
from neural_doom_env.support.storage import write_json
from neural_doom_env.training.mapped.collect import MOST_SCALE
from neural_doom_env.training.mapped.pictures.scores import score
from neural_doom_env.training.mapped.pictures.trainer import learn_pictures
from neural_doom_env.training.mapped.scripts.recording import Recorder
from neural_doom_env.training.mapped.scripts.starts import collect_moments
from neural_doom_env.training.mapped.trainer import learn_dynamics
from neural_doom_env.worlds.mapped.artist import Pictures
from neural_doom_env.worlds.mapped.atlas import lacks
from neural_doom_env.worlds.mapped.checkpoint import BASE_FILE, base_folder, load_base, save_base
from neural_doom_env.worlds.mapped.picture_files import load_pictures, save_pictures
from neural_doom_env.worlds.mapped.step import Base

FORMAT_VERSION = 1

_LEVEL_SHARE = 3  # a level gets so many times the episodes of a generated map
_FILMED = 12  # generated maps
_RACED, _WARM_UP_STEPS, _RACE_SECONDS = 256, 100, 8  # games; by then, monsters are awake
_EXTREMES = ("E3M2", "E2M9")  # of the levels that it plays, the fewest lines and the most
_FIRST_LEVEL, _MOMENTS_STEPS = get_scenario("freedoom_e1m1"), 600


@dataclasses.dataclass(frozen=True)
class BaseSettings:
    """Learn to play and draw any map, and compare that with real Doom on maps that it never saw.

    The defaults make the shipped base, in about two hours of one core.
    """

    out: Path = Path("runs/base")
    """The run's folder. The same command resumes it."""
    checkpoint: str | None = None
    """Only compare this one: a base's folder, or `base` for the shipped one."""
    scale: float = 1.0
    """How many episodes to record, as a multiple of the shipped base's 17,640."""
    steps: int = 6000
    """Of training the dynamics."""
    films: int = 1200
    """How many episodes to film. With 0 it learns no pictures."""
    picture_steps: int = 12_000
    """Of training the denoiser. The autoencoder and the student get their shares besides."""
    maps: int = 100
    """How many generated maps to compare on. With 0 it only trains."""
    episodes: int = 6
    """Real ones, of each blind player on each map. The explorer plays half as many."""
    validation: bool = False
    """Compare on the maps and levels that are meant for tuning, in place of the test."""
    offline: bool = False
    """Leave out LPIPS-VGG, whose weights are a download of 553 MB."""
    workers: int = 2
    """Processes that record and compare."""
    device: str = "auto"
    """Where the pictures are learned: `auto`, which is CUDA if there is one, or `cpu`."""
    seed: int = 0
    """Of training, and of the world's episodes."""
    save_scores: bool = False
    """Keep the comparison in the base's base.json."""

    def __post_init__(self) -> None:
        check_seed(self.seed)
        if not 0 < self.scale <= MOST_SCALE:
            raise UserError(f"--scale must be over 0 and at most {MOST_SCALE}, not {self.scale}")
        check_count("--steps", self.steps)
        check_count("--films", self.films, least=0, most=20_000)
        check_count("--picture-steps", self.picture_steps)
        check_count("--workers", self.workers)
        check_count("--maps", self.maps, least=0, most=2000)
        check_count("--episodes", self.episodes, least=2, most=100)


def base(settings: BaseSettings) -> dict[str, Any]:
    folder = base_folder(settings.checkpoint) if settings.checkpoint else _learn(settings)
    if not folder:
        raise UserError(f"{settings.checkpoint} is no base: it has no {BASE_FILE}")
    if settings.save_scores:
        check_writable(folder)
    world, manifest = load_base(folder)
    result = {"format_version": FORMAT_VERSION, "world_hash": manifest.world_hash}
    result |= {x: getattr(settings, x) for x in ("validation", "maps", "episodes", "seed")}
    result |= {"hardware": describe(pick_device("cpu"))}
    if settings.maps:
        pictures = load_pictures(folder, manifest.pictures) if manifest.pictures else None
        result |= _compare(world, pictures, settings) | {"speed": _speed(folder, world, pictures)}
    if settings.save_scores:
        write_json(folder / BASE_FILE, replace(manifest, scores=result))
    return result | {"world": str(folder)}


def _compare(world: Base, pictures: Pictures | None, settings: BaseSettings) -> dict[str, Any]:
    first = 3 * USERS_MAPS.stop * settings.validation  # past all that training can use
    generated = [Venue(generate(first + number)) for number in range(settings.maps)]
    levels = _playable(world, freedoom.VALIDATION if settings.validation else freedoom.TEST)
    groups = {"generated maps": generated * settings.episodes}
    groups |= {x: [Venue(freedoom.read(x), x)] * (_LEVEL_SHARE * settings.episodes) for x in levels}
    cases = list(itertools.product(groups, across_maps.PLAYERS))
    jobs: list[Callable[[], Any]] = [
        functools.partial(across_maps.play_both, world, groups[where], name, settings.seed)
        for where, name in cases
    ]
    jobs.append(functools.partial(across_maps.measure_walk, world, generated, settings.seed))
    *played, walk = run_jobs("Comparing", jobs, settings.workers)
    both = dict(zip(cases, played, strict=True))
    for name in across_maps.PLAYERS if levels else ():
        both["all those levels", name] = np.concatenate([both[x, name] for x in levels], 1)
    players = defaultdict[str, Any](dict)
    for (where, name), own in both.items():
        players[where][name] = across_maps.compare(*own)
    blind = np.array([both["generated maps", name][..., 0] for name in across_maps.BLIND])
    lifetimes = blind.reshape(*blind.shape[:2], settings.episodes, -1).mean((0, 2))
    result = {"players": players, "walk": walk, "correlation": float(np.corrcoef(lifetimes)[0, 1])}
    if pictures:
        vgg = find_weights("LPIPS-VGG", None, settings.offline)
        filmed = {
            "generated maps": [generated[:_FILMED]],
            "levels": [groups[x][:1] for x in levels],
        }
        jobs = [
            functools.partial(score, world, pictures, x, settings.seed, vgg)
            for x in filmed.values()
            if x
        ]
        result["pictures"] = dict(
            zip(filmed, run_jobs("Drawing", jobs, settings.workers), strict=False)
        )
    return result


def _playable(world: Base, levels: Sequence[str]) -> list[str]:
    """A base from few episodes may know too little for any."""
    return [x for x in levels if not lacks(freedoom.read(x), across_maps.SKILL, world.vocabulary)]


def _speed(folder: Path, world: Base, pictures: Pictures | None) -> dict[str, Any]:
    """The rival is raw ViZDoom in the default arena, where it is fast."""
    games: dict[str, Any] = {f"{_RACED} generated maps": {"maps": range(_RACED)}}
    games |= {x: {"scenario": freedoom.scenario(x).name} for x in _playable(world, _EXTREMES)}
    speeds = defaultdict[str, Any](dict)
    with set_ups(get_scenario(None), 2 * cores()) as rivals:
        for view, where in itertools.product(["state", *["screen"] * bool(pictures)], games):
            envs = gym.make_vec(
                IDS["neural"], _RACED, checkpoint=folder, obs_type=view, **games[where]
            )
            envs.reset(seed=0, options={"map": games[where].get("maps")})
            for _ in range(_WARM_UP_STEPS):
                envs.step(envs.action_space.sample())
            ours = functools.partial(steps_per_second, envs)
            speeds[view][where] = race(ours, rivals["raw"], _RACE_SECONDS, 5)
    return speeds


def _learn(settings: BaseSettings) -> Path:
    made = {x: getattr(settings, x) for x in ("scale", "steps", "films", "picture_steps", "seed")}
    flags = (f"--{name.replace('_', '-')} {x}" for name, x in made.items())
    command = " ".join(["neural-doom base", *flags])
    run, workers, seed = settings.out, settings.workers, settings.seed
    device = pick_device(settings.device)
    with claim(run, "base", made):
        if not ((folder := run / "world") / BASE_FILE).exists():
            world, steps = learn_dynamics(run, settings.scale, settings.steps, workers, seed)
            hardware = describe(pick_device("cpu"))
            save_base(world, folder, Provenance(steps, (command,), made, hardware))
        world, manifest = load_base(folder)
        if settings.films and not manifest.pictures:
            sizes = settings.films, settings.picture_steps
            pictures, steps = learn_pictures(world, run, *sizes, workers, seed, device)
            steps += manifest.provenance.real_steps
            both = replace(manifest.provenance, real_steps=steps, hardware=describe(device))
            manifest = replace(manifest, pictures=save_pictures(pictures, folder), provenance=both)
            write_json(folder / BASE_FILE, manifest)
        if _playable(world, [_FIRST_LEVEL.map or ""]):
            _keep_moments(world, folder / _FIRST_LEVEL.name, seed)
    return folder


def _keep_moments(world: Base, folder: Path, seed: int) -> None:
    """The first level has recorded starts, and no script to keep them."""
    folder.mkdir(exist_ok=True)
    with closing(Recorder(Game(_FIRST_LEVEL), seed)) as recorder:
        played = [recorder.play(number, False, _MOMENTS_STEPS) for number in range(4)]
    collect_moments(world, played).save(folder)
