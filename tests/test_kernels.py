"""The CUDA kernels without a GPU: they compile, and on the host they match their references."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from neural_doom_env.kernels import fused
from neural_doom_env.kernels.graph import checked_graph
from neural_doom_env.kernels.nvrtc import kernel_costs
from neural_doom_env.kernels.sketch import MOST_OBJECTS, Screen
from neural_doom_env.kernels.sketch_op import stray_share

CPU = torch.device("cpu")
REFERENCE = fused.Kernels()

ONE_THREAD = """
#include <math.h>
#include <string.h>
#define __global__
#define __device__
static const struct { int x; } blockIdx{0}, threadIdx{0}, blockDim{1}, gridDim{1};
static float __uint_as_float(unsigned bits) { float x; memcpy(&x, &bits, 4); return x; }
"""


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    if not shutil.which("c++"):
        pytest.skip("there is no C++ compiler")
    path = tmp_path_factory.mktemp("kernels") / "kernels.so"
    command = ["c++", "-O1", "-shared", "-fPIC", "-x", "c++", "-", "-o", path]
    subprocess.run(command, input=ONE_THREAD + fused.source(), text=True, check=True)
    library = ctypes.CDLL(path)

    def convert(value):
        if isinstance(value, torch.Tensor):
            return ctypes.c_void_p(value.data_ptr())
        return ctypes.c_float(value) if isinstance(value, float) else ctypes.c_int64(value)

    return lambda name, *arguments: getattr(library, name)(*map(convert, arguments))


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_nvrtc_compiles_them(architecture):
    if not (costs := kernel_costs(architecture)):
        pytest.skip("NVRTC is not installed")
    assert tuple(costs) == fused.KERNEL_NAMES and all(x["registers"] for x in costs.values())
    assert costs["sketch"]["stack_bytes"] >= 16 * MOST_OBJECTS > costs["blend"]["stack_bytes"]


@given(seed=st.integers(-(2**63), 2**63 - 1), draws=st.integers(0, 2**40))
def test_noise_matches_its_reference(launch, seed, draws):
    arguments = (torch.tensor([seed, 3]), torch.tensor([draws, 0]), 7, 50)
    got = fused.FusedKernels(launch).draw(*arguments)
    torch.testing.assert_close(got, REFERENCE.draw(*arguments), atol=1e-5, rtol=0)


@given(size=st.tuples(st.integers(1, 30), st.integers(1, 30)), bf16=st.booleans())
def test_frames_match_their_reference(launch, size, bf16):
    pixels = 0.5 + torch.randn(2, 3, 12, 16, generator=torch.Generator().manual_seed(0))
    pixels = pixels.bfloat16() if bf16 else pixels
    got = fused.FusedKernels(launch).to_frames(pixels, size)
    torch.testing.assert_close(got, REFERENCE.to_frames(pixels, size), atol=1, rtol=0)


@pytest.mark.parametrize("screen", [Screen(24, 32), Screen(48, 64, 2), Screen(48, 64, 1, 2)])
@given(seed=st.integers(0, 2**32), is_level=st.booleans())
def test_the_sketch_matches_its_reference(launch, screen, seed, is_level):
    kernel = fused.FusedKernels(launch).framer
    assert stray_share(kernel, seed, screen, is_level=is_level) < 0.01


def test_a_whole_step_matches_with_the_kernels(launch, shipped, make_vec):
    results, arguments = [], {"obs_type": "screen", "device": "cpu", "dtype": "float32"}
    for kernels in (REFERENCE, fused.FusedKernels(launch)):
        envs = make_vec("NeuralDoom-v0", 3, checkpoint=shipped, **arguments)
        envs.simulator.kernels = kernels
        envs.reset(seed=0)
        results.append([envs.step([1, 2, 3])[0] / 1.0 for _ in range(3)])
    assert np.mean(abs(np.subtract(*results)) > 2) < 0.01  # at a texel's edge, rounding decides


def test_the_noise_is_uniform_normal_and_independent():
    games = torch.arange(200)
    uniform, normal = REFERENCE.draw(games // 10, games % 10, 500, 500)
    assert stats.kstest(uniform.flatten(), "uniform").pvalue > 0.01
    assert stats.kstest(normal.flatten(), "norm").pvalue > 0.01
    assert (torch.corrcoef(normal) - torch.eye(200)).abs().max() < 0.25


def test_right_kernels_are_used(launch):
    assert isinstance(fused.checked_kernels(lambda _: launch, CPU), fused.FusedKernels)


@pytest.mark.parametrize("broken", fused.KERNEL_NAMES)
def test_a_wrong_kernel_falls_back_with_a_warning(launch, broken):
    def faulty(name, count, *arguments):
        launch(name, count, *arguments)
        out = arguments[name in ("sketch", "level")]
        out.add_(2 * (name == broken))

    with pytest.warns(UserWarning, match="kernels failed their check"):
        assert isinstance(fused.checked_kernels(lambda _: faulty, CPU), fused.Kernels)


def test_a_graph_is_kept_only_if_it_replays_the_step():
    state = torch.zeros(2)

    def step():
        state.add_(1)

    assert checked_graph(step, [state], lambda step, _: step) is step
    with pytest.warns(UserWarning, match="graph failed its check"):
        assert checked_graph(step, [state], lambda *_: lambda: None) is None
    assert state.tolist() == [0, 0]
