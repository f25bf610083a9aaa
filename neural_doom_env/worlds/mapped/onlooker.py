"""The pose and the objects that a real frame shows, by a search for the most similar sketch.

First it finds the camera, and then one object after another. What is out of sight is borrowed from
a recorded moment. A map with no script has its objects as it begins.
"""

from collections.abc import Callable

import numpy as np
import torch

from neural_doom_env import objects as shown
from neural_doom_env.kernels.drawing.fields import COLOURS, FLICKERS, HEIGHT, SHADES, WIDTH
from neural_doom_env.kernels.eyes import MOST_BOB
from neural_doom_env.kernels.fields import KIND, LINE, OBJECT, PLAYER
from neural_doom_env.kernels.launchers import put_down_all
from neural_doom_env.worlds.context import History
from neural_doom_env.worlds.mapped.artist import sketch
from neural_doom_env.worlds.mapped.moments import Moments
from neural_doom_env.worlds.mapped.simulator import MapSimulator
from neural_doom_env.worlds.mapped.state import rows_of

_PLACES, _ANGLES, _BEST, _TRIES = 96, 48, 16, 24  # of the camera's search
_COLUMNS, _DEPTHS, _MOST_FOUND = 48, (40, 60, 90, 130, 190, 280, 400, 560, 800), 12
_LEAST_GAIN = 4000  # of squared levels, summed over the frame, for an object to count as there
_APART = 48  # map units, across the line of sight
_WEAPON, _AT_ONCE = np.s_[:, 64:, 64:96], 128


