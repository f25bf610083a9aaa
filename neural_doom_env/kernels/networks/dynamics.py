"""`BaseDynamics` and `ScriptDynamics`, sampled. A test holds the two equal."""

import math
from typing import Any

import numpy as np

from neural_doom_env.kernels.cache import inner, unordered
from neural_doom_env.kernels.fields import (
    AIM,
    FOCUS,
    NEVER,
    OBJECT_EVENT,
    OBJECT_SCALES,
    PLAYER_CODES,
    PLAYER_EVENT,
    SHIFT,
    columns,
)
from neural_doom_env.kernels.launch import launcher
from neural_doom_env.kernels.luck import choose, fast_exp
from neural_doom_env.kernels.networks.products import (
    add,
    copy,
    multiply,
    pass_block,
    read_row,
    row_of,
)
from neural_doom_env.kernels.networks.tiles import ADDS, SETS
from neural_doom_env.kernels.places import AGE_UNIT, RAMPS, describe_place

USUAL_RATE = -7.0  # the log of one source's rate of one size of harm, before training
LEAST_RATE, MOST_RATE = -20.0, 4.0
SURE_RATE = 60.0  # not a log: a float32 still holds its odds
LEAST_ALONE = 1e-3  # the chance that a harm has one source, so that no size is impossible
STURDY = -3  # the logit of a hit's being fatal, before a script's training
FAINTEST_END = -7  # its logit. A short recording cannot tell it from never, and waiting would pay
WOUNDS, WOUND_UNIT = list(OBJECT_SCALES).index("wounds"), 20
AIMS = len(OBJECT_SCALES)  # where an object's numbers have one AIM for each tic
USED, CROSSED = (list(PLAYER_CODES).index(name) for name in ("used", "crossed"))

# The parts of the network, of which each reader, block and choice has a few in a row.
READERS = ("player", "object", "mover")
BLOCKS = ("player", "shot", "object", "fate", "move", "facing", "shift0", "shift1")
CHOICES = (
    *("goes", "weapon", "shot", "fired", "harm", "saved"),
    *("fate", "move", "facing", "launch", "rise", "target", "speed"),
)
_OPTIONS, _TOLD, _LEANS = 1, 2, 3  # after a choice's layer
PART = columns(
    " ".join(
        [f"{x}_{part}" for x in READERS for part in ("reader", "codes", "starts", "scales")]
        + [f"{x}_{part}" for x in BLOCKS for part in ("block", "back")]
        + [x + part for x in CHOICES for part in ("", "_options", "_told", "_leans")]
        + ["threat", "frailty", "situation", "aim", "harm_sums", "box", "frail"]
    )
)
GROUP, SCRATCH_TABLES = 16, 5  # games whose tokens a cache holds
_SURELY_ALONE = 0.9999
_UNLIKELY = -12  # the logit of a wound that adds nothing to an end


