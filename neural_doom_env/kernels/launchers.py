"""The base's kernels over a batch. Each pass of a loop is one game's or one token's own work."""

from typing import Any

from neural_doom_env.kernels.bodies import Crowd, list_solids
from neural_doom_env.kernels.cache import each, inner, launcher, whole
from neural_doom_env.kernels.episodes import observe, raise_the_dead, reward_of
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
from neural_doom_env.kernels.geometry import Ground, screen_between
from neural_doom_env.kernels.luck import luck, sample
from neural_doom_env.kernels.movers import sense_movers, shift_of, shift_sector
from neural_doom_env.kernels.moves import (
    gain,
    move_object,
    move_player,
    push_player,
    put_down,
    settle_fate,
    suffer,
)
from neural_doom_env.kernels.player_senses import note_presses, sense_player
from neural_doom_env.kernels.senses import sense_objects
from neural_doom_env.kernels.walk import walk
from neural_doom_env.scenario import KILLS


@inner
def _crowd(rules: Any, games: Any, game: int) -> Crowd:
    return games.objects[game], games.player[game], rules.kinds, rules.body, games.solids[game]


@inner
def parts_of(maps: Any, rules: Any, games: Any, game: int) -> tuple[Ground, Crowd]:
    ground = maps.lines[games.row[game]], maps.lists[games.row[game]], games.sectors[game]
    return ground, _crowd(rules, games, game)


@launcher
def walk_all(maps: Any, rules: Any, games: Any, presses: Any) -> None:
    for game in each(len(presses)):
        ground, crowd = parts_of(maps, rules, games, game)
        list_solids(crowd)
        walk(ground, crowd, rules.thrusts, presses[game])
        note_presses(ground, crowd[1], presses[game])


@launcher
def sense_all(maps: Any, rules: Any, games: Any, senses: Any) -> None:
    for game in each(len(games.row)):
        ground, crowd = parts_of(maps, rules, games, game)
        focus, spent, counters = senses.focus[game], games.spent[game], games.counters[game]
        useful, kept = senses.scratch[game], games.kept[game]
        choose_focus(ground, crowd, focus, senses.scratch[game])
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
        sense_player(ground, crowd, spent, counters, kept, own_codes, own_numbers)
        codes, numbers = senses.mover_codes[game], senses.mover_numbers[game]
        sense_movers(ground, crowd, kept, focus, senses.movers[game], codes, numbers)


@launcher
def choose_all(
    logits: Any, options: Any, where: Any, dice: Any, events: Any, column: int, chosen: Any
) -> None:
    """Sample one choice for each token, and write its option into `events`, from a column on.

    `where` [N, 3] has each one's game, its place there, and the first place of its luck.
    """
    for token in each(len(logits)):
        game, place = where[token, 0], where[token, 1]
        uniform = luck(dice.seeds[game], dice.draws[game], where[token, 2] + column)
        chosen[token] = option = sample(logits[token], dice.temperatures[game], uniform)
        for part in range(options.shape[1]):
            events[game, place, column + part] = options[option, part]


@launcher
def move_all(maps: Any, rules: Any, games: Any, senses: Any, events: Any) -> None:
    for game in each(len(games.row)):
        ground, crowd = parts_of(maps, rules, games, game)
        focus, counters, own = senses.focus[game], games.counters[game], events.player[game, 0]
        suffer(crowd[1], counters, own)
        if counters[COUNTER.health] <= 0 or own[PLAYER_EVENT.goes] == GOES.out:
            continue  # the engine shows no more
        for token in range(MOVERS):
            sector = senses.movers[game, token]
            if sector >= 0:
                rise, lift = shift_of(events.shifts[game, token], senses.mover_numbers[game, token])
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
def conclude_all(
    maps: Any, rules: Any, games: Any, terms: Any, events: Any, state: Any, out: Any
) -> None:
    """After the moves, and before the counters are shown anew."""
    for game in each(len(games.row)):
        ground, crowd = parts_of(maps, rules, games, game)
        raise_the_dead(ground, crowd, state.seeds[game], state.draws[game])
        state.steps[game] += 1
        state.draws[game] += 1
        counters, steps, plays = games.counters[game], state.steps[game], not state.ended[game]
        kills = counters[COUNTER.kills] - state.counters[game, KILLS]
        died = counters[COUNTER.health] <= 0
        exits = events.player[game, 0, PLAYER_EVENT.goes] == GOES.out and not died
        out.reward[game] = reward_of(terms, kills, died, exits, steps) if plays else 0
        out.terminated[game] = plays and (died or exits)
        out.truncated[game] = plays and steps >= terms.most_steps and not (died or exits)
        state.ended[game] = out.terminated[game] or out.truncated[game]


@launcher
def observe_all(rules: Any, games: Any, ammo: int, shown: Any, states: Any) -> None:
    """`ammo` is the counter to show, or 0 for that of the weapon in hand."""
    for game in each(len(games.row)):
        crowd, counters = _crowd(rules, games, game), games.counters[game]
        own = ammo if ammo else whole(rules.ammo[whole(counters[COUNTER.weapon])])
        observe(crowd, counters, own, shown[game], states[game])


@launcher
def put_down_all(lines: Any, lists: Any, sectors: Any, objects: Any) -> None:
    """One map's objects, each on its floor."""
    for slot in each(len(objects)):
        put_down((lines, lists, sectors), objects[slot])


@launcher
def in_sight(ground: Ground, height: float, eye: Any, places: Any, seen: Any) -> None:
    """Fill `seen` [N] for a body at `eye` (x, y, z), and others at `places` [N, 3]."""
    for other in each(len(places)):
        seen[other] = screen_between(ground, height, eye, places[other], 0) < 0
