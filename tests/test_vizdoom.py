"""ViZDoom's env arguments and its DoomGame, beside ViZDoom's own."""

from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
import vizdoom as vzd
from gymnasium.utils.env_checker import check_env
from vizdoom.gymnasium_wrapper.gymnasium_env_defns import VizdoomScenarioEnv

from neural_doom_env import DoomGame
from neural_doom_env.errors import UserError
from neural_doom_env.worlds.finding import shipped_scripts

NEURAL, REAL = "NeuralDoom-v0", "RealDoom-v0"
RES, FORMAT, BUTTON = vzd.ScreenResolution, vzd.ScreenFormat, vzd.Button
BUFFERS = {"depth_buffer_enabled": True, "labels_buffer_enabled": True}
SMALL = {"screen_resolution": RES.RES_160X120, "screen_format": FORMAT.RGB24, "frame_skip": 4}
OPTIONS = [
    {"max_buttons_pressed": 0},
    {"max_buttons_pressed": 0, "use_multi_binary_action_space": False, "frame_skip": 12},
    {"max_buttons_pressed": 2, "screen_format": FORMAT.GRAY8},
    {"max_buttons_pressed": 1, "screen_resolution": RES.RES_256X144, **BUFFERS},
    {"max_buttons_pressed": 0, "available_buttons": [BUTTON.TURN_LEFT_RIGHT_DELTA]},
]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """ViZDoom's own classes litter the working directory."""
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", sorted(set(shipped_scripts()) - {"simpler_basic"}))
def test_spaces_and_observations_are_vizdooms(name, make):
    for options in (SMALL | x for x in OPTIONS):
        theirs = VizdoomScenarioEnv(f"{name}.cfg", **options)
        ours = options | {"scenario": name, "continuous_deltas": True}
        neural, real = make(NEURAL, **ours), make(REAL, **ours)
        for env in (neural, real):
            assert env.action_space == theirs.action_space
            assert env.observation_space == theirs.observation_space
        theirs.action_space.seed(0)
        assert neural.reset(seed=0)[0] in theirs.observation_space
        assert neural.step(theirs.action_space.sample())[0] in theirs.observation_space


@pytest.mark.parametrize("name", ["deadly_corridor", "deathmatch"])
def test_the_twin_plays_vizdooms_very_episode(name, make, keep):
    options = SMALL | BUFFERS | {"max_buttons_pressed": 0, "screen_format": FORMAT.GRAY8}
    options |= {"frame_skip": 3, "living_reward": 0.5}
    envs = keep(VizdoomScenarioEnv(f"{name}.cfg", **options)), make(REAL, scenario=name, **options)
    envs[0].action_space.seed(1)
    for env in envs:
        env.reset(seed=3)
    for action in (envs[0].action_space.sample() for _ in range(6)):
        if isinstance(action, dict):
            action["continuous"] = np.float32([0.5, -1.25, 9])
        (theirs, paid, *_), (ours, reward, *_) = (env.step(action) for env in envs)
        assert reward == paid and abs(ours.pop("screen").astype(int) - theirs["screen"]).max() <= 1
        assert all(np.array_equal(ours[key], theirs[key]) for key in ours)


def test_gymnasium_accepts_the_new_spaces(make):
    check_env(
        make("NeuralDoomDeathmatch-MultiBinary-v0", **BUFFERS).unwrapped, skip_render_check=True
    )


def test_a_batch_takes_buttons_and_deltas_in_both_games(make_vec):
    action = {
        "binary": np.zeros((2, 17), np.int8),
        "continuous": np.float32([[0, 2.5, 0], [0, -1, 0]]),
    }
    for name in (NEURAL, REAL):
        envs = make_vec(name, 2, scenario="deathmatch", max_buttons_pressed=0, details=True)
        envs.reset(seed=0)
        angles = [envs.step(action)[-1]["pose"][:, 2] for _ in range(6)]
        assert (angles[-1] - angles[-2] + 180) % 360 - 180 == pytest.approx([-10, 4], abs=0.05)
        for wrong in (action | {"binary": action["binary"] + 2}, action["binary"], {"binary": 0}):
            with pytest.raises(UserError, match="must be in Dict"):
                envs.step(wrong)


