"""Save and load a base. The kernels trust every index in it, so loading checks them all.

`base.json` has the kinds, specials and skills that it knows, its networks' sizes, the names of its
pictures, the other files' SHA-256, and its origin. `dynamics.safetensors` has the network in fp16,
and its options and measured rules in fp32. With pictures, there are `art` and `denoiser` too.
"""

import functools
import hashlib
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError

from neural_doom_env.errors import UserError
from neural_doom_env.kernels import fields
from neural_doom_env.kernels.fields import BODY, COUNTER, KIND, KINDS, WEAPONS
from neural_doom_env.manifest import SHIPPED, Location, Provenance
from neural_doom_env.support.limits import MOST_MANIFEST_BYTES
from neural_doom_env.support.storage import Record, read_json, write_bytes, write_json
from neural_doom_env.worlds.mapped.dynamics import BaseDynamics
from neural_doom_env.worlds.mapped.picture_files import PictureManifest, check_file
from neural_doom_env.worlds.mapped.rules import Rules, Vocabulary
from neural_doom_env.worlds.mapped.step import Base

FORMAT_VERSION = 1
BASE_FILE, WEIGHTS_FILE = "base.json", "dynamics.safetensors"

_SHAPES = {
    "body": (len(fields.BODY),),
    "thrusts": (fields.MODES, len(fields.BUTTONS), len(fields.THRUST)),
    "kinds": (KINDS, len(KIND)),
    "gains": (KINDS, 3, len(COUNTER)),
    "ammo": (WEAPONS,),
    "counters": (len(COUNTER),),
}


class BaseManifest(Record, frozen=True):
    format_version: int
    vocabulary: Vocabulary
    options: dict[str, Annotated[int, msgspec.Meta(ge=1, le=254)]]
    width: Annotated[int, msgspec.Meta(ge=1, le=1024)]
    weights: str  # their SHA-256
    provenance: Provenance
    pictures: PictureManifest | None = None
    scores: dict[str, Any] = msgspec.field(default_factory=dict)

    @property
    def world_hash(self) -> str:
        drawn = (self.pictures.art, self.pictures.denoiser) if self.pictures else ()
        return hashlib.sha256("".join([self.weights, *drawn]).encode()).hexdigest()[:16]


def base_folder(checkpoint: Location) -> Path | None:
    """None if `checkpoint` is no base. The shipped one is named "base"."""
    folder = Path(checkpoint).expanduser()
    folders = [SHIPPED / "base"] if checkpoint == "base" else [folder / "world", folder]
    return next((x for x in folders if (x / BASE_FILE).is_file()), None)


def save_base(base: Base, folder: Path, provenance: Provenance) -> BaseManifest:
    """The network's weights are fp16, and its tables exact. The manifest goes last."""
    weights = base.dynamics.state_dict() | {
        k: x.half() for k, x in base.dynamics.named_parameters()
    }
    for name, tables in zip(Rules._fields, zip(*base.rules, strict=True), strict=True):
        weights[f"rules.{name}"] = torch.from_numpy(np.stack(tables))
    folder.mkdir(parents=True, exist_ok=True)
    write_bytes(folder / WEIGHTS_FILE, data := safetensors.torch.save(weights))
    options = {name: len(base.dynamics.options(name)) for name in base.dynamics.out}
    width, digest = base.dynamics.situation.in_features, hashlib.sha256(data).hexdigest()
    manifest = BaseManifest(FORMAT_VERSION, base.vocabulary, options, width, digest, provenance)
    write_json(folder / BASE_FILE, manifest)
    return manifest


def read_base(folder: Path) -> BaseManifest:
    return read_json(folder / BASE_FILE, BaseManifest, FORMAT_VERSION, MOST_MANIFEST_BYTES)


def load_base(folder: Path) -> tuple[Base, BaseManifest]:
    manifest = read_base(folder)
    check_file(path := folder / WEIGHTS_FILE, manifest.weights)
    try:
        return _build(path, msgspec.json.encode(manifest)), manifest
    except (LookupError, RuntimeError, SafetensorError, ValueError) as error:
        raise UserError(f"{folder / BASE_FILE} does not describe its weights: {error}") from None


@functools.lru_cache(4)
def _build(path: Path, described: bytes) -> Base:
    manifest = msgspec.json.decode(described, type=BaseManifest)
    weights = {name: x.float() for name, x in safetensors.torch.load(path.read_bytes()).items()}
    if not all(x.isfinite().all() for x in weights.values()):
        raise ValueError("some are not finite")
    tables = (weights.pop(f"rules.{name}").numpy() for name in Rules._fields)
    rules = tuple(Rules(*own) for own in zip(*tables, strict=True))
    with torch.random.fork_rng([]):  # the global generator must not move
        dynamics = BaseDynamics(manifest.options, manifest.width)
    dynamics.load_state_dict(weights)
    base = Base(manifest.vocabulary, rules, dynamics.requires_grad_(False))
    for skill in fields.SKILLS:
        _check(base, base.rules_at(skill))
    return base


def _check(base: Base, rules: Rules) -> None:
    (vocabulary, _, dynamics), kinds = base, len(base.vocabulary.kinds)
    if {name: x.shape for name, x in rules._asdict().items()} != _SHAPES:
        raise ValueError("its rules have other shapes")
    for name, values, end in (
        ("kinds", [kinds - 1], KINDS),
        ("specials", vocabulary.line_specials, fields.SPECIALS),
        ("specials", vocabulary.sector_specials, 32),
        ("remains", rules.kinds[:, KIND.remains], kinds),
        ("kept items", rules.kinds[:, KIND.kept], fields.KEPT),
        ("sizes", [*rules.kinds.ravel(), *rules.body, *rules.counters], 1024),
        ("skills", rules.body[BODY.skill], 3),
        ("ammo", rules.ammo, len(COUNTER)),
        ("gains", rules.gains[..., COUNTER.weapon], 1),
        ("weapons", [rules.counters[COUNTER.weapon], *dynamics.options("weapon")[:, 0]], WEAPONS),
        ("launches", [*dynamics.options("fired")[:, 0], *dynamics.options("launch")[:, 0]], kinds),
        ("shots", dynamics.options("shot")[:, -1], fields.TICS),
        ("wounds", dynamics.options("fate"), 1024),
        ("moves", dynamics.options("move")[:, -1], fields.MOVES),
        ("moves", dynamics.options("move").abs(), 1024),
    ):
        if not ((np.asarray(values) >= 0) & (np.asarray(values) < end)).all():
            raise ValueError(f"its {name} are out of range")
