"""An agent in both games, side by side."""

from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from neural_doom_env.evaluation.players import Player
from neural_doom_env.ids import IDS
from neural_doom_env.pipelines.games import MOST_STEPS
from neural_doom_env.reports.pictures import caption, grid, write_picture, write_video
from neural_doom_env.scenario import COUNTERS
from neural_doom_env.worlds.finding import any_world

_PAIRS, _STILLS = 3, 7


class Take:
    """One episode as it is filmed."""

    def __init__(self, game: str, env: gym.Env, seed: int, options: Any = None) -> None:
        self.game, self.env, self.total, self.over = game, env, 0.0, False
        self.observation, info = env.reset(seed=seed, options=options)
        self.frames: list[tuple[np.ndarray, float, dict[str, Any]]] = []
        self._counters = COUNTERS if any(info[name] for name in COUNTERS) else ()
        self._shoot(info)

    def ask(self, player: Player) -> np.ndarray:
        seen = self.observation
        batch = {key: x[None] for key, x in seen.items()} if isinstance(seen, dict) else seen[None]
        return player(batch, np.array([len(self.frames) - 1]))[0]

    def step(self, action: Any) -> None:
        if not self.over:
            self.observation, reward, terminated, truncated, info = self.env.step(action)
            self.total, self.over = self.total + float(reward), terminated or truncated
            self._shoot(info)

    def picture(self, step: int) -> np.ndarray:
        frame, total, info = self.frames[min(step, len(self.frames) - 1)]
        text = "   ".join([self.game, *(f"{name} {info[name]}" for name in self._counters)])
        return caption(frame, f"{text}\nreturn {total:.4g}", zoom=2)

    def still(self, step: int) -> np.ndarray:
        frame, total, _ = self.frames[min(step, len(self.frames) - 1)]
        ended = ", ended" * (step >= len(self.frames) - self.over)
        return caption(frame, f"{self.game} +{step}: {total:.4g}{ended}")

    def _shoot(self, info: dict[str, Any]) -> None:
        self.frames.append((np.asarray(self.env.render()), self.total, info))


def film_agent(player: Player, arguments: dict[str, dict], seed: int, path: Path) -> None:
    """An episode of its own in each game."""
    torch.manual_seed(seed)
    with _open("real", arguments) as real, _open("neural", arguments) as neural:
        takes = [Take("real", real, seed), Take("neural", neural, seed)]
        for take in takes:
            while not take.over:
                take.step(take.ask(player))
        write_video(path, _side_by_side(takes), real.metadata["render_fps"])


def film_pairs(player: Player, arguments: dict[str, dict], seed: int, folder: Path) -> None:
    """The agent plays real Doom, and the world gets the same start and the same actions."""
    torch.manual_seed(seed)
    film, rows, world = [], [], arguments["neural"]
    is_mapped = any_world(world.get("scenario"), world.get("checkpoint"))[1].dynamics is not None
    with _open("real", arguments, details=is_mapped) as real, _open("neural", arguments) as neural:
        for pair in range(_PAIRS):
            leader = Take("real", real, seed + pair)
            frame, _, info = leader.frames[0]
            variables = real.get_wrapper_attr("variables")
            context = {"frames": [frame], "actions": [], "variables": [variables]}
            if "objects" in info:
                context |= {"poses": [info["pose"]], "objects": [info["objects"]]}
            takes = [leader, Take("neural", neural, seed + pair, {"context": context})]
            while not leader.over:
                action = leader.ask(player)
                for take in takes:
                    take.step(action)
            film += _side_by_side(takes)
            steps = (np.geomspace(1, len(leader.frames), _STILLS).astype(int) - 1).tolist()
            rows += [[take.still(step) for step in steps] for take in takes]
        write_video(folder / "paired.mp4", film, real.metadata["render_fps"])
    write_picture(folder / "paired.png", grid(rows))


def _open(game: str, arguments: dict[str, dict], **more: Any) -> closing[gym.Env]:
    own: dict[str, Any] = arguments[game] | {
        "render_mode": "rgb_array",
        "max_episode_steps": MOST_STEPS,
    }
    return closing(gym.make(IDS[game], **own | more))


def _side_by_side(takes: list[Take]) -> list[np.ndarray]:
    length = max(len(take.frames) for take in takes)
    return [grid([[take.picture(step) for take in takes]]) for step in range(length)]
