"""Training in two processes under torchrun, in parts of a batch, and from several recorders."""

import shutil
import subprocess
import sys

import pytest
import torch

from neural_doom_env.data.recording import Recording
from neural_doom_env.manifest import find_world
from neural_doom_env.pipelines.train import TrainSettings, train
from neural_doom_env.support.runs import load_state
from neural_doom_env.training import loop
from neural_doom_env.training.presets import PRESETS, Schedule

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
TORCHRUN += ["--local-addr", "127.0.0.1", "--nproc-per-node", "2"]

# Trains with a stop in the denoiser's stage if asked, and notes what each process ends up with.
SCRIPT = """
import os, sys
from pathlib import Path
from neural_doom_env.cli.main import main
from neural_doom_env.pipelines import train
from neural_doom_env.training import loop

out, stop = Path(sys.argv[1]), sys.argv[2] == "stop"
save, fit = loop.save_state, train.PixelTrainer.train

def save_and_stop(path, state):
    save(path, state)
    if stop and path.parent.name == "denoiser" and state["step"] == 3:
        os._exit(1)

def fit_and_note(self, *arguments):
    world = fit(self, *arguments)
    networks = (world.autoencoder, world.reward_head, world.student)
    total = sum(x.double().sum().item() for n in networks for x in n.state_dict().values())
    (out.parent / f"{out.name}-{os.environ['RANK']}.txt").write_text(str(total))
    return world

loop._SAVE_SECONDS, loop._VALIDATION_BATCHES = 0, 1
loop.Stage.sample_frames = lambda self: None
loop.save_state, train.PixelTrainer.train = save_and_stop, fit_and_note
sys.exit(main(["train", "--out", str(out), *sys.argv[3:]]))
"""


