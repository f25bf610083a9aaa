"""Counters stay inside their real range."""

import numpy as np
import pytest

from neural_doom_env.data.episode import Episode, write_episode
from neural_doom_env.data.recording import Recording
from neural_doom_env.data.timeline import outcomes_of
from neural_doom_env.manifest import find_world
from neural_doom_env.scenario import HEALTH, LEAST_COUNT, SCENARIOS


def test_refilled_ammo_stops_where_real_dooms_does(make, env_id):
    env = make(env_id, scenario="defend_the_line")
    env.reset(seed=0)
    assert max(env.step(0)[4]["ammo"] for _ in range(45)) == 200


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_shipped_world_keeps_its_books_under_random_play(name, make_vec):
    envs = make_vec("NeuralDoom-v0", 8, scenario=name, obs_type="latent", start="recorded")
    scenario, rng = envs.scenario, np.random.default_rng(0)
    before, ended = envs.reset(seed=0)[1], np.zeros(8, bool)
    for actions in rng.integers(len(scenario.actions), size=(25, 8)):
        _, reward, terminated, truncated, info = envs.step(actions)
        assert (info["ammo"] >= 0).all() and (info["ammo"] <= 200).all()
        assert (info["health"] <= (200 if scenario.is_level else 100)).all()
        assert (info["kills"] >= before["kills"])[~ended].all() and not reward[ended].any()
        if scenario.kill_ends:
            assert (info["kills"] <= 1).all()
        elif scenario.is_level:  # which has an exit too
            assert terminated[info["health"] <= 0].all()
        else:
            assert (terminated == (info["health"] <= 0)).all()
        before, ended = info, terminated | truncated


def test_a_new_world_knows_its_recordings_range(debug_world):
    assert find_world(None, debug_world)[1].counter_limits[::2] == (26, 100)


def test_an_instant_death_and_a_large_count_do_not_wrap(recording, tmp_path):
    data, path = Recording([recording]), tmp_path / "0.safetensors"
    old = next(each for each in data.episodes if each.header.ending == "death")
    names = ("actions", "rewards", "tics", "variables", "sprites", "actors", "sectors")
    arrays = {name: old.array(name).copy() for name in names}
    arrays["variables"][-1, HEALTH], arrays["variables"][:, 0] = -999_900, 40_000
    write_episode(path, old.header, old.frames(), old.labels(), **arrays)
    episode = Episode(path)
    last = episode.counters(data.scenario)[-2] + outcomes_of(episode, data.scenario)[-1, :3]
    assert last[::2].tolist() == [40_000, LEAST_COUNT]