def test_a_long_step_is_so_many_short_ones(make_vec):
    game = {"scenario": "basic", "checkpoint": "base", "obs_type": "state", "episode_timeout": 50}
    short, long = (make_vec(NEURAL, 96, frame_skip=skip, **game) for skip in (4, 12))
    actions, totals = np.r_[0, 2, 3, [1] * 93], []  # a few of those who fire will kill
    for envs, steps in ((short, 13), (long, 5)):
        envs.reset(seed=0)
        total, ending = np.zeros(96), np.zeros((2, 96), bool)
        for _ in range(steps):
            _, reward, *flags, _ = envs.step(actions)
            total += reward * ~ending.any(0)
            ending |= flags & ~ending.any(0)
        totals.append(np.r_[total, ending.ravel()])
    assert totals[0] == pytest.approx(totals[1], abs=1e-3) and ending.any(1).all()
    assert ending.any(0).all() and total[0] == -50


@pytest.mark.parametrize(
    ("name", "size"),
    [("basic", "RES_320X240"), ("health_gathering_supreme", "RES_512X288")],
)
def test_depth_and_labels_are_the_engines_from_the_same_state(name, size, make):
    arguments = BUFFERS | {"scenario": name, "screen_resolution": size, "details": True}
    real, neural, overlaps = make(REAL, **arguments), make(NEURAL, **arguments), []
    for seed in range(6):
        seen, info = real.reset(seed=seed)
        context = {"poses": [info["pose"]], "objects": [info["objects"]], "actions": []}
        drawn, _ = neural.reset(
            options={"context": context | {"variables": [seen["gamevariables"]]}}
        )
        assert (abs(seen["depth"].astype(int) - drawn["depth"]) <= 2).mean() > 0.95
        assert ((seen["labels"] == 1) == (drawn["labels"] == 1)).mean() > 0.98
        ours = [drawn["labels"] == x for x in np.unique(drawn["labels"])]
        masks = (seen["labels"] == x for x in np.unique(seen["labels"])[2:])
        overlaps += [
            max((x & y).sum() / (x | y).sum() for y in ours) for x in masks if x.sum() > 50
        ]
    assert len(overlaps) > 3 and np.mean(overlaps) > 0.8


@pytest.mark.parametrize("kind", ["mapped", "pixels"])
def test_gray_is_the_engines_gray_in_any_world(kind, make):
    for scenario in ("basic", "my_way_home")[: 1 + (kind == "mapped")]:
        both = (
            make(NEURAL, scenario=scenario, kind=kind, screen_format=x) for x in ("RGB24", "GRAY8")
        )
        colour, gray = (env.reset(seed=0)[0]["screen"] for env in both)
        assert abs(colour @ [0.21, 0.72, 0.07] - gray[..., 0]).max() < 1.01


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"screen_fromat": "GRAY8"}, "no argument 'screen_fromat'. Did you mean 'screen_format'"),
        ({"scenario": "deadly_coridor"}, "Did you mean 'deadly_corridor'"),
        ({"audio_buffer_enabled": True}, "silent, but details=True"),
        ({"automap_buffer_enabled": True}, "details=True gives"),
        ({"screen_resolution": RES.RES_800X600}, "RES_640X480"),
        ({"obs_type": "screen", **BUFFERS}, 'need obs_type="dict"'),
        ({"game_args": "-host 2"}, "one player's rules"),
        ({"episode_timeout": "soon"}, "count of tics"),
    ],
)
def test_what_is_missing_says_so(env_id, arguments, message):
    with pytest.raises(UserError, match=message):
        gym.make(env_id, **arguments)


def test_only_the_real_game_takes_any_frame_skip():
    with pytest.raises(UserError, match="multiple of that, such as 12, not 11"):
        gym.make(NEURAL, frame_skip=11)
    with pytest.raises(UserError, match="takes no depth_buffer_enabled: a scenario"):
        gym.make(NEURAL, scenario="basic", kind="pixels", depth_buffer_enabled=True)


