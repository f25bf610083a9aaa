"""A clip study's secret key, its raters' answer files, and their score."""

import hashlib
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
from scipy import stats

from neural_doom_env.errors import UserError
from neural_doom_env.evaluation.episodes import estimate
from neural_doom_env.support.storage import Record, read_json

FORMAT_VERSION = 1

Side = Literal["left", "right"]
SIDES: tuple[Side, Side] = ("left", "right")


class Pair(Record, frozen=True):
    seconds: float
    real: Side


class Key(Record, frozen=True):
    format_version: int
    study: str  # a hash of its videos
    world_hash: str
    pairs: list[Pair]
    classifier: list[Side]  # the side that a small trained network took for real


class Answers(Record, frozen=True):
    format_version: int
    study: str
    rater: str
    choices: list[Side]  # the side taken for real, in the key's order


def study_id(videos: Sequence[str]) -> str:
    return hashlib.sha256(msgspec.json.encode(videos)).hexdigest()[:16]


def read_answers(paths: Sequence[Path], key: Key) -> list[Answers]:
    found: dict[Path, Answers] = {}
    for path in paths:
        answers = read_json(path, Answers, FORMAT_VERSION)
        if answers.study != key.study:
            raise UserError(f"{path} answers another study than {key.study}")
        if len(answers.choices) != len(key.pairs):
            raise UserError(f"{path} has {len(answers.choices)} answers for {len(key.pairs)} pairs")
        if twin := next((other for other in found if _same_rater(found[other], answers)), None):
            raise UserError(
                f"{path} repeats {twin}: one rater would count twice. Give one file for each name"
            )
        found[path] = answers
    return list(found.values())


def _same_rater(first: Answers, second: Answers) -> bool:
    """By name, whatever its case or spaces. Without one, only equal answers tell."""
    one, other = (
        "".join(unicodedata.normalize("NFKC", x.rater).casefold().split()) for x in (first, second)
    )
    return one == other if one and other else first.choices == second.choices


def score_choices(pairs: list[Pair], choices: list[list[Side]]) -> list[dict[str, Any]]:
    """For each clip length: how often the real clip was picked, with a 95% interval.

    `interval` is Wilson's, and takes answers for independent. Raters differ in skill, so with
    several there is also Student's, `over_raters`.
    """
    right = np.array(choices) == np.array([pair.real for pair in pairs])
    lengths, rows = np.array([pair.seconds for pair in pairs]), []
    for seconds in np.unique(lengths):
        part = right[:, lengths == seconds]
        interval = stats.binomtest(int(part.sum()), part.size).proportion_ci(method="wilson")
        rows.append(
            {
                "seconds": float(seconds),
                "answers": part.size,
                "picked_real": float(part.mean()),
                "interval": [float(interval.low), float(interval.high)],
                "over_raters": estimate(part.mean(1).tolist()),
            }
        )
    return rows
