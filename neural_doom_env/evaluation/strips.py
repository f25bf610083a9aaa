"""Long rollouts to look at. PSNR is blind to the monsters; eyes are not."""

import numpy as np

from neural_doom_env.data.episode import Episode
from neural_doom_env.evaluation.players import scripted_players
from neural_doom_env.evaluation.subject import Subject
from neural_doom_env.reports.pictures import caption, grid
from neural_doom_env.scenario import HEALTH, TICS_PER_SECOND

_PAIRED_STEPS = (1, 2, 4, 8, 16, 32, 64)
_PAIRED_PAST = 20
_DRIFT_STEPS = (10, 50, 100, 200, 300, 400, 500)
_DRIFT_PLAYERS = ("no-op", "spin")
_DRIFT_GAMES = 2
_HALVES_SHARES = (0.3, 0.8)  # of an episode
_MINUTE_SECONDS = (1, 5, 10, 20, 30, 45, 60)

Pair = tuple[np.ndarray, np.ndarray]  # real frames, and dreamed ones


def paired_clips(world: Subject, episodes: list[Episode], seed: int) -> list[Pair]:
    """Each episode, and the world from the same past with the same actions."""
    pairs = []
    for episode in episodes:
        real, now = world.replay(episode), min(_PAIRED_PAST, episode.header.frames // 4)
        frames = real.frames[now + 1 :][: _PAIRED_STEPS[-1]]
        if len(frames):
            actions = real.actions[None, now : now + len(frames)]
            pairs.append((frames, world.dream(real.at(slice(now, now + 1)), actions, seed)[0]))
    return pairs


def paired_strip(world: Subject, episodes: list[Episode], seed: int) -> np.ndarray:
    """Pairs of rows, from `paired_clips`."""
    pairs = paired_clips(world, episodes, seed)
    return grid(
        [
            [
                caption(frames[(n := min(step, len(frames))) - 1], f"{name} +{n}")
                for step in _PAIRED_STEPS
            ]
            for pair in pairs
            for name, frames in zip(("real", "neural"), pair, strict=True)
        ]
    )


def paired_film(pairs: list[Pair]) -> list[np.ndarray]:
    return [
        grid([[caption(real, "real", zoom=2), caption(dreamed, "neural", zoom=2)]])
        for pair in pairs
        for real, dreamed in zip(*pair, strict=True)
    ]


def halves_strip(world: Subject, episodes: list[Episode], seed: int) -> np.ndarray:
    """Real frames, what each half of the picture makes of them, and the diffusion model's draw."""
    columns, generator = [], world.generator(seed)
    for episode in episodes:
        real = world.replay(episode)
        if len(real.frames) < 2:
            continue
        rows = 1 + (np.array(_HALVES_SHARES) * (len(real.frames) - 1)).astype(int)
        pictures = {
            "real": real.frames[rows],
            **world.parts(real.at(rows)),
            "sampled": world.draw_true_steps(episode, real, rows - 1, generator),
        }
        for frames in zip(*pictures.values(), strict=True):
            names = (name.replace("_", " ") for name in pictures)
            columns.append(list(map(caption, frames, names)))
    return grid(list(zip(*columns, strict=True)))


def drift_strip(world: Subject, seed: int) -> np.ndarray:
    """Far longer than any player lives: standing still or turning, with health held full."""
    rows: list[tuple[np.ndarray, ...]] = []
    for name, player in scripted_players(world.scenario).items():
        if name in _DRIFT_PLAYERS:
            simulator, columns = world.simulate(_DRIFT_GAMES, seed), []
            full = int(simulator.state.counters[0, HEALTH])
            for step in range(1, _DRIFT_STEPS[-1] + 1):
                frames = world.step_alive(
                    simulator, player(None, np.full(_DRIFT_GAMES, step - 1)), full
                )
                if step in _DRIFT_STEPS:
                    columns.append([caption(frame, f"{name}, step {step}") for frame in frames])
            rows += zip(*columns, strict=True)
    return grid(rows)


def minute_strip(world: Subject, episodes: list[Episode], seed: int) -> np.ndarray:
    """A row for each episode: a minute in the world, from its start, on that episode's keys."""
    rate = TICS_PER_SECOND / world.scenario.frame_skip
    steps = [int(seconds * rate) for seconds in _MINUTE_SECONDS]
    actions = np.stack([np.resize(e.array("actions"), steps[-1]) for e in episodes], 1)
    simulator, columns = world.simulate(len(episodes), seed), []
    for step, action in enumerate(actions.astype(np.int64), 1):
        frames = world.step_alive(simulator, action)
        if step in steps:
            columns.append([caption(frame, f"{step / rate:.0f} s") for frame in frames])
    return grid(list(zip(*columns, strict=True)))
