"""What only NeuralDoom-v0 does: batches, branches, contexts and sampling settings."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import data_equivalence

NEURAL = "NeuralDoom-v0"
EXACT = {"obs_type": "latent", "dtype": "float32", "device": "cpu"}
WAIT, FIRE, RIGHT, LEFT = range(4)
ACTIONS = [FIRE, FIRE, RIGHT, RIGHT, RIGHT, FIRE, LEFT, WAIT]


def play(env, actions=ACTIONS):
    return [env.step(action) for action in actions]


@pytest.mark.parametrize("start", ["episode", "recorded"])
def test_env_i_of_a_batch_is_a_single_env_with_seed_s_plus_i(make, make_vec, start):
    envs, env = make_vec(NEURAL, 135, start=start, **EXACT), make(NEURAL, start=start, **EXACT)
    envs.reset(seed=10)
    env.reset(seed=10 + 130)  # beyond the first slice of a CPU's batch
    rng = np.random.default_rng(0)
    for action in ACTIONS[:4]:
        actions = rng.integers(4, size=135)
        actions[130] = action
        latents, *_, infos = envs.step(actions)
        latent, *_, info = env.step(action)
        np.testing.assert_allclose(latents[130], latent, atol=0.01)
        assert info == {name: infos[name][130] for name in info}


def test_seeds_differ_and_an_unseeded_reset_goes_on(make):
    env, endings = make(NEURAL, **EXACT), []
    for seed in (0, 1, None, None):
        env.reset(seed=seed)
        endings.append(play(env)[-1][0].tobytes())
    assert len(set(endings)) == 4


def test_single_envs_share_their_weights(make):
    first, second = (make(NEURAL).unwrapped.simulator.batch.artist.pictures for _ in range(2))
    assert first.denoiser is second.denoiser


def test_restoring_repeats_the_future_and_a_seed_redraws_it(make):
    env = make(NEURAL, **EXACT).unwrapped
    env.reset(seed=0)
    observation = play(env)[-1][0]
    state = env.clone_state()
    future = play(env)
    assert np.array_equal(env.restore_state(state)[0], observation)
    assert data_equivalence(play(env), future, exact=True)
    env.restore_state(state, seed=1)
    assert not np.array_equal(play(env)[-1][0], future[-1][0])


def test_one_state_fills_a_batch(make, make_vec):
    env, envs = make(NEURAL, **EXACT).unwrapped, make_vec(NEURAL, 3, **EXACT)
    env.reset(seed=0)
    latent, *_, info = play(env)[-1]
    latents, infos = envs.restore_state(env.clone_state(), seed=0)
    assert (latents == latent).all() and (infos["ammo"] == info["ammo"]).all()
    latents = envs.step(np.full(3, RIGHT))[0]
    assert not np.array_equal(latents[0], latents[1])
    with pytest.raises(ValueError, match="3 games cannot be restored into 1"):
        env.restore_state(envs.clone_state())


def test_a_state_belongs_to_its_world(make, debug_world):
    env = make(NEURAL).unwrapped
    env.reset()
    with pytest.raises(ValueError, match="same world"):
        make(NEURAL, checkpoint=debug_world).unwrapped.restore_state(env.clone_state())


@pytest.fixture
def context(make):
    real = make("RealDoom-v0")
    seen = [real.reset(seed=0)[0], *(result[0] for result in play(real))]
    return {
        "frames": [observation["screen"] for observation in seen],
        "actions": ACTIONS,
        "variables": [observation["gamevariables"] for observation in seen],
    }


def test_a_context_starts_from_the_real_game(make, context):
    observation, _ = make(NEURAL).reset(options={"context": context})
    assert np.array_equal(observation["gamevariables"], context["variables"][-1])
    errors = [np.square(observation["screen"] / 1.0 - frame).mean() for frame in context["frames"]]
    assert errors[-1] < errors[0]


@pytest.mark.parametrize(
    "damage", [{"frames": np.zeros((9, 60, 80, 3), np.uint8)}, {"actions": [0]}, {"variables": []}]
)
def test_a_bad_context_is_named(make, context, damage):
    with pytest.raises(ValueError, match=f"context {next(iter(damage))}"):
        make(NEURAL).reset(options={"context": context | damage})


def test_a_masked_reset_touches_only_its_games(make_vec):
    envs = make_vec(NEURAL, 2, **EXACT)
    envs.reset(seed=0)
    for _ in range(8):
        before, *_ = envs.step(np.full(2, FIRE))
    options = {"reset_mask": np.array([True, False])}
    after, info = envs.reset(options=options)
    assert "reset_mask" in options and info["_ammo"].tolist() == [True, False]
    assert np.array_equal(after[1], before[1]) and info["ammo"][0] == 26 > info["ammo"][1]


def test_the_scenarios_timeout_needs_no_wrapper(make):
    env = make(NEURAL, **EXACT).unwrapped
    env.reset(seed=0)
    env.simulator.state.steps.fill_(2100 // 4 - 2)
    assert [result[3] for result in play(env, [WAIT, WAIT])] == [False, True]


def test_zero_temperatures_leave_nothing_to_the_seed(make):
    env = make(NEURAL, frame_temperature=0, event_temperature=0, **EXACT).unwrapped
    env.reset(seed=0)
    state, futures = env.clone_state(), []
    for seed in (1, 2):
        env.restore_state(state, seed)
        futures.append(play(env))
    assert data_equivalence(*futures, exact=True)


def test_torch_output_equals_numpy_output(make_vec):
    results = {}
    for output, actions in (("numpy", np.array([1, 2])), ("torch", torch.tensor([1, 2]))):
        envs = make_vec(NEURAL, 2, obs_type="screen", output=output)
        envs.reset(seed=0)
        results[output] = envs.step(actions)[:4]
    for array, tensor in zip(*results.values(), strict=True):
        assert isinstance(tensor, torch.Tensor) and np.array_equal(array, tensor.cpu())


def test_bf16_steps_close_to_fp32(make):
    screens = []
    for dtype in ("float32", "bfloat16"):
        env = make(NEURAL, obs_type="screen", dtype=dtype, event_temperature=0)
        env.reset(seed=0)
        screens.append(env.step(LEFT)[0].astype(float))
    assert np.abs(screens[0] - screens[1]).mean() < 1


def test_a_latent_that_is_not_finite_raises(make):
    env = make(NEURAL, scenario="basic", kind="pixels").unwrapped
    env.reset(seed=0)
    env.simulator.state.games.latents.fill_(torch.nan)
    with pytest.raises(FloatingPointError):
        env.step(WAIT)


@pytest.mark.parametrize(
    "arguments",
    [
        {"denoising_steps": 0},
        {"frame_temperature": -1},
        {"event_temperature": float("nan")},
        {"start": "middle"},
        {"dtype": "int8"},
        {"device": "gpu"},
        {"output": "jax"},
        {"autoreset_mode": "never"},
        {"max_episode_steps": 0},
    ],
)
def test_bad_arguments_are_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        gym.make_vec(NEURAL, 2, **arguments)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_cuda_without_a_gpu():
    with pytest.raises(ValueError, match="device 'cuda' is not available"):
        gym.make(NEURAL, device="cuda")


@pytest.mark.parametrize("obs_type", ["dict", "screen", "latent"])
def test_the_batched_space_is_gymnasiums_without_its_memory(make_vec, obs_type):
    envs = make_vec("NeuralDoom-v0", 3, obs_type=obs_type)
    space = envs.observation_space
    assert space == gym.vector.utils.batch_space(envs.single_observation_space, 3)
    assert space.sample() in space and envs.reset(seed=0)[0] in space
    box = space["screen"] if obs_type == "dict" else space
    assert box.low.strides[0] == box.high.strides[0] == box.bounded_above.strides[0] == 0


@pytest.mark.parametrize("copied", [lambda env: env, copy.deepcopy])
def test_a_restored_game_ends_when_the_original_would(make, copied):
    env = make(NEURAL, max_episode_steps=5, **EXACT)
    env.reset(seed=0)
    play(env, [WAIT] * 2)
    state = env.unwrapped.clone_state()
    env.reset()
    for _ in range(2):  # from an earlier step, and then from a later one
        env = copied(env)
        env.unwrapped.restore_state(state)
        assert [result[3] for result in play(env, [WAIT] * 3)] == [False, False, True]


@pytest.mark.parametrize(
    "setting", [{"frame_temperature": 3.0}, {"event_temperature": 100.0}, {"denoising_steps": 2}]
)
def test_sampling_can_change_between_steps(make, setting, monkeypatch):
    monkeypatch.setattr("neural_doom_env.simulator.STEPS_BEFORE_TRACING", 1)
    env, made_so = make(NEURAL, **EXACT), make(NEURAL, **EXACT, **setting)
    env.reset(seed=0)
    usual = play(env, [FIRE])
    env.set_wrapper_attr(*next(iter(setting.items())))
    env.reset(seed=0), made_so.reset(seed=0)
    changed = play(env, [FIRE])
    assert data_equivalence(changed, play(made_so, [FIRE]), exact=True)
    assert not data_equivalence(changed, usual)