def by_setters(game):
    game.set_doom_scenario_path(f"{vzd.scenarios_path}/basic.wad")
    game.set_doom_map("map01")
    game.set_doom_skill(5)
    game.set_screen_resolution(RES.RES_640X480)
    game.set_screen_format(FORMAT.BGR24)
    for setting in ("depth_buffer", "labels_buffer", "objects_info", "sectors_info"):
        getattr(game, f"set_{setting}_enabled")(True)
    for setting in ("hud", "crosshair", "effects_sprites", "corpses"):
        getattr(game, f"set_render_{setting}")(False)
    game.set_available_buttons([BUTTON.MOVE_LEFT, BUTTON.MOVE_RIGHT])
    game.add_available_button(BUTTON.ATTACK)
    game.add_available_game_variable(vzd.GameVariable.AMMO2)
    game.add_available_game_variable(vzd.GameVariable.POSITION_Z)
    game.set_episode_timeout(50)
    game.set_episode_start_time(14)
    game.set_living_reward(-1)


def by_config(game):
    game.load_config(f"{vzd.scenarios_path}/simpler_basic.cfg")
    game.set_mode(vzd.Mode.PLAYER)


def by_level(game):
    game.set_available_buttons([BUTTON.TURN_LEFT_RIGHT_DELTA, BUTTON.USE, BUTTON.ATTACK])
    game.set_death_penalty(7)
    game.set_episode_timeout(30)


def story(game, set_up):
    """All that a program can learn of an episode in which it waits."""
    set_up(game)
    game.set_window_visible(False)
    game.set_seed(1)
    names = (
        "available_buttons",
        "available_buttons_size",
        "available_game_variables",
        "doom_skill",
    )
    names += ("screen_format", "screen_width", "screen_channels", "living_reward", "death_reward")
    told = [getattr(game, f"get_{x}")() for x in names] + [game.is_depth_buffer_enabled()]
    with closing(game):
        game.init()
        game.new_episode()
        state = game.get_state()
        buffers = state.screen_buffer, state.depth_buffer, state.labels_buffer, state.automap_buffer
        told += [None if x is None else (x.shape, x.dtype) for x in buffers]
        told += [sorted(x.object_name for x in state.labels or ()), game.is_new_episode()]
        told += [sorted(x.name for x in state.objects or ()), str(state.game_variables), state.tic]
        told += [[(x.ceiling_height, len(x.lines)) for x in state.sectors or ()]]
        while not game.is_episode_finished():
            told += [game.make_action([0, False], 12), game.get_episode_time()]
        told += [game.get_total_reward(), game.get_state(), game.is_player_dead()]
        return [*told, game.is_episode_timeout_reached()], state


@pytest.mark.parametrize("set_up", [by_setters, by_config, by_level])
def test_a_program_cannot_tell_our_doom_game_from_vizdooms(set_up):
    (ours, state), (theirs, real) = (story(kind(), set_up) for kind in (DoomGame, vzd.DoomGame))
    assert ours == theirs
    assert np.median(abs(state.screen_buffer.astype(int) - real.screen_buffer)) <= 2
    for label in state.labels or ():
        rows, columns = np.nonzero(state.labels_buffer == label.value)
        assert (columns.min(), rows.max() + 1) == (label.x, label.y + label.height)


def test_a_seed_fixes_a_doom_games_episodes_and_a_kill_ends_one():
    game = DoomGame()
    game.load_config("basic.cfg")
    game.set_objects_info_enabled(True)
    returns = []
    for _ in range(2):
        game.set_seed(5)
        game.init()
        while not game.is_episode_finished():
            player, monster = game.get_state().objects
            left = monster.position_y - player.position_y
            game.set_action([left > 24, left < -24, abs(left) <= 24])
            game.advance_action(4)
        returns.append(game.get_total_reward())
    assert returns[0] == returns[1] > 0 and game.get_game_variable(vzd.GameVariable.KILLCOUNT) == 1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x.make_action([0, 0, 1]), UserError, r"make_action\(action, 4\)"),
        (lambda x: x.set_automap_buffer_enabled(True), UserError, "no automap"),
        (lambda x: x.add_game_args("-host 2"), UserError, "no multiplayer"),
        (lambda x: x.set_mode(vzd.Mode.SPECTATOR), UserError, "neural-doom play"),
        (lambda x: x.save("a.png"), AttributeError, "clone_state"),
        (lambda x: x.new_episod(), AttributeError, "Did you mean 'new_episode'"),
        (lambda x: (x.close(), x.get_state()), UserError, r"call init\(\) first"),
    ],
)
def test_what_a_doom_game_lacks_says_so(call, error, message):
    game = DoomGame()
    game.load_config("basic.cfg")
    game.init()
    with pytest.raises(error, match=message):
        call(game)
