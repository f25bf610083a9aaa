"""A game in the base under examination. It replays each episode in the engine, for its telemetry.

The base cannot encode a frame, so a real state has the latent that it drew for that state itself.
"""

import functools
import weakref
from collections import namedtuple
from contextlib import closing
from typing import Any

import numpy as np
import torch

from neural_doom_env.data.episode import Episode
from neural_doom_env.envs.any_map import AnyMapVectorEnv
from neural_doom_env.envs.extras import Extras
from neural_doom_env.evaluation.forecasts import score_forecasts
from neural_doom_env.evaluation.rollouts import WEAR_LANES, WEAR_STEPS, joined_replays, wear_of
from neural_doom_env.evaluation.subject import REVIVED, Replay, Subject
from neural_doom_env.game.config_file import as_configured
from neural_doom_env.kernels.drawing.fields import CELL
from neural_doom_env.kernels.fields import COUNTER, PLAYER
from neural_doom_env.scenario import HEALTH, KILLS
from neural_doom_env.training.mapped.pictures.retelling import Retelling
from neural_doom_env.training.mapped.scripts.recording import Recorder
from neural_doom_env.worlds.finding import OnBase
from neural_doom_env.worlds.loading import load_dynamics
from neural_doom_env.worlds.mapped.artist import sketch
from neural_doom_env.worlds.mapped.batch import EVERY
from neural_doom_env.worlds.mapped.canvas import Canvas
from neural_doom_env.worlds.mapped.simulator import MapSimulator
from neural_doom_env.worlds.mapped.state import Games, joined, with_rows

_DRAWN = Canvas._fields[:3]  # all that the next frame depends on
States = namedtuple("States", Games._fields + _DRAWN)  # type: ignore[misc]


