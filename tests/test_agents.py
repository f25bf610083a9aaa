"""Stable-Baselines3 in both games."""

import numpy as np
import pytest
import torch
from stable_baselines3.common.env_util import make_vec_env as sb3_make_vec_env

from neural_doom_env.agents import load_policy, make_ppo, make_vec_env, save_policy
from neural_doom_env.agents.learning import learn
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
