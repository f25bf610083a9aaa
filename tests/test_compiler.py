"""The CPU's compiler against torch: operation by operation, and on whole steps."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given
from hypothesis import strategies as st

from neural_doom_env.kernels.compiler import compiled, program
from neural_doom_env.kernels.compiler.compiled import Compiled, uncompiled
from neural_doom_env.kernels.compiler.program import Program
from neural_doom_env.kernels.noise import draw

NEURAL = "NeuralDoom-v0"
TABLE = torch.randn(7, 37, generator=torch.Generator().manual_seed(0))


def series(x):
    wide = 30 * x
    return [
        *(f(wide) for f in (torch.sin, torch.cos, torch.tanh, torch.sigmoid, torch.asinh, F.gelu)),
        (3 * x).exp(),
        (wide.abs() + 1e-9).log(),
        torch.atan2(x[:, 0].round(), x[:, 1].round()),
        torch.atan2(x[:, 0], x[:, 2]),
        x.softmax(1),
        F.layer_norm(x, [7], TABLE[0, :7], TABLE[1, :7]),
        x.norm(dim=-1),
    ]


def orders(x):
    ties = x.round().where(x < 1, torch.inf)
    return [
        *ties.sort(dim=1, stable=True),
        *x.topk(3),
        *x.min(1),
        ties.argmax(2),
        torch.searchsorted((x[:, 0] > 0).cumsum(1), (x[:, 1] > 0).cumsum(1)),
    ]


def places(x):
    index = (100 * x).long() % 7
    return [
        x.gather(2, index),
        torch.embedding(TABLE, index),
        x.scatter_add(2, index, x),
        x.scatter(2, index[..., :1], -x[..., :1]),
        F.pad(torch.cat([x, x > 0], 1).mT, (1, 2), value=3.0),
        (100 * x).long() // 3,
        (x > 0).any(1) + (x[:, 0] < -1),
        *draw(index[:, 0, 0] - 2**62, index[:, 0, 1], 3, 5),
    ]


def layers(x):
    return [F.linear(x, TABLE.T, TABLE[0]), TABLE[:, :5] @ x, x @ x.mT, 0 * x @ TABLE]


@pytest.mark.parametrize("lanes", [1, 16])
@pytest.mark.parametrize(
    ("function", "tolerance"), [(series, 1e-5), (orders, 0), (places, 1e-5), (layers, 1e-3)]
)
def test_operations_match_torch(function, tolerance, lanes):
    run = Program(function, [torch.ones(1, 5, 7)], lanes)

    @given(seed=st.integers(0, 2**32), games=st.integers(1, 40))
    def check(seed, games):
        x = torch.randn(games, 5, 7, generator=torch.Generator().manual_seed(seed))
        torch.testing.assert_close(run(x), function(x), atol=tolerance, rtol=tolerance)

    check()


@pytest.mark.parametrize("games", [1, 5, 17])
def test_a_change_in_place_reaches_only_its_own_numbers(games):
    def change(x, y):
        x.add_(y.sum(1, keepdim=True))

    whole, wanted = torch.zeros(20, 12), torch.zeros(20, 12)
    for columns in (slice(1, 6), slice(6, 12, 2)):
        Compiled(change)(whole[:games, columns], torch.ones(games, 2))
        change(wanted[:games, columns], torch.ones(games, 2))
    assert torch.equal(whole, wanted)


@pytest.mark.parametrize("wild", [math.nan, math.inf, 1e30, -1e30])
def test_a_wild_number_reads_nothing_outside_a_table_and_stays_in_its_game(wild):
    run = Program(lambda x: [torch.embedding(TABLE, x.long()), x @ TABLE], [torch.ones(1, 7)], 16)
    x = torch.ones(3, 7)
    x[1, 2] = wild
    rows, product = run(x)
    assert (rows[1, 2] == TABLE).all(1).any() and not product[1].isfinite().any()
    torch.testing.assert_close(product[0], TABLE.sum(0), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    "function",
    [torch.erfinv, lambda x: x * x.sum(1)[0].item(), lambda x: torch.zeros_like(x).add_(x)],
)
def test_what_it_cannot_compile_is_left_to_torch(function):
    x = torch.full((1, 3), 0.5)
    with pytest.warns(UserWarning, match="not compiled"):
        assert torch.equal(Compiled(function)(x), function(x))


def test_a_wrong_compiler_fails_its_check(monkeypatch):
    monkeypatch.setattr(program, "Program", lambda function, *_: lambda x: function(x) + 0.01)
    with pytest.raises(ValueError, match="failed its check"):
        compiled._checked_compiler.__wrapped__(16)


@pytest.mark.parametrize(
    ("name", "steps"), [("defend_the_line", 1), ("health_gathering", 2), ("freedoom_e1m1", 1)]
)
def test_a_whole_step_matches_torch(make_vec, name, steps):
    arguments = {"start": "recorded", "details": True, "denoising_steps": steps}
    envs = make_vec(NEURAL, 20, scenario=name, obs_type="screen", device="cpu", **arguments)
    envs.reset(seed=0)
    agreed = []
    for actions in np.random.default_rng(0).integers(4, size=(4, 20)):
        state, (screen, reward, *_, info) = envs.clone_state(), envs.step(actions)
        envs.restore_state(state)
        envs.simulator.use_threads(1)
        with uncompiled():
            wanted_screen, wanted_reward, *_, wanted = envs.step(actions)
        errors = [
            abs(screen / 1.0 - wanted_screen).mean((1, 2, 3)) / 5,
            abs(reward - wanted_reward),
        ]
        errors += [
            abs(info[x] - wanted[x]).reshape(20, -1).max(1) for x in ("pose", "health", "chances")
        ]
        objects = (np.sort(x["objects"][..., :5], 1) for x in (info, wanted))  # some are tied
        errors.append(abs(np.subtract(*objects)).max((1, 2)))
        agreed += list(np.max(errors, 0) < 0.05)
    assert np.mean(agreed) > 0.95  # where a random number falls on an edge, rounding decides


def test_a_game_is_the_same_to_the_bit_in_any_batch(make_vec):
    results = []
    for games in (1, 19):
        envs = make_vec(NEURAL, games, obs_type="screen", device="cpu", max_episode_steps=9)
        envs.reset(seed=0)
        results.append([[x[0] for x in envs.step([n % 4] * games)[:4]] for n in range(20)])
    assert data_equivalence(*results, exact=True)
