"""The base's two ways to run: a CPU's own networks, and tensors as on a GPU."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._pytree import tree_map_only

from neural_doom_env.errors import UserError
from neural_doom_env.evaluation.dry_run import count_base_step
from neural_doom_env.kernels import launch
from neural_doom_env.kernels.networks.products import Layer, multiply, pack, scratch
from neural_doom_env.kernels.networks.tiles import ADDS, RECTIFIES, SETS
from neural_doom_env.worlds.mapped import devices
from neural_doom_env.worlds.mapped.artist import sketch

NEURAL, CPU = "NeuralDoom-v0", torch.device("cpu")
GAMES = [
    {"scenario": "random_maps", "maps": range(3), "max_episode_steps": 12},
    {"scenario": "deadly_corridor", "frame_skip": 8, "labels_buffer_enabled": True},
]


@launch.launcher()
def multiply_all(net, x, out, mode):
    multiply(net, 0, x, out, len(x), mode)


@given(st.integers(1, 70), st.integers(1, 99), st.integers(1, 70), st.booleans(), st.integers(0, 2))
def test_a_product_is_torchs(rows, inputs, outputs, rounds, mode):
    random = torch.Generator().manual_seed(rows)
    x, weights, before = (
        torch.randn(shape, generator=random)
        for shape in ((rows, inputs), (inputs + 1, outputs), (rows, outputs))
    )
    net, out = pack([Layer(weights[1:], weights[0])], rounds), scratch(rows, outputs)
    out[:, :outputs], plain = before, x @ weights[1:] + weights[0]
    multiply_all(net.with_scratch() if rounds else net, x.numpy(), out, mode)
    wanted = {SETS: plain, ADDS: plain + before, RECTIFIES: plain.relu()}[mode]
    assert out[:, :outputs] == pytest.approx(wanted.numpy(), abs=0.05 if rounds else 1e-4)


def played(envs, steps=30):
    actions = np.random.default_rng(0).integers(envs.single_action_space.n, size=(steps, 4))
    return [envs.reset(seed=0), *map(envs.step, actions.repeat(2, 0)[:steps])]


@pytest.mark.parametrize("game", GAMES, ids=lambda x: x["scenario"])
def test_tensors_and_torch_play_the_cpus_own_episodes(game, make_vec):
    own, placed = (make_vec(NEURAL, 4, **game) for _ in range(2))
    placed.simulator.to(CPU)
    first, second = played(own), played(placed)
    assert np.any([step[2] | step[3] for step in first[1:]])  # so some start anew
    for (seen, *rest), (other, *others) in zip(first, second, strict=True):
        assert data_equivalence(rest, others)
        assert np.array_equal(seen["gamevariables"], other["gamevariables"])
        assert abs(seen["screen"] / 1 - other["screen"]).mean() < 0.5
        assert np.mean(seen.get("labels", 0) != other.get("labels", 0)) < 0.002
    own.restore_state(copy.deepcopy(placed).clone_state())
    assert data_equivalence(*(x.step([1] * 4)[1:] for x in (own, placed)))


def test_a_forecast_changes_no_episode(make_vec):
    game = {"scenario": "deathmatch", "obs_type": "state"}
    plain, told = (played(make_vec(NEURAL, 4, **game, details=x), 90) for x in (False, True))
    assert np.allclose([x[0] for x in plain], [x[0] for x in told], atol=1e-5)


@pytest.mark.parametrize("game", GAMES, ids=lambda x: x["scenario"])
def test_a_step_on_a_device_needs_nothing_of_the_host(game, make_vec):
    envs = make_vec(NEURAL, 4, **game, details=True, denoising_steps=2)
    assert count_base_step(envs.simulator, torch.bfloat16)["launches"] > 10


def test_the_order_of_a_blocks_threads_makes_no_difference(make_vec, monkeypatch):
    """Each kernel that has several runs as plain Python, one thread after another, last first."""
    envs = make_vec(NEURAL, 1, **GAMES[0] | {"screen_size": (30, 40), "screen_format": "GRAY8"})
    envs.simulator.to(CPU)
    checked, block = set(), {}

    def spread(first, end):
        return range(first + (block["thread"] - first) % block["size"], end, block["size"])

    def by_threads(kernel, tables, size):
        twins = tree_map_only(np.ndarray, np.copy, tables)
        for thread in reversed(range(size)):
            block.update(thread=thread, size=size)
            kernel.function(*twins)
        return launch.tree_leaves(twins)

    def run(kernel, arguments):
        tables = launch.on_host(arguments)
        if kernel.threads > 1 and kernel not in checked:
            one, three = (by_threads(kernel, tables, size) for size in (1, 3))
            assert all(map(np.array_equal, one, three)), kernel.function
            checked.add(kernel)
        kernel.on_cpu(*tables)

    envs.reset(seed=0)  # which compiles them with their own `spread`
    for module in ("launchers", "episodes", "drawing.launchers", "drawing.objects", "drawing.cues"):
        monkeypatch.setattr(f"neural_doom_env.kernels.{module}.spread", spread)
    monkeypatch.setitem(launch.RUNNERS, "cpu", run)
    with np.errstate(all="ignore"):
        envs.reset(seed=0)
    assert len(checked) == 7


def test_a_gpu_that_disagrees_with_the_cpu_is_left(monkeypatch):
    def wrong(simulator, *_):
        simulator.set_temperature("frame_temperature", [99] * len(simulator.games.row))

    monkeypatch.setattr(devices, "may_use_cuda", lambda _: True)
    monkeypatch.setattr(devices, "pick_device", lambda _: torch.device("cuda"))
    monkeypatch.setattr(devices.MapSimulator, "to", wrong)
    game = {"scenario": "my_way_home", "dtype": "float32"}
    with pytest.warns(UserWarning, match="runs on the CPU, since .* the frames differ"):
        assert gym.make_vec(NEURAL, 2, **game).simulator.device == CPU
    with pytest.raises(UserError, match="cannot run on cuda: a GPU holds all its maps at once"):
        gym.make_vec(NEURAL, 2, scenario="random_maps", dtype="float32", device="cuda")


def test_a_gpus_room_holds_the_likeliest_cells_and_spare_ones_change_nothing(make_vec):
    envs = make_vec(NEURAL, 4, **GAMES[0])
    played(envs, 8)
    batch = envs.simulator.batch
    (art, _, denoiser), (_, rules, maps, _) = batch.artist.pictures, batch.fixed
    cues = sketch(art, rules, maps, batch.games, batch.artist.shows, batch.canvas.vigour)[1]
    told = cues._make(map(torch.as_tensor, cues)), torch.as_tensor(batch.canvas.latents)
    exact = denoiser.read(*told)
    roomy, tight = (denoiser.read(*told, room=len(exact.games) + more) for more in (99, -9))
    own, spare = (denoiser.at_once(torch.ones(len(x.games) + 4, 32), x) for x in (exact, roomy))
    torch.testing.assert_close(own, spare[torch.cat([roomy.picked, torch.ones(4).bool()])])
    gates = [x.gates[x.games, x.cells].sort().values for x in (exact, tight)]
    assert torch.equal(gates[0][9:], gates[1])
