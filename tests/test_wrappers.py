"""A user's own reward."""

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from neural_doom_env.wrappers import CounterReward, VectorCounterReward

FIRE, STEPS = 1, 6


def thrift(ammo, health, **_):
    return 1 + 10 * ammo + health / 100


def test_the_reward_adds_up_to_the_counters_changes(env_id, make):
    env = CounterReward(make(env_id), lambda kills, health, reward, **_: health + kills - reward)
    env.reset(seed=0)
    total, terminated = 0, False
    while not terminated:
        _, reward, terminated, _, info = env.step(FIRE)
        total += reward
    assert info["kills"] and total == info["health"] - 100 + 1


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_env_gives_the_single_envs_rewards(env_id, mode, make, make_vec):
    env = CounterReward(make(env_id, max_episode_steps=STEPS), thrift)
    env.reset(seed=0)
    episode = [env.step(FIRE)[1] for _ in range(STEPS)]
    assert min(episode) == -9

    envs = VectorCounterReward(
        make_vec(env_id, 2, max_episode_steps=STEPS, autoreset_mode=mode), thrift
    )
    envs.reset(seed=0)
    for _ in range(2):
        rewards = [envs.step(np.array([FIRE, 0]))[1].tolist() for _ in range(STEPS)]
        assert rewards == [[reward, 1] for reward in episode]
        if mode == AutoresetMode.NEXT_STEP:
            assert envs.step(np.array([FIRE, 0]))[1].tolist() == [0, 0]
        elif mode == AutoresetMode.DISABLED:
            for mask in np.eye(2, dtype=bool):
                envs.reset(options={"reset_mask": mask})


def test_tensors_stay_tensors_and_a_restore_is_no_change(make_vec):
    envs = VectorCounterReward(make_vec("NeuralDoom-v0", 2, output="torch"), thrift)
    envs.reset(seed=0)
    state = envs.unwrapped.clone_state()
    first = sum(envs.step([FIRE, 0])[1] for _ in range(STEPS))
    envs.restore_state(state)
    assert first.equal(sum(envs.step([FIRE, 0])[1] for _ in range(STEPS))) and first[0] < 0


def test_a_restore_past_the_wrappers_is_no_change(make, make_vec):
    single = CounterReward(make("NeuralDoom-v0"), thrift)
    batch = VectorCounterReward(make_vec("NeuralDoom-v0", 1), thrift)
    for env, action in ((single, FIRE), (batch, [FIRE])):
        env.reset(seed=0)
        state = env.unwrapped.clone_state()
        first = [env.step(action)[1] for _ in range(STEPS)]
        env.unwrapped.restore_state(state)
        assert [env.step(action)[1] for _ in range(STEPS)] == first and min(first) < 0


def test_a_restored_ending_is_still_followed_by_a_reset(make_vec):
    envs = VectorCounterReward(make_vec("NeuralDoom-v0", 1, max_episode_steps=STEPS), thrift)
    envs.reset(seed=0)
    for _ in range(STEPS):
        envs.step([FIRE])
    envs.restore_state(envs.unwrapped.clone_state())
    assert envs.step([FIRE])[1] == 0
