"""A world's manifest, and how a scenario or a checkpoint argument leads to one.

A world's folder has `manifest.json`; safetensors for the `autoencoder`, `denoiser` and `student`,
for the `reward_head`, and for `episode_starts` and
`recorded_starts`; and perhaps a card, agents and `arena.wad`. Weights are fp16, and tables fp32.

Earlier releases also made mapped worlds, with a `dynamics` and a `sketcher` for one map, and before
version 4 worlds that kept their objects as boxes on the screen, with a `tracker` and an `atlas`.
They still play and are measured, but `train` and `improve` learn a new world in their place.
Version 3 has no limits on its counters, and takes Doom's own. Version 2 also has no atlas,
guidance, noise in sampling, places or learned reward. Version 1 also has no student, tracker,
panorama, headings or objects.
"""

import os
from pathlib import Path
from typing import Annotated, Any

import msgspec

from neural_doom_env import checkpoints
from neural_doom_env.errors import UserError, check_choice
from neural_doom_env.scenario import ARENA_FILE, DEFAULT_SCENARIO, MOST_COUNT, Scenario
from neural_doom_env.support.limits import (
    MOST_DENOISING_STEPS,
    MOST_MANIFEST_BYTES,
    MOST_WORLD_BYTES,
    check_config,
)
from neural_doom_env.support.storage import Record, check_hash, digest, read_json, write_json

FORMAT_VERSION = 4
MANIFEST_FILE, SCRIPT_FILE = "manifest.json", "script.json"
SHIPPED = Path(checkpoints.__file__).parent
UNFIT = SHIPPED / "unfit"  # pixels worlds that fail the verdict, and so have no name

AGENT_FILE, BEST_FILE = "agent.safetensors", "best.safetensors"
START_KINDS = ("episode", "recorded")
MAPPED_ROLES = ("dynamics", "sketcher", "autoencoder", "denoiser", "student")

_SCREEN_ROLES = ("autoencoder", "denoiser", "reward_head", "student", "tracker", "atlas")
_KINDS, _PIXELS = (None, "mapped", "pixels"), "-pixels"

Count = Annotated[int, msgspec.Meta(ge=0, le=MOST_COUNT)]
Location = str | os.PathLike[str]


class Network(Record, frozen=True):
    architecture: str
    config: dict[str, Any]

    def __post_init__(self) -> None:
        check_config(self.config)


class Sampling(Record, frozen=True):
    denoising_steps: Annotated[int, msgspec.Meta(ge=1, le=MOST_DENOISING_STEPS)]
    frame_temperature: Annotated[float, msgspec.Meta(ge=0)] = 1.0
    event_temperature: Annotated[float, msgspec.Meta(ge=0)] = 1.0
    guidance: float = 1.0
    anchor: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.0  # the sketch's share of each latent
    context_noise: Annotated[float, msgspec.Meta(ge=0, le=0.7)] = 0.0  # on the denoiser's past


class Source(Record, frozen=True):
    """A recording that a world has learned from."""

    digest: str  # of its first `episodes`
    episodes: int
    folder: str  # where the world's commands put it


class Provenance(Record, frozen=True):
    real_steps: int  # all that were recorded, held-out episodes included
    commands: tuple[str, ...]  # they run, one after another, in an empty folder
    settings: dict[str, Any]
    hardware: str
    sources: tuple[Source, ...] = ()  # since format 4


class Manifest(Record, frozen=True):
    format_version: int
    scenario: Scenario
    wads: dict[str, str]  # SHA-256 by file name
    object_names: list[str]  # the kinds of object that it knows
    sampling: Sampling
    provenance: Provenance
    files: dict[str, str] = msgspec.field(default_factory=dict)  # SHA-256 by file name
    scores: dict[str, Any] = msgspec.field(default_factory=dict)
    most_counters: tuple[Count, Count, Count] | None = None  # since format 4
    latent_shape: tuple[int, int, int] = (0, 0, 0)
    autoencoder: Network | None = None
    denoiser: Network | None = None
    reward_head: Network | None = None
    student: Network | None = None  # these two since format 2
    tracker: Network | None = None
    atlas: Network | None = None  # since format 3
    dynamics: Network | None = None  # these two since format 4
    sketcher: Network | None = None

    def __post_init__(self) -> None:
        roles = set(self.networks)
        if roles != set(MAPPED_ROLES) and not set(_SCREEN_ROLES[:3]) <= roles <= set(_SCREEN_ROLES):
            raise ValueError(
                f"a world has {', '.join(MAPPED_ROLES)}, or else {', '.join(_SCREEN_ROLES[:3])}"
            )

        if self.scenario.needs_a_map and not self.dynamics:
            raise ValueError("only a mapped world has this scenario's variables")

    @property
    def networks(self) -> dict[str, Network]:
        """By role."""
        roles = _SCREEN_ROLES + MAPPED_ROLES
        return {role: network for role in roles if (network := getattr(self, role))}

    @property
    def file_names(self) -> dict[str, str]:
        """Of its networks and start states. They are fixed, whatever `files` says."""
        starts = (f"{kind}_starts" for kind in START_KINDS)
        return {name: f"{name}.safetensors" for name in (*self.networks, *starts)}

    @property
    def kind(self) -> str:
        """`pixels`, or an earlier release's `mapped` or `screen`."""
        if self.reward_head:
            return "pixels" if self.reward_head.architecture == "PixelHead" else "screen"
        return "mapped"

    def check_mapped(self, wanted: str) -> None:
        if not self.dynamics:
            raise UserError(
                f"{wanted} needs a world that keeps a map, and this one does not: "
                "make one with `neural-doom train --kind mapped`"
            )

    @property
    def counter_limits(self) -> tuple[int, int, int]:
        """The most of each counter. Older worlds do not say, so Doom's own limits stand in."""
        if self.most_counters:
            return self.most_counters
        if not self.scenario.has_formula:  # a user's scripts can set anything
            return MOST_COUNT, MOST_COUNT, MOST_COUNT
        if self.scenario.is_level:  # with a backpack of cells, and a soul sphere
            return 600, MOST_COUNT, 200
        return 200, 1 if self.scenario.kill_ends else MOST_COUNT, 100

    @property
    def rules_hash(self) -> str:
        """Names all that decides how the world plays: its weights, its game and its sampling."""
        limits = self.counter_limits
        return digest((self.files, self.scenario, self.wads, self.sampling, limits))

    @property
    def world_hash(self) -> str:
        """Names the weights and start states, whatever is later measured or noted about them."""
        return digest(self.files)


