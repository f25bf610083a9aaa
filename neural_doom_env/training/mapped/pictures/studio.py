"""Each kind's poses, photographed from all sides; and which pose it has in each situation.

After each step of a short fight the game is frozen, and the camera walks round whatever has a pose
that is new. The fight is then replayed in the world, whose own clocks say what the situation was.
"""

import dataclasses
from collections import Counter
from contextlib import closing

import numpy as np

from neural_doom_env.data import telemetry
from neural_doom_env.game.config_file import Game
from neural_doom_env.game.engine import Actor, Engine
from neural_doom_env.game.maps.records import Sector
from neural_doom_env.game.maps.things import TYPES, new_thing
from neural_doom_env.kernels.drawing.camera import TALL
from neural_doom_env.kernels.drawing.fields import CLEAR, GAIT, GLOW, LAST, SIDES, SITUATIONS
from neural_doom_env.kernels.drawing.objects import situation_of
from neural_doom_env.kernels.fields import BUTTON, BUTTONS, KIND, KINDS, OBJECT, PLAYER, TICS
from neural_doom_env.objects import MISSILE, MONSTER, group_of
from neural_doom_env.training.mapped.pictures.booth import (
    Album,
    Palette,
    camera,
    room,
    with_backdrops,
)
from neural_doom_env.training.mapped.pictures.retelling import Retelling
from neural_doom_env.worlds.mapped.step import Base

Situation = tuple[int, int, int, int]

_FOCAL, _HORIZON = 400, 300  # in pixels
_LEFT, _TOP, _BELOW = 96, 144, 48  # of a photograph, from its object's feet
_LIGHT, _NEAR, _FAR = 216, 176, 640  # in that light, only what is near is fully lit
_PROFILE = 2  # the side that tells poses apart: a monster's own missile does not hide it
_TAKES = 3  # of each pose, for the one with the least in the way
_ALIKE = 0.08  # two outlines of one pose differ by less than this share
_FIGHT_STEPS, _STILL_STEPS = 80, 8
_RANGES = (50, 200, 600)
_BEARING = 187  # of the player. On a point of the compass, an aim would look like a walk
_LAUNCHERS = ("RocketLauncher", "PlasmaRifle")


@dataclasses.dataclass(eq=False)
class Pose:
    sides: list[np.ndarray]  # colours' numbers [2 * _LEFT, _TOP + _BELOW]
    brightness: list[tuple[float, float]]  # from near and from far, in each take

    @property
    def glow(self) -> int:
        """What is no darker from afar shines by itself. What is black on black only darkens."""
        near, far = np.mean(self.brightness, 0)
        return GLOW.shadow if near < 4 else GLOW.bright if far > 0.92 * near else GLOW.lit


