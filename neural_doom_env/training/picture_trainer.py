"""The picture half of a mapped world: fit its art, and train its four networks in turn."""

from collections.abc import Callable

import torch
from torch import Tensor

from neural_doom_env.checkpoint import describe_network
from neural_doom_env.data.album import Album
from neural_doom_env.kernels.sketch import PAGE, Scene, Screen
from neural_doom_env.model.picture.autoencoder import CELL, STRIDE, SketchAutoencoder
from neural_doom_env.model.picture.denoiser import SketchDenoiser, SketchStudent
from neural_doom_env.model.picture.sketcher import Sketcher, scene_of
from neural_doom_env.model.state.games import KIND
from neural_doom_env.training.diffusion_stages import Reel, StudentStage, TeacherStage
from neural_doom_env.training.looks_fit import LooksFitter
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

    def sketcher(
        self, lines: Tensor, floor: float, ceiling: float, num_kinds: int
    ) -> tuple[Sketcher, Scene]:
        """With the album's scenes as they really were, from which the other networks learn.

        From the sketcher's own guesses at poses they would learn to doubt it, and so to blur it.
        """
        album = self.album
        room = fit_room(album, lines, floor, ceiling, self.preset.room_frames)
        tint = tints(album, torch.arange(len(album.frames)), pack(lines, *room))
        looks = LooksFitter(album, *tint).fit(num_kinds, len(room.light))
        art = pack(
            lines, room.heights, [*room.tiles, *looks.tiles.values()], room.light + looks.light
        )

        sizes = {
            "tiles": len(art.tiles),
            "pages": len(art.texels) // PAGE,
            "lights": len(art.light),
        }
        torch.manual_seed(self.seed)
        sketcher = Sketcher(num_kinds, len(lines), sizes, self.preset.sketcher_width)
        for name, table in art._asdict().items():
            sketcher.get_buffer(name).copy_(table)
        for tile, look in enumerate(looks.tiles, len(room.tiles)):
            sketcher.looks[look] = tile
        kinds = album.games.objects[..., KIND]
        usual = [album.eye, *(album.z[kinds == kind] for kind in range(1, num_kinds))]
        sketcher.heights.copy_(torch.stack([x.median().nan_to_num(floor) for x in usual]))
        # An object that the engine did not show is out of sight, so any pose will do.
        tiles = sketcher.tiles_of(album.games).gather(2, looks.poses.clamp(min=0)[..., None])
        self.fit(PoserStage(sketcher, album, looks.poses), self.preset.sketcher_schedule)
        return sketcher.cpu(), scene_of(album.games, album.eye, album.z, tiles[..., 0])

    def autoencoder(self, sketcher: Sketcher, scenes: Scene) -> SketchAutoencoder:
        def sketch(rows: Tensor) -> Tensor:
            return sketcher.draw(Scene(*(x[rows] for x in scenes)), self.screen)

        torch.manual_seed(self.seed)
        model = SketchAutoencoder(self.shape, **self.preset.autoencoder)
        self.fit(PainterStage(model, self.album, sketch), self.preset.autoencoder_schedule)
        return model

    @torch.no_grad()
    def reel(self, sketcher: Sketcher, autoencoder: SketchAutoencoder, scenes: Scene) -> Reel:
        frames, screen, latents = self.album.frames, self.screen._replace(stride=STRIDE), []
        for rows in torch.arange(len(frames)).split(_AT_ONCE):
            sketches = sketcher.draw(Scene(*(x[rows] for x in scenes)), screen)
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
        model = model or SketchDenoiser(
            [channels, rows, columns], num_actions, **self.preset.denoiser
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
        self.fit(StudentStage(model, reel), self.preset.student_schedule)
        return model
