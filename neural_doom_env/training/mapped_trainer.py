"""From a recording to a mapped world: measure what can be counted, and train the rest."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.checkpoint import describe_network
from neural_doom_env.data.recording import Recording
from neural_doom_env.data.steps import Steps, follow, sight
from neural_doom_env.errors import UserError
from neural_doom_env.manifest import FORMAT_VERSION, Manifest, Provenance, Sampling
from neural_doom_env.model.state import walls
from neural_doom_env.model.state.dynamics import MOST_LINES, MOST_SLOTS, TABLES, Dynamics
from neural_doom_env.model.state.games import Games
from neural_doom_env.model.state.world import MappedWorld
from neural_doom_env.objects import kind_code
from neural_doom_env.support.hardware import describe
from neural_doom_env.training.dynamics_stage import DynamicsStage, truths
from neural_doom_env.training.loop import fit
from neural_doom_env.training.presets import DynamicsPreset

# For each table: the most options, and the width within which values count as one.
_OPTIONS = {"turn": (32, 0.002), "move": (160, 1.0), "reach": (32, 2.0)}
_COUNTER_OPTIONS = (64, 1.0)
_LARGEST_BODY = 32  # a player who never came this near a wall has not shown its size
_SPARE_SLOTS = 1.25  # a dream can be more crowded than any recorded frame


class MappedTrainer:
    """Making one checks that the game fits, and trains nothing."""

    def __init__(self, preset: DynamicsPreset, recording: Recording) -> None:
        self.preset, self.recording, self.scenario = preset, recording, recording.scenario
        if not self.scenario.has_formula:
            raise UserError("--kind mapped needs a game with a known reward, and not a config")
        kinds, crowd = defaultdict(list), 0
        for episode in recording.episodes:
            frame, name, group, numbers = sight(episode)
            crowd = max(crowd, int(np.bincount(frame, minlength=1).max()))
            for each, row in zip(*np.unique(name, return_index=True), strict=True):
                kinds[str(each)].append((group[row], kind_code(each), numbers[row, 3]))
        if crowd > MOST_SLOTS:
            raise UserError(f"a mapped world holds {MOST_SLOTS} objects, and this game has {crowd}")
        if any(episode.array("sectors")[:, 0].any() for episode in recording.episodes):
            raise UserError("a mapped world has no doors or lifts, and this game's sectors move")
        lines = recording.lines()
        lines = lines[(lines[:, 4] > 0) & (lines[:, :2] != lines[:, 2:4]).any(1), :4]
        self.lines = torch.from_numpy(np.unique(lines, axis=0))
        if not 0 < len(self.lines) <= MOST_LINES:
            raise UserError(
                f"a mapped world holds 1 to {MOST_LINES} walls, and this game has {len(self.lines)}"
            )
        self.names = sorted(kinds)
        self.kinds = torch.tensor(
            np.array([(0, 0, 0), *(np.median(kinds[x], 0) for x in self.names)])
        )
        self.slots = min(round(_SPARE_SLOTS * crowd) + 2, MOST_SLOTS)

    def train(
        self,
        out: Path,
        accelerator: Any,
        seed: int,
        accumulate: int,
        provenance: Callable[[str], Provenance],
    ) -> MappedWorld:
        splits = self.recording.split("train"), self.recording.split("validation")
        train, validation = (follow(x, self.scenario, self.names, self.slots) for x in splits)
        most_counters = self.recording.most_counters()
        torch.manual_seed(seed)
        has_goal = any(episode.header.ending == "goal" for episode in self.recording.episodes)
        dynamics = self._network(train, has_goal, most_counters)
        stage = DynamicsStage(dynamics, train, validation)
        fit(stage, self.preset.schedule, out, seed, accelerator, accumulate)

        rng = np.random.default_rng(seed)
        rows = {
            "episode": rng.permutation(len(splits[0]))[: self.preset.episode_starts],
            "recorded": rng.choice(len(train.actions), self.preset.recorded_starts),
        }
        manifest = Manifest(
            format_version=FORMAT_VERSION,
            scenario=self.scenario,
            wads=self.recording.wads,
            object_names=self.names,
            sampling=Sampling(1),
            provenance=provenance(describe(accelerator.device)),
            most_counters=most_counters,
            dynamics=describe_network(dynamics),
        )
        starts = {kind: Games(*(x[chosen] for x in train.games)) for kind, chosen in rows.items()}
        return MappedWorld(manifest, dynamics, starts)

    def _network(self, steps: Steps, has_goal: bool, most_counters: tuple[int, ...]) -> Dynamics:
        points = self.lines.view(-1, 2)
        bounds = torch.stack([points.amin(0), points.amax(0) - points.amin(0)])
        happened = truths(steps, bounds)
        tables = {
            name: commonest(
                happened[name][0][happened[name][1]], *_OPTIONS.get(name, _COUNTER_OPTIONS)
            )
            for name in TABLES
        }
        dynamics = Dynamics(
            num_actions=len(self.scenario.actions),
            num_kinds=len(self.kinds),
            frame_skip=self.scenario.frame_skip,
            has_goal=has_goal,
            slots=self.slots,
            lines=len(self.lines),
            options={name: len(table) for name, table in tables.items()},
            width=self.preset.width,
            object_width=self.preset.object_width,
        )
        nearest = walls.clearance(self.lines, steps.games.place).min()
        measured = {f"{name}_options": table for name, table in tables.items()} | {
            "radius": nearest.clamp(max=_LARGEST_BODY),
            "kinds": self.kinds,
            "senses.lines": self.lines,
            "senses.bounds": bounds,
            "senses.most_counters": torch.tensor(most_counters),
        }
        for name, value in measured.items():
            dynamics.get_buffer(name).copy_(value)
        return dynamics


def commonest(values: Tensor, most: int, width: float) -> Tensor:
    """Values [N, D] -> the middles of the `most` fullest cells of that `width` [K, D]."""
    if not len(values):
        return values.new_zeros(1, values.shape[1])
    cells = (values / width).round().long().numpy()
    _, cell, counts = np.unique(
        cells @ 2 ** (24 * np.arange(cells.shape[1])), return_inverse=True, return_counts=True
    )
    fullest = np.sort(np.argsort(-counts, kind="stable")[:most])
    return torch.stack([values[cell == each].median(0).values for each in fullest])
