"""A mapped world, and one step of it: the dynamics decide it, and the artist draws it."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from neural_doom_env.manifest import Manifest, Sampling
from neural_doom_env.objects import MISSILE, MOST_DETAILED, measure, nearest
from neural_doom_env.worlds.context import checked_history
from neural_doom_env.worlds.interface import View
from neural_doom_env.worlds.ledger import Ledger
from neural_doom_env.worlds.legacy.mapped.artist import Artist
from neural_doom_env.worlds.legacy.mapped.autoencoder import STRIDE, SketchAutoencoder
from neural_doom_env.worlds.legacy.mapped.compose import compose
from neural_doom_env.worlds.legacy.mapped.denoiser import (
    TOKEN,
    SketchDenoiser,
    SketchStudent,
    read_panel,
)
from neural_doom_env.worlds.legacy.mapped.forecast import Watched, forecast
from neural_doom_env.worlds.legacy.mapped.games import (
    FACING,
    FIELDS,
    ID,
    KIND,
    PLACE,
    WOUNDS,
    Games,
    begin,
    in_level,
)
from neural_doom_env.worlds.legacy.mapped.level import LevelDynamics
from neural_doom_env.worlds.legacy.mapped.level_sketcher import LevelSketcher
from neural_doom_env.worlds.legacy.mapped.onlooker import state_from
from neural_doom_env.worlds.legacy.mapped.rules import TABLES, Rules
from neural_doom_env.worlds.legacy.mapped.sketcher import Poser
from neural_doom_env.worlds.legacy.mapped.terrain import Terrain
from neural_doom_env.worlds.pixels.cells import CELL


@dataclasses.dataclass(eq=False)
class MappedWorld:
    manifest: Manifest
    dynamics: Rules
    sketcher: Poser
    autoencoder: SketchAutoencoder
    denoiser: SketchDenoiser
    student: SketchStudent
    starts: dict[str, Games]

    @property
    def terrain(self) -> Terrain | None:
        """A level's."""
        return self.dynamics.terrain if isinstance(self.dynamics, LevelDynamics) else None

    def artist(self, steps: int = 1, distilled: bool = True) -> Artist:
        student = self.student if distilled and steps == 1 else None
        return Artist(self.sketcher, self.autoencoder, self.denoiser, student, steps)

    def start_from(self, context: Mapping[str, Any]) -> Games:
        at_start = self.starts["episode"].counters[0].tolist()
        history = checked_history(context, self.manifest.scenario, at_start)
        recorded = Games(*map(torch.cat, zip(*self.starts.values(), strict=True)))
        return state_from(history, self.dynamics, self.artist(), recorded)

    def encode(self, pixels: Tensor) -> Tensor:
        """[B, 3, H, W], from 0 to 1 -> latents as they are observed [B, C, rows, columns]."""
        pixels = pixels[..., ::STRIDE, ::STRIDE].permute(0, 2, 3, 1)
        return self.autoencoder.encode(pixels).permute(0, 3, 1, 2)

    def decode(self, latents: Tensor) -> Tensor:
        """Over a black sketch."""
        autoencoder = self.autoencoder
        black = latents.new_zeros(len(latents), *self.artist().screen[:2], 3)
        sketched = autoencoder.encode(black[:, ::STRIDE, ::STRIDE])
        return compose(
            autoencoder.paint(autoencoder.read(latents.permute(0, 2, 3, 1), sketched)), black
        )

    def check(self) -> None:
        """Raise ValueError if its parts do not fit each other."""
        config, scenario = self.dynamics.config, self.manifest.scenario
        further, extras = len(scenario.carried_counters), len(config["options"]) - len(TABLES)
        own = (
            len(scenario.actions),
            scenario.frame_skip,
            further + (scenario.is_level or not scenario.has_formula),
        )
        if (config["num_actions"], config["frame_skip"], extras) != own:
            raise ValueError("the dynamics are another game's")
        if {scenario.is_level, bool(self.terrain)} != {
            isinstance(self.sketcher, LevelSketcher)
        } or (config.get("ground") != self.sketcher.config.get("ground")):
            raise ValueError("its parts have different maps")
        self.dynamics.check()
        self._check_pictures()
        channels, rows, columns = self.manifest.latent_shape
        zeros = torch.zeros(1, 2), torch.zeros(1), torch.zeros(1, config["slots"], FIELDS)
        blank = begin(torch.zeros(1, 3 + further).long(), *zeros)
        blank = blank._replace(latents=torch.zeros(1, 2, rows, columns, channels))
        if self.terrain:
            heights = torch.zeros(1, len(self.terrain.moving))
            blank = in_level(blank, blank.angle, heights, config["num_kinds"])
        if self.denoiser.config["panel"] != read_panel(blank).shape[1]:
            raise ValueError("the networks that draw are another game's")
        wanted = [(x.shape[1:], x.dtype) for x in blank]
        for games in self.starts.values():
            kinds, counts = games.objects[..., KIND], {len(x) for x in games}
            if [(x.shape[1:], x.dtype) for x in games] != wanted or len(counts) > 1 or 0 in counts:
                raise ValueError("the start states have other shapes")
            if not ((kinds >= 0) & (kinds < config["num_kinds"])).all():
                raise ValueError("the start states have other kinds of object")

    def _check_pictures(self) -> None:
        scenario, shape = self.manifest.scenario, list(self.manifest.latent_shape)
        self.sketcher.check()
        denoisers = (self.denoiser.config, self.student.denoiser.config)
        if (
            any(x["latent_shape"] != shape for x in (self.autoencoder.config, *denoisers))
            or any(x["num_actions"] != len(scenario.actions) for x in denoisers)
            or [CELL * side for side in shape[1:]] != [scenario.height, scenario.width]
            or any(side % cells for side, cells in zip(shape[1:], TOKEN, strict=True))
            or self.sketcher.config["num_kinds"] != self.dynamics.config["num_kinds"]
        ):
            raise ValueError("the networks that draw are another game's")

    def stepper(self, sampling: Sampling, pictures: bool = True) -> "MappedStepper":
        return MappedStepper(self, sampling, pictures)


