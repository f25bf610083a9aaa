"""A recorded episode, with what its script did told apart from what Doom itself did."""

import numpy as np

from neural_doom_env.data.telemetry import POSE, SEEN, Telemetry
from neural_doom_env.kernels.fields import COUNTER, KIND
from neural_doom_env.objects import ITEM, MISSILE, MONSTER, SCENERY
from neural_doom_env.training.mapped.episode import Episode
from neural_doom_env.worlds.mapped.rules import Rules

_DROP, _DROP_STEPS = 64, 6  # how near a corpse, and how soon, its monster's item lands
_REACH = 44  # of the player, for an item
_NIGHTMARE = 5  # the skill at which the dead rise


def _ended_with_its_goal(x: Telemetry) -> Telemetry:
    """A goal that is met in a step's last tic ends the episode in the next. Here they are one."""
    gains = (np.diff(x.counters[-3:], axis=0) > 0).any(1).tolist()
    if x.header.ending != "exit" or gains != [True, False]:
        return x
    rewards, unseen = np.r_[x.rewards[:-2], x.rewards[-2:].sum()], np.r_[: len(x.presses) - 1, -3]
    last = np.r_[: len(x.presses) - 1, -1]
    own = x.poses[last], x.counters[last], x.objects[unseen], x.heights[unseen]
    return Telemetry(x.header, x.presses[:-1], *own, rewards, x.tallies[last], x.shot_tics[:-1])


class ScriptEpisode(Episode):
    def __init__(self, telemetry: Telemetry, kinds: list[tuple[str, str]]) -> None:
        super().__init__(_ended_with_its_goal(telemetry), kinds)
        are_corpses, places = self.born & (self.group == SCENERY), self.places
        for step, slot in zip(*np.nonzero(self.arrives & (self.group[1:] != MISSILE)), strict=True):
            is_fresh = are_corpses[step] & ~are_corpses[max(step - _DROP_STEPS, 0)]
            is_near = abs(places[step] - places[step + 1, slot]) < _DROP
            is_dropped = self.group[step + 1, slot] == ITEM and (is_fresh & is_near).any()
            is_raised = are_corpses[step] & ~are_corpses[step + 1]
            has_risen = self.header.skill == _NIGHTMARE and is_raised.any()
            self.scripted[step, slot] = not (is_dropped or has_risen)
        for step, changes in enumerate(self.ends | self.arrives):
            self.born[step + 1] = np.where(changes, self.scripted[step] == 0, self.born[step])

    def infer_last_ends(self, rules: Rules) -> None:
        """The engine shows no objects after an ending, which is just where a goal is reached. But
        it shows the counters, and they tell which monsters and items must have gone."""
        if self.header.ending is None:
            return
        change, pose = self.counters[-1] - self.counters[-2], self.poses[-1]
        offsets = (self.places[-1] - self.walk[-1]) * np.exp(-1j * np.radians(pose[POSE.angle]))
        monsters = np.flatnonzero(self.group[-1] == MONSTER)
        killed = monsters[abs(np.angle(offsets[monsters])).argsort()][: int(change[COUNTER.kills])]
        is_near = abs(self.objects[-1, :, SEEN.x : SEEN.z] - pose[: POSE.z]).max(1) < _REACH
        tells = (rules.gains[self.kind[-1], 0] * change > 0).any(1)
        self.ends[-1] = is_near & tells & (self.group[-1] == ITEM)
        self.ends[-1, killed] = self.header.ending == "exit"  # the base ends nothing after a death
        # With its remains, as in a dream, or their lack would give the ending away.
        self.kind[-1, self.ends[-1]] = rules.kinds[self.kind[-1, self.ends[-1]], KIND.remains]
