"""What real play does not say of a level's state is read off its last frame, or borrowed.

Doors and lifts stand where the sketch is most like the frame. The inventory is that of the
recorded state whose weapon and status bar look most alike.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from neural_doom_env.objects import ITEM
from neural_doom_env.scenario import AMMO
from neural_doom_env.worlds.choices import Sampled
from neural_doom_env.worlds.legacy.mapped import games as state
from neural_doom_env.worlds.legacy.mapped.artist import Artist
from neural_doom_env.worlds.legacy.mapped.games import ID, KIND, Games
from neural_doom_env.worlds.legacy.mapped.level import LevelDynamics
from neural_doom_env.worlds.legacy.mapped.level_sketch import LevelScene
from neural_doom_env.worlds.legacy.mapped.level_sketcher import LevelSketcher
from neural_doom_env.worlds.legacy.mapped.search import search

_AT_ONCE, _STAGES = 256, 9  # sketches; and heights that are tried for each door
_SEARCHES = ((8, 48, (40, 40, 0.2)), (4, 12, (12, 12, 0.05)), (2, 3, (3, 3, 0.01)))
_DREAMS, _LONGEST_RECKONING = 4, 200  # later, chance has carried a dream far from the real game
_ABOVE_WEAPON = 0.65  # of the view
_CLEARLY = 0.99  # of the error with the door at rest


class LevelOnlooker:
    def __init__(
        self, dynamics: LevelDynamics, artist: Artist, frame: Tensor, starts: Games, actions: Tensor
    ) -> None:
        """The first of `starts` is the level's beginning. `actions` [T] led to the frame."""
        assert isinstance(artist.sketcher, LevelSketcher)
        self.dynamics, self.artist, self.frame, self.starts = dynamics, artist, frame, starts
        self.sketcher, self.terrain = artist.sketcher, dynamics.terrain
        self.rest, self.actions = starts.movers[:1, :, 0], actions

    def is_inside(self, places: Tensor) -> Tensor:
        """A ray from outside meets nothing, or the back of a wall."""
        terrain, way = self.terrain, places.new_tensor([9e4, 3e4]).expand_as(places)
        face = terrain.cast(0 * terrain.rest[None], places[None], way[None], 0.0, 0.0, 0.0, 0.0)[1][
            0
        ]
        return (face >= 0) & (terrain.sides[:, :2].flatten()[face] >= 0)

    def camera(self) -> Tensor:
        """x, y and angle, sought around the recorded cameras, and where the actions would lead."""
        rng = torch.Generator().manual_seed(0)
        poses = torch.cat([self._reckoned(rng), self.sketcher.cameras])
        for shrink, keep, spread in _SEARCHES:

            def error(poses: Tensor, shrink: int = shrink) -> Tensor:
                errors = self._errors(poses, self.rest.expand(len(poses), -1), shrink)
                return errors.where(self.is_inside(poses[:, :2]), torch.inf)

            poses = search(poses, error, spread, keep, rng)
        return torch.cat([poses[0, :2], poses[0, 2:].remainder(2 * torch.pi)])

    def _reckoned(self, rng: torch.Generator) -> Tensor:
        """Poses [_DREAMS, 3], if the first frame was the level's beginning."""
        dynamics, games = self.dynamics, Games(*(x[[0] * _DREAMS] for x in self.starts))
        for action in self.actions[:_LONGEST_RECKONING, None].expand(-1, _DREAMS):
            uniform = torch.rand(_DREAMS, dynamics.random_numbers, generator=rng).to(action.device)
            games = dynamics.following(
                games, action, dynamics.step(games, action, Sampled(uniform, 1.0))
            )
        return torch.cat([games.place, games.angle[:, None]], 1)

    def objects(self, pose: Tensor) -> Tensor:
        return self.starts.objects[0]

    def complete(self, games: Games) -> Games:
        """From a state of `begin`."""
        pose, heights = torch.cat([games.place, games.angle[:, None]], 1), self.rest.clone()
        shares = torch.linspace(0, 1, _STAGES, device=pose.device)
        for number, (least, most) in enumerate(self.dynamics.movers.limits.T):
            tries = heights.repeat(_STAGES + 1, 1)
            tries[1:, number] = (least + (most - least) * shares).round()
            errors = self._errors(pose.expand(len(tries), 3), tries, 2)
            errors[0] *= _CLEARLY
            heights = tries[errors.argmin(), None]
        z = self.terrain.floor(self.terrain.heights(heights), games.place[:, None])[:, 0]
        games = state.in_level(games, z, heights, len(self.dynamics.kinds))
        away = (heights - self.rest).sign()
        games.movers[..., 2:] = torch.stack([games.movers[..., 2] * (away == 0), 8 * away], -1)

        first = self.starts.objects[0]
        kinds = first[:, KIND].long()
        is_gone = ~torch.isin(first[:, ID], games.objects[0, :, ID])
        games.taken[0].index_add_(
            0, kinds, (is_gone & (self.dynamics.kinds[kinds, 0] == ITEM)).float()
        )
        return self._armed(games)

    def _armed(self, games: Games) -> Games:
        latents = torch.cat([self.artist.seen(games, self.frame).latents, self.starts.latents])
        lower = (latents[:, 0] - latents[:, 1])[:, latents.shape[2] // 2 :].flatten(1)
        further = self.starts.counters[
            (lower[1:] - lower[0]).abs().sum(1).argmin(), None, 3:
        ].clone()
        shown = self.dynamics.shown(self.dynamics.weapon_of(further))[0].argmax()
        if shown < further.shape[1]:
            further[0, shown] = games.counters[0, AMMO]
        return games._replace(counters=torch.cat([games.counters[:, :3], further], 1))

    def _errors(self, poses: Tensor, movers: Tensor, shrink: int) -> Tensor:
        """Of sketches without objects: 1 less their correlation, which no tint changes."""
        screen, errors = self.artist.screen._replace(stride=2, shrink=shrink // 2), []
        rows = int(_ABOVE_WEAPON * self.sketcher.art.view * screen.height) // shrink
        target = F.avg_pool2d(self.frame[:, ::2, ::2].permute(0, 3, 1, 2) / 255, screen.shrink)
        for pose, own in zip(poses.split(_AT_ONCE), movers.split(_AT_ONCE), strict=True):
            heights = self.terrain.heights(own)
            eye = self.terrain.floor(heights, pose[:, None, :2]) + self.sketcher.heights[0]
            camera = torch.cat([pose[:, :2], eye, pose[:, 2:]], 1)
            drawn = self.sketcher.draw(
                LevelScene(camera, pose.new_zeros(len(pose), 0, 5), heights), screen
            )
            both = (x[:, :rows].flatten(1, 2) for x in (drawn, target.permute(0, 2, 3, 1)))
            ours, real = ((x - x.mean(1, keepdim=True)).flatten(1) for x in both)
            errors.append(1 - F.cosine_similarity(ours, real))
        return torch.cat(errors)
