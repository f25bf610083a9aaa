"""PPO really learns in a shipped world."""

import numpy as np

from neural_doom_env.agents import make_ppo, make_vec_env
from neural_doom_env.evaluation.episodes import score
from neural_doom_env.evaluation.players import random_player


def test_ppo_that_has_only_dreamed_beats_random_play(keep, make_vec):
    view = {"scenario": "basic", "obs_type": "state"}
    venv = keep(make_vec_env("NeuralDoom-v0", 32, **view))
    model = make_ppo(venv, seed=0, n_steps=16, batch_size=128, learning_rate=1e-3).learn(14_000)
    envs = make_vec("NeuralDoom-v0", 64, **view)
    players = (lambda seen, _: model.predict(seen)[0], random_player(envs.scenario, 0))
    learned, random = (score(envs, player, 64, 1000).episode_return for player in players)
    assert learned.mean - random.mean > np.hypot(learned.margin, random.margin)
