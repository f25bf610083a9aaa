"""RealDoom-v0 against ViZDoom's own env, and what it leaves behind."""

import subprocess
import sys

import numpy as np
import psutil
import pytest

from neural_doom_env.game.engine import stock_env
from neural_doom_env.scenario import get_scenario


def test_it_plays_as_vizdooms_own_env_does(make, keep, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ours, theirs = make("RealDoom-v0"), stock_env(get_scenario(None))
    try:
        assert ours.observation_space == theirs.observation_space
        assert ours.action_space == theirs.action_space
        rng = np.random.default_rng(0)
        mine, wanted = ours.reset(seed=5)[0], theirs.reset(seed=5)[0]
        terminated = False
        while not terminated:
            assert all(np.array_equal(mine[name], wanted[name]) for name in wanted)
            action = int(rng.integers(4))
            mine, reward, terminated, *_ = ours.step(action)
            wanted, their_reward, their_ending, *_ = theirs.step(action)
            assert (reward, terminated) == (their_reward, their_ending)
    finally:
        theirs.close()  # here, since it writes to the working directory as it closes


def test_it_leaves_no_file_and_no_engine(make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = set(psutil.Process().children(recursive=True))
    env = make("RealDoom-v0")
    env.reset(seed=0)
    engines = set(psutil.Process().children(recursive=True)) - before
    env.close()
    assert engines and not psutil.wait_procs(engines, timeout=20)[1]
    assert not list(tmp_path.iterdir())


def test_a_stray_wad_changes_nothing(make, tmp_path, monkeypatch):
    wanted = make("RealDoom-v0", obs_type="screen").reset(seed=0)[0]
    (tmp_path / "doom2.wad").write_bytes(b"not a WAD")
    monkeypatch.chdir(tmp_path)
    assert np.array_equal(make("RealDoom-v0", obs_type="screen").reset(seed=0)[0], wanted)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ties a child to its parent")
def test_the_engine_dies_with_a_killed_parent(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    script = (
        "import gymnasium as gym; env = gym.make('neural_doom_env:RealDoom-v0');"
        "env.reset(); print('ready', flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as parent:
        assert parent.stdout.readline() == "ready\n"
        engines = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    alive = psutil.wait_procs(engines, timeout=5)[1]
    assert engines and all(engine.status() == psutil.STATUS_ZOMBIE for engine in alive)
