"""How well a world that has no formula has learned its game's reward."""

import numpy as np
import torch

from neural_doom_env.checkpoint import World
from neural_doom_env.data.episode import Episode
from neural_doom_env.evaluation.clips import replay

_DRAWS = 16


@torch.no_grad()
def measure_reward(world: World, episodes: list[Episode], seed: int) -> dict[str, dict]:
    """Each step's expected reward, from its real past, against the engine's.

    Before the step, a hit or a death is partly luck. Given its true changes to the counters, what
    is left is the reward function itself.
    """
    head, generator, rows = world.reward_head, torch.Generator().manual_seed(seed), []
    for episode in episodes:
        real = replay(world, episode)
        before, device = real.at(slice(len(real.actions))), real.states.latents.device
        context = before.context(torch.from_numpy(real.actions).to(device))
        belief = head.perceive(before.memory, context)
        counters = episode.counters(world.manifest.scenario)
        happened = torch.from_numpy(np.diff(counters, axis=0)).long().to(device)
        uniforms = torch.rand(_DRAWS, len(happened), head.random_numbers, generator=generator)
        drawn = [head.sample(belief, uniform.to(device), 1.0)[0] for uniform in uniforms]
        given, *guesses = (
            head.referee.expected_reward(head.review(belief, context, changes)).cpu().numpy()
            for changes in (happened, *drawn)
        )
        rows.append(np.stack([episode.array("rewards"), np.mean(guesses, 0), given]))
    true, *predicted = np.concatenate(rows, 1)
    return {
        name: {
            "correlation": float(np.corrcoef(x, true)[0, 1])
            if np.ptp(x) and np.ptp(true)
            else None,
            "predicted_per_step": float(x.mean()),
            "true_per_step": float(true.mean()),
        }
        for name, x in zip(("before_the_step", "given_its_counters"), predicted, strict=True)
    }
