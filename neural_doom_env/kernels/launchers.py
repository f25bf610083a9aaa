"""The base's kernels over a batch. Each pass of a loop is one game's or one token's own work."""

from typing import Any

from neural_doom_env.kernels.bodies import Crowd, list_solids
from neural_doom_env.kernels.cache import inner, whole
from neural_doom_env.kernels.episodes import (
    copy_row,
    copy_rows,
    note_standing,
    observe,
    raise_the_dead,
    reward_of,
)
from neural_doom_env.kernels.fields import (
    COUNTER,
    FOCUS,
    GOES,
    LONG_AGO,
    MOVERS,
    OBJECT,
    OBJECT_EVENT,
    PLAYER,
    PLAYER_EVENT,
)
from neural_doom_env.kernels.focus import choose_focus
from neural_doom_env.kernels.geometry import Ground, screen_between, sector_at
from neural_doom_env.kernels.launch import each, launcher, spread
from neural_doom_env.kernels.luck import choose, luck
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

_START = 2**18  # the place of the luck that chooses a start: past the dynamics'


@inner
def _crowd(rules: Any, games: Any, game: int) -> Crowd:
    return games.objects[game], games.player[game], rules.kinds, rules.body, games.solids[game]


@inner
def parts_of(maps: Any, rules: Any, games: Any, game: int) -> tuple[Ground, Crowd]:
    ground = maps.lines[games.row[game]], maps.lists[games.row[game]], games.sectors[game]
    return ground, _crowd(rules, games, game)


@launcher()
def walk_all(maps: Any, rules: Any, games: Any, presses: Any) -> None:
    for game in each(len(presses)):
        ground, crowd = parts_of(maps, rules, games, game)
        if crowd[1][PLAYER.over]:
            continue
        note_standing(crowd[1], games.counters[game], crowd[1][PLAYER.stood_x :])
        list_solids(crowd)
        walk(ground, crowd, rules.thrusts, presses[game])
        note_presses(ground, crowd[1], presses[game])


@launcher()
def sense_all(maps: Any, rules: Any, games: Any, senses: Any) -> None:
    for game in each(len(games.row)):
        ground, crowd = parts_of(maps, rules, games, game)
        focus, spent, counters = senses.focus[game], games.spent[game], games.counters[game]
        useful, kept = senses.scratch[game], games.kept[game]
        if crowd[1][PLAYER.over]:
            focus[:], senses.movers[game] = -1, -1
            continue
        choose_focus(ground, crowd, focus, senses.scratch[game])
        _note_place(crowd[1], PLAYER.x, crowd[1][PLAYER.now] - LONG_AGO, senses.player_places[game])
        for token in range(FOCUS):
            useful[token], senses.object_codes[game, token, 0] = 0, 0
            if focus[token] >= 0:
                own = crowd[0][focus[token]]
                _note_place(own, OBJECT.x, own[OBJECT.lives], senses.object_places[game, token])
                for counter in range(len(counters)):
                    useful[token] = useful[token] or gain(own, rules.gains, counters, counter) > 0
        codes, numbers = senses.object_codes[game], senses.object_numbers[game]
        sense_objects(ground, crowd, spent, useful, focus, codes, numbers)
        _note_ammo(rules, crowd[1], counters)
        own_codes, own_numbers = senses.player_codes[game], senses.player_numbers[game]
        sense_player(ground, crowd, spent, counters, kept, own_codes, own_numbers)
        codes, numbers = senses.mover_codes[game], senses.mover_numbers[game]
        sense_movers(ground, crowd, kept, focus, senses.movers[game], codes, numbers)


@inner
def _note_ammo(rules: Any, player: Any, counters: Any) -> int:
    """That of the weapon in hand -> its counter, or 0."""
    counter = whole(rules.ammo[whole(counters[COUNTER.weapon])])
    player[PLAYER.ammo] = counters[counter] * (counter > 0)
    return counter


@inner
def _note_place(row: Any, column: int, count: float, place: Any) -> None:
    place[0], place[1], place[2] = row[column], row[column + 1], count


