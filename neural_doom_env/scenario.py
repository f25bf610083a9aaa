"""What a game is: its actions and variables, and how events become a reward and an ending."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Annotated

import msgspec

from neural_doom_env.errors import check_choice
from neural_doom_env.storage import Record

if TYPE_CHECKING:
    from torch import Tensor

DEFAULT_SCENARIO = "defend_the_center"
TICS_PER_SECOND = 35

# The counters that a world carries, in the order of every `[..., 3]` tensor. The reward head
# samples them in this order too, so a kill can depend on the shot.
COUNTERS = ("ammo", "kills", "health")
AMMO, KILLS, HEALTH = range(3)


# A manifest is a stranger's data, so it may name ViZDoom's files but no path.
FileName = Annotated[str, msgspec.Meta(pattern=r"^[^./\\:][^/\\:]*$")]


class Scenario(Record, frozen=True):
    name: str
    config: FileName  # one of ViZDoom's own .cfg files
    actions: tuple[tuple[str, ...], ...]  # the buttons that each action holds down
    variables: tuple[str, ...]  # ViZDoom's `gamevariables`, in its order
    counter_variables: tuple[str, str, str]  # ViZDoom's names for COUNTERS
    kill_reward: float
    death_reward: float
    timeout_tics: int | None
    frame_skip: int = 4
    height: int = 120
    width: int = 160
    wad: FileName = "freedoom2.wad"
    # A level of `wad`, in place of one of ViZDoom's arenas. It is played with the HUD on.
    map: Annotated[str, msgspec.Meta(pattern=r"^\w{1,8}$")] | None = None

    @property
    def is_level(self) -> bool:
        return self.map is not None

    @property
    def max_steps(self) -> int | None:
        return None if self.timeout_tics is None else -(-self.timeout_tics // self.frame_skip)

    @property
    def observed_counters(self) -> list[int]:
        """Where each of `gamevariables` stands among COUNTERS."""
        return [self.counter_variables.index(name) for name in self.variables]

    def action(self, *buttons: str) -> int:
        return self.actions.index(buttons)

    def nearest_action(self, held: Collection[str]) -> int:
        """The action with the most of the `held` buttons and no others. Firing wins a tie."""
        possible = [action for action in self.actions if set(action) <= set(held)]
        return self.action(*max(possible, key=lambda action: (len(action), "ATTACK" in action)))

    def outcome(self, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        """Counters [B, 3] around a step -> reward [B], terminated [B].

        This arithmetic is the only rule of a world that is not learned.
        """
        died = after[..., HEALTH] <= 0
        kills = after[..., KILLS] - before[..., KILLS]
        return self.kill_reward * kills + self.death_reward * died, died


_AHEAD, _BACK, _FIRE = "MOVE_FORWARD", "MOVE_BACKWARD", "ATTACK"
_TURNS, _STRAFES = ("TURN_LEFT", "TURN_RIGHT"), ("MOVE_LEFT", "MOVE_RIGHT")
_LEVEL_ACTIONS = (
    (),
    *((button,) for button in (_FIRE, "USE", _AHEAD, _BACK, *_TURNS, *_STRAFES)),
    *((_AHEAD, button) for button in (*_TURNS, *_STRAFES, "USE")),
    *((_BACK, turn) for turn in _TURNS),
    *zip(_STRAFES, reversed(_TURNS), strict=True),  # circling a monster
    *((button, _FIRE) for button in (_AHEAD, _BACK, *_TURNS, *_STRAFES)),
)

SCENARIOS = {
    "defend_the_center": Scenario(
        name="defend_the_center",
        config="defend_the_center.cfg",
        actions=((), ("ATTACK",), ("TURN_RIGHT",), ("TURN_LEFT",)),
        variables=("AMMO2", "HEALTH"),
        counter_variables=("AMMO2", "KILLCOUNT", "HEALTH"),
        kill_reward=1.0,
        death_reward=-1.0,
        timeout_tics=2100,
    ),
    "freedoom_e1m1": Scenario(
        name="freedoom_e1m1",
        config="freedoom1.cfg",
        actions=_LEVEL_ACTIONS,
        variables=("SELECTED_WEAPON_AMMO", "HEALTH"),
        counter_variables=("SELECTED_WEAPON_AMMO", "KILLCOUNT", "HEALTH"),
        kill_reward=1.0,
        death_reward=-1.0,
        timeout_tics=4200,
        wad="freedoom1.wad",
        map="E1M1",
    ),
}


def get_scenario(name: str | Scenario | None) -> Scenario:
    if isinstance(name, Scenario):
        return name
    name = DEFAULT_SCENARIO if name is None else name
    check_choice("scenario", name, SCENARIOS)
    return SCENARIOS[name]
