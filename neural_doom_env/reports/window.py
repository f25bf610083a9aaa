"""Render modes: a frame as an array, or in a window at the game's pace."""

import os
import time
from typing import Any

import numpy as np

from neural_doom_env.scenario import TICS_PER_SECOND, Scenario

RENDER_MODES = ["rgb_array", "human"]

_WINDOW_HEIGHT = 480


def render_metadata(scenario: Scenario) -> dict[str, Any]:
    return {"render_modes": RENDER_MODES, "render_fps": TICS_PER_SECOND / scenario.frame_skip}


class Window:
    """It opens with its first frame."""

    def __init__(self, fps: float) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # stdout is kept for results
        os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")  # or SIGTERM stops nothing
        import pygame

        self._pygame, self._interval, self._due = pygame, 1 / fps, 0.0

    def is_visible(self) -> bool:
        """With no display, SDL quietly draws to memory."""
        try:
            self._pygame.display.init()
        except self._pygame.error:
            return False
        return self._pygame.display.get_driver() not in ("offscreen", "dummy")

    def show(self, frame: np.ndarray) -> None:
        """Show a frame [H, W, 3], and wait until the next is due."""
        pygame = self._pygame
        picture = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        picture = pygame.transform.scale_by(picture, _WINDOW_HEIGHT / len(frame))
        if (surface := pygame.display.get_surface()) is None:
            pygame.display.init()
            pygame.display.set_caption("Neural Doom")
            surface = pygame.display.set_mode(picture.get_size())
        surface.blit(picture, (0, 0))
        pygame.event.pump()
        pygame.display.flip()
        now = time.perf_counter()
        self._due = max(self._due + self._interval, now)
        time.sleep(self._due - now)

    def close(self) -> None:
        self._pygame.display.quit()


class Display:
    def __init__(self, scenario: Scenario) -> None:
        self._fps = render_metadata(scenario)["render_fps"]
        self._window: Window | None = None

    def render(self, frame: np.ndarray, mode: str | None) -> np.ndarray | None:
        """Return or show a frame [H, W, 3], as the mode asks."""
        if mode != "human":
            return frame
        self._window = self._window or Window(self._fps)
        self._window.show(frame)
        return None

    def close(self) -> None:
        if self._window:
            self._window.close()
            self._window = None
