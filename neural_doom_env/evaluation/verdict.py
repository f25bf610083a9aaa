"""Is a world fit to train in?

Each check is a test of equivalence, with Student's interval for the difference of two means. It is
looked at again whenever its episodes have doubled, and the level of 98% keeps the chance of passing
an error as large as the tolerance under 5%. Each interval allows for one more episode, as far from
the mean as any that was seen, so a few episodes can never make a world fit.

Blind scripts are drawn from the seed, so that no world can be tuned for them, and are pooled. An
object's contrast is how much of its difference from its background is in the drawn frame. If no
player surely scores more than another in the real game, nothing has been tested.
"""

from collections.abc import Iterator
from typing import Literal, get_args

import numpy as np

from neural_doom_env.evaluation.episodes import MEASURES
from neural_doom_env.evaluation.equivalence import Mean, is_within, margin, mean_of
from neural_doom_env.evaluation.visibility import SCENE
from neural_doom_env.ids import IDS
from neural_doom_env.support.storage import Record

Played = dict[str, dict[str, np.ndarray]]  # by player, then by game: [episodes, MEASURES]
Group = Literal["pictures", "seeing", "blind"]
GROUPS = get_args(Group)

BLIND, OBJECTS = "blind scripts", "objects"  # the two pooled subjects

# Shares of the real mean. For return, of the range from the worst player to the best.
TOLERANCES = {"return": 0.1, "length": 0.1, "kills": 0.15, "pickups": 0.15}
LOST_CONTRAST = 0.5

_LEAST_COUNT = 0.1  # kills or pickups in an episode: a share of less could never be measured


class Check(Record, frozen=True):
    group: Group
    subject: str  # a player, a kind of object, or a pool of either
    measure: str
    neural: float
    real: float
    margin: float  # of the error
    tolerance: float
    samples: int  # episodes in the real game, or sightings
    # One script or one kind of object can make a world unfit, but only their pool must pass.
    must_pass: bool

    @property
    def passes(self) -> bool | None:
        return is_within(self.neural - self.real, self.margin, self.tolerance)

    @property
    def excess(self) -> float:
        """Its error, in tolerances."""
        return abs(self.neural - self.real) / max(self.tolerance, 1e-9)

    @property
    def rank(self) -> int:
        """An agent is hurt most by what it cannot see, and then by what befalls players like it."""
        return 2 * GROUPS.index(self.group) + (self.measure != "return")


class Verdict(Record, frozen=True):
    checks: list[Check]
    players_differ: bool  # in the real game's return. If not, they have tested nothing

    @property
    def faults(self) -> list[Check]:
        """The one that matters most comes first."""
        failed = (check for check in self.checks if check.passes is False)
        return sorted(failed, key=lambda check: (check.rank, -check.excess))

    @property
    def fit(self) -> bool | None:
        if self.faults:
            return False
        passed = all(check.passes for check in self.checks if check.must_pass)
        return True if passed and self.players_differ else None

    @property
    def open_checks(self) -> list[Check]:
        """Those for which more episodes could still change the verdict, or the fault it names."""
        undecided = [check for check in self.checks if check.passes is None]
        if faults := self.faults:
            return [x for x in undecided if x.excess > 1 and x.rank < faults[0].rank]
        return [x for x in undecided if x.must_pass or x.excess > 1]


def reach_verdict(blind: Played, seeing: Played, contrast: dict[str, list[float]]) -> Verdict:
    def happens(measure: str) -> bool:
        return any(_column(games, measure).any() for games in (blind | seeing).values())

    counted = [x for x in ("kills", "pickups") if happens(x)][:1]
    scale, players_differ = _range_of_returns(blind, seeing)
    checks = list(_picture_checks(contrast))
    for measure in ("return", "length", *counted):
        checks += _player_checks(blind, seeing, measure, scale)
    return Verdict(checks, players_differ)


def _column(games: dict[str, np.ndarray], measure: str) -> np.ndarray:
    return np.concatenate(list(games.values()))[:, MEASURES.index(measure)]


def _means(players: Played, blind: Played, measure: str) -> tuple[Mean, Mean]:
    """In the world and in the real game. What befell any blind script could befall them too."""
    extremes = np.concatenate([_column(games, measure) for games in (blind | players).values()])
    neural, real = (
        mean_of([games[game][:, MEASURES.index(measure)] for games in players.values()], extremes)
        for game in IDS
    )
    return neural, real


def _range_of_returns(blind: Played, seeing: Played) -> tuple[float, bool]:
    """And whether it is surely above 0. If not, the returns' own size stands in for it."""
    means = [_means({name: x}, {}, "return")[1] for name, x in (blind | seeing).items()]
    worst, best = min(means), max(means)
    reaches = [(x.value, margin(x, Mean(0))) for x in means]
    differ = max(mean - reach for mean, reach in reaches) > min(map(sum, reaches)) + 1e-6
    span = best.value - worst.value
    return span if differ else max(span, abs(worst.value), abs(best.value)), differ


def _player_checks(blind: Played, seeing: Played, measure: str, returns: float) -> Iterator[Check]:
    least = 0.0
    if measure in ("kills", "pickups"):  # for a player who makes next to none
        least = max(_means(blind, blind, measure)[1].value, _LEAST_COUNT)

    def check(group: Group, subject: str, players: Played, must_pass: bool = True) -> Check:
        neural, real = _means(players, blind, measure)
        scale = returns if measure == "return" else max(abs(real.value), least)
        tolerance = TOLERANCES[measure] * scale * (1 if must_pass else 2)
        figures = neural.value, real.value, margin(neural, real), tolerance
        episodes = sum(len(games["real"]) for games in players.values())
        return Check(group, subject, measure, *figures, episodes, must_pass)

    yield from (check("seeing", name, {name: games}) for name, games in seeing.items())
    yield check("blind", BLIND, blind)
    yield from (check("blind", name, {name: games}, False) for name, games in blind.items())


def _picture_checks(contrast: dict[str, list[float]]) -> Iterator[Check]:
    objects = [x for kind, samples in contrast.items() if kind != SCENE for x in samples]
    for subject, samples in (contrast | {OBJECTS: objects}).items():
        if samples:
            mean = mean_of([np.array(samples)], np.array([0, 1]))
            figures = mean.value, 1.0, margin(mean, Mean(1)), LOST_CONTRAST
            must_pass = subject in (SCENE, OBJECTS)
            yield Check("pictures", subject, "contrast", *figures, len(samples), must_pass)
