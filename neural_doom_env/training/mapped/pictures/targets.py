"""What the diffusion model is to draw: how each real frame departs from its sketch.

That is some numbers for the whole frame's light and tint, which are fitted, and a patch of paint
for each cell where the engine drew anything else.
"""

from collections.abc import Sequence

import numpy as np

from neural_doom_env.kernels.drawing.fields import (
    BAR,
    CELL,
    CELLS,
    FLICKERS,
    HEIGHT,
    LIGHT_UNIT,
    PATCH,
    SHADE_UNIT,
    SHADES,
    TINT_UNIT,
    WHOLE,
    WIDTH,
)
from neural_doom_env.training.mapped.pictures.booth import Palette
from neural_doom_env.training.mapped.pictures.films import Film, moments
from neural_doom_env.worlds.mapped.art import Art, Names
from neural_doom_env.worlds.mapped.artist import sketch
from neural_doom_env.worlds.mapped.screen import Shows
from neural_doom_env.worlds.mapped.scripts.script import Script
from neural_doom_env.worlds.mapped.step import Base

Tables = dict[str, np.ndarray]

_FLASHES, _DUSKS = np.array([0, 4, 8, 24, 0]), np.arange(33)  # in shades. The last flash is inverse
_STRIDE = 5  # of the pixels that are fitted
_SCALES = (40, 20, 10, 5, 3)  # of the errors that count, in each round
_SURE = 0.4  # with this share of exact pixels, there is no tint


def bar_of(films: Sequence[Film], colours: np.ndarray) -> np.ndarray:
    """Each pixel's commonest colour [WIDTH, BAR]."""
    numbers = Palette(colours).numbers(np.concatenate([x.frames[:, -BAR:] for x in films]))
    return np.apply_along_axis(lambda x: np.bincount(x).argmax(), 0, numbers).T.astype(
        np.uint8, "C"
    )


def targets(
    base: Base,
    art: Art,
    names: Names,
    films: Sequence[Film],
    shows: Shows,
    script: Script | None = None,
) -> Tables:
    """A row for each frame. Its "paint" [CELLS] are rows of the "patches", of which the first is
    empty; and "before" is the row of the frame before it, or its own."""
    parts, vigour, patches = [], np.zeros(len(films), np.float32), {bytes(PATCH): 0}
    before, count = 0, 0
    for step, own, maps, games in moments(base, films, names, script=script):
        sheets, cues = sketch(art, base.rules[0], maps, games, shows, vigour[: len(own)])
        frames, painted = (np.array([x[part][step] for x in own]) for part in (1, 2))
        wholes, cells = departures(art, sheets.pixels.swapaxes(1, 2), frames, painted, shows.rows)
        paint, is_painted = np.zeros((len(own), CELLS), np.int32), cells.any(-1)
        paint[is_painted] = [
            patches.setdefault(x.tobytes(), len(patches)) for x in cells[is_painted]
        ]
        told = {
            "codes": cues.codes.astype(np.int16),
            "numbers": cues.numbers.astype(np.float16),
            "marks": cues.marks.astype(np.float16),
        }
        rows = {"wholes": wholes, "paint": paint, "before": before + np.arange(len(own))}
        parts.append(rows | told)
        before, count = count, count + len(own)
    tables = {name: np.concatenate([x[name] for x in parts]) for name in parts[0]}
    return tables | {"patches": np.frombuffer(b"".join(patches), np.uint8).reshape(-1, PATCH)}


def departures(
    art: Art, pixels: np.ndarray, frames: np.ndarray, painted: np.ndarray, rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """Sketches' pixels [B, HEIGHT, WIDTH] -> wholes [B, WHOLE] and patches [B, CELLS, PATCH]."""
    wholes = np.array([_whole(art, *x, rows) for x in zip(pixels, frames, painted, strict=True)])
    tint = TINT_UNIT * wholes[:, None, None, WHOLE.veil :].astype(np.float32)
    cover, left = painted.copy(), 1 - tint[..., :1]
    bar = art.shades[0, art.bar.T[: HEIGHT - rows]] * left + 255 * tint[..., 1:]
    cover[:, rows:] = abs(frames[:, rows:] - bar).max(-1) > 6
    game, layers = np.nonzero(cover)[0], np.zeros((*cover.shape, 4), np.uint8)
    colours = (frames[cover] - 255 * tint[game, 0, 0, 1:]) / left[game, 0, 0]
    layers[cover] = np.pad(colours.round().clip(0, 255), ((0, 0), (0, 1)), constant_values=255)
    cells = layers.reshape(-1, HEIGHT // CELL, CELL, WIDTH // CELL, CELL * 4).swapaxes(2, 3)
    return wholes.astype(np.float32), cells.reshape(-1, CELLS, PATCH)


def _whole(
    art: Art, pixels: np.ndarray, frame: np.ndarray, painted: np.ndarray, rows: int
) -> list[float]:
    """The sketch is wrong here and there, so this fits as many pixels as it can."""
    row, column = np.nonzero(~painted[::_STRIDE, ::_STRIDE])
    at = row * _STRIDE, column * _STRIDE
    own, true = pixels[at].astype(int), frame[at].astype(np.float32)
    shade, colour, flickers = own % FLICKERS // SHADE_UNIT, own % SHADE_UNIT, own & FLICKERS > 0
    shades = (shade - _FLASHES[:, None]).clip(0, SHADES - 1)
    shades[-1, at[0] < rows] = SHADES
    lit, counts = art.shades[shades, colour].astype(np.float32), ~flickers | flickers.all()
    fits, left, tint = (
        (lit == true).all(-1)[:, counts].mean(1),
        np.ones(len(lit)),
        np.zeros((len(lit), 3)),
    )
    if (
        fits.max() < _SURE
        or (lit == true).all(-1)[fits.argmax(), counts & (at[0] < rows)].sum() < 8
    ):
        fits, left, tint = _fit_tints(lit[:, counts], true[counts])
    best = fits.argmax()
    dim = art.shades[
        (shade[flickers] - _FLASHES[best] + _DUSKS[:, None]).clip(0, SHADES - 1), colour[flickers]
    ]
    dusk = abs(left[best] * dim + tint[best] - true[flickers]).sum(-1).clip(max=24).sum(1).argmin()
    veil = (1 - left[best]) * (left[best] < 0.98)
    light = _FLASHES[best] / LIGHT_UNIT, dusk / LIGHT_UNIT, best == len(_FLASHES) - 1
    return [*light, veil / TINT_UNIT, *(tint[best] / 255).clip(0, veil) / TINT_UNIT]


def _fit_tints(lit: np.ndarray, true: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """true [N, 3] = left [K] * lit [K, N, 3] + tint [K, 3] -> how well each fits, left, tint."""
    weights = np.ones((*lit.shape[:2], 1), np.float32)
    for scale in _SCALES:
        shares = (weights / weights.sum(1, keepdims=True)).swapaxes(1, 2)
        own, other = lit - shares @ lit, true - shares @ true
        left = ((shares @ (own * other)).sum(2) + 1) / ((shares @ (own * own)).sum(2) + 1)
        left = left.clip(0.1, 1)[..., None]
        errors = (other - left * own) / scale
        weights = 1 / (1 + errors**2 @ np.ones((3, 1), np.float32)) ** 2
    return weights.sum((1, 2)), left[:, 0, 0], (shares @ (true - left * lit))[:, 0]
