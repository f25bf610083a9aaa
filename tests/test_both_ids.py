"""The rules that NeuralDoom-v0 and RealDoom-v0 share."""

import random

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.env_checker import check_env as sb3_check_env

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
def test_a_resized_screen_is_the_area_average_of_the_whole_one(make, env_id, size):
    env = make(env_id, obs_type="screen", screen_size=size, render_mode="rgb_array")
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
        ({"frame_skip": 1}, "frame_skip must be 4"),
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