@launcher()
def decide_all(net: Any, senses: Any, dice: Any, events: Any, tables: Any, tokens: Any) -> None:
    """`tables` [SCRATCH_TABLES, GROUP * FOCUS, any layer's width] are scratch, and so are the
    `tokens` [3, GROUP * FOCUS, 3]: each one's game, place, and kind."""
    player, objects, hidden, logits, rates = tables[0], tables[1], tables[2], tables[3], tables[4]
    for first in range(0, len(senses.focus), GROUP):
        count = min(GROUP, len(senses.focus) - first)
        own, theirs, movers = _list_tokens(senses, first, count, tokens)
        _read_all(net, senses, own, theirs, player, objects, hidden)
        pass_block(net, PART.player_block, player, hidden, count)
        pass_block(net, PART.object_block, objects, hidden, len(theirs))

        who = own, 0, dice, events.player
        multiply(net, PART.goes, player, logits, count, SETS)
        for row in range(count):  # only a line leads away
            codes = senses.player_codes[first + row]
            if not (codes[USED] or codes[CROSSED]):
                logits[row, 1 : net.parts[PART.goes_options, 1]] = logits[row, 0] + NEVER
        _sample(net, PART.goes, PLAYER_EVENT.goes, player, logits, who)
        _decide(net, PART.weapon, PLAYER_EVENT.weapon, player, logits, who)
        _decide(net, PART.shot, PLAYER_EVENT.bullets, player, logits, who)
        pass_block(net, PART.shot_block, player, hidden, count)
        _decide(net, PART.fired, PLAYER_EVENT.launch, player, logits, who)
        _weigh_harms(net, own, theirs, player, objects, hidden, logits, rates)
        _sample(net, PART.harm, PLAYER_EVENT.harm, player, logits, who)
        for row in range(len(theirs)):
            game = theirs[row, 0]
            blame = rates[row, 0] / hidden[game - first, 0]
            events.objects[game, theirs[row, 1], OBJECT_EVENT.blame] = blame
        _decide(net, PART.saved, PLAYER_EVENT.saved, player, logits, who)

        multiply(net, PART.situation, player, hidden, count, SETS)
        for row in range(len(theirs)):
            add(objects[row], hidden[theirs[row, 0] - first, : net.parts[PART.situation, 2]])
        for row in range(len(theirs)):
            game, place = theirs[row, 0], theirs[row, 1]
            aim = AIMS + len(AIM) * int(events.player[game, 0, PLAYER_EVENT.tic])
            copy(hidden[row], senses.object_numbers[game, place, aim : aim + len(AIM)])
        multiply(net, PART.aim, hidden, objects, len(theirs), ADDS)
        who = theirs, 1, dice, events.objects
        pass_block(net, PART.fate_block, objects, hidden, len(theirs))
        multiply(net, PART.fate, objects, logits, len(theirs), SETS)
        for row in range(len(theirs) * net.parts[PART.frail, 1]):
            _make_frail(net, senses, theirs[row], logits[row])
        _sample(net, PART.fate, OBJECT_EVENT.ends, objects, logits, who)
        pass_block(net, PART.move_block, objects, hidden, len(theirs))
        _decide(net, PART.move, OBJECT_EVENT.dx, objects, logits, who)
        pass_block(net, PART.facing_block, objects, hidden, len(theirs))
        _decide(net, PART.facing, OBJECT_EVENT.facing, objects, logits, who)
        _decide(net, PART.launch, OBJECT_EVENT.launch, objects, logits, who)
        _decide(net, PART.rise, OBJECT_EVENT.rise, objects, logits, who)

        for row in range(len(movers)):
            game, place = movers[row, 0], movers[row, 1]
            told = senses.mover_codes[game, place], senses.mover_numbers[game, place]
            read_row(net, PART.mover_reader, told[0], told[1], objects[row], hidden[row])
        multiply(net, PART.mover_reader, hidden, objects, len(movers), ADDS)
        pass_block(net, PART.shift0_block, objects, hidden, len(movers))
        pass_block(net, PART.shift1_block, objects, hidden, len(movers))
        who = movers, 1 + FOCUS, dice, events.shifts
        _decide(net, PART.target, SHIFT.target, objects, logits, who)
        _decide(net, PART.speed, SHIFT.speed, objects, logits, who)


@inner
def _list_tokens(senses: Any, first: int, count: int, tokens: Any) -> tuple[Any, Any, Any]:
    """The players', the objects' and the sectors'."""
    objects, movers = 0, 0
    for game in range(first, first + count):
        tokens[0, game - first] = game, 0, 0
        for place in range(senses.focus.shape[1]):
            if senses.focus[game, place] >= 0:
                tokens[1, objects] = game, place, senses.object_codes[game, place, 0] // 2
                objects += 1
        for place in range(senses.movers.shape[1]):
            if senses.movers[game, place] >= 0:
                tokens[2, movers] = game, place, 0
                movers += 1
    return tokens[0][:count], tokens[1][:objects], tokens[2][:movers]


@inner
def _read_all(
    net: Any, senses: Any, own: Any, theirs: Any, player: Any, objects: Any, inputs: Any
) -> None:
    has_script, box = net.parts[PART.box, 1], row_of(net, PART.box, 0)
    for row in range(len(own)):
        game, place = own[row, 0], senses.player_places[own[row, 0]]
        codes, numbers = senses.player_codes[game], senses.player_numbers[game]
        used = read_row(net, PART.player_reader, codes, numbers, player[row], inputs[row])
        if has_script:
            describe_place(place[0], place[1], place[2] / AGE_UNIT, box, inputs[row, used:])
    multiply(net, PART.player_reader, inputs, player, len(own), ADDS)
    for row in range(len(theirs)):
        at = theirs[row, 0], theirs[row, 1]
        codes, numbers = senses.object_codes[at], senses.object_numbers[at]
        used = read_row(net, PART.object_reader, codes, numbers, objects[row], inputs[row])
        if has_script:
            place = senses.object_places[at]
            describe_place(place[0], place[1], 1.0 * place[2], box, inputs[row, used:])
    multiply(net, PART.object_reader, inputs, objects, len(theirs), ADDS)


