"""A script's kernels over a batch. Each pass of a loop is one game's or one step's own work."""

from typing import Any

from neural_doom_env.kernels.fields import COUNTER, GOES, PLAYER, PLAYER_EVENT
from neural_doom_env.kernels.launch import each, launcher
from neural_doom_env.kernels.launchers import parts_of
from neural_doom_env.kernels.luck import luck, sample
from neural_doom_env.kernels.scripts.arrivals import bring_arrivals
from neural_doom_env.kernels.scripts.referee import (
    ENDS,
    EVENTS,
    count_events,
    describe,
    note_moment,
    weigh_outcomes,
)

SCRATCH_ROWS = 5
_PLACE = 2**19  # of the referee's luck: past the dynamics', and before the frames'


@launcher()
def script_all(
    maps: Any,
    rules: Any,
    games: Any,
    ruling: Any,
    arrivals: Any,
    dice: Any,
    events: Any,
    scratch: Any,
    reward: Any,
    expected: Any,
) -> None:
    """After the base's moves. It adds to the `reward`, and to the chance of an ending that was
    `expected`. An ending of its own becomes an exit among the `events`."""
    for game in each(len(games.row)):
        ground, crowd = parts_of(maps, rules, games, game)
        if crowd[1][PLAYER.over]:
            continue
        counters, own, options = games.counters[game], scratch[game], ruling.options
        seed, draw, event = dice.seeds[game], dice.draws[game], events.player[game, 0]
        moment = own[0, : ENDS + 2 * (len(ruling.weights) - EVENTS)]
        features, chances = own[1], own[4, : len(options)]
        note_moment(crowd, counters, ruling.roles, moment)
        describe(moment, ruling.box, features)
        weigh_outcomes(ruling.layers, features, own[2], own[3], chances)
        outcome = options[sample(chances, dice.temperatures[game], luck(seed, draw, _PLACE))]
        doubt = 1 - expected[game, 2]
        for other in range(len(options)):
            expected[game, 2] += doubt * chances[other] * options[other, 0]

        if outcome[0] > 0:
            event[PLAYER_EVENT.goes] = GOES.out
        exits, paid = counters[COUNTER.health] > 0 and event[PLAYER_EVENT.goes] == GOES.out, own[1]
        count_events(moment, exits, paid)
        for tally in range(ruling.weights.shape[1]):
            change = 1.0 * outcome[1 + tally]
            for row in range(len(ruling.weights)):
                change += paid[row] * ruling.weights[row, tally]
            if tally:
                games.tallies[game, tally - 1] += change
            else:
                reward[game] += change
        bring_arrivals(ground, crowd, counters, games.timers[game], arrivals, seed, draw)


@launcher()
def describe_all(moments: Any, endings: Any, box: Any, features: Any, events: Any) -> None:
    """Recorded steps, as a referee is told them and as a tally may pay for them."""
    for step in each(len(moments)):
        describe(moments[step], box, features[step])
        count_events(moments[step], endings[step], events[step])
