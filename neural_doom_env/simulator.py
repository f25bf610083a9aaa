"""A batch of games inside a world: their random numbers, time limits, resets and snapshots."""

import dataclasses
import functools
import secrets
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec
import torch
from torch import Tensor

from neural_doom_env.errors import UserError
from neural_doom_env.kernels.graph import Step, checked_graph, trace
from neural_doom_env.kernels.noise import as_int64, draw
from neural_doom_env.manifest import Sampling
from neural_doom_env.scenario import COUNTERS
from neural_doom_env.support.hardware import expect_large_tensors
from neural_doom_env.support.slices import divide, is_large, run_all, slice_sizes
from neural_doom_env.worlds.interface import AnyWorld, Games, View

# On a CPU, Python takes much of the time. Tracing it away pays once an env is really in use.
STEPS_BEFORE_TRACING = 30

TEMPERATURES = ("frame_temperature", "event_temperature")


class State(NamedTuple):
    """All there is to a batch of games."""

    games: Games
    steps: Tensor  # [B], in this episode
    ended: Tensor  # [B]
    seeds: Tensor  # [B]
    draws: Tensor  # [B]: how many times the seed has been drawn from
    expected: Tensor  # [B, 4]: the last step's chances and surprise, if the simulator `forecasts`

    @property
    def counters(self) -> Tensor:
        return self.games.counters[:, : len(COUNTERS)]

    def flat(self) -> list[Tensor]:
        return [*self.games, *self[1:]]

    def holding(self, flat: Sequence[Tensor]) -> "State":
        """A state of the same world, from tensors in the order of `flat`."""
        return State(self.games._make(flat[: len(self.games)]), *flat[len(self.games) :])

    def map(self, change: Callable[[Tensor], Tensor]) -> "State":
        return self.holding([change(x) for x in self.flat()])


