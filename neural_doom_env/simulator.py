"""A batch of games inside a world. These are the only dynamics in the project."""

import dataclasses
import functools
import math
import secrets
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from neural_doom_env.checkpoint import World
from neural_doom_env.errors import UserError
from neural_doom_env.kernels.fused import FusedKernels, Kernels, pick_kernels
from neural_doom_env.kernels.graph import Step, checked_graph, trace
from neural_doom_env.kernels.noise import as_int64
from neural_doom_env.manifest import Sampling
from neural_doom_env.model.legacy.autoencoder import PATCH
from neural_doom_env.model.legacy.bearings import FULL_TURN
from neural_doom_env.model.legacy.conditioning import Context, Events
from neural_doom_env.model.legacy.floor_plan import own_stride
from neural_doom_env.model.legacy.mover import Happening
from neural_doom_env.model.legacy.sampler import Sampler
from neural_doom_env.model.legacy.starts import Start
from neural_doom_env.scenario import AMMO
from neural_doom_env.slices import divide, is_large, run_all, slice_sizes
from neural_doom_env.support.hardware import expect_large_tensors

# On a CPU, Python takes much of the time. Tracing it away pays once an env is really in use.
STEPS_BEFORE_TRACING = 30


class State(NamedTuple):
    """All there is to a batch of games. It begins with the fields of a Start."""

    latents: Tensor  # [B, K, C, H, W], oldest first
    actions: Tensor  # [B, A - 1]
    counters: Tensor  # [B, 3]
    memory: Tensor  # [B, M]
    heading: Tensor  # [B]
    objects: Tensor  # [B, most objects, FIELDS]
    place: Tensor  # [B, PLACE_FIELDS], or [B, 0] without an atlas
    steps: Tensor  # [B], in this episode
    ended: Tensor  # [B]
    seeds: Tensor  # [B]
    draws: Tensor  # [B]: how many times the seed has been drawn from

    def context(self, action: Tensor) -> Context:
        return Start(*self[: len(Start._fields)]).context(action)


class Outputs(NamedTuple):
    picture: Tensor  # frames [B, H, W, 3] uint8, or latents [B, C, H, W]
    reward: Tensor  # [B]
    terminated: Tensor  # [B]
    truncated: Tensor  # [B]


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """What `clone_state` returns: a copy of some games, which only their own world can restore."""

    world_hash: str
    state: State


