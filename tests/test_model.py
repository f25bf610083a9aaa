"""The networks' arithmetic, against diffusers and against counting."""

import math

import pytest
import torch
from diffusers import DDIMScheduler

from neural_doom_env.model.legacy.autoencoder import Autoencoder
from neural_doom_env.model.legacy.bearings import FULL_TURN
from neural_doom_env.model.legacy.sampler import Sampler
from neural_doom_env.model.picture.sampler import signal_and_noise
from neural_doom_env.training.denoiser_stage import noise_context
from neural_doom_env.training.distillation_stage import energy_score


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


def test_the_energy_score_prefers_some_spread_to_the_mean():
    torch.manual_seed(0)
    first, second, real = 3 * torch.randn(3, 2, 100, 4, 5, 6)
    scores = [energy_score(size * first, size * second, real) for size in (0, 0.2, 0.6, 1.4)]
    assert min(scores) == scores[2]


def test_frames_are_as_random_as_their_temperature(debug_world, make_vec):
    for steps, temperature, differs in ((1, 1, True), (1, 0, False), (3, 1, True)):
        envs = make_vec(
            "NeuralDoom-v0",
            2,
            checkpoint=debug_world,
            obs_type="latent",
            denoising_steps=steps,
            frame_temperature=temperature,
            event_temperature=0,
        )
        envs.reset(seed=0)
        envs.simulator.state.games.latents.zero_()
        first, second = envs.step([0, 0])[0]
        assert (abs(first - second).max() > 1e-4) == differs


def test_the_backdrop_turns_with_the_player():
    torch.manual_seed(0)
    autoencoder = Autoencoder((2, 15, 20), 8, 8, 1, backdrop_rows=256, backdrop_columns=1536)
    coarse = torch.randn(64, 192).repeat_interleave(4, 0).repeat_interleave(8, 1)
    autoencoder.backdrop.panorama.data.copy_(coarse)
    latents = torch.zeros(4, *autoencoder.config["latent_shape"])
    pixel = round(FULL_TURN / math.tau / 80)  # of turning, in the middle of the screen
    headings = torch.tensor([0, FULL_TURN, 5 * pixel, -5 * pixel])
    grain = (autoencoder.decode(latents, heading=headings) - autoencoder.decode(latents))[:, 0]
    assert torch.equal(grain[0], grain[1])
    wall, turned_left, turned_right = grain[0, 35:55, 70:90], *grain[2:, 35:55]

    def likeness(other):
        return torch.corrcoef(torch.stack([wall.flatten(), other.flatten()]))[0, 1]

    assert likeness(turned_left[:, 75:95]) > 0.4 > likeness(turned_right[:, 75:95])
