"""The episodes that a base learns from. Each is fixed by its kind and number, so any process can
make it, at any time."""

from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from neural_doom_env.data import telemetry
from neural_doom_env.data.paths import Paths
from neural_doom_env.errors import EngineCrash
from neural_doom_env.evaluation.explorer import KEYS, LOCKED, Explorer
from neural_doom_env.game.engine import Engine
from neural_doom_env.game.generator import generate, generate_room
from neural_doom_env.game.generator.population import MONSTERS
from neural_doom_env.game.maps import freedoom, specials
from neural_doom_env.game.maps.records import Map
from neural_doom_env.game.maps.things import DECORATIONS, NAMES, TYPES, new_thing
from neural_doom_env.kernels.fields import BUTTONS, LINE
from neural_doom_env.training.mapped import hands, staging
from neural_doom_env.training.mapped.hands import SCENARIO
from neural_doom_env.worlds.mapped.layout import lay_out

# How many of each kind the shipped base learned from. There are maps for MOST_SCALE times as many.
COUNTS = {
    **{"stroll": 160, "bump": 180, "tour": 4000, "visit": 1300, "fight": 2000, "brawl": 1600},
    **{"errand": 3000, "chore": 2200, "volley": 2400, "vigil": 800},
}
MOST_SCALE, _MAPS = 40, 100_000
_FIRST_MAPS = {
    **{
        "tour": 1_000_000,
        "brawl": 1_200_000,
        "chore": 1_400_000,
        "bump": 1_600_000,
        "stroll": 1_800_000,
    },
    **{"fight": 2_000_000, "volley": 2_200_000, "errand": 2_500_000, "vigil": 2_700_000},
}

_GIFTS: staging.Gifts = (
    (0.2, ["Shotgun ShellBox", "SuperShotgun ShellBox", "Chaingun ClipBox"]),
    (0.2, ["RocketLauncher RocketBox", "PlasmaRifle CellPack", "Chainsaw", "Berserk"]),
    (0.4, ["GreenArmor", "BlueArmor", "Soulsphere", "Megasphere", "Backpack"]),
    (0.1, ["InvulnerabilitySphere", "BlurSphere", "RadSuit"]),
    *((0.3, [f"{x}Card", f"{x}Skull"]) for x in ("Blue", "Yellow", "Red")),
)
_HOARDS = {
    "ClipBox": "Chaingun",
    "ShellBox": "Shotgun",
    "RocketBox": "RocketLauncher",
    "CellPack": "PlasmaRifle",
}
_WEAPONS = [f"{x} {ammo} {ammo}" for ammo, x in _HOARDS.items()]
_WEAPONS += ["SuperShotgun ShellBox", "Chainsaw"]
_ARMS: staging.Gifts = (
    (0.8, _WEAPONS),
    (0.2, [f"{ammo} " * 10 for ammo in _HOARDS]),  # as much as it can carry
    (0.7, ["BlueArmor", "Soulsphere", "Megasphere", "Megasphere", "InvulnerabilitySphere"]),
)
_ARSENAL: staging.Gifts = (*[(0.4, _WEAPONS)] * 4, _ARMS[-1])
_SIDEARMS: staging.Gifts = ((0.4, _WEAPONS), _ARMS[-1])
_SUPPLIES = ["Medikit", "Stimpack", "HealthBonus", "ArmorBonus", "Clip", "Shell"]
_COMMON = ["DoomImp", "Demon", "MarineChainsaw"] * 3
_SPECIALS = sorted(specials.KNOWN - specials.MANUAL - specials.STAIRS - {0})


class Plan(NamedTuple):
    level: Map
    player: telemetry.Player
    steps: int
    skill: int = 4  # it has every monster. Skills 2 and 3 have fewer, and the same rules
    hands: telemetry.Hands = np.asarray


def episode_path(folder: Path, kind: str, number: int) -> Path:
    return folder / f"{kind}-{number:06}.npz"


def collect(folder: Path, kind: str, numbers: range) -> None:
    """Record those of a kind that are missing."""
    with ExitStack() as stack:
        engines = dict[int, Engine]()  # an engine keeps its skill
        for number in numbers:
            if not (path := episode_path(folder, kind, number)).exists():
                level, player, steps, skill, own_hands = PLANS[kind](number)
                if skill not in engines:
                    engine = Engine(SCENARIO, skill=skill, sectors=True, buttons=BUTTONS)
                    engines[skill] = stack.enter_context(closing(engine))
                with suppress(EngineCrash):  # in about one episode of 5,000
                    telemetry.record(engines[skill], level, number, player, steps, own_hands).save(
                        path
                    )


