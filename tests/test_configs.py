"""A user's own scenario, from its config file to a world."""

import json
import shutil
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from neural_doom_env.cli.main import main
from neural_doom_env.data.recording import Recording
from neural_doom_env.errors import UserError
from neural_doom_env.evaluation.fidelity import measure_fidelity
from neural_doom_env.game.config_file import find_game, read_config
from neural_doom_env.game.wad import bundled_folder
from neural_doom_env.pipelines.games import subject_of
from neural_doom_env.worlds.finding import any_world

SHIPPED = bundled_folder() / "scenarios"
REFUSED = {
    **dict.fromkeys(("doom", "doom2"), "wad is missing"),
    **dict.fromkeys(("cig", "multi_duel"), "No player 1 start"),
}
CONFIG = """\
doom_scenario_path = maps/My Arena.wad
doom_skill = 5
death_penalty = 100
render_hud = false
episode_timeout = 120
available_buttons =
    {
        MOVE_FORWARD
        ATTACK
    }
available_game_variables = { HEALTH }
"""


@pytest.fixture
def config(tmp_path):
    folder = tmp_path / "mes scénarios"
    (folder / "maps").mkdir(parents=True)
    shutil.copy(SHIPPED / "deadly_corridor.wad", folder / "maps" / "My Arena.wad")
    (folder / "corridor.cfg").write_text(CONFIG)
    return folder / "corridor.cfg"


@pytest.mark.filterwarnings("ignore:.*a world has no")
@pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.cfg")), ids=lambda path: path.stem)
def test_each_of_vizdooms_configs_plays_or_is_refused_with_the_reason(path, make):
    if path.stem in REFUSED:
        with pytest.raises(UserError, match=f"{path.stem}.*{REFUSED[path.stem]}"):
            make("RealDoom-v0", scenario=path).reset()
        return
    env = make("RealDoom-v0", scenario=path)
    env.reset(seed=0)
    observation, *_, info = env.step(1)
    assert observation in env.observation_space and info["ammo"] >= 0


@pytest.mark.parametrize("name", ["deadly_corridor", "my_way_home", "predict_position"])
def test_a_config_is_the_game_that_vizdoom_makes_of_it(name, make, tmp_path, monkeypatch):
    import vizdoom.gymnasium_wrapper

    monkeypatch.chdir(tmp_path)
    ours = make("RealDoom-v0", scenario=name)
    size = {"screen_resolution": vizdoom.ScreenResolution.RES_160X120}
    theirs = make(f"Vizdoom{name.title().replace('_', '')}-v1", frame_skip=4, **size)
    assert ours.observation_space == theirs.observation_space
    np.testing.assert_equal(ours.reset(seed=1)[0], theirs.reset(seed=1)[0])
    for action in np.random.default_rng(0).integers(theirs.action_space.n, size=10):
        np.testing.assert_equal(ours.step(action)[:2], theirs.step(action)[:2])


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.upper().replace("MAPS/MY ARENA.WAD", "maps\\My Arena.wad").encode(),
        lambda text: text.replace("doom_skill", "DoomSkill").replace("ATTACK", "attack").encode(),
        lambda text: ("# Géraldine\n" + text.replace("\n", "  # why\n\n")).encode("latin-1"),
        lambda text: text.replace("ATTACK", "}\navailable_buttons += {\n#USE\nATTACK").encode(),
        lambda text: ("episode_timeout=9\n" + text.replace(" = ", "\t=")).rstrip().encode(),
    ],
)
@pytest.mark.filterwarnings("ignore:.*ends in a comment")
def test_a_config_as_people_save_it(config, saved):
    plain = read_config(config)
    assert plain.scenario.actions == ((), ("ATTACK",), ("MOVE_FORWARD",))
    assert (plain.scenario.max_steps, plain.scenario.variables) == (30, ("HEALTH",))
    config.write_bytes(saved(CONFIG))
    assert read_config(config) == plain


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("available_game_variables += { ARMOR PITCH }", "take PITCH out"),
        ("available_game_variables += { ARMOUR }", "no GameVariable ARMOUR"),
        ("available_buttons += { JUMPP }", "no Button JUMPP"),
        ("available_buttons = { ATTACK", "line 12"),
        ("doom_scenario_path = gone.wad", "gone.wad is missing"),
        ("doom_scenario_path = corridor.cfg", "is not a WAD"),
        ("doom_map = map07", "no map MAP07"),
        ("living_reward = lots", "'lots'"),
        ("game_args += -host 2", "one player"),
        ("just words", "line 12"),
        ("game_args = +freelook 1 # +sv_noautoaim 1", "would obey the comment on line 12"),
        ("doom_config_path = corridor.cfg", "can change the game"),
        ("button_max_value = TURN_LEFT_RIGHT_DELTA 2.5", "cannot be"),
    ],
)
def test_a_wrong_config_is_one_line_and_writes_nothing(config, line, message, tmp_path, capsys):
    config.write_text(CONFIG + line)
    assert main(["record", "--scenario", str(config), "--out", str(tmp_path / "out")]) == 2
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error and not (tmp_path / "out").exists()


