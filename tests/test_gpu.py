"""The CUDA path. These need neither ViZDoom nor Stable-Baselines3.

`DEVICE=cpu tests/gpu.sh` rehearses those that a CPU can stand in for.
"""

import copy
import gc
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from neural_doom_env.kernels.graph import checked_graph
from neural_doom_env.manifest import UNFIT
from neural_doom_env.simulator import STEPS_BEFORE_TRACING
from neural_doom_env.training import loop
from neural_doom_env.training.presets import Schedule

NEURAL, DEVICE = "NeuralDoom-v0", os.environ.get("NEURAL_DOOM_TEST_DEVICE", "cuda")

cuda_only = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
pytestmark = [cuda_only] * (DEVICE == "cuda")
PIXELS = {"checkpoint": UNFIT / "defend_the_center-pixels"}


@cuda_only
def test_the_graph_equals_plain_torch_through_resets(make_vec):
    results = []
    for fast in (True, False):
        envs = make_vec(NEURAL, 4, output="torch", dtype="float32", max_episode_steps=2, **PIXELS)
        assert envs.simulator.graph is not None
        if not fast:
            envs.simulator.use_graph(False)
        envs.reset(seed=0)
        results.append([envs.step(torch.arange(4, device="cuda"))[0] for _ in range(5)])
    for fast, plain in zip(*results, strict=True):
        assert ((fast["screen"].float() - plain["screen"]).abs() > 3).float().mean() < 0.01
        assert torch.equal(fast["gamevariables"], plain["gamevariables"])


@cuda_only
def test_the_gpu_draws_what_the_cpu_draws(make):
    screens = []
    for device in ("cpu", "cuda"):
        env = make(NEURAL, obs_type="screen", device=device, event_temperature=0)
        env.reset(seed=0)
        screens.append(env.step(3)[0].astype(float))
    assert np.abs(screens[0] - screens[1]).mean() < 1


@cuda_only
def test_a_step_never_waits_for_the_device(make_vec):
    envs = make_vec(NEURAL, 8, output="torch", validate=False)
    envs.reset(seed=0)
    actions = torch.ones(8, dtype=torch.int64, device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        observation, *_ = envs.step(actions)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert observation["screen"].is_cuda


@cuda_only
def test_cupy_arrays_in_and_out(make_vec):
    cupy = pytest.importorskip("cupy")
    envs = make_vec(NEURAL, 2, obs_type="screen", output="cupy")
    envs.reset(seed=0)
    screens, *_ = envs.step(cupy.array([1, 2]))
    assert isinstance(screens, cupy.ndarray) and screens.any()


@pytest.mark.parametrize("name", ["defend_the_center-pixels", "health_gathering-pixels"])
def test_a_pixels_world_and_its_copies_step_as_a_graph(make_vec, name):
    envs = make_vec(NEURAL, 4, checkpoint=UNFIT / name, device=DEVICE, obs_type="screen")
    envs.reset(seed=0)
    screens = []
    for each in (copy.deepcopy(envs), pickle.loads(pickle.dumps(envs)), envs):
        screens.append([each.step([0, 1, 2, 0])[0] for _ in range(STEPS_BEFORE_TRACING)][1] / 1.0)
        assert each.simulator.graph is not None
        each.close()
        assert each.simulator.graph is None
    assert np.ptp(screens, axis=0).mean() < 1 and screens[0].std() > 5


def test_an_async_vector_env():
    """In a new process, where CUDA has not started."""
    script = (
        "import gymnasium as gym, sys;"
        "envs = gym.make_vec('neural_doom_env:NeuralDoom-v0', 2, 'async', device=sys.argv[1]);"
        "envs.reset(seed=0); envs.step([1, 2]); envs.close()"
    )
    subprocess.run([sys.executable, "-c", script, DEVICE], check=True, timeout=120)


@cuda_only
def test_a_failed_capture_leaves_cuda_usable(make_vec):
    state, stream = torch.zeros(2, device="cuda"), torch.cuda.current_stream()

    def step():
        state.add_(1)
        if torch.cuda.is_current_stream_capturing():
            state.sum().item()

    with pytest.warns(UserWarning, match="graph failed its check"):
        assert checked_graph(step, [state]) is None
    assert torch.cuda.current_stream() == stream and torch.randn(9, device="cuda").std() > 0
    assert make_vec(NEURAL, 2, **PIXELS).simulator.graph is not None


@cuda_only
def test_a_forgotten_env_does_not_spoil_the_next_capture(make_vec):
    import gymnasium as gym

    forgotten = [gym.make_vec(NEURAL, 2, **PIXELS)]
    forgotten.append(forgotten)  # only the collector can free it
    del forgotten
    usual = gc.get_threshold()
    gc.set_threshold(10)
    try:
        assert make_vec(NEURAL, 2, **PIXELS).simulator.graph is not None
    finally:
        gc.set_threshold(*usual)


def test_a_version_4_world_steps_as_a_graph(make_vec):
    world = Path(__file__).parent / "samples" / "world-4-mapped"
    envs = make_vec(NEURAL, 4, checkpoint=world, device=DEVICE, obs_type="state", details=True)
    envs.reset(seed=0)
    for _ in range(STEPS_BEFORE_TRACING):
        states = envs.step([0, 1, 2, 3])[0]
    assert envs.simulator.graph is not None and states in envs.observation_space


@pytest.mark.parametrize("game", [{"scenario": "my_way_home"}, {"scenario": "random_rooms"}])
def test_the_base_steps_as_on_a_cpu(make_vec, game):
    game = game | ({"maps": range(4)} if game["scenario"] == "random_rooms" else {})
    envs = make_vec(NEURAL, 8, device=DEVICE, obs_type="screen", max_episode_steps=3, **game)
    envs.reset(seed=0)
    steps = [envs.step([1] * 8) for _ in range(5)]
    assert steps[2][3].all() and not steps[3][3].any() and steps[4][0].std() > 5
    assert envs.simulator.device.type == DEVICE  # so it passed its check against the CPU
    assert (envs.simulator.batch.graph is not None) == (DEVICE == "cuda")


@cuda_only
def test_training_from_a_graph_equals_plain_training(tmp_path, monkeypatch):
    class Line(loop.Stage):
        name = "line"

        def batch(self, size, rng, validation):
            return torch.from_numpy(rng.normal(size=(size, 16))).float()

        def forward(self, x):
            return {"loss": (self.layer(x + torch.randn_like(x)) - x).square().mean()}

    weights = []
    for most in (0, 10**8):
        monkeypatch.setattr(loop, "_MOST_REPLAYED", most)
        torch.manual_seed(0)
        (stage := Line()).layer = torch.nn.Linear(16, 16)
        (run := tmp_path / str(most)).mkdir()
        loop.fit(stage, Schedule(60, 64, 0.05), run, 0, loop.new_accelerator())
        weights.append(stage.layer.weight.detach())
    assert weights[0].is_cuda and weights[0].diag().mean() > 0.3
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)
