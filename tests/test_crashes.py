"""Killed jobs, full disks and crashed engines lose nothing."""

import os
import random
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
from kill import kill_record, kill_train

from neural_doom_env.cli.main import main
from neural_doom_env.data.recorder import Recorder
from neural_doom_env.data.recording import Recording, episode_paths, new_episode_paths
from neural_doom_env.errors import UserError
from neural_doom_env.game import engine as engine_module
from neural_doom_env.manifest import find_world
from neural_doom_env.reports.pictures import write_video

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux ties an engine to us")


def engines():
    return [child for child in psutil.Process().children(True) if child.name() == "vizdoom"]


@contextmanager
def full_disk(most_bytes):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_killed_recording_carries_on(tmp_path):
    assert kill_record(tmp_path, 2, random.Random(0))


def test_a_killed_training_gives_the_same_weights(recording, debug_world, tmp_path):
    assert kill_train(recording, tmp_path, 2, random.Random(0), debug_world)


def test_train_carries_on_after_a_full_disk(recording, debug_world, tmp_path, capsys):
    words = ["train", "--recording", str(recording), "--preset", "debug", "--device", "cpu"]
    words += ["--kind", "pixels"]
    for most_bytes in (50_000, 400_000):  # in the first saved state, and in the encoded recording
        with full_disk(most_bytes):
            assert main([*words, "--out", str(tmp_path)]) == 1
        assert "the same command carries on" in capsys.readouterr().err
    assert main([*words, "--out", str(tmp_path)]) == 0
    assert find_world(None, tmp_path)[1].world_hash == find_world(None, debug_world)[1].world_hash


def test_a_full_disk_stops_record_and_its_engines(tmp_path, monkeypatch, capsys):
    write = Recorder._write

    def write_until_full(self, ending):
        with full_disk(1000 if len(episode_paths(tmp_path)) == 2 else resource.RLIM_INFINITY):
            write(self, ending)

    words = ["record", "--policy", "random", "--learn-steps", "0", "--play-steps", "500"]
    words += ["--envs", "2", "--out", str(tmp_path)]
    before = engines()
    with monkeypatch.context() as patch:
        patch.setattr(Recorder, "_write", write_until_full)
        assert main(words) == 1
    assert engines() == before and len(Recording([tmp_path]).episodes) == 2
    assert main(words) == 0 and Recording([tmp_path]).steps >= 500


@pytest.mark.parametrize("in_episode", [True, False])
def test_a_crashed_engine_is_replaced(in_episode, make, tmp_path):
    (tmp_path / "episodes").mkdir()
    paths, others = new_episode_paths(tmp_path)[1], set(engines())
    env = Recorder(make("RealDoom-v0", labels=True), lambda: next(paths))
    first = env.reset(seed=0)[0]
    if in_episode:
        env.step(1)
    (engine,) = set(engines()) - others
    engine.kill()
    if in_episode:
        with pytest.warns(UserWarning, match="crashed"):
            observation, _, terminated, truncated, info = env.step(1)
        assert truncated and not terminated and info["crashed"] and observation["screen"].any()
    assert (env.reset(seed=0)[0]["screen"] == first["screen"]).all()
    assert env.step(1)[4]["health"] == 100 and not episode_paths(tmp_path)


def launch_a_stand_in(tmp_path, monkeypatch):
    """The engine's launcher, in front of a program that only leaves a mark."""
    (tmp_path / "vizdoom").write_text("#!/bin/sh\ntouch started\n")
    (tmp_path / "vizdoom").chmod(0o700)
    monkeypatch.setattr(engine_module, "_HOME", tmp_path)
    return engine_module._write_launcher(tmp_path)


def test_ctrl_c_does_not_reach_a_launcher_that_is_starting(tmp_path, monkeypatch):
    interrupt = "import os; os.kill(os.getpid(), 2);"
    monkeypatch.setattr(
        engine_module, "_DIE_WITH_PARENT", interrupt + engine_module._DIE_WITH_PARENT
    )
    done = subprocess.run([launch_a_stand_in(tmp_path, monkeypatch)], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"") and (tmp_path / "started").exists()


def test_a_launcher_that_has_lost_its_parent_starts_no_engine(tmp_path, monkeypatch):
    launcher = launch_a_stand_in(tmp_path, monkeypatch)
    subprocess.run(["sh", "-c", '"$0"; true', launcher], check=True)  # another parent than ours
    assert not (tmp_path / "started").exists()


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGHUP])
def test_a_stopped_job_leaves_no_temporary_file(sent, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    words = [sys.executable, "-m", "neural_doom_env", "record", "--policy", "random", "--envs", "2"]
    with subprocess.Popen(
        words,
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(sent, signal.SIG_DFL),  # which nohup would ignore
    ) as process:
        while not episode_paths(tmp_path / "runs" / "recording") and process.poll() is None:
            time.sleep(0.05)
        assert list(scratch.glob("neural-doom-*"))
        process.send_signal(sent)
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == 128 + sent and "Traceback" not in errors, errors
    assert not [*scratch.glob("neural-doom-*"), *tmp_path.rglob(".partial*")]


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize(
    ("command", "most_bytes"), [("train", 0), ("train", 3000), ("export", 9000)]
)
def test_a_full_disk_is_one_line(command, most_bytes, recording, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    flags = ["--preset", "debug", "--kind", "pixels", "--out", str(tmp_path)] * (command == "train")
    with full_disk(most_bytes):
        status = main([command, "--recording", str(recording), *flags])
    (line,) = capsys.readouterr().err.splitlines()
    assert status == 1 and "With room" in line


def test_an_engine_that_has_no_room_to_start_says_so(make):
    with full_disk(3000), pytest.raises(UserError, match=r"cannot start .* File too large"):
        make("RealDoom-v0").reset()


@pytest.mark.parametrize("count", [3, 300])  # ffmpeg fails after the last frame, or before it
def test_a_video_that_does_not_fit_is_not_kept(count, tmp_path):
    frames = list(np.random.default_rng(0).integers(256, size=(count, 96, 96, 3), dtype=np.uint8))
    with full_disk(2000), pytest.raises(OSError, match="too large"):
        write_video(tmp_path / "film.mp4", frames, 10)
    assert not list(tmp_path.iterdir())
