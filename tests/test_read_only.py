"""As in a container: nothing can be written beside the code, and there is no home folder."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

KERNELS = Path(__file__).parents[1] / "neural_doom_env" / "kernels"

STEP = """
import warnings; warnings.filterwarnings("error", ".*using torch's")
import gymnasium as gym
env = gym.make("neural_doom_env:NeuralDoom-v0")
env.reset(seed=0), env.step(1)
from neural_doom_env.cli.main import main
main(["transfer", "--help"])
"""
PROBE = """
from neural_doom_env.kernels.cache import compiled
from neural_doom_env.kernels.eyes import MOST_BOB
kernel = compiled(lambda: 1.0 * MOST_BOB)
print(kernel(), sum(kernel.stats.cache_hits.values()))
"""


def install(folder):
    root, ignore = KERNELS.parents[1], shutil.ignore_patterns("__pycache__")
    shutil.copytree(KERNELS.parent, folder / "neural_doom_env", ignore=ignore)
    for name in ("agents", "checkpoints"):
        (folder / name).symlink_to(root / name)
    return folder / "neural_doom_env"


def output_of(script, folder, **variables):
    own = {k: x for k, x in os.environ.items() if not k.startswith(("XDG_", "NUMBA_"))} | variables
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, env=own, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_with_nowhere_to_cache_the_kernels_still_run(tmp_path):
    for module in install(tmp_path).rglob("__init__.py"):
        (module.parent / "__pycache__").touch()  # as a file, it stops even root
    assert "--steps" in output_of(STEP, tmp_path, HOME=os.devnull)


def test_a_changed_constant_is_compiled_anew(tmp_path):
    kernels, script = install(tmp_path) / "kernels", "import neural_doom_env.kernels.probe"
    (kernels / "probe.py").write_text(PROBE)
    first, again = (output_of(script, tmp_path).split() for _ in range(2))
    assert first[1] == "0" and again == [first[0], "1"]
    with (kernels / "eyes.py").open("a") as file:
        file.write("MOST_BOB = 3.25")
    assert output_of(script, tmp_path).split() == ["3.25", "0"]
