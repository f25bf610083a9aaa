"""What a game is: its actions and variables, and how events become a reward and an ending."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from neural_doom_env.buttons import STAND_INS, actions_of, buttons_of
from neural_doom_env.errors import UserError, check_choice, check_count
from neural_doom_env.support.storage import Record

if TYPE_CHECKING:
    from torch import Tensor

DEFAULT_SCENARIO, RANDOM_MAPS, RANDOM_ROOMS = "defend_the_center", "random_maps", "random_rooms"
TICS_PER_SECOND = 35
LARGE_SCREEN = (240, 320)  # ViZDoom's default, and the paper's
GRAY = (0.21, 0.72, 0.07)  # of red, green and blue, in ViZDoom's GRAY8
ARENA_FILE, OWN_CONFIG = "arena.wad", "custom.cfg"

# The counters that a world carries, in the order of every `[..., 3]` tensor. The reward head
# samples them in this order too, so a kill can depend on the shot.
COUNTERS = ("ammo", "kills", "health")
AMMO, KILLS, HEALTH = range(3)

POSE = ("POSITION_X", "POSITION_Y", "ANGLE")
# What a level's player holds. It decides fights and shows on the HUD, but is not observed.
WEAPON = "SELECTED_WEAPON"
INVENTORY = ("ARMOR", WEAPON, "AMMO2", "AMMO3")

# What a world's counters can hold. A script that kills at once leaves a health near -1,000,000,
# which says no more than this one does and would swamp a network.
LEAST_COUNT, MOST_COUNT = -500, 2**19


# A manifest is a stranger's data, so it may name ViZDoom's files but no path.
FileName = Annotated[str, msgspec.Meta(pattern=r"^[^./\\:][^/\\:]*$")]
Press = Annotated[str, msgspec.Meta(pattern=r"^\w+(=-?\d{1,3})?$")]
Side = Annotated[int, msgspec.Meta(ge=8, le=2048)]


class Scenario(Record, frozen=True):
    name: str
    config: FileName  # one of ViZDoom's own .cfg files
    actions: tuple[tuple[Press, ...], ...]  # the buttons that each action holds down
    variables: tuple[str, ...]  # ViZDoom's `gamevariables`, in its order
    counter_variables: tuple[str, str, str]  # ViZDoom's names for COUNTERS
    kill_reward: float
    death_reward: float
    timeout_tics: Annotated[int, msgspec.Meta(ge=1)] | None
    frame_skip: Annotated[int, msgspec.Meta(ge=1, le=TICS_PER_SECOND)] = 4
    height: Side = 120
    width: Side = 160
    wad: FileName = "freedoom2.wad"
    # A level of `wad`, in place of one of ViZDoom's arenas. It is played with the HUD on.
    map: Annotated[str, msgspec.Meta(pattern=r"^\w{1,8}$")] | None = None
    tic_reward: float = 0.0
    bullet_reward: float = 0.0
    kill_ends: bool = False
    # A user's config, as ViZDoom's keys and values, in place of `config`. Such a game has no known
    # formula: the reward head learns its reward and its goal.
    settings: tuple[tuple[str, str], ...] | None = None
    own_arena: bool = False  # whether ARENA_FILE goes with its recordings and worlds
    # In place of Doom: a Gymnasium id, with no module; or "" for a game known only from a dataset.
    env: Annotated[str, msgspec.Meta(pattern=r"^[\w./-]*$")] | None = None

    def __post_init__(self) -> None:
        if not self.actions or (self.has_formula and self.needs_a_map):
            raise ValueError("a scenario needs actions, and only a config has further variables")

    @property
    def is_doom(self) -> bool:
        return self.env is None

    @property
    def counter_dtype(self) -> str:
        """Doom's counters are whole numbers. Another game's are whatever it says."""
        return "int64" if self.is_doom else "float64"

    @property
    def is_level(self) -> bool:
        return self.map is not None

    @property
    def has_bar(self) -> bool:
        """Whether the screen shows the status bar. In a config, ViZDoom's default is not to."""
        shown = dict(self.settings or ()).get("renderhud") in ("true", "1")
        return shown or (self.is_level and self.has_formula)

    @property
    def is_generated(self) -> bool:
        return self.config != OWN_CONFIG and self.name in (RANDOM_MAPS, RANDOM_ROOMS)

    @property
    def roams(self) -> bool:
        """Whether the player can walk."""
        return any(button.startswith("MOVE_") for action in self.actions for button in action)

    @property
    def has_formula(self) -> bool:
        return self.settings is None

    @property
    def has_unit_rewards(self) -> bool:
        return self.has_formula and not self.tic_reward

    @property
    def max_steps(self) -> int | None:
        return None if self.timeout_tics is None else -(-self.timeout_tics // self.frame_skip)

    @property
    def spare_tics(self) -> int:
        """By how much the timeout cuts the last step short."""
        return -(self.timeout_tics or 0) % self.frame_skip

    @property
    def living_reward(self) -> float:
        """For each tic, by the formula or by a user's config."""
        return float(dict(self.settings or ()).get("livingreward", self.tic_reward))

    @property
    def further_counters(self) -> tuple[str, ...]:
        """Those of a config's variables that are neither COUNTERS nor POSE."""
        return tuple(x for x in self.variables if x not in (*self.counter_variables, *POSE))

    @property
    def carried_counters(self) -> tuple[str, ...]:
        """All that a mapped world counts beside COUNTERS."""
        unseen = (x for x in INVENTORY if self.is_level and x not in self.further_counters)
        return (*self.further_counters, *unseen)

    @property
    def needs_a_map(self) -> bool:
        """Whether it has variables that only a mapped world carries."""
        return not set(self.variables) <= set(self.counter_variables)

    @property
    def observed_counters(self) -> list[int]:
        """Where each of `gamevariables` stands among COUNTERS, the carried counters, and POSE."""
        carried = (*self.counter_variables, *self.carried_counters, *POSE)
        return [carried.index(name) for name in self.variables]

    def pressing(self, most: int | None) -> Scenario:
        """The same game, with up to `most` buttons at once."""
        check_count("max_buttons_pressed", most or 0, least=0)
        if not most:  # 0 is for a space of buttons, which needs no list of actions
            return self
        if not self.is_doom:
            raise UserError(f"{self.name} has actions of its own, and no max_buttons_pressed")
        return msgspec.structs.replace(self, actions=actions_of(buttons_of(self.actions), most))

    def check_pressing(self, most: int | None) -> None:
        if most == 0 or self.pressing(most) != self:
            raise UserError(
                f"this world has max_buttons_pressed={max(map(len, self.actions))}: for another, "
                f"use `neural-doom record --max-buttons-pressed {most}`, and train on that"
            )

    def action(self, *buttons: str) -> int:
        return self.actions.index(buttons)

    def nearest_action(self, held: Collection[str]) -> int:
        """The action with the most of the `held` buttons and no others. Firing wins a tie."""
        known = {press for action in self.actions for press in action}
        held = [x if x in known else STAND_INS.get(x, x) for x in held]
        possible = [action for action in self.actions if set(action) <= set(held)]
        return self.action(*max(possible, key=lambda action: (len(action), "ATTACK" in action)))

    def outcome(
        self,
        before: Tensor,
        after: Tensor,
        last_tics: Tensor | None = None,
        goal: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Counters [B, 3] around a step -> reward [B], terminated [B].

        An ending cuts its step short, to `last_tics` [B]. This arithmetic is the only rule of a
        world that is not learned.
        """
        died, changes = after[..., HEALTH] <= 0, after - before
        ended = died
        if self.kill_ends:  # a tic after the kill, which `goal` says is still in this step
            killed = changes[..., KILLS] > 0
            ended = died | (before[..., KILLS] > 0) | (killed if goal is None else killed & goal)
        reward = self.kill_reward * changes[..., KILLS] + self.death_reward * died
        if self.bullet_reward:
            reward = reward - self.bullet_reward * changes[..., AMMO]
        if self.tic_reward:
            tics = self.frame_skip if last_tics is None else last_tics.where(ended, self.frame_skip)
            reward = reward + self.tic_reward * tics
        return reward, ended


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


def _arena(
    name: str, buttons: Sequence[str], variables: tuple[str, ...], **rules: Any
) -> dict[str, Scenario]:
    rules = {"kill_reward": 0.0, "death_reward": 0.0, "timeout_tics": None} | rules
    counters = ("AMMO2", "KILLCOUNT", "HEALTH")
    return {name: Scenario(name, f"{name}.cfg", actions_of(buttons), variables, counters, **rules)}


_DEFEND: dict[str, Any] = {
    "buttons": (*_TURNS, _FIRE),
    "variables": ("AMMO2", "HEALTH"),
    "kill_reward": 1.0,
    "death_reward": -1.0,
}

SCENARIOS = {
    **_arena("defend_the_center", **_DEFEND, timeout_tics=2100),
    **_arena("defend_the_line", **_DEFEND),
    **_arena(
        "basic",
        (*_STRAFES, _FIRE),
        ("AMMO2",),
        kill_reward=106.0,
        bullet_reward=-5.0,
        tic_reward=-1.0,
        kill_ends=True,
        timeout_tics=300,
    ),
    **_arena(
        "health_gathering",
        (*_TURNS, _AHEAD),
        ("HEALTH",),
        tic_reward=1.0,
        death_reward=-100.0,
        timeout_tics=2100,
    ),
    **_arena("take_cover", _STRAFES, ("HEALTH",), tic_reward=1.0),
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


def _level(name: str, level: str) -> Scenario:
    """With the first one's actions and reward."""
    game = f"freedoom{1 + level.startswith('MAP')}"
    own = {"name": name, "map": level, "config": f"{game}.cfg", "wad": f"{game}.wad"}
    return msgspec.structs.replace(SCENARIOS["freedoom_e1m1"], **own)


_FREEDOOM = [f"E{episode}M{number}" for episode in range(1, 5) for number in range(1, 10)]
_FREEDOOM += [f"MAP{number:02}" for number in range(1, 33)]
_MAPS = {f"freedoom_{level.lower()}": level for level in _FREEDOOM} | {RANDOM_MAPS: "MAP01"}
LEVELS = {name: _level(name, level) for name, level in _MAPS.items()}
LEVELS[RANDOM_ROOMS] = msgspec.structs.replace(
    _level(RANDOM_ROOMS, "MAP01"), actions=actions_of((*_TURNS, _AHEAD, _FIRE)), timeout_tics=400
)
# For a message: one level stands for each of the two games' many.
SCENARIO_NAMES = (*SCENARIOS, "freedoom_e4m9", "freedoom_map01", RANDOM_MAPS, RANDOM_ROOMS)


def get_scenario(name: str | Scenario | None) -> Scenario:
    if isinstance(name, Scenario):
        return name
    name = DEFAULT_SCENARIO if name is None else name
    if name not in LEVELS:
        check_choice("scenario", name, SCENARIO_NAMES)
    return (LEVELS | SCENARIOS)[name]
