"""The columns of the tables that the base's kernels read and write. All hold float32.

A name that ends in `_at` is the step when something last happened. An episode's steps count from
LONG_AGO, so a row of zeros has no past, and no clock needs winding.
"""

from collections import namedtuple
from typing import Any

TICS = 4  # in a step
LONG_AGO = 2000
FAR = 1e6
BURST = 6  # steps for which a missile's slot outlasts it
WOUND = 10  # for each unit of speed that a blow gives: about a light monster's damage
BLOCK = 128  # a side of the blockmap's cells
FOCUS, MOVERS = 32, 24  # the most objects and sectors that the network decides for in a step

KINDS, SPECIALS = 160, 144  # the most that a world can tell apart
LIVELY = 32  # the first kinds, which have clocks of their own
KEPT = 32  # kinds of item that the player keeps
MOVES, SPEEDS = 112, 14  # options of an object's move, and of a sector's


def columns(names: str) -> Any:
    """Their numbers, as constants that a compiler can read."""
    return namedtuple("Columns", names)(*range(len(names.split())))


BUTTON = columns(
    "ATTACK USE SPEED STRAFE MOVE_FORWARD MOVE_BACKWARD MOVE_LEFT MOVE_RIGHT TURN_LEFT TURN_RIGHT "
    "LOOK_UP LOOK_DOWN MOVE_FORWARD_BACKWARD_DELTA MOVE_LEFT_RIGHT_DELTA TURN_LEFT_RIGHT_DELTA "
    "LOOK_UP_DOWN_DELTA SELECT_WEAPON1 SELECT_WEAPON2 SELECT_WEAPON3 SELECT_WEAPON4 SELECT_WEAPON5 "
    "SELECT_WEAPON6 SELECT_WEAPON7 SELECT_NEXT_WEAPON SELECT_PREV_WEAPON"
)
BUTTONS = BUTTON._fields
DELTAS = range(BUTTON.MOVE_FORWARD_BACKWARD_DELTA, BUTTON.SELECT_WEAPON1)
WEAPON_KEYS = range(BUTTON.SELECT_WEAPON1, len(BUTTON))
MODES = 4  # with or without SPEED and STRAFE
SKILLS = {1: 1, 2: 0, 3: 0, 4: 0, 5: 2}  # each one's rules. The middle three differ only in things
VARIABLES = ("HEALTH", "KILLCOUNT", "ARMOR", "SELECTED_WEAPON", "AMMO2", "AMMO3", "AMMO5", "AMMO6")
COUNTER = columns("health kills armor weapon bullets shells rockets cells")

# A map. `first` and `end` are places in its `lists`: of a sector's lines; or of a line's sectors,
# each followed by its rank in a flight of stairs.
LINE = columns(
    "x1 y1 x2 y2 front back stops_all stops_monsters muffles special first end to_x to_y to_angle"
)
GRID = columns("x y columns rows cells")  # how the lists begin; each cell's lines follow
SECTOR = columns(
    "floor ceiling rest_floor rest_ceiling special first end heard_at queue "
    "cause caused_at repeated rank starter origin way occupied moved_at"
)
CAUSE = columns("use cross cross_back shot monster")  # what can happen to a line

# What a script sees of the player, before a step and after it.
STANDING = columns(" ".join(["x y vx vy", *COUNTER._fields]))
# `attacks` and `uses` have a bit for each of the last steps. `asked` is a weapon key, from 1.
# A game that is `over` no longer moves. The map's clock is ahead of its steps' by a `lag` of tics.
# A numbered pose is where it could fire from in that tic. Its last shot `struck` a wall there.
PLAYER = columns(
    "x y z angle vx vy vz pitch last_x last_y last_z last_angle floor sector last_sector now over "
    "attacks uses turning frozen line aimed ammo next_id solids cost key asked asked_before cycled "
    "shot_at shot_before_at hurt_at switched_at pressed_at asked_at asked_before_at noise_at "
    "shot_tic lag fresh fresh_at eye sag rise bob struck_x struck_y struck_z "
    + " ".join(f"stood_{x}" for x in STANDING._fields)
    + "".join(f" x{tic} y{tic} z{tic} angle{tic}" for tic in range(TICS))
)
# `foe` and `rival` are slots plus 1: whom it fights or came from, and who last threatened it.
# `screen` is the line that last hid the player from it. What comes before `born` outlasts its end,
# after which it `was` its last kind. `lives` are how often a script has brought it back.
OBJECT = columns(
    "kind id x y z angle slope sector home_kind home_x home_y home_angle lives ended_at "
    "born ambush wounds move last_move way aims foe rival line screen range vx vy "
    "born_at woke_at moved_at way_at wounded_at launched_at aimed_at seen_at was"
)

