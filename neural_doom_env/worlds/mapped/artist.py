"""The picture half of the base's step: sketch each game, sample its latent, and paint that."""

from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import torch

from neural_doom_env.kernels.drawing import fields
from neural_doom_env.kernels.drawing.fields import (
    CELLS,
    COLOURS,
    FLICKERS,
    LIGHT_UNIT,
    OF_OBJECTS,
    ON_BAR,
    SHADE_UNIT,
    SHADES,
    TINT_UNIT,
    WHOLE,
)
from neural_doom_env.kernels.drawing.launchers import (
    gray_all,
    label_all,
    noise_all,
    paint_all,
    shrink_all,
    sketch_all,
)
from neural_doom_env.kernels.frames import to_frames, to_pixels
from neural_doom_env.model.picture.sampler import DDIM
from neural_doom_env.worlds.mapped.art import Art, Names
from neural_doom_env.worlds.mapped.denoiser import Cues, MapDenoiser
from neural_doom_env.worlds.mapped.rules import Rules
from neural_doom_env.worlds.mapped.screen import Shows, lens_of
from neural_doom_env.worlds.mapped.state import Games, Maps, rows_of
from neural_doom_env.worlds.mapped.step import Dice

_SLICE = 64  # games whose sketches a CPU's cache holds
# A CPU sets up a bf16 product anew for each shape, which takes longer than a small one saves.
_LEAST_FAST_GAMES, _CELLS_UNIT = 8, 256
_FAINTEST = 0.02  # of a tint
_NORMALS = np.random.RandomState(0).randn(2**16).astype(np.float32)


class Pictures(NamedTuple):
    art: Art
    names: dict[str, Names]  # by the WAD's
    denoiser: MapDenoiser


class Sheets(NamedTuple):
    pixels: np.ndarray  # [B, width, height] uint16
    depths: np.ndarray  # the same, float32
    fars: np.ndarray  # [B, width]: beyond which nothing shows
    # These three are empty without the `buffers`.
    levels: np.ndarray  # as the pixels, uint8
    owners: np.ndarray  # the same, uint16
    values: np.ndarray  # [B, owners] uint8: scratch, for each one's label


class Canvas(NamedTuple):
    """What a game keeps of its last frame. All is zero before its first."""

    latents: np.ndarray  # [B, CELLS + 1, C]
    vigour: np.ndarray  # [B]: its health and armour then
    frames: np.ndarray  # [B, height, width, 3] uint8
    # These three are empty without the `buffers`.
    depth: np.ndarray  # [B, height, width] uint8
    labels: np.ndarray  # the same
    labelled: np.ndarray  # [B, 256] int16: each label's slot


def blank_canvas(games: int, denoiser: MapDenoiser, shows: Shows = Shows()) -> Canvas:  # noqa: B008
    latents = np.zeros((games, CELLS + 1, denoiser.config["channels"]), np.float32)
    size, buffered = (shows.height, shows.width), (shows.height * shows.buffers, shows.width)
    return Canvas(
        latents,
        np.zeros(games, np.float32),
        *(np.zeros((games, *x), np.uint8) for x in ((*size, 3), buffered, buffered)),
        np.zeros((games, 256 * shows.buffers), np.int16),  # type: ignore[call-arg]
    )


def resized(frames: np.ndarray, size: tuple[int, int], is_gray: bool = False) -> torch.Tensor:
    """[B, H, W, 3] -> [B, *size, 3 or 1]"""
    if np.mod(frames.shape[1:3], size).any():
        frames = to_frames(to_pixels(torch.from_numpy(frames)), size).numpy()
    elif size != frames.shape[1:3]:  # the same, but faster
        shrink_all(frames, frames := np.empty((len(frames), *size, 3), np.uint8))
    if is_gray:
        grays = np.empty((len(frames), *size, 1), np.uint8)
        gray_all(*(x.reshape(len(x), -1) for x in (frames, grays)))
    return torch.from_numpy(grays if is_gray else frames)


