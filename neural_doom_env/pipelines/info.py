"""The manifests of the shipped worlds, or of one world."""

import dataclasses

from neural_doom_env.manifest import (
    Manifest,
    check_world,
    checkpoint_of,
    find_world,
    shipped_worlds,
)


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


def info(settings: InfoSettings) -> list[Manifest]:
    if settings.lists_all:
        kinds = ("mapped", "pixels")
        names = [(x, checkpoint_of(x, None, kind)) for kind in kinds for x in shipped_worlds(kind)]
        return [find_world(*name)[1] for name in names]
    folder, manifest = find_world(settings.scenario, settings.checkpoint)
    check_world(folder, manifest)
    return [manifest]
