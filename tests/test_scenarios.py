"""ViZDoom's arenas: our twin is its own env, and each formula gives the engine's reward."""

import numpy as np
import pytest
import torch

from neural_doom_env.agents import make_ppo, make_vec_env
from neural_doom_env.data.recording import Recording
from neural_doom_env.game.engine import stock_env
from neural_doom_env.pipelines.record import RecordSettings, record
from neural_doom_env.scenario import get_scenario

ARENAS = ["basic", "defend_the_line", "health_gathering", "take_cover"]


@pytest.mark.parametrize("name", ARENAS)
def test_the_twin_is_vizdooms_own_env(name, make, keep, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ours, theirs = make("RealDoom-v0", scenario=name), keep(stock_env(get_scenario(name)))
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    rng = np.random.default_rng(0)
    for seed in range(3):
        np.testing.assert_equal(ours.reset(seed=seed)[0], theirs.reset(seed=seed)[0])
        ended = False
        while not ended:
            action = rng.integers(ours.action_space.n) * (seed > 0)  # `basic` then times out
            mine, stock = ours.step(action), theirs.step(action)
            ended = stock[2]  # which ViZDoom also sets at a timeout
            assert mine[1:4] == (stock[1], ended and not stock[3], stock[3])
            if not ended:
                np.testing.assert_equal(mine[0], stock[0])


@pytest.mark.parametrize("name", ARENAS)
def test_the_formula_gives_the_recorded_reward_and_ending(name, tmp_path):
    record(RecordSettings(tmp_path, name, 0, 700, envs=1, policy="random"))
    scenario, endings = get_scenario(name), set()
    for episode in Recording([tmp_path]).episodes:
        counters = torch.from_numpy(episode.variables(scenario.counter_variables))
        tics = torch.from_numpy(episode.array("tics"))
        goal = (torch.arange(len(tics)) == len(tics) - 1) & (episode.header.ending == "goal")
        reward, ended = scenario.outcome(counters[:-1], counters[1:], tics, goal)
        assert reward.tolist() == episode.array("rewards").tolist()
        assert (tics[:-1] == 4).all() and 1 <= tics[-1] <= 4
        assert not ended[:-1].any() and ended[-1] == (episode.header.ending in ("death", "goal"))
        endings.add(episode.header.ending)
    assert ("goal" if name == "basic" else "death") in endings


def test_a_world_with_a_goal_and_a_reward_for_each_tic(make, make_vec):
    envs = make_vec("NeuralDoom-v0", 32, scenario="basic", obs_type="state")
    _, before = envs.reset(seed=0)
    playing, last_tics = np.ones(32, bool), set()
    for _ in range(40):
        _, reward, terminated, truncated, info = envs.step(np.ones(32, int))
        kills, bullets = info["kills"] - before["kills"], before["ammo"] - info["ammo"]
        tics = 106 * kills - 5 * bullets - reward
        assert not (terminated & (info["kills"] == 0)).any()
        assert terminated[playing & (info["kills"] > 0)].all()
        assert tics[playing & ~terminated] == pytest.approx(4, abs=0.1)
        last_tics |= set(tics[terminated])
        playing, before = ~(terminated | truncated), info
    assert last_tics and 0 < min(last_tics) <= max(last_tics) < 9

    # `basic` does not show health, and a context must not take that for death.
    seen = make("RealDoom-v0", scenario="basic").reset(seed=0)[0]
    context = {"frames": [seen["screen"]], "variables": [seen["gamevariables"]], "actions": []}
    assert (envs.reset(options={"context": context})[1]["health"] == 100).all()


def test_ppo_learns_from_scaled_rewards_and_reports_the_games(keep):
    venv = keep(make_vec_env("RealDoom-v0", scenario="health_gathering", max_episode_steps=16))
    model = make_ppo(venv, seed=0, n_steps=64, batch_size=64).learn(64)
    assert model.ep_info_buffer[0]["r"] == 64 and 0 < np.median(model.rollout_buffer.rewards) < 1
