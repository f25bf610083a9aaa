"""A batch shared between threads."""

import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from neural_doom_env.support.slices import divide, run_all


@given(games=st.integers(1, 5000), most=st.integers(1, 200), threads=st.integers(1, 64))
def test_slices_are_even_and_hold_every_game_once(games, most, threads):
    parts = [range(games)[rows] for rows in divide(games, most, threads)]
    assert [game for part in parts for game in part] == list(range(games))
    assert max(map(len, parts)) <= min(most, min(map(len, parts)) + 1) and all(parts)


def test_workers_use_one_thread_each_and_leave_the_callers_setting():
    usual, seen = torch.get_num_threads(), []

    def note():
        seen.append(torch.get_num_threads())

    torch.set_num_threads(5)
    try:
        run_all([note] * 6, threads=5)
        (later := threading.Thread(target=note)).start()
        later.join()
        note()
    finally:
        torch.set_num_threads(usual)
    assert seen == [1] * 6 + [5, 5]


def test_a_failure_in_a_worker_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        run_all([lambda: None, lambda: 1 / 0], threads=2)


def test_threads_play_the_same_games(make_vec, monkeypatch):
    results = []
    monkeypatch.setattr("neural_doom_env.worlds.mapped.batch._SLICE", 4)
    for threads in (1, 2):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        envs = make_vec(
            "NeuralDoom-v0",
            9,
            obs_type="screen",
            device="cpu",
            max_episode_steps=3,
            autoreset_mode="SameStep",
        )
        envs.reset(seed=0)
        results.append([envs.step(np.arange(9) % 4)[0] / 1.0 for _ in range(5)])
    np.testing.assert_array_equal(*results)


def test_an_async_vector_env_steps_after_its_parent_has_used_threads():
    script = (
        "import gymnasium as gym, torch; torch.set_num_threads(2);"
        "name = 'neural_doom_env:NeuralDoom-v0'; gym.make(name, device='cpu').reset();"
        "envs = gym.make_vec(name, 2, 'async', device='cpu'); envs.reset(seed=0);"
        "print(envs.step([1, 2])[4]['health']); envs.close()"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert done.stdout == b"[100 100]\n", done.stderr
