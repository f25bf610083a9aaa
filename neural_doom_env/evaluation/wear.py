"""Does a world's picture fray or fade when it has long been drawn from its own past?"""

from typing import Any

import numpy as np
import torch

from neural_doom_env.data.episode import Episode
from neural_doom_env.evaluation.clips import redraw, replay
from neural_doom_env.evaluation.perceptual import LpipsVgg
from neural_doom_env.evaluation.rollouts import fine_detail
from neural_doom_env.model.mapped import MappedWorld
from neural_doom_env.model.pixels.past import Past
from neural_doom_env.model.pixels.world import Painter, PixelWorld
from neural_doom_env.model.state.games import Games

STEPS = 500

_LANES, _MOST_FRAMES, _CALM = 16, 2000, 4


def _joined(world: Any, episodes: list[Episode]) -> tuple[np.ndarray, Any]:
    """The frames and the states of the first few, end to end."""
    lengths = np.cumsum([episode.header.frames for episode in episodes])
    parts = [replay(world, x) for x in episodes[: 1 + np.searchsorted(lengths, _MOST_FRAMES)]]
    states = map(torch.cat, zip(*(part.states for part in parts), strict=True))
    return np.concatenate([part.frames for part in parts]), parts[0].states._make(states)


@torch.no_grad()
def measure_pixel_wear(
    world: PixelWorld, episodes: list[Episode], seed: int
) -> dict[str, dict[str, float]]:
    """It is told of real steps, on through any endings, and sees only its own frames. Those part
    from the real ones, so their fine detail is over that of the real frames at the first step."""
    (frames, states), rng = _joined(world, episodes), np.random.default_rng(seed)
    rows = np.flatnonzero((states.age > 0).cpu().numpy())
    way = rows[(rng.integers(len(rows), size=4 * _LANES) + np.arange(STEPS)[:, None]) % len(rows)]
    paint = Painter(world.denoiser, world.student, world.manifest.sampling)
    latents, results = states.latents[way[0] - 1], {}

    def detail(pictures: np.ndarray) -> float:
        return fine_detail(pictures, np.zeros(pictures.shape[:3], bool))[0]

    for step, row in enumerate(way, 1):
        noise = torch.tensor(rng.standard_normal((len(row), paint.normals))).to(latents)
        drawn = paint(Past(*(x[row] for x in states))._replace(latents=latents), noise)
        latents = torch.cat([latents[:, 1:], drawn[:, None]], 1)
        if step in (1, STEPS):
            own = detail(world.decode(drawn).cpu().numpy())
            results[f"moving, step {step}"] = {"detail": own / detail(frames[way[0]])}
    return results


@torch.no_grad()
def measure_wear(
    world: MappedWorld, episodes: list[Episode], seed: int, vgg: LpipsVgg | None
) -> dict[str, dict[str, float]]:
    """Real frames, drawn from their true states after one step and after STEPS of its own.

    Moving, those steps are real ones, on through any endings. Still, they are one calm step over
    and over. So both drawings are of the very same frame.
    """
    frames, states = _joined(world, episodes)
    artist, rng = world.artist(), np.random.default_rng(seed)
    stepped = (states.age > 0).cpu().numpy()
    waits = states.actions[:, :_CALM] == 1 + world.manifest.scenario.action()
    calm = (waits.all(1) & ~states.past[:, :_CALM].flatten(1).any(1)).cpu().numpy()

    def drawn(rows: np.ndarray) -> np.ndarray:
        """Along `rows` [steps, lanes] -> the last frames."""
        latents = states.latents[rows[0] - 1]
        for row in rows:
            last, now = (Games(*(x[at] for x in states)) for at in (row - 1, row))
            noise = torch.tensor(rng.standard_normal((len(row), artist.normals))).to(latents)
            latents = artist.next_latents(last._replace(latents=latents), now, noise)
        return redraw(world, now._replace(latents=latents))

    results = {}
    for name, chosen, pace in (("moving", stepped, 1), ("still", calm, 0)):
        if len(rows := np.flatnonzero(chosen)):
            places = rng.integers(len(rows), size=_LANES) - pace * np.arange(STEPS)[::-1, None]
            way = rows[places % len(rows)]
            real, nowhere = frames[way[-1]], np.zeros(frames[way[-1]].shape[:3], bool)
            for when, pictures in (("step 1", drawn(way[-1:])), (f"step {STEPS}", drawn(way))):
                detail = fine_detail(pictures, nowhere)[0] / fine_detail(real, nowhere)[0]
                figures = results[f"{name}, {when}"] = {"detail": detail}
                if vgg:
                    features = vgg.features(pictures), vgg.features(real)
                    figures["lpips_vgg"] = float(np.mean(vgg.distance(*features)))
    return results
