"""Choose the recorded states that a world's episodes start from."""

import numpy as np
import torch
from accelerate.utils import send_to_device

from neural_doom_env.data.timeline import Timeline
from neural_doom_env.model.legacy.ring_head import RingHead
from neural_doom_env.model.legacy.starts import Start


@torch.no_grad()
def choose_starts(
    timeline: Timeline, head: RingHead, count: int, mid_game: bool, rng: np.random.Generator
) -> Start:
    """Episodes' first states; or any states, with what the head remembers on reaching them."""
    starts = []
    weights = timeline.episode_steps / timeline.episode_steps.sum() if mid_game else None
    for episode in rng.choice(len(timeline.episode_steps), count, p=weights):
        rows = timeline.episode_rows(episode)
        rows = rows[: 1 + (rng.integers(len(rows)) if mid_game else 0)]
        seen, events = send_to_device(
            (timeline.context(rows, 1), timeline.events(rows)), head.device
        )
        memory = head.memories(seen, events.changes, [len(rows)])[-1:].cpu()
        latents, actions, counters, *rest = timeline.context(rows[-1:])
        # A context's actions end with the coming step's, which is now the player's to choose.
        starts.append(Start(latents, actions[:, :-1], counters, memory, *rest))
    return Start(*map(torch.cat, zip(*starts, strict=True)))
