"""Episodes of some players in one game, for as long as more are wanted."""

from collections.abc import Sequence

import numpy as np
from gymnasium.vector import VectorEnv

from neural_doom_env.evaluation.episodes import Tally
from neural_doom_env.evaluation.players import Player


class EpisodeStream:
    """No game waits for another: one that ends starts the next episode that is due.

    An episode counts only once its player's earlier ones have ended, or short ones would be
    favoured. Several `players` can share a stream only if they are blind.
    """

    def __init__(self, envs: VectorEnv, players: dict[str, Player], seed: int) -> None:
        self._envs, self._players = envs, players
        self._seen, info = envs.reset(seed=seed)
        self._tally = Tally(info)
        self._begun: dict[str, list[np.ndarray | None]] = {name: [] for name in players}
        self.counts = dict.fromkeys(players, 0)
        self._seats = [self._seat(list(players)) for _ in range(envs.num_envs)]

    def episodes(self, name: str) -> np.ndarray:
        """[episodes, MEASURES]"""
        return np.array(self._begun[name][: self.counts[name]])

    def step(self, wanted: Sequence[str]) -> None:
        """Each new episode goes to one of the `wanted` players."""
        actions, steps = np.zeros(len(self._seats), int), self._tally.steps
        names = np.array([name for name, _ in self._seats])
        for name in set(names):
            actions[names == name] = self._players[name](self._seen, steps[names == name])
        self._seen, *results = self._envs.step(actions)
        for game, row in self._tally.add(*results).items():
            name, number = self._seats[game]
            own = self._begun[name]
            own[number] = row
            while self.counts[name] < len(own) and own[self.counts[name]] is not None:
                self.counts[name] += 1
            self._seats[game] = self._seat(wanted)

    def _seat(self, wanted: Sequence[str]) -> tuple[str, int]:
        name = min(wanted, key=lambda name: len(self._begun[name]))
        self._begun[name].append(None)
        return name, len(self._begun[name]) - 1
