"""The drawing kernels over a batch. Each pass of a loop is one game's or one token's own work."""

from typing import Any

import numpy as np
from numba import int32, uint64

from neural_doom_env.kernels.cache import each, inlined, launcher, whole
from neural_doom_env.kernels.drawing.camera import camera_of
from neural_doom_env.kernels.drawing.cues import (
    cue_changes,
    cue_player,
    cue_scene,
    cue_weapon,
    mark_cells,
    mark_wound,
)
from neural_doom_env.kernels.drawing.fields import (
    ACROSS,
    CELL,
    OF_FLATS,
    OF_OBJECTS,
    OF_WEAPON,
    ON_BAR,
    WIDTH,
)
from neural_doom_env.kernels.drawing.objects import draw_object
from neural_doom_env.kernels.drawing.scenery import draw_column
from neural_doom_env.kernels.fields import COUNTER, KIND, OBJECT, PLAYER
from neural_doom_env.kernels.geometry import sector_at
from neural_doom_env.kernels.luck import luck
from neural_doom_env.objects import ITEM, MONSTER
from neural_doom_env.scenario import GRAY

_RED, _GREEN, _BLUE = (np.float32(x) for x in GRAY)
_BLEEDS = 3  # steps
_FIRST_PLACE = 2**20  # of the frames' luck: past all that the dynamics use


