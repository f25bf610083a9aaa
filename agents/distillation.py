"""A strong agent: PPO trains a teacher on states, where steps are cheap, and a pupil copies it.

The pupil has the last few screens and the game's variables. The teacher is shown only the objects
in front, or its pupil could not tell why it turns.
"""

from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from gymnasium.vector import VectorEnv
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter

from neural_doom_env.agents import ppo
from neural_doom_env.agents.device_ppo import Batch, Recipe
from neural_doom_env.agents.learning import CurvePoint, recent_return, write_curve
from neural_doom_env.agents.wayfinder import HINTS, Wayfinder
from neural_doom_env.evaluation.guide import Route
from neural_doom_env.objects import MEASURES, MOST_OBSERVED, STATE_SIZE, measure
from neural_doom_env.scenario import COUNTERS
from neural_doom_env.support.progress import progress

TEACHING = Recipe(horizon=32, gamma=0.985, gae_lambda=0.9, entropy=0.005, epochs=2, peak_rate=2e-3)
TEACHER_GAMES = 128
TEACHER_STEPS, GUIDED_STEPS = 12, 5  # for each of its pupil's. One that is told the way needs fewer
PUPIL_FRAMES = 2

_ACTIONS = 6  # that the teacher remembers
_WATCHED, _WIDTH = 10, 48  # objects, and the numbers for each
_WAVES = (3000, 750)  # in map units. A state has no walls, so the teacher must know where it is
_COS, _IN_VIEW = MEASURES.index("cos"), 0.6
_BATCH, _REUSE, _MOST_KEPT = 128, 4, 40_000
_PEAK_RATE = 1.5e-3
_SURENESS = 4  # on the finished logits. Where a pupil hedges, a sampled action wastes a bullet


class Remembering(Batch):
    """From envs with details: states, the pose, the last few actions, and a level's hints."""

    def __init__(
        self,
        envs: VectorEnv,
        device: torch.device,
        bullet_price: float,
        way: Route | None = None,
        kill_bonus: float = 0.0,
    ) -> None:
        super().__init__(envs, device, bullet_price, kill_bonus)
        self._finder = way and Wayfinder(way, envs.num_envs, device)

    def reset(self, seed: int) -> Any:
        seen = super().reset(seed)
        self._taken = self.playing.new_zeros(len(self.playing), _ACTIONS)
        self._went_on = 0 * self.playing
        if self._finder:
            self._finder.advance(self.tensor(self.info), self._went_on, self._went_on > 0)
        return self._observe(seen)

    def step(self, actions: Tensor) -> tuple[Any, Tensor, Tensor]:
        taken = torch.cat([actions[:, None] + 1, self._taken[:, :-1]], 1)
        self._taken, self._went_on = taken * self.playing[:, None], self.playing
        seen, reward, terminated = super().step(actions)
        if self._finder:
            reward += self._finder.advance(self.tensor(self.info), self._went_on, terminated)
        return self._observe(seen), reward, terminated

    def _observe(self, state: Any) -> Any:
        objects, pose, *counters = (
            self.tensor(self.info[x]) for x in ("objects", "pose", *COUNTERS)
        )
        hints = []
        if self._finder:
            objects, hints = self._finder.in_sight(objects, pose), [self._finder.hints(pose)]
        if self._finder or state is None:
            state = measure(objects, pose, torch.stack(counters, 1))
        return torch.cat([state, pose, self._taken, *hints], 1)


class Classroom(Remembering):
    """What the teacher sees, and the pupil's stack as SB3 has it."""

    def reset(self, seed: int) -> Any:
        self._stacks: dict[str, Tensor] = {}
        return super().reset(seed)

    def _observe(self, seen: Any) -> Any:
        for name, x in seen.items():
            past = self._stacks.get(name, x.tile(PUPIL_FRAMES))[..., x.shape[-1] :]
            kept = self._went_on.view(-1, *[1] * (x.ndim - 1)).to(x.dtype)
            self._stacks[name] = torch.cat([past * kept, x], -1)
        return super()._observe(None), {**self._stacks}


