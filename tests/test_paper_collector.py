"""The paper's agent, and each term of its reward against the real engine."""

import numpy as np
import pytest

from neural_doom_env.agents import paper_collector
from neural_doom_env.agents.collector import collecting_envs
from neural_doom_env.agents.human_reward import HumanLikeReward
from neural_doom_env.data.recording import Recording
from neural_doom_env.envs.real import RealDoomEnv
from neural_doom_env.pipelines.record import RecordSettings, record
from neural_doom_env.scenario import get_scenario

LEVEL = get_scenario("freedoom_e1m1")


@pytest.fixture
def after(keep):
    """`after(commands, *buttons)` gives console commands, holds buttons, and sums each term."""
    env = keep(HumanLikeReward(RealDoomEnv(LEVEL)))
    env.reset(seed=0)

    def play(commands, *buttons, steps=6):
        for command in commands:
            env.unwrapped.engine._game.send_game_command(command)
        totals = {}
        for _ in range(steps):
            _, reward, terminated, _, info = env.step(LEVEL.action(*buttons))
            assert reward == sum(info["reward_terms"].values()) and len(info["reward_terms"]) == 10
            for name, value in info["reward_terms"].items():
                totals[name] = totals.get(name, 0) + value
            if terminated:
                break
        play.info = info
        return {name: value for name, value in totals.items() if value}

    assert play([]) == {}
    return play


def test_a_pickup_and_its_health(after):
    assert after(["summon HealthBonus"], "MOVE_FORWARD", steps=2) == {"pickup": 100, "health": 10}


def test_armor(after):
    assert after(["give GreenArmor"]) == {"armor": 1000}


def test_a_weapon_is_a_pickup_and_ammo_counts_ten_times_when_gained(after):
    assert after(["give Shotgun"]) == {"pickup": 100, "ammo": 80}


def test_a_bullet_costs_one(after):
    assert after([], "ATTACK", steps=3) == {"ammo": -1}


def test_hitting_and_killing(after):
    terms = after(["god", "notarget", "summon ZombieMan"], "ATTACK", steps=40)
    assert terms["kill"] == 1000 == 1000 * after.info["kills"]
    assert terms["enemy_hit"] in (600, 900, 1200)  # 20 health, and 5 to 15 a bullet


def test_being_hit_and_dying(after):
    terms = after(["summon Cyberdemon"], "ATTACK", steps=200)
    assert terms["death"] == -5000 and terms["health"] == 10 * (after.info["health"] - 100)
    assert terms["player_hit"] in (-100, -200, -300, -400)  # a rocket, and its blast


def test_a_new_area_pays_by_its_distance_and_only_once(after):
    assert after(["warp -352 256"]) == {"new_area": 20 * (1 + 0.5 * 1)}
    assert after(["warp -352 192"]) == {"new_area": 20 * (1 + 0.5 * 2)}
    assert after(["warp -352 256"]) == {}


def test_a_secret(after):
    assert after(["notarget", "warp 480 710"], steps=12)["secret"] == 500


def agent_env(_=0):
    game = RealDoomEnv(LEVEL, obs_type="screen", automap=True)
    return paper_collector.PaperAgent(game, seed=(0,))


def test_the_agent_sees_the_map_and_the_actions_that_the_game_got(keep):
    env = keep(agent_env())
    first = env.reset(seed=0)[0]
    chosen = np.arange(200) % len(LEVEL.actions)
    seen = [env.step(action)[0] for action in chosen]
    taken = np.array([observation["actions"][-1] for observation in seen])
    assert seen[-1] in env.observation_space and (seen[-1]["automap"] != first["automap"]).any()
    assert seen[-1]["actions"].tolist() == taken[-32:].tolist()
    assert ((taken == chosen)[1:] | (taken[1:] == taken[:-1])).all()
    assert 0.4 < (taken[1:] == taken[:-1]).mean() < 0.6


def test_its_ppo_has_the_papers_settings(keep):
    model = paper_collector.make_paper_ppo(keep(collecting_envs(agent_env, 1)), device="cpu")
    assert (model.n_steps, model.gamma, model.ent_coef) == (512, 0.99, 0.1)
    assert (model.batch_size, model.n_epochs, model.learning_rate) == (64, 10, 1e-4)
    extractors = model.policy.features_extractor.extractors
    assert extractors["screen"].features_dim == extractors["automap"].features_dim == 512
    assert RecordSettings(policy="paper").games == 8


@pytest.mark.parametrize(
    ("policy", "names"),
    [("paper", {"learning paper ppo", "trained paper ppo"}), ("random", {"random"})],
)
def test_recording_with_it_or_at_random(policy, names, tmp_path, monkeypatch):
    short = {"n_steps": 16, "batch_size": 16, "n_epochs": 1}
    monkeypatch.setattr(paper_collector, "SETTINGS", paper_collector.SETTINGS | short)
    settings = RecordSettings(tmp_path, LEVEL.name, 16, 16, envs=1, device="cpu", policy=policy)
    assert record(settings)["steps"] == record(settings)["steps"] == 32
    episodes = Recording([tmp_path]).episodes
    assert {episode.header.policy for episode in episodes} == names
    assert not any(episode.array("rewards").any() for episode in episodes)  # the game's own