def _tour(number: int) -> Plan:
    """A map as it is generated, though the player may begin anywhere."""
    rng, level = np.random.default_rng(number), generate(_FIRST_MAPS["tour"] + number)
    explorer = Explorer(SCENARIO, lay_out(level), rng.random() < 0.8, rng.random() < 0.4)
    player, steps = hands.erring(explorer, rng), 1050 if rng.random() < 0.1 else 300
    if is_blind := rng.random() < 0.5:
        player, steps = hands.blind(rng), steps // 3
    if rng.random() < (0.9 if is_blind else 0.6):
        level = staging.begun_elsewhere(level, explorer.paths, _GIFTS, rng)
    return Plan(level, player, steps)


def _fight(number: int) -> Plan:
    """Every weapon against every monster, and monsters against each other."""
    rng, level = np.random.default_rng((number, 1)), generate(_FIRST_MAPS["fight"] + number)
    explorer = Explorer(SCENARIO, lay_out(level), curious=True)
    level = staging.begun_elsewhere(level, explorer.paths, _ARMS, rng)
    kinds = rng.choice([*MONSTERS, "ExplosiveBarrel"], rng.integers(1, 4))
    staging.add_near(level, explorer.paths, rng.choice(kinds, rng.integers(2, 7)), rng)
    return Plan(level, hands.erring(explorer, rng) if rng.random() < 0.7 else hands.blind(rng), 150)


def _brawl(number: int) -> Plan:
    """A fight at any skill and with all buttons, among marines, decorations and teleporters."""
    rng, level = np.random.default_rng((number, 3)), generate(_FIRST_MAPS["brawl"] + number)
    explorer = Explorer(SCENARIO, lay_out(level), curious=True)
    level = staging.begun_elsewhere(level, explorer.paths, _ARSENAL, rng)
    kinds = rng.choice([*MONSTERS, "Demon", *["MarineChainsaw"] * 3], rng.integers(1, 4))
    kinds = np.r_[rng.choice(kinds, rng.integers(1, 7)), rng.choice(DECORATIONS, 3)]
    staging.add_near(level, explorer.paths, kinds, rng)
    staging.add_harm(level, rng)
    if rng.random() < 0.25:
        staging.add_traps(level, explorer.paths, rng)
    player = hands.erring(explorer, rng) if rng.random() < 0.65 else hands.blind(rng)
    skill, steps = int(rng.choice([1, 3, 5, 5])), 400 if rng.random() < 0.1 else 130
    return Plan(level, player, steps, skill, hands.nimble(rng))


def _volley(number: int) -> Plan:
    """Blind fire across a wide room. The explorer fires only at what it is turning to face, so by
    its shots alone, any monster near the line of fire would seem to be hit. Supplies lie within
    reach, which a player who stands still does not take."""
    rng, level = np.random.default_rng((number, 8)), generate_room(_FIRST_MAPS["volley"] + number)
    level = staging.enlarged(level, rng.uniform(1, 3.5))
    player, kinds = level.things[0], rng.choice([*MONSTERS, *_COMMON], rng.integers(1, 4))
    places = [x for x in level.things if NAMES[x.type] in MONSTERS]
    around = rng.integers(-48, 49, (rng.integers(3), 2)) + np.array([player.x, player.y])
    level.things[:] = [
        *(new_thing(x, player.x, player.y, player.angle) for x in staging.draw(_SIDEARMS, rng)),
        *(replace(x, type=TYPES[rng.choice(kinds)]) for x in places),
        *(new_thing(rng.choice(_SUPPLIES), x, y, 0) for x, y in around.tolist()),
    ]
    return Plan(level, hands.sweeping(rng), 130, int(rng.choice([3, 3, 5])))


def _vigil(number: int) -> Plan:
    """In one place for long: until its ammo is spent and the monsters have come round the corners,
    or on a floor that harms."""
    rng, level = np.random.default_rng((number, 9)), generate(_FIRST_MAPS["vigil"] + number)
    if rng.random() < 0.6:
        level = staging.begun_elsewhere(level, Paths(lay_out(level)), (), rng)
    if rng.random() < 0.7:
        return Plan(level, hands.sweeping(rng), 300, 3)
    start = next(x for x in level.things if x.type == TYPES["Player"])
    own = level.sector_at(start.x, start.y) or 0
    level.sectors[own] = replace(level.sectors[own], special=int(rng.choice(staging.HARMFUL)))
    return Plan(level, hands.sweeping(rng), 100, int(rng.choice([1, 1, 3, 5])))


