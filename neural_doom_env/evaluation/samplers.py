"""The one-step student against its many-step teacher: is it as random, and as sharp?"""

from collections import defaultdict

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from neural_doom_env.checkpoint import World
from neural_doom_env.data.episode import Episode
from neural_doom_env.data.objects import arrivals, object_masks
from neural_doom_env.data.tracks import tracks
from neural_doom_env.evaluation.clips import Replay, replay
from neural_doom_env.kernels.frames import to_pixels
from neural_doom_env.model.legacy.conditioning import SLOTS_PER_COLUMN, Events
from neural_doom_env.model.legacy.sampler import Sampler
from neural_doom_env.support.progress import progress
from neural_doom_env.support.slices import slice_sizes

_TEACHER_STEPS = (1, 4, 8)
_STRIDE = 8  # neighbouring steps say much the same
_MARGIN = 3  # pixels around a real object in which a drawn one's edges count


@torch.no_grad()
def compare_samplers(world: World, episodes: list[Episode], seed: int) -> dict[str, dict]:
    """Each sampler draws held-out steps twice, from the real past and with the real events.

    Both figures are root mean squares in 8-bit levels, in and around the real objects: `spread` of
    the difference between the two draws, and `sharpness` of that between neighbouring pixels.
    """
    generator = torch.Generator(world.autoencoder.device).manual_seed(seed)
    sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(3))
    with progress("Samplers", len(episodes)) as report:
        for done, episode in enumerate(episodes, 1):
            real, size = (
                replay(world, episode),
                slice_sizes(world.manifest, world.autoencoder.device).games,
            )
            rows = np.arange(0, len(real.frames) - 1, _STRIDE)
            for first in range(0, len(rows), size):
                part = rows[first : first + size]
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
    world: World, episode: Episode, real: Replay, rows: np.ndarray, generator: torch.Generator
) -> dict[str, np.ndarray]:
    manifest, autoencoder = world.manifest, world.autoencoder
    frames, actions, states = real

    def tensor(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(autoencoder.device)

    context, after = real.at(rows).context(tensor(actions[rows])), real.at(rows + 1)
    names, slots = manifest.object_names, SLOTS_PER_COLUMN * manifest.latent_shape[2]
    count = states.objects.shape[1]
    events = Events(
        after.counters - context.counters,
        tensor(arrivals(episode, names, slots, count)[rows]).long(),
        tensor(tracks(episode, names, count, slots).objects.numpy()[rows + 1]),
    )
    if world.atlas:
        scenery = world.atlas.scenery(after.place, after.heading)
        events = events._replace(place=after.place, scenery=scenery)

    def noises(*shape: int) -> Tensor:
        return torch.randn(2, len(rows), *shape, generator=generator, device=generator.device)

    latents = {"autoencoder": [after.latents[:, -1]] * 2}
    for steps in _TEACHER_STEPS:
        sampler = Sampler(world.denoiser, steps, manifest.sampling.guidance)
        latents[f"teacher_{steps}"] = [
            sampler.draw(context, events, x) for x in noises(*manifest.latent_shape)
        ]
    if student := world.student:
        latents["student"] = [student(context, events, x) for x in noises(student.random_numbers)]

    pixels = {"real": [to_pixels(tensor(frames[rows + 1]))] * 2} | {
        name: [
            autoencoder.decode(x.to(autoencoder.dtype), 1, after.heading).float().clamp(0, 1)
            for x in pair
        ]
        for name, pair in latents.items()
    }
    masks = tensor(object_masks(episode, names)[rows + 1]).float()
    region = F.max_pool2d(masks, 2 * _MARGIN + 1, stride=1, padding=_MARGIN)
    return {name: region_sums(first, second, region) for name, (first, second) in pixels.items()}
