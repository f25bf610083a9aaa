"""PPO whose frames, actions and updates never leave the device. It waits for it once a rollout.

Under torchrun, each process has its own games, and all average their gradients.
"""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from torch import Tensor, distributed, nn
from torch.distributions import Categorical
from torch.utils.tensorboard import SummaryWriter

from neural_doom_env.agents import ppo
from neural_doom_env.agents.learning import CurvePoint, recent_return, write_curve
from neural_doom_env.agents.shaping import bullet_cost, health_worth
from neural_doom_env.support.progress import progress
from neural_doom_env.support.runs import load_state, save_state

_CLIP, _VALUE_WEIGHT, _LONGEST_GRADIENT = 0.2, 0.5, 0.5
_UPDATES = 8  # in a pass over a rollout
_MOST_NOTED = 256  # returns of a rollout. A GPU's run ends millions of episodes
_SAVING_SHARE = 0.05  # of the time


class Recipe(NamedTuple):
    horizon: int  # steps of each game in a rollout
    gamma: float = ppo.SETTINGS["gamma"]
    gae_lambda: float = ppo.SETTINGS["gae_lambda"]
    entropy: float = ppo.SETTINGS["ent_coef"]
    epochs: int = ppo.SETTINGS["n_epochs"]
    peak_rate: float = ppo.PEAK_RATE
    rate_falls: bool = True


