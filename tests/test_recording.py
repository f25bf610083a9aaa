"""What `record` writes, and the windows that training cuts from it."""

import itertools
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from neural_doom_env.data.episode import Episode
from neural_doom_env.data.objects import object_masks
from neural_doom_env.data.recording import Recording, episode_paths
from neural_doom_env.data.timeline import Timeline
from neural_doom_env.errors import UserError
from neural_doom_env.game.engine import Engine
from neural_doom_env.pipelines.record import RecordSettings, record
from neural_doom_env.scenario import get_scenario
from neural_doom_env.worlds.legacy.screen.tracks import arrivals

SCENARIO = get_scenario(None)


@pytest.fixture(scope="module")
def episodes(recording):
    return Recording([recording]).episodes


def test_every_step_is_recorded(episodes):
    assert sum(episode.header.steps for episode in episodes) == 2048 + 400  # a rollout, then play
    assert len({episode.header.seed for episode in episodes}) == len(episodes)


def test_a_blind_player_repeats_a_new_loop_of_keys_in_each_episode(tmp_path):
    record(RecordSettings(tmp_path, "health_gathering", 0, 1500, envs=1, policy="blind"))
    whole = [x.array("actions") for x in Recording([tmp_path]).episodes[:-1]]
    assert len({x[:90].tobytes() for x in whole}) > len(whole) / 2 > 2
    for keys in whole:
        assert any(np.array_equal(keys[n:], keys[:-n]) for n in range(1, min(len(keys), 121)))


def test_an_episode_replays_in_the_engine(episodes, keep):
    episode, engine = episodes[0], keep(Engine(SCENARIO))
    engine.start(episode.header.seed)
    assert episode.header.ending == "death" and episode.header.frames == episode.header.steps
    steps = zip(episode.frames(), episode.array("actions"), episode.array("rewards"), strict=True)
    for frame, action, reward in steps:
        assert np.array_equal(engine.view().frame, frame)
        assert engine.act(action) == reward
    assert engine.finished


def test_the_scenarios_formula_gives_the_engines_reward(episodes):
    for episode in episodes:
        counters = torch.from_numpy(episode.variables(SCENARIO.counter_variables))
        reward, ended = SCENARIO.outcome(counters[:-1], counters[1:])
        assert reward.tolist() == episode.array("rewards").tolist()
        assert ended.sum() == ended[-1] == (episode.header.ending == "death")
        assert (episode.array("tics")[:-1] == 4).all()


def test_splits_share_no_episode(recording):
    whole = Recording([recording])
    paths = [e.path for name in ("train", "validation", "test") for e in whole.split(name)]
    assert sorted(paths) == episode_paths(recording)


@given(start=st.integers(0, 50), length=st.integers(1, 70))
def test_any_slice_of_frames_can_be_read_alone(episodes, start, length):
    episode = max(episodes, key=lambda episode: episode.header.frames)
    assert np.array_equal(episode.frames(start, start + length), episode.frames()[start:][:length])


def test_an_arrival_marks_where_a_monster_is(episodes):
    names, count = ["Demon", "MarineChainsawVzd"], 0
    for episode in episodes[:5]:
        columns = object_masks(episode).any(1).reshape(-1, 20, 8).any(2)
        for step, slot in np.argwhere(arrivals(episode, names, 20)):
            assert columns[step + 1, max(slot - 1, 0) : slot + 2].any()
            count += 1
    assert count > 5


@given(seed=st.integers(0, 2**32))
def test_no_step_sees_another_episode(episodes, seed):
    lengths = [episode.header.frames for episode in episodes]
    owners, ages = np.repeat(range(len(lengths)), lengths), np.concatenate([*map(range, lengths)])
    timeline = Timeline(episodes, np.c_[owners, ages][:, :, None, None], SCENARIO, 4, 6)
    window = timeline.windows(16, 8, np.random.default_rng(seed))
    for before, step in itertools.pairwise(window):
        past, target = step.after(before.past.latents, before.target)
        assert torch.equal(past.latents, step.past.latents)
        assert (past.latents[:, :, 0] == target[:, None, 0]).all()
        (owner, age), last = target[:, :, 0, 0].long().T, past.latents[:, -1, 1, 0, 0]
        assert (age == past.age).all() and (last + 1 == age).all()
        assert ((past.actions > 0).sum(1) == age.clamp(max=past.actions.shape[1])).all()
        assert past.actions[0, 0] - 1 == episodes[owner[0]].array("actions")[age[0] - 1]


def test_recording_carries_on_and_keeps_what_it_has(recording, tmp_path):
    out = shutil.copytree(recording, tmp_path / "recording")
    episode_paths(out)[-1].unlink()
    kept = {path: path.read_bytes() for path in episode_paths(out)}
    result = record(RecordSettings(out, learn_steps=1, play_steps=400, envs=2, seed=7))
    assert result["steps"] >= 2448 and all(path.read_bytes() == kept[path] for path in kept)


def test_a_truncated_episode_is_named(episodes, tmp_path):
    path = tmp_path / "0000000.safetensors"
    path.write_bytes(episodes[0].path.read_bytes()[:-100])
    with pytest.raises(UserError, match=r"0000000\.safetensors is damaged"):
        Episode(path)
