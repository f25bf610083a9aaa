"""Real Doom's rules under a world's pictures, to tell a gap in looks from a gap in rules."""

from typing import Any

import gymnasium as gym
import numpy as np

from neural_doom_env.envs.any_map import make_batch
from neural_doom_env.envs.real import RealDoomEnv
from neural_doom_env.kernels.fields import COUNTER, PLAYER, VARIABLES
from neural_doom_env.manifest import Location
from neural_doom_env.worlds.finding import OnBase, any_world
from neural_doom_env.worlds.mapped.batch import EVERY
from neural_doom_env.worlds.mapped.state import rows_of, with_rows


class RedrawnDoom(gym.Wrapper):
    """The twin, but each screen is a mapped world's drawing of the true state."""

    def __init__(
        self,
        scenario: str | None = None,
        checkpoint: Location | None = None,
        screen_size: tuple[int, int] | None = None,
        **arguments: Any,
    ) -> None:
        folder, world = any_world(scenario, checkpoint)
        world.check_mapped("RedrawnDoom")
        shared: Any = {"scenario": scenario, "checkpoint": checkpoint, "screen_size": screen_size}
        real = RealDoomEnv(obs_type="screen", labels=True, **shared, **arguments)
        super().__init__(real)
        if isinstance(world, OnBase):
            self._drawer: Any = _Drawer(real, shared | {"maps": arguments.get("maps")})
        else:
            from neural_doom_env.worlds.legacy.mapped.redrawn import Drawer

            self._drawer = Drawer(real, folder)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        info = self.env.reset(seed=seed, options=options)[1]
        self._drawer.begin(info.get("map", 0))
        return self._drawer.screen(), info

    def step(self, action: Any) -> Any:
        _, reward, terminated, *rest = self.env.step(action)
        if not terminated:  # an ending repeats the last frame
            self._drawer.follow(int(action))
        return self._drawer.screen(), reward, terminated, *rest


class _Drawer:
    """The base follows the real game, and so knows the clocks that the engine does not show."""

    def __init__(self, real: RealDoomEnv, arguments: dict[str, Any]) -> None:
        self._real = real
        self._simulator: Any = make_batch(obs_type="screen", device="cpu", **arguments).simulator

    def begin(self, place: int) -> None:
        self._simulator.seed([self._real.game_seed])
        self._simulator.reset(places=[place])
        self._follower = self._simulator.follower()
        self._follower.begin(rows_of(self._simulator.games, [0]), is_later=False)
        self._simulator.canvas.forget(EVERY)
        self.follow(None)

    def follow(self, action: int | None) -> None:
        real, batch, games = self._real, self._simulator.batch, self._follower.games
        held, seen = None if action is None else self._simulator.presses[action], real.details()
        self._follower.see(held, seen["pose"], seen["objects"])
        assert real.view
        heights = [(x.floor_height, x.ceiling_height) for x in real.view.sectors]
        z, *counters = real.engine.variables(("POSITION_Z", *VARIABLES))
        games.sectors[0, : len(heights), :2], games.player[0, PLAYER.z] = heights, z
        games.counters[0, : len(COUNTER)] = np.clip(counters, 0, None)
        batch.games = with_rows(batch.games, EVERY, games)
        batch.state.draws[:] += 1
        batch.draw(EVERY, batch.given.every)

    def screen(self) -> np.ndarray:
        return self._simulator.screens(self._real.interface.screen_size, False)[0].numpy()
