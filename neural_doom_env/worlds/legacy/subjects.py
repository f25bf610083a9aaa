"""Earlier kinds of world under examination."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.data.episode import Episode
from neural_doom_env.evaluation.forecasts import score_forecasts
from neural_doom_env.evaluation.subject import OwnSubject, Replay
from neural_doom_env.kernels.frames import to_frames
from neural_doom_env.scenario import POSE
from neural_doom_env.worlds.choices import Sampled
from neural_doom_env.worlds.legacy.mapped.forecast import Watched, forecast
from neural_doom_env.worlds.legacy.mapped.steps import follow
from neural_doom_env.worlds.legacy.mapped.world import MappedWorld
from neural_doom_env.worlds.legacy.screen.conditioning import SLOTS_PER_COLUMN, Events
from neural_doom_env.worlds.legacy.screen.context import states_along
from neural_doom_env.worlds.legacy.screen.sampler import Sampler
from neural_doom_env.worlds.legacy.screen.tracks import arrivals, tracks
from neural_doom_env.worlds.legacy.screen.world import World

_OWN_STEPS = 3  # or it could copy an object from the real last frame


class MappedSubject(OwnSubject):
    world: MappedWorld

    def _steps(self, episode: Episode) -> Any:
        slots = self.world.dynamics.config["slots"]
        return follow([episode], self.scenario, self.object_names, slots, self.world.terrain)

    @torch.no_grad()
    def replay(self, episode: Episode) -> Replay:
        frames, actions = episode.frames(), episode.array("actions").astype(np.int64)
        artist, games = self.world.artist(), self._steps(episode).games
        if len(frames) > len(actions):  # there is a state before each step, and none after the last
            frames, actions = frames[:-1], actions[:-1]
        split = (x.to(self.device).split(self._at_once) for x in (torch.tensor(frames), *games))
        seen = [artist.seen(games._make(state), x) for x, *state in zip(*split, strict=True)]
        return Replay(frames, actions, games._make(map(torch.cat, zip(*seen, strict=True))))

    def _draw_next(
        self, episode: Episode, real: Replay, rows: np.ndarray, noise: Any, steps: int
    ) -> np.ndarray:
        artist, after = self.world.artist(max(steps, 1), not steps), real.at(rows + 1)
        latents = artist.next_latents(real.at(rows), after, noise(artist.normals))
        return self.redraw(after._replace(latents=latents))

    @torch.no_grad()
    def draw_episode(self, episode: Episode, real: Replay, seed: int) -> np.ndarray:
        artist, last, games = self.world.artist(), real.at(slice(-1)), real.at(slice(1, None))
        shape, generator = (_OWN_STEPS, len(games.age), artist.normals), self.generator(seed)
        for noise in torch.randn(shape, generator=generator, device=self.device):
            games = games._replace(latents=artist.next_latents(last, games, noise))
            last = last._replace(latents=torch.cat([last.latents[:1], games.latents[:-1]]))
        return self.redraw(games)

    @torch.no_grad()
    def parts(self, states: Any) -> dict[str, np.ndarray]:
        world = self.world
        sketch = world.sketcher.draw(world.sketcher.scene(states), world.artist().screen)
        return super().parts(states) | {
            "sketch_alone": to_frames(sketch.permute(0, 3, 1, 2)).cpu().numpy(),
            "latent_alone": world.decode(states.latents[:, 0].permute(0, 3, 1, 2)).cpu().numpy(),
        }

    def _decide(self, states: Any, actions: Tensor, uniform: Any) -> Tensor:
        dynamics = self.world.dynamics
        events = dynamics.step(states, actions, Sampled(uniform(dynamics.random_numbers), 1.0))
        return torch.cat([events.changes, events.extras[:, -1:].sum(1, keepdim=True)], 1)

    @torch.no_grad()
    def own_measures(self, episodes: list[Episode], seed: int) -> dict[str, Any]:
        dynamics, generator, expected, happened = self.world.dynamics, self.generator(seed), [], []
        for steps in map(self._steps, episodes):
            games, events = steps.games._make(x.to(self.device) for x in steps.games), steps.events
            shape = len(steps.actions), dynamics.random_numbers
            watched = Watched(torch.rand(shape, generator=generator, device=self.device), 1.0)
            dynamics.step(games, steps.actions.to(self.device), watched)
            expected.append(forecast(dynamics, games, watched).cpu().numpy())
            happened.append(np.c_[events.kills > 0, events.harm < 0, events.last_tics > 0])
        return score_forecasts(np.concatenate(expected), np.concatenate(happened))


class ScreenSubject(OwnSubject):
    world: World

    @torch.no_grad()
    def replay(self, episode: Episode) -> Replay:
        frames, actions = episode.frames(), episode.array("actions").astype(np.int64)
        told = (
            x[: len(frames)] for x in (episode.counters(self.scenario), episode.variables(POSE))
        )
        states = states_along(self.world, frames, actions[: len(frames) - 1], *told)
        return Replay(frames, actions, states)

    def _draw_next(
        self, episode: Episode, real: Replay, rows: np.ndarray, noise: Any, steps: int
    ) -> np.ndarray:
        world, shape = self.world, self.world.manifest.latent_shape

        def tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(self.device)

        context, after = real.at(rows).context(tensor(real.actions[rows])), real.at(rows + 1)
        slots, count = SLOTS_PER_COLUMN * shape[2], real.states.objects.shape[1]
        events = Events(
            after.counters - context.counters,
            tensor(arrivals(episode, self.object_names, slots, count)[rows]).long(),
            tensor(tracks(episode, self.object_names, count, slots)[rows + 1]),
        )
        if world.atlas:
            scenery = world.atlas.scenery(after.place, after.heading)
            events = events._replace(place=after.place, scenery=scenery)
        if world.student and not steps:
            latents = world.student(context, events, noise(world.student.random_numbers))
        else:
            sampler = Sampler(world.denoiser, steps, world.manifest.sampling.guidance)
            latents = sampler.draw(context, events, noise(np.prod(shape)).unflatten(1, shape))
        pixels = world.autoencoder.decode(latents.to(world.autoencoder.dtype), 1, after.heading)
        return to_frames(pixels).cpu().numpy()

    def _decide(self, states: Any, actions: Tensor, uniform: Any) -> Tensor:
        head, context = self.world.reward_head, states.context(actions)
        belief = head.perceive(states.memory, context)
        changes, reward = head.sample(belief, uniform(head.random_numbers), 1.0)[0], 0 * actions
        if head.referee:
            reward = head.referee.expected_reward(head.review(belief, context, changes))
        return torch.cat([changes, reward[:, None]], 1)


SUBJECTS = {"mapped": MappedSubject, "screen": ScreenSubject}
