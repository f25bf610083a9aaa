"""Train the reward head on whole episodes, at the events' true rates, to keep it calibrated."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from neural_doom_env.data.timeline import Timeline
from neural_doom_env.model.conditioning import Context, Events
from neural_doom_env.model.reward_head import FRAMES, RewardHead
from neural_doom_env.scenario import COUNTERS
from neural_doom_env.training.denoiser_stage import noise_context
from neural_doom_env.training.loop import Stage

_MOST_STEPS = 256
_MID_EPISODE_SHARE = 0.1  # a reset from given frames starts mid-game with an empty memory
_MOST_CLASSES = 64


def change_values(timeline: Timeline) -> list[list[int]]:
    """The changes that each counter can make: the commonest ones in the recording."""
    tallies = (np.unique(column, return_counts=True) for column in timeline.changes.T)
    return [
        sorted(values[np.argsort(-counts)[:_MOST_CLASSES]].tolist()) for values, counts in tallies
    ]


class HeadStage(Stage):
    name = "reward_head"

    def __init__(self, model: RewardHead, train: Timeline, validation: Timeline) -> None:
        super().__init__()
        self.model = model
        self.timelines = {False: train, True: validation}

    def batch(
        self, size: int, rng: np.random.Generator, validation: bool
    ) -> tuple[Context, Events, Tensor]:
        """The steps of `size` episodes end to end, and each one's length."""
        timeline, pieces = self.timelines[validation], []
        for episode in rng.integers(len(timeline.episode_steps), size=size):
            rows = timeline.episode_rows(episode)
            start = rng.integers(len(rows)) if rng.random() < _MID_EPISODE_SHARE else 0
            if len(rows) > _MOST_STEPS:  # any piece of it, so that its ending counts too
                start = rng.choice(np.arange(0, len(rows), _MOST_STEPS))
            pieces.append(rows[start : start + _MOST_STEPS])
        rows = np.concatenate(pieces)
        lengths = torch.tensor([len(piece) for piece in pieces])
        return timeline.context(rows, FRAMES), timeline.events(rows), lengths

    def forward(self, batch: tuple[Context, Events, Tensor]) -> dict[str, Tensor]:
        context, events, lengths = batch
        head = self.model
        if self.training:  # in a dream it reads the denoiser's latents, which are never exact
            context = context._replace(latents=noise_context(context.latents)[0])
        features = head.look(context)
        belief = head.belief(head.memories(features, events.changes, lengths.tolist()), features)
        classes = head.classes(events.changes)
        losses = {
            name: F.cross_entropy(head.change_logits(belief, events.changes, i), classes[:, i])
            for i, name in enumerate(COUNTERS)
        }
        logits = head.arrival_logits(belief).flatten(0, 1)
        losses["arrivals"] = head.slots * F.cross_entropy(logits, events.arrivals.flatten())
        return {"loss": torch.stack(list(losses.values())).sum(), **losses}
