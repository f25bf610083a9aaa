"""A small network that learns to tell real clips from neural ones. It is no human rater."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from neural_doom_env.kernels.frames import to_pixels

_STEPS, _PAIRS = 200, 8


class Discriminator(nn.Module):
    """It looks at two frames in a row, and a clip's score is the mean over its steps."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(6, 16, 4, 2), nn.ReLU(), nn.Conv2d(16, 16, 4, 4), nn.ReLU()),
            *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 1)),
        )

    def forward(self, before: Tensor, after: Tensor) -> Tensor:
        """Frames [N, H, W, 3] uint8 -> how real each step looks [N]."""
        return self.layers(8 * (to_pixels(torch.cat([before, after], 3)) - 0.25))[:, 0]

    @torch.no_grad()
    def realness(self, clip: np.ndarray) -> float:
        return self(torch.tensor(clip[:-1]), torch.tensor(clip[1:])).mean().item()


def train_discriminator(real: np.ndarray, neural: np.ndarray, seed: int) -> Discriminator:
    """From pairs of clips [N, T, H, W, 3]."""
    torch.manual_seed(seed)
    model, rng = Discriminator(), np.random.default_rng(seed)
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(_STEPS):
        clip, step = (rng.integers(count, size=_PAIRS) for count in (len(real), real.shape[1] - 1))
        high, low = (
            model(torch.tensor(x[clip, step]), torch.tensor(x[clip, step + 1]))
            for x in (real, neural)
        )
        F.softplus(low - high).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    return model
