"""How a script's episodes start: as recorded ones did."""

from collections.abc import Sequence

import numpy as np
import torch

from neural_doom_env.data.telemetry import POSE, SEEN, Telemetry
from neural_doom_env.kernels.fields import OBJECT
from neural_doom_env.objects import GROUP, MOST_DETAILED, kind_code, nearest
from neural_doom_env.training.mapped.episode import Episode, groups_of
from neural_doom_env.worlds.mapped.moments import Moments
from neural_doom_env.worlds.mapped.scripts.script import THING, Starts
from neural_doom_env.worlds.mapped.state import SPARE_SLOTS
from neural_doom_env.worlds.mapped.step import Base

_MOST_STARTS, _MOST_THINGS = 1024, 24_000  # in all the different lists
_MOMENTS = 32


def collect_starts(episodes: Sequence[Episode]) -> Starts:
    most = max(max(int((x.kind[0] > 0).sum()) for x in episodes), 1)
    lists, kept = dict[bytes, int](), list[tuple[int, Episode]]()
    for x in episodes[:_MOST_STARTS]:
        rows = np.c_[
            x.kind[0], x.objects[0, :, SEEN.x : SEEN.vx], x.first_objects[:, OBJECT.ambush]
        ]
        things = np.zeros((most, len(THING)), np.int16)
        things[: (x.kind[0] > 0).sum()] = rows[x.kind[0] > 0].round()
        if len(lists) * most > _MOST_THINGS:
            break
        kept.append((lists.setdefault(things.tobytes(), len(lists)), x))
    return Starts(
        np.frombuffer(b"".join(lists), np.int16).reshape(len(lists), most, len(THING)),
        np.array([number for number, _ in kept], np.int32),
        np.array([x.poses[0, : POSE.vx] for _, x in kept])
        * np.array([1, 1, 1, np.pi / 180], np.float32),
        np.array([x.counters[0] for _, x in kept]),
        np.array([x.tallies[0] for _, x in kept]),
    )


def count_slots(episodes: Sequence[Episode]) -> int:
    """Room for half as many arrivals again as any episode held at once, and for missiles."""
    counts = [(x.kind > 0).sum(1) for x in episodes]
    return int(max(x.max() + (x.max() - x[0]) // 2 for x in counts)) + SPARE_SLOTS


def collect_moments(base: Base, recorded: Sequence[Telemetry]) -> Moments:
    """At even gaps, through all their steps."""
    steps = [(x, step) for x in recorded for step in range(len(x.presses))]
    chosen = [steps[n] for n in np.linspace(0, len(steps), _MOMENTS + 2)[1:-1].astype(int)]
    poses = np.array([x.poses[step, [POSE.x, POSE.y, POSE.angle]] for x, step in chosen])
    tables = []
    for (x, step), pose in zip(chosen, poses, strict=True):
        names, seen = ("", *(name for name, _ in x.header.kinds)), x.objects[step]
        kinds = seen[:, SEEN.kind].astype(int)
        codes = np.array([kind_code(name) * (name in base.vocabulary.kinds) for name in names])
        groups = groups_of(x.header.kinds) * (codes > 0)
        rows = np.c_[groups[kinds], codes[kinds], seen[:, SEEN.id : SEEN.vx]].astype(np.float32)
        tables.append(nearest(torch.tensor(rows[None]), torch.tensor(pose[None]), MOST_DETAILED)[0])
    objects = torch.stack(tables).numpy()
    counters = np.array([x.counters[step].clip(0) for x, step in chosen])
    return Moments(poses, counters, objects[:, : objects[..., GROUP].any(0).sum()].copy())
