"""Recordings as a Minari dataset, for offline RL."""

import dataclasses
import importlib.util
import itertools
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from neural_doom_env.data.episode import UNKNOWN_SEED, Episode
from neural_doom_env.data.recording import Recording
from neural_doom_env.envs.recorded import recorded_spec
from neural_doom_env.envs.spaces import Interface
from neural_doom_env.errors import UserError
from neural_doom_env.scenario import ARENA_FILE, COUNTERS, Scenario
from neural_doom_env.support.progress import progress
from neural_doom_env.support.storage import check_room, write_bytes


@dataclasses.dataclass(frozen=True)
class ExportSettings:
    """Export recordings to Minari's own folder: ~/.minari/datasets, or MINARI_DATASETS_PATH."""

    recording: tuple[Path, ...] = (Path("runs/recording"),)
    """One or more folders that `record` or `play` wrote."""
    dataset: str | None = None
    """Minari's id for it. By default, neural-doom/SCENARIO-v0."""


def export(settings: ExportSettings) -> dict[str, Any]:
    if not importlib.util.find_spec("minari"):
        raise UserError("export needs Minari: pip install 'neural-doom[minari]'")
    import minari
    from minari.dataset.minari_dataset import parse_dataset_id
    from minari.storage import get_dataset_path

    recording = Recording(settings.recording)
    name = settings.dataset or f"neural-doom/{recording.scenario.name}-v0"
    try:
        parse_dataset_id(name)
    except (TypeError, ValueError):
        raise UserError(
            f"--dataset must look like name-v0 or space/name-v0, not {name!r}"
        ) from None
    if (folder := Path(get_dataset_path(name))).exists():
        raise UserError(f"{folder} exists already: choose another --dataset")
    interface = Interface(recording.scenario, None, "dict", None, None)
    buffers = _buffers(recording, interface)
    arena = recording.arena and folder.resolve() / ARENA_FILE
    twin: gym.Env = gym.Env()  # given a spec, Minari would make the game, which need not be here
    twin.spec = recorded_spec(recording.scenario, arena) if recording.scenario.env != "" else None
    try:
        warnings.filterwarnings("ignore", module="minari.utils")  # about publishing it
        dataset = minari.create_dataset_from_buffers(
            name,
            list(itertools.islice(buffers, 1)),
            env=twin,
            observation_space=interface.observation_space,
            action_space=interface.action_space,
            description="\n".join(recording.commands),
            jpeg_encoding=False,
        )
        if arena and recording.arena:
            write_bytes(arena, recording.arena.read_bytes())
        for buffer in buffers:
            dataset.update_dataset_from_buffer([buffer])
    except BaseException:  # half a dataset would pass for a whole one
        try:
            for path in folder.rglob("*.hdf5"):
                check_room(path)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        raise
    return {"dataset": name, "episodes": dataset.total_episodes, "steps": int(dataset.total_steps)}


def _buffers(recording: Recording, interface: Interface) -> Iterator[Any]:
    with progress("Exporting", len(recording.episodes)) as report:
        for done, episode in enumerate(recording.episodes, 1):
            yield _buffer(episode, recording.scenario, interface)
            report(done, "episodes")


def _buffer(episode: Episode, scenario: Scenario, interface: Interface) -> Any:
    """As RealDoom-v0 returned it: an ending repeats the last frame."""
    from minari.data_collector import EpisodeBuffer

    header, counters = episode.header, episode.variables(scenario.counter_variables)
    frames = episode.frames()[np.arange(header.steps + 1).clip(max=header.frames - 1)]
    last, terminated = np.arange(1, header.steps + 1) == header.steps, header.frames == header.steps
    return EpisodeBuffer(
        seed=None if header.seed == UNKNOWN_SEED else header.seed,
        observations=interface.observation(frames, episode.variables(scenario.variables)),
        actions=episode.array("actions").astype(np.int64),
        rewards=episode.array("rewards").tolist(),
        terminations=(last & terminated).tolist(),
        truncations=(last & (not terminated)).tolist(),
        infos=dict(zip(COUNTERS, counters.T.astype(scenario.counter_dtype), strict=True)),
    )