def _visit(number: int) -> Plan:
    """A part of one of Freedoom's levels. They are tighter and more crowded than generated ones."""
    rng = np.random.default_rng((number, 4))
    while True:
        name = rng.choice(freedoom.TRAINING)
        level, centre = staging.part_of(freedoom.read(name), rng)
        explorer = Explorer(SCENARIO, lay_out(level), curious=rng.random() < 0.7)
        if len(staging.free_places(level, explorer.paths, 56)):
            break
    level = staging.begun_elsewhere(level, explorer.paths, (*_GIFTS, _ARMS[-1]), rng, centre)
    player = hands.erring(explorer, rng) if rng.random() < 0.55 else hands.blind(rng)
    plan = Plan(level, player, 200, int(rng.choice([1, 2, 3, 3, 3, 3, 5])))
    return plan._replace(hands=hands.nimble(rng)) if rng.random() < 0.3 else plan


def _errand(number: int) -> Plan:
    """Before one line with a special, with any keys. A tour meets a rare one too seldom."""
    rng, level = np.random.default_rng((number, 2)), generate(_FIRST_MAPS["errand"] + number)
    own = sorted({line.special for line in level.lines} - {0})
    weights = np.array([1 + 3 * (special in LOCKED) for special in own])
    return _before(rng.choice(own, p=weights / weights.sum()), level, rng)


def _chore(number: int) -> Plan:
    """An errand to each special in turn, whether or not the generator uses it."""
    rng, special = np.random.default_rng((number, 5)), _SPECIALS[number % len(_SPECIALS)]
    level = generate(_FIRST_MAPS["chore"] + number)
    while not staging.give_special(level, special, rng):
        level = generate(_FIRST_MAPS["chore"] + int(rng.integers(_MAPS)))
    return _before(special, level, rng)._replace(steps=80)


def _before(special: int, level: Map, rng: np.random.Generator) -> Plan:
    line = rng.choice([x for x in lay_out(level).lines if x[LINE.special] == special])
    first, last = line[: LINE.front].view(np.complex64).tolist()
    place = (first + last) / 2 - 1j * (last - first) / abs(last - first) * rng.uniform(25, 44)
    angle = float(np.angle(1j * (last - first), deg=True)) + rng.normal(0, 15)
    keys = [x for x in KEYS if rng.random() < 0.25]
    others = (x for x in level.things if x.type != TYPES["Player"])
    level.things[:] = [
        *(new_thing(x, place.real, place.imag, angle) for x in ("Player", *keys)),
        *(x for x in others if abs(complex(x.x, x.y) - place) > 50),
    ]
    return Plan(level, hands.fumbling(rng), 60)


def _stroll(number: int) -> Plan:
    """With no monsters, to measure the player's body and what each button does."""
    rng, level = np.random.default_rng((number, 6)), generate(_FIRST_MAPS["stroll"] + number)
    level.things[:] = [x for x in level.things if NAMES[x.type] not in MONSTERS]
    if number % 2:
        return Plan(level, lambda _: 0, 300, hands=hands.one_by_one(rng))
    explorer = Explorer(SCENARIO, lay_out(level), curious=True)
    staging.add_low_ceilings(level, rng)
    return Plan(level, hands.erring(explorer, rng), 160)


def _bump(number: int) -> Plan:
    """Straight at each decoration in turn, to see how near it lets the player come."""
    rng, level = np.random.default_rng((number, 7)), generate(_FIRST_MAPS["bump"] + number)
    start = next(x for x in level.things if x.type == TYPES["Player"])
    room = level.sector_at(start.x, start.y) or 0
    own = level.sectors[room]
    level.sectors[room] = replace(own, heightceiling=own.heightfloor + 72)  # some kinds hang
    ways = (start.x + 1j * start.y + 80 * 1j**turns for turns in rng.permutation(4).tolist())
    place = max(ways, key=lambda x: level.sector_at(x.real, x.imag) == room)
    angle = float(np.angle(place - complex(start.x, start.y), deg=True))
    kind = DECORATIONS[number % len(DECORATIONS)]
    level.things[:] = [
        replace(start, angle=round(angle) % 360),
        new_thing(kind, place.real, place.imag, 0),
    ]
    return Plan(level, lambda _: SCENARIO.action("MOVE_FORWARD"), 16)


PLANS = {
    **{"stroll": _stroll, "tour": _tour, "visit": _visit, "fight": _fight, "brawl": _brawl},
    **{"errand": _errand, "chore": _chore, "bump": _bump, "volley": _volley, "vigil": _vigil},
}
