"""Your own reward, from changes in health, ammo and kills. It is the same on both ids."""

from collections.abc import Callable
from typing import Any, SupportsFloat

import gymnasium as gym
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from neural_doom_env.scenario import COUNTERS

# Called with the keywords `health`, `ammo` and `kills`, which are a step's changes, and `reward`.
RewardFunction = Callable[..., Any]


class CounterReward(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """`CounterReward(env, lambda kills, health, **_: kills + health / 100)`"""

    def __init__(self, env: gym.Env, function: RewardFunction) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, function=function)
        gym.Wrapper.__init__(self, env)
        self._function = function

    def restore_state(self, *arguments: Any, **keywords: Any) -> Any:
        return self.env.get_wrapper_attr("restore_state")(*arguments, **keywords)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        before = self.env.get_wrapper_attr("counters").tolist()  # a restore may have passed us by
        observation, reward, terminated, truncated, info = self.env.step(action)
        changes = {name: info[name] - x for name, x in zip(COUNTERS, before, strict=True)}
        reward = float(self._function(reward=reward, **changes))
        return observation, reward, terminated, truncated, info


class VectorCounterReward(VectorWrapper):
    """The function gets and returns arrays. A reset is no change, in any autoreset mode."""

    def __init__(self, env: VectorEnv, function: RewardFunction) -> None:
        super().__init__(env)
        self._function, self._last = function, dict.fromkeys(COUNTERS, 0)
        self._skips = env.metadata["autoreset_mode"] == AutoresetMode.NEXT_STEP
        self._resetting: Any = False

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        observation, info = self.env.reset(seed=seed, options=options)
        self._note(info)
        self._resetting = ~info["_health"] & self._resetting
        return observation, info

    def restore_state(self, state: Any, seed: Any = None) -> Any:
        return self.env.unwrapped.restore_state(state, seed)  # type: ignore[attr-defined]

    def step(self, actions: Any) -> Any:
        if standing := getattr(self.env.unwrapped, "standing", None):  # it may have been restored
            self._last, self._resetting = standing()
        observation, reward, terminated, truncated, info = self.env.step(actions)
        after = {name: info[name] for name in COUNTERS}
        if final := info.get("final_info"):
            after = _merged(after, final)
        changes = {name: after[name] - self._last[name] for name in COUNTERS}
        reward = self._function(reward=reward, **changes) * ~self._resetting
        self._note(info)
        self._resetting = (terminated | truncated) & self._skips
        return observation, reward, terminated, truncated, info

    def _note(self, info: dict[str, Any]) -> None:
        self._last = _merged(self._last, info)


def _merged(counters: dict[str, Any], info: dict[str, Any]) -> dict[str, Any]:
    """`counters`, with `info`'s for the games that it speaks of. Arithmetic suits any array."""
    return {
        name: info[name] * info[f"_{name}"] + counters[name] * ~info[f"_{name}"]
        for name in COUNTERS
    }
