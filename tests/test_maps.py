"""Reading maps, against the engine's own reading; and damaged ones."""

import struct
from collections import Counter
from contextlib import closing, suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neural_doom_env.errors import UserError
from neural_doom_env.game.config_file import find_game
from neural_doom_env.game.engine import Engine
from neural_doom_env.game.generator import generate
from neural_doom_env.game.maps import source, udmf
from neural_doom_env.game.maps.records import LIMITS
from neural_doom_env.game.maps.things import TYPES
from neural_doom_env.game.wad import bundled_folder, map_names, pack

ROOM = b"""// As an editor writes it.
namespace = "ZDoom";
thing /* the player */ { x = 64.0; y = +6.4e1; type = 1; single = true; class1 = true; }
vertex { x = 0.0; y = 0; } vertex { X = 0; y = 0x100; } vertex { x = 256; y = 0; zfloor = 8.0; }
linedef { v1 = 0; v2 = 1; sidefront = 0; comment = "a \\"wall\\"; } // of stone"; }
linedef { v1 = 1; v2 = 2; sidefront = 0; special = 12; arg1 = 16; playeruse = TRUE; }
linedef { v1 = 2; v2 = 0; sidefront = 0; }
sidedef { sector = 0; texturemiddle = "stone2"; }
sector { texturefloor = "FLAT1"; textureceiling = "FLAT1"; heightceiling = 128; }
"""
E1M1 = source.from_wad(bundled_folder() / "freedoom1.wad", "E1M1")


def read(text):
    return source.MapSource("MAP01", {"TEXTMAP": text}).read()


@pytest.mark.parametrize(
    "name", ["freedoom_e1m3", "freedoom_map03", "deadly_corridor", "deathmatch"]
)
def test_a_map_is_what_the_engine_makes_of_it(name):
    scenario, _, arena = find_game(name)
    level = source.from_wad(
        arena or bundled_folder() / scenario.wad, scenario.map or "MAP01"
    ).read()
    with closing(Engine(scenario, labels=True, arena=arena)) as engine:
        engine.start(0)
        view = engine.view()
    borders = [set() for _ in level.sectors]
    for line in level.lines:
        first, last = level.vertices[line.v1], level.vertices[line.v2]
        for side in {line.sidefront, line.sideback} - {-1}:
            borders[level.sides[side].sector].add((first.x, first.y, last.x, last.y))
    for own, border, real in zip(level.sectors, borders, view.sectors, strict=True):
        assert (own.heightfloor, own.heightceiling) == (real.floor_height, real.ceiling_height)
        assert border == {(x.x1, x.y1, x.x2, x.y2) for x in real.lines}
    names = {number: kind for kind, number in TYPES.items()}
    if scenario.is_level:
        placed = Counter(
            names[x.type] for x in level.things if x.single and x.skill3 and x.type > 14
        )
        seen = Counter(actor.name for actor in view.actors)
        assert placed.total() > 50 and not placed - seen


def test_every_level_of_freedoom_is_read_and_the_limits_leave_room():
    wads = [bundled_folder() / f"freedoom{number}.wad" for number in (1, 2)]
    levels = [source.from_wad(wad, name).read() for wad in wads for name in map_names(wad)]
    assert len(levels) == 68
    for kind, field in (("linedef", "lines"), ("sector", "sectors"), ("thing", "things")):
        assert 4 * max(len(getattr(level, field)) for level in levels) < LIMITS[kind]
    for level in levels:
        start = next(thing for thing in level.things if thing.type == TYPES["Player"])
        assert level.sector_at(start.x, start.y) is not None


@pytest.mark.parametrize(
    "text", [ROOM, ROOM.replace(b"\n", b"\r\n") + b"\0", b"\xef\xbb\xbf" + ROOM]
)
def test_udmf_as_editors_write_it(text):
    level = read(text)
    assert (level.namespace, level.unread) == ("zdoom", {"vertex.zfloor"})
    assert (level.things[0].y, level.vertices[1].y, level.sides[0].texturemiddle) == (
        64,
        256,
        "STONE2",
    )
    assert (level.lines[1].special, level.lines[1].playeruse) == (12, True)
    assert (level.sector_at(64, 64), level.sector_at(200, 200)) == (0, None)
    assert udmf.parse(udmf.write(udmf.parse(text))) == udmf.parse(text)