# What is measured on recordings.
BODY = columns(
    "radius height step muzzle friction air gravity most_thrust most_up most_down slow_turn "
    "slow_tics spawn_tics jump_tics kick skill return_steps return_chance"
)
THRUST = columns("ahead left turn pitch")  # for each mode and button, in a tic
KIND = columns("group radius floats hangs fragile stride remains kept")

# What the network is told: codes, each with how many values it has; and numbers, with their scales.
CLOCK, WEAPON_CLOCK, WEAPONS, WAIT = 16, 24, 8, 48
RELOAD = 72  # tics
CAUSES, KEYS = SPECIALS * len(CAUSE), len(WEAPON_KEYS) + 1
OBJECT_CODES = {
    "kind": 2 * KINDS,
    **dict.fromkeys(("moved", "aimed", "wounded", "launched", "woke"), LIVELY * CLOCK),
    **dict.fromkeys(("wounds", "deep_wounds", "rival"), LIVELY * CLOCK),
    **dict.fromkeys(("turned", "seen", "bearing"), CLOCK),
    **{"skill": 3 * LIVELY, "heard": 3 * (CLOCK + 1), "sight": 4 * CLOCK},
    **{"move": MOVES, "last_move": MOVES, "way": 9 * 3, "facing": 2 * CLOCK},
    **{"distance": 40, "passing": 32, "line": SPECIALS, "crossing": 8, "off_axis": 16},
}
OBJECT_SCALES = {
    **{"distance": 128, "gap": 16, "above": 32, "slope": 0.5, "wounds": 100, "clearance": 16},
    **{"off_aim": 16, "angle_off": 0.05, "width": 0.05, "headroom": 8, "off_pitch": 0.5},
    **{"looks_away": 0.3, "player_crosses": 16, "player_speed": 4},
    **{"misses": 16, "misses_above": 32, "misses_others": 16, "range": 16},
    **{"rival_off": 24, "rival_far": 128, "rival_above": 32, "foe_far": 128, "foe_above": 32},
}
AIM = columns("off angle clear")  # how a shot in one tic would pass it, from -1 to 1
OBJECT_FLAGS = (
    *(f"aim_{x}{tic}" for tic in range(TICS) for x in AIM._fields),
    *("sees_player", "sees_foe", "ambush", "useful"),
    *("has_foe", "fights_rival", "is_fought", "akin", *(f"free{way}" for way in range(1, 9))),
)
LAUNCHER = 5  # the first of the weapons that fire missiles
PLAYER_CODES = {
    **dict.fromkeys(("shot", "interval", "pressed", "attacks", "switched"), WEAPONS * WEAPON_CLOCK),
    **{"fresh": KEPT * CLOCK, "hurt": CLOCK, "age": CLOCK, "ammo": 4},
    **{"ground": 32 * 8, "last_ground": 32 * 8, "used": SPECIALS, "crossed": CAUSES},
    **{"asked": WEAPONS * KEYS, "asked_at": 4 * WEAPON_CLOCK, "asked_before": 2 * KEYS},
    **{"cycled": WEAPONS * 7, "cost": WEAPONS * 3, "skill": 3},
    "reloading": WEAPONS * RELOAD,
}
PLAYER_SCALES = {
    **{"armor": 30, "wall": 128, "above": 8, "headroom": 8, "pitch": 0.5},
    **dict.fromkeys(("bullets", "shells", "rockets", "cells"), 1),
}
KEPT_FOR = (4 * LONG_AGO, 525, 263, 50)  # steps: a flag for each item and each of these
MOVER_CODES = {
    **{"cause": CAUSES, "last_cause": CAUSES, "starter": SPECIALS * 5, "stood": 5 * (WAIT + 1)},
    **{"repeated": 4, "opening": 2 * CLOCK},
}
FLOOR_TARGETS, TARGETS = 11, 16  # the rest are the ceiling's

# What the network decides.
PLAYER_EVENT = columns("goes weapon bullets shells rockets cells tic launch reach harm saved")
OBJECT_EVENT = columns("ends wound by_player dx dy ahead jumps move facing launch reach rise blame")
SHIFT = columns("target speed")  # target 0 is to stay
GOES = columns("nowhere away out")  # by a teleporter, or by the exit
FACING = columns("east northeast north northwest west southwest south southeast same player foe")
NEVER = -50.0  # a log chance. With less, exp takes a slow path
