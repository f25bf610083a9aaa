"""Who may import what."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def modules_after(script):
    command = [sys.executable, "-c", f"{script}\nimport sys; print(*sys.modules)"]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def importers(module):
    pattern = re.compile(rf"^\s*(from|import) {re.escape(module)}\b", re.MULTILINE)
    paths = [*ROOT.glob("neural_doom_env/**/*.py"), *ROOT.glob("agents/*.py")]
    return {path.relative_to(ROOT).as_posix() for path in paths if pattern.search(path.read_text())}


def test_registering_the_ids_imports_nothing_heavy():
    assert not modules_after("import neural_doom_env") & {"torch", "vizdoom", "diffusers"}


def test_the_world_steps_without_the_game_the_learner_or_the_training_code():
    modules = modules_after(
        "import gymnasium as gym; env = gym.make('neural_doom_env:NeuralDoom-v0');"
        "env.reset(); env.step(1)"
    )
    assert "neural_doom_env.simulator" in modules
    ours = {f"neural_doom_env.{name}" for name in ("agents", "data", "training")}
    assert not modules & {"vizdoom", "stable_baselines3", *ours}


@pytest.mark.parametrize(
    ("module", "allowed"),
    [
        ("vizdoom", ("neural_doom_env/game/engine.py",)),
        ("stable_baselines3", ("agents/",)),
        ("neural_doom_env.training", ("neural_doom_env/training/", "neural_doom_env/pipelines/")),
        ("neural_doom_env.agents", ("agents/", "neural_doom_env/pipelines/")),
    ],
)
def test_only_these_import_it(module, allowed):
    found = importers(module)
    assert found and [path for path in found if not path.startswith(allowed)] == []


def test_the_simulator_and_the_envs_know_no_kind_of_world():
    users = importers("neural_doom_env.model.legacy") | importers("neural_doom_env.model.state")
    assert users and not [x for x in users if x.endswith("simulator.py") or "/envs/" in x]
