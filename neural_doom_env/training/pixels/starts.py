"""The few real states from which a pixels world begins its episodes."""

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.data.timeline import Timeline
from neural_doom_env.worlds.pixels.head import PixelHead, memories
from neural_doom_env.worlds.pixels.past import Past

_CANDIDATES = 2048
_REMEMBERED = 64  # steps before a recorded start
_LEAD = 24  # the most steps by which a start comes before a reward


def typical(points: Tensor, count: int) -> Tensor:
    """[N, D] -> the rows of so many that are spread as all of them are: greedily, the least energy
    distance. A few dozen drawn by chance may make a game easier or harder than it is."""
    distances, chosen = torch.cdist(points, points), list[int]()
    to_all, to_chosen = distances.mean(1), torch.zeros(len(points))
    for number in range(1, min(count, len(points)) + 1):
        chosen.append(row := int((number * to_all - to_chosen).argmin()))
        to_chosen += distances[row]
        to_all[row] = torch.inf
    return torch.tensor(chosen)


@torch.no_grad()
def choose_starts(
    timeline: Timeline, head: PixelHead, episodes: int, recorded: int, seed: int
) -> dict[str, Past]:
    """So many of each kind. Half of the recorded ones lead up to a reward, if the world learns
    those: an agent that begins there finds even a rare one."""
    log, rng = timeline.log, np.random.default_rng(seed)

    def some(rows: Tensor, count: int) -> Tensor:
        return torch.from_numpy(rng.permutation(rows.nonzero()[:, 0].numpy())[:count])

    firsts = some(log.age == 0, _CANDIDATES)
    looks = torch.from_numpy(timeline.latents[firsts.numpy()]).flatten(1).float()
    paid = some(log.events[:, -1] > 0, recorded // 2)
    leads = torch.from_numpy(rng.integers(_LEAD, size=len(paid))).minimum(log.age[paid])
    others = some(timeline.last_tics >= 0, recorded - len(paid))
    rows = {
        "episode": firsts[typical(looks, episodes)],
        "recorded": torch.cat([paid - leads, others]),
    }
    return {kind: _remembering(timeline, head, own) for kind, own in rows.items()}


def _remembering(timeline: Timeline, head: PixelHead, rows: Tensor) -> Past:
    """Those states, with what the head remembers on reaching them."""
    log, remembered = timeline.log, torch.zeros(len(rows), head.config["memory_width"])
    for memory, row in zip(remembered, rows.tolist(), strict=True):
        if len(way := torch.arange(row - min(int(log.age[row]), _REMEMBERED), row)):
            senses = head.sense(timeline.states(way).acting(log.actions[way]))
            memory.copy_(memories(senses, len(way))[-1])
    return timeline.states(rows)._replace(memory=remembered)
