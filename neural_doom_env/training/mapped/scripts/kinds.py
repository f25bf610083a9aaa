"""The kinds that a script adds, and those that it changes.

No script is read, so a new kind goes by its looks: it begins as the base's kind whose sketch is
nearest to its real frames.
"""

import warnings
from collections.abc import Sequence

import numpy as np

from neural_doom_env.data.telemetry import POSE, SEEN, Telemetry
from neural_doom_env.errors import UserError
from neural_doom_env.kernels.drawing.fields import COLOURS, FLICKERS, OF_OBJECTS, SHADES
from neural_doom_env.kernels.fields import KIND, KINDS, LIVELY, OBJECT, PLAYER
from neural_doom_env.objects import MONSTER, SCENERY, group_of
from neural_doom_env.training.mapped.episode import Episode, commonest
from neural_doom_env.training.mapped.measure import ends_of, gains_of
from neural_doom_env.training.mapped.scripts.recording import Watched
from neural_doom_env.worlds.mapped.art import dress
from neural_doom_env.worlds.mapped.artist import Artist, sketch
from neural_doom_env.worlds.mapped.layout import lay_out
from neural_doom_env.worlds.mapped.rules import Rules
from neural_doom_env.worlds.mapped.scripts.files import Changes, NewKind
from neural_doom_env.worlds.mapped.state import Maps, one_game, rows_of
from neural_doom_env.worlds.mapped.step import Base

_SIGHTINGS, _CLEAREST = 24, 500  # of a kind, those nearest to so many pixels are compared
_STRAY, _TIE = 100, 1  # levels: for a pixel off its outline, and on average over all of them
_SOME = 3  # cases, before a recording overrules the base
_DEAD = "Dead"


def unknown_kinds(base: Base, episodes: Sequence[Telemetry]) -> dict[str, str]:
    """Each one's category, by its name. Corpses come last."""
    kinds = dict(kind for x in episodes for kind in x.header.kinds)
    names = sorted(set(kinds) - set(base.vocabulary.kinds), key=lambda x: (x.startswith(_DEAD), x))
    return {name: kinds[name] for name in names}


def number_kinds(
    base: Base, episodes: Sequence[Telemetry], likes: dict[str, tuple[int, int]]
) -> dict[str, NewKind]:
    """Each takes its like's number if that is free, and else a free one that is as lively."""
    names, kinds = base.vocabulary.kinds, base.rules[0].kinds
    taken = {names.index(name) for x in episodes for name, _ in x.header.kinds if name in names}
    new = dict[str, NewKind]()
    for name in unknown_kinds(base, episodes):
        living = new[x].like if (x := name.removeprefix(_DEAD)) in new else None
        like, looks = (
            likes[name] if living is None else [int(kinds[living, KIND.remains]) or living] * 2
        )
        group = kinds[like, KIND.group]
        alike = [x for x in range(1, LIVELY) if kinds[x, KIND.group] == group in (MONSTER, SCENERY)]
        others = alike if like < LIVELY and alike else range(len(names), KINDS)
        if not (free := [x for x in (like, *others) if x not in taken]):
            raise UserError(f"the scenario has too many kinds: there is no room for {name}")
        new[name] = NewKind(free[0], like, looks)
        taken.add(free[0])
    return new


