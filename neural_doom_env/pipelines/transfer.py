"""The main job: train PPO inside the world, then score it in real Doom."""

import dataclasses
import math
import os
import warnings
from pathlib import Path
from typing import Any, Literal

import gymnasium as gym
import torch
from torch import distributed

from neural_doom_env.agents.guests import Guest, from_file
from neural_doom_env.agents.learning import CurvePoint
from neural_doom_env.agents.policy_file import find_policy, is_zip
from neural_doom_env.agents.ppo import PEAK_RATE, SETTINGS
from neural_doom_env.envs.map_choice import parse_maps
from neural_doom_env.errors import UserError, check_choice, check_count, check_seed
from neural_doom_env.evaluation.episodes import Score
from neural_doom_env.evaluation.guide import teachers
from neural_doom_env.evaluation.players import random_player, scripted_players
from neural_doom_env.evaluation.transfer_result import (
    AGENT_NAMES,
    FORMAT_VERSION,
    Agent,
    TransferResult,
    plot_curves,
)
from neural_doom_env.ids import IDS
from neural_doom_env.pipelines.films import film_agent, film_pairs
from neural_doom_env.pipelines.games import world_inputs
from neural_doom_env.pipelines.players import (
    SEEING,
    distil_policy,
    score_players,
    scoring_seed,
    teach_policy,
    train_on_device,
    train_policy,
    training_seed,
)
from neural_doom_env.pipelines.recipes import recipe_of
from neural_doom_env.scenario import Scenario
from neural_doom_env.support.hardware import describe, may_use_cuda, pick_device
from neural_doom_env.support.limits import MOST_ENGINES, MOST_ENVS
from neural_doom_env.support.runs import claim
from neural_doom_env.support.storage import read_json, sha256, write_bytes, write_json
from neural_doom_env.worlds.finding import (
    World,
    any_world,
    check_writable,
    game_of,
    note_scores,
)

_POLICY = "policy.safetensors"
_REFERENCES = ("no-op", "spin and shoot")


@dataclasses.dataclass(frozen=True)
class TransferSettings:
    """Train PPO inside the world, then score it in real Doom."""

    scenario: str | None = None
    """A name that `neural-doom info` lists, or a ViZDoom config."""
    checkpoint: str | None = None
    """A world's folder, or hf://user/repo, in place of a shipped world."""
    out: Path = Path("runs/transfer")
    """The run's folder. The same command resumes it, and can add seeds or the baseline."""
    steps: int | None = None
    """PPO's training steps, rounded up to a whole rollout. By default the scenario's recipe says,
    as it does for the price and the rate: 120,000 in defend_the_center, which take 3 minutes."""
    baseline: bool = False
    """Also train the same PPO in real Doom."""
    seed: int = 0
    """The first seed."""
    seeds: int = 1
    """How many seeds to run."""
    episodes: int = 50
    """Scoring episodes for each player in each game."""
    envs: int = 32
    """Games in PPO's batch."""
    denoising_steps: int | None = None
    """In place of the world's own number."""
    frame_temperature: float | None = None
    """Scales the noise that a frame is drawn from."""
    event_temperature: float | None = None
    """Scales the randomness of what happens. Anything but 1 changes its rates."""
    start: Literal["episode", "recorded"] = "episode"
    """Where training episodes in the world begin. Scoring always plays whole episodes."""
    max_episode_steps: int | None = None
    """Shortens training episodes in the world."""
    save_scores: bool = False
    """Also keep the headline figures in the world's manifest."""
    device: str = "auto"
    """`auto`, which is CUDA if there is one, or any torch device."""
    agent: str | None = None
    """`shipped`, `best`, a policy's file, or any Stable-Baselines3 .zip: score it in place of
    training one. A zip holds pickles, so this runs the file's code."""
    fine_tune: int | None = None
    """Also train the dream-trained agent on, for this many steps of real Doom."""
    paired: bool = False
    """Also film both games from the same real start, with the same actions."""
    bullet_price: float | None = None
    """What a bullet costs the learner in both games, in kills. No score includes it."""
    constant_rate: bool = False
    """Keep PPO's learning rate at 4e-4."""
    falling_rate: bool = False
    """Let it fall from 8e-4 to almost 0."""
    maps: str | None = None
    """To train on: generated ones as in 0:1000, or a WAD's as in MAP01,MAP02."""
    test_maps: str | None = None
    """To score on, in the same way. By default they are the --maps."""
    learner: Literal["ppo", "device", "distilled", "imitation"] | None = None
    """`ppo`, as in most recipes, is Stable-Baselines3's.
    `device` is the same without leaving the device, and under
    torchrun each process has its own games. `distilled` trains a teacher on states for 12 times
    --steps, or 5 in a level, and then a pupil with memory. `imitation` copies a scripted player
    through a level."""

    def __post_init__(self) -> None:
        for name in (*["steps"] * (self.steps is not None), "seeds", "episodes", "envs"):
            check_count(f"--{name}", getattr(self, name))
        check_seed(self.seed)
        check_choice("--learner", self.learner, (None, "ppo", "device", "distilled", "imitation"))
        if self.fine_tune is not None:
            check_count("--fine-tune", self.fine_tune)
        check_count(
            "--envs", self.envs, most=MOST_ENGINES if self.baseline or self.fine_tune else MOST_ENVS
        )
        if self.constant_rate and self.falling_rate:
            raise UserError("give --constant-rate or --falling-rate, not both")
        if not 0 <= (self.bullet_price or 0) < math.inf:
            raise UserError(f"--bullet-price must be 0 or more, not {self.bullet_price}")
        if self.fine_tune and self.learner == "distilled":
            raise UserError("--fine-tune is plain PPO, which cannot go on from --learner distilled")
        if self.agent and (self.start != "episode" or self.max_episode_steps):
            raise UserError("--start and --max-episode-steps are for training, which --agent skips")

    def both_games(self, view: dict[str, Any] = SEEING) -> dict[str, dict[str, Any]]:
        return {game: self.env_arguments(game) | {"screen_size": None} | view for game in IDS}

    def env_arguments(self, game: str, training: bool = False) -> dict[str, Any]:
        names = ["scenario", "checkpoint"]
        if game == "neural":
            names += ["device", "denoising_steps", "frame_temperature", "event_temperature"]
            names += ["start", "max_episode_steps"] if training else []
        maps = self.maps if training else self.test_maps or self.maps
        chosen = {"maps": parse_maps(maps)} if maps else {}
        return SEEING | {name: getattr(self, name) for name in names} | chosen

    def for_world(self, world: World) -> "TransferSettings":
        """With the scenario's published recipe, wherever no flag says otherwise."""
        recipe, price = recipe_of(world), self.bullet_price
        return dataclasses.replace(
            self,
            steps=self.steps or recipe.steps,
            learner=self.learner or recipe.learner,
            bullet_price=recipe.bullet_price if price is None else price,
            constant_rate=self.constant_rate or not (recipe.rate_falls or self.falling_rate),
        )


