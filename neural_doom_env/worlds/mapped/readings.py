"""A batch of games as ViZDoom reports them: game variables, the player's pose and the objects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.kernels.fields import COUNTER, KIND, OBJECT, PLAYER
from neural_doom_env.kernels.launch import new_table, placed
from neural_doom_env.objects import MOST_DETAILED, kind_code, nearest
from neural_doom_env.scenario import POSE
from neural_doom_env.worlds.mapped.rules import Rules, Vocabulary
from neural_doom_env.worlds.mapped.state import Games
from neural_doom_env.worlds.mapped.terms import BASE_VARIABLES

_DEGREES = 180 / np.pi
_AMMO, _POSE = len(COUNTER), len(COUNTER) + 1  # among the variables


class Readings:
    def __init__(self, vocabulary: Vocabulary, rules: Rules, tallies: Sequence[str]) -> None:
        self.names = (*BASE_VARIABLES, *tallies)
        codes = [*map(kind_code, vocabulary.kinds)]
        self._kinds: Any = np.c_[rules.kinds[: len(codes), KIND.group], codes].astype(np.float32)

    def to(self, device: torch.device) -> None:
        self._kinds = placed(self._kinds, device)

    def variables(self, games: Games, names: Sequence[str]) -> Tensor:
        """[B, names]"""
        values = new_table(games.row, (len(names),))
        for column, name in enumerate(names):
            values[:, column] = self._variable(games, self.names.index(name))
        return torch.as_tensor(values)

    def _variable(self, games: Games, number: int) -> Any:
        if number == COUNTER.weapon:  # the engine's none is -1
            return games.counters[:, number] - 1 * (games.counters[:, number] == 0)
        if number <= _AMMO:
            return games.counters[:, number] if number < _AMMO else games.player[:, PLAYER.ammo]
        if (column := number - _POSE) < PLAYER.last_x:
            return games.player[:, column] * (
                _DEGREES if column in (PLAYER.angle, PLAYER.pitch) else 1
            )
        return games.tallies[:, number - len(BASE_VARIABLES)].round()

    def details(self, games: Games) -> dict[str, Tensor]:
        own, pose = torch.as_tensor(games.objects), self.variables(games, POSE)
        named = torch.as_tensor(self._kinds)[own[..., OBJECT.kind].long()]
        angles = _DEGREES * own[..., OBJECT.angle, None]
        objects = torch.cat([named, own[..., OBJECT.id : OBJECT.angle], angles], 2)
        return {"pose": pose, "objects": nearest(objects, pose, MOST_DETAILED)}