def sketch(
    art: Art, rules: Rules, maps: Maps, games: Games, shows: Shows, vigour: np.ndarray
) -> tuple[Sheets, Cues]:
    def empty(*shape: int, dtype: type = np.float32) -> np.ndarray:
        return np.empty((len(vigour), *shape), dtype)

    size, buffered = (shows.width, shows.height), (shows.width, shows.height * shows.buffers)
    owners = (OF_OBJECTS + games.objects.shape[1]) * shows.buffers
    zeros = ((buffered, np.uint8), (buffered, np.uint16), ((owners,), np.uint8))
    buffers = (np.zeros((len(vigour), *shape), dtype) for shape, dtype in zeros)
    sheets = Sheets(empty(*size, dtype=np.uint16), empty(*size), empty(shows.width), *buffers)
    codes = empty(len(fields.CUE_CODES), dtype=np.int32)
    cues = codes, empty(len(fields.CUE_SCALES) + fields.CUE_FLAGS), empty(CELLS, len(fields.MARK))
    sketch_all(maps, rules, art, games, shows, lens_of(shows), vigour, sheets, Cues._make(cues))
    return sheets, Cues(*map(torch.from_numpy, cues))


class Artist:
    def __init__(
        self, pictures: Pictures, wad: str, shows: Shows, dtype: torch.dtype = torch.float32
    ) -> None:
        self.pictures, self.names, self.shows = pictures, pictures.names[wad], shows
        self._dtype = dtype

    def blank(self, games: int) -> Canvas:
        return blank_canvas(games, self.pictures.denoiser, self.shows)

    @torch.inference_mode()
    def draw(
        self, rules: Rules, maps: Maps, games: Games, dice: Dice, canvas: Canvas, steps: int
    ) -> None:
        """The next `canvas`, in place. One of denoising `steps` is the student's."""
        art, _, denoiser = self.pictures
        for first in range(0, len(games.row), _SLICE):
            rows = slice(first, first + _SLICE)
            own = rows_of(canvas, rows)
            sheets, cues = sketch(art, rules, maps, rows_of(games, rows), self.shows, own.vigour)
            is_fast = self._dtype != torch.float32 and len(own.vigour) >= _LEAST_FAST_GAMES
            with torch.autocast("cpu", self._dtype, is_fast) if is_fast else nullcontext():
                latents = torch.from_numpy(own.latents)
                reading = denoiser.read(cues, latents, multiple=_CELLS_UNIT if is_fast else 1)
                places = reading.places()
                noise = torch.empty(len(places[0]), latents.shape[2])
                noise_all(_NORMALS, rows_of(dice, rows), *(x.numpy() for x in (*places, noise)))
                drawn = (
                    DDIM(denoiser, steps)(reading, noise)
                    if steps > 1
                    else denoiser.at_once(noise, reading)
                )
                latents.zero_()[places] = drawn
                own_games = reading.games[: reading.drawn].numpy()
                self.paint(sheets, own, own_games, reading.cells.numpy(), drawn)

    def paint(
        self,
        sheets: Sheets,
        canvas: Canvas,
        games: np.ndarray,
        cells: np.ndarray,
        rows: torch.Tensor,
    ) -> None:
        """A latent's `rows` [N + B, C], of which the first are those `cells` of those `games`.
        Any cells beyond the games are padding."""
        (art, _, denoiser), count = self.pictures, len(cells)
        paint, wholes = denoiser.decoder(rows[:count]).float().numpy(), rows[count:].numpy()
        runs, frames = games.searchsorted(np.arange(len(wholes) + 1)), canvas.frames
        lit = art.shades.ravel(), sheets.pixels, _lights(wholes), _tints(wholes * self.shows.tints)
        lens, cells = lens_of(self.shows), np.ascontiguousarray(cells)
        if not self.shows.effects:
            paint[cells < lens.weapon_cell] = 0
        paint_all(*lit, runs, cells, paint, lens, frames.reshape(len(frames), -1))
        if self.shows.buffers:
            label_all(sheets, runs, cells, paint, lens, canvas)


def _lights(wholes: np.ndarray) -> np.ndarray:
    """As `paint_all` takes them. A flash is a whole number of LIGHT_UNITs."""
    flash, dusk, inverse = np.nan_to_num(wholes.T[: WHOLE.veil, :, None]).clip(0, SHADES)
    flickers, shade = np.divmod(np.arange(ON_BAR // SHADE_UNIT), FLICKERS // SHADE_UNIT)
    shades = (shade - LIGHT_UNIT * flash.round() + flickers * LIGHT_UNIT * dusk).round()
    shades = np.where(inverse > 0.5, SHADES, shades.clip(0, SHADES - 1))
    return np.pad(3 * COLOURS * shades.astype(np.int32), ((0, 0), (0, 1)))


def _tints(wholes: np.ndarray) -> np.ndarray:
    tints = TINT_UNIT * wholes[:, WHOLE.veil : len(WHOLE)]
    veil = tints[:, :1].clip(max=1) * (tints[:, :1] > _FAINTEST)
    return np.hstack([1 - veil, 255 * tints[:, 1:].clip(0, veil) + 0.5])
