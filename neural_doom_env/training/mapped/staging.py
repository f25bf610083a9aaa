"""Changes to a map before it is recorded, so that what is rare in play is met often."""

import itertools
from typing import Any

import numpy as np
from msgspec.structs import replace
from scipy.spatial import KDTree

from neural_doom_env.data.paths import Paths
from neural_doom_env.game.generator.population import MONSTERS
from neural_doom_env.game.maps import specials
from neural_doom_env.game.maps.crop import cropped
from neural_doom_env.game.maps.records import Map, Thing
from neural_doom_env.game.maps.things import DECORATIONS, NAMES, TYPES, new_thing

# What a player may find under its feet: a chance, and the choices.
Gifts = tuple[tuple[float, list[str]], ...]

_KINDS = list(TYPES)
_UNLEARNED = _KINDS[_KINDS.index("Archvile") : _KINDS.index("Chainsaw")]
HARMFUL = (4, 5, 7, 16, 18, 19)  # sectors' specials
_HARMLESS = (0, 1, 2, 3, 8, 9, 12, 13, 17)
_REACH = 900  # of the part of a level that one episode needs
_NEAR = 700  # of the free places: about a room's
_NEW_TAG = 999


def part_of(level: Map, rng: np.random.Generator) -> tuple[Map, Thing]:
    """Around one of its things, with nothing that the base is not to learn -> it, and the thing."""
    centres = [x for x in level.things if x.single and NAMES.get(x.type) not in DECORATIONS]
    centre = centres[rng.integers(len(centres))]
    part, things = cropped(level, centre.x, centre.y, _REACH), []
    for thing in part.things:
        if (kind := NAMES.get(thing.type, "Player")) not in ("Player", "BFG9000"):
            kind = rng.choice(list(MONSTERS)) if kind in _UNLEARNED else kind
            things.append(replace(thing, type=TYPES[kind]))
    lines = [replace(x, special=x.special * (x.special in specials.KNOWN)) for x in part.lines]
    known = (*HARMFUL, *_HARMLESS)
    sectors = [replace(x, special=x.special * (x.special in known)) for x in part.sectors]
    return replace(part, lines=lines, sectors=sectors, things=things), centre


def free_places(level: Map, paths: Paths, gap: float) -> np.ndarray:
    is_tall = np.array([x.heightceiling - x.heightfloor > 64 for x in level.sectors])
    places = paths.places[(paths.cost == 1) & is_tall[paths.sector]]
    gaps = KDTree([(x.x, x.y) for x in level.things] or [(1e6, 0)]).query(places, p=np.inf)[0]
    return places[gaps > gap]


def near(places: np.ndarray, thing: Thing, count: int = _NEAR) -> np.ndarray:
    return places[np.hypot(*(places - (thing.x, thing.y)).T).argsort()[:count]]


def draw(gifts: Gifts, rng: np.random.Generator) -> list[str]:
    """The player, and then what it finds."""
    chosen = [rng.choice(names).split() for chance, names in gifts if rng.random() < chance]
    return ["Player", *itertools.chain(*chosen)]


def enlarged(level: Map, factor: float) -> Map:
    def moved(own: list[Any]) -> list[Any]:
        return [replace(x, x=round(x.x * factor), y=round(x.y * factor)) for x in own]

    return replace(level, vertices=moved(level.vertices), things=moved(level.things))


def begun_elsewhere(
    level: Map, paths: Paths, gifts: Gifts, rng: np.random.Generator, around: Thing | None = None
) -> Map:
    """The player is its first thing."""
    level = replace(level, things=[x for x in level.things if x.type != TYPES["Player"]])
    places = free_places(level, paths, 56)
    x, y = rng.choice(near(places, around, _NEAR // 4) if around else places).tolist()
    level.things[:0] = [new_thing(kind, x, y, rng.uniform(0, 360)) for kind in draw(gifts, rng)]
    return level


def add_near(level: Map, paths: Paths, kinds: np.ndarray, rng: np.random.Generator) -> None:
    for kind in kinds:
        x, y = rng.choice(near(free_places(level, paths, 72), level.things[0])).tolist()
        level.things.append(new_thing(kind, x, y, rng.uniform(0, 360)))


def add_traps(level: Map, paths: Paths, rng: np.random.Generator) -> None:
    """Plain lines become teleporters, which lead near the player."""
    add_near(level, paths, np.array(["TeleportDest"]), rng)
    sector = level.sector_at(level.things[-1].x, level.things[-1].y) or 0
    level.sectors[sector] = replace(level.sectors[sector], id=_NEW_TAG)
    for number, line in enumerate(level.lines):
        if line.sideback >= 0 and not line.special and rng.random() < 0.5:
            special = int(rng.choice([*sorted(specials.TELEPORTS), 126]))
            level.lines[number] = replace(line, special=special, arg0=_NEW_TAG, id=_NEW_TAG)


def add_harm(level: Map, rng: np.random.Generator) -> None:
    for number, sector in enumerate(level.sectors):
        if sector.special in HARMFUL or rng.random() < 0.05:
            level.sectors[number] = replace(sector, special=int(rng.choice(HARMFUL)))


def add_low_ceilings(level: Map, rng: np.random.Generator) -> None:
    """Of about the player's height, over floors that are level with another's."""
    start = level.sector_at(level.things[0].x, level.things[0].y)
    for number, sector in enumerate(level.sectors):
        if number != start and rng.random() < 0.4:
            ceiling = sector.heightfloor + int(rng.integers(48, 64))
            level.sectors[number] = replace(sector, heightceiling=ceiling)


def give_special(level: Map, special: int, rng: np.random.Generator) -> bool:
    """To the lines of one tag, if there are such as it needs. Their door may begin open."""

    def fits(own: int) -> bool:
        return all((own in x) == (special in x) for x in (specials.CROSSED, specials.TELEPORTS))

    tags = sorted({x.arg0 for x in level.lines if x.arg0 and fits(x.special)})
    if not tags:
        return False
    tag = rng.choice(tags)
    for number, line in enumerate(level.lines):
        if line.arg0 == tag:
            level.lines[number] = replace(line, special=special * fits(line.special))
    for number, sector in enumerate(level.sectors):
        if sector.id == tag and sector.heightceiling == sector.heightfloor and rng.random() < 0.6:
            level.sectors[number] = replace(sector, heightceiling=sector.heightfloor + 68)
    return True
