"""Do the numbers that a world draws in its HUD agree with those that it reports in `info`?"""

import numpy as np
import torch

from neural_doom_env.data.episode import Episode
from neural_doom_env.evaluation.subject import Subject
from neural_doom_env.scenario import TICS_PER_SECOND, Scenario
from neural_doom_env.status_bar import PLACES, digit_boxes, digits

_EXAMPLES = 60  # of each digit in each place, for the screen's red and yellow flashes
_TEACHING_EPISODES, _DREAMS, _SECONDS = 40, 32, 60


class HudReader:
    """Reads each digit as the one in the most alike real frame."""

    def __init__(self, episodes: list[tuple[np.ndarray, np.ndarray]]) -> None:
        """Each has frames [T, H, W, 3], and their true digits [T, 6]."""
        self._boxes = digit_boxes(*episodes[0][0].shape[1:3])
        crops, shown = [], []
        for frames, true in episodes:
            # Doom's HUD is a tic behind its variables, so a frame just after a change can be wrong.
            settled = ~np.diff(true, axis=0, prepend=true[:1]).any(1)
            crops.append(self._crops(frames[settled]))
            shown.append(true[settled])
        self._known = []
        order = np.random.default_rng(0).permutation(sum(map(len, shown)))
        for pictures, labels in zip(zip(*crops, strict=True), np.concatenate(shown).T, strict=True):
            rows = np.concatenate(
                [order[labels[order] == d][:_EXAMPLES] for d in np.unique(labels)]
            )
            self._known.append((torch.cat(pictures)[rows], labels[rows]))

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        """Frames [N, H, W, 3] -> the digits of ammo and health [N, 6]."""
        places = zip(self._crops(frames), self._known, strict=True)
        read = [
            labels[torch.cdist(crop, known).argmin(1).numpy()] for crop, (known, labels) in places
        ]
        return np.stack(read, 1)

    def _crops(self, frames: np.ndarray) -> list[torch.Tensor]:
        return [torch.tensor(frames[:, *box]).flatten(1).float() for box in self._boxes]


def measure_hud(
    world: Subject, teaching: list[Episode], episodes: list[Episode], seed: int
) -> dict[str, dict[str, float]]:
    """The share of frames whose numbers read right: in real episodes, which checks the reader, and
    in dreams of a minute or until death, from the level's start with those episodes' actions."""
    scenario, episodes = world.scenario, episodes[:_DREAMS]
    teaching = teaching[:: max(len(teaching) // _TEACHING_EPISODES, 1)]
    read = HudReader([(e.frames(), _recorded_digits(scenario, e)) for e in teaching])
    real = [(read(e.frames()), _recorded_digits(scenario, e)) for e in episodes]

    steps = _SECONDS * TICS_PER_SECOND // scenario.frame_skip
    scripts = np.stack([np.resize(episode.array("actions"), steps) for episode in episodes], 1)
    simulator, alive, dreamed = (
        world.simulate(len(episodes), seed),
        np.ones(len(episodes), bool),
        [],
    )
    for actions in torch.from_numpy(scripts).long():
        simulator.step(actions)
        frames = simulator.render().cpu().numpy()
        alive &= ~simulator.state.ended.cpu().numpy()  # a death repeats the frame before it
        dreamed.append((read(frames)[alive], digits(simulator.state.counters).cpu().numpy()[alive]))
    return {"real": _agreement(real), "world": _agreement(dreamed)}


def _recorded_digits(scenario: Scenario, episode: Episode) -> np.ndarray:
    counters = episode.counters(scenario)[: episode.header.frames]
    return digits(torch.from_numpy(counters).long()).numpy()


def _agreement(pairs: list[tuple[np.ndarray, np.ndarray]]) -> dict[str, float]:
    read, true = (np.concatenate(x) for x in zip(*pairs, strict=True))
    right = (read == true).reshape(-1, 2, PLACES).all(2)
    count = max(len(right), 1)
    return {
        "ammo": float(right[:, 0].sum() / count),
        "health": float(right[:, 1].sum() / count),
        "both": float(right.all(1).sum() / count),
        "frames": len(right),
        "different_readings": len(np.unique(true, axis=0)),
    }