def shipped_checkpoints() -> list[str]:
    """The pixels worlds, by the names that work as a `checkpoint`."""
    return sorted(path.parent.name for path in SHIPPED.glob(f"*/{MANIFEST_FILE}"))


def checkpoint_of(scenario: Any, checkpoint: Location | None, kind: str | None) -> Location | None:
    """What `checkpoint` comes to, once `kind` has chosen among the shipped worlds."""
    check_choice("kind", kind, _KINDS)
    if kind and checkpoint is not None:
        is_own = (folder_of(checkpoint) / MANIFEST_FILE).exists()
        if (own := find_world(None, checkpoint)[1].kind if is_own else "mapped") != kind:
            raise UserError(f"{checkpoint} is a {own} world, and kind is {kind!r}")
    elif kind == "pixels":
        scenario = DEFAULT_SCENARIO if scenario is None else scenario
        _refuse_unfit(f"{scenario}{_PIXELS}")
        shipped = [x.removesuffix(_PIXELS) for x in shipped_checkpoints()]
        check_choice('with kind="pixels", scenario', scenario, shipped)
        return scenario + _PIXELS
    return checkpoint


def _refuse_unfit(name: str) -> None:
    if name in (folder.name for folder in UNFIT.glob("*")):
        raise UserError(
            f"{name} is not fit to train in, and the pixels world of basic is. To play this one "
            f"all the same, give {UNFIT / name} as the checkpoint"
        )


def folder_of(checkpoint: Location) -> Path:
    """Where its files are, if it has any."""
    if str(checkpoint).startswith("hf://"):
        from neural_doom_env.worlds.hub import download  # slow to import

        return download(str(checkpoint))
    folder = Path(checkpoint).expanduser()
    if not folder.exists():
        _refuse_unfit(str(checkpoint))
        if checkpoint in shipped_checkpoints():
            return SHIPPED / checkpoint
    is_run = any((folder / "world" / x).exists() for x in (MANIFEST_FILE, SCRIPT_FILE))
    return folder / "world" if is_run else folder  # the --out of `neural-doom train`


def find_world(scenario: str | None, checkpoint: Location) -> tuple[Path, Manifest]:
    """One that has networks of its own."""
    if not (folder := folder_of(checkpoint)).is_dir():
        raise UserError(f"checkpoint must be a world's folder, and {checkpoint} is not a folder")
    manifest = read_json(folder / MANIFEST_FILE, Manifest, FORMAT_VERSION, MOST_MANIFEST_BYTES)
    if scenario not in (None, manifest.scenario.name):
        raise UserError(f"{folder} is a world of {manifest.scenario.name!r}, not of {scenario!r}")
    return folder, manifest


def checked_files(folder: Path, manifest: Manifest) -> dict[str, Path]:
    """Where its `file_names` are, once each is known to be whole."""
    paths = {name: folder / file for name, file in manifest.file_names.items()}
    if sum(path.stat().st_size for path in paths.values() if path.exists()) > MOST_WORLD_BYTES:
        raise UserError(f"{folder} is over the limit of {MOST_WORLD_BYTES // 2**30} GiB")
    for path in paths.values():
        check_hash(path, manifest.files.get(path.name))
    return paths


def check_world(folder: Path, manifest: Manifest) -> None:
    """For a command that speaks of a world without loading it."""
    checked_files(folder, manifest)
    if manifest.scenario.own_arena:
        check_hash(folder / ARENA_FILE, manifest.wads.get(ARENA_FILE))


def note_scores(folder: Path, name: str, scores: Any) -> None:
    """Keep a measurement of the world in its manifest."""
    manifest = read_json(folder / MANIFEST_FILE, Manifest, FORMAT_VERSION)
    noted = msgspec.structs.replace(
        manifest, format_version=FORMAT_VERSION, scores={**manifest.scores, name: scores}
    )
    write_json(folder / MANIFEST_FILE, noted)


def check_writable(folder: Path) -> None:
    """Before a long measurement that is to end in `note_scores`."""
    if not os.access(folder, os.W_OK):
        raise UserError(f"--save-scores cannot write to {folder}")
