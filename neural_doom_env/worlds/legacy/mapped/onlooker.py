"""A mapped world's state from real play: as the twin's details give it, or read off the last frame.

To read a frame, we search for the state whose sketch is most like it: first the camera, and then
one object after another. What is out of sight is borrowed from a recorded state.
"""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from neural_doom_env import objects as columns
from neural_doom_env.errors import UserError
from neural_doom_env.objects import direction, on_map, seen_along
from neural_doom_env.worlds.context import History
from neural_doom_env.worlds.legacy.mapped import decoder, walls
from neural_doom_env.worlds.legacy.mapped import games as state
from neural_doom_env.worlds.legacy.mapped.artist import Artist
from neural_doom_env.worlds.legacy.mapped.compose import painted
from neural_doom_env.worlds.legacy.mapped.games import CLOCKS, ID, KIND, MOVES, PLACE, Games
from neural_doom_env.worlds.legacy.mapped.level import LevelDynamics
from neural_doom_env.worlds.legacy.mapped.level_onlooker import LevelOnlooker
from neural_doom_env.worlds.legacy.mapped.rules import Rules
from neural_doom_env.worlds.legacy.mapped.search import search
from neural_doom_env.worlds.legacy.mapped.sketch import FOCAL_X, Scene
from neural_doom_env.worlds.pixels.cells import from_cells

_POSES, _ANGLES, _BEST = 4608, 96, 24  # of the camera's search
_COLUMNS, _DEPTHS, _MOST_FOUND = 60, (40, 60, 90, 130, 190, 280, 400, 560, 800), 12
_LEAST_GAIN = 0.5  # of squared error, summed over the frame, for an object to count as there
_APART = 48  # map units, across the line of sight
_SHRINK, _AT_ONCE = 2, 256


@torch.no_grad()
def state_from(history: History, dynamics: Rules, artist: Artist, starts: Games) -> Games:
    """The state at the last frame, as a batch of one. `starts` are recorded states."""
    device = starts.place.device
    frame = torch.tensor(history.frames[-1:], device=device)
    counters = torch.tensor(history.counters, device=device).long()
    poses, rows = (
        None if x is None else torch.tensor(x, dtype=torch.float32, device=device)
        for x in (history.poses, history.objects)
    )
    actions = torch.tensor(history.actions, device=device).long()
    onlooker = (
        LevelOnlooker(dynamics, artist, frame, starts, actions)
        if isinstance(dynamics, LevelDynamics)
        else Onlooker(dynamics, artist, frame, starts)
    )
    if poses is not None:
        poses[:, 2] = poses[:, 2].remainder(360).deg2rad()
        if not onlooker.is_inside(poses[-1:, :2]):
            raise UserError("the context's last pose lies outside the world's map")
    pose = onlooker.camera() if poses is None else poses[-1]
    objects = onlooker.objects(pose) if rows is None else _followed(rows, dynamics)

    games = state.begin(counters[-1:], pose[None, :2], pose[None, 2], objects[None])
    if isinstance(onlooker, LevelOnlooker):
        games = onlooker.complete(games)
    _fill(games.actions[0], actions + 1)
    _fill(games.past[0, :, :3], counters[:, :3].diff(dim=0))
    if poses is not None:
        _fill(games.strides[0], poses[:, :2].diff(dim=0))
    return artist.seen(games._replace(age=games.age + len(actions)), frame)


def _fill(past: Tensor, steps: Tensor) -> None:
    """Newest first."""
    past[: len(steps)] = steps.flip(0)[: len(past)]


