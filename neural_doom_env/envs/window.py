"""Render modes: a frame as an array, or in a window at the game's pace."""

from typing import Any

import numpy as np

from neural_doom_env.errors import check_choice
from neural_doom_env.scenario import TICS_PER_SECOND, Scenario

RENDER_MODES = ["rgb_array", "human"]

_WINDOW_HEIGHT = 480


def render_metadata(scenario: Scenario) -> dict[str, Any]:
    return {"render_modes": RENDER_MODES, "render_fps": TICS_PER_SECOND / scenario.frame_skip}


class Display:
    def __init__(self, mode: str | None, scenario: Scenario) -> None:
        check_choice("render_mode", mode, (None, *RENDER_MODES))
        self._mode = mode
        self._fps = render_metadata(scenario)["render_fps"]
        self._clock: Any = None

    def render(self, frame: np.ndarray) -> np.ndarray | None:
        """Return or show a frame [H, W, 3], as the mode asks."""
        if self._mode != "human":
            return frame
        import pygame

        picture = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        picture = pygame.transform.scale_by(picture, _WINDOW_HEIGHT / len(frame))
        if self._clock is None or pygame.display.get_surface() is None:
            pygame.display.init()
            pygame.display.set_caption("Neural Doom")
            pygame.display.set_mode(picture.get_size())
            self._clock = pygame.time.Clock()
        pygame.display.get_surface().blit(picture, (0, 0))  # type: ignore[union-attr]
        pygame.event.pump()
        pygame.display.flip()
        self._clock.tick(self._fps)
        return None

    def close(self) -> None:
        if self._clock is not None:
            import pygame

            pygame.display.quit()
            self._clock = None