def test_what_a_world_leaves_out_is_said(config):
    config.write_text(CONFIG + "depth_buffer_enabled = true\nepisode_timout = 5")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        find_game(config)
    assert [str(each.message).split(": ")[1] for each in caught] == [
        "an env leaves out a config's depth buffer",
        "episodetimout is no setting of ViZDoom's",
    ]


def test_from_a_config_to_a_world_that_needs_nothing_else(config, tmp_path, make):
    data, run = tmp_path / "data", tmp_path / "run"
    flags = ["--policy", "random", "--learn-steps", "0", "--play-steps", "1500", "--envs", "2"]
    assert main(["record", "--scenario", str(config), "--out", str(data), *flags]) == 0
    shutil.rmtree(config.parent)
    flags = ["--kind", "pixels", "--preset", "debug", "--head-steps", "300", "--out", str(run)]
    assert main(["train", "--recording", str(data), *flags]) == 0

    env, real = make("NeuralDoom-v0", checkpoint=run), make("RealDoom-v0", checkpoint=run)
    assert (env.observation_space, env.action_space) == (real.observation_space, real.action_space)
    check_env(env.unwrapped, skip_render_check=True)
    assert real.reset(seed=0)[1]["health"] == 100
    # The test split has four deaths, too few to judge by. This shows that the head fits at all.
    episodes = Recording([data]).split("train")[:30]
    learned = measure_fidelity(subject_of(any_world(None, run), "cpu"), episodes, 0)["reward"]
    assert learned["before_the_step"]["correlation"] > 0.3
    assert env.unwrapped.world_hash in (run / "world" / "README.md").read_text()

    path = run / "world" / "manifest.json"
    manifest = json.loads(path.read_text())
    for setting in (["gameargs", "+exec x.cfg"], ["vizdoompath", "x"], ["doomskill", "1\nseed=1"]):
        manifest["scenario"]["settings"] = [setting]
        path.write_text(json.dumps(manifest))
        with pytest.raises(UserError, match=f"{setting[0]} cannot be"):
            gym.make("RealDoom-v0", checkpoint=run)


@pytest.mark.filterwarnings("ignore:.*is ignored")
@pytest.mark.parametrize(
    "lines",
    [
        "death_reward = -5\ndeath_penalty = 100",
        "death_penalty = 100\ndeath_reward = -5",
        "damage_taken_reward = 3\ndamagetakenpenalty = 1",
        "living_reward = -1\nepisode_timeout = 50",
        "living_reward = -1\nepisode_timeout = 51\nepisode_start_time = 14",
        "episode_timeout = +9\nliving_reward = 2\nliving_reward += 3\nliving_reward =",
        "episode_timeout = 9\nliving__reward = 3\nepisode_time_out = 4",
    ],
)
def test_the_engines_own_reading_of_a_config_is_the_oracle(config, lines, make, monkeypatch):
    import vizdoom

    monkeypatch.chdir(config.parent)
    config.write_text(CONFIG.replace("120", "600") + lines)
    ours, total, over = make("RealDoom-v0", scenario=config), 0, False
    ours.reset(seed=0)
    while not over:
        _, reward, terminated, truncated, _ = ours.step(0)
        total, over = total + reward, terminated or truncated
    game = vizdoom.DoomGame()
    game.load_config(config.name)
    game.set_config({"window_visible": False, "seed": ours.unwrapped.game_seed})
    game.init()
    while not game.is_episode_finished():
        game.make_action([0, 0], 4)
    wanted = game.get_total_reward()
    game.close()
    assert total == pytest.approx(wanted) and terminated == ("timeout" not in lines)