def test_a_binary_map_and_a_generated_one_go_through_udmf_unchanged():
    for level in (E1M1.read(), generate(0)):
        assert source.from_map("MAP01", level).read() == level


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROOM.replace(b"v2 = 2;", b"v2 = 2"), "damaged at line 6"),
        (ROOM[:-4], "damaged at line 9"),
        (ROOM + b"/* " * 100_000, "damaged at line 10"),
        (ROOM.replace(b"v2 = 2;", b"v2 = 3;"), "line 1 names a vertex"),
        (ROOM.replace(b"sector = 0", b"sector = -1"), "side 0 names a sector"),
        (ROOM.replace(b"x = 256", b"x = 1e9"), r"vertex\[2\]\.x"),
        (ROOM.replace(b"x = 256", b"x = nan"), r"vertex\[2\]\.x"),
        (ROOM.replace(b"type = 1", b'type = "one"'), r"thing\[0\]\.type"),
        (ROOM + b"thing{}" * LIMITS["thing"], "over 8,192 of thing"),
        (b"", "no lines"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_a_damaged_map_names_its_cause(text, message):
    with pytest.raises(UserError, match=f"cannot read the map MAP01: .*{message}"):
        read(text)


def test_an_oversized_or_foreign_map_is_refused(tmp_path):
    for lumps, message in (
        ({"TEXTMAP": bytes(source.MOST_BYTES + 1)}, "over the limit of 16 MiB"),
        (E1M1.lumps | {"THINGS": bytes(10 * LIMITS["thing"] + 10)}, "over 8,192 of thing"),
        (E1M1.lumps | {"SECTORS": bytes(27)}, "SECTORS is missing, or cut short"),
    ):
        (tmp_path / "my.wad").write_bytes(pack([("MAP01", b""), *lumps.items()]))
        with pytest.raises(UserError, match=message):
            source.from_wad(tmp_path / "my.wad", "MAP01").read()


SCRAPS = st.sampled_from(
    [b"{", b"}", b'"', b";", b"=", b"/*", b"-", b"e9", b"thing", b"vertex=1;", b"\\"]
)
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 9), SCRAPS | st.binary(max_size=4)), max_size=4
)


def edited(data, edits):
    for share, cut, new in edits:
        place = int(share * len(data))
        data = data[:place] + new + data[place + cut :]
    return data


@settings(max_examples=1500)
@given(edits=EDITS)
def test_any_text_is_a_map_or_a_clear_error(edits):
    with suppress(UserError):
        assert read(edited(ROOM, edits)).sector_at(64, 64) in (0, None)


@settings(max_examples=300)
@given(seed=st.integers(0, 2**32), cut=st.booleans())
def test_any_wad_is_a_map_or_a_clear_error(seed, cut, tmp_path_factory):
    lumps = {
        "THINGS": struct.pack("<5h", 9, 9, 0, 1, 7),
        "LINEDEFS": b"".join(
            struct.pack("<7H", n, (n + 1) % 3, 1, 0, 0, 0, 65535) for n in range(3)
        ),
        "SIDEDEFS": struct.pack("<2h8s8s8sH", 0, 0, b"-", b"-", b"STONE2", 0),
        "VERTEXES": struct.pack("<6h", 0, 0, 0, 99, 99, 0),
        "SECTORS": struct.pack("<2h8s8s3h", 0, 99, b"FLAT1", b"FLAT1", 160, 0, 0),
    }
    path, rng = tmp_path_factory.getbasetemp() / "fuzzed.wad", np.random.default_rng(seed)
    path.write_bytes(whole := pack([("E1M1", b""), *lumps.items()]))
    assert source.from_wad(path, "E1M1").read().sector_at(9, 9) == 0
    data = np.frombuffer(whole, np.uint8).copy()
    data[rng.integers(len(data), size=2)] = rng.integers(256, size=2)
    path.write_bytes(data[: rng.integers(len(data)) if cut else None].tobytes())
    with suppress(UserError):
        assert source.from_wad(path, "E1M1").read().sector_at(9, 9) in (0, None)
