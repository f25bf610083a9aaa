"""Generated maps: they are sound, they never change, and real Doom lets a player through."""

import functools
import hashlib
import re
from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from neural_doom_env.evaluation.across_maps import PLAYERS, Venue, play_real, without_monsters
from neural_doom_env.game.generator import generate
from neural_doom_env.game.maps import source
from neural_doom_env.game.maps.things import NAMES
from neural_doom_env.game.wad import bundled_folder, read_directory, read_lumps


@functools.cache
def many():
    return [generate(seed) for seed in range(150)]


def test_a_numbers_map_never_changes():
    levels = [*many(), generate(1_000_000), generate(2**64)]
    texts = b"".join(source.from_map("", level).lumps["TEXTMAP"] for level in levels)
    assert hashlib.sha256(texts).hexdigest()[:16] == "cd84fef2b4e39e48"


@given(seed=st.integers(0, 2**40))
def test_no_lines_cross_every_sector_is_closed_and_every_thing_inside(seed):
    level = generate(seed)
    points = np.array([complex(vertex.x, vertex.y) for vertex in level.vertices])
    first, last = (points[[getattr(line, end) for line in level.lines]] for end in ("v1", "v2"))
    sides = [
        ((x[None] - first[:, None]) * (last - first).conj()[:, None]).imag for x in (first, last)
    ]
    straddles = sides[0] * sides[1] < 0
    assert not (straddles & straddles.T).any()
    ways = Counter()
    for line in level.lines:
        for side, sign in ((line.sidefront, 1), (line.sideback, -1)):
            if side >= 0:
                ways[level.sides[side].sector, line.v1] += sign
                ways[level.sides[side].sector, line.v2] -= sign
    assert not any(ways.values())
    assert all(level.sector_at(thing.x, thing.y) is not None for thing in level.things)
    assert all(sector.heightfloor <= sector.heightceiling for sector in level.sectors)


def test_all_its_art_is_freedooms():
    directory = read_directory(wad := bundled_folder() / "freedoom2.wad")
    ((_, table),) = read_lumps(wad, [entry for entry in directory if entry.name == "TEXTURE1"])
    starts = np.frombuffer(table, "<i4", int.from_bytes(table[:4], "little"), 4)
    textures = {table[start : start + 8].rstrip(b"\0").decode() for start in starts}
    flats = {entry.name for entry in directory if entry.size == 64 * 64}
    text = b"".join(source.from_map("", level).lumps["TEXTMAP"] for level in many()).decode()
    for keys, known, least in (("top|bottom|middle", textures, 100), ("floor|ceiling", flats, 60)):
        used = set(re.findall(f'texture(?:{keys})="(.*?)"', text))
        assert len(used) > least and used - known == set()


def test_they_hold_what_a_world_must_learn():
    specials = Counter(x for level in many() for x in {line.special for line in level.lines})
    kinds = Counter(NAMES[x] for level in many() for x in {thing.type for thing in level.things})
    doors, lifts, floors, stairs = (
        (1, 31, 117, 26, 27, 28, 103, 2),
        (62, 88),
        (23, 18),
        (7, 127),
    )
    assert min(specials[x] for x in (*doors, *lifts, *floors, *stairs, 97, 11, 52)) > 1
    assert all(kinds[x] > 9 for x in [*list(NAMES.values())[:12], "PlasmaRifle", "RedCard"])
    assert {5, 7, 16} < {sector.special for level in many() for sector in level.sectors}


def test_a_player_who_reads_the_map_comes_out():
    """It is a simple one, and loses its way in some."""
    venues = [Venue(without_monsters(level)) for level in many()[:6]]
    assert play_real(venues, PLAYERS["explorer"])[:, 4].sum() >= 4