def transfer(settings: TransferSettings) -> Any:
    """-> a TransferResult; or None in all of torchrun's processes but the first."""
    if is_shared := int(os.environ.get("WORLD_SIZE", 1)) > 1:
        if settings.learner != "device" or settings.agent:
            raise UserError("under torchrun, transfer needs --learner device, and no --agent")
        if may_use_cuda(settings.device):
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    folder, manifest = world = any_world(settings.scenario, settings.checkpoint)
    settings = settings.for_world(world)
    given = find_policy(settings.agent, folder) if settings.agent else None
    for game in IDS:  # a mistake must not claim the folder
        games = settings.envs if game == "neural" else 1
        gym.make_vec(IDS[game], games, **settings.env_arguments(game, training=True)).close()
    if settings.test_maps:
        gym.make_vec(IDS["neural"], **settings.env_arguments("neural")).close()
    if settings.save_scores:
        check_writable(world)
    if settings.learner == "imitation" and settings.maps:
        raise UserError("--learner imitation is for one level, and takes no --maps")
    if settings.learner == "imitation":
        teachers(game_of(world))
    if settings.learner == "distilled":
        manifest.check_mapped("--learner distilled")
    guest = from_file(given, world, settings.device) if given else None
    if (
        given
        and guest
        and settings.fine_tune
        and (is_zip(given) or guest.view != SEEING or guest.stack > 1)
    ):
        raise UserError('--fine-tune takes one of our own policies, with obs_type="screen"')
    if guest:
        gym.make_vec(IDS["neural"], **settings.both_games(guest.view)["neural"]).close()
    fixed = (
        "steps",
        "episodes",
        "envs",
        "seed",
        "denoising_steps",
        "frame_temperature",
        "event_temperature",
        "start",
        "max_episode_steps",
        "maps",
        "test_maps",
    )
    identity = {name: getattr(settings, name) for name in fixed} | {"ppo": SETTINGS}
    identity |= {"agent": given and sha256(given)[:16], "fine_tune": settings.fine_tune}
    identity |= {  # None where off, as in a run from before these flags
        "bullet_price": settings.bullet_price or None,
        "falling_rate": None if settings.constant_rate else PEAK_RATE,
        "learner": None if settings.learner == "ppo" else settings.learner,
    }
    kinds = ["neural", *["real"] * settings.baseline, *["both"] * bool(settings.fine_tune)]
    described = {"world": manifest.world_hash, **identity}
    if is_shared and os.environ["RANK"] != "0":
        return _share_training(settings, kinds)
    with claim(settings.out, "transfer", described, world_inputs(folder, manifest)):
        if is_shared:
            _share_training(settings, kinds)
        agents = [
            _agent(settings, world, kind, seed, given)
            for seed in range(settings.seed, settings.seed + settings.seeds)
            for kind in kinds
        ]
        result = TransferResult(
            format_version=FORMAT_VERSION,
            world_hash=manifest.world_hash,
            hardware=describe(pick_device(settings.device)),
            settings=identity,
            references=_references(settings, manifest.scenario),
            agents=agents,
        )
        write_json(settings.out / "result.json", result)
        plot_curves(result, settings.out / "curve.png")
        first = _folder(settings, "neural", settings.seed) / _POLICY
        _film(settings, guest or from_file(first, world, settings.device))
    if result.dream_is_too_kind():
        warnings.warn(
            "The agent scores far more in the world than in real Doom, so it has probably found a "
            "mistake there. See it with --paired, and mend it with `neural-doom improve`.",
            stacklevel=2,
        )
    if settings.save_scores:
        note_scores(world, "transfer", result.summary())
    return result


