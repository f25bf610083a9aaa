"""One row of a frame: its sketch in the frame's light, the paint over that, and the tint.

A pixel of a sketch becomes a word of red, green and blue, and four such fill three of the frame's.
"""

from typing import Any

import numpy as np
from numba import int32, uint64

from neural_doom_env.kernels.cache import inlined, whole
from neural_doom_env.kernels.drawing.fields import (
    ACROSS,
    CELL,
    COLOURS,
    FLICKERS,
    LIGHT_UNIT,
    ON_BAR,
    SHADE_UNIT,
    SHADES,
    TINT_UNIT,
    WHOLE,
)

LIGHTS = ON_BAR // SHADE_UNIT + 1  # what a pixel's code can say, but for its colour
_STEADY = FLICKERS // SHADE_UNIT
_FAINTEST = 0.02  # of a tint
_HALF, _TOP = np.float32(0.5), np.float32(255)


@inlined
def _within(value: float, most: float) -> float:
    """0 for what is no number."""
    return min(value, most) if value > 0 else 0.0


@inlined
def light_of(own: Any, code: int) -> int:
    """Where the shades have the colours for such a pixel, in a frame whose WHOLE is `own`."""
    flash = LIGHT_UNIT * whole(_within(own[WHOLE.flash], SHADES) + 0.5)
    dusk = whole(LIGHT_UNIT * _within(own[WHOLE.dusk], SHADES) + 0.5) * (code >= _STEADY)
    shade = (
        SHADES
        if own[WHOLE.inverse] > 0.5
        else min(max(code % _STEADY - flash + dusk, 0), SHADES - 1)
    )
    return COLOURS * shade * (code < LIGHTS - 1)


@inlined
def _colour_of(shades: Any, lights: Any, pixel: int) -> int:
    return shades[uint64(lights[uint64(pixel >> 8)] + (pixel & 255))]


@inlined
def light_row(shades: Any, lights: Any, pixels: Any, row: int, words: Any) -> None:
    for four in range(uint64(len(pixels) // 4)):
        first, word = uint64(4) * four, uint64(3) * four
        a = _colour_of(shades, lights, pixels[first, row])
        b = _colour_of(shades, lights, pixels[first + uint64(1), row])
        c = _colour_of(shades, lights, pixels[first + uint64(2), row])
        d = _colour_of(shades, lights, pixels[first + uint64(3), row])
        words[word] = int32(a | b << 24)
        words[word + uint64(1)] = int32(b >> 8 | c << 16)
        words[word + uint64(2)] = int32(c >> 16 | d << 8)


@inlined
def paint_row(patches: Any, paint: Any, lens: Any, row: int, least: int, colours: Any) -> None:
    """`paint` [N, CELL, CELL, 4] has a colour and its cover. Cells under the `least` get none."""
    first, down = lens.paint_rows[row] // CELL * ACROSS, lens.paint_rows[row] % CELL
    for across in range(ACROSS * (first >= least)):
        patch, xs = patches[uint64(first + across)], lens.xs[across * CELL :]
        if not patch:
            continue
        own = paint[uint64(patch - 1), uint64(down)]
        for column in range(CELL):
            x, cover = xs[column], own[column, 3] + (own[column, 3] >> 7)
            while cover and x < xs[column + 1]:
                _blend(colours, uint64(3 * x), own[column, 0], cover)
                _blend(colours, uint64(3 * x + 1), own[column, 1], cover)
                _blend(colours, uint64(3 * x + 2), own[column, 2], cover)
                x += 1


@inlined
def _blend(colours: Any, place: int, level: int, cover: int) -> None:
    colours[place] += (whole(cover) * (whole(level) - colours[place]) + 128) >> 8


@inlined
def tint_row(own: Any, colours: Any) -> None:
    veil = _within(TINT_UNIT * own[WHOLE.veil], 1.0)
    if veil > _FAINTEST:
        left, red = np.float32(1 - veil), _added(own[WHOLE.red], veil)
        green, blue = _added(own[WHOLE.green], veil), _added(own[WHOLE.blue], veil)
        for x in range(len(colours) // 3):
            colours[3 * x] = int32(left * colours[3 * x] + red)
            colours[3 * x + 1] = int32(left * colours[3 * x + 1] + green)
            colours[3 * x + 2] = int32(left * colours[3 * x + 2] + blue)


@inlined
def _added(tint: float, veil: float) -> Any:
    return _TOP * np.float32(_within(TINT_UNIT * tint, veil)) + _HALF
