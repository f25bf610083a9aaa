"""Teach a policy of `make_ppo` a scripted player's choices, from pixels: DAgger."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from stable_baselines3 import PPO

from neural_doom_env.agents import ppo
from neural_doom_env.agents.learning import CurvePoint, recent_return
from neural_doom_env.support.progress import progress

# A game's pose, objects and ammo -> an action. It has a memory, so each episode gets a new one.
Teacher = Callable[[np.ndarray, np.ndarray, int], int]

_BATCH, _REUSE = 128, 6  # each step is learned from this many times
_MOST_KEPT = 200_000
_PEAK_RATE, _LEAST_HELP = 1.5e-3, 0.2


def imitate(
    model: PPO,
    envs: VectorEnv,
    new_teacher: Callable[[], Teacher],
    steps: int,
    seed: int,
    title: str,
) -> list[CurvePoint]:
    """`envs` give screens and details. The teacher labels every step, and plays ever fewer.

    So the policy also learns the way back from its own mistakes.
    """
    games, rng, policy = envs.num_envs, np.random.default_rng(seed), model.policy
    (seen, info), teachers = envs.reset(seed=seed), [new_teacher() for _ in range(games)]
    screens = np.empty((min(steps + games, _MOST_KEPT), *seen.shape[1:]), np.uint8)
    labels, ended = np.empty(len(screens), np.int64), np.zeros(games, bool)
    returns, curve, done, taught = np.zeros(games), list[CurvePoint](), 0, 0
    with progress(title, steps) as report:
        while done < steps:
            details: Any = zip(teachers, info["pose"], info["objects"], info["ammo"], strict=True)
            wanted = np.array([teacher(*rest) for teacher, *rest in details])
            rows = (done + np.arange(games)) % len(screens)
            screens[rows], labels[rows], done = seen, wanted, done + games
            helped = rng.random(games) < max(1 - 2 * done / steps, _LEAST_HELP)
            seen, reward, terminated, truncated, info = envs.step(
                np.where(helped, wanted, model.predict(seen)[0])
            )
            teachers = [new_teacher() if new else x for new, x in zip(ended, teachers, strict=True)]
            returns, ended = returns + reward, terminated | truncated
            curve += [CurvePoint(done, x) for x in returns[ended].tolist()]
            returns[ended] = 0
            if done - taught < ppo.ROLLOUT_STEPS and done < steps:
                continue
            for group in policy.optimizer.param_groups:
                group["lr"] = ppo.falling_rate(1 - taught / steps) * _PEAK_RATE / ppo.PEAK_RATE
            for rows in rng.integers(
                min(done, len(screens)), size=(-(-_REUSE * (done - taught) // _BATCH), _BATCH)
            ):
                choices = policy.get_distribution(policy.obs_to_tensor(screens[rows])[0])
                policy.optimizer.zero_grad()
                (
                    -choices.log_prob(torch.from_numpy(labels[rows]).to(model.device)).mean()
                ).backward()
                policy.optimizer.step()
            taught = done
            report(done, recent_return(curve))
    model.num_timesteps = done
    return curve