class Teacher(nn.Module):
    def __init__(self, num_actions: int, is_level: bool = False) -> None:
        super().__init__()
        self.choices, self.hints = num_actions + 1, HINTS * is_level
        self.each = nn.Sequential(
            nn.Linear(len(MEASURES) + 9, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU()
        )
        self.whole = nn.Sequential(
            *(
                nn.Linear(
                    3 * _WIDTH + 8 + 4 * len(_WAVES) + _ACTIONS * self.choices + self.hints, 128
                ),
                nn.ReLU(),
            ),
            *(nn.Linear(128, 128), nn.ReLU()),
        )
        self.logits, self.value = nn.Linear(128, num_actions), nn.Linear(128, 1)
        self.logits.weight.data *= 0.1

    def forward(self, seen: Tensor) -> tuple[Tensor, Tensor]:
        sizes = [3, STATE_SIZE - 3, 2, 1, _ACTIONS, self.hints]
        counters, rows, place, angle, taken, hints = seen.split(sizes, 1)
        rows = rows.unflatten(1, (MOST_OBSERVED, -1))
        order = (rows[..., _COS] <= _IN_VIEW).byte().argsort(dim=1, stable=True)[:, :_WATCHED]
        rows = rows.take_along_dim(order[..., None], 1)
        ahead, left, _, sin, _, crosses = rows[..., 3:].unbind(-1)
        distance = torch.hypot(ahead, left)
        # Whether a shot or a missile hits is a matter of a few hundredths.
        fine = [x * gain for x in (left, sin, distance * crosses) for gain in (5, 20)]
        fine += [1 - distance * gain for gain in (1, 3, 8)]
        each = self.each(torch.cat([rows, torch.stack(fine, -1).tanh()], -1))
        each = each * (rows[..., _COS, None] > _IN_VIEW)
        taken = (taken[..., None] == torch.arange(self.choices, device=seen.device)).flatten(1)
        parts = [each[:, 0], each.amax(1), each.sum(1) / 3, counters.tanh(), (8 * counters).tanh()]
        phases = torch.cat([angle.deg2rad(), *(place * (2 * torch.pi / x) for x in _WAVES)], 1)
        whole = self.whole(torch.cat([*parts, phases.cos(), phases.sin(), taken, hints], 1))
        return self.logits(whole), self.value(whole)[:, 0]


def distil(
    policy: Any, teacher: Teacher, room: Classroom, steps: int, seed: int, folder: Path
) -> tuple[int, list[CurvePoint]]:
    """The pupil plays ever more steps itself, so it learns the way back from its mistakes."""

    def logits_of(stacks: dict[str, Tensor]) -> Tensor:
        screen = stacks["screen"].permute(0, 3, 1, 2) / 255
        return policy.action_net(policy.features_extractor(stacks | {"screen": screen}))

    torch.manual_seed(seed)
    (state, stacks), games, done, curve = room.reset(seed), room.envs.num_envs, 0, []
    size = min(steps + ppo.ROLLOUT_STEPS, _MOST_KEPT)
    kept = {name: x.new_zeros(size, *x.shape[1:]) for name, x in stacks.items()}
    lessons, own = (
        state.new_zeros(size, teacher.choices - 1),
        torch.arange(games, device=room.device),
    )
    with progress(f"Pupil, {folder.name}", steps) as report, SummaryWriter(str(folder)) as board:
        while done < steps:
            policy.optimizer.param_groups[0]["lr"] = (
                ppo.falling_rate(1 - done / steps) * _PEAK_RATE / ppo.PEAK_RATE
            )
            rollout = -(-ppo.ROLLOUT_STEPS // games)
            with torch.no_grad():
                for _ in range(rollout):
                    rows, done = (done + own) % size, done + games
                    lessons[rows] = wanted = (2 * teacher(state)[0]).softmax(1)
                    for name, x in stacks.items():
                        kept[name][rows] = x
                    helped = (own < games * (1 - 3 * done / steps))[:, None]
                    odds = wanted.where(helped, logits_of(stacks).softmax(1))
                    state, stacks = room.step(torch.multinomial(odds, 1)[:, 0])[0]
            shape = (max(_REUSE * rollout * games // _BATCH, 1), _BATCH)
            for rows in torch.randint(min(done, size), shape, device=room.device):
                policy.optimizer.zero_grad()
                logits = logits_of({name: x[rows] for name, x in kept.items()})
                (loss := F.cross_entropy(logits, lessons[rows])).backward()
                policy.optimizer.step()
            curve += [CurvePoint(done, total) for total in room.finished()]
            board.add_scalar("train/loss", loss.item(), done)
            report(done, recent_return(curve))
    for weight in policy.action_net.parameters():
        weight.data *= _SURENESS
    write_curve(folder, curve)
    return done, curve