class MappedStepper:
    def __init__(self, world: MappedWorld, sampling: Sampling, pictures: bool) -> None:
        self.dynamics, self.terrain, self.pictures = world.dynamics, world.terrain, pictures
        self.artist = world.artist(sampling.denoising_steps)
        self.uniforms, self.normals = world.dynamics.random_numbers, self.artist.normals * pictures
        self.is_static = not world.manifest.scenario.is_level  # which skips what is out of sight
        self.has_formula = world.manifest.scenario.has_formula
        self.ledger = Ledger(world.manifest, world.dynamics.device)

    def advance(
        self,
        games: Games,
        action: Tensor,
        uniform: Tensor,
        noise: Tensor,
        event_temperature: Tensor | float,
        expected: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        choices = Watched(uniform, event_temperature)
        events = self.dynamics.step(games, action, choices)
        if expected is not None:
            expected.copy_(forecast(self.dynamics, games, choices))
        following = self.dynamics.following(games, action, events)
        last_tics, is_last = events.last_tics.clamp(min=1), events.last_tics > 0
        counters, further = games.counters[:, :3], games.counters[:, 3:]
        reward, terminated = self.ledger.settle(counters, events.changes, last_tics, is_last)
        if self.dynamics.extras:
            further.add_(events.extras[:, :-1].round().long())
            reward, terminated = reward if self.has_formula else events.extras[:, -1], is_last
        if self.pictures:
            following = following._replace(
                latents=self.artist.next_latents(games, following, noise)
            )
        for mine, new in zip(games, following, strict=True):
            if new is not mine:  # an ending repeats the last frame
                torch.where(terminated.view(-1, *[1] * (mine.ndim - 1)), mine, new, out=mine)
        return reward, terminated

    def draw(self, games: Games, view: View) -> Tensor:
        if view == "state":
            return measure(*self._map(games), games.counters[:, :3])
        if view == "latent":
            return games.latents[:, 0].permute(0, 3, 1, 2)
        return self.artist.frames(games, view)

    def details(self, games: Games) -> dict[str, Tensor]:
        objects, pose = self._map(games)
        return {"pose": pose, "objects": nearest(objects, pose, MOST_DETAILED)}

    def drifting(self, games: Games) -> Tensor:
        return games.latents[:, 0] if self.pictures else games.place

    def _map(self, games: Games) -> tuple[Tensor, Tensor]:
        """The objects [B, slots, COLUMNS] and the pose [B, 3], as the real game gives them."""
        objects = games.objects
        group, code, height = torch.embedding(
            self.dynamics.kinds, objects[..., KIND].long()
        ).unbind(-1)
        # A missile's burst is only a sight.
        group = group * ((group != MISSILE) | (objects[..., WOUNDS] == 0))
        (x, y), (cos, sin) = objects[..., PLACE].unbind(-1), objects[..., FACING].unbind(-1)
        if self.terrain:
            floors = self.terrain.heights(games.movers[..., 0])
            height = self.terrain.floor(floors, objects[..., PLACE])
        angle = torch.atan2(sin, cos).rad2deg().remainder(360)
        pose = torch.cat([games.place, games.angle.rad2deg()[:, None]], 1)
        return torch.stack([group, code, objects[..., ID], x, y, height, angle], -1), pose
