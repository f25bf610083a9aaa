"""The base's kernels over a batch, on a CPU. Each pass of a loop is one game's own work."""

from typing import Any

from neural_doom_env.kernels.bodies import Crowd
from neural_doom_env.kernels.cache import inner, launcher, whole
from neural_doom_env.kernels.fields import (
    COUNTER,
    FOCUS,
    GOES,
    MOVERS,
    OBJECT_EVENT,
    PLAYER,
    PLAYER_EVENT,
)
from neural_doom_env.kernels.focus import choose_focus
from neural_doom_env.kernels.geometry import Ground, sees
from neural_doom_env.kernels.movers import sense_movers, shift_sector
from neural_doom_env.kernels.moves import (
    gain,
    move_object,
    move_player,
    push_player,
    put_down,
    settle_fate,
    suffer,
)
from neural_doom_env.kernels.senses import make_noise, sense_objects, sense_player
from neural_doom_env.kernels.walk import walk


@inner
def _parts(maps: Any, rules: Any, games: Any, game: int) -> tuple[Ground, Crowd]:
    ground = maps.lines[games.row[game]], maps.lists[games.row[game]], games.sectors[game]
    return ground, (games.objects[game], games.player[game], rules.kinds, rules.body)


@launcher
def walk_all(maps: Any, rules: Any, games: Any, buttons: Any) -> None:
    for game in range(len(buttons)):
        ground, crowd = _parts(maps, rules, games, game)
        walk(ground, crowd, rules.thrusts, buttons[game])


@launcher
def sense_all(maps: Any, rules: Any, games: Any, senses: Any) -> None:
    for game in range(len(games.row)):
        ground, crowd = _parts(maps, rules, games, game)
        focus, spent, counters = senses.focus[game], games.spent[game], games.counters[game]
        make_noise(ground, crowd[1])
        choose_focus(ground, crowd, focus, senses.scratch[game])
        useful = senses.scratch[game]
        for token in range(FOCUS):
            useful[token] = 0
            for counter in range(len(counters) if focus[token] >= 0 else 0):
                if gain(crowd[0][focus[token]], rules.gains, counters, counter) > 0:
                    useful[token] = 1
        codes, numbers = senses.object_codes[game], senses.object_numbers[game]
        sense_objects(ground, crowd, spent, useful, focus, codes, numbers)
        shown = whole(rules.ammo[whole(counters[COUNTER.weapon])])
        crowd[1][PLAYER.ammo] = counters[shown] * (shown > 0)
        own_codes, own_numbers = senses.player_codes[game], senses.player_numbers[game]
        sense_player(ground, crowd, spent, counters, games.kept[game], own_codes, own_numbers)
        movers, mover_codes = senses.movers[game], senses.mover_codes[game]
        sense_movers(ground, crowd, focus, movers, mover_codes, senses.gaps[game])


@launcher
def move_all(maps: Any, rules: Any, games: Any, senses: Any, events: Any) -> None:
    for game in range(len(games.row)):
        ground, crowd = _parts(maps, rules, games, game)
        focus, counters, own = senses.focus[game], games.counters[game], events.player[game]
        suffer(crowd[1], counters, own)
        if counters[COUNTER.health] <= 0 or own[PLAYER_EVENT.goes] == GOES.out:
            continue  # the engine shows no more
        for token in range(MOVERS):
            sector, (rise, lift) = senses.movers[game, token], events.shifts[game, token]
            if sector >= 0:
                shift_sector(ground[2][sector], sector, crowd, rise, lift)
        for token in range(FOCUS):
            slot, event = focus[token], events.objects[game, token]
            if slot >= 0:
                push_player(crowd, slot, own[PLAYER_EVENT.harm] * event[OBJECT_EVENT.blame])
                settle_fate(crowd, slot, event, rules.gains, counters, games.kept[game])
                if not event[OBJECT_EVENT.ends]:
                    move_object(ground, crowd, slot, event)
        move_player(ground, crowd, own)


@launcher
def put_down_all(lines: Any, lists: Any, sectors: Any, objects: Any) -> None:
    """One map's objects, each on its floor."""
    for slot in range(len(objects)):
        put_down((lines, lists, sectors), objects[slot])


@launcher
def in_sight(ground: Ground, height: float, eye: Any, places: Any, seen: Any) -> None:
    """Fill `seen` [N] for a body at `eye` (x, y, z), and others at `places` [N, 3]."""
    for other in range(len(places)):
        seen[other] = sees(ground, height, eye[0], eye[1], eye[2], places[other])