def test_two_processes_share_the_data_agree_and_resume(level_recording, tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    stages = ("autoencoder", "decoder", "denoiser", "head", "student")
    flags = ["--recording", level_recording, "--preset", "debug", "--device", "cpu"]
    flags += ["--accumulate", "2", *(word for s in stages for word in (f"--{s}-steps", "5"))]

    def run(out, stop=""):
        command = [*TORCHRUN, script, tmp_path / out, stop or "go", *flags]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert bool(done.returncode) == bool(stop), done.stderr
        return done.stdout

    assert run("whole").count("The world is in") == 1
    assert (tmp_path / "whole-0.txt").read_text() == (tmp_path / "whole-1.txt").read_text()
    shards = [path.stat().st_size for path in (tmp_path / "whole").glob("train-?-of-2.latents")]
    frames = sum(episode.header.frames for episode in Recording([level_recording]).split("train"))
    assert len(shards) == 2 and sum(shards) == frames * 2 * 15 * 20 * 2

    run("broken", "stop")
    assert load_state(tmp_path / "broken/denoiser/state.pt")["step"] == 3
    run("broken")
    whole, broken = (find_world(None, tmp_path / out)[1].world_hash for out in ("whole", "broken"))
    assert whole == broken


def test_two_processes_train_a_mapped_level(explored_level, tmp_path, make):
    flags = ["--recording", explored_level, "--preset", "debug", "--out", tmp_path]
    flags += [f"--{x}-steps=2" for x in ("dynamics", "autoencoder", "denoiser", "student")]
    command = [*TORCHRUN, "-m", "neural_doom_env", "train", "--device", "cpu", *flags]
    subprocess.run(command, check=True, timeout=300)
    env = make("NeuralDoom-v0", checkpoint=tmp_path, obs_type="state")
    assert env.reset()[0].any()


class Squares(loop.Stage):
    name = "squares"

    def __init__(self):
        super().__init__()
        self.weight, self.sizes = torch.nn.Parameter(torch.zeros(3)), set()

    def batch(self, size, rng, validation):
        self.sizes.add(size)
        return torch.from_numpy(rng.random((size, 3))).float()

    def forward(self, x):
        return {"loss": (x @ self.weight - x[:, 0]).square().mean()}


@pytest.mark.parametrize("optimizer", ["muon", "adafactor"])
def test_a_batch_in_parts_gives_the_same_weights(optimizer, tmp_path, accelerator):
    stages, schedule = {1: Squares(), 4: Squares()}, Schedule(20, 8, 0.1, 0.0, optimizer)
    for parts, stage in stages.items():
        (run := tmp_path / str(parts)).mkdir()
        loop.fit(stage, schedule, run, 0, accelerator, accumulate=parts)
    assert stages[4].sizes == {2} and stages[4].weight.any()
    torch.testing.assert_close(stages[1].weight, stages[4].weight)


@pytest.mark.parametrize("size", [0.0, 0.01, 3.0])
def test_adafactors_rate_is_the_size_of_a_step(size):
    layer = torch.nn.Linear(6, 5).double()
    for weights in layer.parameters():
        weights.data.fill_(size)
        weights.grad = torch.ones_like(weights)
    loop._optimizer(layer, Schedule(1, 1, 2e-5, 0.0, "adafactor")).step()
    for weights in layer.parameters():
        assert (size - weights.data).numpy() == pytest.approx(2e-5)


def test_checkpointing_gives_the_same_denoiser_and_kept_networks_stay(
    recording, debug_world, tmp_path
):
    keep = ("reward_head",)
    settings = {"base_world": str(debug_world), "keep": keep, "device": "cpu", "denoiser_steps": 3}
    for recompute in (False, True):
        out = tmp_path / str(recompute)
        train(
            TrainSettings((recording,), out, "debug", gradient_checkpointing=recompute, **settings)
        )
    base, plain, saving = (find_world(None, f)[1] for f in (debug_world, tmp_path / "False", out))
    assert plain.files == saving.files
    changed = {name for name in base.files if base.files[name] != plain.files[name]}
    assert {x.split(".")[0] for x in changed if "starts" not in x} == {"denoiser", "student"}
    assert plain.provenance.real_steps == base.provenance.real_steps


def test_a_folder_of_recordings_is_one_dataset(level_recording, tmp_path):
    for name in ("node-0", "node-1"):
        shutil.copytree(level_recording, tmp_path / name)
    assert Recording([tmp_path]).steps == 2 * Recording([level_recording]).steps


def test_an_empty_recording_is_named(level_recording, tmp_path):
    shutil.copy(level_recording / "recording.json", tmp_path)
    with pytest.raises(ValueError, match=f"{tmp_path.name} holds no episodes"):
        train(TrainSettings((tmp_path,), tmp_path / "out"))


def test_the_gpu_preset_trains_and_steps_at_320x240(tmp_path, make, monkeypatch):
    from msgspec.structs import replace
    from safetensors.torch import save_file
    from test_perceptual import narrow_vgg

    from neural_doom_env.pipelines.record import RecordSettings, record

    monkeypatch.setattr(loop, "_validate", lambda *_: None)
    # Its shapes are all there, but one block of each stands for several.
    blocks = {"reading_blocks": 1, "drawing_blocks": 1, "width": 64}
    gpu = replace(PRESETS["gpu"], denoiser=PRESETS["gpu"].denoiser | blocks, recorded_starts=2)
    monkeypatch.setitem(PRESETS, "gpu", replace(gpu, surveyed_frames=4))
    recorded = {"envs": 2, "policy": "random", "resolution": "320x240"}
    record(RecordSettings(tmp_path / "recording", "freedoom_e1m1", 0, 12, **recorded))
    stages = ("autoencoder", "decoder", "denoiser", "head", "student")
    short = {f"{stage}_steps": 1 for stage in stages} | {"batch_size": 2, "device": "cpu"}
    settings = TrainSettings((tmp_path / "recording",), tmp_path / "train", "gpu", **short)
    monkeypatch.setattr("neural_doom_env.pipelines.train.find_weights", lambda *_, **__: None)
    with pytest.raises(ValueError, match=r"vgg16.*download failed"):
        train(settings)
    save_file(narrow_vgg().state_dict(prefix="features."), vgg := tmp_path / "vgg.safetensors")
    monkeypatch.setattr("neural_doom_env.pipelines.train.find_weights", lambda *_, **__: vgg)
    train(settings)
    env = make("NeuralDoom-v0", checkpoint=tmp_path / "train", device="cpu")
    env.reset(seed=0)
    assert env.step(3)[0]["screen"].shape == (240, 320, 3)
