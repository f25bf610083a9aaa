"""A small diffusion model whose tokens are the columns of a latent.

Doom draws in columns and a turn slides them, so 20 tokens do the work of 300 cells. The past is
read once a step, and only the drawing blocks run again for each step of denoising.
"""

from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from neural_doom_env.worlds.pixels.cells import CELL
from neural_doom_env.worlds.pixels.past import Past, feel, felt_size, one_hot, to_columns
from neural_doom_env.worlds.pixels.surprises import Surprises

Prediction = Literal["latent", "v"]

TOLD_STEPS = 4  # of events
_STRIPS = 4  # of a column, so that it can slide by a part of itself
_SLIDES = (0, 0, -1, 1, -3, 3, -6, 6, -9, 9, -13, 13)  # in strips: where learning starts from
_WAVES, _SHORTEST, _OCTAVES = 48, 16, 7  # the shortest is in pixels
_RIPPLES, _ACROSS, _ALONG = 96, 0.12, 0.8  # their ranges, in radians for a pixel and for a step
_GOLDEN = 0.618034  # its multiples spread evenly
_OPENING = 64  # steps


class Reading(NamedTuple):
    tokens: Tensor  # [B, columns, W]
    condition: Tensor  # [B, W / 2]
    guess: Tensor  # [B, columns, C * rows]: the next latent, if nothing surprising happens


class Slide(nn.Module):
    """Moves the last frame's columns sideways, by a learned mix of learned matrices."""

    def __init__(self, columns: int, size: int, width: int, condition_width: int) -> None:
        super().__init__()
        self.straight, self.lift = (
            nn.Linear(size, width),
            nn.Sequential(nn.Linear(size, width), nn.ReLU(), nn.Linear(width, width)),
        )
        strips, shifts = torch.arange(_STRIPS * columns), torch.tensor(_SLIDES)[:, None, None]
        nearness = (strips[:, None] - strips - shifts) / (0.3 + shifts.abs() / 5)
        self.matrices = nn.Parameter((-nearness.square() / 2).exp() / (1 + shifts.abs() / 4))
        self.mix = nn.Linear(condition_width, len(_SLIDES))
        self.mix.bias.data[0] = 1

    def forward(self, columns: Tensor, condition: Tensor) -> Tensor:
        """[B, columns, size] -> [B, columns, width]"""
        lifted = self.straight(columns) + self.lift(columns)
        matrix = (self.mix(condition) @ self.matrices.flatten(1)).view(-1, *self.matrices.shape[1:])
        return (matrix @ lifted.view(*matrix.shape[:2], -1)).view_as(lifted)


class Odometer(nn.Module):
    """Tells each column where it is, along all that the picture has slid through.

    Two frames do not say which way the player faces, and so what is about to come into view.
    Episodes open much alike, so at first there are also ripples over both place and time.
    """

    strides: Tensor

    def __init__(self, num_actions: int, depth: int, columns: int, width: int) -> None:
        super().__init__()
        self.register_buffer("strides", torch.zeros((num_actions + 1,) * depth, dtype=torch.int32))
        self.offsets = nn.Parameter(torch.arange(columns) - (columns - 1) / 2)
        self.out = nn.Linear(2 * _WAVES, width)
        self.opening = nn.Linear(2 * _RIPPLES, width, bias=False)
        nn.init.zeros_(self.opening.weight)

    def forward(self, slid: Tensor, age: Tensor) -> Tensor:
        """Each [B] -> [B, columns, width]"""
        places, age = (slid[:, None] + CELL * self.offsets.float())[..., None], age[:, None, None]
        lengths = _SHORTEST * torch.logspace(0, _OCTAVES, _WAVES, 2, device=slid.device)
        numbers = torch.arange(_RIPPLES, device=slid.device)
        across, along = _ACROSS * numbers / _RIPPLES, _ALONG * (numbers * _GOLDEN % 1 - 0.5)
        waves = _both_phases(places * (2 * torch.pi / lengths))
        ripples = _both_phases(places * across + age * along) * (-age / _OPENING).exp()
        return self.out(waves.to(self.offsets.dtype)) + self.opening(ripples.to(self.offsets.dtype))


def _both_phases(angles: Tensor) -> Tensor:
    return torch.cat([angles.cos(), angles.sin()], -1)


