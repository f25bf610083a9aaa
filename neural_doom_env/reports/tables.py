"""An evaluation's result as tables of text, for the terminal and for the report alike."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np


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
    """By the result's key. Results from earlier releases lack some."""
    headers = {
        "psnr": [f"next frame, {result.get('split')} episodes", "PSNR", "pooled", "over objects"],
        "events": ["event", "predicted per 100 steps", "true", "average precision"],
        "chances": ["info's chances", "expected", "happened", "misplaced"],
        "surprise": ["steps, by surprise", "its mean", "chances' squared error per 100 steps"],
        "reward": ["learned reward", "correlation", "predicted per step", "true"],
        "samplers": ["around objects", "spread between seeds", "edge sharpness"],
        "wear": ["drawn from its own past", "fine detail", "LPIPS-VGG"],
        "route": ["along a route to the exit", "exits", "deaths", "kills", "episode length"],
        "hud": ["HUD agrees with info", "ammo", "health", "both", "frames", "different readings"],
    }
    tables = {
        key: _table(header, ([name, *values.values()] for name, values in result[key].items()))
        for key, header in headers.items()
        if result.get(key)
    }
    if rollouts := result.get("rollouts"):
        tables["rollouts"] = _rollouts(rollouts)
    if walls := result.get("walls"):
        row = [f"{walls['walks']} of {walls['steps']} steps", walls["crossed"]]
        tables["walls"] = _table(["random walks", "walls crossed"], [row])
    measures = ("episode_return", "kills", "length", "kills_without_a_shot")
    tables["mechanics"] = _table(
        ["player: neural / real", "return", "kills", "episode length", "kills without a shot"],
        (
            [
                name,
                *(
                    " / ".join(cell(games[g][m], False) for g in ("neural", "real"))
                    for m in measures
                ),
            ]
            for name, games in result["mechanics"].items()
        ),
    )
    if trial := result.get("trial"):
        count = len(trial["scripts"]["length"])
        tables["scripts"] = _table(
            [
                f"{count} random scripts",
                "median error",
                "its noise",
                "beyond noise",
                "scripts over 10% beyond",
            ],
            ([name, *(f"{x:.0%}" for x in row.values())] for name, row in trial["summary"].items()),
        )
    if trial and trial["seeing"]:
        tables["seeing"] = _table(
            ["seeing player", "return, neural", "real", "error", "its noise"],
            (
                [name, x["neural"], x["real"], f"{x['error']:.0%}", f"{x['noise']:.0%}"]
                for name, x in trial["seeing"].items()
            ),
        )
    return tables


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
