"""Recording on generated maps. Episode n is fixed by n, so any process can make it, at any time."""

import itertools
from contextlib import closing, suppress
from pathlib import Path

import msgspec
import numpy as np
from scipy.spatial import KDTree

from neural_doom_env.data import telemetry
from neural_doom_env.data.paths import Paths
from neural_doom_env.errors import EngineCrash
from neural_doom_env.evaluation.explorer import KEYS, LOCKED, Explorer
from neural_doom_env.game.engine import Engine
from neural_doom_env.game.generator import generate
from neural_doom_env.game.generator.population import MONSTERS
from neural_doom_env.game.maps.records import Map
from neural_doom_env.game.maps.things import TYPES, new_thing
from neural_doom_env.kernels.fields import LINE
from neural_doom_env.scenario import LEVELS, RANDOM_MAPS
from neural_doom_env.worlds.mapped.layout import lay_out

SCENARIO = LEVELS[RANDOM_MAPS]
SKILL = 4  # it has every monster. Skills 2 and 3 have fewer, and the same rules
MOST_EPISODES = 500_000  # of each kind
_FIRST_TOUR, _FIRST_FIGHT, _FIRST_ERRAND = 1_000_000, 2_000_000, 2_500_000  # their maps

# What a player may find under its feet, so that each is met often: its chance, and its choices.
_Gifts = tuple[tuple[float, list[str]], ...]
_GIFTS: _Gifts = (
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
_ARMS: _Gifts = (
    (
        0.8,
        [
            *(f"{x} {ammo} {ammo}" for ammo, x in _HOARDS.items()),
            "SuperShotgun ShellBox",
            "Chainsaw",
        ],
    ),
    (0.2, [f"{ammo} " * 10 for ammo in _HOARDS]),  # as much as it can carry
    (0.7, ["BlueArmor", "Soulsphere", "Megasphere", "Megasphere", "InvulnerabilitySphere"]),
)
_ERRAND_KEYS = (
    *((), ("ATTACK",), ("USE",), ("USE",), ("MOVE_BACKWARD",)),
    *(("MOVE_FORWARD",), ("MOVE_FORWARD",), ("MOVE_FORWARD", "USE")),
)
_ARENA = 700  # of the free places, the nearest: about a room's


def episode_path(folder: Path, kind: str, number: int) -> Path:
    return folder / f"{kind}-{number:06}.npz"


def collect(folder: Path, kind: str, numbers: range) -> None:
    """Record those of a kind that are missing."""
    with closing(Engine(SCENARIO, telemetry=True, skill=SKILL)) as engine:
        for number in numbers:
            if not (path := episode_path(folder, kind, number)).exists():
                with suppress(EngineCrash):  # in about one episode of 5,000
                    EPISODES[kind](engine, number).save(path)


def _tour(engine: Engine, number: int) -> telemetry.Telemetry:
    """A map as it is generated, though the player may begin anywhere."""
    rng, level = np.random.default_rng(number), generate(_FIRST_TOUR + number)
    explorer = Explorer(SCENARIO, lay_out(level), rng.random() < 0.8, rng.random() < 0.4)
    player, steps = _erring(explorer, rng), 1050 if rng.random() < 0.1 else 300
    if is_blind := rng.random() < 0.5:
        player, steps = _blind(rng), steps // 3
    if rng.random() < (0.9 if is_blind else 0.6):
        level = _begun_elsewhere(level, explorer.paths, _GIFTS, rng)
    return telemetry.record(engine, level, number, player, steps)


def _fight(engine: Engine, number: int) -> telemetry.Telemetry:
    """Every weapon against every monster, and monsters against each other."""
    rng, level = np.random.default_rng((number, 1)), generate(_FIRST_FIGHT + number)
    explorer = Explorer(SCENARIO, lay_out(level), curious=True)
    level = _begun_elsewhere(level, explorer.paths, _ARMS, rng)
    start, kinds = level.things[0], rng.choice([*MONSTERS, "ExplosiveBarrel"], rng.integers(1, 4))
    for kind in rng.choice(kinds, rng.integers(2, 7)):
        places = _free_places(level, explorer.paths, 72)
        nearest = np.hypot(*(places - (start.x, start.y)).T).argsort()[:_ARENA]
        x, y = rng.choice(places[nearest]).tolist()
        level.things.append(new_thing(kind, x, y, rng.uniform(0, 360)))
    player = _erring(explorer, rng) if rng.random() < 0.7 else _blind(rng)
    return telemetry.record(engine, level, number, player, 150)


def _errand(engine: Engine, number: int) -> telemetry.Telemetry:
    """Before one line with a special, with any keys. A tour meets a rare one too seldom."""
    rng, level = np.random.default_rng((number, 2)), generate(_FIRST_ERRAND + number)
    specials = sorted({line.special for line in level.lines} - {0})
    weights = np.array([1 + 3 * (special in LOCKED) for special in specials])
    special = rng.choice(specials, p=weights / weights.sum())
    line = rng.choice([x for x in lay_out(level).lines if x[LINE.special] == special])
    first, last = line[: LINE.front].view(np.complex64).tolist()
    place = (first + last) / 2 - 1j * (last - first) / abs(last - first) * rng.uniform(25, 44)
    angle = float(np.angle(1j * (last - first), deg=True)) + rng.normal(0, 15)
    keys = [x for x in KEYS if rng.random() < 0.25]
    others = [
        x for x in level.things if x.type != TYPES["Player"] and abs(complex(x.x, x.y) - place) > 50
    ]
    level.things[:] = [
        new_thing(x, place.real, place.imag, angle) for x in ("Player", *keys)
    ] + others
    actions = rng.choice([SCENARIO.action(*x) for x in _ERRAND_KEYS], 60)
    loop = iter(actions.repeat(np.exp(rng.uniform(0, 2.6, len(actions))).astype(int)).tolist())
    return telemetry.record(engine, level, number, lambda _: next(loop), len(actions))


EPISODES = {"tour": _tour, "fight": _fight, "errand": _errand}


def _free_places(level: Map, paths: Paths, gap: float) -> np.ndarray:
    is_tall = np.array([x.heightceiling - x.heightfloor > 64 for x in level.sectors])
    places = paths.places[(paths.cost == 1) & is_tall[paths.sector]]
    gaps = KDTree([(x.x, x.y) for x in level.things]).query(places, p=np.inf)[0]
    return places[gaps > gap]


def _begun_elsewhere(level: Map, paths: Paths, gifts: _Gifts, rng: np.random.Generator) -> Map:
    level = msgspec.structs.replace(
        level, things=[x for x in level.things if x.type != TYPES["Player"]]
    )
    x, y = rng.choice(_free_places(level, paths, 56)).tolist()
    chosen = [rng.choice(names).split() for chance, names in gifts if rng.random() < chance]
    level.things[:0] = [
        new_thing(kind, x, y, rng.uniform(0, 360)) for kind in ["Player", *itertools.chain(*chosen)]
    ]
    return level


def _blind(rng: np.random.Generator) -> telemetry.Player:
    """A loop of a few actions or of many, each held for a while."""
    actions = rng.integers(len(SCENARIO.actions), size=rng.choice([2, 3, 5, 50]))
    holds = np.exp(rng.uniform(0, rng.uniform(0.7, 3.2), len(actions))).astype(int)
    loop = itertools.cycle(actions.repeat(holds).tolist())
    return lambda _: next(loop)


def _erring(player: telemetry.Player, rng: np.random.Generator) -> telemetry.Player:
    """Now and then it holds any keys, or waits."""
    held, chance = list[int](), rng.choice([0, 0.01, 0.04])

    def act(sight: telemetry.Sight) -> int:
        if not held and rng.random() < chance:
            action = int(rng.integers(len(SCENARIO.actions)))
            held.extend([action] * rng.integers(1, 8) if rng.random() < 0.9 else [0] * 40)
        return held.pop() if held else player(sight)

    return act
