"""The real game of an exported dataset, which Minari's `recover_environment` makes."""

from pathlib import Path
from typing import Any

import msgspec
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import EzPickle

from neural_doom_env.envs.real import RealDoomEnv
from neural_doom_env.ids import IDS
from neural_doom_env.scenario import Scenario


class RecordedEnv(RealDoomEnv):
    """A recording keeps the engine's own seeds, so here a reset's seed goes straight to it."""

    def __init__(self, game: dict[str, Any], **arguments: Any) -> None:
        super().__init__(msgspec.convert(game, Scenario), **arguments)
        EzPickle.__init__(self, game, **arguments)

    def _game_seed(self, seed: int | None) -> int:
        return super()._game_seed(seed) if seed is None else seed % 2**32


def recorded_spec(scenario: Scenario, arena: Path | None) -> EnvSpec:
    arguments = {"game": msgspec.to_builtins(scenario), "arena": arena and str(arena)}
    # Datasets keep this name, so it must not move.
    return EnvSpec(IDS["real"], "neural_doom_env.envs.recorded:RecordedEnv", kwargs=arguments)
