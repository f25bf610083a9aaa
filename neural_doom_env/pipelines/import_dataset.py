"""A Minari dataset as a recording, from which `train` makes a pixels world."""

import dataclasses
import importlib.util
import itertools
import shlex
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from PIL import Image
from scipy.spatial.distance import cdist

from neural_doom_env.data.episode import FORMAT_VERSION, UNKNOWN_SEED, EpisodeHeader, write_episode
from neural_doom_env.data.recording import LEAST_EPISODES, create_recording, episode_path
from neural_doom_env.envs import other
from neural_doom_env.errors import UserError
from neural_doom_env.scenario import COUNTERS, Scenario
from neural_doom_env.support.limits import LEAST_OTHER_STEPS
from neural_doom_env.support.progress import progress
from neural_doom_env.support.runs import claim
from neural_doom_env.support.storage import sha256

_STARTS = 16  # episodes whose first frames are compared with the game's
# By default Minari keeps frames as JPEG, which moves a block's mean by a few levels of 255.
_JPEG_BLOCK, _JPEG_LEVELS = 8, 4


@dataclasses.dataclass(frozen=True)
class ImportDatasetSettings:
    """Turn a Minari dataset with RGB frames and discrete actions into a recording."""

    dataset: tyro.conf.Positional[str]
    """Its id in Minari's own folder, or the path of its folder."""
    out: Path = Path("runs/recording")
    """The recording's folder. The same command resumes it."""
    env: str | None = None
    """The Gymnasium id of the real game, for `transfer`, in place of the one that it names."""


def import_dataset(settings: ImportDatasetSettings) -> dict[str, Any]:
    dataset, out = _load(settings.dataset), settings.out
    name, episodes, steps = dataset.id, int(dataset.total_episodes), int(dataset.total_steps)
    actions = other.count_actions(name, dataset.action_space)
    if not (frames_of := other.frame_finder(dataset.observation_space)):
        raise UserError(f"{name} has no RGB frames of uint8, only {dataset.observation_space}")
    if episodes < LEAST_EPISODES or steps < LEAST_OTHER_STEPS:
        raise UserError(
            f"a world needs {LEAST_EPISODES} episodes and {LEAST_OTHER_STEPS} steps, "
            f"and {name} has {episodes} and {steps}"
        )
    if twin := settings.env or _own_game(dataset):
        scenario = other.describe_env(twin)
        if len(scenario.actions) != actions:
            raise UserError(f"{twin} has {len(scenario.actions)} actions, and {name} {actions}")
        if settings.env:
            starts = [frames_of(x.observations)[0] for x in itertools.islice(dataset, _STARTS)]
            _check_looks(np.stack(starts), other.first_frames(scenario.name, _STARTS), name, twin)
    else:
        frame = frames_of(dataset[0].observations)[0]
        scenario = other.other_scenario(name, "", frame, other.numbered_actions(actions))
    command = shlex.join(["neural-doom", "import", name, *["--env", twin] * bool(settings.env)])
    with (
        claim(out, "import", {"command line": command}, {"dataset": _content(dataset)}),
        progress("Importing", episodes) as report,
    ):
        create_recording(out, scenario, {}, command)
        for number in range(episodes):
            if not (path := episode_path(out, number)).exists():
                episode = dataset[number]
                frames, first = frames_of(episode.observations), dataset.action_space.start
                seed = next(iter(dataset.storage.get_episode_metadata([episode.id]))).get("seed")
                _write(path, scenario, episode, frames, episode.actions - first, seed)
            report(number + 1, "episodes")
    return {"recording": str(out), "episodes": episodes, "steps": steps}


def _load(name: str) -> Any:
    if not importlib.util.find_spec("minari"):
        raise UserError("import needs Minari: pip install 'neural-doom[minari]'")
    import minari

    folder = Path(name).expanduser()
    try:
        if folder.is_dir():
            return minari.MinariDataset(folder / "data" if (folder / "data").is_dir() else folder)
        return minari.load_dataset(name)
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"cannot read the Minari dataset {name}: {error}") from None


def _content(dataset: Any) -> list[str]:
    files = sorted(Path(dataset.storage.data_path).rglob("*"))
    return [sha256(path) for path in files if path.is_file()]


def _check_looks(own: np.ndarray, real: np.ndarray, name: str, twin: str) -> None:
    """First frames [N, H, W, 3] of the dataset must be about as near the game's as those are to
    each other."""
    if own.shape[1:] != real.shape[1:]:
        raise UserError(
            f"{twin} has frames of shape {real.shape[1:]}, and {name} of {own.shape[1:]}: "
            "--env must be the very game, with any wrappers registered as part of its id"
        )
    own, real = (
        np.stack([np.array(Image.fromarray(x).reduce(_JPEG_BLOCK)).ravel() for x in frames])
        for frames in (own, real)
    )
    across, within = (cdist(x, real, "cityblock") / real.shape[1] for x in (own, real))
    np.fill_diagonal(within, np.inf)
    if np.median(across.min(1)) > 2 * np.median(within.min(1)) + _JPEG_LEVELS:
        raise UserError(f"the episodes of {name} do not begin as those of {twin} do")


def _own_game(dataset: Any) -> str:
    """The id that it was played in, unless that alone would make another game."""
    spec, reason = dataset.env_spec, "names no game"
    try:
        if spec:
            usual = other.registered(spec.id).kwargs | {"render_mode": None}
            if not spec.additional_wrappers and spec.kwargs | {"render_mode": None} == usual:
                return other.describe_env(spec.id).name
            reason = f"was played in {spec.id} with other settings or wrappers"
    except UserError as error:
        reason = f"names a game that cannot be played here ({error})"
    warnings.warn(
        f"The dataset {reason}. Its world will play, but `transfer` needs --env.", stacklevel=2
    )
    return ""


def _write(
    path: Path,
    scenario: Scenario,
    episode: Any,
    frames: np.ndarray,
    actions: np.ndarray,
    seed: int | None,
) -> None:
    steps, ended, infos = len(actions), bool(episode.terminations[-1]), episode.infos or {}
    if len(frames) != steps + 1 or not np.isfinite(episode.rewards).all():
        raise UserError(f"episode {episode.id} lacks frames, or has a reward that is no number")
    if not ((actions >= 0) & (actions < len(scenario.actions))).all():
        raise UserError(f"episode {episode.id} has an action that its space has not")
    known = {x: infos[x] for x in COUNTERS if np.shape(infos.get(x, ())) == (steps + 1,)}
    header = EpisodeHeader(
        format_version=FORMAT_VERSION,
        seed=UNKNOWN_SEED if seed is None else int(seed),
        policy="dataset",
        ending="goal" if ended else "stopped",
        steps=steps,
        frames=steps + (not ended),
        height=scenario.height,
        width=scenario.width,
        variables=COUNTERS,
        kinds=(),
    )
    write_episode(
        path,
        header,
        np.stack([other.fitted(frame, scenario) for frame in frames[: header.frames]]),
        actions=actions.astype(np.int16),
        rewards=np.asarray(episode.rewards, np.float32),
        tics=np.full(steps, scenario.frame_skip, np.int16),
        variables=np.stack([known.get(x, np.zeros(steps + 1)) for x in COUNTERS], 1, dtype="f4"),
    )
