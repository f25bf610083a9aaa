"""What a scenario asks of the base: its rewards, its ammo and its start. All else is refused."""

from typing import NamedTuple

from neural_doom_env.buttons import buttons_of
from neural_doom_env.errors import UserError
from neural_doom_env.kernels.fields import BUTTONS, VARIABLES
from neural_doom_env.scenario import Scenario

_LATEST_START = 16  # in tics. Monsters lose these few, and the player's clocks do not
_READ = {"killreward", "deathreward", "deathpenalty", "mapexitreward", "livingreward"}
_READ |= {"doommap", "doomskill", "episodestarttime"}


class Terms(NamedTuple):
    kill_reward: float
    death_reward: float
    exit_reward: float
    tic_reward: float
    ammo: int | None  # the counter that is shown, or None for that of the weapon in hand
    late_tics: int  # by which an episode starts after its map
    skill: int


def terms_of(scenario: Scenario) -> Terms:
    settings, ammo = dict(scenario.settings or ()), scenario.counter_variables[0]

    def number(key: str, usual: float = 0) -> float:
        return float(settings.get(key, usual))

    lacks = [x for x in buttons_of(scenario.actions) if x not in BUTTONS]
    lacks += [key for key in settings if key not in _READ and not key.startswith("render")]
    lacks += [ammo] * (ammo not in (*VARIABLES, "SELECTED_WEAPON_AMMO"))
    lacks += [f"a start after tic {_LATEST_START}"] * (number("episodestarttime") > _LATEST_START)
    if lacks:
        raise UserError(f"{scenario.name} has what the base has not learned: {', '.join(lacks)}")
    return Terms(
        number("killreward", scenario.kill_reward),
        number("deathreward", scenario.death_reward) - number("deathpenalty"),
        number("mapexitreward"),
        scenario.living_reward,
        VARIABLES.index(ammo) if ammo in VARIABLES else None,
        max(int(number("episodestarttime")) - 1, 0),
        int(number("doomskill", 3)),
    )
