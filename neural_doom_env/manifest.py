"""A world's manifest, and how a scenario or a checkpoint argument leads to one."""

import hashlib
import os
from pathlib import Path
from typing import Annotated, Any

import msgspec

from neural_doom_env import checkpoints
from neural_doom_env.errors import UserError, check_choice
from neural_doom_env.limits import MOST_DENOISING_STEPS, MOST_MANIFEST_BYTES, check_config
from neural_doom_env.scenario import ARENA_FILE, DEFAULT_SCENARIO, Scenario
from neural_doom_env.storage import Record, read_json, write_json

FORMAT_VERSION = 3
MANIFEST_FILE = "manifest.json"
SHIPPED = Path(checkpoints.__file__).parent

_HUB = "hf://"
_ALIASES = {"defend_the_center-tracked": "defend_the_center"}  # a released name must keep working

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


class Provenance(Record, frozen=True):
    real_steps: int  # all that were recorded, held-out episodes included
    commands: tuple[str, ...]
    settings: dict[str, Any]
    hardware: str


class Manifest(Record, frozen=True):
    format_version: int
    scenario: Scenario
    wads: dict[str, str]  # SHA-256 by file name
    latent_shape: tuple[int, int, int]
    object_names: list[str]  # the kinds among the arrival classes
    autoencoder: Network
    denoiser: Network
    reward_head: Network
    sampling: Sampling
    provenance: Provenance
    files: dict[str, str] = msgspec.field(default_factory=dict)  # SHA-256 by file name
    scores: dict[str, Any] = msgspec.field(default_factory=dict)
    student: Network | None = None  # these two since format 2
    tracker: Network | None = None
    atlas: Network | None = None  # since format 3

    @property
    def world_hash(self) -> str:
        """Names the weights and start states, whatever is later measured or noted about them."""
        return hashlib.sha256(msgspec.json.encode(self.files, order="sorted")).hexdigest()[:16]


def shipped_worlds() -> list[str]:
    """Each has its scenario's name."""
    return sorted(path.parent.name for path in SHIPPED.glob(f"*/{MANIFEST_FILE}"))


def shipped_checkpoints() -> list[str]:
    """The names that work as a `checkpoint`."""
    return sorted([*shipped_worlds(), *_ALIASES])


def find_world(scenario: str | None, checkpoint: Location | None) -> tuple[Path, Manifest]:
    if checkpoint is None:
        scenario = DEFAULT_SCENARIO if scenario is None else scenario
        check_choice("scenario", scenario, shipped_worlds())
        folder = SHIPPED / scenario
    elif str(checkpoint).startswith(_HUB):
        folder = _download(str(checkpoint))
    elif checkpoint in shipped_checkpoints() and not Path(checkpoint).exists():
        folder = SHIPPED / _ALIASES.get(str(checkpoint), checkpoint)
    else:
        folder = Path(checkpoint).expanduser()
        if not folder.is_dir():
            raise UserError(
                f"checkpoint must be a world's folder, and {checkpoint} is not a folder"
            )
        if (folder / "world" / MANIFEST_FILE).exists():  # the --out of `neural-doom train`
            folder /= "world"
    manifest = read_json(folder / MANIFEST_FILE, Manifest, FORMAT_VERSION, MOST_MANIFEST_BYTES)
    if scenario not in (None, manifest.scenario.name):
        raise UserError(f"{folder} is a world of {manifest.scenario.name!r}, not of {scenario!r}")
    return folder, manifest


def note_scores(folder: Path, name: str, scores: Any) -> None:
    """Keep a measurement of the world in its manifest."""
    manifest = read_json(folder / MANIFEST_FILE, Manifest, FORMAT_VERSION)
    noted = msgspec.structs.replace(
        manifest, format_version=FORMAT_VERSION, scores={**manifest.scores, name: scores}
    )
    write_json(folder / MANIFEST_FILE, noted)


def _download(address: str) -> Path:
    from huggingface_hub import snapshot_download

    repository, _, revision = address.removeprefix(_HUB).partition("@")
    wanted = [MANIFEST_FILE, ARENA_FILE, "*.safetensors"]
    try:
        return Path(snapshot_download(repository, revision=revision or None, allow_patterns=wanted))
    except (OSError, ValueError) as error:
        raise UserError(f"cannot get {address}: {error}") from None
