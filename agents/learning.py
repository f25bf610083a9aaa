"""PPO training that shows its progress and resumes."""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import configure

from neural_doom_env.support.progress import Report, progress
from neural_doom_env.support.runs import load_state, save_state
from neural_doom_env.support.storage import write_bytes

_RECENT_EPISODES = 50


class CurvePoint(NamedTuple):
    step: int
    episode_return: float


def learn(model: PPO, steps: int, state_path: Path, title: str) -> list[CurvePoint]:
    """Train until `steps`, rounded up to a whole rollout; return every finished episode's return.

    The run carries on from `state_path` if that exists, with fresh episodes. Beside that file go
    TensorBoard's curves, and those returns as curve.csv.
    """
    curve: list[CurvePoint] = []
    if state := load_state(state_path):
        model.policy.load_state_dict(state["policy"])
        model.policy.optimizer.load_state_dict(state["optimizer"])
        model.num_timesteps = state["steps"]
        curve = [CurvePoint(*point) for point in state["curve"]]
        if model.seed is not None:
            model.set_random_seed(model.seed + model.num_timesteps)
    if model.num_timesteps < steps:
        model.set_logger(logger := configure(str(state_path.parent), ["tensorboard"]))
        with progress(title, steps) as report, closing(logger):
            keeper = _Keeper(curve, state_path, report)
            model.learn(steps - model.num_timesteps, keeper, reset_num_timesteps=False)
    write_curve(state_path.parent, curve)
    return curve


def write_curve(folder: Path, curve: list[CurvePoint]) -> None:
    rows = ["step,episode_return", *(f"{step},{total}" for step, total in curve), ""]
    write_bytes(folder / "curve.csv", "\n".join(rows).encode())


def recent_return(curve: list[CurvePoint]) -> str:
    """For a progress bar."""
    recent = [point.episode_return for point in curve[-_RECENT_EPISODES:]]
    return f"return {np.mean(recent):.1f}" if recent else ""


class _Keeper(BaseCallback):
    """Notes returns, and saves after each update."""

    def __init__(self, curve: list[CurvePoint], state_path: Path, report: Report) -> None:
        super().__init__()
        self.curve, self.state_path, self.report = curve, state_path, report

    def _on_step(self) -> bool:
        for info in self.locals["infos"]:
            if "episode" in info:
                self.curve.append(CurvePoint(self.num_timesteps, float(info["episode"]["r"])))
        self.report(self.num_timesteps, recent_return(self.curve))
        return True

    def _on_rollout_start(self) -> None:
        state = {
            "policy": self.model.policy.state_dict(),
            "optimizer": self.model.policy.optimizer.state_dict(),
            "steps": self.model.num_timesteps,
            "curve": [tuple(point) for point in self.curve],
        }
        save_state(self.state_path, state)

    _on_training_end = _on_rollout_start