class Block(nn.Module):
    """Each column, with its two neighbours, and steered by the condition and by their mean."""

    def __init__(self, width: int) -> None:
        super().__init__()
        hidden = 3 * width // 2
        self.norm, self.steer = nn.LayerNorm(width), nn.Linear(width // 2 + width, width)
        self.up, self.down = nn.Linear(3 * width, hidden), nn.Linear(hidden, width)
        nn.init.zeros_(self.steer.weight)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        y = self.norm(x)
        y = F.pad(y * (1 + self.steer(torch.cat([condition, y.mean(1)], 1)))[:, None], (0, 0, 1, 1))
        return x + self.down(self.up(torch.cat([y[:, :-2], y[:, 1:-1], y[:, 2:]], 2)).relu_())


class ColumnDenoiser(ModelMixin, ConfigMixin):
    config_name = "config.json"
    noise_shift = 4.0  # whether a monster comes into view is decided at high noise
    recompute = False

    @register_to_config
    def __init__(
        self,
        latent_shape: list[int],
        num_actions: int,
        context_frames: int,
        context_actions: int,
        prediction: Prediction,
        width: int,
        reading_blocks: int,
        drawing_blocks: int,
        doubt: float = 0.0,
        choices: int = 0,
        stride_actions: int = 0,
    ) -> None:
        """When it samples, it takes its past to have the noise `doubt`, and so mends it.

        The last `stride_actions` say how far the picture slides. With none, it has no odometer.
        """
        super().__init__()
        (channels, rows, columns), self.prediction = latent_shape, prediction
        size, told = channels * rows, context_actions * (num_actions + 1) + felt_size(TOLD_STEPS)
        self.told_in = nn.Sequential(
            nn.Linear(told + 1, width), nn.ReLU(), nn.Linear(width, width // 2)
        )
        self.slide = Slide(columns, size, width, width // 2)
        self.past_in = nn.Linear(context_frames * size + width, width)
        self.condition_in, self.time_in = nn.Linear(width // 2, width), nn.Linear(4, width // 2)
        self.position = nn.Parameter(0.5 * torch.randn(columns, width))
        self.reading = nn.ModuleList(Block(width) for _ in range(reading_blocks))
        self.drawing = nn.ModuleList(Block(width) for _ in range(drawing_blocks))
        self.guess, self.noisy_in = nn.Linear(width, size), nn.Linear(size, width)
        self.out = nn.Linear(width, size)
        nn.init.zeros_(self.out.weight)
        if choices:
            self.surprises = Surprises(choices, size, width)
        if stride_actions:
            self.odometer = Odometer(num_actions, stride_actions, columns, width)

    def read(self, past: Past, context_noise: Tensor) -> Reading:
        """What all denoising steps share. `context_noise` [B] is how much the latents have."""
        config, dtype = self.config, self.position.dtype
        actions = one_hot(past.actions[:, : config["context_actions"]], config["num_actions"])
        told = torch.cat([actions, feel(past, TOLD_STEPS), context_noise[:, None]], 1)
        condition, columns = self.told_in(told.to(dtype)), to_columns(past.latents.to(dtype))
        slid = self.slide(columns[..., -self.out.out_features :], condition)
        x = self.past_in(torch.cat([columns, slid], 2)) + self.position
        if config["stride_actions"]:
            x = x + self.odometer(past.slid, past.age)
        x = self._run(self.reading, x + self.condition_in(condition)[:, None], condition)
        return Reading(x, condition, self.guess(x))

    def surprised(self, reading: Reading, chosen: Tensor) -> Reading:
        """Told of each column's class [B, columns]."""
        usual = self.surprises.usual
        tokens = reading.tokens + torch.embedding(self.surprises.hint(usual), chosen)
        return reading._replace(tokens=tokens, guess=reading.guess + torch.embedding(usual, chosen))

    def forward(self, noisy: Tensor, time: Tensor, reading: Reading) -> Tensor:
        """[B, C, rows, columns] at `time` [B] -> its `prediction`."""
        signal = (torch.pi / 2 * time).cos()[:, None]
        powers = (signal ** torch.arange(1, 5, device=time.device)).to(reading.tokens.dtype)
        hint = self.noisy_in((to_columns(noisy) * signal[..., None]).to(powers.dtype))
        return self.draw(reading._replace(condition=reading.condition + self.time_in(powers)), hint)

    def draw(self, reading: Reading, hint: Tensor) -> Tensor:
        """With a `hint` [B, columns, W] of how the step turns out -> [B, C, rows, columns]."""
        x = self.out(self._run(self.drawing, reading.tokens + hint, reading.condition))
        x = x + reading.guess if self.prediction == "latent" else x
        return x.transpose(1, 2).unflatten(1, self.config["latent_shape"][:2]).float()

    def _run(self, blocks: nn.ModuleList, x: Tensor, condition: Tensor) -> Tensor:
        for block in blocks:
            saves = self.recompute and torch.is_grad_enabled()
            x = (
                checkpoint(block, x, condition, use_reentrant=False)
                if saves
                else block(x, condition)
            )
        return x


def strides_of(denoiser: nn.Module) -> Tensor:
    """Of any kind of denoiser."""
    odometer = getattr(denoiser, "odometer", None)
    return (
        odometer.strides
        if odometer
        else next(denoiser.parameters()).new_zeros((), dtype=torch.int32)
    )