class Sitting:
    """A player for `telemetry.record`, which takes photographs between its steps."""

    def __init__(self, engine: Engine, palette: Palette, poses: dict[str, list[Pose]]) -> None:
        self._engine, self._palette, self._poses = engine, palette, poses
        self.seen = list[dict[int, Pose]]()  # in each step, by id

    def play(
        self, kind: str, number: int, steps: int, weapon: str = "Pistol"
    ) -> telemetry.Telemetry:
        self._rng, self._range, self._steps = (
            np.random.default_rng(number),
            _RANGES[number % 3],
            steps,
        )
        self._orders = {0: f"god; give {weapon}; use {weapon}"}
        self._orders[steps - 16] = "kill monsters"  # those that a pistol is too weak for
        things = [new_thing("Player", -_NEAR, 0, 0), new_thing(kind, 0, 0, 0)]  # asleep at first
        level = room(Sector("ALLBLACK", "ALLBLACK", 0, 128, _LIGHT), 3000, things)
        return telemetry.record(
            self._engine, level, number, self, steps, name=with_backdrops("BOOTH", level)
        )

    def __call__(self, _: telemetry.Sight) -> int:
        step = len(self.seen)
        if step in self._orders:
            self._engine.command(self._orders[step])
        self._toggle_time(fires=False)
        view = self._engine.view()
        assert view
        actors = [x for x in view.actors if group_of(x.category, speed=1)]
        self.seen.append(
            {x.id: pose for x in actors if (pose := self._pose_of(x, len(actors) == 1))}
        )
        if not any(group_of(x.category, x.speed) == MISSILE for x in actors):  # or it would miss
            self._subjects = actors[:1]
        for subject in self._subjects:
            self._stand(subject, _BEARING, self._range)
        self._toggle_time(
            self._steps > _STILL_STEPS and step >= 8 and step % 4 == 0 and self._rng.random() < 0.7
        )
        return 0

    def _toggle_time(self, fires: bool) -> None:
        """The engine starts and stops its objects only at every fourth tic."""
        keys = np.zeros(len(BUTTONS))
        if wait := -self._engine.tic % TICS:
            self._engine.press(keys.tolist(), wait)
        if fires:  # so that the shot comes when they can feel it
            self._engine.press(keys.tolist(), 1)
            keys[BUTTON.ATTACK] = 1
            self._engine.press(keys.tolist(), TICS - 1)
        self._engine.command("freeze")

    def _stand(self, actor: Actor, bearing: float, distance: float) -> None:
        place = complex(actor.x, actor.y) + distance * np.exp(1j * np.radians(bearing))
        keys = np.zeros(len(BUTTONS))
        self._engine.command(f"warp {place.real:.0f} {place.imag:.0f}")
        keys[BUTTON.TURN_LEFT_RIGHT_DELTA] = (
            self._engine.variables(("ANGLE",))[0] - bearing
        ) % 360 - 180
        self._engine.press(keys.tolist(), 1)

    def _photo(self, actor: Actor, side: int, distance: float = _NEAR) -> np.ndarray:
        self._stand(actor, actor.angle + 360 * side / SIDES, distance)
        x, y, z, angle = self._engine.variables(
            ("POSITION_X", "POSITION_Y", "CAMERA_POSITION_Z", "ANGLE")
        )
        view, place = (
            self._engine.view(),
            complex(actor.x - x, actor.y - y) / np.exp(1j * np.radians(angle)),
        )
        assert view and view.labels is not None
        is_there = abs(place - distance) < 9  # something may be in the camera's place
        label = next((x.label for x in view.sprites if x.id == actor.id and is_there), -1)
        scale = _FOCAL / max(place.real, 1)
        columns = _FOCAL + (np.arange(-_LEFT, _LEFT) + 0.5 - place.imag) * scale
        rows = _HORIZON - 0.5 + (np.arange(-_TOP, _BELOW) + 0.5 + z - actor.z) * scale * TALL
        at = (
            rows.astype(int).clip(0, 2 * _HORIZON - 1),
            columns.astype(int).clip(0, 2 * _FOCAL - 1)[:, None],
        )
        return np.where(
            view.labels[at] == label, self._palette.numbers(view.frame[at]), np.uint8(CLEAR)
        )

    def _pose_of(self, actor: Actor, is_alone: bool) -> Pose | None:
        profile, known = self._photo(actor, _PROFILE), self._poses.setdefault(actor.name, [])
        if not (outline := profile != CLEAR).any():
            return None
        errors = [(outline != (x.sides[_PROFILE] != CLEAR)).sum() / outline.sum() for x in known]
        if min(errors, default=1) > _ALIKE:
            known.append(Pose([np.full_like(profile, CLEAR)] * SIDES, []))
        pose = known[np.argmin([*errors, _ALIKE])]
        if (takes := len(pose.brightness)) < _TAKES:
            for side in range(0 if takes and is_alone else SIDES):
                photos = pose.sides[side], self._photo(actor, side)
                pose.sides[side] = min(photos, key=lambda x: (x == CLEAR).sum())
            far, colours = self._photo(actor, _PROFILE, _FAR + 17 * takes), self._palette.colours
            far = far if (far != CLEAR).any() else profile
            pose.brightness.append(
                (colours[profile[outline]].mean(), colours[far[far != CLEAR]].mean())
            )
        return pose


