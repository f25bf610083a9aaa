"""Properties of the simulator's state under any sequence of calls."""

import copy

import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode
from hypothesis import given
from hypothesis import strategies as st
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from neural_doom_env import simulator as simulator_module
from neural_doom_env.envs.vector import NeuralDoomVectorEnv
from neural_doom_env.manifest import UNFIT

GAMES, LIMIT = 3, 4

actions = st.lists(st.integers(0, 3), min_size=GAMES, max_size=GAMES).map(np.array)
masks = st.lists(st.booleans(), min_size=GAMES, max_size=GAMES).map(np.array)
calls = st.lists(st.one_of(actions, actions, masks), max_size=12)


def make(world, mode):
    return NeuralDoomVectorEnv(
        GAMES,
        checkpoint=world,
        obs_type="latent",
        start="recorded",
        max_episode_steps=LIMIT,
        autoreset_mode=mode,
    )


def call(envs, argument):
    """A mask resets, and actions step. Returns the observations and the counters."""
    if argument.dtype == bool:
        observations, info = envs.reset(options={"reset_mask": argument})
    else:
        observations, _, terminated, truncated, info = envs.step(argument)
        assert not (terminated & truncated).any()
        if envs.autoreset_mode == AutoresetMode.DISABLED:
            envs.reset(options={"reset_mask": terminated | truncated})
    assert (info["ammo"] >= 0).all() and (envs.simulator.state.steps <= LIMIT).all()
    return observations, np.stack([info["ammo"], info["kills"], info["health"]], 1)


@pytest.mark.parametrize("mode", AutoresetMode)
@given(past=calls, future=calls, seed=st.integers(0, 2**64))
def test_a_clone_holds_everything(debug_world, mode, past, future, seed):
    envs, other = make(debug_world, mode), make(debug_world, mode)
    envs.reset(seed=seed)
    for argument in past:
        call(envs, argument)
    other.restore_state(envs.clone_state())
    for argument in future:
        assert data_equivalence(call(envs, argument), call(other, argument), exact=True)


@pytest.mark.parametrize("mode", AutoresetMode)
@given(sequence=calls)
def test_a_game_does_not_depend_on_its_neighbours(debug_world, mode, sequence):
    envs, other = make(debug_world, mode), make(debug_world, mode)
    envs.reset(seed=[7, 1, 2])
    other.reset(seed=[7, 3, 4])
    for argument in sequence:
        alone = argument * (np.arange(GAMES) == 0)
        for mine, theirs in zip(call(envs, argument), call(other, alone), strict=True):
            assert np.array_equal(mine[0], theirs[0])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_traced_step_equals_a_plain_one_and_a_copy_plays_alone(dtype, monkeypatch):
    envs = NeuralDoomVectorEnv(
        GAMES,
        checkpoint=UNFIT / "health_gathering-pixels",
        device="cpu",
        dtype=dtype,
        start="recorded",
        max_episode_steps=4,
    )
    envs.reset(seed=0)
    monkeypatch.setattr(simulator_module, "STEPS_BEFORE_TRACING", 1)
    envs.step([1] * GAMES)
    monkeypatch.undo()
    plain = copy.deepcopy(envs)
    for action in np.random.default_rng(0).integers(4, size=(10, GAMES)):
        assert data_equivalence(envs.step(action), plain.step(action), exact=True)
    assert envs.simulator.graph and not plain.simulator.graph


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.seen.append((operation, [x.shape for x in args if isinstance(x, torch.Tensor)]))
        return operation(*args, **(kwargs or {}))


def test_every_step_is_the_same_operations_and_none_waits_for_the_device(shipped):
    """That is what a CUDA graph needs. Endings and resets are among these steps."""
    envs = NeuralDoomVectorEnv(
        GAMES, checkpoint=shipped, max_episode_steps=2, device="cpu", screen_size=(60, 80)
    )
    envs.reset(seed=0)
    envs.simulator.use_threads(1)  # a dispatch mode sees only its own thread
    envs.step([0] * GAMES)
    addresses = [x.data_ptr() for x in envs.simulator.tensors()]
    traces = []
    for action in torch.arange(4).repeat(GAMES, 1).T:
        with Operations() as operations:
            envs.simulator.step(action)
        traces.append(operations.seen)
    assert all(trace == traces[0] for trace in traces)
    waiting = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    assert [op for op, _ in traces[0] if waiting & set(op.tags)] == []
    assert torch.ops.aten.take.default not in {op for op, _ in traces[0]}  # `mps` lacks it
    assert addresses == [x.data_ptr() for x in envs.simulator.tensors()]


@pytest.mark.parametrize("steps", [1, 4])
def test_a_step_runs_on_tensors_that_hold_no_values(shipped, steps):
    """A fake tensor raises if anything reads it on the host, or takes a shape from it."""
    envs = NeuralDoomVectorEnv(GAMES, checkpoint=shipped, device="cpu", denoising_steps=steps)
    envs.reset(seed=0)
    simulator = envs.simulator
    simulator.use_threads(1)
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        simulator.state = simulator.state.map(mode.from_tensor)
        simulator.outputs = type(simulator.outputs)(*map(mode.from_tensor, simulator.outputs))
        picture = simulator.step(torch.zeros(GAMES, dtype=torch.int64)).picture
        assert picture.shape == (GAMES, 120, 160, 3)
        with pytest.raises(RuntimeError):
            simulator.state.ended.any().item()
