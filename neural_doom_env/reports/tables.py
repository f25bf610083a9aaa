"""An evaluation's result as tables of text, for the terminal and for the report alike."""

import math
from collections.abc import Iterable, Sequence
from textwrap import shorten
from typing import Any, NamedTuple

import numpy as np

_MOST_SINGLES, _LONGEST_NAME = 6, 22


class Table(NamedTuple):
    header: Sequence[str]
    rows: list[list[str]]


def cell(value: Any, margin: bool = True) -> str:
    if isinstance(value, dict):  # an Estimate, read back from JSON
        spread = f" ± {value['margin']:.2f}" if margin and value["margin"] else ""
        return cell(value["mean"]) + spread
    if isinstance(value, float):
        return f"{value:.2f}"
    return "" if value is None else str(value)


def fidelity_tables(result: dict[str, Any]) -> dict[str, Table]:
    """By the result's key, for those that it has."""
    headers = {
        "psnr": [f"next frame, {result.get('split')} episodes", "PSNR", "pooled", "over objects"],
        "events": ["event", "predicted per 100 steps", "true", "average precision"],
        "chances": ["info's chances", "expected", "happened", "misplaced"],
        "surprise": ["steps, by surprise", "its mean", "chances' squared error per 100 steps"],
        "reward": ["learned reward", "correlation", "predicted per step", "true"],
        "samplers": ["around objects", "spread between seeds", "edge sharpness"],
        "wear": ["drawn from its own past", "fine detail"],
        "hud": ["HUD agrees with info", "ammo", "health", "both", "frames", "different readings"],
    }
    tables = {
        key: _table(header, ([name, *values.values()] for name, values in result[key].items()))
        for key, header in headers.items()
        if result.get(key)
    }
    if rollouts := result.get("rollouts"):
        tables["rollouts"] = _rollouts(rollouts)
    if mechanics := result.get("mechanics"):
        tables["mechanics"] = _mechanics(mechanics)
    return tables


def verdict_tables(result: dict[str, Any]) -> dict[str, Table]:
    """Of single scripts and kinds of object, only the first few that fail."""
    checks, outcomes = result["verdict"]["checks"], {True: "passes", False: "FAILS", None: "unsure"}
    failed = [x for x in checks if not x["must_pass"] and x["passes"] is False][:_MOST_SINGLES]
    rows = [
        [
            shorten(x["subject"], _LONGEST_NAME, placeholder="…"),
            x["measure"],
            *(f"{x[key]:.4g}" for key in ("neural", "real")),
            f"{x['neural'] - x['real']:+.3g} ± "
            f"{math.inf if x['margin'] is None else x['margin']:.2g}",
            f"{x['tolerance']:.3g}",
            outcomes[x["passes"]],
        ]
        for x in checks
        if x["must_pass"] or x in failed
    ]
    header = ["check", "of", "world", "real", "error", "allowed", ""]
    return {"checks": Table(header, rows)} if rows else {}


def _mechanics(mechanics: dict[str, Any]) -> Table:
    measures = ("episode_return", "kills", "length", "kills_without_a_shot")
    return _table(
        ["player: neural / real", "return", "kills", "episode length", "kills without a shot"],
        (
            [name, *(" / ".join(cell(x[m], False) for x in games.values()) for m in measures)]
            for name, games in mechanics.items()
        ),
    )


def _rollouts(rollouts: dict[str, Any]) -> Table:
    """A metric that was skipped has no column."""
    columns = {  # the key in the result, and its decimals
        "PSNR": ("psnr", 2),
        "LPIPS": ("lpips", 3),
        "LPIPS-VGG": ("lpips_vgg", 3),
        "FVD, 16": ("fvd_16", 2),
        "FVD, 32": ("fvd_32", 2),
        "fine detail": ("detail", 2),
        "on objects": ("object_detail", 2),
    }
    guesses = rollouts["guesses"]
    columns = {title: x for title, x in columns.items() if x[0] in guesses["teacher_forced"]}
    rows = [
        [
            name,
            *(f"{np.mean(own[key]):.{n}f}" if key in own else "" for key, n in columns.values()),
            own["psnr"][-1],
        ]
        for name, own in guesses.items()
    ]
    title = f"{rollouts['clips']} clips of {rollouts['steps']} steps"
    return _table([title, *columns, "last PSNR"], rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Table:
    return Table(header, [[name.replace("_", " "), *map(cell, rest)] for name, *rest in rows])
