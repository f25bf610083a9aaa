"""The drawing kernels over a batch. Each pass of a loop is one game's own work."""

from typing import Any

import numpy as np
from numba import int32, uint64

from neural_doom_env.kernels.cache import inlined, whole
from neural_doom_env.kernels.drawing.camera import Camera, camera_of
from neural_doom_env.kernels.drawing.cues import (
    cue_changes,
    cue_player,
    cue_scene,
    cue_weapon,
    mark_cells,
    mark_place,
)
from neural_doom_env.kernels.drawing.fields import (
    ACROSS,
    CELL,
    CELLS,
    MARK,
    OF_FLATS,
    OF_OBJECTS,
    OF_WEAPON,
    ON_BAR,
    WIDTH,
)
from neural_doom_env.kernels.drawing.noise import fill_noise
from neural_doom_env.kernels.drawing.objects import draw_object
from neural_doom_env.kernels.drawing.paint import LIGHTS, light_of, light_row, paint_row, tint_row
from neural_doom_env.kernels.drawing.scenery import draw_column
from neural_doom_env.kernels.fields import COUNTER, KIND, OBJECT, PLAYER
from neural_doom_env.kernels.geometry import Ground, sector_at
from neural_doom_env.kernels.launch import each, launcher, spread
from neural_doom_env.kernels.senses import since_shot
from neural_doom_env.objects import ITEM, MONSTER
from neural_doom_env.scenario import GRAY

_RED, _GREEN, _BLUE = (np.float32(x) for x in GRAY)
_BLEEDS, _SMOKES, _CHEST = 3, 20, 28  # steps, tics and map units


@inlined
def _view_of(maps: Any, games: Any, game: int, lens: Any) -> tuple[Ground, int, Camera]:
    row, player = games.row[game], games.player[game]
    ground = maps.lines[row], maps.lists[row], games.sectors[game]
    sector = max(sector_at(ground, player[PLAYER.x], player[PLAYER.y]), 0)
    return ground, sector, camera_of(ground, sector, player, lens)


@launcher(threads=WIDTH)
def sketch_all(maps: Any, art: Any, games: Any, wanted: Any, lens: Any, sheets: Any) -> None:
    for game in each(len(wanted)):
        if not wanted[game]:
            continue
        (ground, _, camera), row = _view_of(maps, games, game, lens), games.row[game]
        sheet = sheets.pixels[game], sheets.depths[game], sheets.levels[game], sheets.owners[game]
        fars, planes, (width, height) = sheets.fars[game], maps.planes[row], sheet[0].shape
        looks = art.pictures, art.texels, maps.sides[row], planes
        for column in spread(0, width):
            fars[column], sheets.flickers[game, column] = draw_column(
                ground, looks, camera, column, sheet
            )
            place = WIDTH / 2 * (1 + (column + 0.5 - lens.middle) / lens.focal_x)
            bar = art.bar[whole(min(max(place, 0), WIDTH - 1))]
            for below in range(height - lens.rows):
                sheet[0][column, lens.rows + below] = whole(bar[lens.bar_rows[below]]) + ON_BAR
        objects, now = games.objects[game], games.player[game, PLAYER.now]
        for slot in range(len(objects)):
            if objects[slot, OBJECT.kind] or objects[slot, OBJECT.was]:
                draw_object(ground, art, planes, camera, objects[slot], slot, now, sheet, fars)


@launcher(threads=32)
def cue_all(
    maps: Any,
    rules: Any,
    games: Any,
    wanted: Any,
    shows: Any,
    lens: Any,
    vigour: Any,
    sheets: Any,
    cues: Any,
) -> None:
    """`vigour` [B] is the sum of health and armour in the last frame, and then in this one."""
    for game in each(len(wanted)):
        if not wanted[game]:
            continue
        ground, sector, camera = _view_of(maps, games, game, lens)
        player, counters, objects = games.player[game], games.counters[game], games.objects[game]
        codes, numbers, marks = cues.codes[game], cues.numbers[game], cues.marks[game]
        now, depths, taken_at, flickering = player[PLAYER.now], sheets.depths[game], 0.0, -1
        mark_cells(depths, lens, marks)
        since = since_shot(player) / _SMOKES
        if since < 1:
            mark_place(camera, player[PLAYER.struck_x :], MARK.struck, since, depths, lens, marks)
        for slot in range(len(objects)):
            thing = objects[slot]
            was = rules.kinds[whole(thing[OBJECT.was]), KIND.group]
            taken_at = max(taken_at, thing[OBJECT.born_at] * (was == ITEM))
            age = now - thing[OBJECT.born_at if was == MONSTER else OBJECT.wounded_at]
            if age < _BLEEDS:
                chest = thing[OBJECT.x], thing[OBJECT.y], np.float32(thing[OBJECT.z] + _CHEST)
                mark_place(camera, chest, MARK.wound + whole(age), 0.0, depths, lens, marks)
        for _ in spread(0, 1):
            for column in range(len(depths)):  # of those in view, one near the middle
                own = sheets.flickers[game, column]
                is_nearer = flickering < 0 or column < len(depths) // 2
                flickering = own if own >= 0 and is_nearer else flickering
            ammo = whole(rules.ammo[whole(counters[COUNTER.weapon])])
            left = counters[COUNTER.health] + counters[COUNTER.armor]
            cue_weapon(player, counters, shows, codes)
            cue_player(player, counters, games.kept[game], ammo, shows.bar, codes, numbers)
            cue_scene(ground, maps.planes[games.row[game]], sector, flickering, now, codes, numbers)
            cue_changes(taken_at, now, max(vigour[game] - left, 0), codes, numbers)
            vigour[game] = left