class Onlooker:
    def __init__(self, simulator: MapSimulator, place: int, moments: Moments | None) -> None:
        """The `simulator` has one game, which it draws."""
        assert simulator.batch.artist
        simulator.seed([0])
        simulator.reset(places=[place])
        self._simulator, self._artist, self._moments = simulator, simulator.batch.artist, moments
        self._start, self._rng = rows_of(simulator.games, [0]), np.random.default_rng(0)
        self._first = {name: x[0].numpy().copy() for name, x in simulator.details().items()}

    def completed(self, history: History) -> History:
        """Its last moment alone."""
        self._frame = history.frames[-1, :: history.frames.shape[1] // HEIGHT]
        self._frame = self._frame[:, :: history.frames.shape[2] // WIDTH].astype(np.float32)
        pose = self._camera(history.actions) if history.poses is None else history.poses[-1]
        camera, pose = np.r_[pose, 0][:4], pose[:3]
        has_script = self._moments and self._simulator.batch.own_starts
        rows = self._objects(camera) if has_script else self._first["objects"]
        last = history.frames[-1:], history.actions[:0], history.counters[-1:]
        return History(*last, pose[None], rows[None])

    def _errors(self, poses: np.ndarray, things: np.ndarray, blur: int) -> np.ndarray:
        """Of each [N, (x, y, angle, bob)] with its things [N, K, (kind, x, y)], which face it."""
        (_, rules, maps, _), art = self._simulator.batch.fixed, self._artist.pictures.art
        bodies = np.zeros((len(poses), 1 + things.shape[1], len(OBJECT)), np.float32)
        bodies[:, 0, OBJECT.x : OBJECT.z] = poses[:, :2]
        bodies[:, 1:, [OBJECT.kind, OBJECT.x, OBJECT.y]] = things
        bodies[..., OBJECT.angle] = np.radians(poses[:, 2:3] + 180)
        row, errors = self._start.row[0], []
        ground = maps.lines[row], maps.lists[row], self._start.sectors[0]
        put_down_all(*ground, bodies.reshape(-1, len(OBJECT)))
        for first in range(0, len(bodies), _AT_ONCE):
            own, bobs = bodies[first : first + _AT_ONCE], poses[first : first + _AT_ONCE, 3]
            games = rows_of(self._start._replace(objects=own[:1]), [0] * len(own))
            games.player[:, : PLAYER.vx] = own[:, 0, OBJECT.x : OBJECT.slope] - (0, 0, 0, np.pi)
            games.player[:, PLAYER.eye] = bobs
            told = games._replace(objects=own), self._artist.shows, np.zeros(len(own), np.float32)
            pixels = sketch(art, rules, maps, *told)[0].pixels.swapaxes(1, 2) % FLICKERS
            colours = art.shades.reshape(-1, 3).take(pixels.clip(max=SHADES * COLOURS - 1), 0)
            wrong = torch.from_numpy(colours - self._frame)
            wrong[_WEAPON] = 0
            wrong = torch.nn.functional.avg_pool2d(wrong.permute(0, 3, 1, 2), blur).flatten(2)
            errors.append(wrong.var(2).sum(1) * HEIGHT * WIDTH)  # whatever the tint
        return torch.cat(errors).numpy()

    def _refined(
        self, guesses: np.ndarray, error: Callable[..., np.ndarray], spread: np.ndarray, keep: int
    ) -> np.ndarray:
        """The best of `guesses` [N, D], each then nudged about in ever smaller steps."""
        guesses = guesses[error(guesses).argsort()[:keep]]
        for share in (1, 0.5, 0.25):
            nudges = self._rng.normal(0, share * spread, (len(guesses), _TRIES, len(spread)))
            tries = guesses[:, None] + nudges * (np.arange(_TRIES) > 0)[:, None]
            errors = error(tries.reshape(-1, len(spread))).reshape(len(tries), -1)
            guesses = tries[range(len(tries)), errors.argmin(1)][errors.min(1).argsort()]
        return guesses

    def _camera(self, actions: np.ndarray) -> np.ndarray:
        """It is sought where the actions lead from the start, around the recorded ones, and all
        over the map. A player who cannot walk or turn has hardly done so."""
        simulator, first = self._simulator, self._first["pose"]
        for action in actions.astype(int).tolist():
            simulator.step(torch.tensor([action]))
        known = np.r_[simulator.details()["pose"].numpy(), first[None]]
        known = np.r_[known, self._moments.poses] if self._moments else known
        scenario = simulator.setting.scenario
        buttons = " ".join(button for action in scenario.actions for button in action)
        turns = "TURN" in buttons
        strays = scenario.roams and (turns or "WARD" in buttons)  # from the line of its strafes
        aside = abs(np.sin(np.radians(first[2] + np.array([0, 90]))))
        ends = simulator.batch.fixed.maps.lines[self._start.row[0], :, : LINE.front].reshape(-1, 2)
        anywhere = self._rng.uniform(ends.min(0), ends.max(0), (_PLACES * strays, 2))
        angles = first[2] + np.arange(_ANGLES if turns else 1) * 360 / _ANGLES
        poses = np.r_[known, [(*x, y) for x in np.r_[known[:, :2], anywhere] for y in angles]]
        poses = np.pad(poses, ((0, 0), (0, 1)))
        spread = np.array([48 if scenario.roams else 4] * 2 + [4.0 * turns, MOST_BOB / 2])
        spread[:2] *= 1 if strays or turns else aside
        known = poses[:2]
        for blur, share, keep in ((8, 1, _BEST), (4, 1 / 4, _BEST // 2), (2, 1 / 16, 4)):
            error = lambda x, blur=blur: self._errors(x, np.zeros((len(x), 0, 3)), blur)  # noqa: E731
            poses = self._refined(np.r_[known, poses], error, share * spread, keep)
        return np.r_[poses[0, :2], poses[0, 2] % 360, poses[0, 3]]

    def _objects(self, pose: np.ndarray) -> np.ndarray:
        """Rows as in `info`."""
        assert self._moments
        simulator, ahead, found = (
            self._simulator,
            np.exp(1j * np.radians(pose[2])),
            np.zeros((0, 3)),
        )
        codes = np.array([*map(shown.kind_code, simulator.base.vocabulary.kinds)])
        groups = simulator.rules.kinds[: len(codes), KIND.group]
        is_cast = np.isin(codes, self._moments.objects[..., shown.KIND]) & (groups < shown.SCENERY)
        # A guess is a kind, the logarithm of its depth, and its slope to the left.
        axes = np.flatnonzero(is_cast & (groups > 0)), np.log(_DEPTHS), np.linspace(-1, 1, _COLUMNS)
        grid = np.stack(np.meshgrid(*axes), -1).reshape(-1, 3)

        def things(guesses: np.ndarray) -> np.ndarray:
            places = complex(*pose[:2]) + ahead * np.exp(guesses[..., 1]) * (
                1 + 1j * guesses[..., 2]
            )
            return np.stack([guesses[..., 0], places.real, places.imag], -1)

        def with_one_more(guesses: np.ndarray) -> np.ndarray:
            both = np.concatenate([np.tile(found, (len(guesses), 1, 1)), guesses[:, None]], 1)
            errors = self._errors(np.tile(pose, (len(both), 1)), things(both), 2)
            # A second copy behind an object would always mend a little of the first one's error.
            is_apart = abs(guesses[:, 2:] - found[:, 2]) * np.exp(found[:, 1]) > _APART
            return np.where(is_apart.all(1), errors, np.inf)

        # What helps alone is all that can help beside others, so the wide search is made once.
        least = self._errors(pose[None], things(found[None]), 2)[0]
        hopes = grid[with_one_more(grid).argsort()[: 12 * _BEST]] if len(grid) else grid
        while len(hopes) and len(found) < _MOST_FOUND:
            best = self._refined(hopes, with_one_more, np.array([0, 0.1, 0.015]), 4)[:1]
            if (error := with_one_more(best)[0]) > least - _LEAST_GAIN:
                break
            found, least = np.r_[found, best], error

        kinds, seen = found[:, 0].astype(int), np.zeros((len(found), len(shown.COLUMNS)))
        seen[:, shown.GROUP], seen[:, shown.KIND] = groups[kinds], codes[kinds]
        seen[:, shown.X : shown.Z], seen[:, shown.ANGLE] = things(found)[:, 1:], pose[2] + 180
        rows = self._nearest_moment(pose)
        seen[:, shown.Z] = np.median(rows[:, shown.Z]) if len(rows) else 0
        offsets = (rows[:, shown.X : shown.Z] @ [1, 1j] - complex(*pose[:2])) / ahead
        is_hidden = abs(offsets.imag) > offsets.real
        for code, count in zip(*np.unique(seen[:, shown.KIND], return_counts=True), strict=True):
            alike = rows[:, shown.KIND] == code  # together, no more than that moment had
            is_hidden[np.flatnonzero(alike & is_hidden)[max(alike.sum() - count, 0) :]] = False
        rows = np.r_[seen, rows[is_hidden]][: shown.MOST_DETAILED]
        rows[:, shown.ID] = range(len(rows))
        return rows

    def _nearest_moment(self, pose: np.ndarray) -> np.ndarray:
        assert self._moments
        poses = self._moments.poses
        gaps = np.hypot(*(poses[:, :2] - pose[:2]).T) + abs(
            (poses[:, 2] - pose[2] + 180) % 360 - 180
        )
        rows = self._moments.objects[gaps.argmin()]
        return rows[rows[:, shown.GROUP] > 0]
