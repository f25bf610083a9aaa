"""Stable-Baselines3 in both games."""

from contextlib import suppress
from functools import partial

import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env as sb3_make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from neural_doom_env.agents import (
    falling_rate,
    load_policy,
    make_ppo,
    make_vec_env,
    save_policy,
    with_bullet_price,
)
from neural_doom_env.agents.learning import learn
from neural_doom_env.agents.ppo import PEAK_RATE, DoomFeatures
from neural_doom_env.agents.shaping import ScaledRewards
from neural_doom_env.errors import UserError

FIRE = 1


def test_the_vec_env_ends_episodes_as_sb3s_own_does(keep, env_id):
    arguments = {"max_episode_steps": 8}
    ours = keep(make_vec_env(env_id, 2, seed=0, **arguments))
    theirs = keep(sb3_make_vec_env(env_id, 2, seed=0, env_kwargs=arguments))
    results = []
    for venv in (ours, theirs):
        venv.reset()
        for _ in range(8):
            observation, _, done, infos = venv.step(np.full(2, FIRE))
        assert done.all() and observation["gamevariables"][:, 0].tolist() == [26, 26]
        info = infos[1]
        assert info["TimeLimit.truncated"] and info["episode"]["l"] == 8
        assert info["terminal_observation"]["gamevariables"][0] == info["ammo"] < 26
        results.append({name: info[name] for name in ("ammo", "kills", "health")})
    assert results[0] == results[1]


@pytest.mark.parametrize("obs_type", ["dict", "screen", "latent"])
def test_a_policy_trained_in_the_world_plays_real_doom(keep, obs_type, tmp_path):
    dream = keep(make_vec_env("NeuralDoom-v0", 4, seed=0, obs_type=obs_type))
    real = keep(make_vec_env("RealDoom-v0", seed=0, obs_type=obs_type))
    model = make_ppo(dream, seed=0, n_steps=8, batch_size=32).learn(32)
    save_policy(model, tmp_path / "policy.safetensors")
    loaded = load_policy(make_ppo(real, seed=1), tmp_path / "policy.safetensors")
    torch.testing.assert_close(loaded.policy.state_dict(), model.policy.state_dict())
    assert real.step(loaded.predict(real.reset())[0])[3][0]["health"] == 100


def test_a_policy_for_other_observations_is_refused(keep, tmp_path):
    screen, both = (keep(make_vec_env(obs_type=name)) for name in ("screen", "dict"))
    save_policy(make_ppo(screen), tmp_path / "policy.safetensors")
    with pytest.raises(UserError, match="other observations"):
        load_policy(make_ppo(both), tmp_path / "policy.safetensors")


class Normed(DoomFeatures):
    def __init__(self, space):
        super().__init__(space)
        self.cnn.insert(1, torch.nn.BatchNorm2d(16))


def test_a_saved_policy_keeps_its_running_statistics(keep, tmp_path):
    def model(seed):
        network = {"features_extractor_class": Normed, "net_arch": []}
        return make_ppo(venv, seed, n_steps=8, batch_size=16, policy_kwargs=network)

    venv = keep(make_vec_env(n_envs=2, obs_type="screen"))
    save_policy(trained := model(0).learn(1), tmp_path / "policy")
    assert trained.policy.features_extractor.cnn[1].running_mean.any()
    loaded = load_policy(model(1), tmp_path / "policy")
    torch.testing.assert_close(loaded.policy.state_dict(), trained.policy.state_dict())


def test_a_policy_with_another_activation_or_with_zeros_is_refused(keep, tmp_path):
    venv, path = keep(make_vec_env(obs_type="state")), tmp_path / "policy"
    save_policy(make_ppo(venv, policy_kwargs={"net_arch": [256, 256]}), path)  # SB3's own is tanh
    with pytest.raises(UserError, match="another network"):
        load_policy(make_ppo(venv), path)
    path.write_bytes(path.read_bytes()[:-99] + bytes(99))
    with pytest.raises(UserError, match="is damaged"):
        load_policy(make_ppo(venv), path)


def test_a_rollout_does_not_grow_with_the_batch(keep):
    model = make_ppo(keep(make_vec_env(n_envs=64, obs_type="screen")))
    assert model.n_steps * 64 == 2048