def subjects(base: Base) -> list[str]:
    return [x for x in base.vocabulary.kinds if x in TYPES]


def sit_for(
    base: Base, game: Game, colours: np.ndarray, kinds: list[str], fights: int = 6
) -> list[tuple[Situation, Pose]]:
    """Each time that one of them, or anything that came of it, was seen."""
    palette, poses, sittings = Palette(colours), dict[str, list[Pose]](), []
    with closing(camera(game, 2 * _FOCAL, labels=True)) as engine:
        for kind in kinds:
            traits = base.rules[0].kinds[base.vocabulary.kinds.index(kind)]
            plans = [(kind, 1, _STILL_STEPS, "Pistol")]
            if traits[KIND.group] == MONSTER or (traits[KIND.fragile] and traits[KIND.radius]):
                plans = [
                    (kind, number, _FIGHT_STEPS, "Pistol") for number in range(fights)
                ] or plans
            plans += [("Column", 2, _FIGHT_STEPS, kind)] * (kind in _LAUNCHERS)
            for plan in plans:
                sittings.append((own := Sitting(engine, palette, poses), own.play(*plan)))
    known = set(base.vocabulary.kinds)
    if not (sittings := [x for x in sittings if {y for y, _ in x[1].header.kinds} <= known]):
        return []
    seen, retelling = [], Retelling(base, [x for _, x in sittings])
    for step, games in retelling:
        for number, objects, player in zip(
            retelling.order, games.objects, games.player, strict=False
        ):
            for own in objects:
                situation = situation_of(own, player[PLAYER.now])
                if situation[0] and (
                    pose := sittings[number][0].seen[step].get(int(own[OBJECT.id]))
                ):
                    seen.append((situation, pose))
    return seen


def tabulate(seen: list[tuple[Situation, Pose]], album: Album) -> tuple[np.ndarray, np.ndarray]:
    """The art's `poses` and `looks`. A situation has its commonest pose."""
    counts, table = Counter(seen).most_common(), np.zeros((KINDS, *SITUATIONS), np.int32)
    commonest = dict(reversed([x for x, _ in counts]))
    numbers = {pose: n for n, pose in enumerate(dict.fromkeys(commonest.values()), 1)}
    for situation, pose in commonest.items():
        table[situation] = numbers[pose]
    for own in table:
        _fill_gaps(own[: LAST.burst])
    return table, np.array([[0] * SIDES, *(_pictures(pose, album) for pose in numbers)], np.int32)


def _fill_gaps(poses: np.ndarray) -> None:
    """One kind's, in place. A gait goes on, any other pose lasts, and the rest is as is usual."""
    for age in range(1, poses.shape[-1]):
        for walks, ago in enumerate((1 + 3 * (age >= GAIT), 4 * (age >= 8))):  # past any flinch
            own = poses[:, walks]
            own[:, age] += own[:, age - ago] * (own[:, age] == 0)
    gait = max(poses[:, 1], key=lambda x: len(set(x)))
    poses[:, 1] = np.where(poses[:, 1], poses[:, 1], gait)
    for own in (*poses[:, 0], *poses[:, 1]):
        own[own == 0] = np.bincount(own[own > 0], minlength=1).argmax()
    poses[poses == 0] = poses[LAST.born, 0, -1] or poses.max()


def _pictures(pose: Pose, album: Album) -> list[int]:
    """Most kinds look the same from all sides, and then the fullest photograph serves for all."""
    best = min(pose.sides, key=lambda x: (x == CLEAR).sum())
    is_round = np.median([(x != best).sum() for x in pose.sides]) < 0.4 * (best != CLEAR).sum()
    numbers = []
    for side in pose.sides:
        is_hidden = (side != CLEAR).sum() < 0.4 * (best != CLEAR).sum()
        columns, rows = np.nonzero((own := best if is_round or is_hidden else side) != CLEAR)
        cropped = own[columns.min() : columns.max() + 1, rows.min() : rows.max() + 1]
        numbers.append(album.add(cropped, _LEFT - columns.min(), _TOP - rows.min(), pose.glow))
    return numbers