class Simulator:
    """`state` and `outputs` are allocated once, and every call overwrites them."""

    graph: Step | None

    def __init__(
        self,
        world: World,
        games: int,
        sampling: Sampling,
        start: str,
        max_steps: int | None,
        screen_size: tuple[int, int] | None,  # None for latents, which are never decoded
    ) -> None:
        self.world, self.games = world, games
        self.scenario = world.manifest.scenario
        self.starts = world.starts[start]
        self.max_steps = max_steps or 2**62
        self.screen_size = screen_size
        self.device = self.starts.latents.device
        self.kernels: Kernels | FusedKernels = Kernels()
        self.most_counters = torch.tensor(world.manifest.counter_limits, device=self.device)
        deciders = (world.reward_head, world.tracker, world.atlas, world.reward_head.referee)
        self._shares = [network.random_numbers if network else 0 for network in deciders]
        self.uniforms = sum(self._shares)
        self.sample_with(sampling)

        def zeros(dtype: torch.dtype, shape: Sequence[int] = ()) -> Tensor:
            return torch.zeros(games, *shape, dtype=dtype, device=self.device)

        game = Start(*(zeros(x.dtype, x.shape[1:]) for x in self.starts))
        steps, seeds, draws, self._actions = (zeros(torch.int64) for _ in range(4))
        self.state = State(*game, steps, zeros(torch.bool), seeds, draws)
        picture = (
            zeros(torch.uint8, (*screen_size, 3)) if screen_size else game.latents[:, 0].clone()
        )
        self.outputs = Outputs(picture, zeros(torch.float32), zeros(torch.bool), zeros(torch.bool))
        self.seed([secrets.randbits(64) for _ in range(games)])

        self._sizes = slice_sizes(world)
        shares_cores = self.device.type == "cpu" and not is_large(world)  # or operations are long
        self.use_threads(torch.get_num_threads() if shares_cores else 1)
        expect_large_tensors()
        if self.device.type == "cuda":
            self.reset()
            self.use_fast_paths(graph=True, kernels=True)

    def __getstate__(self) -> dict[str, Any]:
        """A graph is tied to this simulator's tensors, and kernels to this process."""
        return self.__dict__ | {"graph": None, "kernels": Kernels(), "_calls": 0}

    def sample_with(self, sampling: Sampling) -> None:
        world, self.sampling = self.world, sampling
        self.sampler = Sampler(
            world.denoiser, sampling.denoising_steps, sampling.guidance, sampling.context_noise
        )
        self.student = world.student if sampling.denoising_steps == 1 else None
        frames = [1 + self.starts.latents.shape[1]] if sampling.context_noise else []
        self._noise_shape = (*frames, *world.manifest.latent_shape)
        self.normals = self.student.random_numbers if self.student else math.prod(self._noise_shape)
        self.drop_graph()

    def use_threads(self, threads: int) -> None:
        """Share the games between this many threads. With 1, all runs in the caller's own."""
        self.threads, self._slices = threads, divide(self.games, self._sizes.games, threads)
        self.drop_graph()

    def use_fast_paths(self, graph: bool, kernels: bool) -> None:
        """Choose CUDA's graph and fused kernels. Each is kept only if it passes its own check."""
        self.drop_graph()  # before the next is captured, and takes as much memory again
        self.kernels = pick_kernels(self.device) if kernels else Kernels()
        self.graph = checked_graph(self._step_all, [*self.state, *self.outputs]) if graph else None
        self._calls = 1

    def drop_graph(self) -> None:
        """Free the recorded step. Stepping on records it again."""
        self.graph = None
        self._calls = 0

    def step(self, actions: Tensor) -> Outputs:
        """Advance each game by its action [B]. One that had ended starts anew instead."""
        self._actions.copy_(actions)
        self._calls += 1
        if self.device.type == "cuda" and self._calls == 1:
            self.use_fast_paths(graph=True, kernels=True)
        elif self.device.type == "cpu" and self._calls == STEPS_BEFORE_TRACING:
            self.graph = None if is_large(self.world) else self._checked_trace()
        (self.graph or self._step_all)()
        return self.outputs

    def _checked_trace(self) -> Step | None:
        def record(*_: object) -> Step:
            alike = {len(part[0]): part for part in self._parts()}
            traces = {games: trace(self._step_part, part) for games, part in alike.items()}
            jobs = [functools.partial(traces[len(part[0])], *part) for part in self._parts()]
            return functools.partial(run_all, jobs, self.threads)

        return checked_graph(self._step_all, [*self.state, *self.outputs], record)

    def _parts(self) -> list[list[Tensor]]:
        tensors = (self._actions, *self.state, *self.outputs)
        return [[x[rows] for x in tensors] for rows in self._slices]

    def _step_all(self) -> None:
        self._run([functools.partial(self._step_part, *part) for part in self._parts()])

    def _run(self, jobs: list[Callable[[], object]]) -> None:
        run_all([torch.inference_mode()(job) for job in jobs], self.threads)

    def _step_part(self, actions: Tensor, *rest: Tensor) -> None:
        self._step(State(*rest[: len(self.state)]), actions, Outputs(*rest[len(self.state) :]))

    def _step(self, state: State, action: Tensor, out: Outputs) -> None:
        """One step of the world. Shapes are static, and nothing here waits for the device."""
        uniform, noise = self.kernels.draw(
            state.seeds, state.draws, 1 + self.uniforms, self.normals
        )
        context = state.context(action)

        # What happens.
        events, memory = self.next_events(state, context, uniform[:, 1:])

        # What it looks like.
        latent = self.next_latent(context, events, self.sampling.frame_temperature * noise)

        # What it is worth.
        counters = (state.counters + events.changes).minimum(
            self.most_counters.maximum(state.counters)  # a user's context may begin above them
        )
        counters[:, AMMO].clamp_(min=0)
        reward, terminated = self._outcome(state.counters, counters, events)
        if unpaid := self.scenario.spare_tics * self.scenario.living_reward:
            reward = reward - unpaid * ((state.steps + 1 == self.scenario.max_steps) & ~terminated)
        playing = ~state.ended
        out.reward.copy_(torch.where(playing, reward, 0))
        out.terminated.copy_(terminated & playing)
        out.truncated.copy_((state.steps.add_(1) >= self.max_steps) & ~terminated & playing)

        self.kernels.push(state.latents, latent, terminated)  # an ending repeats the last frame
        state.actions.copy_(context.actions[:, 1:])
        state.counters.copy_(counters)
        state.memory.copy_(memory)
        state.objects.copy_(events.objects)
        turn = self.world.reward_head.turn(context.actions)
        state.heading.add_(turn * ~terminated).remainder_(FULL_TURN)
        if self.world.atlas:
            state.place.copy_(events.place)
        state.draws.add_(1)
        self._begin(state, ~playing, self._pick_starts(uniform[:, 0]))
        state.ended.copy_(out.terminated | out.truncated)
        drawn = (out.picture, state.latents[:, -1], state.heading)
        for picture, latents, heading in zip(
            *(x.split(self._sizes.frames) for x in drawn), strict=True
        ):
            picture.copy_(self._picture(latents, heading))

    def next_events(self, state: State, context: Context, uniform: Tensor) -> tuple[Events, Tensor]:
        """From `uniform` [B, uniforms]: the step's events, and the head's memory after them."""
        head, tracker, atlas = self.world.reward_head, self.world.tracker, self.world.atlas
        for_head, for_tracker, for_atlas, for_referee = uniform.split(self._shares, 1)
        temperature, turn = self.sampling.event_temperature, head.turn(context.actions)
        belief = head.perceive(state.memory, context)
        events = Events(*head.sample(belief, for_head, temperature), state.objects)
        if atlas:
            place = atlas.walker.step(
                state.place, state.heading, context.actions, for_atlas[:, 0], temperature
            )
            scenery = atlas.scenery(place, state.heading + turn)
            events = events._replace(place=place, scenery=scenery)
        if tracker:
            turns, age = torch.stack([head.turn(state.actions), turn], 1), head.age(state.memory)
            stride = own_stride(events.place, state.heading) if atlas else None
            step = Happening(context.actions, turns, events.changes, state.heading, age, stride)
            objects = tracker.move(state.objects, events.arrivals, step, for_tracker, temperature)
            events = events._replace(objects=objects)
        if head.referee:
            review = head.review(belief, context, events.changes)
            events = events._replace(verdict=head.referee.sample(review, for_referee, temperature))
        return events, head.remember(belief, events.changes)

    def _outcome(self, before: Tensor, after: Tensor, events: Events) -> tuple[Tensor, Tensor]:
        if not events.verdict:
            return self.scenario.outcome(before, after)
        last_tics, goal, learned = events.verdict
        reward, ended = self.scenario.outcome(before, after, last_tics, goal)
        return (reward, ended) if self.scenario.has_formula else (learned, ended | goal)

    def next_latent(self, context: Context, events: Events, noise: Tensor) -> Tensor:
        """From `noise` [B, normals], by the student in one step or by the denoiser in several."""
        if self.student:
            latent = self.student(context, events, noise)
        else:
            noise = noise.unflatten(1, self._noise_shape)
            latent = self.sampler.draw(context, events, noise, self.kernels.blend)
        if self.world.atlas and self.sampling.anchor:
            return latent.lerp(events.scenery, self.sampling.anchor)
        return latent

    def seed(self, seeds: Sequence[int | None]) -> None:
        """Give each game a seed; one with None keeps its random numbers."""
        games = [game for game, seed in enumerate(seeds) if seed is not None]
        values = [as_int64(int(seed)) for seed in seeds if seed is not None]
        self.state.seeds[games] = torch.tensor(values, dtype=torch.int64, device=self.device)
        self.state.draws[games] = 0

    def reset(self, mask: Tensor | None = None, start: Start | None = None) -> None:
        """Begin new episodes where `mask` [B] is set, from `start` or from the world's own."""
        mask = torch.ones_like(self.state.ended) if mask is None else mask
        self._run(
            [functools.partial(self._reset, rows, mask[rows], start) for rows in self._slices]
        )

    def _reset(self, rows: slice, mask: Tensor, start: Start | None) -> None:
        if not len(games := mask.nonzero()[:, 0]):
            return
        state = State(*(x[rows] for x in self.state))
        if start is None:
            uniform, _ = self.kernels.draw(state.seeds, state.draws, 1, 0)
            start = self._pick_starts(uniform[:, 0])
        elif len(start.counters) > 1:  # one state would fill the batch
            start = Start(*(x[rows] for x in start))
        self._begin(state, mask, start)
        state.draws.add_(mask)
        self._redraw(games + rows.start)

    def clone(self) -> Snapshot:
        return Snapshot(self.world.manifest.world_hash, State(*(x.clone() for x in self.state)))

    def restore(self, snapshot: Snapshot) -> None:
        """A snapshot of one game fills the whole batch."""
        if (
            not isinstance(snapshot, Snapshot)
            or snapshot.world_hash != self.world.manifest.world_hash
        ):
            raise UserError("the state must come from clone_state() of an env with the same world")
        if (games := len(snapshot.state.steps)) not in (1, self.games):
            raise UserError(f"a state of {games} games cannot be restored into {self.games}")
        for mine, saved in zip(self.state, snapshot.state, strict=True):
            mine.copy_(saved)
        everyone = torch.arange(self.games, device=self.device)
        self._run([functools.partial(self._redraw, everyone[rows]) for rows in self._slices])

    def render(self) -> Tensor:
        """The games' frames [B, H, W, 3] at the world's own size."""
        size = (self.scenario.height, self.scenario.width)
        slices = (
            x.split(self._sizes.frames) for x in (self.state.latents[:, -1], self.state.heading)
        )
        return torch.cat(
            [self._decode(x, heading, size) for x, heading in zip(*slices, strict=True)]
        )

    def _pick_starts(self, uniform: Tensor) -> Start:
        count = len(self.starts.latents)
        index = (uniform * count).long().clamp_(max=count - 1)
        return Start(*(x.index_select(0, index) for x in self.starts))

    @staticmethod
    def _begin(state: State, mask: Tensor, start: Start) -> None:
        for mine, given in zip(state, start, strict=False):
            torch.where(mask.view(-1, *[1] * (mine.ndim - 1)), given, mine, out=mine)
        state.steps.masked_fill_(mask, 0)
        state.ended.masked_fill_(mask, 0)  # a trace cannot take False

    def _redraw(self, games: Tensor) -> None:
        for rows in games.split(self._sizes.frames):
            latents, heading = self.state.latents[rows, -1], self.state.heading[rows]
            self.outputs.picture[rows] = self._picture(latents, heading)

    def _picture(self, latents: Tensor, heading: Tensor) -> Tensor:
        return self._decode(latents, heading, self.screen_size) if self.screen_size else latents

    def _decode(self, latents: Tensor, heading: Tensor, size: tuple[int, int]) -> Tensor:
        # As small as the decoder can draw while every pixel still lies inside one of `size`.
        sides = zip((self.scenario.height, self.scenario.width), size, strict=True)
        shrink = math.gcd(PATCH, *(own // new if own % new == 0 else 1 for own, new in sides))
        autoencoder = self.world.autoencoder
        pixels = autoencoder.decode(latents.to(autoencoder.scale.dtype), shrink, heading)
        return self.kernels.to_frames(pixels, size)
