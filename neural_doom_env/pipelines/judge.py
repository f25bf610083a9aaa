"""Can the world tell good agents from bad? Score policies in both games, and compare ranks."""

import dataclasses
import itertools
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from neural_doom_env.agents.guests import Guest, from_file
from neural_doom_env.agents.policy_file import find_policy
from neural_doom_env.agents.ppo import ROLLOUT_STEPS
from neural_doom_env.errors import UserError, check_count, check_seed
from neural_doom_env.evaluation.episodes import Score
from neural_doom_env.evaluation.players import clumsy
from neural_doom_env.evaluation.seeker import seeker
from neural_doom_env.pipelines.games import world_inputs
from neural_doom_env.pipelines.players import (
    game_arguments,
    score_players,
    train_policy,
    training_seed,
)
from neural_doom_env.reports.pictures import chart
from neural_doom_env.support.hardware import describe, pick_device
from neural_doom_env.support.runs import claim
from neural_doom_env.support.storage import atomic, sha256, write_json
from neural_doom_env.worlds.finding import World, any_world

FORMAT_VERSION = 1

_GAMES = 8  # each snapshot begins new episodes, which must have time to end


@dataclasses.dataclass(frozen=True)
class JudgeSettings:
    """Score policies of many skills in the world and in real Doom, and compare their ranks."""

    scenario: str | None = None
    """A shipped world's name. `neural-doom info` lists them."""
    checkpoint: str | None = None
    """A world's folder, or hf://user/repo, in place of a shipped world."""
    out: Path = Path("runs/judge")
    """The run's folder. The same command resumes it."""
    agents: tuple[Path, ...] = ()
    """Your own policies' files, or Stable-Baselines3 zips, whose pickles run as they load. Without
    any, they are snapshots of PPO learning real Doom."""
    snapshots: int = 12
    """How many, evenly spaced over --steps."""
    steps: int = 120_000
    """Of that PPO."""
    episodes: int = 30
    """For each policy in each game."""
    seed: int = 0
    """Fixes every random choice."""
    device: str = "auto"
    """`auto`, which is CUDA if there is one, or any torch device."""
    ladder: bool = False
    """In place of snapshots, which often tie: the world's own agent and a scripted player, each
    with ever more random actions. --snapshots counts them."""

    def __post_init__(self) -> None:
        check_count("--snapshots", self.snapshots, least=2)
        check_count("--episodes", self.episodes)
        check_seed(self.seed)
        check_count("--steps", self.steps, least=ROLLOUT_STEPS * (self.snapshots - 1) + 1)
        if self.ladder and self.agents:
            raise UserError("--ladder makes its own policies, so it takes no --agents")
        if len(self.agents) == 1:
            raise UserError("--agents needs two or more policies to rank")
        if len({path.resolve() for path in self.agents}) < len(self.agents):
            raise UserError("--agents names a policy twice")


def judge(settings: JudgeSettings) -> dict[str, Any]:
    (folder, manifest), device = any_world(settings.scenario, settings.checkpoint), settings.device
    hardware = describe(pick_device(device))
    arguments = game_arguments(settings.scenario, settings.checkpoint, device=device)
    players = {str(path): from_file(path, (folder, manifest), device) for path in settings.agents}
    players = _ladder(settings, (folder, manifest)) if settings.ladder else players
    identity = {
        name: getattr(settings, name) for name in ("snapshots", "steps", "episodes", "seed")
    } | {"ladder": settings.ladder or None}
    inputs = world_inputs(folder, manifest) | {"agents": list(map(sha256, settings.agents))}
    with claim(settings.out, "judge", identity | {"world": manifest.world_hash}, inputs):
        players = players or {
            path.stem: from_file(path, (folder, manifest), device)
            for path in _snapshots(settings, arguments["real"])
        }
        scores: dict[str, dict[str, Score]] = {}
        for view, alike in itertools.groupby(players.items(), lambda item: item[1].view):
            games = {game: x | {"screen_size": None} | view for game, x in arguments.items()}
            named = {name: guest.player for name, guest in alike}
            scores |= score_players(named, games, settings.episodes, settings.seed)
        dream, real = (
            [s[game].episode_return.mean for s in scores.values()] for game in ("neural", "real")
        )
        varied = np.ptp(dream) and np.ptp(real)
        result = {
            "format_version": FORMAT_VERSION,
            "world_hash": manifest.world_hash,
            "hardware": hardware,
            "settings": identity,
            "rank_correlation": float(stats.spearmanr(dream, real).statistic) if varied else None,
            "scores": scores,
            "views": {name: guest.seen for name, guest in players.items()},
        }
        write_json(settings.out / "result.json", result)
        _plot(list(scores.values()), settings.out / "judge.png")
    return result


def _ladder(settings: JudgeSettings, world: World) -> dict[str, Guest]:
    """The two take turns, from no random actions to nothing else."""
    world[1].check_mapped("--ladder")
    scenario, shares = world[1].scenario, np.linspace(0, 1, settings.snapshots)
    both = {
        "agent": from_file(find_policy("shipped", world[0]), world, settings.device),
        "seeker": Guest(seeker(scenario), {"obs_type": "state"}, 0),
    }
    return {
        f"{name}, {share:.0%} random": guest._replace(
            player=clumsy(guest.player, scenario, share, settings.seed)
        )
        for first, (name, guest) in enumerate(both.items())
        for share in shares[first::2]
    }


def _snapshots(settings: JudgeSettings, arguments: dict[str, Any]) -> list[Path]:
    paths, learner = [], settings.out / "real-trained"
    for number in range(1, settings.snapshots + 1):
        steps = settings.steps * number // settings.snapshots
        paths.append(settings.out / f"after-{steps}.safetensors")
        if not paths[-1].exists():
            seed = training_seed(settings.seed)
            train_policy("real", arguments, _GAMES, steps, seed, learner, settings.device)
            with atomic(paths[-1]) as partial:
                shutil.copyfile(learner / "policy.safetensors", partial)
    return paths


def _plot(scores: list[dict[str, Score]], path: Path) -> None:
    real, dream = ([s[game].episode_return for s in scores] for game in ("real", "neural"))
    with chart(path) as (axes,):
        (x, x_margin), (y, y_margin) = (
            ([e.mean for e in each], [e.margin or 0 for e in each]) for each in (real, dream)
        )
        axes.errorbar(x, y, y_margin, x_margin, "o", color="tab:red", linewidth=1, label="a policy")
        axes.axline((x[0], x[0]), slope=1, color="grey", linestyle=":", label="equal")
        axes.set(xlabel="return in real Doom", ylabel="return in the world")
