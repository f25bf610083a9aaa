"""The real game on any map: levels by name, `maps`, `doom_skill`, and the reset options."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from test_maps import ROOM

from neural_doom_env.agents import make_vec_env
from neural_doom_env.cli.main import main
from neural_doom_env.errors import UserError
from neural_doom_env.game.generator import generate
from neural_doom_env.game.maps.things import TYPES
from neural_doom_env.game.wad import pack
from neural_doom_env.objects import MONSTER, kind_code

REAL = "RealDoom-v0"


def start_of(number):
    player = next(x for x in generate(number).things if x.type == TYPES["Player"])
    return [player.x, player.y, player.angle]


def play(env, seed=0, **options):
    return [env.reset(seed=seed, options=options), *(env.step(x % 24) for x in range(30))]


def test_generated_maps_are_drawn_from_the_seed_or_chosen(make):
    env = make(REAL, scenario="random_maps", maps=range(40, 44), details=True)
    assert env.action_space == make(REAL, scenario="freedoom_e1m1").action_space
    infos = [env.reset(seed=seed)[1] for seed in range(12)]
    assert {info["map"] for info in infos} == {0, 1, 2, 3}
    assert all(info["pose"].tolist() == start_of(40 + info["map"]) for info in infos)
    assert env.reset(options={"map": 2})[1]["pose"].tolist() == start_of(42)
    check_env(make(REAL, scenario="random_maps"), skip_render_check=True)


@pytest.mark.parametrize(
    ("scenario", "maps"), [("random_maps", [5, 6]), ("freedoom_map03", ["MAP03", "map04"])]
)
def test_an_episode_does_not_depend_on_the_maps_before_it(make, scenario, maps):
    fresh, used = (make(REAL, scenario=scenario, maps=maps, details=True) for _ in range(2))
    wanted, other = play(fresh, map=1), play(used, map=0)
    state = used.clone_state()
    assert not np.array_equal(wanted[0][0]["screen"], other[0][0]["screen"])
    assert data_equivalence(play(used, map=1), wanted, exact=True)
    play(used, map=1, things=[("Player", *wanted[0][1]["pose"])])
    assert data_equivalence(play(used, map=1), wanted, exact=True)
    assert data_equivalence(used.restore_state(state), other[-1][::4], exact=True)


def test_a_batch_takes_a_map_for_each_game(make_vec, keep):
    envs = make_vec(REAL, 2, scenario="random_maps", maps=range(9), details=True)
    info = envs.reset(seed=0, options={"map": [7, 3]})[1]
    assert info["map"].tolist() == [7, 3] and info["pose"].tolist() == [start_of(7), start_of(3)]
    with pytest.raises(UserError, match="at most 8"):
        envs.reset(options={"map": [1, 9]})
    assert envs.step([0, 0])[4]["map"].tolist() == [7, 3]
    envs.reset(options={"map": 5, "reset_mask": [False, True]})
    assert envs.step([0, 0])[4]["map"].tolist() == [7, 5]
    venv = keep(make_vec_env(REAL, scenario="random_maps", maps=[4]))
    assert venv.reset() and venv.step(np.array([0]))[3][0]["map"] == 0


def test_a_higher_skill_has_more_monsters(make):
    envs = (make(REAL, scenario="freedoom_e1m3", doom_skill=x, details=True) for x in (1, 4))
    few, many = (
        sum(x.category == "Monster" for x in env.reset() and env.view.actors) for env in envs
    )
    assert 0 < few < many


@pytest.fixture
def room(tmp_path):
    text = ROOM.replace(b"256", b"4096").replace(b"0x100", b"4096")
    (tmp_path / "room.wad").write_bytes(pack([("MAP01", b""), ("TEXTMAP", text), ("ENDMAP", b"")]))
    (tmp_path / "room.cfg").write_text("doom_scenario_path = room.wad\navailable_buttons = { USE }")
    return tmp_path / "room.cfg"


def test_every_kind_has_the_engines_name(room, make):
    kinds = list(TYPES)[2:]
    things = [(kind, 150 + n % 10 * 190, 150 + n // 10 * 150, 90) for n, kind in enumerate(kinds)]
    env = make(REAL, scenario=room, details=True)
    assert env.reset(options={"things": [("Player", 40, 40, 225), *things]})[1][
        "pose"
    ].tolist() == [40, 40, 225]
    seen = {(actor.name, actor.x, actor.y, round(actor.angle)) for actor in env.view.actors}
    assert {thing[0] for thing in set(things) - seen} <= {"DeadLostSoul"}  # which vanishes at once


def test_things_replace_a_levels_own_for_one_episode(make):
    env = make(REAL, scenario="freedoom_e1m1", details=True)
    usual = env.reset(seed=0)[1]
    x, y, _ = usual["pose"]
    info = env.reset(options={"things": [("Player", x, y, 90), ("Demon", x + 100, y, 0)]})[1]
    (demon,) = info["objects"][info["objects"][:, 0] == MONSTER]
    assert info["pose"][2] == 90 and demon[[1, 3, 4]].tolist() == [kind_code("Demon"), x + 100, y]
    assert data_equivalence(env.reset(seed=0)[1], usual, exact=True)


@pytest.mark.parametrize(
    ("things", "message"),
    [
        ([("Demon", 99, 99, 0)], 'one "Player", not 0'),
        ([("Player", 99, 99, 0), ("Deamon", 99, 199, 0)], "nearest are Demon"),
        ([("Player", -99, 99, 0)], "outside the map"),
        ([("Player", 99, float("nan"), 0)], r"must be \(kind, x, y, angle\)"),
        ("Player", "must be a list"),
        ([("Player", 99, 99, 0)] * 9000, "over 8,192"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_wrong_things_are_named(things, message, room, make):
    with pytest.raises(UserError, match=message):
        make(REAL, scenario=room).reset(options={"things": things})


@pytest.mark.parametrize("scenario", ["basic", "deadly_corridor"])
def test_a_script_keeps_its_things(scenario, make):
    with pytest.raises(UserError, match="script"):
        make(REAL, scenario=scenario).reset(options={"things": [("Player", 0, 0, 0)]})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scenario": "random_maps", "maps": []}, "one map or more"),
        ({"scenario": "random_maps", "maps": 1000}, "a list or a range"),
        ({"scenario": "random_maps", "maps": ["MAP01"]}, "whole number"),
        ({"scenario": "random_maps", "maps": range(-1, 9)}, "0 or more"),
        ({"scenario": "random_maps", "maps": range(2**70)}, "at most"),
        ({"scenario": "freedoom_e1m1", "maps": ["MAP01"]}, "'E1M2'"),
        ({"scenario": "freedoom_e5m1"}, "freedoom_e4m9"),
        ({"scenario": "basic", "maps": ["MAP01"]}, "one map"),
        ({"doom_skill": 6}, "doom_skill must be at most 5"),
    ],
)
def test_wrong_arguments_are_named(arguments, message):
    with pytest.raises(UserError, match=message):
        gym.make(REAL, **arguments)


def test_any_level_can_be_recorded_and_generated_maps_cannot(tmp_path, capsys):
    words = [
        "record",
        "--policy",
        "random",
        "--learn-steps",
        "0",
        "--play-steps",
        "4",
        "--envs",
        "1",
        "--scenario",
    ]
    assert main([*words, "random_maps", "--out", str(tmp_path / "a")]) == 2
    assert "one map" in capsys.readouterr().err and not (tmp_path / "a").exists()
    assert main([*words, "freedoom_map03", "--out", str(tmp_path / "b")]) == 0
