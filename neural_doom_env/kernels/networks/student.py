"""`MapDenoiser`'s gate, student and decoder. A test holds the two equal."""

from typing import Any

import numpy as np
from numba import int32, uint64

from neural_doom_env.kernels.cache import inner, unordered
from neural_doom_env.kernels.drawing.fields import (
    BAR_CELLS,
    CELLS,
    DIGITS,
    DOUBTFUL,
    GATE_UNIT,
    NUMERALS,
    USUAL_CELLS,
)
from neural_doom_env.kernels.drawing.noise import fill_noise
from neural_doom_env.kernels.fields import columns
from neural_doom_env.kernels.launch import launcher
from neural_doom_env.kernels.networks.products import (
    CACHED_ROWS,
    add,
    copy,
    multiply,
    pass_block,
    read_row,
    row_of,
)
from neural_doom_env.kernels.networks.tiles import ADDS, RECTIFIES, SETS

# A layer for each cell follows, which is its share of the layout.
PART = columns(
    "reader codes starts scales digits frame frame_back gates marked position everywhere cell "
    "first first_back gather whole whole_back tell last last_back part_out whole_out "
    "decoder decoder_middle decoder_out layout"
)
_FIRST_BAR_CELL = CELLS - BAR_CELLS
_HALF, _TOP = np.float32(0.5), np.float32(255)


@launcher()
def imagine_all(
    net: Any, work: Any, paint: Any, wanted: Any, cues: Any, dice: Any, normals: Any, canvas: Any
) -> None:
    """The `canvas` gets its next latents, and its `patches` name rows of the `paint`, in bytes.

    `work` is scratch: three tables with a row for each game; two with one for each cell of each
    game, and two with CACHED_ROWS; and for each cell two whole numbers, its game and its number.
    """
    (wholes, told, bars), (parts, inputs, hidden, decoded), cells = work
    count, channels = len(wanted), canvas.latents.shape[2]
    width = net.parts[PART.position, 2]
    for game in range(count):
        codes, own = cues.codes[game], told[game]
        used = read_row(net, PART.reader, codes, cues.numbers[game], wholes[game], own)
        copy(own[used:], canvas.latents[game, CELLS])
        bars[game] = 0
        for digit in range(DIGITS):
            add(bars[game], row_of(net, PART.digits, NUMERALS * digit + codes[digit - DIGITS]))
    multiply(net, PART.reader, told, wholes, count, ADDS)
    pass_block(net, PART.frame, wholes, told, count)
    drawn = _pick_cells(net, wanted, cues, dice, normals, canvas, work)

    multiply(net, PART.everywhere, wholes, told, count, SETS)
    for row in range(drawn):
        copy(parts[row], told[cells[row, 0], : net.parts[PART.cell, 2]])
        add(parts[row], row_of(net, PART.position, cells[row, 1]))
    multiply(net, PART.cell, inputs, parts, drawn, ADDS)
    pass_block(net, PART.first, parts, hidden, drawn)
    for game in range(count):
        fill_noise(normals, dice, game, CELLS, told[game, :channels])
        told[game, channels : channels + width] = 0
    for row in range(drawn):
        add(told[cells[row, 0], channels:], parts[row, :width])
    for game in range(count):
        for column in range(channels, channels + width):
            told[game, column] *= np.float32(1 / USUAL_CELLS)
    multiply(net, PART.gather, told, wholes, count, ADDS)
    pass_block(net, PART.whole, wholes, told, count)
    multiply(net, PART.tell, wholes, told, count, SETS)
    for row in range(drawn):
        add(parts[row], told[cells[row, 0], :width])
    pass_block(net, PART.last, parts, hidden, drawn)

    multiply(net, PART.whole_out, wholes, told, count, SETS)
    for game in range(count):
        if wanted[game]:
            copy(canvas.latents[game, CELLS], told[game, :channels])
    for first in range(0, drawn, CACHED_ROWS):
        rows = min(CACHED_ROWS, drawn - first)
        multiply(net, PART.part_out, parts[first:], inputs, rows, SETS)
        multiply(net, PART.decoder, inputs, decoded, rows, RECTIFIES)
        multiply(net, PART.decoder_middle, decoded, hidden, rows, RECTIFIES)
        multiply(net, PART.decoder_out, hidden, decoded, rows, SETS)
        for row in range(rows):
            game, cell = cells[first + row, 0], cells[first + row, 1]
            copy(canvas.latents[game, cell], inputs[row, :channels])
            shares, levels = decoded[row], paint[first + row]
            for place in range(uint64(len(levels))):
                levels[place] = min(max(int32(_TOP * shares[place] + _HALF), int32(0)), int32(255))


@unordered
def _dot(first: Any, second: Any) -> np.float32:
    total = np.float32(0)
    for column in range(len(first)):
        total += first[column] * second[column]
    return total


@inner
def _pick_cells(
    net: Any, wanted: Any, cues: Any, dice: Any, normals: Any, canvas: Any, work: Any
) -> int:
    """List the cells to draw, with their `inputs` -> how many. They go by cell, not by game, so
    that each cell's share of the layout is read once."""
    (wholes, gates, bars), (_, inputs, hidden, _), cells = work
    drawn, marked, channels = 0, row_of(net, PART.marked, 0), canvas.latents.shape[2]
    local, wide = net.parts[PART.digits, 2] // BAR_CELLS, net.parts[PART.layout, 1]
    multiply(net, PART.gates, wholes, gates, len(wanted), SETS)
    for cell in range(CELLS):
        first, bar = drawn, (cell - _FIRST_BAR_CELL) * local
        for game in range(len(wanted)):
            gate = gates[game, cell] + _dot(marked, cues.marks[game, cell])
            if (
                wanted[game]
                and GATE_UNIT * (gate + (bars[game, bar] if bar >= 0 else 0) - 1) > DOUBTFUL
            ):
                copy(hidden[drawn - first], wholes[game, :wide])
                cells[drawn] = game, cell
                drawn += 1
            elif wanted[game]:
                canvas.patches[game, cell] = 0
        multiply(net, PART.layout + cell, hidden, inputs[first:], drawn - first, SETS)
        for row in range(first, drawn):
            game, last = cells[row, 0], inputs[row, local + len(marked) :]
            if bar >= 0:
                add(inputs[row], bars[game, bar : bar + local])
            copy(inputs[row, local:], cues.marks[game, cell])
            if canvas.patches[game, cell]:
                copy(last, canvas.latents[game, cell])
            else:
                last[:channels] = 0
            fill_noise(normals, dice, game, cell, last[channels : 2 * channels])
            canvas.patches[game, cell] = 1 + row
    return drawn
