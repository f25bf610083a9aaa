"""What `neural-doom transfer` finds, as it is stored, and its learning curve."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from neural_doom_env.evaluation.episodes import Estimate, Score, estimate
from neural_doom_env.support.storage import Record, atomic, read_json

FORMAT_VERSION = 1

AGENT_NAMES = {"neural": "dream-trained", "real": "real-trained", "both": "fine-tuned"}

_COLOURS = {"neural": "tab:red", "real": "tab:blue", "both": "tab:green"}
_SMOOTHING = 40  # episodes
_KINDNESS = 0.5  # of the real gain over random play


class Agent(Record, frozen=True):
    """One seed's final policy, playing with sampled actions."""

    format_version: int
    trained_in: str  # a key of AGENT_NAMES
    seed: int
    steps: int
    scores: dict[str, Score]  # by the game that it played
    curve: list[tuple[int, float]]  # the step and return of each training episode
    view: dict[str, Any] | None = None  # what it was shown. Older results have none


class TransferResult(Record, frozen=True):
    format_version: int
    world_hash: str
    hardware: str
    settings: dict[str, Any]
    references: dict[str, dict[str, Score]]  # by player, then by game
    agents: list[Agent]

    def episode_return(self, trained_in: str, game: str) -> Estimate | None:
        """Over seeds, where there are several; otherwise over the one seed's episodes."""
        returns = [a.scores[game].episode_return for a in self.agents if a.trained_in == trained_in]
        if len(returns) < 2:
            return returns[0] if returns else None
        return estimate([each.mean for each in returns])

    def transfer(self) -> float | None:
        """(dream-trained - random) / (real-trained - random), all in real Doom."""
        random = self.references["random"]["real"].episode_return.mean
        dreamer, baseline = (self.episode_return(game, "real") for game in ("neural", "real"))
        if dreamer is None or baseline is None or baseline.mean <= random:
            return None
        return (dreamer.mean - random) / (baseline.mean - random)

    def dream_is_too_kind(self) -> bool:
        """Whether the dream-trained agents' return in the world is far above their real one."""
        scores = [agent.scores for agent in self.agents if agent.trained_in == "neural"]
        dream, real = (
            estimate([x for each in scores for x in each[game].returns])
            for game in ("neural", "real")
        )
        gain = real.mean - self.references["random"]["real"].episode_return.mean
        luck = math.hypot(*(math.inf if x.margin is None else x.margin for x in (dream, real)))
        return bool(dream.mean - real.mean > max(_KINDNESS * gain, luck))

    def summary(self) -> dict[str, Any]:
        """The headline figures, for a manifest."""
        return {
            "world_hash": self.world_hash,
            "hardware": self.hardware,
            "settings": self.settings,
            "transfer": self.transfer(),
            "random_real_return": self.references["random"]["real"].episode_return,
            "agents": [
                {"trained_in": agent.trained_in, "seed": agent.seed}
                | {f"{game}_return": score.episode_return for game, score in agent.scores.items()}
                for agent in self.agents
            ],
        }


def read_result(path: Path) -> TransferResult:
    return read_json(path, TransferResult, FORMAT_VERSION)


def plot_curves(result: TransferResult, path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for agent in result.agents:
        name, colour = AGENT_NAMES[agent.trained_in], _COLOURS[agent.trained_in]
        if agent.curve:
            window = np.ones(min(_SMOOTHING, len(agent.curve)))
            steps, returns = (
                np.convolve(x, window / len(window), "valid") for x in np.array(agent.curve).T
            )
            axes.plot(steps, returns, color=colour, linewidth=1, label=f"{name}, while it learns")
        final = agent.scores["real"].episode_return
        axes.errorbar(
            agent.steps * (1.03 if agent.trained_in == "neural" else 1.06),
            final.mean,
            final.margin,
            fmt="o",
            color=colour,
            label=f"{name}, finally, in real Doom",
        )
    random = result.references["random"]["real"].episode_return.mean
    axes.axhline(random, color="grey", linestyle=":", label="random, in real Doom")
    handles, labels = axes.get_legend_handles_labels()
    once = dict(zip(labels, handles, strict=True))
    figure.legend(once.values(), once.keys(), frameon=False, loc="outside lower center", ncols=2)
    axes.set(xlabel="training steps", ylabel="episode return")
    axes.spines[["top", "right"]].set_visible(False)
    with atomic(path) as partial:
        figure.savefig(partial, dpi=120)
