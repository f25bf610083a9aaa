"""Real steps as a world draws them when it is told what happened, so that no luck is in them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.checkpoint import World
from neural_doom_env.data.episode import Episode
from neural_doom_env.data.tracks import arrivals, tracks
from neural_doom_env.evaluation.clips import EitherWorld, Replay, redraw
from neural_doom_env.kernels.frames import to_frames
from neural_doom_env.manifest import Sampling
from neural_doom_env.model.interface import Games
from neural_doom_env.model.legacy.conditioning import SLOTS_PER_COLUMN, Events
from neural_doom_env.model.legacy.sampler import Sampler
from neural_doom_env.model.mapped import MappedWorld
from neural_doom_env.model.pixels.world import Painter, PixelWorld
from neural_doom_env.support.slices import slice_sizes


@torch.no_grad()
def draw_true_steps(
    world: EitherWorld,
    episode: Episode,
    real: Replay,
    rows: np.ndarray,
    generator: torch.Generator,
    teacher_steps: int | None = None,
) -> np.ndarray:
    """The frames that follow `rows`. Without `teacher_steps`, they are sampled as in the env."""
    size, frames = slice_sizes(world.manifest, generator.device).frames, []
    steps = teacher_steps or world.manifest.sampling.denoising_steps
    student: Any = world.student if steps == 1 and not teacher_steps else None
    normals = getattr(student, "random_numbers", int(np.prod(world.manifest.latent_shape)))
    if isinstance(world, PixelWorld):
        sampling = Sampling(steps, guidance=world.manifest.sampling.guidance)
        normals = (paint := Painter(world.denoiser, student, sampling)).normals
    for part in np.split(rows, range(size, len(rows), size)):
        noise = torch.randn(len(part), normals, generator=generator, device=generator.device)
        if isinstance(world, MappedWorld):
            artist, after = world.artist(steps, bool(student)), real.at(part + 1)
            latents = artist.next_latents(real.at(part), after, noise)
            frames.append(redraw(world, after._replace(latents=latents)))
        elif isinstance(world, PixelWorld):
            told = real.at(part + 1)._replace(latents=real.at(part).latents)
            frames.append(world.decode(paint(told, noise)).cpu().numpy())
        else:
            frames.append(
                _screen_frames(world, episode, real, part, noise, 0 if student else steps)
            )
    return np.concatenate(frames)


@torch.no_grad()
def draw_halves(world: MappedWorld, states: Games) -> dict[str, np.ndarray]:
    """Frames from the sketch with no latent, and from the latent over a black sketch."""
    sketch = world.sketcher.draw(world.sketcher.scene(states), world.artist().screen)
    return {
        "sketch_alone": to_frames(sketch.permute(0, 3, 1, 2)).cpu().numpy(),
        "latent_alone": world.decode(states.latents[:, 0].permute(0, 3, 1, 2)).cpu().numpy(),
    }


def _screen_frames(
    world: World, episode: Episode, real: Replay, rows: np.ndarray, noise: Tensor, steps: int
) -> np.ndarray:
    """With 0 `steps`, the student draws."""
    manifest, autoencoder = world.manifest, world.autoencoder

    def tensor(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(autoencoder.device)

    context, after = real.at(rows).context(tensor(real.actions[rows])), real.at(rows + 1)
    names, slots = manifest.object_names, SLOTS_PER_COLUMN * manifest.latent_shape[2]
    count = real.states.objects.shape[1]
    events = Events(
        after.counters - context.counters,
        tensor(arrivals(episode, names, slots, count)[rows]).long(),
        tensor(tracks(episode, names, count, slots)[rows + 1]),
    )
    if world.atlas:
        scenery = world.atlas.scenery(after.place, after.heading)
        events = events._replace(place=after.place, scenery=scenery)
    if world.student and not steps:
        latents = world.student(context, events, noise)
    else:
        sampler = Sampler(world.denoiser, steps, manifest.sampling.guidance)
        latents = sampler.draw(context, events, noise.unflatten(1, manifest.latent_shape))
    pixels = autoencoder.decode(latents.to(autoencoder.dtype), 1, after.heading)
    return to_frames(pixels).cpu().numpy()