def test_a_missing_wad_is_not_replaced_by_vizdooms_own(config):
    config.write_text(CONFIG + "doom_scenario_path = basic.wad")
    with pytest.raises(UserError, match=r"basic\.wad is missing: to play ViZDoom's own"):
        read_config(config)


@pytest.mark.parametrize(
    ("line", "message"),
    [("living_reward += 1", "line 12 is ignored"), ("living_reward = 1 # ok", "line 12 ends in")],
)
def test_a_line_that_vizdoom_would_drop_is_named(config, line, message):
    config.write_text(CONFIG + line)
    with pytest.warns(UserWarning, match=message):
        read_config(config)


def test_both_ids_pay_only_for_the_tics_before_a_timeout(env_id, make, tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "samples" / "world-3", tmp_path / "world")
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["scenario"]["timeout_tics"] = 6
    (folder / "manifest.json").write_text(json.dumps(manifest))
    env = make(env_id, checkpoint=folder)
    env.reset(seed=0)
    assert [env.step(action)[1] for action in (3, 2)] == [-1, -0.5]


@pytest.mark.parametrize("most", [2, 3])
def test_several_buttons_at_once_are_numbered_as_in_vizdoom(most, make, tmp_path, monkeypatch):
    import vizdoom.gymnasium_wrapper

    monkeypatch.chdir(tmp_path)
    shared = {"max_buttons_pressed": most, "frame_skip": 4}
    ours = make("RealDoom-v0", scenario="deadly_corridor", **shared)
    size = vizdoom.ScreenResolution.RES_160X120
    theirs = make("VizdoomDeadlyCorridor-v1", screen_resolution=size, **shared)
    assert ours.action_space == theirs.action_space
    ours.reset(seed=1), theirs.reset(seed=1)
    for action in np.random.default_rng(0).integers(theirs.action_space.n, size=8):
        np.testing.assert_equal(ours.step(action)[:2], theirs.step(action)[:2])
    with pytest.raises(UserError, match=f"max_buttons_pressed=1.*--max-buttons-pressed {most}"):
        gym.make("NeuralDoomBasic-v0", kind="pixels", max_buttons_pressed=most)


def test_a_delta_button_turns_by_its_stated_degrees(config, make):
    lines = "available_buttons += { TURN_LEFT_RIGHT_DELTA }\navailable_game_variables = { ANGLE }"
    config.write_text(CONFIG + lines)
    env = make("RealDoom-v0", scenario=config)
    scenario = env.unwrapped.scenario
    env.reset(seed=0), env.step(0), env.step(0)  # a new player cannot turn at once
    turns = [scenario.nearest_action({"TURN_LEFT"}), scenario.action("TURN_LEFT_RIGHT_DELTA=8")]
    angles = [env.step(action)[0]["gamevariables"][0] for action in turns]
    assert angles == pytest.approx([4 * 2, 360 + 4 * (2 - 8)], abs=0.1)


