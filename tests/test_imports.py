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
    ours = {f"neural_doom_env.{name}" for name in ("agents", "data", "training", "worlds.legacy")}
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


def test_only_three_places_open_an_earlier_kind_of_world():
    assert {x for x in importers("neural_doom_env.worlds.legacy") if "/legacy/" not in x} == {
        f"neural_doom_env/{x}.py" for x in ("checkpoint", "evaluation/redrawn", "pipelines/games")
    }
