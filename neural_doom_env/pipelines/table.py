"""Many runs of `transfer` in one table and one plot."""

import csv
import dataclasses
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import tyro
from scipy import stats

from neural_doom_env.errors import UserError
from neural_doom_env.evaluation.transfer_result import AGENT_NAMES, read_result
from neural_doom_env.reports.pictures import chart
from neural_doom_env.support.runs import is_in_a_run
from neural_doom_env.support.storage import atomic

FORMAT_VERSION = 1
GAMES = {"dream": "neural", "real": "real"}

_RESAMPLES = 2000
_TITLE = "neural-doom table"
_FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")


@dataclasses.dataclass(frozen=True)
class TableSettings:
    """Join runs of `transfer` into one table and plot: the interquartile mean of their seeds'
    returns, with 95% bootstrap intervals."""

    runs: Annotated[tuple[Path, ...], tyro.conf.Positional]
    """Folders that `transfer` wrote."""
    plot: Path = Path("runs/table.png")
    """Where the plot goes."""
    csv: Path | None = None
    """Also write the table to this file."""

    def __post_init__(self) -> None:
        if not self.runs:
            raise UserError("name one or more folders that `transfer` wrote")
        if self.plot.suffix not in (".png", ".pdf", ".svg"):
            raise UserError(f"--plot must end in .png, .pdf or .svg, not {self.plot.name!r}")
        if self.csv and self.csv.resolve() == self.plot.resolve():
            raise UserError("--csv and --plot name the same file")


def table(settings: TableSettings) -> dict[str, Any]:
    rows = [row for run in settings.runs for row in _rows(run)]
    _check_spare("--plot", settings.plot, _TITLE, settings.runs)
    if settings.csv:
        _check_spare("--csv", settings.csv, ",".join(rows[0]), settings.runs)
    for path in filter(None, (settings.plot, settings.csv)):
        path.parent.mkdir(parents=True, exist_ok=True)
    _plot(rows, settings.plot)
    if settings.csv:
        _write_csv(rows, settings.csv)
    return {"format_version": FORMAT_VERSION, "rows": rows}


def _check_spare(flag: str, path: Path, mark: str, runs: tuple[Path, ...]) -> None:
    """Of a run's files, it replaces only what it wrote itself, which has that `mark`."""
    if path.is_dir():
        raise UserError(f"{flag} must be a file, and {path} is a folder")
    if not path.exists() or mark.encode() in path.read_bytes():
        return
    if is_in_a_run(path) or any(path.samefile(x) or path.parent.samefile(x) for x in runs):
        raise UserError(f"{path} belongs to a run: choose another {flag}")


def interquartile_mean(returns: np.ndarray) -> tuple[float, float, float]:
    """Returns [seeds, episodes] -> that of the seeds' means, and its interval's two ends.

    Seeds are resampled, and then each one's episodes, so a single seed has an interval too.
    """
    rng, (seeds, episodes) = np.random.default_rng(0), returns.shape
    chosen = rng.integers(seeds, size=(_RESAMPLES, seeds, 1))
    means = [returns[x, rng.integers(episodes, size=returns.shape)].mean(1) for x in chosen]
    low, high = np.quantile(stats.trim_mean(means, 0.25, axis=1), [0.025, 0.975])
    return float(stats.trim_mean(returns.mean(1), 0.25)), float(low), float(high)


def _rows(run: Path) -> list[dict[str, Any]]:
    try:
        result = read_result(run if run.is_file() else run / "result.json")
    except UserError as error:
        raise UserError(f"{run} is no finished run of `transfer`: {error}") from None
    rows = []
    for kind, name in AGENT_NAMES.items():
        if agents := [agent for agent in result.agents if agent.trained_in == kind]:
            row = {"run": str(run), "world_hash": result.world_hash, "agent": name}
            figures: dict[str, Any] = {"seeds": len(agents), "steps": agents[0].steps}
            for title, game in GAMES.items():
                returns = np.array([agent.scores[game].returns for agent in agents])
                names = (title, f"{title}_low", f"{title}_high")
                figures |= zip(names, interquartile_mean(returns), strict=True)
            rows.append(row | figures)
    return rows


def _plot(rows: list[dict[str, Any]], path: Path) -> None:
    with chart(path, title=_TITLE) as (axes,):
        axes.figure.set_figheight(1.5 + 0.4 * len(rows))
        for title, shift, colour in (("dream", -0.12, "tab:red"), ("real", 0.12, "tab:blue")):
            places = np.arange(len(rows)) + shift
            middle, low, high = ([x[title + end] for x in rows] for end in ("", "_low", "_high"))
            axes.hlines(places, low, high, colour)
            axes.plot(middle, places, "o", color=colour, label=title)
        names = [f"{row['run']}\n{row['agent']}" for row in rows]
        axes.set_yticks(range(len(rows)), names, parse_math=False)
        axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel="return: interquartile mean over seeds")


def _write_csv(rows: list[dict[str, Any]], path: Path) -> None:
    def as_text(value: Any) -> Any:
        """A spreadsheet would take a folder named =A1 for a formula."""
        return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_SIGNS) else value

    with atomic(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(rows[0]), *(map(as_text, x.values()) for x in rows)])
