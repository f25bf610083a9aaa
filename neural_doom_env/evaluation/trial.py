"""Is a world fit to train in? Players who were never tuned for should fare as in real Doom."""

import math
from typing import Any

import numpy as np

from neural_doom_env.evaluation.episodes import Estimate, Score

Scores = dict[str, dict[str, Score]]  # by player, then by game

MEDIAN_ERROR, LARGE_ERROR, LARGE_SHARE = 0.05, 0.1, 0.1
_MOST_NOISE = 0.25  # with more, a wrong world would pass too


def gap(neural: Estimate, real: Estimate) -> dict[str, float]:
    """Errors are shares of the real mean, or of 1 where that is less."""
    scale, margins = max(abs(real.mean), 1), (neural.margin, real.margin)
    error = abs(neural.mean - real.mean) / scale
    noise = 1.0 if None in margins else math.hypot(*(x or 0 for x in margins)) / scale
    return {
        "neural": neural.mean,
        "real": real.mean,
        "error": error,
        "noise": noise,
        "beyond_noise": max(error - noise, 0),
    }


def try_world(blind: Scores, seeing: Scores, is_doom: bool = True) -> dict[str, Any]:
    """Blind players are compared by length and by kills or pickups; seeing ones by return."""
    kills = any(score.kills.mean for games in blind.values() for score in games.values())
    gain = "kills" if kills else "pickups" if is_doom else "episode_return"
    scripts = {measure: _gaps(blind, measure) for measure in ("length", gain)}
    summary = {measure: _summary(list(gaps.values())) for measure, gaps in scripts.items()}
    returns = _gaps(seeing, "episode_return")
    fit, verdict = _verdict(scripts, summary, returns)
    verdict = (
        verdict
        if is_doom
        else verdict.replace("real Doom", "the real game").replace("scripted", "random")
    )
    return {
        "fit": fit,
        "verdict": verdict,
        "summary": summary,
        "scripts": scripts,
        "seeing": returns,
    }


def _gaps(scores: Scores, measure: str) -> dict[str, dict[str, float]]:
    return {
        name: gap(*(getattr(games[game], measure) for game in ("neural", "real")))
        for name, games in scores.items()
    }


def _summary(gaps: list[dict[str, float]]) -> dict[str, float]:
    medians = {
        key: float(np.median([x[key] for x in gaps])) for key in ("error", "noise", "beyond_noise")
    }
    return medians | {"far_off": float(np.mean([x["beyond_noise"] > LARGE_ERROR for x in gaps]))}


def _verdict(
    scripts: dict[str, Any], summary: dict[str, Any], returns: dict[str, Any]
) -> tuple[bool | None, str]:
    faults = []
    for measure, figures in summary.items():
        if figures["beyond_noise"] > MEDIAN_ERROR or figures["far_off"] > LARGE_SHARE:
            faults.append(
                f"Blind players' {measure}: {_worst(scripts[measure])}. "
                "Record more such play, with `record --policy scripted`, and train again."
            )
    if any(each["beyond_noise"] > LARGE_ERROR for each in returns.values()):
        faults.append(
            f"Seeing players' return: {_worst(returns)}. Record that player's kind of game, with "
            "`record --start-policy` or `--policy scripted`, and train again."
        )
    if faults:
        return False, " ".join(["This world is not fit to train in.", *faults])
    if summary["length"]["noise"] > _MOST_NOISE:
        return None, "There were too few episodes to tell whether this world is fit to train in."
    alone = "" if returns else " Only blind players tried it, since it comes with no agent."
    return True, f"This world is fit to train in, as far as these players can tell.{alone}"


def _worst(gaps: dict[str, dict[str, float]]) -> str:
    name = max(gaps, key=lambda name: gaps[name]["beyond_noise"])
    return (
        f'"{name}" gets {gaps[name]["neural"]:.1f} here and {gaps[name]["real"]:.1f} in real Doom'
    )
