"""Long rollouts to look at. PSNR is blind to the monsters; eyes are not."""

import numpy as np
import torch

from neural_doom_env.checkpoint import World
from neural_doom_env.data.episode import Episode
from neural_doom_env.envs.context import states_along
from neural_doom_env.evaluation.players import scripted_players
from neural_doom_env.pictures import caption, grid
from neural_doom_env.scenario import HEALTH
from neural_doom_env.simulator import Simulator
from neural_doom_env.starts import Start

_PAIRED_STEPS = (1, 2, 4, 8, 16, 32, 64)
_PAIRED_PAST = 20
_DRIFT_STEPS = (10, 50, 100, 200, 300, 400, 500)
_DRIFT_PLAYERS = ("no-op", "spin")
_DRIFT_GAMES = 2


def paired_strip(world: World, episodes: list[Episode], seed: int) -> np.ndarray:
    """Pairs of rows: a real episode, and the world from the same past with the same actions."""
    rows = []
    for episode in episodes:
        frames, actions = episode.frames(), episode.array("actions").astype(np.int64)
        counters = episode.variables(world.manifest.scenario.counter_variables)
        now = min(_PAIRED_PAST, len(frames) // 4)
        states = states_along(world, frames[: now + 1], actions[:now], counters[: now + 1])
        simulator = _simulator(world, 1, seed, Start(*(x[-1:] for x in states)))
        dreamed = [simulator.render()[0].cpu().numpy()]
        for action in actions[now : len(frames) - 1][: _PAIRED_STEPS[-1]]:
            dreamed.append(_step_alive(simulator, np.array([action]))[0])
        steps = [min(step, len(dreamed) - 1) for step in _PAIRED_STEPS]
        rows.append([caption(frames[now + step], f"real +{step}") for step in steps])
        rows.append([caption(dreamed[step], f"neural +{step}") for step in steps])
    return grid(rows)


def drift_strip(world: World, seed: int) -> np.ndarray:
    """Far longer than any player lives: standing still or turning, with health held full."""
    rows: list[tuple[np.ndarray, ...]] = []
    for name, player in scripted_players(world.manifest.scenario).items():
        if name in _DRIFT_PLAYERS:
            simulator, columns = _simulator(world, _DRIFT_GAMES, seed), []
            for step in range(1, _DRIFT_STEPS[-1] + 1):
                frames = _step_alive(simulator, player(None, np.full(_DRIFT_GAMES, step - 1)))
                if step in _DRIFT_STEPS:
                    columns.append([caption(frame, f"{name}, step {step}") for frame in frames])
            rows += zip(*columns, strict=True)
    return grid(rows)


def _simulator(world: World, games: int, seed: int, start: Start | None = None) -> Simulator:
    scenario = world.manifest.scenario
    size = (scenario.height, scenario.width)
    simulator = Simulator(world, games, world.manifest.sampling, "episode", None, size)
    simulator.seed(range(seed, seed + games))
    simulator.reset(start=start)
    return simulator


def _step_alive(simulator: Simulator, actions: np.ndarray) -> np.ndarray:
    simulator.state.counters[:, HEALTH] = simulator.starts.counters[0, HEALTH]
    simulator.state.ended.fill_(False)
    return simulator.step(torch.from_numpy(actions)).picture.cpu().numpy().copy()
