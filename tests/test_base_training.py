"""From real episodes to a base, at toy size."""

import json
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from safetensors.numpy import load_file
from test_base import corridor
from test_formats import SAMPLES

from neural_doom_env.cli.main import main
from neural_doom_env.data import telemetry
from neural_doom_env.errors import UserError
from neural_doom_env.game.engine import Engine
from neural_doom_env.game.generator import generate
from neural_doom_env.game.maps import freedoom
from neural_doom_env.game.maps.crop import cropped
from neural_doom_env.game.maps.things import new_thing
from neural_doom_env.kernels.drawing.fields import PICTURE
from neural_doom_env.kernels.fields import BODY, BUTTONS, COUNTER, KIND, OBJECT, THRUST
from neural_doom_env.training.mapped.collect import collect
from neural_doom_env.training.mapped.hands import SCENARIO
from neural_doom_env.training.mapped.pictures.retelling import Retelling
from neural_doom_env.worlds.mapped.checkpoint import base_folder, load_base
from neural_doom_env.worlds.mapped.picture_files import load_pictures
from neural_doom_env.worlds.mapped.state import things_at


def test_it_measures_dooms_constants_and_a_second_run_repeats_nothing(
    tmp_path, capsys, monkeypatch, make
):
    monkeypatch.setattr("neural_doom_env.training.mapped.trainer._BATCH_SIZE", 64)
    level = generate(1_200_000)  # the first film's
    walls = {
        x for own in level.sides for x in (own.texturetop, own.texturebottom, own.texturemiddle)
    }
    flats = {x for own in level.sectors for x in (own.texturefloor, own.textureceiling)}
    names = 2 * sorted(walls - {"-"}), sorted(flats - {"F_SKY1"}), ["MAP01"]
    for name, value in {
        "gallery.names_in": lambda _: names,
        "trainer.GAMES": ("MAP01",),
        "studio.subjects": lambda _: ["Zombieman", "ArmorBonus"],
        "studio.sit_for.__defaults__": (1,),
        "studio._FIGHT_STEPS": 24,
        "stages._PATCHES": 16,
        "stages._FRAMES": 2,
    }.items():
        monkeypatch.setattr(f"neural_doom_env.training.mapped.pictures.{name}", value)
    flags = "--scale 0.002 --steps 20 --films 1 --picture-steps 4 --maps 0 --workers 1 --json"
    words = ["base", *flags.split(), "--out", str(tmp_path)]
    assert main(words) == 0
    (vocabulary, (rules, *_), _), manifest = load_base(base_folder(tmp_path))
    assert (
        rules.body[BODY.friction] == pytest.approx(29 / 32, abs=1e-4)
        and rules.body[BODY.radius] == 16
    )
    assert rules.thrusts[0, BUTTONS.index("MOVE_FORWARD"), THRUST.ahead] == pytest.approx(
        25 / 32, abs=1e-3
    )
    assert rules.gains[vocabulary.kinds.index("ArmorBonus"), 0, COUNTER.armor] == 1
    paths = sorted(tmp_path.glob("episodes/*"))
    filmed = len(load_file(tmp_path / "footage/000000.safetensors")["paint"])
    steps = sum(len(telemetry.load(x).presses) for x in paths)
    assert manifest.provenance.real_steps == steps + filmed
    art = load_pictures(base_folder(tmp_path), manifest.pictures).art
    walks, rests = (art.poses[vocabulary.kinds.index(x)] for x in ("Zombieman", "ArmorBonus"))
    assert len(set(art.looks[walks.max()])) == 8 and len(set(art.looks[rests.max()])) == 1
    assert 50 < art.pictures[art.looks[walks[0, 0, -1], 0], PICTURE.height] < 60

    first, times = capsys.readouterr().out, [x.stat().st_mtime_ns for x in paths]
    assert main(words) == 0 and capsys.readouterr().out == first
    assert (
        times == [x.stat().st_mtime_ns for x in paths]
        and json.loads(first)["world_hash"] == manifest.world_hash
    )
    env = make("NeuralDoom-v0", checkpoint=tmp_path, maps=[1_200_000])
    assert env.reset(seed=0)[1]["health"] == 100 and env.step(3)[0]["screen"].std() > 9


def test_each_episode_has_its_own_skill_whatever_came_before_it(tmp_path):
    collect(tmp_path, "brawl", range(4))
    episodes = [telemetry.load(path) for path in sorted(tmp_path.iterdir())]
    assert {x.header.skill for x in episodes} == {1, 3, 5}
    for x in episodes:
        assert (x.objects[0, :, 0] > 0).sum() == len(things_at(x.header.level, x.header.skill))


@given(x=st.integers(-999, 999), y=st.integers(-999, 999), reach=st.integers(600, 2000))
def test_a_part_of_a_level_is_the_level_there(x, y, reach):
    centre = (level := freedoom.read("E1M1")).things[x % 99]
    part = cropped(level, centre.x + x / 9, centre.y + y / 9, reach)
    assert centre in part.things and len(part.sectors) < len(level.sectors)
    for own in part.things[:: len(part.things) // 4 + 1]:
        assert len({m.sectors[m.sector_at(own.x, own.y)] for m in (level, part)}) == 1


def test_the_sample_of_telemetry_opens_and_a_damaged_one_is_named(tmp_path):
    episode = telemetry.load(sample := SAMPLES / "telemetry-1.npz")
    assert episode.header.ending == "death" and episode.counters[-1, COUNTER.health] <= 0
    assert len(episode.objects) == len(episode.presses) + 1 == len(episode.heights)
    data = sample.read_bytes()
    for damaged in (data[: len(data) // 2], data[:999] + bytes(99) + data[1098:], b""):
        (tmp_path / "x.npz").write_bytes(damaged)
        with pytest.raises(UserError, match="is damaged"):
            telemetry.load(tmp_path / "x.npz")


def test_the_shipped_base_is_small_and_measured():
    _, manifest = load_base(folder := base_folder("base"))
    assert sum(path.stat().st_size for path in folder.iterdir()) < 25 * 2**20
    assert (
        manifest.scores["world_hash"] == manifest.world_hash and not manifest.scores["validation"]
    )


def test_a_replay_notes_an_item_that_a_blow_pushes_the_player_on_to():
    base, level = load_base(base_folder("base"))[0], corridor(0, ("ShotgunGuy", 160))
    level.things[0] = replace(level.things[0], x=120)
    level.things.append(new_thing("InvulnerabilitySphere", 110, 64, 0))
    with closing(Engine(SCENARIO, sectors=True, buttons=BUTTONS)) as engine:
        fire = SCENARIO.action("TURN_LEFT", "ATTACK")
        played = [telemetry.record(engine, level, n, lambda _: fire, 60) for n in range(6)]
    sphere, taken = base.vocabulary.kinds.index("InvulnerabilitySphere"), 0
    item = int(base.rules[0].kinds[sphere, KIND.kept])
    for _, games in Retelling(base, played):
        is_gone = ~(games.objects[..., OBJECT.kind] == sphere).any(1)
        assert ((games.kept[:, item] > 0) == is_gone).all()
        taken += is_gone.sum()
    assert taken > 60