def test_learning_resumes(keep, tmp_path):
    def run(steps):
        venv = keep(make_vec_env(n_envs=4, obs_type="latent", max_episode_steps=4))
        model = make_ppo(venv, seed=0, n_steps=8, batch_size=32)
        return model, learn(model, steps, tmp_path / "state.pt", "PPO")

    (first, curve), (same, _), (longer, longer_curve) = run(32), run(32), run(64)
    torch.testing.assert_close(same.policy.state_dict(), first.policy.state_dict())
    assert longer.num_timesteps == 64 and longer_curve[:8] == curve and len(longer_curve) == 16


def test_an_attribute_that_is_set_acts_or_raises(keep):
    dream, real = (keep(make_vec_env(name, 2)) for name in ("NeuralDoom-v0", "RealDoom-v0"))
    dream.set_attr("frame_temperature", 3.0)
    assert dream.unwrapped.batch.simulator.sampling.frame_temperature == 3
    for venv, name, value in (
        (dream, "frame_temperature", -1),
        (dream, "start", "recorded"),
        (real, "frame_temperature", 3.0),
    ):
        with pytest.raises(UserError, match=name):
            venv.set_attr(name, value)
    with pytest.raises(UserError, match="copy=False"):
        make_vec_env(copy=False)


@pytest.mark.filterwarnings("ignore:Training and eval env")
def test_sb3s_evaluation_works_where_rewards_are_scaled(keep):
    dream, real = (
        keep(make_vec_env(name, 2, scenario="basic", obs_type="screen", max_episode_steps=2))
        for name in ("NeuralDoom-v0", "RealDoom-v0")
    )
    callback = EvalCallback(real, n_eval_episodes=2, eval_freq=4)
    make_ppo(dream, seed=0, n_steps=4, batch_size=8).learn(8, callback)
    assert callback.last_mean_reward <= -8


def test_rewards_are_scaled_as_sb3_scales_them(keep):
    rewards = []
    for wrapper in (ScaledRewards, partial(VecNormalize, norm_obs=False)):
        venv = make_vec_env("RealDoom-v0", 2, 0, scenario="basic", max_episode_steps=7)
        venv = wrapper(keep(venv), gamma=0.9)
        venv.reset()
        rewards.append([venv.step(np.array([1, 2]))[1] for _ in range(20)])
    np.testing.assert_allclose(*rewards, rtol=1e-5)


def test_a_bullet_costs_the_learner_and_not_the_score(keep, env_id):
    venv = with_bullet_price(keep(make_vec_env(env_id, seed=0, max_episode_steps=12)), 0.25)
    venv.reset()
    for _ in range(2):
        steps = [venv.step(np.array([FIRE])) for _ in range(12)]
        last = steps[-1][3][0]
        assert last["ammo"] < 26 and last["episode"]["r"] == last["kills"]
        assert sum(step[1][0] for step in steps) == last["kills"] - 0.25 * (26 - last["ammo"])


@pytest.mark.parametrize(("scenario", "price"), [("basic", 1), ("take_cover", 1), (None, 0)])
def test_no_price_where_bullets_have_one_or_kills_have_none(keep, scenario, price):
    venv = keep(make_vec_env("RealDoom-v0", scenario=scenario))
    assert with_bullet_price(venv, price) is venv


def test_a_falling_rate_goes_on_falling_after_a_resume(keep, tmp_path, monkeypatch):
    rates, train = [], PPO.train

    def note(model):
        train(model)
        rates.append(model.policy.optimizer.param_groups[0]["lr"] / PEAK_RATE)
        if len(rates) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(PPO, "train", note)
    for _ in range(2):
        venv = keep(make_vec_env(n_envs=2, obs_type="latent"))
        model = make_ppo(venv, 0, n_steps=2, batch_size=4, learning_rate=falling_rate)
        with suppress(KeyboardInterrupt):
            learn(model, 16, tmp_path / "state.pt", "PPO")
    assert rates == pytest.approx([0.854, 0.5, 0.5, 0.146, 0.01], abs=1e-3)


def test_one_wrong_action_moves_no_game(keep, env_id):
    venv, screens = keep(make_vec_env(env_id, 2, obs_type="screen")), []
    for mistakes in (0, 1):
        venv.seed(0)
        venv.reset()
        for _ in range(mistakes):
            with pytest.raises(UserError, match="actions must be"):
                venv.step(np.array([2, 9]))
        screens.append(venv.step(np.array([2, 2]))[0])
    np.testing.assert_equal(*screens)