class Batch:
    """A vector env of either id that resets on the next step, as tensors on one device."""

    def __init__(
        self, envs: VectorEnv, device: torch.device, bullet_price: float, kill_bonus: float = 0.0
    ) -> None:
        self.envs, self.device, self.scenario = envs, device, envs.get_attr("scenario")[0]  # type: ignore[attr-defined]
        self._prices = bullet_cost(self.scenario, bullet_price), health_worth(self.scenario)
        self._kill_bonus = kill_bonus

    def reset(self, seed: int) -> Any:
        seen, self.info = self.envs.reset(seed=seed)
        # The step after an ending only resets its game, so it must teach nothing.
        self.playing = torch.ones(self.envs.num_envs, device=self.device)
        self._totals, self._returns = 0 * self.playing, list[Tensor]()
        return self.tensor(seen)

    def step(self, actions: Tensor) -> tuple[Any, Tensor, Tensor]:
        """-> observations, the learner's rewards, and terminations."""
        before = self.info
        seen, *results, self.info = self.envs.step(actions)
        reward, terminated, truncated = map(self.tensor, results)
        ammo, health, kills = (
            (self.tensor(self.info[x]).clamp(min=0) - self.tensor(before[x]).clamp(min=0))
            for x in ("ammo", "health", "kills")
        )
        bonus = self._prices[0] * ammo.clamp(max=0) + self._prices[1] * health
        bonus = (bonus + self._kill_bonus * kills) * self.playing
        self.playing, self._totals = 1 - (terminated | truncated).float(), self._totals + reward
        self._returns.append(self._totals.where(self.playing == 0, torch.nan))
        self._totals = self._totals * self.playing
        return self.tensor(seen), reward + bonus, terminated

    def finished(self) -> list[float]:
        """The game's own returns, of the episodes that have ended since the last call, or of an
        even sample of them."""
        returns, self._returns = torch.cat(self._returns).cpu(), []
        returns = returns[~returns.isnan()]
        return returns[:: len(returns) // _MOST_NOTED + 1].tolist()

    def tensor(self, values: Any) -> Any:
        if isinstance(values, dict):
            return {name: self.tensor(x) for name, x in values.items()}
        return torch.as_tensor(values, device=self.device)


def ranks() -> tuple[int, int]:
    """This process's number, and how many there are."""
    is_shared = distributed.is_available() and distributed.is_initialized()
    return (distributed.get_rank(), distributed.get_world_size()) if is_shared else (0, 1)


def optimize(
    network: nn.Module, batch: Batch, recipe: Recipe, steps: int, seed: int, folder: Path
) -> tuple[int, list[CurvePoint]]:
    """Train a `network` that gives logits and values, or carry on -> its steps, and its curve."""
    (rank, count), games = ranks(), batch.envs.num_envs
    optimizer = torch.optim.Adam(network.parameters(), eps=1e-5)
    state = load_state(folder / "state.pt") or {"steps": 0, "curve": [], "spread": 0.0}
    if "network" in state:
        network.load_state_dict(state["network"])
        optimizer.load_state_dict(state["optimizer"])
    done, curve = state["steps"], [CurvePoint(*point) for point in state["curve"]]
    torch.manual_seed(own_seed := seed + done + rank * games)
    seen, spread, due = batch.reset(own_seed), state["spread"], 0.0
    with progress(f"PPO, {folder.name}", steps) as report, ExitStack() as stack:
        board = None if rank else stack.enter_context(SummaryWriter(str(folder), purge_step=done))
        while done < steps:
            share = ppo.falling_rate(1 - done / steps) / ppo.PEAK_RATE if recipe.rate_falls else 0.5
            optimizer.param_groups[0]["lr"] = share * recipe.peak_rate
            seen, rollout, spread = _collect(network, batch, recipe, seen, spread)
            for _ in range(recipe.epochs):
                for rows in torch.randperm(len(rollout[0]), device=batch.device).chunk(_UPDATES):
                    optimizer.zero_grad()
                    _loss(network, recipe, *(x[rows] for x in rollout)).backward()
                    _average([x.grad for x in network.parameters() if x.grad is not None])
                    nn.utils.clip_grad_norm_(network.parameters(), _LONGEST_GRADIENT)
                    optimizer.step()
            done += recipe.horizon * games * count
            curve += [CurvePoint(done, total) for total in batch.finished()]
            report(done, recent_return(curve))
            if board and curve:
                board.add_scalar("rollout/ep_rew_mean", np.mean([x for _, x in curve[-100:]]), done)
            if board and ((began := time.monotonic()) >= due or done >= steps):
                parts = {"network": network.state_dict(), "optimizer": optimizer.state_dict()}
                figures = {"steps": done, "curve": list(map(tuple, curve)), "spread": float(spread)}
                save_state(folder / "state.pt", parts | figures)
                due = began + (time.monotonic() - began) / _SAVING_SHARE
    if not rank:
        write_curve(folder, curve)
    return done, curve


@torch.no_grad()
def _collect(
    network: nn.Module, batch: Batch, recipe: Recipe, seen: Tensor, spread: Any
) -> tuple[Tensor, list[Tensor], Any]:
    """-> the last observations, the arguments of `_loss`, and the returns' running spread."""
    kept, outcomes, (logits, value) = [], [], network(seen)
    for _ in range(recipe.horizon):
        choices = Categorical(logits=logits, validate_args=False)
        action = (choices.probs / torch.empty_like(logits).exponential_()).argmax(1)
        kept.append((seen, action, choices.log_prob(action), batch.playing, value))
        seen, reward, terminated = batch.step(action)
        logits, value = network(seen)
        outcomes.append((reward, value * ~terminated, batch.playing))
    *rollout, values = map(torch.stack, zip(*kept, strict=True))
    rewards, later, goes_on = map(torch.stack, zip(*outcomes, strict=True))
    if not batch.scenario.has_unit_rewards:  # or the value's loss would drown the policy's
        now = _discounted(rewards, recipe.gamma * goes_on).square().mean().sqrt() + 1e-3
        _average([now])
        spread = now.lerp(now.new_zeros(()) + spread, 0.9) if spread else now
        rewards = rewards / spread
    errors = rewards + recipe.gamma * later - values
    advantages = _discounted(errors, recipe.gamma * recipe.gae_lambda * goes_on)
    return seen, [x.flatten(0, 1) for x in (*rollout, advantages, values + advantages)], spread


def _discounted(values: Tensor, keep: Tensor) -> Tensor:
    """[steps, B] -> each one, plus its share `keep` of the sum after it."""
    sums = [0 * values[0]]
    for value, share in zip(values.flip(0), keep.flip(0), strict=True):
        sums.append(value + share * sums[-1])
    return torch.stack(sums[:0:-1])


def _loss(network: nn.Module, recipe: Recipe, *rollout: Tensor) -> Tensor:
    seen, actions, log_odds, counts, advantages, returns = rollout
    logits, values = network(seen)
    choices = Categorical(logits=logits, validate_args=False)
    ratio = (choices.log_prob(actions) - log_odds).exp()
    gain = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    gain = torch.minimum(ratio * gain, ratio.clamp(1 - _CLIP, 1 + _CLIP) * gain)
    loss = _VALUE_WEIGHT * (returns - values).square() - gain - recipe.entropy * choices.entropy()
    return (loss * counts).mean()


def _average(tensors: list[Tensor]) -> None:
    """Over the processes, in place."""
    if (count := ranks()[1]) > 1:
        distributed.all_reduce(flat := torch.cat([x.flatten() for x in tensors]))
        for x, total in zip(tensors, flat.split([x.numel() for x in tensors]), strict=True):
            x.copy_(total.view_as(x) / count)


class ActorCritic(nn.Module):
    """One of `make_ppo`'s policies, on screens [B, H, W, 3] as an env gives them."""

    def __init__(self, policy: Any) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, screens: Tensor) -> tuple[Tensor, Tensor]:
        features = self.policy.features_extractor(screens.permute(0, 3, 1, 2) / 255)
        return self.policy.action_net(features), self.policy.value_net(features)[:, 0]
