"""The world's speed by batch size, beside ViZDoom's on the same cores."""

import contextlib
import dataclasses
import functools
import importlib.util
import math
from collections.abc import Iterator
from typing import Any, Literal

import torch

from neural_doom_env.checkpoint import load_world
from neural_doom_env.envs.any_map import make_batch
from neural_doom_env.envs.map_choice import parse_maps
from neural_doom_env.envs.spaces import Interface
from neural_doom_env.envs.vector import with_steps
from neural_doom_env.errors import UserError, check_count
from neural_doom_env.evaluation.cost import matmul_peak, step_costs
from neural_doom_env.evaluation.dry_run import META, count_base_step, count_step
from neural_doom_env.evaluation.rival import Turn, race, set_ups
from neural_doom_env.evaluation.speed import (
    busy_process,
    memory_in_use,
    peak_memory,
    settle,
    steps_per_second,
)
from neural_doom_env.manifest import Manifest
from neural_doom_env.scenario import Scenario, get_scenario
from neural_doom_env.support.hardware import cores, describe, pick_device, pick_dtype
from neural_doom_env.support.limits import MOST_ENVS
from neural_doom_env.support.progress import progress
from neural_doom_env.worlds.finding import OnBase, any_world
from neural_doom_env.worlds.mapped.atlas import SPARE_ROWS
from neural_doom_env.worlds.mapped.simulator import MapSimulator

FORMAT_VERSION = 1

_ENV_ARGUMENTS = (
    "scenario",
    "checkpoint",
    "obs_type",
    "output",
    "denoising_steps",
    "device",
    "dtype",
    "screen_size",
)
_NEVER_WAITING = {"output": "torch", "validate": False, "copy": False}
_TURNS, _SHARED_GAMES, _SHARED_TURNS = 5, 32, 3
_COST_GAMES = {"cuda": 1024, "cpu": 64}


@dataclasses.dataclass(frozen=True)
class BenchSettings:
    """Measure steps per second and peak memory by batch size, beside ViZDoom."""

    scenario: str | None = None
    """A shipped world's name, a config, a Freedoom level or `random_maps`."""
    checkpoint: str | None = None
    """A world's folder, or hf://user/repo, or `base`, in place of a shipped world."""
    batch_sizes: tuple[int, ...] = (1, 8, 32, 256)
    """The numbers of envs to time."""
    seconds: float = 5.0
    """How long each measurement runs."""
    obs_type: Literal["dict", "screen", "latent", "state"] = "dict"
    """What the envs observe."""
    output: Literal["numpy", "torch", "cupy"] = "numpy"
    """The kind of array that they return."""
    denoising_steps: int | None = None
    """In place of the world's own number."""
    device: str = "auto"
    """`auto`, which is CUDA if there is one, or any torch device."""
    dtype: str = "auto"
    """`auto`, `float32` or `bfloat16`."""
    full: bool = False
    """Also time states and latents; and a pixels world's parts, and its CUDA step with no graph."""
    screen_size: tuple[int, int] | None = None
    """The frames' height and width, in place of the world's own."""
    dry_run: bool = False
    """Time nothing, and count what a step would cost on CUDA. It needs no GPU."""
    maps: str | None = None
    """For the base: FIRST:END of generated ones. Their rival is ViZDoom's default arena."""

    def __post_init__(self) -> None:
        for size in self.batch_sizes or (0,):
            check_count("each of --batch-sizes", size, most=MOST_ENVS)
        if not 0 < self.seconds < math.inf:
            raise UserError(f"--seconds must be above 0, not {self.seconds}")


def bench(settings: BenchSettings) -> dict[str, Any]:
    manifest = any_world(settings.scenario, settings.checkpoint)[1]
    arguments = {name: getattr(settings, name) for name in _ENV_ARGUMENTS}
    arguments |= {"maps": parse_maps(settings.maps)} if settings.maps else {}
    if settings.dry_run:
        return _dry_run(settings, manifest, arguments)
    device = arguments["device"] = pick_device(settings.device)
    cheaper = ["state", "latent"] if manifest.dynamics else ["latent"]
    sizes = sorted(set(settings.batch_sizes))  # rising, so that the peak so far is each one's own
    kinds = dict.fromkeys([*(cheaper if settings.full else ()), settings.obs_type])
    raced = get_scenario(None) if manifest.scenario.is_generated else manifest.scenario
    has_rival = raced.has_formula and importlib.util.find_spec("vizdoom")
    engines = sorted({1, *(cores() * n for n in (1, 2, 4))}) if has_rival else []
    neural: list[dict[str, Any]] = []
    never_waiting: list[dict[str, Any]] = []
    with progress("Timing", len(sizes)) as report, contextlib.ExitStack() as stack:
        real, rival = _rivals(raced, engines, settings.seconds, stack)
        for done, size in enumerate(sizes, 1):
            for kind in kinds:
                own = {"obs_type": kind} | (
                    {} if kind == settings.obs_type else {"screen_size": None}
                )
                neural += _neural_speeds(settings, size, arguments | own, rival)
            if settings.full or size == sizes[-1]:
                never_waiting += _neural_speeds(settings, size, arguments | _NEVER_WAITING, rival)
            report(done, "")
        shared = min(sizes, key=lambda size: abs(size - _SHARED_GAMES))
        crowded = [_shared_speed(settings, shared, arguments)] if device.type == "cpu" else []
    return {
        "format_version": FORMAT_VERSION,
        "world_hash": manifest.world_hash,
        "hardware": describe(device),
        "dtype": neural[-1]["dtype"],
        "obs_type": settings.obs_type,
        "screen_size": settings.screen_size,
        "output": settings.output,
        "denoising_steps": neural[-1]["denoising_steps"],
        "neural": neural,
        "never_waiting": never_waiting,
        "beside_a_busy_process": crowded,
        "vizdoom": real,
        "costs": _costs(settings, arguments)
        if settings.full and isinstance(manifest, Manifest)
        else None,
    }