@launcher(items=32)
def choose_all(
    logits: Any, options: Any, where: Any, dice: Any, events: Any, column: int, chosen: Any
) -> None:
    """Sample one choice for each token, and write its option into `events`, from a column on.

    `where` has each one's game [N], its place there [N], and the tokens before place 0.
    """
    for token in each(len(logits)):
        game, place = where[0][token], where[1][token]
        chosen[token] = option = choose(logits[token], dice, game, where[2] + place, column)
        for part in range(options.shape[1]):
            events[game, place, column + part] = options[option, part]


@launcher()
def move_all(maps: Any, rules: Any, games: Any, senses: Any, events: Any) -> None:
    for game in each(len(games.row)):
        ground, crowd = parts_of(maps, rules, games, game)
        focus, counters, own = senses.focus[game], games.counters[game], events.player[game, 0]
        if crowd[1][PLAYER.over]:
            continue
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


@launcher()
def conclude_all(
    maps: Any, rules: Any, games: Any, terms: Any, events: Any, state: Any, out: Any
) -> None:
    """After the moves. It adds to the reward."""
    for game in each(len(games.row)):
        ground, crowd = parts_of(maps, rules, games, game)
        if crowd[1][PLAYER.over]:
            continue
        raise_the_dead(ground, crowd, state.seeds[game], state.draws[game])
        state.steps[game] += 1
        state.draws[game] += 1
        counters, steps = games.counters[game], state.steps[game]
        kills = counters[COUNTER.kills] - crowd[1][PLAYER.stood_kills]
        died = counters[COUNTER.health] <= 0
        exits = events.player[game, 0, PLAYER_EVENT.goes] == GOES.out and not died
        out.reward[game] += reward_of(terms, kills, died, exits, steps)
        out.terminated[game] = died or exits
        out.truncated[game] = steps >= terms.most_steps and not (died or exits)
        crowd[1][PLAYER.over] = state.ended[game] = out.terminated[game] or out.truncated[game]


@launcher()
def choose_starts_all(seeds: Any, draws: Any, count: int, chosen: Any) -> None:
    """Which of so many starts each game would take next."""
    for game in each(len(seeds)):
        chosen[game] = whole(luck(seeds[game], draws[game], _START) * count)


@launcher(threads=128)
def begin_all(starts: Any, chosen: Any, fresh: Any, games: Any, state: Any) -> None:
    """Each game that is `fresh` [B] becomes its `chosen` row of the `starts`."""
    for game in each(len(fresh)):
        if fresh[game]:
            start = chosen[game]
            copy_row(games.player[game], starts.player[start])
            copy_row(games.counters[game], starts.counters[start])
            copy_row(games.kept[game], starts.kept[start])
            copy_row(games.spent[game], starts.spent[start])
            copy_row(games.tallies[game], starts.tallies[start])
            copy_rows(games.objects[game], starts.objects[start])
            copy_rows(games.sectors[game], starts.sectors[start])
            copy_rows(games.timers[game], starts.timers[start])
            for _ in spread(0, 1):
                games.row[game], state.steps[game], state.ended[game] = starts.row[start], 0, False
                state.draws[game] += 1
                state.expected[game, :] = 0


@launcher()
def observe_all(rules: Any, games: Any, wanted: Any, ammo: int, shown: Any, states: Any) -> None:
    """`ammo` is the counter to show, or 0 for that of the weapon in hand."""
    for game in each(len(games.row)):
        if wanted[game]:
            crowd, counters = _crowd(rules, games, game), games.counters[game]
            in_hand = _note_ammo(rules, crowd[1], counters)
            observe(crowd, counters, ammo if ammo else in_hand, shown[game], states[game])


@launcher()
def put_down_all(lines: Any, lists: Any, sectors: Any, objects: Any) -> None:
    """One map's objects, each on its floor."""
    for slot in each(len(objects)):
        put_down((lines, lists, sectors), objects[slot])


@launcher()
def in_sight(ground: Ground, height: float, eye: Any, places: Any, seen: Any) -> None:
    """Fill `seen` [N] for a body at `eye` (x, y, z), and others at `places` [N, 3]."""
    for other in each(len(places)):
        seen[other] = screen_between(ground, height, eye, places[other], 0) < 0


@launcher()
def sectors_at(ground: Ground, places: Any, sectors: Any) -> None:
    """Fill `sectors` [N] for `places` [N, 2], with -1 outside the map."""
    for place in each(len(places)):
        sectors[place] = sector_at(ground, places[place, 0], places[place, 1])
