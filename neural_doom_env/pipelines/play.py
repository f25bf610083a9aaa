"""A person plays the world, alone or beside real Doom."""

import contextlib
import dataclasses
import os
import time
from collections import deque
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from neural_doom_env.envs.window import Window
from neural_doom_env.errors import UserError, check_count
from neural_doom_env.manifest import find_world
from neural_doom_env.pictures import caption, filming, grid
from neural_doom_env.pipelines.games import IDS
from neural_doom_env.scenario import TICS_PER_SECOND

_PANEL_HEIGHT = 480
_PAUSE_SECONDS = 1.5  # on an ending, before the next episode
_WARM_UP_STEPS = 32  # an env gets faster by tracing its step, which would be a hitch in play


@dataclasses.dataclass(frozen=True)
class PlaySettings:
    """Play a world. Arrows or W and S move and turn; A and D, or Alt, strafe; Ctrl or F fires;
    Space or E uses; R restarts; Esc quits."""

    scenario: str | None = None
    checkpoint: str | None = None
    """A world's folder, or hf://user/repo, in place of a shipped world."""
    compare: bool = False
    """Show real Doom beside it, on the same keys."""
    record: Path | None = None
    """An .mp4 file to record the window to."""
    seed: int = 0
    denoising_steps: int | None = None
    device: str = "auto"

    def __post_init__(self) -> None:
        check_count("--seed", self.seed, least=0)
        if self.record and (self.record.suffix != ".mp4" or not self.record.parent.is_dir()):
            raise UserError(f"--record must be an .mp4 file in a folder, not {self.record}")
        if self.record and self.record.exists():
            raise UserError(f"{self.record} exists already: choose another --record")


class Seat:
    """One game in the window. After its ending it waits for the others."""

    def __init__(self, name: str, env: gym.Env) -> None:
        self.name, self.env = name, env

    def reset(self, seed: int) -> None:
        self.screen, self.info = self.env.reset(seed=seed)
        self.ending = ""

    def step(self, action: int) -> None:
        if not self.ending:
            self.screen, _, died, timed_out, self.info = self.env.step(action)
            self.ending = "game over" if died else "time is up" if timed_out else ""

    def picture(self, rate: float) -> np.ndarray:
        figures = "   ".join(f"{name} {self.info[name]}" for name in ("health", "ammo", "kills"))
        text = f"{self.name}   {figures}   {rate:.1f} frames/s\n{self.ending}"
        return caption(self.screen, text, max(_PANEL_HEIGHT // len(self.screen), 1))


def play(settings: PlaySettings) -> dict[str, Any]:
    scenario = find_world(settings.scenario, settings.checkpoint)[1].scenario
    pace = TICS_PER_SECOND / scenario.frame_skip
    with contextlib.ExitStack() as stack:
        window = stack.enter_context(contextlib.closing(Window(pace)))
        _check_display(window)
        from neural_doom_env.envs.keyboard import Keyboard

        keyboard, seats = Keyboard(), _seats(settings, stack)
        film = stack.enter_context(filming(settings.record, pace)) if settings.record else None
        times = deque[float](maxlen=round(2 * pace))
        episodes = frames = rest = 0
        rate = 0.0
        with contextlib.suppress(KeyboardInterrupt):  # Ctrl-C ends a game, and keeps its video
            while not keyboard.quit:
                if not episodes or keyboard.restart or rest > _PAUSE_SECONDS * pace:
                    for seat in seats:
                        seat.reset(settings.seed + episodes)
                    episodes, rest = episodes + 1, 0
                picture = grid([[seat.picture(rate) for seat in seats]])
                window.show(picture)
                if film:
                    film(picture)
                times.append(time.perf_counter())
                rate = (len(times) - 1) / (times[-1] - times[0]) if frames else 0.0
                frames += 1
                action = scenario.nearest_action(keyboard.poll())
                for seat in seats:
                    seat.step(action)
                rest += all(seat.ending for seat in seats)
    games = {seat.name: seat.info for seat in seats}
    return {"episodes": episodes, "frames": frames, "frames_per_second": rate, "games": games}


def _check_display(window: Window) -> None:
    if not window.is_visible() and not os.environ.get("SDL_VIDEODRIVER"):
        raise UserError(
            "there is no display to play on. Run this on a desktop, or over `ssh -X`. "
            "To watch a world without one, `neural-doom transfer` and `evaluate` write videos"
        )


def _seats(settings: PlaySettings, stack: contextlib.ExitStack) -> list[Seat]:
    shared: dict[str, Any] = {"scenario": settings.scenario, "checkpoint": settings.checkpoint}
    games: dict[str, dict[str, Any]] = {
        "neural": {"denoising_steps": settings.denoising_steps, "device": settings.device}
    } | ({"real": {}} if settings.compare else {})
    seats = [
        Seat(name, stack.enter_context(gym.make(IDS[name], obs_type="screen", **shared, **own)))
        for name, own in games.items()
    ]
    seats[0].reset(settings.seed)
    for _ in range(_WARM_UP_STEPS):
        seats[0].step(0)
    return seats
