"""Save and load a script. The kernels trust every index in it, so loading checks them all."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
import safetensors.numpy
import torch
from msgspec.structs import replace
from safetensors import SafetensorError

from neural_doom_env.errors import UserError
from neural_doom_env.kernels.fields import COUNTER, KIND, KINDS, WEAPONS
from neural_doom_env.kernels.scripts.arrivals import COUNTS, WAITS, Arrivals
from neural_doom_env.manifest import SCRIPT_FILE, Provenance
from neural_doom_env.reports.card import CARD_FILE, model_card
from neural_doom_env.scenario import ARENA_FILE, Scenario
from neural_doom_env.support.limits import MOST_MANIFEST_BYTES
from neural_doom_env.support.storage import Record, digest, read_json, write_bytes, write_json
from neural_doom_env.worlds.mapped.artist import Pictures
from neural_doom_env.worlds.mapped.moments import MOMENTS_FILE
from neural_doom_env.worlds.mapped.picture_files import PictureManifest, check_file
from neural_doom_env.worlds.mapped.rules import Rules
from neural_doom_env.worlds.mapped.scripts.dynamics import ScriptDynamics
from neural_doom_env.worlds.mapped.scripts.referee import Referee
from neural_doom_env.worlds.mapped.scripts.script import THING, Script, Starts
from neural_doom_env.worlds.mapped.step import Base

FORMAT_VERSION = 1
WEIGHTS_FILE = "script.safetensors"
MOST_SLOTS = 8192

_Kind = Annotated[int, msgspec.Meta(ge=1, lt=KINDS)]


class NewKind(Record, frozen=True):
    number: _Kind  # one that the scenario has no other use for
    like: _Kind  # the base's kind that it is learned from: of its group, the nearest in looks
    looks: _Kind  # the nearest of all, as which it is drawn


class ScriptManifest(Record, frozen=True):
    format_version: int
    scenario: Scenario
    settings: tuple[tuple[str, str], ...]  # its config's, even if the scenario is a named one
    base: str  # the SHA-256 of the dynamics that it changes
    files: dict[str, str]  # SHA-256 by file name
    kinds: dict[str, NewKind]  # by the engine's names
    variables: tuple[str, ...]
    slots: Annotated[int, msgspec.Meta(ge=1, le=MOST_SLOTS)]
    provenance: Provenance
    wads: dict[str, str]  # as a recording has them
    pictures: PictureManifest | None = None  # for art that the base lacks
    scores: dict[str, Any] = msgspec.field(default_factory=dict)

    @property
    def world_hash(self) -> str:
        return digest((self.files, self.kinds, self.variables, self.slots, self.pictures))


class Changes(NamedTuple):
    """To the rules of every skill."""

    remains: np.ndarray  # [KINDS]: what each kind leaves
    gains: np.ndarray  # as in the rules, and added to theirs

    def to(self, rules: Rules) -> Rules:
        kinds = rules.kinds.copy()
        kinds[:, KIND.remains] = self.remains
        return rules._replace(kinds=kinds, gains=rules.gains + self.gains)


def _copied(table: np.ndarray, kinds: Mapping[str, NewKind], model: str = "like") -> np.ndarray:
    own = table.copy()
    own[[x.number for x in kinds.values()]] = table[[getattr(x, model) for x in kinds.values()]]
    return own


def with_kinds(base: Base, kinds: Mapping[str, NewKind]) -> Base:
    """Ready to learn a script. Each new kind is still just like the old one."""
    named = dict(enumerate(base.vocabulary.kinds)) | {x.number: name for name, x in kinds.items()}
    vocabulary = replace(base.vocabulary, kinds=tuple(named[x] for x in range(len(named))))
    rules = tuple(
        x._replace(kinds=_copied(x.kinds, kinds), gains=_copied(x.gains, kinds)) for x in base.rules
    )
    with torch.random.fork_rng([]):  # the global generator must not move
        torch.default_generator.manual_seed(0)
        dynamics = ScriptDynamics(base.dynamics, {x.number: x.like for x in kinds.values()})
    return Base(vocabulary, rules, dynamics)


def with_looks(pictures: Pictures, kinds: Mapping[str, NewKind]) -> Pictures:
    return pictures._replace(
        art=pictures.art._replace(poses=_copied(pictures.art.poses, kinds, "looks"))
    )


def save_weights(folder: Path, dynamics: Any, changes: Changes, script: Script) -> None:
    parts = {
        "dynamics": {
            name: x.numpy().astype("f" if name == "box" else "e")
            for name, x in dynamics.changes().items()
        },
        "referee": {name: x.numpy() for name, x in script.referee.state_dict().items()},
        "rules": changes._asdict(),
        "starts": script.starts._asdict(),
        "arrivals": script.arrivals._asdict(),
        "script": {"cast": script.cast},
    }
    tables = {f"{x}.{name}": y.copy("C") for x, own in parts.items() for name, y in own.items()}
    write_bytes(folder / WEIGHTS_FILE, safetensors.numpy.save(tables))


def read_manifest(folder: Path) -> ScriptManifest:
    manifest = read_json(folder / SCRIPT_FILE, ScriptManifest, FORMAT_VERSION, MOST_MANIFEST_BYTES)
    for name in (WEIGHTS_FILE, *{ARENA_FILE, MOMENTS_FILE} & set(manifest.files)):
        check_file(folder / name, manifest.files.get(name, ""))
    return manifest


def note_scores(folder: Path, name: str, scores: Any) -> None:
    manifest = read_manifest(folder)
    write_json(folder / SCRIPT_FILE, replace(manifest, scores=manifest.scores | {name: scores}))


def write_manifest(folder: Path, manifest: ScriptManifest) -> None:
    """And its card. This goes last, so a folder that has one is whole."""
    write_bytes(folder / CARD_FILE, model_card(manifest, {}).encode())
    write_json(folder / SCRIPT_FILE, manifest)


def load_script(folder: Path, manifest: ScriptManifest, base: Base) -> tuple[Base, Script]:
    """-> the base as the script changes it, and the rest of the script."""
    own, changes, script = load_parts(folder, manifest, base)
    dynamics: Any = own.dynamics
    return Base(own.vocabulary, tuple(map(changes.to, own.rules)), dynamics.merged()), script


def load_parts(folder: Path, manifest: ScriptManifest, base: Base) -> tuple[Base, Changes, Script]:
    """As its training left them."""
    try:
        tables = safetensors.numpy.load_file(folder / WEIGHTS_FILE)
        return _build(tables, manifest, with_kinds(base, manifest.kinds))
    except (LookupError, RuntimeError, SafetensorError, TypeError, ValueError) as error:
        raise UserError(f"{folder / SCRIPT_FILE} does not describe its weights: {error}") from None


def _build(
    tables: dict[str, Any], manifest: ScriptManifest, base: Any
) -> tuple[Base, Changes, Script]:
    @functools.cache
    def part(name: str) -> dict[str, np.ndarray]:
        return {k.removeprefix(f"{name}."): x for k, x in tables.items() if k.startswith(name)}

    if not all(np.isfinite(x).all() for x in tables.values()):
        raise ValueError("some are not finite")
    for name, own in base.dynamics.changes().items():
        own.copy_(torch.from_numpy(part("dynamics")[name]).view_as(own))
    cast, outcomes = part("script")["cast"], len(part("referee")["options"])
    with torch.random.fork_rng([]):
        referee = Referee(len(cast), 1 + len(manifest.variables), outcomes).requires_grad_(False)
    referee.load_state_dict({name: torch.from_numpy(x) for name, x in part("referee").items()})
    own = Starts(**part("starts")), Arrivals(**part("arrivals")), referee, base.dynamics.box
    script, changes = (
        Script(manifest.variables, manifest.slots, cast, *own),
        Changes(**part("rules")),
    )
    _check(script, changes, len(base.vocabulary.kinds))
    return base, changes, script


def _check(script: Script, changes: Changes, kinds: int) -> None:
    starts, arrivals = script.starts, script.arrivals
    count, rows = len(starts.lists), len(arrivals.kinds)
    if [(x.dtype.char, x.shape) for x in (*starts, *arrivals, *changes, script.cast)] != [
        ("h", (*starts.things.shape[:2], len(THING))),
        ("i", (max(count, 1),)),
        *(("f", (count, x)) for x in (4, len(COUNTER), len(script.variables))),
        *(("i", (x,)) for x in (KINDS, rows)),
        *(("f", (rows, *x)) for x in ((COUNTS, WAITS), (WAITS,), ())),
        ("f", (rows, max(arrivals.places.shape[1], 1), 3)),
        *(("f", x) for x in ((2, len(COUNTER)), (KINDS,), (KINDS, 3, len(COUNTER)))),
        ("i", (len(script.cast),)),
    ]:
        raise ValueError("its tables have other shapes")
    named = starts.things[..., THING.kind].ravel(), arrivals.kinds, changes.remains, script.cast
    for name, values, end in (
        ("kinds", np.concatenate(named), kinds),
        ("starts", starts.lists, len(starts.things)),
        ("starts", [count * script.slots // 2**20, starts.things.shape[1] // script.slots * 9], 9),
        ("places", abs(np.r_[starts.poses.ravel(), arrivals.places.ravel()]), 2**15),
        ("arrivals", arrivals.rows + 1, rows + 1),
        ("weapons", starts.counters[:, COUNTER.weapon], WEAPONS),
        ("counters", starts.counters, 2**24),
        ("gains", np.r_[changes.gains[..., COUNTER.weapon].ravel(), arrivals.refills[0, 3]], 1e-9),
        ("refills", arrivals.refills, 2**24),
    ):
        if not ((np.asarray(values) >= 0) & (np.asarray(values) < end)).all():
            raise ValueError(f"its {name} are out of range")
