"""Kill `record` and `train` at seeded random moments, and check that nothing is lost.

python tests/kill.py [KILLS] [SEED]
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from neural_doom_env.data.episode import Episode
from neural_doom_env.data.recording import Recording, episode_paths
from neural_doom_env.manifest import find_world
from neural_doom_env.support.runs import load_state
from neural_doom_env.support.storage import sha256

# The command line, saving at every step, so that kills land in the middle of writes.
COMMAND = [
    sys.executable,
    "-c",
    "import sys, neural_doom_env.training.loop as loop, neural_doom_env.cli.main as cli;"
    "loop._SAVE_SECONDS = 0; sys.exit(cli.main())",
]


def written(folder):
    try:
        return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    except FileNotFoundError:  # renamed under us, which is a change too
        return None


def kill(words, folder, rng, most_seconds):
    """Stop the command a random time after it has begun to write. False if it finished first."""
    before = written(folder)
    with psutil.Popen(
        [*COMMAND, *map(str, words)], stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        while written(folder) == before and process.poll() is None:
            time.sleep(0.02)
        time.sleep(rng.uniform(0, most_seconds))
        if process.poll() is not None:
            assert process.returncode == 0, process.stderr.read()
            return False
        children = process.children(recursive=True)
        # A scheduler kills the job alone. Ctrl-C reaches its engines too.
        send, sent = rng.choice([(os.kill, signal.SIGKILL)] * 2 + [(os.killpg, signal.SIGINT)])
        send(process.pid, sent)
        errors = process.communicate(timeout=60)[1]
    assert process.returncode in (0, -sent, 130) and "Traceback" not in errors, errors
    left = psutil.wait_procs(children, timeout=0.5)[1]
    assert not [child for child in left if child.status() != psutil.STATUS_ZOMBIE], left
    return True


def finish(words):
    subprocess.run([*COMMAND, *map(str, words)], check=True, capture_output=True)


def kill_record(folder, kills, rng, learn_steps=0):
    steps = 900 * kills
    words = ["record", "--out", folder, "--envs", 2, "--learn-steps", learn_steps]
    words += ["--play-steps", steps]
    kept, landed = {}, 0
    for _ in range(kills):
        landed += kill(words, folder, rng, 2.5)
        for path in episode_paths(folder):
            if path not in kept:
                assert len(Episode(path).frames()) == Episode(path).header.frames
                kept[path] = sha256(path)
    finish(words)
    recording = Recording([folder])
    assert {path: sha256(path) for path in kept} == kept and recording.steps >= steps
    assert len({episode.header.seed for episode in recording.episodes}) == len(recording.episodes)
    assert not list(folder.rglob(".partial*"))
    return landed


def kill_train(recording, folder, kills, rng, unbroken=None, flags=()):
    words = [
        "train",
        "--recording",
        recording,
        "--kind",
        "pixels",
        "--preset",
        "debug",
        "--device",
        "cpu",
        *flags,
    ]
    if unbroken is None:
        finish([*words, "--out", unbroken := folder.with_name("unbroken")])
    words, reached, landed = [*words, "--out", folder], {}, 0
    for _ in range(kills):
        landed += kill(words, folder, rng, 4)
        now = {path: load_state(path)["step"] for path in folder.glob("*/state.pt")}
        assert all(now[path] >= step for path, step in reached.items())
        reached = now
    finish(words)
    assert find_world(None, folder)[1].world_hash == find_world(None, unbroken)[1].world_hash
    return landed


if __name__ == "__main__":
    kills, seed = map(int, [*sys.argv[1:], *["20", "0"][len(sys.argv) - 1 :]])
    rng = random.Random(seed)
    stages = ("autoencoder", "head", "denoiser", "student")
    flags = [word for stage in stages for word in (f"--{stage}-steps", 8 * kills)]
    with tempfile.TemporaryDirectory() as name:
        data, run = Path(name) / "data", Path(name) / "run"
        print(f"record: killed {kill_record(data, kills, rng, 4096)} times, and nothing was lost")
        print(f"train: killed {kill_train(data, run, kills, rng, flags=flags)} times, same weights")
