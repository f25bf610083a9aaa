"""The picture half of a mapped world: fit its art, and train its four networks in turn."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from neural_doom_env.checkpoint import describe_network
from neural_doom_env.data.album import Album
from neural_doom_env.kernels.sketch import PAGE, Screen
from neural_doom_env.kernels.sketch_op import AnyArt
from neural_doom_env.model.picture.autoencoder import CELL, STRIDE, SketchAutoencoder
from neural_doom_env.model.picture.denoiser import SketchDenoiser, SketchStudent, read_panel
from neural_doom_env.model.picture.sketcher import Poser, Sketcher
from neural_doom_env.model.state.games import KIND
from neural_doom_env.training.diffusion_stages import Reel, StudentStage, TeacherStage
from neural_doom_env.training.looks_fit import Looks, LooksFitter
from neural_doom_env.training.loop import Stage
from neural_doom_env.training.painter_stage import PainterStage
from neural_doom_env.training.poser_stage import PoserStage
from neural_doom_env.training.presets import MappedPreset, Schedule
from neural_doom_env.training.room_fit import fit_room, tints
from neural_doom_env.training.texels import pack

_AT_ONCE = 128


class PictureTrainer:
    def __init__(
        self, preset: MappedPreset, album: Album, seed: int, fit: Callable[[Stage, Schedule], None]
    ) -> None:
        self.preset, self.album, self.seed, self.fit = preset, album, seed, fit
        self.screen = Screen(*album.frames.shape[1:3])
        self.shape = [preset.latent_channels, self.screen.height // CELL, self.screen.width // CELL]

    def arena_sketcher(
        self, lines: Tensor, floor: float, ceiling: float, num_kinds: int
    ) -> tuple[Sketcher, Tensor]:
        """With the poses of the album's objects."""
        album = self.album
        room = fit_room(album, lines, floor, ceiling, self.preset.room_frames)
        tint = tints(album, torch.arange(len(album.frames)), pack(lines, *room))
        looks = LooksFitter(album, *tint).fit(num_kinds, len(room.light))
        art = pack(
            lines, room.heights, [*room.tiles, *looks.tiles.values()], room.light + looks.light
        )
        torch.manual_seed(self.seed)
        sketcher = Sketcher(num_kinds, len(lines), table_sizes(art), self.preset.sketcher_width)
        for name, table in art._asdict().items():
            sketcher.get_buffer(name).copy_(table)
        self.pose(sketcher, looks, len(room.tiles), 0, 0)
        return sketcher, looks.poses

    def pose(
        self, sketcher: Poser, looks: Looks, first: int, feet: Tensor | int, floors: Tensor | int
    ) -> None:
        """Train it. The looks' tiles begin at `first`, and heights count from the last two."""
        album, kinds = self.album, self.album.games.objects[..., KIND]
        for tile, look in enumerate(looks.tiles, first):
            sketcher.looks[look] = tile
        above = album.z - floors
        usual = [album.eye - feet, *(above[kinds == x] for x in range(1, len(sketcher.looks)))]
        sketcher.heights.copy_(torch.stack([x.median().nan_to_num(0) for x in usual]))
        self.fit(PoserStage(sketcher, album, looks.poses), self.preset.sketcher_schedule)
        sketcher.cpu()

    @torch.no_grad()
    def scenes(self, sketcher: Poser, poses: Tensor | None) -> Any:
        """The album's, with the true `poses` if they are known.

        From the sketcher's own guesses the other networks would learn to doubt it, and to blur it.
        """
        album, parts = self.album, []
        for rows in torch.arange(len(album.frames)).split(8 * _AT_ONCE):
            games = album.games_at(rows)
            if poses is None:
                parts.append(sketcher.scene(games))
                continue
            # An object that the engine did not show is out of sight, so any pose will do.
            tiles = sketcher.tiles_of(games).gather(2, poses[rows, :, None].clamp(min=0))[..., 0]
            parts.append(sketcher.scene_of(games, album.eye[rows], album.z[rows], tiles))
        return parts[0]._make(map(torch.cat, zip(*parts, strict=True)))

    def autoencoder(
        self, sketcher: Poser, scenes: Any, model: SketchAutoencoder | None
    ) -> SketchAutoencoder:
        """Train `model`, or a new one."""

        def sketch(rows: Tensor) -> Tensor:
            return sketcher.draw(scenes._make(x[rows] for x in scenes), self.screen)

        torch.manual_seed(self.seed)
        model = model or SketchAutoencoder(self.shape, **self.preset.autoencoder)
        self.fit(PainterStage(model, self.album, sketch), self.preset.autoencoder_schedule)
        return model

    @torch.no_grad()
    def reel(self, sketcher: Poser, autoencoder: SketchAutoencoder, scenes: Any) -> Reel:
        frames, screen, latents = self.album.frames, self.screen._replace(stride=STRIDE), []
        for rows in torch.arange(len(frames)).split(_AT_ONCE):
            sketches = sketcher.draw(scenes._make(x[rows] for x in scenes), screen)
            pictures = frames[rows, ::STRIDE, ::STRIDE] / 255, sketches
            both = [autoencoder.encode(x.to(autoencoder.device)) for x in pictures]
            latents.append(torch.stack(both, 1).half().cpu())
        return Reel(self.album, torch.cat(latents))

    def denoiser(
        self, reel: Reel, num_actions: int, model: SketchDenoiser | None
    ) -> SketchDenoiser:
        """Train `model`, or a new one."""
        torch.manual_seed(self.seed)
        rows, columns, channels = reel.latents.shape[2:]
        panel = read_panel(self.album.games_at(torch.arange(1))).shape[1]
        model = model or SketchDenoiser(
            [channels, rows, columns], num_actions, panel=panel, **self.preset.denoiser
        )
        self.fit(TeacherStage(model, reel), self.preset.denoiser_schedule)
        return model

    def student(
        self, reel: Reel, teacher: SketchDenoiser, model: SketchStudent | None
    ) -> SketchStudent:
        """Train `model`, or a new one that starts as its teacher."""
        torch.manual_seed(self.seed)
        if not model:
            model = SketchStudent(describe_network(teacher).config, self.preset.student_noise_width)
            model.denoiser.load_state_dict(teacher.state_dict())
        self.fit(StudentStage(model, reel, self.preset.repulsion), self.preset.student_schedule)
        return model


def table_sizes(art: AnyArt) -> dict[str, int]:
    return {"tiles": len(art.tiles), "pages": len(art.texels) // PAGE, "lights": len(art.light)}
