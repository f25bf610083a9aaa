"""The bonus for health that PPO learns from where a game pays only for staying alive."""

from contextlib import closing

import numpy as np
import pytest

from neural_doom_env.agents import make_vec_env, with_health_bonus


@pytest.mark.parametrize("env_id", ["RealDoom-v0", "NeuralDoom-v0"])
def test_lost_health_is_paid_at_once_and_monitored_returns_stay_the_games(env_id):
    with closing(make_vec_env(env_id, 2, seed=0, scenario="health_gathering")) as monitored:
        venv = with_health_bonus(monitored)
        venv.reset()
        start = np.array([info["health"] for info in venv.unwrapped.reset_infos])
        totals, episodes = np.zeros(2), 0
        while episodes < 4:  # standing in the acid
            _, rewards, dones, infos = venv.step(np.zeros(2, int))
            totals += rewards
            for game in np.flatnonzero(dones):
                episode, left = infos[game]["episode"], max(infos[game]["health"], 0)
                assert 4 * episode["l"] - 103 <= episode["r"] <= 4 * episode["l"] - 100
                assert totals[game] == episode["r"] + 4 * (left - start[game])
                start[game] = venv.unwrapped.reset_infos[game]["health"]
                totals[game], episodes = 0, episodes + 1


@pytest.mark.parametrize("scenario", ["defend_the_center", "basic"])
def test_other_games_keep_their_reward(scenario):
    with closing(make_vec_env("RealDoom-v0", scenario=scenario)) as venv:
        assert with_health_bonus(venv) is venv
