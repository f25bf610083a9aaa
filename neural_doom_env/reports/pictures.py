"""Film strips, videos and charts."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import imageio.v2 as imageio
import numpy as np
from PIL import Image, ImageDraw

from neural_doom_env.support.storage import atomic, check_room


def grid(rows: Sequence[Sequence[np.ndarray] | np.ndarray]) -> np.ndarray:
    """Rows of frames [H, W, 3] -> one picture."""
    return np.concatenate([np.concatenate(list(row), axis=1) for row in rows])


def caption(frame: np.ndarray, text: str, zoom: int = 1) -> np.ndarray:
    image = Image.fromarray(frame.repeat(zoom, 0).repeat(zoom, 1))
    ImageDraw.Draw(image).text(
        (3, 0),
        text,
        fill="white",
        font_size=8 + 3 * zoom,
        stroke_width=zoom // 3,
        stroke_fill="black",
    )
    return np.asarray(image)


def write_picture(path: Path, picture: np.ndarray) -> None:
    with atomic(path) as partial:
        imageio.imwrite(partial, picture)


def write_video(path: Path, frames: list[np.ndarray], fps: float) -> None:
    """An MP4 or a GIF, as the name says."""
    if path.suffix == ".gif":
        with atomic(path) as partial:
            imageio.mimwrite(partial, list(frames), duration=1000 / fps, loop=0)
        return
    with filming(path, fps) as add:
        for frame in frames:
            add(frame)


@contextmanager
def filming(path: Path, fps: float, **options: Any) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that adds a frame to an MP4."""
    with atomic(path) as partial:
        try:
            with imageio.get_writer(
                partial, fps=fps, macro_block_size=2, ffmpeg_log_level="quiet", **options
            ) as writer:
                yield writer.append_data
        finally:
            check_room(partial)


@contextmanager
def chart(path: Path, panels: int = 1, title: str | None = None) -> Iterator[list[Any]]:
    """Yield axes side by side to draw on. The last gets the legend, and the file the `title`."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(2 + 4.5 * panels, 3.6), layout="constrained")
    row = list(figure.subplots(1, panels, squeeze=False)[0])
    yield row
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
    row[-1].legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    with atomic(path) as partial:
        figure.savefig(partial, dpi=110, metadata={"Title": title})
