"""The manifests of the shipped worlds, or of one world."""

import dataclasses
from typing import Any

from msgspec.structs import asdict

from neural_doom_env.manifest import Manifest, check_world, shipped_checkpoints
from neural_doom_env.scenario import RANDOM_MAPS
from neural_doom_env.worlds.finding import OnBase, any_world, shipped_scripts

_LEVELS = ("freedoom_e1m1", RANDOM_MAPS)  # which stand for all


@dataclasses.dataclass(frozen=True)
class InfoSettings:
    """List the shipped worlds, or show one's provenance and scores."""

    scenario: str | None = None
    """A shipped world's name. `neural-doom info` lists them."""
    checkpoint: str | None = None
    """A world's folder, or hf://user/repo, in place of a shipped world."""

    @property
    def lists_all(self) -> bool:
        return self.scenario is None and self.checkpoint is None


def info(settings: InfoSettings) -> list[dict[str, Any]]:
    """Each one's manifest, with its kind and its hash."""
    if settings.lists_all:
        names: list[tuple[Any, Any]] = [(x, None) for x in (*shipped_scripts(), *_LEVELS)]
        names += [(None, name) for name in shipped_checkpoints()]
        return [_described(any_world(*name)[1]) for name in names]
    folder, manifest = any_world(settings.scenario, settings.checkpoint)
    if isinstance(manifest, Manifest):
        check_world(folder, manifest)
    return [_described(manifest)]


def _described(world: Manifest | OnBase) -> Any:
    if isinstance(world, Manifest):
        return asdict(world) | {"kind": world.kind, "world_hash": world.world_hash}
    own = {"scenario": world.scenario, "provenance": world.provenance, "scores": world.scores}
    own |= {"kind": "script" if world.script else "base", "world_hash": world.world_hash}
    return (asdict(world.script) if world.script else {}) | own
