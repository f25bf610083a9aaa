"""GameNGen's reward for its collector, which makes an agent explore and fight as a person would.

The ten terms and their sizes are the paper's. It does not say what an area is; ours is a square.
"""

from typing import Any, cast

import gymnasium as gym

from neural_doom_env.scenario import LEAST_COUNT

AREA_SIDE = 64  # map units: one floor tile

_AMMO_POOLS = ("AMMO2", "AMMO3", "AMMO5", "AMMO6")  # bullets, shells, rockets, cells
_WEAPONS = tuple(f"WEAPON{slot}" for slot in range(1, 8))
_VARIABLES = (
    *("HITS_TAKEN", "DEAD", "HITCOUNT", "KILLCOUNT", "ITEMCOUNT", "SECRETCOUNT", "HEALTH", "ARMOR"),
    *("POSITION_X", "POSITION_Y", *_AMMO_POOLS, *_WEAPONS),
)


class HumanLikeReward(gym.Wrapper):
    """Replaces RealDoom-v0's reward by `scale` times the sum of `info["reward_terms"]`."""

    def __init__(self, env: gym.Env, scale: float = 1.0) -> None:
        super().__init__(env)
        self._engine, self._scale = cast(Any, env.unwrapped).engine, scale

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        result = self.env.reset(seed=seed, options=options)
        self._first = self._last = self._read()
        self._areas = {(0, 0)}
        return result

    def step(self, action: Any) -> Any:
        observation, _, terminated, truncated, info = self.env.step(action)
        terms = {} if info.get("crashed") else self._terms(self._read())
        reward = self._scale * sum(terms.values())
        return observation, reward, terminated, truncated, info | {"reward_terms": terms}

    def _read(self) -> dict[str, float]:
        values = self._engine.variables(_VARIABLES)
        now = dict(zip(_VARIABLES, values, strict=True))
        return now | {"HEALTH": max(now["HEALTH"], LEAST_COUNT)}

    def _terms(self, now: dict[str, float]) -> dict[str, float]:
        change = {name: now[name] - self._last[name] for name in now}
        x, y = (round((now[n] - self._first[n]) / AREA_SIDE) for n in ("POSITION_X", "POSITION_Y"))
        new_area = (x, y) not in self._areas
        self._areas.add((x, y))
        self._last = now
        ammo = sum(change[pool] for pool in _AMMO_POOLS)
        return {
            "player_hit": -100 * change["HITS_TAKEN"],
            "death": -5000 * change["DEAD"],
            "enemy_hit": 300 * change["HITCOUNT"],
            "kill": 1000 * change["KILLCOUNT"],
            "pickup": 100 * (change["ITEMCOUNT"] + sum(change[name] > 0 for name in _WEAPONS)),
            "secret": 500 * change["SECRETCOUNT"],
            "new_area": 20 * (1 + 0.5 * (abs(x) + abs(y))) * new_area,
            "health": 10 * change["HEALTH"],
            "armor": 10 * change["ARMOR"],
            "ammo": 10 * max(0, ammo) + min(0, ammo),
        }