@launcher
def sketch_all(
    maps: Any,
    rules: Any,
    art: Any,
    games: Any,
    shows: Any,
    lens: Any,
    vigour: Any,
    sheets: Any,
    cues: Any,
) -> None:
    """`vigour` [B] is the sum of health and armour in the last frame, and then in this one."""
    for game in each(len(games.row)):
        row, player, counters = games.row[game], games.player[game], games.counters[game]
        ground, planes = (maps.lines[row], maps.lists[row], games.sectors[game]), maps.planes[row]
        sector, now = (
            max(sector_at(ground, player[PLAYER.x], player[PLAYER.y]), 0),
            player[PLAYER.now],
        )
        camera, fars = camera_of(ground, sector, player, lens), sheets.fars[game]
        sheet = sheets.pixels[game], sheets.depths[game], sheets.levels[game], sheets.owners[game]
        flickering, (width, height) = -1, sheet[0].shape
        looks = art.pictures, art.texels, maps.sides[row], planes
        for column in range(width):
            fars[column], own = draw_column(ground, looks, camera, column, sheet)
            flickering = own if own >= 0 and (flickering < 0 or column < width // 2) else flickering
            place = WIDTH / 2 * (1 + (column + 0.5 - lens.middle) / lens.focal_x)
            bar = art.bar[whole(min(max(place, 0), WIDTH - 1))]
            for below in range(height - lens.rows):
                sheet[0][column, lens.rows + below] = bar[lens.bar_rows[below]] + ON_BAR
        objects, taken_at = games.objects[game], 0.0
        for slot in range(len(objects)):
            if objects[slot, OBJECT.kind] or objects[slot, OBJECT.was]:
                draw_object(ground, art, planes, camera, objects[slot], slot, now, sheet, fars)

        codes, numbers, marks = cues.codes[game], cues.numbers[game], cues.marks[game]
        mark_cells(sheet[1], lens, marks)
        for slot in range(len(objects)):
            thing = objects[slot]
            was = rules.kinds[whole(thing[OBJECT.was]), KIND.group]
            taken_at = max(taken_at, thing[OBJECT.born_at] * (was == ITEM))
            age = now - thing[OBJECT.born_at if was == MONSTER else OBJECT.wounded_at]
            if age < _BLEEDS:
                mark_wound(camera, thing, whole(age), sheet[1], lens, marks)
        ammo = whole(rules.ammo[whole(counters[COUNTER.weapon])])
        left = counters[COUNTER.health] + counters[COUNTER.armor]
        cue_weapon(player, counters, shows, codes)
        cue_player(player, counters, games.kept[game], ammo, shows.bar, codes, numbers)
        cue_scene(ground, planes, sector, flickering, now, codes, numbers)
        cue_changes(taken_at, now, max(vigour[game] - left, 0), codes, numbers)
        vigour[game] = left


@launcher
def noise_all(normals: Any, dice: Any, games: Any, cells: Any, noise: Any) -> None:
    """Each token's `noise` [N, C] is a run of the fixed `normals`, chosen by its game's luck."""
    for token in each(len(noise)):
        game = games[token]
        uniform = luck(dice.seeds[game], dice.draws[game], _FIRST_PLACE + cells[token])
        first = whole(uniform * (len(normals) - noise.shape[1]))
        for channel in range(noise.shape[1]):
            noise[token, channel] = normals[first + channel] * dice.temperatures[game]


@launcher
def paint_all(
    shades: Any,
    pixels: Any,
    lights: Any,
    tints: Any,
    runs: Any,
    cells: Any,
    paint: Any,
    lens: Any,
    frames: Any,
) -> None:
    """Light each sketch's `pixels`, lay the `paint` [N, CELL, CELL, 4] of some `cells` over them,
    and tint it all. `runs` [B + 1] says where each game's cells begin.

    `lights` [B, ...] has where in the `shades` a pixel's colours begin, by the rest of its code.
    A tint is what is left of a colour, and the three numbers that are added to it.
    The `shades` and each of the `frames` are flat.
    """
    for game in each(len(frames)):
        frame, light, (width, height) = frames[game], lights[game], pixels.shape[1:]
        for column in range(width):
            own = pixels[game, column]
            for row in range(height):
                colour, place = light[own[row] >> 8] + 3 * (own[row] & 255), row * width + column
                for part in range(3):
                    frame[uint64(3 * place + part)] = shades[uint64(colour + part)]
        for token in range(runs[game], runs[game + 1]):
            _paint_cell(frame, width, lens, cells[token], paint[token])
        left, tint = tints[game, 0], (tints[game, 1], tints[game, 2], tints[game, 3])
        for place in range(height * width * (left < 1)):
            frame[3 * place] = int32(left * frame[3 * place] + tint[0])
            frame[3 * place + 1] = int32(left * frame[3 * place + 1] + tint[1])
            frame[3 * place + 2] = int32(left * frame[3 * place + 2] + tint[2])


@inlined
def _paint_cell(frame: Any, width: int, lens: Any, cell: int, paint: Any) -> None:
    xs, ys = lens.xs[cell % ACROSS * CELL :], lens.ys[cell // ACROSS * CELL :]
    for row in range(CELL):
        for column in range(CELL):
            own = paint[row, column]
            cover = min(int32(256 * own[3]), 256)
            for y in range(ys[row], ys[row + 1] * (cover > 0)):
                for x in range(xs[column], xs[column + 1]):
                    for part in range(3):
                        colour = min(max(int32(255 * own[part]), 0), 255)
                        place = uint64(3 * (y * width + x) + part)
                        frame[place] += (cover * (colour - frame[place]) + 128) >> 8


@launcher
def label_all(sheets: Any, runs: Any, cells: Any, paint: Any, lens: Any, canvas: Any) -> None:
    """ViZDoom's depth and label buffers. Paint below the horizon's cells is the weapon."""
    for game in each(len(sheets.levels)):
        levels, owners, depth, labels = (
            sheets.levels[game],
            sheets.owners[game],
            canvas.depth[game],
            canvas.labels[game],
        )
        slots, values, count = canvas.labelled[game], sheets.values[game], 0
        for column in range(len(owners)):
            for row in range(lens.rows):
                count += owners[column, row] >= OF_OBJECTS and not values[owners[column, row]]
                values[owners[column, row]] = 1
        gap, value = max((OF_WEAPON - 1) // (count + 1), 1), OF_FLATS
        values[0], values[OF_FLATS] = 0, OF_FLATS
        for owner in range(OF_OBJECTS, len(values)):
            if values[owner]:
                value = min(value + gap, OF_WEAPON - 1)
                values[owner], slots[value] = value, owner - OF_OBJECTS
        for column in range(len(owners)):
            for row in range(lens.rows):
                depth[row, column], labels[row, column] = (
                    levels[column, row],
                    values[owners[column, row]],
                )
        for token in range(runs[game], runs[game + 1]):
            xs, ys = (
                lens.xs[cells[token] % ACROSS * CELL :],
                lens.ys[cells[token] // ACROSS * CELL :],
            )
            for place in range(CELL * CELL * (cells[token] >= lens.weapon_cell)):
                row, column = divmod(place, CELL)
                for y in range(
                    ys[row], min(ys[row + 1], lens.rows) * (paint[token, row, column, 3] > 0.5)
                ):
                    for x in range(xs[column], xs[column + 1]):
                        depth[y, x], labels[y, x] = 0, OF_WEAPON


@launcher
def shrink_all(frames: Any, small: Any) -> None:
    """[B, H, W, 3] to a size that divides theirs, by area average."""
    tall, wide = frames.shape[1] // small.shape[1], frames.shape[2] // small.shape[2]
    share = 1 / (tall * wide)
    for game in each(len(frames)):
        for row in range(small.shape[1]):
            for column in range(small.shape[2]):
                red, green, blue = 0, 0, 0
                for y in range(uint64(row * tall), uint64(row * tall + tall)):
                    for x in range(uint64(column * wide), uint64(column * wide + wide)):
                        own = frames[game, y, x]
                        red, green, blue = red + own[0], green + own[1], blue + own[2]
                own = small[game, row, column]
                own[0], own[1], own[2] = red * share + 0.5, green * share + 0.5, blue * share + 0.5


@launcher
def gray_all(frames: Any, grays: Any) -> None:
    """Each is flat: [B, 3 * pixels] and [B, pixels]."""
    for game in each(len(frames)):
        own, gray = frames[game], grays[game]
        for x in range(uint64(len(gray))):
            gray[x] = int32(_RED * own[3 * x] + _GREEN * own[3 * x + 1] + _BLUE * own[3 * x + 2])
