"""The player's body, as recordings show it: what each button does, and where a walk ends."""

import itertools

import numpy as np

from neural_doom_env.data.telemetry import POSE
from neural_doom_env.kernels.fields import (
    BODY,
    BUTTON,
    COUNTER,
    DELTAS,
    MODES,
    THRUST,
    TICS,
    WEAPON_KEYS,
)
from neural_doom_env.objects import MONSTER
from neural_doom_env.training.mapped.episode import Episode, commonest, each, median
from neural_doom_env.training.mapped.replay import Replay
from neural_doom_env.worlds.mapped.rules import Rules

_MOVERS = range(BUTTON.MOVE_FORWARD, WEAPON_KEYS.start)
_GENTLE = 40  # a delta that is surely under the limit of thrust

# These decide where a walk ends, so they are sought one by one, from the first of each range.
_SOUGHT = {
    "radius": np.arange(4, 41, 2),
    "step": np.arange(0, 65, 4),
    "height": np.arange(16, 97, 2),
    "most_thrust": np.arange(2.5, 1, -1 / 16),
    "gravity": np.arange(0, 3, 0.25),
    "air": np.r_[2.0 ** -np.arange(12), 0],
    "slow_tics": np.arange(12),
    "spawn_tics": np.arange(24),
    "jump_tics": np.arange(32),
}
_WALKS, _WALK_STEPS = 256, 160


def measure_speeds(episodes: list[Episode]) -> tuple[np.ndarray, np.ndarray]:
    """-> a body, without what is sought; and thrusts. Medians, so that walls do not count."""
    before, after = each(episodes, lambda x: x.poses[:-1]), each(episodes, lambda x: x.poses[1:])
    presses, body = each(episodes, lambda x: x.presses), np.zeros(len(BODY), np.float32)
    facing = np.exp(1j * np.radians(before[:, POSE.angle]))
    first, last = ((x[:, POSE.vx] + 1j * x[:, POSE.vy]) / facing for x in (before, after))
    held = (presses[:, _MOVERS] != 0).sum(1)
    coasts = (held == 0) & (abs(first) > 1)
    body[BODY.friction] = friction = median(abs(last[coasts] / first[coasts])) ** (1 / TICS)
    push = (last - friction**TICS * first) / max(sum(friction ** np.arange(1, TICS + 1)), 1e-6)
    turns = np.radians((after - before + 180)[:, [POSE.angle, POSE.pitch]] % 360 - 180) / TICS
    pitches = np.radians(after[:, POSE.pitch])
    body[[BODY.most_up, BODY.most_down]] = abs(pitches.min()), abs(pitches.max())
    is_free = (pitches.min() < pitches) & (pitches < pitches.max()) | (pitches == 0)

    thrusts = np.zeros((MODES, len(BUTTON), len(THRUST)), np.float32)
    modes = (presses[:, BUTTON.SPEED] + 2 * presses[:, BUTTON.STRAFE]).astype(int)
    is_kept = [(presses == np.roll(presses, ago, 0)).all(1) for ago in (1, 2)]
    for mode, button in itertools.product(range(MODES), _MOVERS):
        value = presses[:, button]
        alone = (held == 1) & (modes == mode) & (value != 0) & (abs(value) <= _GENTLE)
        own = (push / np.where(alone, value, 1))[alone & (abs(last) > 1)]
        grain = 1e-3 if button in DELTAS else 1e-2
        usual = commonest(np.r_[(own / grain).round() * grain, 0], 1)  # walls give odd ones
        own, steady = own[abs(own - usual) < grain], alone & is_kept[0] & is_kept[1]
        turn, pitch = (
            median(turns[x, n] / value[x]) for n, x in enumerate((steady, alone & is_free))
        )
        thrusts[mode, button] = median(own.real), median(own.imag), turn, pitch
    thrusts *= abs(thrusts) > 1e-3
    begins = (turns[:, 0] != 0) & np.r_[False, turns[:-1, 0] == 0] & ~presses[:, DELTAS].any(1)
    body[BODY.slow_turn] = median(abs(turns[begins, 0]))

    harm = -each(episodes, lambda x: np.diff(x.counters[:, [COUNTER.health, COUNTER.armor]].sum(1)))
    carried = np.hypot(*(after - before)[:, : POSE.z].T) * (1 - friction) + abs(last)
    is_hit = (harm > 0) & (first == 0) & (last != 0) & (held == 0)
    body[BODY.kick] = median(carried[is_hit] / harm[is_hit])
    return body, thrusts


def seek_body(rules: Rules, episodes: list[Episode]) -> None:
    """On the walks that the fewest objects get in the way of."""
    long = (x for x in episodes if (abs(np.diff(x.walk[:_WALK_STEPS])) > 8).sum() > 20)
    walks = sorted(long, key=lambda x: (x.group[0] == MONSTER).sum())[:_WALKS]
    replay = Replay(walks or episodes, rules, _WALK_STEPS)
    for name, values in _SOUGHT.items():
        rules.body[getattr(BODY, name)] = values[0]
    for name, values in itertools.chain(_SOUGHT.items(), [*_SOUGHT.items()][:3]):
        errors = []
        for rules.body[getattr(BODY, name)] in values:
            errors.append(replay.walk_error())
        rules.body[getattr(BODY, name)] = values[np.argmin(errors)]
