"""Score any agent in a world and in real Doom."""

import os
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import torch

from neural_doom_env.agents import guests
from neural_doom_env.agents.policy_file import find_policy
from neural_doom_env.errors import UserError, check_count, check_seed
from neural_doom_env.evaluation.episodes import Estimate, Score
from neural_doom_env.manifest import Location, checkpoint_of
from neural_doom_env.pipelines.players import score_players
from neural_doom_env.worlds.finding import any_world


class Comparison(msgspec.Struct, frozen=True):
    dream: Estimate  # of an episode's return
    real: Estimate
    world_hash: str
    scores: dict[str, Score]  # by "neural" and "real": also kills, lengths and every return
    view: dict[str, Any]  # what the agent was shown: `obs_type`, any `screen_size`, `frame_stack`

    def __repr__(self) -> str:
        return f"Comparison(dream={self.dream}, real={self.real}, view={self.view})"


def compare(
    agent: Any,
    scenario: str | None = None,
    episodes: int = 50,
    seed: int = 0,
    obs_type: str | None = None,
    *,
    screen_size: tuple[int, int] | None = None,
    checkpoint: Location | None = None,
    kind: str | None = None,
    maps: Sequence[int | str] | None = None,
    doom_skill: int | None = None,
    deterministic: bool = False,
    device: str = "auto",
    **sampling: Any,
) -> Comparison:
    """Play `episodes` whole episodes in each game. `sampling` goes to the neural env.

    `agent` is "shipped", one of our policy files, an SB3 model, policy or zip, or a function from
    a batch of observations to actions. Only a function needs `obs_type` and `screen_size`. A zip
    holds pickles, so loading one runs its code.
    """
    check_count("episodes", episodes)
    check_seed(seed)
    checkpoint = checkpoint_of(scenario, checkpoint, kind)
    folder, manifest = world = any_world(scenario, checkpoint)
    asked = {"obs_type": obs_type, "screen_size": screen_size and tuple(screen_size)}
    view = {name: value for name, value in asked.items() if value}
    with torch.random.fork_rng():
        if isinstance(agent, str | os.PathLike):
            path = find_policy(str(agent), folder)
            guest: Any = guests.from_file(path, world, device, deterministic)
        else:
            guest = guests.from_model(agent, world, deterministic)
        if guest and not view.items() <= guest.view.items():
            raise UserError(f"the agent was trained with {guest.view}, and not with {view}")
        if not guest and not callable(agent):
            raise UserError(f"agent must be a file, an SB3 model or a function, not {agent!r}")

        def player(seen: Any, steps: np.ndarray) -> np.ndarray:
            return guest.player(seen, steps) if guest else agent(seen)

        shared = (guest.view if guest else view) | {"scenario": scenario, "checkpoint": checkpoint}
        shared |= {"maps": maps, "doom_skill": doom_skill}
        arguments = {"neural": shared | sampling | {"device": device}, "real": shared}
        scores = score_players({"agent": player}, arguments, episodes, seed)["agent"]
    dream, real = (scores[game].episode_return for game in ("neural", "real"))
    seen = guest.seen if guest else {"obs_type": "dict"} | view | {"frame_stack": 1}
    return Comparison(dream, real, manifest.world_hash, scores, seen)
