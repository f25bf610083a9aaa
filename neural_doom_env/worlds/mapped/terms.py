"""What a scenario asks of the base: its rewards, its ammo and its start. All else is refused."""

from collections.abc import Iterable
from typing import NamedTuple

from neural_doom_env.buttons import buttons_of
from neural_doom_env.errors import UserError
from neural_doom_env.kernels.fields import BUTTONS, VARIABLES
from neural_doom_env.scenario import Scenario
from neural_doom_env.worlds.mapped.screen import Shows

# The game variables that need no script: the counters, the ammo in hand, and the player's pose.
BASE_VARIABLES: tuple[str, ...] = (
    *VARIABLES,
    "SELECTED_WEAPON_AMMO",
    "POSITION_X",
    "POSITION_Y",
    "POSITION_Z",
)
BASE_VARIABLES += ("ANGLE", "VELOCITY_X", "VELOCITY_Y", "VELOCITY_Z", "PITCH")

_LATEST_START = 16  # in tics. Monsters lose these few, and the player's clocks do not
_READ = {"killreward", "deathreward", "deathpenalty", "mapexitreward", "livingreward"}
_READ |= {"doommap", "doomskill", "episodestarttime"}
_UNDRAWN = {"renderminimalhud": "render_minimal_hud", "rendercrosshair": "render_crosshair"}
_DRAWN = ("renderweapon", "renderscreenflashes", "rendereffectssprites", "rendercorpses")


class Terms(NamedTuple):
    kill_reward: float
    death_reward: float
    exit_reward: float
    tic_reward: float
    last_step: int  # by the scenario's own timeout,
    spare_tics: int  # which cuts that step short by so many
    most_steps: int
    ammo: int  # the counter that is shown, or 0 for that of the weapon in hand
    late_tics: int  # by which an episode starts after its map
    skill: int


def shows_of(scenario: Scenario) -> Shows:
    """Its `render_…` settings. A config has ViZDoom's defaults."""
    given = {
        key: x in ("true", "1") for key, x in scenario.settings or () if key.startswith("render")
    }
    bar = scenario.has_bar
    if lacks := [x for key, x in _UNDRAWN.items() if given.get(key) and (bar or "hud" not in key)]:
        raise UserError(
            f"{scenario.name} has what the base has not learned to draw: set "
            f"{' and '.join(lacks)} to false"
        )
    return Shows(bar, *(given.get(key, True) for key in _DRAWN))


def learned_settings(settings: Iterable[tuple[str, str]] | None) -> dict[str, str]:
    """Those that only a script can follow, since it was recorded with them; and the map."""
    own = {key: x for key, x in settings or () if key not in _READ and not key.startswith("render")}
    return own | {"doommap": dict(settings or ()).get("doommap", "map01")}


def terms_of(scenario: Scenario, most_steps: int | None = None, has_script: bool = False) -> Terms:
    settings, ammo = dict(scenario.settings or ()), scenario.counter_variables[0]

    def number(key: str, usual: float = 0) -> float:
        return float(settings.get(key, usual))

    lacks = [x for x in buttons_of(scenario.actions) if x not in BUTTONS]
    lacks += [ammo] * (ammo not in (*VARIABLES, "SELECTED_WEAPON_AMMO"))
    lacks += [key for key in settings if key == "buttonmaxvalue"]
    if lacks:
        raise UserError(f"{scenario.name} has what the base has not learned: {', '.join(lacks)}")
    lacks += [key for key in learned_settings(scenario.settings) if key != "doommap"]
    lacks += [f"a start after tic {_LATEST_START}"] * (number("episodestarttime") > _LATEST_START)
    if lacks and not has_script:
        raise UserError(
            f"{scenario.name} has what the base has not learned: {', '.join(lacks)}. Learn it as "
            "a script, with `neural-doom train --scenario` and its config"
        )
    return Terms(
        number("killreward", scenario.kill_reward),
        number("deathreward", scenario.death_reward) - number("deathpenalty"),
        number("mapexitreward"),
        scenario.living_reward,
        scenario.max_steps or 0,
        scenario.spare_tics,
        most_steps or 2**62,
        VARIABLES.index(ammo) if ammo in VARIABLES else 0,
        max(int(number("episodestarttime")) - 1, 0),
        int(number("doomskill", 3)),
    )