@launcher(items=128)
def noise_all(noise: Any, places: Any, normals: Any, dice: Any) -> None:
    """[N, C], for the cells whose games and numbers are the `places`."""
    for row in each(len(noise)):
        fill_noise(normals, dice, places[0][row], places[1][row], noise[row])


@launcher(threads=128)
def light_all(latents: Any, lights: Any) -> None:
    """Fill `lights` [B, LIGHTS]."""
    for game in each(len(lights)):
        for code in spread(0, LIGHTS):
            lights[game, code] = light_of(latents[game, CELLS], code)


@launcher(threads=128)
def paint_all(
    shades: Any,
    lights: Any,
    pixels: Any,
    wanted: Any,
    shows: Any,
    lens: Any,
    canvas: Any,
    paint: Any,
    frames: Any,
) -> None:
    """The `shades` are words. The `frames` are the canvas's rows, as bytes and as words."""
    least = 0 if shows.effects else lens.weapon_cell
    for game in each(len(wanted)):
        for row in spread(0, pixels.shape[2] * wanted[game]):
            colours = frames[0][game, row]
            light_row(shades, lights[game], pixels[game], row, frames[1][game, row])
            paint_row(canvas.patches[game], paint, lens, row, least, colours)
            if shows.tints:
                tint_row(canvas.latents[game, CELLS], colours)


@launcher()
def label_all(sheets: Any, wanted: Any, paint: Any, lens: Any, canvas: Any) -> None:
    """ViZDoom's depth and label buffers. Paint below the horizon's cells is the weapon."""
    for game in each(len(wanted)):
        if not wanted[game]:
            continue
        levels, owners, values = sheets.levels[game], sheets.owners[game], sheets.values[game]
        depth, labels, count, values[:] = canvas.depth[game], canvas.labels[game], 0, 0
        for column in range(len(owners)):
            for row in range(lens.rows):
                count += owners[column, row] >= OF_OBJECTS and not values[owners[column, row]]
                values[owners[column, row]] = 1
        gap, value = max((OF_WEAPON - 1) // (count + 1), 1), OF_FLATS
        values[0], values[OF_FLATS] = 0, OF_FLATS
        for owner in range(OF_OBJECTS, len(values)):
            if values[owner]:
                value = min(value + gap, OF_WEAPON - 1)
                values[owner], canvas.labelled[game, value] = value, owner - OF_OBJECTS
        for row in range(lens.rows):
            for column in range(len(owners)):
                depth[row, column] = levels[column, row]
                labels[row, column] = values[owners[column, row]]
            first, down = lens.paint_rows[row] // CELL * ACROSS, lens.paint_rows[row] % CELL
            for column in range(WIDTH * (first >= lens.weapon_cell)):
                patch = canvas.patches[game, first + column // CELL]
                if patch and paint[patch - 1, down, column % CELL, 3] > 127:
                    for x in range(lens.xs[column], lens.xs[column + 1]):
                        depth[row, x], labels[row, x] = 0, OF_WEAPON


@launcher(threads=64)
def shrink_all(frames: Any, small: Any) -> None:
    """[B, H, W, 3] to a size that divides theirs, by area average."""
    tall, wide = frames.shape[1] // small.shape[1], frames.shape[2] // small.shape[2]
    share = 1 / (tall * wide)
    for game in each(len(frames)):
        for row in spread(0, small.shape[1]):
            for column in range(small.shape[2]):
                red, green, blue = 0, 0, 0
                for y in range(uint64(row * tall), uint64(row * tall + tall)):
                    for x in range(uint64(column * wide), uint64(column * wide + wide)):
                        own = frames[game, y, x]
                        red, green, blue = red + own[0], green + own[1], blue + own[2]
                own = small[game, row, column]
                own[0], own[1], own[2] = red * share + 0.5, green * share + 0.5, blue * share + 0.5


@launcher(threads=128)
def gray_all(frames: Any, grays: Any) -> None:
    """[B, H, 3 * W] and [B, H, W]"""
    for game in each(len(frames)):
        for row in spread(0, frames.shape[1]):
            own, gray = frames[game, row], grays[game, row]
            for x in range(len(gray)):
                gray[x] = int32(
                    _RED * own[3 * x] + _GREEN * own[3 * x + 1] + _BLUE * own[3 * x + 2]
                )
