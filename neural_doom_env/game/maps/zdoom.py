"""ZDoom's specials, which take arguments and flags, as the Doom specials that do just the same."""

from msgspec.structs import replace

from neural_doom_env.game.maps.records import Line, Map
from neural_doom_env.game.maps.things import TYPES

_Table = dict[tuple[int, ...], tuple[int, ...]]
_TELEPORT, _EXITS, _SECRET = 70, (243, 244), 1024

# By ZDoom's number and its arguments after the tag: Doom's numbers for a line that is crossed
# once, crossed again and again, used once, and used again and again. 0 is none.
_TAGGED: _Table = {
    (10, 16): (3, 75, 50, 42),  # Door_Close
    (10, 64): (110, 107, 113, 116),
    (11, 16): (2, 86, 103, 61),  # Door_Open
    (11, 64): (109, 106, 112, 115),
    (12, 16, 150): (4, 90, 29, 63),  # Door_Raise
    (12, 64, 150): (108, 105, 111, 114),
    (21, 8): (38, 82, 23, 60),  # Floor_LowerToLowest
    (23, 8, 24): (58, 92, 0, 0),  # Floor_RaiseByValue
    (25, 8): (119, 128, 18, 69),  # Floor_RaiseToNearest
    (25, 32): (130, 129, 131, 132),
    (206, 32, 105): (10, 88, 21, 62),  # Plat_DownWaitUpStayLip
    (206, 64, 105): (121, 120, 122, 123),
    (217, 2, 8): (8, 0, 7, 0),  # Stairs_BuildUpDoom
    (217, 32, 16): (100, 0, 127, 0),
    (238, 8): (5, 91, 101, 64),  # Floor_RaiseToLowestCeiling
    (242, 8, 128): (19, 83, 102, 45),  # Floor_LowerToHighest
    (242, 32, 136): (36, 98, 71, 70),
    (_TELEPORT,): (39, 97, 0, 0),
    **{(special,): (52, 52, 11, 11) for special in _EXITS},
}
# The same, for the door behind a line with no tag.
_MANUAL: _Table = {
    **{(11, 16): (0, 0, 31, 31), (11, 64): (0, 0, 118, 118)},
    **{(12, 16, 150): (0, 0, 0, 1), (12, 64, 150): (0, 0, 0, 117)},
    **{(13, 16, 150, lock): (0, 0, 0, x) for lock, x in ((129, 28), (130, 26), (131, 27))},
    **{(13, 16, 0, lock): (0, 0, x, x) for lock, x in ((129, 33), (130, 32), (131, 34))},
}
_SECTORS = {0: 0, 65: 1, 66: 2, 67: 3, 68: 4, 69: 5, 71: 7, 72: 8, 76: 12, 77: 13, 80: 16}
_SECTORS |= {81: 17, 82: 18, 83: 19}
_MONSTERS_TOO = {1, 4, 10, 39, 88, 97}


def with_dooms_specials(level: Map) -> Map:
    """One that Doom has no match for becomes none, and is named among what is `unread`."""
    if level.namespace == "doom":
        return level
    unread, lines, sectors = set(level.unread), list(level.lines), []
    for sector in level.sectors:
        if (special := _SECTORS.get(sector.special & ~_SECRET)) is None:
            unread.add(f"sector special {sector.special}")
        sectors.append(replace(sector, special=special or 0))
    pads = [x for x in level.things if x.type == TYPES["TeleportDest"]]
    for number, line in enumerate(level.lines):
        if not line.special:
            continue
        tag, rest = line.arg0, [line.arg1, line.arg2, line.arg3, line.arg4]
        if line.special == _TELEPORT:  # it names a pad, the pad's sector, or both
            places = (level.sector_at(x.x, x.y) for x in pads if x.id == line.arg0)
            own = [x for x in places if x is not None and line.arg1 in (0, level.sectors[x].id)]
            tag, rest[0] = 0 if line.arg0 else line.arg1, 0
            if line.arg0 and len(own) == 1:
                tag = sectors[own[0]].id or -1 - own[0]
                sectors[own[0]] = replace(sectors[own[0]], id=tag)
        if not (special := _match(line, tag, rest)):
            given = f"{line.arg0}, {line.arg1}, {line.arg2}, {line.arg3}, {line.arg4}"
            unread.add(f"line special {line.special} ({given}) with its flags")
        lines[number] = replace(line, special=special, arg0=tag * (line.special not in _EXITS))
    return replace(level, namespace="doom", lines=lines, sectors=sectors, unread=frozenset(unread))


def _match(line: Line, tag: int, rest: list[int]) -> int:
    while rest and not rest[-1]:
        rest.pop()
    table = _TAGGED if tag or line.special in _EXITS else _MANUAL
    if line.playercross == line.playeruse or line.playerpush or line.impact:
        return 0
    special = table.get((line.special, *rest), (0,) * 4)[2 * line.playeruse + line.repeatspecial]
    is_monsters = line.monsteruse if line.playeruse else line.monstercross
    if special in _MONSTERS_TOO and not is_monsters:
        return {1: 63, 88: 0}.get(special, 0)
    return special * (special in _MONSTERS_TOO or not is_monsters)
