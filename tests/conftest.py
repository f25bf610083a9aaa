"""One tiny recording and one tiny world, made by the real pipeline, serve the whole suite."""

import gc
import os
import shutil
from contextlib import ExitStack, closing

import gymnasium as gym
import pytest
from hypothesis import settings

import neural_doom_env  # noqa: F401
from neural_doom_env.manifest import UNFIT

os.environ["SDL_VIDEODRIVER"] = "dummy"
os.environ["HF_HUB_OFFLINE"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="module", autouse=True)
def spare_the_collector():
    """Each of its passes, which Accelerate asks for, would visit all the libraries' objects."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def short_validation():
    """At toy size it would take longer than the training."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("neural_doom_env.training.loop._VALIDATION_BATCHES", 1)
        yield


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    from neural_doom_env.pipelines.record import RecordSettings, record

    out = tmp_path_factory.mktemp("recording")
    record(RecordSettings(out, learn_steps=1, play_steps=400, envs=2, seed=7, device="cpu"))
    return out


@pytest.fixture(scope="session")
def debug_world(recording, tmp_path_factory):
    """A pixels world."""
    from neural_doom_env.pipelines.train import TrainSettings, train

    out = tmp_path_factory.mktemp("train")
    train(TrainSettings((recording,), out, preset="debug", kind="pixels", device="cpu"))
    return out / "world"


@pytest.fixture(scope="session")
def mapped_world(recording, tmp_path_factory):
    """A script."""
    from neural_doom_env.pipelines.train import TrainSettings, train

    out = tmp_path_factory.mktemp("mapped")
    train(TrainSettings((recording,), out, preset="debug", device="cpu"))
    return out / "world"


@pytest.fixture(scope="session")
def level_recording(tmp_path_factory):
    from neural_doom_env.pipelines.record import RecordSettings, record

    out = tmp_path_factory.mktemp("level-recording")
    record(RecordSettings(out, "freedoom_e1m1", 0, 240, envs=4, seed=7, device="cpu"))
    return out


@pytest.fixture(scope="session")
def level_world(level_recording, tmp_path_factory):
    from neural_doom_env.pipelines.train import TrainSettings, train

    out = tmp_path_factory.mktemp("level-train")
    train(TrainSettings((level_recording,), out, preset="debug", kind="pixels", device="cpu"))
    return out / "world"


@pytest.fixture(scope="session")
def explored_level(tmp_path_factory):
    from neural_doom_env.pipelines.record import RecordSettings, record

    out = tmp_path_factory.mktemp("explored-level")
    record(RecordSettings(out, "freedoom_e1m1", 0, 600, envs=4, seed=7, policy="scripted"))
    return out


@pytest.fixture
def accelerator():
    """One in fp32."""
    from neural_doom_env.training.loop import new_accelerator

    return new_accelerator(cpu=True)


@pytest.fixture
def world_copy(debug_world, tmp_path):
    return shutil.copytree(debug_world, tmp_path / "world")


@pytest.fixture(params=["defend_the_center-pixels", "health_gathering-pixels"])
def shipped(request):
    return UNFIT / request.param


@pytest.fixture
def short_games(monkeypatch):
    """PPO's rollouts, and the episodes that are scored or filmed."""
    monkeypatch.setattr("neural_doom_env.agents.ppo.ROLLOUT_STEPS", 256)
    for module in ("games", "films"):
        monkeypatch.setattr(f"neural_doom_env.pipelines.{module}.MOST_STEPS", 28)


@pytest.fixture
def quick_verdict(monkeypatch):
    """Flags for `evaluate`: one round in small batches, after one short rollout of PPO."""
    monkeypatch.setattr("neural_doom_env.agents.ppo.ROLLOUT_STEPS", 256)
    for name, games in (("_REAL_GAMES", 2), ("_DREAM_GAMES", {False: 8, True: 8})):
        monkeypatch.setattr(f"neural_doom_env.pipelines.verdict.{name}", games)
    return ["--minutes", "0", "--learn-steps", "1", "--episodes", "2", "--scripts", "1"]


def skip_verdict(patch):
    """For a test of what `evaluate` measures on a recording. It then exits with 1."""
    result = {"fit": None, "verdict": {"text": ["Not tried."], "checks": []}}
    patch.setattr("neural_doom_env.pipelines.evaluate._verdict", lambda *_: result)


@pytest.fixture
def short_wear(monkeypatch):
    for module in ("evaluation.pixel_subject", "training.mapped.scripts.subject"):
        monkeypatch.setattr(f"neural_doom_env.{module}.WEAR_STEPS", 4)


@pytest.fixture
def keep():
    """`keep(env)` returns the env, and closes it after the test."""
    with ExitStack() as stack:
        yield lambda env: stack.enter_context(closing(env))


@pytest.fixture
def make(keep):
    return lambda *args, **kwargs: keep(gym.make(*args, **kwargs))


@pytest.fixture
def make_vec(keep):
    return lambda *args, **kwargs: keep(gym.make_vec(*args, **kwargs))


@pytest.fixture(params=["NeuralDoom-v0", "RealDoom-v0"])
def env_id(request):
    return request.param


@pytest.fixture
def own_map(tmp_path):
    """A user's own map, with no script."""
    from neural_doom_env.game.maps import source
    from neural_doom_env.game.wad import pack

    def write(level, *lines):
        (tmp_path / "my.wad").write_bytes(pack(source.from_map("MAP01", level).padded()))
        own = "doom_scenario_path = my.wad", "available_buttons = { MOVE_FORWARD USE ATTACK }"
        (tmp_path / "my.cfg").write_text("\n".join([*own, *lines]))
        return {"scenario": tmp_path / "my.cfg", "obs_type": "state", "max_buttons_pressed": 2}

    return write