class BaseSubject(Subject):
    device, has_map, has_student = torch.device("cpu"), True, True

    def __init__(self, world: OnBase) -> None:
        self._world, self.scenario, self.object_names = world, world.scenario, []
        self._base, self._script = load_dynamics(world)
        self._env = functools.lru_cache(4)(self._new_env)
        self._recorder = Recorder(as_configured(world.game), 0)
        weakref.finalize(self, self._recorder.close)

    def _new_env(self, games: int, obs_type: str = "screen", details: bool = False) -> Any:
        own: Any = {"obs_type": obs_type, "details": details, "device": "cpu"}
        return AnyMapVectorEnv(games, self._world, Extras(), **own)

    def _started(self, env: Any, seed: int, start: Any) -> MapSimulator:
        simulator, batch = env.simulator, env.simulator.batch
        simulator.seed(range(seed, seed + env.num_envs))
        simulator.reset()
        if start:
            batch.games = with_rows(batch.games, EVERY, Games(*start[: len(Games._fields)]))
            for name in _DRAWN if batch.canvas else ():
                getattr(batch.canvas, name)[:] = getattr(start, name)
            batch.observe(EVERY, batch.given.every)
        return simulator

    def simulate(self, games: int, seed: int, start: Any = None) -> MapSimulator:
        return self._started(self._env(games), seed, start)

    def replay(self, episode: Episode) -> Replay:
        played = self._recorder.again(episode, self.scenario)
        steps = [games for _, games in Retelling(self._base, [played], self._script)]
        simulator, drawn = self.simulate(1, episode.header.seed), []
        simulator.canvas.forget(EVERY)
        for games in steps:
            self._draw(simulator, games)
            drawn.append([getattr(simulator.canvas, name).copy() for name in _DRAWN])
        states = States._make([*joined(steps), *map(np.concatenate, zip(*drawn, strict=True))])
        actions = episode.array("actions").astype(np.int64)
        return Replay(episode.frames()[: len(steps)], actions[: len(steps)], states)

    def _draw(self, simulator: MapSimulator, states: Any) -> None:
        batch = simulator.batch
        batch.games = with_rows(batch.games, EVERY, Games(*states[: len(Games._fields)]))
        batch.state.draws[:] += 1
        batch.draw(EVERY, batch.given.every)

    def step_alive(self, simulator: Any, actions: np.ndarray, least_health: int = 1) -> np.ndarray:
        games, health = simulator.games, simulator.games.counters[:, COUNTER.health]
        health[:] = np.where(health > 0, health, REVIVED).clip(least_health)
        simulator.batch.state.ended[:], games.player[:, PLAYER.over] = False, 0
        if (ended := simulator.step(torch.from_numpy(actions)).terminated.numpy()).any():
            simulator.batch.draw(EVERY, ended)
        return simulator.render().numpy()

    def draw_true_steps(
        self,
        episode: Episode,
        real: Replay,
        rows: np.ndarray,
        generator: torch.Generator,
        teacher_steps: int | None = None,
    ) -> np.ndarray:
        seed = int(torch.randint(2**31, (), generator=generator))
        simulator = self.simulate(len(rows), seed, real.at(rows))
        simulator.batch.denoising_steps = teacher_steps or 1
        self._draw(simulator, real.at(rows + 1))
        simulator.batch.denoising_steps = 1
        return simulator.render().numpy()

    def parts(self, states: Any) -> dict[str, np.ndarray]:
        simulator = self.simulate(len(states.row), 0, states)
        (_, rules, maps, _), artist = simulator.batch.fixed, simulator.batch.artist
        assert artist
        canvas, every = simulator.canvas, simulator.batch.given.every
        sheets = sketch(
            artist.pictures.art, rules, maps, simulator.games, artist.shows, canvas.vigour
        )
        canvas.forget(every)
        artist.paint(sheets[0], canvas, every, np.zeros((0, CELL, CELL, 4), np.uint8))
        return {"sketch_alone": simulator.render().numpy()}

    def outcomes(self, states: Any, actions: np.ndarray, draws: int, seed: int) -> np.ndarray:
        def draw(number: int) -> np.ndarray:
            env = self._env(len(actions), "state")
            simulator = self._started(env, seed + number * len(actions), states)
            before = simulator.state.counters.clone()
            reward = simulator.step(torch.from_numpy(actions)).reward
            return np.c_[simulator.state.counters - before, reward]

        return np.array(list(map(draw, range(draws))))

    def own_measures(self, episodes: list[Episode], seed: int) -> dict[str, Any]:
        return self._forecasts(episodes, seed) | {"wear": self._wear(episodes, seed)}

    def _forecasts(self, episodes: list[Episode], seed: int) -> dict[str, Any]:
        """Each real step is dreamed once from its true state, as the env would."""
        expected, happened = [], []
        for episode in episodes:
            _, actions, states = self.replay(episode)
            with closing(self._new_env(len(actions), "state", details=True)) as env:
                (simulator := self._started(env, seed, states)).step(torch.from_numpy(actions))
            expected.append(simulator.batch.state.expected)
            changes = np.diff(episode.counters(self.scenario), axis=0)[: len(actions)]
            happened.append(np.c_[changes[:, KILLS] > 0, changes[:, HEALTH] < 0, actions < 0])
            happened[-1][-1, 2] = episode.header.ending in ("death", "goal")
        return score_forecasts(np.concatenate(expected), np.concatenate(happened))

    def _wear(self, episodes: list[Episode], seed: int) -> dict[str, Any]:
        """Real frames, drawn from their true states after one step and after many of its own."""
        real, results = joined_replays(self, episodes), dict[str, Any]()
        lasts = np.random.default_rng(seed).integers(len(real.frames), size=WEAR_LANES)
        for steps in (1, WEAR_STEPS):
            simulator = self.simulate(WEAR_LANES, seed)
            for back in reversed(range(steps)):
                self._draw(simulator, real.at((lasts - back) % len(real.frames)))
            results |= wear_of(steps, simulator.render().numpy(), real.frames[lasts])
        return results