def _followed(rows: Tensor, dynamics: Rules) -> Tensor:
    """`info["objects"]` of each frame -> the last one's, with their pasts [slots, FIELDS]."""
    known = (rows[-1, :, columns.GROUP, None] > 0) & (
        rows[-1, :, columns.KIND, None] == dynamics.kinds[:, 1]
    )
    now, kinds = (x[: dynamics.config["slots"]] for x in known.nonzero().unbind(1))
    last = rows[-1, now]
    same = (rows[:, :, None, columns.ID] == last[:, columns.ID]) & (rows[..., :1] > 0)
    track = same.float().mT @ rows[..., columns.X :]  # [T, N, (x, y, z, angle)]
    seen = same.any(1)
    objects = state.new_objects(
        kinds.float(), last[:, columns.ID], track[-1, :, :2], direction(track[-1, :, 3].deg2rad())
    )
    objects[:, state.HOME] = track[seen.byte().argmax(0), torch.arange(len(now)), :2]
    changes = track.diff(dim=0) * (seen[1:] & seen[:-1])[..., None]
    moved, turned = changes[..., :2].abs().sum(-1) > 0.1, changes[..., 3].abs() > 0.5
    never = torch.zeros_like(moved)
    restarts = torch.stack([never, moved, turned, never, never, ~moved], -1) | ~seen[:-1, :, None]
    objects[:, CLOCKS] = (restarts.flip(0).cumsum(0) == 0).sum(0)
    _fill(objects[:, MOVES].unflatten(1, (-1, 2)).transpose(0, 1), changes[..., :2])
    return F.pad(objects, (0, 0, 0, dynamics.config["slots"] - len(objects)))


