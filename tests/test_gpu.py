"""The CUDA path. These need neither ViZDoom nor Stable-Baselines3."""

import numpy as np
import pytest
import torch

from neural_doom_env.kernels.fused import FusedKernels, Kernels, pick_kernels

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")

NEURAL = "NeuralDoom-v0"


def test_the_kernels_pass_their_check():
    pytest.importorskip("cupy")
    assert isinstance(pick_kernels(torch.device("cuda", 0)), FusedKernels)


def test_the_graph_equals_plain_torch_through_resets(make_vec):
    results = []
    for fast in (True, False):
        envs = make_vec(NEURAL, 4, output="torch", dtype="float32", max_episode_steps=2)
        assert envs.simulator.graph is not None
        if not fast:
            envs.simulator.graph, envs.simulator.kernels = None, Kernels()
        envs.reset(seed=0)
        results.append([envs.step(torch.arange(4, device="cuda"))[0] for _ in range(5)])
    torch.testing.assert_close(*results, atol=3, rtol=0)


def test_the_gpu_draws_what_the_cpu_draws(make):
    screens = []
    for device in ("cpu", "cuda"):
        env = make(NEURAL, obs_type="screen", device=device, event_temperature=0)
        env.reset(seed=0)
        screens.append(env.step(3)[0].astype(float))
    assert np.abs(screens[0] - screens[1]).mean() < 1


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


def test_cupy_arrays_in_and_out(make_vec):
    cupy = pytest.importorskip("cupy")
    envs = make_vec(NEURAL, 2, obs_type="screen", output="cupy")
    envs.reset(seed=0)
    screens, *_ = envs.step(cupy.array([1, 2]))
    assert isinstance(screens, cupy.ndarray) and screens.any()


@pytest.mark.parametrize("graph", [False, True])
def test_the_benchmark_can_turn_each_fast_path_off(make_vec, graph):
    simulator = make_vec(NEURAL, 2).simulator
    simulator.use_fast_paths(graph, kernels=False)
    assert (simulator.graph is not None) == graph and isinstance(simulator.kernels, Kernels)
