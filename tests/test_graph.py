"""The random numbers that need no generator, and the check of a recorded step."""

import pytest
import torch
from scipy import stats

from neural_doom_env.kernels.graph import checked_graph
from neural_doom_env.kernels.noise import draw


def test_the_noise_is_uniform_normal_and_independent():
    games = torch.arange(200)
    uniform, normal = draw(games // 10, games % 10, 500, 500)
    assert stats.kstest(uniform.flatten(), "uniform").pvalue > 0.01
    assert stats.kstest(normal.flatten(), "norm").pvalue > 0.01
    assert (torch.corrcoef(normal) - torch.eye(200)).abs().max() < 0.25


def test_a_graph_is_kept_only_if_it_replays_the_step():
    state = torch.zeros(2)

    def step():
        state.add_(1)

    assert checked_graph(step, [state], lambda step, _: step) is step
    with pytest.warns(UserWarning, match="graph failed its check"):
        assert checked_graph(step, [state], lambda *_: lambda: None) is None
    assert state.tolist() == [0, 0]