class Outputs(NamedTuple):
    picture: Tensor  # the simulator's view: frames [B, H, W, 3] uint8, latents, or states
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
        world: AnyWorld,
        games: int,
        sampling: Sampling,
        start: str,
        max_steps: int | None,
        view: View,
        renders: bool = False,
        forecasts: bool = False,
    ) -> None:
        self.pictures, self.forecasts = renders or view != "state", forecasts
        self.world, self.games, self.view = world, games, view
        self.scenario = world.manifest.scenario
        self.starts = world.starts[start]
        self.max_steps = max_steps or 2**62
        self.device = self.starts.counters.device
        self.sample_with(sampling)
        temperatures = [getattr(sampling, name) for name in TEMPERATURES]
        self._temperatures = torch.tensor([temperatures] * games, device=self.device).float()
        self._varied = set[str]()  # those that differ between games

        def zeros(dtype: torch.dtype, shape: Sequence[int] = ()) -> Tensor:
            return torch.zeros(games, *shape, dtype=dtype, device=self.device)

        blank = self.starts._make(zeros(x.dtype, x.shape[1:]) for x in self.starts)
        steps, seeds, draws, self._actions = (zeros(torch.int64) for _ in range(4))
        self.state = State(blank, steps, zeros(torch.bool), seeds, draws, zeros(torch.float32, [4]))
        like = self.stepper.draw(_rows(self.starts, slice(1)), view)
        picture = zeros(like.dtype, like.shape[1:])
        self.outputs = Outputs(picture, zeros(torch.float32), zeros(torch.bool), zeros(torch.bool))
        self.seed([secrets.randbits(64) for _ in range(games)])

        pixels = 0 if isinstance(view, str) else view[0] * view[1]
        self._sizes = slice_sizes(world.manifest, self.device, pixels)
        # In a large world each operation is long enough for torch's own threads.
        self._small_on_cpu = self.device.type == "cpu" and not is_large(world.manifest)
        self.use_threads(torch.get_num_threads() if self._small_on_cpu else 1)
        expect_large_tensors()
        if self.device.type == "cuda":
            self.reset()
            self.use_graph(True)

    def __getstate__(self) -> dict[str, Any]:
        """A graph is tied to this simulator's tensors."""
        return self.__dict__ | {"graph": None, "_calls": 0}

    def sample_with(self, sampling: Sampling) -> None:
        self.sampling, self.stepper = sampling, self.world.stepper(sampling, self.pictures)
        self.drop_graph()

    def keep_pictures(self) -> None:
        """From now on, even if the view is "state"."""
        if not self.pictures:
            self.pictures = True
            self.sample_with(self.sampling)

    def temperature(self, name: str) -> Tensor | float:
        """One for each game [B], or one for all."""
        return self._chosen(self._temperatures)[TEMPERATURES.index(name)]

    def set_temperature(self, name: str, values: Sequence[float]) -> None:
        """One for each game. While they differ, the graph stays."""
        self._temperatures[:, TEMPERATURES.index(name)] = torch.tensor(values)
        stays_varied = name in self._varied and len(set(values)) > 1
        if not stays_varied:
            self.drop_graph()
        if len(set(values)) > 1:
            self._varied.add(name)
        else:
            self._varied.discard(name)
            self.sampling = msgspec.structs.replace(self.sampling, **{name: values[0]})

    def _chosen(self, temperatures: Tensor) -> list[Any]:
        pairs = zip(TEMPERATURES, temperatures.unbind(1), strict=True)
        return [x if name in self._varied else getattr(self.sampling, name) for name, x in pairs]

    def use_threads(self, threads: int) -> None:
        """Share the games between this many threads. With 1, all runs in the caller's own."""
        self.threads, self._slices = threads, divide(self.games, self._sizes.games, threads)
        self.drop_graph()

    def use_graph(self, graph: bool) -> None:
        """CUDA's. It is kept only if it passes its own check."""
        self.drop_graph()  # before the next is captured, and takes as much memory again
        if graph and self.stepper.is_static:
            self.graph = checked_graph(self._step_all, self.tensors())
        self._calls = 1

    def drop_graph(self) -> None:
        """Free the recorded step. Stepping on records it again."""
        self.graph, self._calls = None, 0

    def tensors(self) -> list[Tensor]:
        """All that a step writes."""
        return [*self.state.flat(), *self.outputs]

    def step(self, actions: Tensor) -> Outputs:
        """Advance each game by its action [B]. One that had ended starts anew instead."""
        self._actions.copy_(actions)
        self._calls += 1
        if self.device.type == "cuda" and self._calls == 1:
            self.use_graph(True)
        elif self._small_on_cpu and self._calls == STEPS_BEFORE_TRACING and self.stepper.is_static:
            self.graph = checked_graph(self._step_all, self.tensors(), self._trace)
        (self.graph or self._step_all)()
        return self.outputs

    def _step(self, *part: Tensor) -> None:
        """One step of some games. Shapes are static, and nothing here waits for the device."""
        self._advance(*part)
        self._draw(part)

    def _advance(self, action: Tensor, temperatures: Tensor, *tensors: Tensor) -> None:
        split, stepper = -len(Outputs._fields), self.stepper
        state, out = self.state.holding(tensors[:split]), Outputs(*tensors[split:])
        uniform, noise = draw(state.seeds, state.draws, 1 + stepper.uniforms, stepper.normals)
        frame_temperature, event_temperature = self._chosen(temperatures)
        noise = (noise.T * frame_temperature).T
        expected = state.expected if self.forecasts else None
        reward, terminated = stepper.advance(
            state.games, action, uniform[:, 1:], noise, event_temperature, expected
        )
        state.steps.add_(1)
        state.draws.add_(1)
        if unpaid := self.scenario.spare_tics * self.scenario.living_reward:
            reward = reward - unpaid * ((state.steps == self.scenario.max_steps) & ~terminated)

        playing = ~state.ended
        out.reward.copy_(torch.where(playing, reward, 0))
        out.terminated.copy_(terminated & playing)
        out.truncated.copy_((state.steps >= self.max_steps) & ~terminated & playing)
        start = self._pick_starts(uniform[:, 0])  # mostly latents, which only pictures need
        _begin(state, ~playing, start if self.pictures else start._replace(latents=None))
        state.ended.copy_(out.terminated | out.truncated)

    def _draw(self, part: Sequence[Tensor]) -> None:
        games = self.state.holding(part[2 : -len(Outputs._fields)]).games
        picture = part[-len(Outputs._fields)]
        for rows in (slices := divide(len(picture), self._sizes.frames, 1)):
            some = games if len(slices) == 1 else _rows(games, rows)
            picture[rows].copy_(self.stepper.draw(some, self.view))

    def _step_all(self) -> None:
        self._run([functools.partial(self._step, *part) for part in self._parts()])

    def _trace(self, *_: object) -> Step:
        alike = {len(part[0]): part for part in self._parts()}
        traces = {games: trace(self._step, part) for games, part in alike.items()}
        jobs = [functools.partial(traces[len(part[0])], *part) for part in self._parts()]
        return functools.partial(run_all, jobs, self.threads)

    def _parts(self) -> list[list[Tensor]]:
        whole = (self._actions, self._temperatures, *self.tensors())
        return [[x[rows] for x in whole] for rows in self._slices]

    def _run(self, jobs: list[Callable[[], object]]) -> None:
        run_all([torch.inference_mode()(job) for job in jobs], self.threads)

    def seed(self, seeds: Sequence[int | None]) -> None:
        """Give each game a seed; one with None keeps its random numbers."""
        games = [game for game, seed in enumerate(seeds) if seed is not None]
        values = [as_int64(int(seed)) for seed in seeds if seed is not None]
        self.state.seeds[games] = torch.tensor(values, dtype=torch.int64, device=self.device)
        self.state.draws[games] = 0

    def reset(self, mask: Tensor | None = None, start: Games | None = None) -> None:
        """Begin new episodes where `mask` [B] is set, from `start` or from the world's own."""
        mask = torch.ones_like(self.state.ended) if mask is None else mask
        self._run([functools.partial(self._reset, x, mask[x], start) for x in self._slices])

    def _reset(self, rows: slice, mask: Tensor, start: Games | None) -> None:
        if not len(games := mask.nonzero()[:, 0]):
            return
        state = self.state.map(lambda x: x[rows])
        if start is None:
            uniform, _ = draw(state.seeds, state.draws, 1, 0)
            start = self._pick_starts(uniform[:, 0])
        elif len(start.counters) > 1:  # one state would fill the batch
            start = _rows(start, rows)
        _begin(state, mask, start)
        state.draws.add_(mask)
        self._redraw(games + rows.start)

    def clone(self) -> Snapshot:
        return Snapshot(self.world.manifest.world_hash, self.state.map(torch.clone))

    def restore(self, snapshot: Snapshot) -> None:
        """A snapshot of one game fills the whole batch."""
        if (
            not isinstance(snapshot, Snapshot)
            or snapshot.world_hash != self.world.manifest.world_hash
        ):
            raise UserError("the state must come from clone_state() of an env with the same world")
        if (games := len(snapshot.state.steps)) not in (1, self.games):
            raise UserError(f"a state of {games} games cannot be restored into {self.games}")
        for mine, saved in zip(self.state.flat(), snapshot.state.flat(), strict=True):
            mine.copy_(saved)
        everyone = torch.arange(self.games, device=self.device)
        self._run([functools.partial(self._redraw, everyone[rows]) for rows in self._slices])

    def render(self) -> Tensor:
        """The games' frames [B, H, W, 3] at the world's own size."""
        size = (self.scenario.height, self.scenario.width)
        slices = divide(self.games, self._sizes.frames, 1)
        return torch.cat([self.stepper.draw(_rows(self.state.games, x), size) for x in slices])

    def _pick_starts(self, uniform: Tensor) -> Games:
        count = len(self.starts.counters)
        index = (uniform * count).long().clamp_(max=count - 1)
        return self.starts._make(x.index_select(0, index) for x in self.starts)

    def _redraw(self, games: Tensor) -> None:
        for rows in games.split(self._sizes.frames):
            self.outputs.picture[rows] = self.stepper.draw(_rows(self.state.games, rows), self.view)


def _rows(games: Games, rows: slice | Tensor) -> Games:
    return games._make(x[rows] for x in games)


def _begin(state: State, mask: Tensor, start: Games) -> None:
    for mine, given in zip(state.games, start, strict=True):
        if given is not None:
            torch.where(mask.view(-1, *[1] * (mine.ndim - 1)), given, mine, out=mine)
    state.steps.masked_fill_(mask, 0)
    state.expected.masked_fill_(mask[:, None], 0)
    state.ended.masked_fill_(mask, 0)  # a trace cannot take False