class Matcher:
    """For a new kind, the base's kinds that look most like it: of its group, and of all."""

    def __init__(self, base: Base, artist: Artist, map_name: str, films: Sequence[Watched]) -> None:
        self._rules, self._count = base.rules[0], len(base.vocabulary.kinds)
        self._art, self._shows = artist.pictures.art, artist.shows._replace(buffers=True)
        layout = lay_out(level := films[0][0].header.level)
        tables = layout.lines, layout.lists, *dress(level, map_name, artist.names)
        self._maps, self._films = Maps(*(x[None] for x in tables)), films
        self._game = one_game(layout, self._rules, np.zeros((1, len(OBJECT)), np.float32), 0)

    def __call__(self, name: str, category: str) -> tuple[int, int]:
        sightings = [
            (np.count_nonzero(view.labels == x.label), own, step, view, x)
            for own, views in self._films
            for step, view in enumerate(views)
            for x in view.sprites
            if x.name == name and _rows(own, step, x.id).size
        ]
        sightings = sorted(sightings, key=lambda x: abs(x[0] - _CLEAREST))[:_SIGHTINGS]
        if not sightings and group_of(category, speed=1) == SCENERY:
            warnings.warn(f"No frame shows a {name}, so it is taken to be invisible.", stacklevel=2)
            unseen = 1 + int(self._art.poses[1 : self._count].max((1, 2, 3)).argmin())
            return unseen, unseen
        if not sightings:
            raise UserError(f"no frame of the recording shows a {name}: give it more --real-steps")
        games = rows_of(self._game, np.zeros(len(sightings), int))
        for player, [thing], (_, own, step, _, sprite) in zip(
            *games[1:5:3], sightings, strict=True
        ):
            row = _rows(own, step, sprite.id)[0]
            player[: PLAYER.vx], thing[: OBJECT.slope] = own.poses[step, : POSE.vx], row[: SEEN.vx]
            player[PLAYER.angle] *= np.pi / 180
            thing[OBJECT.angle] *= np.pi / 180
        real = np.array([view.frame for *_, view, _ in sightings], np.float32)
        outlines = np.array([view.labels == x.label for *_, view, x in sightings])
        is_plain = np.array([view.labels for *_, view, _ in sightings]) < OF_OBJECTS

        def error(kind: int) -> float:
            games.objects[:, 0, OBJECT.kind], vigour = kind, np.zeros(len(real), np.float32)
            sheets = sketch(self._art, self._rules, self._maps, games, self._shows, vigour)[0]
            shades, colours = np.divmod(sheets.pixels.swapaxes(1, 2) % FLICKERS, COLOURS)
            errors = abs(self._art.shades[shades.clip(max=SHADES - 1), colours] - real).mean(-1)
            strays = (sheets.owners.swapaxes(1, 2) == OF_OBJECTS) != outlines
            return float((errors + _STRAY * strays)[is_plain | outlines].sum() / outlines.sum())

        errors = np.array([np.inf, *map(error, range(1, self._count))])
        is_alike = self._rules.kinds[: self._count, KIND.group] == group_of(category, speed=1)
        like = int(np.where(is_alike, errors, np.inf).argmin())
        return like, like if errors[like] < errors.min() + _TIE else int(errors.argmin())


def _rows(played: Telemetry, step: int, number: int) -> np.ndarray:
    """That of the object with this id, or none. The engine labels some that are no objects."""
    rows = played.objects[step]
    return rows[(rows[:, SEEN.id] == number) & (rows[:, SEEN.kind] > 0)]


def measure_changes(rules: Rules, episodes: list[Episode]) -> Changes:
    """What each kind's end leaves and brings, where the recording clearly differs from the base."""
    ends, remains = ends_of(episodes), rules.kinds[:, KIND.remains].copy()
    gains = gains_of(ends, rules.kinds) if len(ends) else rules.gains
    changes = np.zeros_like(gains)
    for kind in np.unique(ends[:, 0]).astype(int):
        if len(own := ends[ends[:, 0] == kind]) >= _SOME:
            remains[kind] = commonest(own[:, 1], 1)[0]
        alone = own[own[:, 3] > 0]
        born, (old, new) = alone[:, 2].astype(int), np.split(alone[:, 4:], 2, 1)
        ours, bases = (
            (np.minimum(old + x[kind, born], np.maximum(old, x[kind, 2])) == new).sum(0)
            for x in (gains, rules.gains)
        )
        changes[kind] = (gains - rules.gains)[kind] * (ours - bases >= max(_SOME, len(alone) / 5))
    return Changes(remains, changes)
