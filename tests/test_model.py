"""The networks' arithmetic, against diffusers and against counting."""

import pytest
import torch
from diffusers import DDIMScheduler

from neural_doom_env.worlds.sampler import DDIM, signal_and_noise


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
    torch.testing.assert_close(DDIM(denoiser, steps)(None, noise), latent)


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
        envs.simulator.state.games.counters[:] = 26
        first, second = envs.step([0, 0])[0]
        assert (abs(first - second).max() > 1e-4) == differs
