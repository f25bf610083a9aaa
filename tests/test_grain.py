"""A pixels decoder's grain: as rough as the game's, and never the same for long."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from neural_doom_env.data.recording import Recording
from neural_doom_env.manifest import UNFIT
from neural_doom_env.worlds.pixels.autoencoder import CellAutoencoder


def decoder(seed):
    torch.manual_seed(seed)
    return CellAutoencoder([3, 2, 3], [16, 24], 8, 8).with_grains(16).requires_grad_(False)


@given(st.integers(0, 99), st.sampled_from([2, 4]))
def test_a_small_frame_is_the_large_one_averaged_whatever_else_is_in_the_batch(seed, shrink):
    model, latents = decoder(seed), torch.randn(3, 3, 2, 3)
    whole = F.avg_pool2d(model.decode(latents), shrink)
    torch.testing.assert_close(model.decode(latents[1:2], shrink), whole[1:2])


def test_grain_averages_to_nothing_and_can_be_taken_off():
    model, latents = decoder(0), torch.randn(2000, 3, 2, 3) * 2
    flat = model.with_grains(0).decode(latents)
    assert torch.equal(flat, model.decode(latents, grainy=False))
    grain = model.decode(latents) - flat
    assert grain.mean(0).std() < 0.25 * grain.std()


def test_the_shipped_walls_have_no_pattern_for_an_agent_to_learn(make_vec, recording):
    envs = make_vec("NeuralDoom-v0", 8, checkpoint=UNFIT / "defend_the_center-pixels")
    envs.reset(seed=0)
    dreamed = np.concatenate([envs.step(np.full(8, 2))[0]["screen"] for _ in range(12)])
    real = Recording([recording]).episodes[0].frames()
    ours, theirs = (np.diff(x[:, 32:52].mean(3), axis=2) for x in (dreamed, real))
    assert abs(ours).mean() == pytest.approx(abs(theirs).mean(), rel=0.2)
    assert ours.mean(0).std() < 0.3 * ours.std()