class Onlooker:
    def __init__(self, dynamics: Rules, artist: Artist, frame: Tensor, starts: Games) -> None:
        self.dynamics, self.artist, self.frame, self.starts = dynamics, artist, frame, starts
        self.sketcher, self.device = artist.sketcher, frame.device
        self.rng = torch.Generator().manual_seed(0)

    def is_inside(self, places: Tensor) -> Tensor:
        """Within the map's bounds, and not in a wall."""
        senses, (corner, size) = self.dynamics.senses, self.dynamics.senses.bounds
        is_clear = walls.clearance(senses.lines, places) >= self.dynamics.radius / 2
        return ((places >= corner) & (places <= corner + size)).all(1) & is_clear

    def camera(self) -> Tensor:
        """x, y and angle."""
        recorded = torch.cat([self.starts.place, self.starts.angle[:, None]], 1).unique(dim=0)
        least, most = recorded.aminmax(dim=0)
        *reach, turning = recorded.std(0, correction=0).tolist()
        count = _ANGLES if turning else 1  # what a player never does is not searched
        angles = recorded[0, 2] + torch.arange(count, device=self.device) * (2 * torch.pi / count)
        luck = torch.rand(_POSES // count, 2, generator=self.rng).to(self.device)
        places = (least[:2] + luck * (most - least)[:2]).unique(dim=0)
        grid = torch.cat(
            [places.repeat_interleave(count, 0), angles.repeat(len(places))[:, None]], 1
        )
        # A room may look alike from several sides, and then a recorded pose is the likeliest.
        poses, reach = torch.cat([recorded, grid]), [*reach, min(turning, 0.2)]
        for shrink, spread in ((8, 0.3), (4, 0.1), (2, 0.02)):

            def error(poses: Tensor, shrink: int = shrink) -> Tensor:
                wrong = self._residuals(poses, poses.new_zeros(len(poses), 0, 4), shrink)
                errors = torch.cat(
                    [(x - x.mean(1, keepdim=True)).abs().mean((1, 2)) for x in wrong]
                )
                return errors.where(self.is_inside(poses[:, :2]), torch.inf)

            poses = search(poses, error, [spread * x for x in reach], _BEST * shrink // 8, self.rng)
        return torch.cat([poses[0, :2], poses[0, 2:].remainder(2 * torch.pi)])

    def objects(self, pose: Tensor) -> Tensor:
        """[slots, FIELDS]. Those that it finds face the player."""
        ahead, found = direction(pose[2]), pose.new_zeros(0, 3)
        grid = torch.cartesian_prod(  # the kind, the logarithm of the depth, and the slope
            torch.arange(1.0, len(self.sketcher.looks)),
            torch.tensor(_DEPTHS).log(),
            torch.linspace(-0.5, 0.5, _COLUMNS) / FOCAL_X,
        ).to(self.device)
        paint, tiles = self._usual_paint(pose), self._usual_tiles()

        def places(guesses: Tensor) -> Tensor:
            offsets = guesses[..., 1:2].exp() * F.pad(guesses[..., 2:], (1, 0), value=1)
            return pose[:2] + on_map(offsets, ahead)

        def errors(guesses: Tensor) -> Tensor:
            """[N, objects, 3] -> [N]"""
            kinds = guesses[..., 0].long()
            looks = [self.sketcher.heights[kinds], tiles[kinds]]
            drawn = torch.cat([places(guesses), torch.stack(looks, -1)], -1)
            wrong = self._residuals(pose.expand(len(drawn), 3), drawn, _SHRINK, paint)
            return torch.cat([x.var(1).sum(1) * x.shape[1] * _SHRINK**2 for x in wrong])  # any tint

        def with_one_more(guesses: Tensor) -> Tensor:
            error = errors(torch.cat([found.expand(len(guesses), -1, -1), guesses[:, None]], 1))
            # A second copy behind an object would always mend a little of the first one's error.
            apart = (guesses[:, 2:] - found[:, 2]).abs() * found[:, 1].exp() > _APART
            return error.where(self.is_inside(places(guesses)) & apart.all(1), torch.inf)

        # What helps alone is all that can help beside others, so the wide search is made once.
        alone, least = with_one_more(grid), errors(found[None])
        hopes = grid[alone.argsort()[: 8 * _BEST]]
        while len(hopes) and len(found) < _MOST_FOUND:
            best = search(hopes, with_one_more, [0, 0.1, 0.01], 4, self.rng)[:1]
            if (error := with_one_more(best)) > least - _LEAST_GAIN:
                break
            found, least = torch.cat([found, best]), error
        facing = F.normalize(pose[:2] - places(found), dim=-1)
        seen = state.new_objects(found[:, 0], 0 * found[:, 0], places(found), facing)
        objects = torch.cat([seen, self._out_of_sight(pose)])[: self.dynamics.config["slots"]]
        objects[:, ID] = torch.arange(len(objects))
        return F.pad(objects, (0, 0, 0, self.dynamics.config["slots"] - len(objects)))

    def _nearest_start(self, pose: Tensor) -> Games:
        starts = self.starts
        turn = (direction(starts.angle) - direction(pose[2])).norm(dim=1)
        row = ((starts.place - pose[:2]).norm(dim=1) + 100 * turn).argmin()
        return Games(*(x[row, None] for x in starts))

    def _out_of_sight(self, pose: Tensor) -> Tensor:
        objects = self._nearest_start(pose).objects[0]
        ahead, left = seen_along(objects[:, PLACE] - pose[:2], direction(pose[2])).unbind(1)
        return objects[(objects[:, KIND] > 0) & (left.abs() * 2 * FOCAL_X > ahead)]

    def _usual_tiles(self) -> Tensor:
        """[kinds]: the look that each has most often in the recorded states, or else any."""
        kinds, drawn = self.starts.objects[..., KIND], self.sketcher.scene(self.starts).objects
        tiles = self.sketcher.looks[:, 0].amax(-1).float()
        for kind in kinds.unique().long().tolist():
            tiles[kind] = drawn[..., 3][kinds == kind].cpu().mode().values
        return tiles

    def _usual_paint(self, pose: Tensor) -> Tensor:
        """[H, W, 4], so that the weapon is not taken for an object."""
        latents, autoencoder = self.starts.latents, self.artist.autoencoder
        sketched = self._nearest_start(pose).latents[:, 1]
        usual = (latents[:, 0] - latents[:, 1]).sort(0).values[len(latents) // 2]
        both = torch.stack([sketched + usual, sketched], 1)
        return from_cells(decoder.paint(autoencoder.decoder(_SHRINK), both))[0]

    def _residuals(
        self, poses: Tensor, objects: Tensor, shrink: int, paint: Tensor | None = None
    ) -> Iterator[Tensor]:
        """Some sketches at a time, less the frame [N, pixels, 3]."""
        stride = 2 if shrink > _SHRINK else 1  # a far monster could fall between two columns
        screen = self.artist.screen._replace(stride=stride, shrink=shrink // stride)
        pixels = self.frame[:, :: screen.stride, :: screen.stride].permute(0, 3, 1, 2) / 255
        target = F.avg_pool2d(pixels, screen.shrink).permute(0, 2, 3, 1)
        eye = self.sketcher.heights[:1].expand(len(poses), 1)
        cameras = torch.cat([poses[:, :2], eye, poses[:, 2:]], 1)

        def residual(camera: Tensor, own: Tensor) -> Tensor:
            drawn = self.sketcher.draw(Scene(camera, own), screen)
            return ((drawn if paint is None else painted(paint, drawn)) - target).flatten(1, 2)

        return map(residual, cameras.split(_AT_ONCE), objects.split(_AT_ONCE))
