"""How well a world that has no formula has learned its game's reward."""

import numpy as np
import torch

from neural_doom_env.checkpoint import World
from neural_doom_env.data.episode import Episode
from neural_doom_env.evaluation.clips import EitherWorld, replay
from neural_doom_env.evaluation.fidelity import sample_outcomes
from neural_doom_env.model.mapped import MappedWorld
from neural_doom_env.model.pixels.world import PixelWorld

_DRAWS = 16


@torch.no_grad()
def measure_reward(world: EitherWorld, episodes: list[Episode], seed: int) -> dict[str, dict]:
    """Each step's expected reward, from its real past, against the engine's.

    Before the step, a hit or a death is partly luck. Given its true changes to the counters, what
    is left is the reward function itself. Only a screen-space world has that second figure.
    """
    generator = torch.Generator().manual_seed(seed)
    rows = [
        _screen_rows(world, episode, generator)
        if isinstance(world, World)
        else _sampled_rows(world, episode, generator)
        for episode in episodes
    ]
    true, *predicted = np.concatenate(rows, 1)
    return {
        name: {
            "correlation": float(np.corrcoef(x, true)[0, 1])
            if np.ptp(x) and np.ptp(true)
            else None,
            "predicted_per_step": float(x.mean()),
            "true_per_step": float(true.mean()),
        }
        for name, x in zip(("before_the_step", "given_its_counters"), predicted, strict=False)
    }


def _sampled_rows(
    world: MappedWorld | PixelWorld, episode: Episode, generator: torch.Generator
) -> np.ndarray:
    real = replay(world, episode)
    states, device = real.at(slice(len(real.actions))), world.autoencoder.device
    actions = torch.from_numpy(real.actions).to(device)
    drawn = [sample_outcomes(world, states, actions, generator)[1] for _ in range(_DRAWS)]
    return np.stack([episode.array("rewards")[: len(actions)], torch.cat(drawn, 1).mean(1).cpu()])


def _screen_rows(world: World, episode: Episode, generator: torch.Generator) -> np.ndarray:
    head, real = world.reward_head, replay(world, episode)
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
    return np.stack([episode.array("rewards"), np.mean(guesses, 0), given])