@inner
def _decide(net: Any, part: int, column: int, x: Any, logits: Any, who: Any) -> None:
    multiply(net, part, x, logits, len(who[0]), SETS)
    _sample(net, part, column, x, logits, who)


@inner
def _sample(net: Any, part: int, column: int, x: Any, logits: Any, who: Any) -> None:
    """Write each token's option into its event, and tell `x`. A player's token keeps its number."""
    tokens, before, dice, events = who
    for row in range(len(tokens)):
        game, place, own = tokens[row, 0], tokens[row, 1], logits[row, : net.parts[part + 1, 1]]
        if net.parts[part + _LEANS, 1] and part != PART.fate:
            add(own, row_of(net, part + _LEANS, tokens[row, 2] if before else 0))
        chosen = choose(own, dice, game, before + place, column)
        option = row_of(net, part + _OPTIONS, chosen)
        for field in range(len(option)):
            events[game, place, column + field] = option[field]
        if net.parts[part + _TOLD, 1]:
            add(x[row], row_of(net, part + _TOLD, chosen))
        if not before:
            tokens[row, 2] = chosen


@unordered
def _to_rates(logits: Any) -> Any:
    """In place -> their sum."""
    least, most, total = np.float32(LEAST_RATE), np.float32(MOST_RATE), np.float32(0)
    for size in range(len(logits)):
        logits[size] = fast_exp(min(max(logits[size] + np.float32(USUAL_RATE), least), most))
        total += logits[size]
    return total


@inner
def _weigh_harms(
    net: Any, own: Any, theirs: Any, player: Any, objects: Any, sums: Any, logits: Any, rates: Any
) -> None:
    """As `BaseDynamics._harm`. It leaves each object's whole rate in the first column of `rates`,
    and each game's in that of `sums`."""
    count, sizes = len(own), net.parts[PART.harm_options, 1] - 1
    multiply(net, PART.harm, player, sums, count, SETS)
    multiply(net, PART.frailty, player, logits, count, SETS)
    multiply(net, PART.threat, objects, rates, len(theirs), SETS)
    for row in range(count):
        sums[row, 0] = _to_rates(sums[row, 1 : 1 + sizes])
        logits[row, sizes] = _odds(sums[row, 0])  # summed over its sources
    for row in range(len(theirs)):
        game, own_rates = theirs[row, 0] - own[0, 0], rates[row, :sizes]
        add(own_rates, logits[game])
        rate = _to_rates(own_rates)
        add(sums[game, 1:], own_rates)
        rates[row, 0] = rate
        sums[game, 0] += rate
        logits[game, sizes] += _odds(rate)
    for row in range(count):
        total, each, chances = sums[row, 0], sums[row, 1 : 1 + sizes], logits[row, 1 : 1 + sizes]
        alone = min(max(logits[row, sizes] / _odds(total), LEAST_ALONE), 1.0)
        for size in range(sizes):
            chances[size] = alone * each[size]
        for size in range(sizes * (alone < _SURELY_ALONE)):
            share, nearest = (1 - alone) * each[size] / total, row_of(net, PART.harm_sums, size)
            for other in range(sizes):
                chances[int(nearest[other])] += share * each[other]
        logits[row, 0], share = -total, -math.expm1(-total) / total
        for size in range(sizes):
            chances[size] = math.log(chances[size] * share)


@inner
def _odds(rate: float) -> float:
    return math.expm1(min(rate, SURE_RATE))


@inner
def _make_frail(net: Any, senses: Any, token: Any, logits: Any) -> None:
    """As `ScriptDynamics._lean` does to a fate."""
    leans, frail = row_of(net, PART.fate_leans, token[2]), row_of(net, PART.frail, 0)
    lives, hurt = (
        senses.object_places[token[0], token[1], 2],
        senses.object_numbers[token[0], token[1], WOUNDS],
    )
    usual = leans[1] + STURDY + frail[len(RAMPS)] * hurt / WOUND_UNIT
    for ramp in range(len(RAMPS)):
        usual += frail[ramp] * lives / (lives + RAMPS[ramp])
    most = logits[0]
    for option in range(len(leans)):
        most = max(most, logits[option])
    ends = math.exp(logits[1] - most)
    for option in range(2, len(leans)):
        if logits[option] - most > _UNLIKELY:
            odds = math.exp(min(usual + leans[option] / 4, -NEVER))
            ends += math.exp(logits[option] - most) * odds / (1 + odds)
            logits[option] -= math.log1p(odds)
    ends = most + math.log(ends + 1e-30)
    logits[1] = ends if ends - logits[0] > FAINTEST_END else NEVER
