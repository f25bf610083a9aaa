"""The picture half of the base's step: sketch each game, sample its latent, and paint that."""

import copy
import threading
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from neural_doom_env.kernels.drawing.fields import CELL, USUAL_CELLS
from neural_doom_env.kernels.drawing.launchers import (
    cue_all,
    label_all,
    light_all,
    noise_all,
    paint_all,
    sketch_all,
)
from neural_doom_env.kernels.drawing.noise import NORMALS
from neural_doom_env.kernels.drawing.paint import LIGHTS
from neural_doom_env.kernels.launch import device_of, new_table, placed
from neural_doom_env.kernels.networks.student import imagine_all
from neural_doom_env.worlds.mapped.art import Art, Names
from neural_doom_env.worlds.mapped.canvas import (
    Canvas,
    Sheets,
    blank_canvas,
    blank_sheets,
    student_scratch,
)
from neural_doom_env.worlds.mapped.denoiser import Cues, MapDenoiser
from neural_doom_env.worlds.mapped.packing import packed_student
from neural_doom_env.worlds.mapped.rules import Rules
from neural_doom_env.worlds.mapped.screen import Shows, lens_of
from neural_doom_env.worlds.mapped.state import Games, Maps, rows_of
from neural_doom_env.worlds.mapped.step import Dice
from neural_doom_env.worlds.sampler import DDIM

# Games that are drawn at a time: a CPU's cache holds their sketches, and a GPU their cells.
_CPU_GAMES, _GPU_GAMES = 32, 4096
_SPARE_CELLS = 2**14  # in a GPU's room, beside the usual ones of each game


class Pictures(NamedTuple):
    art: Art
    names: dict[str, Names]  # by the WAD's
    denoiser: MapDenoiser


def sketch(
    art: Art, rules: Rules, maps: Maps, games: Games, shows: Shows, vigour: np.ndarray
) -> tuple[Sheets, Cues]:
    """Without a frame, and in tables of its own."""
    sheets, cues = blank_sheets(vigour, shows, games.objects.shape[1])
    sketch_all(maps, art, games, every := np.ones(len(vigour), bool), lens_of(shows), sheets)
    cue_all(maps, rules, games, every, shows, lens_of(shows), vigour, sheets, cues)
    return sheets, cues


class Artist:
    def __init__(self, pictures: Pictures, wad: str, shows: Shows) -> None:
        self.pictures, self.names, self.shows = pictures, pictures.names[wad], shows
        shades = np.pad(pictures.art.shades, ((0, 0), (0, 0), (0, 1))).view("<i4").ravel()
        self._tables, self.dtype = (pictures.art, lens_of(shows), shades, NORMALS), torch.float32
        self._easels = dict[int, Any]()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_easels": {}}

    def on(self, device: torch.device, dtype: torch.dtype) -> "Artist":
        """One who draws games whose tables are tensors."""
        twin, denoiser = copy.copy(self), copy.deepcopy(self.pictures.denoiser)
        twin.pictures = self.pictures._replace(denoiser=torch.nn.Module.to(denoiser, device))
        twin._tables, twin.dtype = placed(self._tables, device), dtype
        return twin

    def blank(self, games: int) -> Canvas:
        return blank_canvas(np.zeros(games), self.shows, self.pictures.denoiser.config["channels"])

    def draw(
        self,
        rules: Rules,
        maps: Maps,
        games: Games,
        dice: Dice,
        canvas: Canvas,
        steps: int,
        wanted: Any = None,
    ) -> None:
        """The next `canvas` of the games that are `wanted` [B], or of all, in place. One of
        denoising `steps` is the student's."""
        wanted = np.ones(len(games.row), bool) if wanted is None else wanted
        (art, lens, *_), is_numpy = self._tables, not device_of(wanted)
        size = _CPU_GAMES if is_numpy else _GPU_GAMES
        for rows in (slice(first, first + size) for first in range(0, len(wanted), size)):
            if is_numpy and not wanted[rows].any():
                continue
            own, some, which = rows_of(canvas, rows), rows_of(games, rows), wanted[rows]
            sheets, cues, work = self._easel(wanted[:size], games.objects.shape[1])
            sketch_all(maps, art, some, which, lens, sheets)
            cue_all(maps, rules, some, which, self.shows, lens, own.vigour, sheets, cues)
            if is_numpy and steps == 1:
                imagine_all(*work, which, cues, rows_of(dice, rows), NORMALS, own)
                paint = work[-1].reshape(-1, CELL, CELL, 4)
            else:
                cues = rows_of(cues, slice(len(which)))
                paint = self._denoise(which, cues, rows_of(dice, rows), own, steps)
            self.paint(sheets, own, which, paint)

    def _easel(self, like: Any, slots: int) -> tuple[Sheets, Cues, Any]:
        """This thread's scratch, for as many games as another table has."""
        size, easel = self._easels.get(threading.get_ident(), (None, None))
        if size != (len(like), slots):
            denoiser, work = self.pictures.denoiser, None
            if not device_of(like):
                work = student_scratch(len(like), denoiser.config, packed_student(denoiser))
            easel = *blank_sheets(like, self.shows, slots), work
            self._easels[threading.get_ident()] = (len(like), slots), easel
        return easel

    @torch.no_grad()
    def _denoise(self, wanted: Any, cues: Cues, dice: Dice, canvas: Canvas, steps: int) -> Any:
        """As `imagine_all`, for any device and any number of steps -> the paint."""
        denoiser, device = self.pictures.denoiser, device_of(wanted)
        wanted, latents, patches = map(torch.as_tensor, (wanted, *canvas[:2]))
        latents *= F.pad(patches > 0, (0, 1), value=True)[..., None]
        room = len(wanted) * USUAL_CELLS + _SPARE_CELLS if device else None
        kind = "cuda" if latents.is_cuda else "cpu"
        with torch.autocast(kind, self.dtype, self.dtype != torch.float32, cache_enabled=False):
            reading = denoiser.read(Cues(*map(torch.as_tensor, cues)), latents, room=room)
            before, count = latents[places := reading.places()], len(reading.games)
            noise_all(noise := torch.empty_like(before), places, self._tables[3], dice)
            drawn = (
                DDIM(denoiser, steps)(reading, noise)
                if steps > 1
                else denoiser.at_once(noise, reading)
            )
            paint = denoiser.decoder(drawn[:count]).mul_(255).round_().clamp_(0, 255).byte()
        latents[places] = drawn.where(wanted[places[0], None], before)
        rows = torch.arange(1, 1 + count, dtype=patches.dtype, device=patches.device)
        numbers = torch.zeros_like(patches)
        numbers[reading.games, reading.cells] = rows * reading.picked
        patches.copy_(numbers.where(wanted[:, None], patches))
        return paint if device else paint.numpy()

    def paint(self, sheets: Sheets, canvas: Canvas, wanted: Any, paint: Any) -> None:
        """The frames, from the sketches and the `canvas`'s own latents and patches."""
        _, lens, shades, _ = self._tables
        light_all(canvas.latents, lights := new_table(wanted, (LIGHTS,), "int32"))
        rows: Any = canvas.frames.reshape(*canvas.frames.shape[:2], -1)
        frames = rows, rows.view(lights.dtype)
        paint_all(shades, lights, sheets.pixels, wanted, self.shows, lens, canvas, paint, frames)
        if self.shows.buffers:
            label_all(sheets, wanted, paint, lens, canvas)
