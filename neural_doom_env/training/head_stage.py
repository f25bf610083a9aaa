"""Train the reward head on whole episodes, at the events' true rates, to keep it calibrated."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from neural_doom_env.data.timeline import Timeline
from neural_doom_env.model.legacy.bearings import FULL_TURN
from neural_doom_env.model.legacy.conditioning import Context, Events
from neural_doom_env.model.legacy.ring_head import TURN_ACTIONS, RingHead
from neural_doom_env.scenario import COUNTERS
from neural_doom_env.training.classes import MOST_CLASSES
from neural_doom_env.training.denoiser_stage import noise_context
from neural_doom_env.training.loop import Stage

_MOST_STEPS = 320
_MID_EPISODE_SHARE = 0.1  # a reset from given frames starts mid-game with an empty memory

Batch = tuple[Context, Events, Tensor]


def change_values(timeline: Timeline) -> list[list[int]]:
    """The changes that each counter can make: the commonest ones in the recording."""
    tallies = (np.unique(column, return_counts=True) for column in timeline.changes.T)
    return [
        sorted(values[np.argsort(-counts)[:MOST_CLASSES]].tolist()) for values, counts in tallies
    ]


def fit_turns(timeline: Timeline) -> Tensor:
    """The median turn after each run of actions. An unseen run gets its longest seen end's."""
    rows = np.flatnonzero(timeline.frames_left > 0)
    turns = timeline.turns(rows)
    actions = timeline.action_history(rows).numpy()
    table = np.zeros([len(timeline.layout.scenario.actions) + 1] * TURN_ACTIONS, np.int64)
    for length in range(1, TURN_ACTIONS + 1):
        shape = table.shape[:length]
        run = np.ravel_multi_index(tuple(actions[:, -length:].T), shape)
        seen, counts = np.unique(run, return_counts=True)
        medians = turns[np.lexsort((turns, run))][counts.cumsum() - 1 - counts // 2]
        table.reshape(-1, math.prod(shape))[:, seen] = medians
    return torch.from_numpy(table)


class HeadStage(Stage):
    name = "reward_head"

    def __init__(self, model: RingHead, train: Timeline, validation: Timeline) -> None:
        super().__init__()
        self.model = model
        self.timelines = {False: train, True: validation}

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> Batch:
        """`size` steps of episodes end to end, and each one's length.

        The last is cut short, because a CPU builds its bf16 kernels anew for every new shape.
        """
        timeline, pieces = self.timelines[validation], []
        while size:
            rows = timeline.episode_rows(int(rng.integers(len(timeline.episode_steps))))
            # Or the end of a long episode would hardly be seen.
            mid_share = max(_MID_EPISODE_SHARE, 1 - _MOST_STEPS / len(rows))
            start = rng.integers(len(rows)) if rng.random() < mid_share else 0
            pieces.append(rows[start : start + min(size, _MOST_STEPS)])
            size -= len(pieces[-1])
        rows = np.concatenate(pieces)
        lengths = [len(piece) for piece in pieces]
        context = timeline.context(rows, 1)
        if not timeline.layout.scenario.roams:
            origins = np.repeat([timeline.headings[piece[0]] for piece in pieces], lengths)
            heading = (context.heading - torch.from_numpy(origins)) % FULL_TURN
            context = context._replace(heading=heading)
        events = timeline.events(rows, scenery=False)._replace(verdict=timeline.verdicts(rows))
        return context, events, torch.tensor(lengths)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        context, events, lengths = batch
        head = self.model
        if self.training:  # in a dream it reads drawn latents, which are never exact
            context = context._replace(latents=noise_context(context.latents)[0])
        belief = head.beliefs(context, events.changes, lengths.tolist())
        classes = head.classes(events.changes)
        losses = {
            name: F.cross_entropy(head.change_logits(belief, events.changes, i), classes[:, i])
            for i, name in enumerate(COUNTERS)
        }
        losses["arrivals"] = head.arrivals.loss(belief.detail, events.arrivals)
        if head.referee:
            review = head.review(belief, context, events.changes)
            losses |= head.referee.losses(review, events.verdict)
        return {"loss": torch.stack(list(losses.values())).sum(), **losses}
