"""Where a body fits: between the walls, and among the others."""

from typing import Any

from neural_doom_env.kernels.cache import inner, whole
from neural_doom_env.kernels.fields import BODY, FAR, KIND, LINE, OBJECT, PLAYER
from neural_doom_env.kernels.geometry import Ground, room_at, screen_between

PLAYER_SLOT, NOBODY = -1, -2
_NEAR = 256  # two bodies that begin a step farther apart cannot meet in it

# One game's (objects, player), the world's (kinds, body), and the game's solids.
Crowd = tuple[Any, Any, Any, Any, Any]


@inner
def box_gap(x: float, y: float) -> float:
    return max(abs(x), abs(y))


@inner
def kind_of(crowd: Crowd, slot: int) -> int:
    return whole(crowd[0][slot, OBJECT.kind])


@inner
def trait(crowd: Crowd, slot: int, column: int) -> float:
    """Of its KIND."""
    return crowd[2][kind_of(crowd, slot), column]


@inner
def radius_of(crowd: Crowd, slot: int) -> float:
    """0 for what blocks nothing."""
    return crowd[3][BODY.radius] if slot == PLAYER_SLOT else trait(crowd, slot, KIND.radius)


@inner
def place_of(crowd: Crowd, slot: int) -> tuple[float, float, float]:
    objects, player = crowd[:2]
    if slot == PLAYER_SLOT:
        return player[PLAYER.x], player[PLAYER.y], player[PLAYER.z]
    return objects[slot, OBJECT.x], objects[slot, OBJECT.y], objects[slot, OBJECT.z]


@inner
def blocks(crowd: Crowd, other: int, slot: int, dx: float, dy: float) -> bool:
    """Whether `other` is in the way of a move. Two that overlap may part."""
    (x, y, z), (other_x, other_y, other_z) = place_of(crowd, slot), place_of(crowd, other)
    gap = box_gap(x + dx - other_x, y + dy - other_y)
    return (
        gap < radius_of(crowd, slot) + radius_of(crowd, other)
        and radius_of(crowd, other) > 0
        and gap <= box_gap(x - other_x, y - other_y)
        and abs(z - other_z) < crowd[3][BODY.height]
    )


@inner
def list_solids(crowd: Crowd) -> None:
    """Their x, y and slot, close together in memory: every move is tested against them all."""
    (objects, player), solids, count = crowd[:2], crowd[4], 0
    for slot in range(len(objects)):
        if radius_of(crowd, slot) > 0:
            solids[count, 0], solids[count, 1], _ = place_of(crowd, slot)
            solids[count, 2] = slot
            count += 1
    player[PLAYER.solids] = count


@inner
def solid_near(crowd: Crowd, place: int, x: float, y: float) -> int:
    """The slot at a place in that list, or NOBODY if it is far off. The player comes before all."""
    solids = crowd[4]
    if place == PLAYER_SLOT:
        return PLAYER_SLOT
    is_near = box_gap(solids[place, 0] - x, solids[place, 1] - y) < _NEAR
    return whole(solids[place, 2]) if is_near else NOBODY


@inner
def is_crowded(crowd: Crowd, slot: int, dx: float, dy: float) -> bool:
    x, y, _ = place_of(crowd, slot)
    for place in range(PLAYER_SLOT, whole(crowd[1][PLAYER.solids])):
        other = solid_near(crowd, place, x, y)
        if other != NOBODY and other != slot and blocks(crowd, other, slot, dx, dy):
            return True
    return False


@inner
def sees_player(ground: Ground, crowd: Crowd, slot: int) -> bool:
    own, eye, player = crowd[0][slot], place_of(crowd, slot), place_of(crowd, PLAYER_SLOT)
    screen = screen_between(ground, crowd[3][BODY.height], eye, player, whole(own[OBJECT.screen]))
    own[OBJECT.screen] = max(screen, 0)
    return screen < 0


@inner
def floats(crowd: Crowd, slot: int) -> bool:
    return slot != PLAYER_SLOT and trait(crowd, slot, KIND.floats) > 0


@inner
def footing(ground: Ground, crowd: Crowd, slot: int, dx: float, dy: float) -> tuple[float, int]:
    """The floor after a move, or FAR if the map forbids it; and a line there with a special.

    Only the player steps off a ledge.
    """
    (x, y, z), body = place_of(crowd, slot), crowd[3]
    fence = LINE.stops_all if slot == PLAYER_SLOT else LINE.stops_monsters
    floor, ceiling, lowest, line = room_at(ground, x + dx, y + dy, radius_of(crowd, slot), fence)
    if floats(crowd, slot):
        z, lowest = min(z, ceiling - body[BODY.height]), floor
    fits = ceiling - max(floor, z) >= body[BODY.height] and floor - z <= body[BODY.step]
    keeps_off = slot != PLAYER_SLOT and floor - lowest > body[BODY.step]
    return floor if fits and not keeps_off else FAR, line
