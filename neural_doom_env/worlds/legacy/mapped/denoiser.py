"""The diffusion model, and its one-step student. Both draw the next latent, given its sketch.

What they draw is how the frame departs from the sketch: the weapon, flashes, blood and tints, and
whatever of an object the sketch has wrong.
"""

from typing import Any, NamedTuple

import torch
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from neural_doom_env.objects import direction, seen_along
from neural_doom_env.scenario import AMMO, KILLS
from neural_doom_env.worlds.legacy.mapped.games import CLOCKS, KIND, PLACE, WOUNDS, Games
from neural_doom_env.worlds.legacy.mapped.sketch import FOCAL_X

TOKEN = (3, 4)  # cells of a latent

_ACTIONS, _CHANGES = 4, 8  # how many past ones it is told
_LONG_CHANGES = 12  # a shotgun takes as many steps to reload
_BEATS = (4, 8, 16)  # in steps, for the weapon's sway
_FULL_PACE = 32  # at which a level's weapon sways fully
_MARKS = 3 * 2
_CAME, _WOUNDED = CLOCKS.start, CLOCKS.start + 3
_BODY, _NEAR = 24, 128  # in map units


class Cues(NamedTuple):
    """All that a frame is drawn from."""

    sketched: Tensor  # [B, rows, columns, C]: the latent of its sketch
    before: Tensor  # the same shape: the last frame's latent, less its sketch's
    marks: Tensor  # [B, columns, _MARKS]: where an object has just ended, been wounded, or come
    actions: Tensor  # [B, _ACTIONS]
    events: Tensor  # [B, N]
    panel: Tensor  # [B, N]: what a level's status bar and weapon show. An arena has none


def cues(last: Games, games: Games, sketched: Tensor, before: Tensor) -> Cues:
    old, new = last.objects, games.objects
    present, columns = new[..., KIND] > 0, sketched.shape[2]
    ended = (old[..., KIND] > 0) & (old[..., :WOUNDS] != new[..., :WOUNDS]).any(-1)
    wounded, came = (new[..., WOUNDS] > 0) & (new[..., _WOUNDED] == 0), new[..., _CAME] == 0
    places = old[..., PLACE].where(ended[..., None], new[..., PLACE]) - games.place[:, None]
    ahead, left = seen_along(places, direction(games.angle)[:, None]).unbind(-1)
    slopes = (0.5 - (torch.arange(columns, device=old.device) + 0.5) / columns) / FOCAL_X
    breadth = _BODY + ahead.abs() / (FOCAL_X * columns)
    bumps = (1 - (left[:, None] - slopes[:, None] * ahead[:, None]).abs() / breadth[:, None]).relu()
    which = torch.stack([ended, wounded, came & present & ~ended], -1) * (ahead > 0)[..., None]
    nearness = (_NEAR / (_NEAR / 4 + ahead.abs()))[..., None]
    marks = bumps @ torch.cat([which, which * nearness], -1)

    changes = games.past[:, :_CHANGES, :3]
    speeds = games.strides.norm(dim=-1).tanh()
    phases = torch.stack([games.age * (2 * torch.pi / beat) for beat in _BEATS], 1)
    events = [
        changes.sign().flatten(1),
        changes[:, :, 2].clamp(max=0) / 16,
        games.strides.norm(dim=-1) / 16,
        speeds[:, :1] * torch.cat([phases.cos(), phases.sin()], 1),
        (games.counters[:, :1] > 0).float(),
        (games.age[:, None] == torch.arange(1, 5, device=old.device)).float(),
    ]
    actions = games.actions[:, :_ACTIONS]
    return Cues(sketched, before, marks, actions, torch.cat(events, 1), read_panel(games))


