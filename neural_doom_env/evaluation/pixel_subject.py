"""A pixels world under examination."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.data.episode import Episode
from neural_doom_env.evaluation.rollouts import WEAR_LANES, WEAR_STEPS, joined_replays, wear_of
from neural_doom_env.evaluation.subject import OwnSubject, Replay
from neural_doom_env.manifest import Sampling
from neural_doom_env.support.slices import is_large
from neural_doom_env.worlds.choices import Sampled
from neural_doom_env.worlds.pixels.past import Past
from neural_doom_env.worlds.pixels.world import Painter, PixelWorld


class PixelSubject(OwnSubject):
    world: PixelWorld

    @torch.no_grad()
    def replay(self, episode: Episode) -> Replay:
        frames, actions = episode.frames(), episode.array("actions").astype(np.int64)
        counters, steps = episode.counters(self.scenario)[: len(frames)], len(frames) - 1
        told = actions[:steps], counters, episode.array("rewards")[:steps]
        return Replay(frames, actions, self.world.states_along(frames, *told))

    def _draw_next(
        self, episode: Episode, real: Replay, rows: np.ndarray, noise: Any, steps: int
    ) -> np.ndarray:
        world = self.world
        sampling = Sampling(max(steps, 1), guidance=world.manifest.sampling.guidance)
        paint = Painter(world.denoiser, None if steps else world.student, sampling)
        told = real.at(rows + 1)._replace(latents=real.at(rows).latents)
        return world.decode(paint(told, noise(paint.normals))).cpu().numpy()

    def _decide(self, states: Past, actions: Tensor, uniform: Any) -> Tensor:
        head = self.world.reward_head
        values = head.decide(states.acting(actions), Sampled(uniform(head.random_numbers), 1.0))[0]
        return values[:, [0, 1, 2, -1]]

    @torch.no_grad()
    def own_measures(self, episodes: list[Episode], seed: int) -> dict[str, Any]:
        """Its wear: it is told of real steps, on through any endings, and sees only its own frames.
        Those part from the real ones, so their detail is over the first real frames'."""
        if is_large((world := self.world).manifest):
            return {}
        (frames, _, states), rng = joined_replays(self, episodes), np.random.default_rng(seed)
        rows = np.flatnonzero((states.age > 0).cpu().numpy())
        firsts = rng.integers(len(rows), size=WEAR_LANES)
        way = rows[(firsts + np.arange(WEAR_STEPS)[:, None]) % len(rows)]
        paint = Painter(world.denoiser, world.student, world.manifest.sampling)
        latents, results = states.latents[way[0] - 1], dict[str, Any]()
        for step, row in enumerate(way, 1):
            noise = torch.tensor(rng.standard_normal((len(row), paint.normals))).to(latents)
            drawn = paint(Past(*(x[row] for x in states))._replace(latents=latents), noise)
            latents = torch.cat([latents[:, 1:], drawn[:, None]], 1)
            if step in (1, WEAR_STEPS):
                results |= wear_of(step, world.decode(drawn).cpu().numpy(), frames[way[0]])
        return {"wear": results}
