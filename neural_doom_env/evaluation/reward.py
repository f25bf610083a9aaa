"""How well a world that has no formula has learned its game's reward."""

import numpy as np
import torch

from neural_doom_env.checkpoint import World
from neural_doom_env.data.episode import Episode
from neural_doom_env.evaluation.clips import EitherWorld, recorded_steps, replay
from neural_doom_env.model.mapped import MappedWorld
from neural_doom_env.model.state.choices import Sampled
from neural_doom_env.model.state.games import Games

_DRAWS = 16


@torch.no_grad()
def measure_reward(world: EitherWorld, episodes: list[Episode], seed: int) -> dict[str, dict]:
    """Each step's expected reward, from its real past, against the engine's.

    Before the step, a hit or a death is partly luck. Given its true changes to the counters, what
    is left is the reward function itself. Only a screen-space world has that second figure.
    """
    generator = torch.Generator().manual_seed(seed)
    rows = [
        _mapped_rows(world, episode, generator)
        if isinstance(world, MappedWorld)
        else _screen_rows(world, episode, generator)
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


def _mapped_rows(world: MappedWorld, episode: Episode, generator: torch.Generator) -> np.ndarray:
    dynamics, device, steps = (
        world.dynamics,
        world.dynamics.device,
        recorded_steps(world, [episode]),
    )
    games, actions = Games(*(x.to(device) for x in steps.games)), steps.actions.to(device)
    uniforms = torch.rand(_DRAWS, len(actions), dynamics.random_numbers, generator=generator)
    drawn = [dynamics.step(games, actions, Sampled(x.to(device), 1.0)).extras for x in uniforms]
    return np.stack([episode.array("rewards"), torch.stack(drawn)[..., -1].mean(0).cpu().numpy()])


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
