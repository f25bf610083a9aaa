"""What can be shown of the CUDA path with no GPU. test_gpu.py has the rest."""

import copy
import gc
import json
import pickle
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch

from neural_doom_env import checkpoint, simulator
from neural_doom_env.cli.main import main
from neural_doom_env.envs.arrays import converter
from neural_doom_env.evaluation.dry_run import Memory, count_step
from neural_doom_env.kernels import graph
from neural_doom_env.support import slices

CUDA = torch.device("cuda", 0)


class Stream:
    def wait_stream(self, other):
        pass


class Cuda:
    """torch.cuda as its source reads: a spoilt capture's end raises before it tidies up."""

    def __init__(self):
        self.current, self.state = Stream(), {"capturing": False}
        self.default_generators, self.collecting, self.spoilt = [self], [], False

    device = staticmethod(nullcontext)
    Stream, CUDAGraph = Stream, property(lambda self: lambda: self)

    def set_sync_debug_mode(self, _):
        raise AssertionError("that mode would reach every thread")

    def __getattr__(self, _):
        return lambda *_: None

    def current_stream(self):
        return self.current

    @contextmanager
    def stream(self, other):
        own, self.current = self.current, other
        try:
            yield
        finally:
            self.current = own

    def graphsafe_get_state(self):
        return self.state

    def clone_state(self):
        return dict(self.state)

    def graphsafe_set_state(self, state):
        self.state = state

    def capture_begin(self, *_, **__):
        self.state["capturing"] = True
        self.collecting.append(gc.isenabled())

    def capture_end(self):
        if self.spoilt:
            raise RuntimeError("operation failed due to a previous error during capture")
        self.state["capturing"] = False


@pytest.mark.parametrize("spoilt", [False, True])
def test_a_capture_runs_no_collection_and_leaves_cuda_as_it_was(spoilt, monkeypatch):
    cuda, released = Cuda(), []
    cuda.spoilt, callers = spoilt, cuda.current
    internals = SimpleNamespace(_cuda_endAllocateToPool=lambda *x: released.append(x))
    monkeypatch.setattr(graph, "torch", SimpleNamespace(cuda=cuda, _C=internals))
    with pytest.raises(RuntimeError, match="previous error") if spoilt else nullcontext():
        graph.capture(lambda: None, CUDA)
    assert cuda.collecting == [False] and gc.isenabled() and len(released) == spoilt
    assert cuda.current is callers and not cuda.state["capturing"]


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_gets_its_own_graph_and_close_drops_it(copied, make_vec, monkeypatch):
    monkeypatch.setattr(simulator, "checked_graph", lambda step, _: step)
    envs = make_vec("NeuralDoom-v0", 2, device="cpu", obs_type="latent", checkpoint="basic-pixels")
    envs.reset(seed=0)
    envs.simulator.use_graph(True)
    twin = copied(envs).simulator
    twin.device = CUDA
    twin.step(torch.ones(2))
    assert twin.graph.__self__ is twin
    envs.close()
    assert envs.simulator.graph is None


def test_a_single_env_starts_cuda_only_when_it_is_used(make, monkeypatch):
    """An async vector env makes one, and then forks."""
    asked = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: asked.append(1))
    env = make("NeuralDoom-v0", checkpoint="basic-pixels")
    env.close()
    assert not asked
    env.reset(seed=0)
    assert asked and env.step(1)[0] in env.observation_space


def test_a_fork_after_cuda_has_started_names_the_way_out(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "_is_in_bad_fork", lambda: True)
    with pytest.raises(ValueError, match="spawn"):
        gym.make("NeuralDoom-v0", device="cuda").reset()


def test_a_gpu_takes_a_large_world_in_slices_and_a_small_one_whole(monkeypatch):
    h100 = SimpleNamespace(total_memory=80 * 2**30)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: h100)
    assert slices.slice_sizes(checkpoint.load_world("basic-pixels").manifest, CUDA).games >= 4096
    paper = SimpleNamespace(
        scenario=SimpleNamespace(height=240, width=320),
        autoencoder=SimpleNamespace(architecture="StableAutoencoder"),
    )
    sizes = slices.slice_sizes(paper, CUDA)
    assert 8 <= sizes.frames == sizes.games <= 80


def test_a_world_that_does_not_fit_is_not_called_damaged(world_copy, tmp_path, monkeypatch, capsys):
    def build(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB")

    monkeypatch.setattr(checkpoint, "_loaded", {})
    monkeypatch.setattr(checkpoint, "_build", build)
    assert main(["transfer", "--checkpoint", str(world_copy), "--out", str(tmp_path / "o")]) == 1
    assert "out of memory" in capsys.readouterr().err


def test_a_checkout_that_is_not_installed_has_its_worlds_and_agents():
    script = (
        "import sys; sys.meta_path = [x for x in sys.meta_path if 'ditable' not in repr(x)];"
        "import importlib.util, neural_doom_env.manifest as m; print(*m.shipped_checkpoints());"
        "assert importlib.util.find_spec('neural_doom_env.agents')"
    )
    command, root = [sys.executable, "-c", script], Path(__file__).parents[1]
    assert b"basic" in subprocess.run(command, cwd=root, capture_output=True, check=True).stdout


def test_making_an_env_does_not_start_cuda():
    script = """
import os, torch
def is_available():
    assert os.environ.get("PYTORCH_NVML_BASED_CUDA_CHECK") == "1", "a fork would now fail"
    print("asked")
torch.cuda.is_available, torch.cuda.device_count = is_available, lambda: 1
torch.accelerator.current_accelerator = lambda **_: torch.device("cuda")
import gymnasium as gym, neural_doom_env.agents
for kind in ("mapped", "pixels"):
    gym.make("NeuralDoom-v0", scenario="basic", kind=kind)
assert "PYTORCH_NVML_BASED_CUDA_CHECK" not in os.environ
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0 and "asked" in done.stdout, done.stderr


def test_numpy_output_leaves_the_gpu_in_one_copy(monkeypatch):
    class OnGpu(torch.Tensor):
        is_cuda = True

    pinned = torch.zeros(3)
    monkeypatch.setattr(torch, "empty", lambda *_, **options: options["pin_memory"] and pinned)
    array = converter("numpy", copy=True)(torch.ones(3).as_subclass(OnGpu))
    assert array.tolist() == [1, 1, 1] and np.shares_memory(array, pinned.numpy())


def test_a_graphs_check_takes_little_more_than_two_copies():
    frames = torch.zeros(2**27, dtype=torch.uint8)
    with Memory() as memory:
        assert graph.checked_graph(lambda: frames.add_(1), [frames], lambda step, _: step)
    assert 2 <= memory.peak / frames.nbytes < 3


def test_the_dry_run_counts_a_pixels_world_and_holds_large_frames(capsys):
    assert (
        main(
            [
                "bench",
                "--checkpoint",
                "basic-pixels",
                "--dry-run",
                "--batch-sizes",
                "4096",
                "--json",
            ]
        )
        == 0
    )
    frames, [step] = 4096 * 120 * 160 * 3, json.loads(capsys.readouterr().out)["steps"]
    assert frames < step["peak_bytes"] < step["bytes_moved"] and step["launches"] > 100
    world = checkpoint.load_world("basic-pixels")
    large = count_step(world, 4096, world.manifest.sampling, (480, 640))
    assert 16 * frames < large["peak_bytes"] < 40e9
