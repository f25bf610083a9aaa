"""`train` learns, resumes, and stops safely."""

import threading
from types import SimpleNamespace

import pytest
import torch

from neural_doom_env.manifest import find_world
from neural_doom_env.pipelines.train import TrainSettings, train
from neural_doom_env.pipelines.train_settings import STAGES
from neural_doom_env.support.runs import load_state
from neural_doom_env.training import loop
from neural_doom_env.training.loop import new_accelerator
from neural_doom_env.training.prefetch import fetched
from neural_doom_env.training.presets import Schedule


class Line(loop.Stage):
    name = "line"

    def __init__(self, good_batches=float("inf")):
        super().__init__()
        self.model, self.good_batches = torch.nn.Linear(1, 1), good_batches

    def batch(self, size, rng, validation):
        self.good_batches -= not validation
        x = torch.from_numpy(rng.standard_normal((size, 1))).float()
        return x if self.good_batches >= 0 else x * torch.nan

    def forward(self, x):
        return {"loss": (self.model(x) - (2 * x - 1)).square().mean()}


def test_the_loop_learns(tmp_path, accelerator):
    stage = Line()
    loop.fit(stage, Schedule(400, 32, 0.1, 0), tmp_path, 0, accelerator)
    assert stage.model.weight.item() == pytest.approx(2, abs=0.1)
    assert stage.model.bias.item() == pytest.approx(-1, abs=0.1)


def test_a_loss_that_is_not_finite_keeps_the_last_good_state(tmp_path, monkeypatch, accelerator):
    monkeypatch.setattr(loop, "_SAVE_SECONDS", 0)
    with pytest.raises(FloatingPointError, match="at step 4"):
        loop.fit(Line(good_batches=3), Schedule(10, 4, 0.1), tmp_path, 0, accelerator)
    state = load_state(tmp_path / "line" / "state.pt")
    assert state["step"] == 3 and state["model"]["model.weight"].isfinite().all()


def test_a_run_stopped_in_every_stage_equals_an_unbroken_one(
    recording, debug_world, tmp_path, monkeypatch
):
    save = loop.save_state

    def save_and_stop(path, state):
        save(path, state)
        if state["step"] == 7:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_SAVE_SECONDS", 0)
    monkeypatch.setattr(loop, "save_state", save_and_stop)
    settings = TrainSettings((recording,), tmp_path, preset="debug", kind="pixels", device="cpu")
    for _ in STAGES:  # the guess has too few steps to be stopped
        with pytest.raises(KeyboardInterrupt):
            train(settings)
    assert train(settings)["world_hash"] == find_world(None, debug_world)[1].world_hash


def test_v_prediction_and_own_frames_give_a_world_that_steps(recording, tmp_path, make):
    train(TrainSettings((recording,), tmp_path, "debug", prediction="v", rollout=2, device="cpu"))
    env = make("NeuralDoom-v0", checkpoint=tmp_path)
    env.reset(seed=0)
    assert env.step(1)[0] in env.observation_space
    assert env.unwrapped.simulator.world.denoiser.prediction == "v"


def test_every_stage_runs_in_bf16_whatever_this_cpu_has(recording, tmp_path):
    stages = ("autoencoder", "head", "denoiser", "student")
    steps = {f"{stage}_steps": 1 for stage in stages}
    with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
        train(TrainSettings((recording,), tmp_path, "debug", kind="pixels", device="cpu", **steps))
    assert find_world(None, tmp_path)[1].student


def test_each_stage_leaves_curves_and_pictures(debug_world):
    for stage in ("autoencoder", "head", "denoiser", "student"):
        assert list((debug_world.parent / stage).glob("events.out.tfevents.*"))
    assert len(list(debug_world.parent.glob("*/samples.png"))) == 4


def test_batches_fetched_ahead_give_the_same_weights(recording, debug_world, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_ahead", lambda _: 3)
    done = train(TrainSettings((recording,), tmp_path, preset="debug", kind="pixels", device="cpu"))
    assert done["world_hash"] == find_world(None, debug_world)[1].world_hash


def test_the_next_batches_are_made_while_this_one_is_in_use():
    third = threading.Event()
    batches = fetched(lambda step: (step == 2 and third.set()) or step, range(5), ahead=2)
    assert next(batches) == 0 and third.wait(60) and list(batches) == [1, 2, 3, 4]


@pytest.mark.parametrize(("cost", "saved_at"), [(0, [3, 6, 9, 12, 15, 18, 20]), (6, [3, 15, 20])])
def test_dear_saves_come_less_often(cost, saved_at, tmp_path, monkeypatch, accelerator):
    now, saves, stage = [0], [], Line()

    def save(_, state):
        now[0] += cost
        saves.append(state["step"])

    def tick(*_):
        now[0] += 10 * stage.training

    stage.register_forward_hook(tick)
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(loop, "save_state", save)
    loop.fit(stage, Schedule(20, 4, 0.1), tmp_path, 0, accelerator)
    assert saves == saved_at


def test_a_training_has_its_own_precision_whatever_came_before():
    asked = [{"mixed_precision": "bf16"}, {}, {"mixed_precision": "bf16"}]
    got = [new_accelerator(cpu=True, **x).mixed_precision for x in asked]
    assert got == ["bf16", "no", "bf16"]