def test_a_world_carries_a_configs_pose_and_further_variables(tmp_path, make, capsys):
    config, data, run = tmp_path / "mine.cfg", tmp_path / "data", tmp_path / "run"
    config.write_text(
        "living_reward = -1\nepisode_timeout = 120\nepisode_start_time = 14\nrender_hud = false\n"
        "available_buttons = { MOVE_LEFT TURN_LEFT_RIGHT_DELTA ATTACK }\n"
        "available_game_variables = { POSITION_Y USER2 ANGLE AMMO2 ATTACK_READY POSITION_X }"
    )
    flags = f"--scenario {config} --out {data} --arena {SHIPPED}/basic.wad --max-buttons-pressed 2"
    flags += " --policy scripted --learn-steps 0 --play-steps 1200 --envs 2"
    assert main(["record", *flags.split()]) == 0
    flags = f"train --recording {data} --out {run} --preset debug --head-steps 300".split()
    assert main([*flags, "--kind", "pixels"]) == 2
    assert "only --kind mapped" in capsys.readouterr().err and main(flags) == 0

    env, real = (make(x, checkpoint=run, details=True) for x in ("NeuralDoom-v0", "RealDoom-v0"))
    assert (env.observation_space, env.action_space.n) == (real.observation_space, 16)
    check_env(env.unwrapped, skip_render_check=True)
    seen, info = real.reset(seed=0)
    context = {"frames": [seen["screen"]], "variables": [seen["gamevariables"]], "actions": []}
    context |= {"poses": [info["pose"]], "objects": [info["objects"]]}
    began = env.reset(seed=0, options={"context": context})[0]
    assert began["gamevariables"] == pytest.approx(seen["gamevariables"])
    steps = [env.step(env.unwrapped.scenario.action("MOVE_LEFT")) for _ in range(4)]
    for seen, _, _, _, info in steps:
        y, user, angle, ammo, ready, x = seen["gamevariables"]
        assert [x, y, angle, ammo, user] == [*info["pose"], info["ammo"], 0] and ready in (0, 1)
    assert y > began["gamevariables"][0] + 5
    assert np.median([step[1] for step in steps]) == pytest.approx(-4, abs=0.1)
    episodes = Recording([data]).split("train")[:10]
    learned = measure_fidelity(subject_of(any_world(None, run), "cpu"), episodes, 0)["reward"][
        "before_the_step"
    ]
    assert learned["correlation"] > 0.15


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("line", "file"),
    [("try #2.wad", "try #2.wad"), ("#1.wad", "#1.wad"), ("a   b.wad", "a b.wad"), ("c", "c.wad")],
)
def test_a_path_names_the_wad_that_vizdoom_opens(config, line, file):
    shutil.copy(SHIPPED / "basic.wad", config.parent / file)
    config.write_text(f"{CONFIG}doom_scenario_path = {line}")
    assert read_config(config).arena == config.parent / file


def test_each_button_keeps_its_last_max_value(config, make):
    config.write_text(
        f"{CONFIG}button_max_value = TURN_LEFT_RIGHT_DELTA 5\n"
        "available_buttons += { TURN_LEFT_RIGHT_DELTA }\navailable_game_variables = { ANGLE }\n"
        "ButtonMaxValue = turn_left_right_delta 3\nbutton_max_value = LOOK_UP_DOWN_DELTA 1"
    )
    env = make("RealDoom-v0", scenario=config)
    env.reset(seed=0), env.step(0), env.step(0)
    turn = env.unwrapped.scenario.action("TURN_LEFT_RIGHT_DELTA=-8")
    assert env.step(turn)[0]["gamevariables"][0] == pytest.approx(4 * 3, abs=0.1)


def test_a_config_that_names_no_wad_says_which_game_it_is(tmp_path):
    shutil.copy(SHIPPED / "basic.wad", tmp_path / "Mine.WAD")
    (config := tmp_path / "mine.cfg").write_text("available_buttons = { ATTACK }")
    with pytest.warns(UserWarning, match=r"the game is Freedoom 2's MAP01. To play Mine\.WAD"):
        read_config(config)


def test_every_episode_starts_alive_or_the_config_is_refused(config, make):
    config.write_text(CONFIG + "episode_start_time = 70")
    env = make("RealDoom-v0", scenario=config)
    last = env.reset(seed=2)[0]
    env.step(0)
    seen, info = env.reset(seed=3)  # whose first player is shot before tic 70
    assert info["health"] > 0 and not np.array_equal(seen["screen"], last["screen"])
    np.testing.assert_equal(env.restore_state(env.clone_state()), (seen, info))
    config.write_text(CONFIG + "episode_start_time = 2000")
    with pytest.raises(UserError, match="lower its episode_start_time"):
        make("RealDoom-v0", scenario=config).reset(seed=0)