def _dry_run(settings: BenchSettings, manifest: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    dtype = pick_dtype("bfloat16" if settings.dtype == "auto" else settings.dtype, META)
    count = _base_counts if isinstance(manifest, OnBase) else _own_counts
    return {
        "format_version": FORMAT_VERSION,
        "world_hash": manifest.world_hash,
        "dry_run": "counts, not timings",
        "obs_type": settings.obs_type,
        "screen_size": settings.screen_size,
    } | count(settings, arguments, sorted(set(settings.batch_sizes)), dtype)


def _base_counts(
    _: BenchSettings, arguments: dict[str, Any], sizes: list[int], dtype: torch.dtype
) -> dict[str, Any]:
    steps = []
    for size in sizes:
        simulator: Any = make_batch(size, **arguments | {"device": "cpu"}).simulator
        if simulator.batch.atlas.size > size + SPARE_ROWS:
            raise UserError("a GPU holds all its maps at once: give --maps, such as 0:256")
        steps.append({"envs": size} | count_base_step(simulator, dtype))
    return {"dtype": str(dtype), "steps": steps}


def _own_counts(
    settings: BenchSettings, _: dict[str, Any], sizes: list[int], dtype: torch.dtype
) -> dict[str, Any]:
    world = load_world(settings.checkpoint or "", dtype=dtype)
    manifest = world.manifest
    if settings.obs_type == "state":
        manifest.check_mapped("--obs-type state")
    seen = settings.obs_type, settings.screen_size, None
    view = Interface(manifest.scenario, manifest.latent_shape, *seen).view
    sampling = with_steps(manifest.sampling, settings.denoising_steps)
    steps = [{"envs": size} | count_step(world, size, sampling, view) for size in sizes]
    return {"dtype": str(_dtype(world)), "steps": steps}


def _dtype(world: Any) -> torch.dtype:
    """What its picture networks really run in."""
    return world.denoiser.dtype


def _rivals(
    scenario: Scenario, counts: list[int], seconds: float, stack: contextlib.ExitStack
) -> tuple[list[dict[str, Any]], Turn | None]:
    """Each of ViZDoom's set-ups, timed; and the fastest, which runs until `stack` closes."""
    rows: list[dict[str, Any]] = []
    for count in counts:
        with set_ups(scenario, count) as turns:
            for name, turn in turns.items():
                rows.append({"envs": count, "set_up": name, "steps_per_second": turn(seconds / 2)})
    if not rows:
        return rows, None
    best = max(rows, key=lambda row: row["steps_per_second"])
    return rows, stack.enter_context(set_ups(scenario, best["envs"]))[best["set_up"]]


def _neural_speeds(
    settings: BenchSettings, size: int, arguments: dict[str, Any], rival: Turn | None
) -> Iterator[dict[str, Any]]:
    with contextlib.closing(make_batch(size, **arguments)) as envs:
        simulator: Any = envs.simulator
        is_base, is_cuda = isinstance(simulator, MapSimulator), simulator.device.type == "cuda"
        actions_on = simulator.device if arguments["output"] == "torch" else None
        ours = functools.partial(steps_per_second, envs, actions_on=actions_on)
        each_path = settings.full and is_cuda and "validate" not in arguments
        for graph in (False, True) if each_path and not is_base else [None]:
            if graph is not None:
                simulator.use_graph(graph)
            settle(envs, settings.seconds)
            before = memory_in_use(simulator.device)
            yield {
                "envs": size,
                "obs_type": arguments["obs_type"],
                "dtype": str(simulator.dtype if is_base else _dtype(simulator.world)),
                "denoising_steps": envs.denoising_steps,
                **race(ours, rival, settings.seconds, _TURNS),
                "peak_memory_mb": peak_memory(simulator.device) / 1e6,
                "memory_growth_mb": (memory_in_use(simulator.device) - before) / 1e6,
                "cuda_graph": is_cuda
                and (simulator.batch if is_base else simulator).graph is not None,
                "cuda_kernels": is_cuda and is_base,
            }


def _shared_speed(settings: BenchSettings, size: int, arguments: dict[str, Any]) -> dict[str, Any]:
    """In turns with and without a neighbour, since the machine's own speed drifts."""
    quiet, crowded = [], []
    with contextlib.closing(make_batch(size, **arguments)) as envs:
        settle(envs, settings.seconds)
        for _ in range(_SHARED_TURNS):
            quiet.append(steps_per_second(envs, settings.seconds / _SHARED_TURNS))
            with busy_process():
                crowded.append(steps_per_second(envs, settings.seconds / _SHARED_TURNS))
    share = sum(crowded) / sum(quiet)
    return {"envs": size, "steps_per_second": sum(crowded) / _SHARED_TURNS, "share_of_quiet": share}


def _costs(settings: BenchSettings, arguments: dict[str, Any]) -> dict[str, Any]:
    device = arguments["device"]
    games = min(_COST_GAMES.get(device.type, 64), max(settings.batch_sizes))
    with contextlib.closing(make_batch(games, **arguments)) as envs:
        parts = step_costs(envs.simulator, settings.seconds / 2)
        peak = matmul_peak(device, _dtype(envs.simulator.world), settings.seconds)
    return {"envs": games, "parts": parts, "matmul_peak_flops": peak}
