"""Every kernel of a step compiles for a GPU, with the very types that it is given there."""

from types import SimpleNamespace

import numba
import pytest
import torch

from neural_doom_env.kernels import launch

cuda = pytest.importorskip("numba.cuda")


def test_the_kernels_compile_for_an_h100(make_vec, monkeypatch):
    from neural_doom_env.kernels.gpu import cuda as runtime  # noqa: F401

    signatures = {}

    def run(kernel, arguments):
        tables = launch.on_host(arguments)
        signatures.setdefault(kernel, tuple(map(numba.typeof, tables)))
        kernel.on_cpu(*tables)

    monkeypatch.setitem(launch.RUNNERS, "cpu", run)
    for more in ({"labels_buffer_enabled": True}, {"screen_size": (60, 80)}):
        envs = make_vec("NeuralDoom-v0", 1, scenario="my_way_home", screen_format="GRAY8", **more)
        envs.simulator.to(torch.device("cpu"))
        envs.reset(seed=0), envs.step([0])
    assert len(signatures) == 17
    h100 = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: h100)
    for kernel, types in signatures.items():
        code, _ = cuda.compile_ptx(kernel.function, types, cc=(9, 0), device=False, abi="numba")
        assert "%ctaid.x" in code and ("%tid.x" in code) == (kernel.threads > 1)
        entry = code[code.index(".entry") :].partition(")")[0]
        assert 8 * entry.count(".param") <= 4096  # bytes that a launch can pass