def read_panel(games: Games) -> Tensor:
    """The weapon's sway, the pickups, and the counters digit by digit: told only a number's size,
    a network would draw something between 47 and 48."""
    if not games.taken.shape[1]:
        return games.taken
    values, numerals = (
        games.counters.clamp(0, 999)[..., None],
        torch.arange(10, device=games.age.device),
    )
    powers = 10 ** numerals[:3]
    digits = (values // powers % 10)[..., None] == numerals
    digits = digits & ((values >= powers) | (powers == 1))[..., None]  # it writes no leading zero
    is_shown = torch.arange(digits.shape[1], device=values.device) != KILLS
    past, beats = games.past[:, :_LONG_CHANGES], torch.arange(_BEATS[-1], device=values.device)
    paces = (games.strides.norm(dim=-1) / _FULL_PACE).square().clamp(max=1)
    sway = paces[..., None] * (games.age[:, None, None] % len(beats) == beats)
    parts = [
        digits.flatten(2) * is_shown[:, None],
        sway,
        games.taken > 0,
        past[..., AMMO] < 0,
        past[:, :4, 3] > 0,
    ]
    return torch.cat([part.flatten(1) for part in parts], 1).float()


def _to_tokens(latents: Tensor) -> Tensor:
    cells = latents.unflatten(1, (-1, TOKEN[0])).unflatten(3, (-1, TOKEN[1]))
    return cells.transpose(2, 3).flatten(3).flatten(1, 2)


class Mixer(nn.Module):
    def __init__(self, tokens: int, width: int) -> None:
        super().__init__()
        self.across = nn.Parameter(torch.zeros(tokens, tokens))
        self.norm = nn.LayerNorm(width)
        self.layers = nn.Sequential(
            nn.Linear(width, 2 * width), nn.ReLU(inplace=True), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm(x)
        return x + self.layers(y + self.across @ y)


class SketchDenoiser(ModelMixin, ConfigMixin):
    config_name = "config.json"
    prediction, noise_shift = "latent", 1.0

    @register_to_config
    def __init__(
        self, latent_shape: list[int], num_actions: int, width: int, blocks: int, panel: int = 0
    ) -> None:
        super().__init__()
        channels, rows, columns = latent_shape
        self.grid, size = (rows // TOKEN[0], columns // TOKEN[1]), channels * TOKEN[0] * TOKEN[1]
        tokens, events = self.grid[0] * self.grid[1], 4 * _CHANGES + 2 * len(_BEATS) + 7
        self.latents_in, self.noisy_in = nn.Linear(2 * size, width), nn.Linear(size, width)
        self.marks_in = nn.Linear(TOKEN[1] * _MARKS, width)
        self.events_in = nn.Sequential(
            nn.Linear(_ACTIONS * (num_actions + 1) + events + 1, width),
            nn.ReLU(),
            nn.Linear(width, width),
        )
        if panel:  # for the whole frame, and for each token of the bottom row
            self.panel_in = nn.Linear(panel, (1 + self.grid[1]) * width)
        self.time_in = nn.Linear(4, width)
        self.position = nn.Parameter(0.5 * torch.randn(tokens, width))
        self.mixers = nn.Sequential(*(Mixer(tokens, width) for _ in range(blocks)))
        self.out = nn.Linear(width, size + 2 * size // channels)
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.out.bias)

    def read(self, cues: Cues, context_noise: Tensor, extra: Tensor | float = 0.0) -> Any:
        """What all denoising steps share. `context_noise` [B] is how much `cues.before` has."""
        choices = torch.arange(self.config["num_actions"] + 1, device=context_noise.device)
        actions = (cues.actions[..., None] == choices).flatten(1)
        told = self.events_in(torch.cat([actions, cues.events, context_noise[:, None]], 1))
        columns = self.marks_in(cues.marks.unflatten(1, (-1, TOKEN[1])).flatten(2)) + extra
        tokens = self.latents_in(_to_tokens(torch.cat([cues.sketched, cues.before], -1)))
        tokens = tokens.unflatten(1, self.grid) + (columns + told[:, None])[:, None]
        if self.config["panel"]:
            panel = 2 * self.panel_in(cues.panel).unflatten(1, (1, 1 + self.grid[1], -1))
            bar = nn.functional.pad(panel[:, :, 1:], (0, 0, 0, 0, self.grid[0] - 1, 0))
            tokens = tokens + bar + panel[:, :, :1] / 2
        return cues.sketched, tokens.flatten(1, 2) + self.position

    def forward(self, noisy: Tensor | None, time: Tensor, reading: Any) -> Tensor:
        """The clean departure from the sketch [B, rows, columns, C]. None is pure noise."""
        sketched, tokens = reading
        if noisy is not None:
            signal = (torch.pi / 2 * time).cos()[:, None, None]
            powers = signal ** torch.arange(1, 5, device=time.device)
            tokens = tokens + self.noisy_in(_to_tokens(noisy) * signal) + self.time_in(powers)
        out = self.out(self.mixers(tokens)).unflatten(2, (*TOKEN, -1)).unflatten(1, self.grid)
        out = out.transpose(2, 3).flatten(3, 4).flatten(1, 2).float()
        # A tint or a weapon replaces a share of the sketch, and sure noise is best left as it is.
        drawn = torch.addcmul(out[..., 2:], out[..., :1], sketched)
        return drawn if noisy is None else drawn + out[..., 1:2] * noisy * signal[..., None]


class SketchStudent(ModelMixin, ConfigMixin):
    """A copy of the denoiser whose noise is a few numbers that enter at the very start.

    So it chooses between outcomes, and cannot just add speckle.
    """

    config_name = "config.json"

    @register_to_config
    def __init__(self, teacher: dict[str, Any], noise_width: int) -> None:
        super().__init__()
        self.denoiser = SketchDenoiser(**teacher)
        self.random_numbers = self.denoiser.grid[1] * noise_width
        self.chance = nn.Linear(noise_width, teacher["width"], bias=False)

    def forward(self, cues: Cues, noise: Tensor) -> Tensor:
        """With `noise` [B, random_numbers] -> the next departure from the sketch."""
        chance = self.chance(noise.unflatten(1, (self.denoiser.grid[1], -1)))
        zeros = noise.new_zeros(len(noise))
        return self.denoiser(None, zeros + 1, self.denoiser.read(cues, zeros, chance))