def _folder(settings: TransferSettings, kind: str, seed: int) -> Path:
    return settings.out / f"{AGENT_NAMES[kind]}-{seed}"


def _agent(
    settings: TransferSettings, world: World, kind: str, seed: int, given: Path | None
) -> Agent:
    folder = _folder(settings, kind, seed)
    policy = folder / _POLICY
    if (folder / "agent.json").exists():
        return read_json(folder / "agent.json", Agent, FORMAT_VERSION)
    if kind == "neural" and given:
        folder.mkdir(exist_ok=True)
        if not is_zip(given):
            write_bytes(policy, given.read_bytes())
        policy, curve = given, []
    else:
        curve = _train(settings, kind, seed)
    guest = from_file(policy, world, settings.device)
    games = settings.both_games(guest.view)
    scores = score_players({"agent": guest.player}, games, settings.episodes, seed)["agent"]
    agent = Agent(FORMAT_VERSION, kind, seed, guest.steps, scores, list(curve), guest.seen)
    write_json(folder / "agent.json", agent)
    (folder / "state.pt").unlink(missing_ok=True)
    return agent


def _train(settings: TransferSettings, kind: str, seed: int) -> list[CurvePoint]:
    game, start = "neural" if kind == "neural" else "real", None
    learner, steps = settings.learner, settings.steps or 0
    if kind == "both":
        learner, steps = "ppo", settings.fine_tune or 0
        start = _folder(settings, "neural", seed) / _POLICY
    arguments, folder = settings.env_arguments(game, training=True), _folder(settings, kind, seed)
    shared = (game, arguments, settings.envs, steps, training_seed(seed), folder, settings.device)
    price, rate_falls = settings.bullet_price or 0, not settings.constant_rate
    if learner == "imitation":
        return teach_policy(*shared)
    if learner == "distilled":
        return distil_policy(*shared, price)
    if learner == "device":
        return train_on_device(*shared, price, rate_falls)
    return train_policy(*shared, start, price, rate_falls)


def _share_training(settings: TransferSettings, kinds: list[str]) -> None:
    """Under torchrun, all train every agent together. The first process then finds them done."""
    device = pick_device(settings.device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    distributed.barrier()  # the first has claimed the folder
    for seed in range(settings.seed, settings.seed + settings.seeds):
        for kind in kinds:
            if kind != "both" and not (_folder(settings, kind, seed) / "agent.json").exists():
                _train(settings, kind, seed)
    distributed.destroy_process_group()


def _references(settings: TransferSettings, scenario: Scenario) -> dict[str, dict[str, Score]]:
    scripted = scripted_players(scenario)
    players = {"random": random_player(scenario, settings.seed)}
    players |= {name: scripted[name] for name in _REFERENCES if name in scripted}
    return score_players(players, settings.both_games(), settings.episodes, settings.seed)


def _film(settings: TransferSettings, guest: Guest) -> None:
    games, seed = settings.both_games(guest.view), scoring_seed(settings.seed)
    film_agent(guest.player, games, seed, settings.out / "agent.mp4")
    if settings.paired:
        film_pairs(guest.player, games, seed, settings.out)
