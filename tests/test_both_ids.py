"""The rules that NeuralDoom-v0 and RealDoom-v0 share."""

import random
from contextlib import contextmanager, nullcontext
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.env_checker import check_env as sb3_check_env

from neural_doom_env.agents import make_vec_env
from neural_doom_env.kernels.frames import to_frames, to_pixels

WAIT, FIRE, RIGHT, LEFT = range(4)


@pytest.mark.parametrize("obs_type", ["dict", "screen", "latent"])
def test_gymnasium_checker(make, env_id, obs_type):
    check_env(make(env_id, obs_type=obs_type).unwrapped, skip_render_check=obs_type != "dict")


@pytest.mark.parametrize("obs_type", ["dict", "screen"])
def test_sb3_checker(make, env_id, obs_type):
    sb3_check_env(make(env_id, obs_type=obs_type))


@pytest.mark.parametrize(
    "arguments", [{}, {"obs_type": "screen", "screen_size": (42, 50)}, {"obs_type": "latent"}]
)
def test_spaces_are_equal_and_hold_the_observations(make, arguments):
    neural, real = (make(name, **arguments) for name in ("NeuralDoom-v0", "RealDoom-v0"))
    assert neural.observation_space == real.observation_space
    assert neural.action_space == real.action_space
    for env in (neural, real):
        assert env.reset(seed=0)[0] in env.observation_space
        assert env.step(FIRE)[0] in env.observation_space


@pytest.mark.parametrize("size", [(60, 80), (30, 80), (15, 20), (84, 84), (240, 320)])
def test_a_resized_screen_is_the_area_average_of_the_whole_one(make, env_id, size, debug_world):
    world = debug_world if size == (240, 320) else None  # a mapped one really draws that size
    env = make(
        env_id, checkpoint=world, obs_type="screen", screen_size=size, render_mode="rgb_array"
    )
    screen, _ = env.reset(seed=0)
    wanted = to_frames(to_pixels(torch.from_numpy(env.render())[None]), size)[0].numpy()
    assert np.abs(screen / 1.0 - wanted).mean() < 0.6


def test_an_episode_keeps_its_books(make, env_id):
    env = make(env_id)
    observation, before = env.reset(seed=1)
    assert before == {"ammo": 26, "kills": 0, "health": 100}
    for step in range(525):
        last_screen = observation["screen"]
        observation, reward, terminated, truncated, info = env.step([RIGHT, FIRE, FIRE][step % 3])
        assert observation["gamevariables"].tolist() == [info["ammo"], info["health"]]
        assert all(type(value) is int for value in info.values())
        assert info["ammo"] >= 0 and info["kills"] >= before["kills"]
        assert terminated == (info["health"] <= 0) and not truncated
        assert reward == info["kills"] - before["kills"] - terminated
        before = info
        if terminated:
            break
    assert terminated and info["ammo"] < 26
    assert last_screen.any() and np.array_equal(observation["screen"], last_screen)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(WAIT)


def test_a_time_limit_truncates_with_a_new_frame(make_vec, env_id):
    envs = make_vec(env_id, 2, obs_type="screen", max_episode_steps=3)
    screens, _ = envs.reset(seed=0)
    for step in (1, 2, 3):
        before = screens
        screens, _, terminated, truncated, _ = envs.step(np.array([LEFT, LEFT]))
        assert truncated.tolist() == [step == 3] * 2 and not terminated.any()
    assert not np.array_equal(screens, before)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_autoreset_modes(make_vec, env_id, mode):
    envs = make_vec(env_id, 2, max_episode_steps=8, autoreset_mode=mode)
    assert envs.metadata["autoreset_mode"] == mode
    envs.reset(seed=0)
    fire = np.array([FIRE, FIRE])
    for _ in range(8):
        *_, truncated, info = envs.step(fire)
    assert truncated.all()
    last = info["final_info"] if mode == AutoresetMode.SAME_STEP else info
    assert (last["ammo"] < 26).all()
    if mode == AutoresetMode.SAME_STEP:
        assert info["final_obs"][1]["gamevariables"][0] == last["ammo"][1]
    elif mode == AutoresetMode.NEXT_STEP:
        _, reward, terminated, truncated, info = envs.step(fire)
        assert not (reward.any() or terminated.any() or truncated.any())
    else:
        _, info = envs.reset(options={"reset_mask": truncated})
    assert info["ammo"].tolist() == [26, 26]


