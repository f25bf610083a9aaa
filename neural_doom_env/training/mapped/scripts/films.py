"""Real play of one game, beside the base's frames of the same moments."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np

from neural_doom_env.evaluation.visibility import add_contrast
from neural_doom_env.game.config_file import as_configured
from neural_doom_env.training.mapped.pictures.retelling import Retelling
from neural_doom_env.training.mapped.scripts.recording import Recorder, Watched
from neural_doom_env.worlds.finding import OnBase
from neural_doom_env.worlds.loading import load_artist, load_dynamics
from neural_doom_env.worlds.mapped.art import dress
from neural_doom_env.worlds.mapped.state import Maps, rows_of
from neural_doom_env.worlds.mapped.step import Dice


def redrawn(world: OnBase, steps: int, seed: int) -> Iterator[tuple[Watched, np.ndarray]]:
    """So many steps of films. Each has the base's frames, drawn from its real states."""
    (base, script), artist = load_dynamics(world), load_artist(world)
    with closing(Recorder(as_configured(world.game), seed, labels=True)) as recorder:
        films = list(recorder.films(steps))
    retelling = Retelling(base, [played for played, _ in films], script)
    looks = dress(recorder.level, recorder.name, artist.names)
    maps = Maps(*(x[:1] for x in retelling.replay.maps[:2]), *(x[None] for x in looks))
    canvas, frames = artist.blank(len(retelling.order)), []
    for step, games in retelling:
        count, games.row[:] = len(games.row), 0
        dice = Dice(np.arange(count), np.full(count, step), np.ones(count, np.float32))
        artist.draw(retelling.rules, maps, games, dice, rows_of(canvas, slice(count)), 1)
        frames.append(canvas.frames[:count].copy())
    for row, number in enumerate(retelling.order):
        # A goal and its ending are one step of a script's, and may be two of the engine's.
        (played, views), own = films[number], [x[row] for x in frames if row < len(x)]
        yield (played, views[: len(own)]), np.stack(own[: len(views)])


def measure_films(samples: dict[str, list[float]], world: OnBase, steps: int, seed: int) -> None:
    """Add to the `samples` of contrast."""
    drawn = list(redrawn(world, steps, seed))
    usual = np.median([views[0].frame[None] for (_, views), _ in drawn], 0)
    for (_, views), frames in (x for x in drawn if len(x[1]) > 1):
        real, labels = (np.array(x) for x in zip(*(view[:2] for view in views), strict=True))
        sightings = [(step, *x) for step, view in enumerate(views) for x in view.sprites]
        add_contrast(samples, real, frames[1:], usual, labels, sightings)
