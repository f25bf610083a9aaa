"""The one-step student against its many-step teacher: is it as random, and as sharp?"""

from collections import defaultdict

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from neural_doom_env.data.episode import Episode
from neural_doom_env.data.objects import object_masks
from neural_doom_env.evaluation.subject import Replay, Subject
from neural_doom_env.kernels.frames import to_pixels
from neural_doom_env.support.progress import progress

_TEACHER_STEPS = (2, 4, 8)
_AT_ONCE = 128
_STRIDE = 8  # neighbouring steps say much the same
_MARGIN = 3  # pixels around a real object in which a drawn one's edges count


@torch.no_grad()
def compare_samplers(world: Subject, episodes: list[Episode], seed: int) -> dict[str, dict]:
    """Each sampler draws held-out steps twice, from the real past and with the real events.

    Both figures are root mean squares in 8-bit levels, in and around the real objects: `spread` of
    the difference between the two draws, and `sharpness` of that between neighbouring pixels.
    """
    generator = world.generator(seed)
    sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(3))
    with progress("Samplers", len(episodes)) as report:
        for done, episode in enumerate(episodes, 1):
            real = world.replay(episode)
            rows = np.arange(0, len(real.frames) - 1, _STRIDE)
            for first in range(0, len(rows), _AT_ONCE):
                part = rows[first : first + _AT_ONCE]
                for name, values in _sums(world, episode, real, part, generator).items():
                    sums[name] += values
            report(done, "episodes")
    return {
        name: {"spread": 255 * (spread / area) ** 0.5, "sharpness": 255 * (edges / area) ** 0.5}
        for name, (spread, edges, area) in ((n, x.tolist()) for n, x in sums.items())
        if area
    }


def region_sums(first: Tensor, second: Tensor, region: Tensor) -> np.ndarray:
    """Two draws [N, 3, H, W] -> summed squared spread, squared edges and area in `region`."""
    spread = (first - second).square()
    edges = (
        F.pad(first.diff(dim=3), (0, 1)).square() + F.pad(first.diff(dim=2), (0, 0, 0, 1)).square()
    )
    maps = (spread.mean(1), edges.mean(1) / 2, 1)
    return np.array([(x * region).sum().item() for x in maps])


def _sums(
    world: Subject, episode: Episode, real: Replay, rows: np.ndarray, generator: torch.Generator
) -> dict[str, np.ndarray]:
    pairs = {
        "real": [real.frames[rows + 1]] * 2,
        **{name: [x] * 2 for name, x in world.parts(real.at(rows + 1)).items()},
    }
    samplers: dict[str, int | None] = {f"teacher_{steps}": steps for steps in _TEACHER_STEPS}
    for name, steps in (samplers | ({"student": None} if world.has_student else {})).items():
        pairs[name] = [
            world.draw_true_steps(episode, real, rows, generator, steps) for _ in range(2)
        ]
    masks = torch.from_numpy(object_masks(episode, world.object_names)[rows + 1]).float()
    region = F.max_pool2d(masks, 2 * _MARGIN + 1, stride=1, padding=_MARGIN)
    return {
        name: region_sums(
            to_pixels(torch.from_numpy(first)), to_pixels(torch.from_numpy(second)), region
        )
        for name, (first, second) in pairs.items()
    }
