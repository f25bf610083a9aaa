"""An evaluation as one HTML page, with its curves, film strips and video."""

from pathlib import Path
from typing import Any

import numpy as np

from neural_doom_env.reports.pages import data_url, write_page
from neural_doom_env.reports.pictures import chart
from neural_doom_env.reports.tables import fidelity_tables, verdict_tables

_LABELS = {"psnr": "PSNR, dB", "lpips": "LPIPS"}


def write_report(folder: Path, title: str, result: dict[str, Any]) -> None:
    """`folder` already holds any strips and video."""
    if "rollouts" in result:
        _plot(folder, result)
    media = {
        path.name: data_url(path) for kind in ("png", "mp4") for path in folder.glob(f"*.{kind}")
    }
    tables = verdict_tables(result) | fidelity_tables(result)
    write_page(
        folder / "report.html",
        "report.html",
        title=title,
        result=result,
        tables=tables,
        media=media,
    )


def _plot(folder: Path, result: dict[str, Any]) -> None:
    guesses = result["rollouts"]["guesses"]
    metrics = [metric for metric in _LABELS if metric in guesses["autoregressive"]]
    with chart(folder / "curves.png", len(metrics)) as panels:
        for axes, metric in zip(panels, metrics, strict=True):
            for name, curves in guesses.items():
                if name.endswith("_alone"):
                    continue
                steps = 1 + np.arange(len(curves[metric]))
                style = ":" if name.startswith("copy") else "-"
                axes.plot(steps, curves[metric], style, label=name.replace("_", " "))
            axes.set(xlabel="step", ylabel=_LABELS[metric])
    with chart(folder / "calibration.png") as (axes,):
        axes.plot([0, 1], [0, 1], ":", color="grey")
        for name, bins in result["calibration"].items():
            axes.plot(bins["forecast"], bins["happened"], "o-", label=name)
        axes.set(xlabel="forecast chance", ylabel="share that happened")
