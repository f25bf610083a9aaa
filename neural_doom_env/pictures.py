"""Film strips and side-by-side videos."""

from collections.abc import Sequence
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
from PIL import Image, ImageDraw

from neural_doom_env.storage import atomic


def grid(rows: Sequence[Sequence[np.ndarray] | np.ndarray]) -> np.ndarray:
    """Rows of frames [H, W, 3] -> one picture."""
    return np.concatenate([np.concatenate(list(row), axis=1) for row in rows])


def caption(frame: np.ndarray, text: str, zoom: int = 1) -> np.ndarray:
    image = Image.fromarray(frame.repeat(zoom, 0).repeat(zoom, 1))
    ImageDraw.Draw(image).text((3, 0), text, fill="white", font_size=8 + 3 * zoom)
    return np.asarray(image)


def write_picture(path: Path, picture: np.ndarray) -> None:
    with atomic(path) as partial:
        imageio.imwrite(partial, picture)


def write_video(path: Path, frames: list[np.ndarray], fps: float) -> None:
    """An MP4 or a GIF, as the name says."""
    options = {"duration": 1000 / fps, "loop": 0} if path.suffix == ".gif" else {"fps": fps}
    with atomic(path) as partial:
        imageio.mimwrite(partial, list(frames), **options)  # type: ignore[call-overload]
