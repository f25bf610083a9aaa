"""The networks' arithmetic, against diffusers and against counting."""

import pytest
import torch
from diffusers import DDIMScheduler

from neural_doom_env.checkpoint import load_world
from neural_doom_env.model.sampler import Sampler, signal_and_noise
from neural_doom_env.training.denoiser_stage import noise_context


class Bent:
    """Any nonlinear function of the latent and the time will do for a denoiser."""

    noise_shift = 2.0

    def __init__(self, prediction):
        self.prediction = prediction

    def __call__(self, noisy, time, reading):
        return noisy.sin() + time.view(-1, 1)


@pytest.mark.parametrize(("ours", "theirs"), [("latent", "sample"), ("v", "v_prediction")])
@pytest.mark.parametrize("steps", [1, 2, 3, 8])
def test_the_sampler_is_diffusers_ddim(ours, theirs, steps):
    denoiser, levels = Bent(ours), 240
    times = torch.arange(1, levels + 1, dtype=torch.float64) / levels
    scheduler = DDIMScheduler(
        levels, prediction_type=theirs, timestep_spacing="trailing", clip_sample=False
    )
    scheduler.alphas_cumprod = signal_and_noise(times, denoiser.noise_shift)[0].square()
    scheduler.set_timesteps(steps)
    noise = latent = torch.randn(2, 5, generator=torch.Generator().manual_seed(0))
    for level in scheduler.timesteps:
        output = denoiser(latent, times[level].float().expand(2), None)
        latent = scheduler.step(output, level, latent).prev_sample
    torch.testing.assert_close(Sampler(denoiser, steps)(None, noise), latent)


def test_context_noise_reaches_0_7_in_ten_buckets():
    torch.manual_seed(0)
    noised, buckets = noise_context(torch.zeros(500, 4, 8, 15, 20))
    assert buckets.unique().tolist() == list(range(10))
    middles = 0.7 * (buckets + 0.5) / 10
    assert (noised.flatten(1).std(1) - middles).abs().max() < 0.05


def test_the_head_samples_at_its_own_odds(debug_world):
    head, count = load_world(checkpoint=debug_world).reward_head, 2000
    belief = torch.ones(count, head.config["width"])
    uniform = ((torch.arange(count) + 0.5) / count)[:, None].expand(count, 3 + head.slots)
    changes = head.sample(belief, uniform, temperature=1).changes
    odds = head.change_logits(belief, changes, 0)[0].softmax(0)
    shares = head.classes(changes)[:, 0].bincount(minlength=len(odds)) / count
    torch.testing.assert_close(shares, odds, atol=1 / count, rtol=0)
