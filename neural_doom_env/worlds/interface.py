"""All that the simulator and the envs know of a world that has networks of its own."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, Protocol

from torch import Tensor

from neural_doom_env.manifest import Manifest, Sampling

# A batch of games: a world's own NamedTuple of tensors [B, ...], with `counters` [B, 3 or more].
Games = Any

# What an env observes: frames of this (height, width), or something cheaper.
View = tuple[int, int] | Literal["latent", "state"]


class Stepper(Protocol):
    """A world with its sampling settled."""

    is_static: bool  # its shapes are, and nothing waits for the device: a step can be recorded
    uniforms: int  # the random numbers that a step takes for each game
    normals: int

    def advance(
        self,
        games: Games,
        action: Tensor,
        uniform: Tensor,
        noise: Tensor,
        event_temperature: Tensor | float,
        expected: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Take one step in place -> reward [B], terminated [B]. `noise` has its temperature.

        A world that keeps a map fills `expected` [B, 4] with its chances and its surprise.
        """

    def draw(self, games: Games, view: View) -> Tensor:
        """[B, ...]: what the player sees."""

    def details(self, games: Games) -> dict[str, Tensor]:
        """What `details=True` adds to `info`."""

    def drifting(self, games: Games) -> Tensor:
        """The numbers that a network writes, and that must stay finite."""


class AnyWorld(Protocol):
    manifest: Manifest
    starts: dict[str, Games]  # recorded states, by `start`

    def start_from(self, context: Mapping[str, Any]) -> Games:
        """A batch of one that goes on from some real play."""

    def encode(self, pixels: Tensor) -> Tensor:
        """[B, 3, H, W], from 0 to 1 -> latents, as `obs_type="latent"` has them."""

    def decode(self, latents: Tensor) -> Tensor:
        """Those latents alone -> frames [B, H, W, 3] uint8."""

    def stepper(self, sampling: Sampling, pictures: bool = True) -> Stepper:
        """Without `pictures`, only the "state" view need be right."""


class Kind(NamedTuple):
    """What a checkpoint's files become."""

    world: Any
    networks: dict[str, list[Any]]  # that each role can have
    teachers: dict[Any, Any]  # by the students whose configs hold theirs
    unpack: Callable[[Manifest, dict[str, Tensor]], Games]  # a file of starts
