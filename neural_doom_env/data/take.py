"""An episode in memory, as the engine plays it."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from neural_doom_env.data.episode import (
    ACTOR_COLUMNS,
    FORMAT_VERSION,
    SECTOR_COLUMNS,
    SPRITE_COLUMNS,
    EpisodeHeader,
    SpriteKind,
    write_episode,
)
from neural_doom_env.scenario import COUNTERS, HEALTH, Scenario

Ending = Literal["death", "goal", "timeout", "stopped"]

# Kept beside the scenario's counters, for rewards and analyses that need more than a world does.
_MORE_VARIABLES = (
    *("ARMOR", "ITEMCOUNT", "SECRETCOUNT", "HITCOUNT", "HITS_TAKEN"),
    *("POSITION_X", "POSITION_Y", "POSITION_Z", "ANGLE"),
    *("CAMERA_POSITION_X", "CAMERA_POSITION_Y", "CAMERA_POSITION_Z", "CAMERA_ANGLE"),
)


class Take:
    """It begins at the `view` of an `engine`, with labels if it is Doom's. An ending has none."""

    def __init__(self, scenario: Scenario, engine: Any, seed: int, view: Any) -> None:
        self._scenario, self._engine, self._seed = scenario, engine, seed
        further = (x for x in scenario.carried_counters if x not in _MORE_VARIABLES)
        more = (*_MORE_VARIABLES, *further) if scenario.is_doom else ()
        self._names = (*scenario.counter_variables, *more)
        self.steps: list[tuple[int, float, int]] = []  # action, reward and tics
        self._views: list[Any] = []
        self._heights: list[np.ndarray] = []
        self._variables: list[list[float]] = []
        self._look(view)

    @property
    def died(self) -> bool:
        return self._scenario.is_doom and self._variables[-1][HEALTH] <= 0

    def add(self, action: int, reward: float, view: Any) -> None:
        tic = self._tic
        self._look(view)
        tics = self._tic - tic if self._tic > tic else self._tics_to_goal(reward)
        self.steps.append((action, reward, tics))

    def _look(self, view: Any) -> None:
        self._tic = self._engine.tic
        self._variables.append(self._engine.variables(self._names))
        if view:
            self._heights.append(
                np.array([(x.floor_height, x.ceiling_height) for x in view.sectors])
            )
            self._views.append(view._replace(sectors=()))  # each holds a copy of its lines

    def _tics_to_goal(self, reward: float) -> int:
        """A goal resets the engine's clock. Only a reward for each tic still tells the time."""
        scenario = self._scenario
        if not scenario.tic_reward:
            return scenario.frame_skip
        before, after = torch.tensor(self._variables[-2:])[:, : len(COUNTERS)]
        whole_step = float(scenario.outcome(before, after)[0])
        return scenario.frame_skip + round((reward - whole_step) / scenario.tic_reward)

    def _telemetry(self, kinds: dict[SpriteKind, int]) -> dict[str, Any]:
        def table(field: str, columns: tuple[str, ...], dtype: type) -> np.ndarray:
            rows = [
                (frame, kinds.setdefault(SpriteKind(name, category), len(kinds)), *numbers)
                for frame, view in enumerate(self._views)
                for name, category, *numbers in getattr(view, field)
            ]
            return np.array(rows, dtype).reshape(-1, len(columns))

        heights = np.stack(self._heights)
        moved = np.diff(heights, axis=0, prepend=np.nan).any(-1)
        sectors = np.concatenate([np.argwhere(moved), heights[moved]], 1)
        return {
            "labels": np.stack([view.labels for view in self._views]),
            "sprites": table("sprites", SPRITE_COLUMNS, np.int32),
            "actors": table("actors", ACTOR_COLUMNS, np.float32),
            "sectors": sectors.astype(np.float32).reshape(-1, len(SECTOR_COLUMNS)),
        }

    def write(self, path: Path, policy: str, ending: Ending) -> None:
        kinds: dict[SpriteKind, int] = {}
        telemetry = self._telemetry(kinds) if self._scenario.is_doom else {}
        actions, rewards, tics = zip(*self.steps, strict=True)
        frames = np.stack([view.frame for view in self._views])
        header = EpisodeHeader(
            format_version=FORMAT_VERSION,
            seed=self._seed,
            policy=policy,
            ending=ending,
            steps=len(actions),
            frames=len(frames),
            height=frames.shape[1],
            width=frames.shape[2],
            variables=self._names,
            kinds=tuple(kinds),
        )
        write_episode(
            path,
            header,
            frames,
            actions=np.array(actions, np.int16),
            rewards=np.array(rewards, np.float32),
            tics=np.array(tics, np.int16),
            variables=np.array(self._variables, np.float32),
            **telemetry,
        )