@pytest.mark.parametrize("action", [4, -1, 1.0, "1", None, True, [1], np.array([1]), [[1], []]])
def test_a_wrong_action_leaves_the_episode_untouched(make, env_id, action):
    env = make(env_id).unwrapped
    env.reset(seed=2)
    wanted = env.step(LEFT)
    env.reset(seed=2)
    with pytest.raises(ValueError, match="action must be an integer from 0 to 3"):
        env.step(action)
    assert data_equivalence(env.step(LEFT), wanted, exact=True)


def test_every_kind_of_integer_is_an_action(make, env_id):
    env, results = make(env_id), []
    for action in (LEFT, np.uint8(LEFT), np.array(LEFT), torch.tensor(LEFT)):
        env.reset(seed=0)
        results.append(env.step(action))
    assert all(data_equivalence(result, results[0], exact=True) for result in results)


def test_step_before_reset(make, env_id):
    with pytest.raises(gym.error.ResetNeeded, match="reset"):
        make(env_id).unwrapped.step(WAIT)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"obs_typ": "screen"}, "obs_typ"),
        ({"obs_type": "pixels"}, "'dict', 'screen', 'latent'"),
        ({"scenario": "defend"}, "defend_the_center"),
        ({"checkpoint": "no/such/folder"}, "no/such/folder"),
        ({"frame_skip": 0}, "frame_skip must be a whole number"),
        ({"frame_skip": 8, "checkpoint": "basic-pixels"}, "frame_skip must be 4"),
        ({"screen_size": 84}, "screen_size"),
        ({"screen_size": (0, 84)}, "screen_size"),
    ],
)
def test_bad_arguments_name_the_cause(env_id, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gym.make(env_id, **arguments)


def test_global_random_state_is_left_alone(make, env_id):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before = states()
    env = make(env_id)
    env.reset()
    env.step(FIRE)
    assert states() == before


def test_returned_arrays_are_the_callers(make, env_id):
    env = make(env_id, render_mode="rgb_array")
    observation, _ = env.reset(seed=0)
    kept = {name: array.copy() for name, array in observation.items()}
    assert np.array_equal(env.render(), kept["screen"])
    for action in [FIRE] * 6 + [LEFT]:
        env.step(action)
    assert data_equivalence(observation, kept, exact=True)


@pytest.mark.parametrize("actions", [[2, 9], [2], [2.0, 1.0], [[2, 1]], None])
def test_wrong_actions_move_no_game_of_a_batch(make_vec, env_id, actions):
    envs = make_vec(env_id, 2)
    envs.reset(seed=2)
    wanted = envs.step([LEFT, LEFT])
    envs.reset(seed=2)
    with pytest.raises(ValueError, match="actions must be integers of shape"):
        envs.step(actions)
    assert data_equivalence(envs.step([LEFT, LEFT]), wanted, exact=True)


def test_episode_statistics_survive_a_partial_reset(make_vec, env_id):
    envs = gym.wrappers.vector.RecordEpisodeStatistics(make_vec(env_id, 2, max_episode_steps=3))
    envs.reset(seed=0)
    envs.step([WAIT, WAIT])
    envs.reset(options={"reset_mask": np.array([True, False])})
    info = [envs.step([WAIT, WAIT]) for _ in range(2)][-1][4]
    assert info["episode"]["l"].tolist() == [0, 3]


def outline(value):
    """All of a result but its numbers."""
    if isinstance(value, dict):
        return {name: outline(each) for name, each in value.items()}
    if isinstance(value, tuple):
        return tuple(map(outline, value))
    return (value.dtype, value.shape) if isinstance(value, np.ndarray) else type(value)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_twins_accept_refuse_and_report_alike(make_vec, mode):
    masks = ([True, False], [False, False], torch.tensor([False, True]), [1, 0], [True])
    calls = [
        lambda envs: envs.step([1, 1]),
        lambda envs: envs.reset(options={"reset_mask": [True, False]}),
        *(lambda envs, x=x: envs.reset(seed=x) for x in (-1, 1.5, [1], [1, None], np.int64(3))),
        lambda envs: envs.reset(options={"mask": None}),
        *(lambda envs, x=x: envs.reset(options={"reset_mask": x}) for x in masks),
        *[lambda envs: envs.step(torch.tensor([1, 2]))] * 3,
        lambda envs: envs.render(),
        lambda envs: envs.get_attr("counters"),
        lambda envs: (envs.call("render"), envs.call("scenario")),
        lambda envs: envs.set_attr("obs_type", "latent"),
        lambda envs: envs.close(),
        lambda envs: envs.step([1, 1]),
        lambda envs: envs.reset(seed=0),
    ]

    def outcome(call, envs):
        try:
            return outline(call(envs))
        except (ValueError, gym.error.ResetNeeded) as error:
            return type(error)

    neural, real = (
        make_vec(name, 2, max_episode_steps=2, autoreset_mode=mode)
        for name in ("NeuralDoom-v0", "RealDoom-v0")
    )
    for number, call in enumerate(calls):
        assert outcome(call, neural) == outcome(call, real), number


@contextmanager
def changed(change, value, usual):
    change(value)
    try:
        yield
    finally:
        change(usual)


MODES = {
    "autocast": lambda: torch.autocast("cpu", torch.bfloat16),
    "inference": torch.inference_mode,
    "device": lambda: torch.device("meta"),
    "dtype": lambda: changed(torch.set_default_dtype, torch.float64, torch.float32),
    "precision": lambda: changed(torch.set_float32_matmul_precision, "medium", "highest"),
    "determinism": lambda: changed(torch.use_deterministic_algorithms, True, False),
    "no mkldnn": lambda: changed(partial(setattr, torch.backends.mkldnn, "enabled"), False, True),
}


@pytest.mark.parametrize("mode", MODES)
def test_no_mode_of_the_callers_changes_or_breaks_an_env(make, env_id, mode, monkeypatch):
    monkeypatch.setattr(
        "neural_doom_env.simulator.STEPS_BEFORE_TRACING", 2 + 9 * (mode != "autocast")
    )

    def play(around):
        with around():
            env = make(env_id, obs_type="latent")
            results = [env.reset(seed=0), *(env.step(FIRE) for _ in range(2))]
        return [*results, env.step(LEFT), env.reset(seed=1)]

    assert data_equivalence(play(MODES[mode]), play(nullcontext), exact=True)


@pytest.mark.parametrize("name", ["obs_type", "max_episode_steps", "start", "scenario"])
def test_an_argument_that_cannot_change_raises(make, env_id, name):
    with pytest.raises(ValueError, match=f"{name} cannot be set"):
        make(env_id).set_wrapper_attr(name, 1)


@pytest.mark.parametrize("obs_type", ["dict", "state"])
def test_the_render_mode_can_change(make, env_id, obs_type):
    early, late = (make(env_id, obs_type=obs_type, render_mode=x) for x in ("rgb_array", None))
    early.reset(seed=0), late.reset(seed=0)
    late.set_wrapper_attr("render_mode", "rgb_array")
    for _ in range(6):
        early.step(FIRE), late.step(FIRE)
        assert np.array_equal(early.render(), late.render())


@pytest.mark.parametrize("real_envs", [0, 1, 2])
def test_sb3s_set_attr_reaches_every_game(keep, real_envs):
    venv = keep(make_vec_env(n_envs=2, real_envs=real_envs))
    for name, value in (("render_mode", "rgb_array"), ("note", [1, 2])):
        venv.set_attr(name, value)
        assert venv.get_attr(name) == [value] * 2
    venv.reset()
    assert venv.render().shape == (240, 160, 3)


def test_a_generator_fixes_the_episodes(make, make_vec, env_id):
    def play(env, seed):
        if batch := hasattr(env, "num_envs"):
            env.set_attr("np_random", np.random.default_rng(seed).spawn(2))
        else:
            env.np_random = np.random.default_rng(seed)
        env.reset()
        return [env.step([FIRE, LEFT] if batch else FIRE)[0] for _ in range(20)]

    for env in (make(env_id, obs_type="screen"), make_vec(env_id, 2, obs_type="screen")):
        first, other, again = (play(env, seed) for seed in (1, 2, 1))
        assert np.array_equal(first, again) and not np.array_equal(first, other)
