"""Count when and where a script's objects arrive, and how it refills the counters.

An arrival either answers the end of one of its kind, after a delay, or comes by the clock. The two
are kept apart so that a dream, like the game, neither gains monsters nor runs out of them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import betaln

from neural_doom_env.data.telemetry import SEEN
from neural_doom_env.kernels.fields import COUNTER, KINDS
from neural_doom_env.kernels.scripts.arrivals import COUNTS, WAITS, Arrivals
from neural_doom_env.objects import MISSILE
from neural_doom_env.training.mapped.episode import Episode, each

_PLACES = 768  # that are kept for each kind
_HOME = 24  # an arrival so near where another began is in its place
_SOME, _SURE = 5, 0.7  # ends, and the share of them that an arrival follows at one delay
_WEIGHTS = 10.0 ** np.arange(-1, 6)  # in steps
_ROOM = 8  # under a counter's top, where a refill shows whole


def measure_arrivals(episodes: Sequence[Episode]) -> Arrivals:
    """It also notes each arrival's lives, in its episode's `scripted`."""
    kinds = np.unique(each(episodes, lambda x: x.kind[1:][x.scripted > 0])).astype(np.int32)
    rows = np.full(KINDS, -1, np.int32)
    rows[kinds] = range(len(kinds))
    tables = [_measure_kind(episodes, kind) for kind in kinds]
    shapes = (COUNTS, WAITS), (WAITS,), (), (_PLACES, 3)
    timers, returns, homing, places = (
        np.array([x[n] for x in tables], np.float32).reshape(-1, *shape)
        for n, shape in enumerate(shapes)
    )
    return Arrivals(rows, kinds, timers, returns, homing, places, _refills(episodes))


def _steps(x: Episode, kind: int) -> tuple[np.ndarray, np.ndarray]:
    """Where one of the kind ends, and where one arrives [T, slots]."""
    return x.ends & (x.kind[:-1] == kind), (x.scripted > 0) & (x.kind[1:] == kind)


def _delay(episodes: Sequence[Episode], kind: int) -> int | None:
    """The steps after which most of its ends are answered, if there is such a number. A delay of
    whole tics falls in one of two steps."""
    answered, chances = np.zeros((2, WAITS - 2))
    for x in episodes:
        ends, arrives = (own.sum(1) > 0 for own in _steps(x, kind))
        for step in np.flatnonzero(ends):
            later = arrives[step : x.is_whole.sum()]
            own = (later[:-1] | later[1:])[: WAITS - 2]
            answered[: len(own)] += own
            chances[: len(own)] += 1
    shares = answered / np.maximum(chances, _SOME)
    is_sure = shares.max() > max(_SURE, np.median(shares[: max((chances > 0).sum(), 1)]) + 0.3)
    return int(shares.argmax()) if is_sure else None


def _measure_kind(episodes: Sequence[Episode], kind: int) -> tuple[Any, ...]:
    """Its timers, returns, homing and places."""
    delay, places, homing = _delay(episodes, kind), [], [False]
    timers, returns = np.zeros((2, COUNTS, WAITS)), np.zeros((2, WAITS))  # arrivals, and chances
    for x in episodes:
        (ends, arrives), spots = _steps(x, kind), x.places
        pasts = {slot: (home, 0) for slot, home in enumerate(spots[0])}  # its home, and its lives
        owed, count, since = list[tuple[int, complex, int]](), 0, 0
        for step in range(x.is_whole.sum()):
            owed += [
                (step, *pasts[slot])
                for slot in np.flatnonzero(ends[step]).tolist()
                if delay is not None
            ]
            since += 1
            timers[1, min(count, COUNTS - 1), min(since, WAITS - 1)] += 1
            np.add.at(returns[1], [min(step - ended, WAITS - 1) for ended, *_ in owed], 1)
            for slot in np.flatnonzero(arrives[step]).tolist():
                spot, lives = spots[step + 1, slot], 0
                places.append(
                    (spot.real, spot.imag, np.radians(x.objects[step + 1, slot, SEEN.angle]))
                )
                if due := [own for own in owed if step - own[0] >= (delay or 0)]:
                    owed.remove(own := min(due, key=lambda y: abs(y[1] - spot) > _HOME))
                    returns[0, min(step - own[0], WAITS - 1)] += 1
                    homing.append(abs(own[1] - spot) <= _HOME)
                    lives = own[2] + 1
                else:
                    timers[0, min(count, COUNTS - 1), min(since, WAITS - 1)] += 1
                    count, since = count + 1, 0
                    timers[1, min(count, COUNTS - 1), 0] += 1
                pasts[slot], x.scripted[step, slot] = (spot, lives), 1 + lives
    totals = timers.sum(2, keepdims=True)
    usual = _smoothed(totals[0], totals[1], timers[0].sum() / timers[1].sum())
    chances = _smoothed(timers[0], timers[1], usual)
    backs = returns[0] / returns[1].clip(1)
    backs[(returns[1] == 0) | (np.arange(WAITS) > (delay or 0) + 1)] = delay is not None
    kept = np.array(places)[np.linspace(0, len(places) - 1, _PLACES).round().astype(int)]
    return chances, backs, np.mean(homing).round(1), kept


def _smoothed(hits: np.ndarray, chances: np.ndarray, usual: Any) -> np.ndarray:
    """Their ratio, drawn towards the `usual` as far as the counts allow: hardly at all for a
    script that keeps time, and wholly for one that throws dice."""
    usual = np.clip(usual, 1e-9, 1 - 1e-9)

    def likelihood(weight: float) -> float:
        yes, no = weight * usual, weight * (1 - usual)
        return float((betaln(hits + yes, chances - hits + no) - betaln(yes, no)).sum())

    weight = max(_WEIGHTS, key=likelihood)
    return (hits + weight * usual) / (chances + weight)


def _refills(episodes: Sequence[Episode]) -> np.ndarray:
    """What each counter gains in steps where nothing is picked up, and the most that it was."""
    tops = each(episodes, lambda x: x.counters).max(0)
    is_quiet = each(episodes, lambda x: x.is_whole & ~(x.ends & (x.group[:-1] != MISSILE)).any(1))
    before = each(episodes, lambda x: x.counters[:-1])[is_quiet]
    gains = (each(episodes, lambda x: x.counters[1:])[is_quiet] - before).clip(0)
    has_room = before <= tops - _ROOM
    rates = (gains * has_room).sum(0) / has_room.sum(0).clip(1)
    rates *= ((gains > 0) & has_room).sum(0) > np.maximum(has_room.sum(0) / 200, _SOME)
    rates[[COUNTER.kills, COUNTER.weapon]] = 0
    return np.array([rates, tops.clip(0)], np.float32)
