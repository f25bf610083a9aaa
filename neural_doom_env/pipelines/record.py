"""Train the collecting agent in ViZDoom, and record all that it plays."""

import dataclasses
import re
import shlex
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, Literal

import gymnasium as gym
import msgspec
import numpy as np

from neural_doom_env.agents import paper_collector
from neural_doom_env.agents.collector import Habits, Loops, collecting_envs, play
from neural_doom_env.agents.explorer import Exploring
from neural_doom_env.agents.human_reward import HumanLikeReward
from neural_doom_env.agents.learning import learn
from neural_doom_env.agents.policy_file import load_policy, save_policy
from neural_doom_env.agents.ppo import SCREEN_SIZE, make_ppo
from neural_doom_env.agents.shaping import with_health_bonus
from neural_doom_env.data.recorder import Recorder
from neural_doom_env.data.recording import (
    Recording,
    create_recording,
    episode_paths,
    new_episode_paths,
)
from neural_doom_env.envs.other import describe_env
from neural_doom_env.envs.real import RealDoomEnv
from neural_doom_env.errors import UserError, check_choice, check_count, check_seed
from neural_doom_env.evaluation.seeker import seeker
from neural_doom_env.game.config_file import Game, find_game
from neural_doom_env.game.engine import read_map, wad_hashes
from neural_doom_env.game.maps.scripted import whole_map
from neural_doom_env.game.wad import own_level
from neural_doom_env.pipelines.games import MOST_STEPS
from neural_doom_env.pipelines.replay import replay
from neural_doom_env.scenario import DEFAULT_SCENARIO, Scenario
from neural_doom_env.support.hardware import pick_device
from neural_doom_env.support.limits import MOST_ENGINES
from neural_doom_env.support.runs import claim
from neural_doom_env.support.storage import sha256
from neural_doom_env.worlds.finding import any_world, game_of
from neural_doom_env.worlds.mapped.layout import lay_out

_UNTRAINED = ("random", "scripted", "blind")
_REWARD_SCALE = 0.002  # brings the paper's reward to the size that `make_ppo` was tuned for
_MOST_STEPS = 1050  # of an episode, which is held in memory until it ends

_MOST_ACTIONS = 128
_NOT_CARRIED = r"(VELOCITY|CAMERA)_\w+|POSITION_Z|PITCH|ROLL|VIEW_HEIGHT"


@dataclasses.dataclass(frozen=True)
class RecordSettings:
    """Train a PPO agent in ViZDoom, and record all that it plays."""

    out: Path = Path("runs/recording")
    """The recording's folder. The same command resumes it."""
    scenario: str = DEFAULT_SCENARIO
    """One of ours or of ViZDoom's by name, or the path of your own .cfg file."""
    learn_steps: int = 120_000
    """Steps for which the agent learns."""
    play_steps: int = 280_000
    """Steps that the trained agent then plays; `ppo` with 3% to 100% of sticky random actions."""
    start_policy: Path | None = None
    """A saved policy to start from, in place of a new one."""
    envs: int | None = None
    """Games at once: 16, or 8 for the paper's agent, or 4 with --env."""
    seed: int = 0
    """Fixes every random choice."""
    device: str = "auto"
    """`auto`, which is CUDA if there is one, or any torch device."""
    policy: Literal["ppo", "paper", "random", "scripted", "blind"] = "ppo"
    """`ppo` learns quickly on a CPU, and `paper` is GameNGen's agent. `scripted` sees where objects
    are, and has `ppo`'s bad habits. `blind` repeats a new loop of keys in each episode, and so
    goes where no good player does. These two and `random` only play, for both counts of steps."""
    resolution: Literal["160x120", "320x240"] = "160x120"
    """Of the recorded frames."""
    wad: Path | None = None
    """Your own Doom, such as DOOM.WAD, to play by the rules of --scenario freedoom_e1m1."""
    map: str | None = None
    """Another level, such as E1M2 or MAP01."""
    checkpoint: str | None = None
    """Record more of this world's game, whatever --scenario and --resolution say."""
    replay: Path | None = None
    """An earlier release's recording to copy, with the map and its objects added by replay."""
    arena: Path | None = None
    """The scenario's WAD, for a config that leaves its doom_scenario_path to a program."""
    max_buttons_pressed: int | None = None
    """An action may hold this many buttons, as in ViZDoom's own env, in place of one."""
    env: str | None = None
    """In place of Doom: any Gymnasium id with RGB frames and discrete actions."""

    def __post_init__(self) -> None:
        check_choice("--policy", self.policy, ("ppo", "paper", *_UNTRAINED))
        check_choice("--resolution", self.resolution, ("160x120", "320x240"))
        check_count("--envs", self.games, most=MOST_ENGINES)
        check_seed(self.seed)
        check_count("--learn-steps", self.learn_steps, least=0)
        check_count("--play-steps", self.play_steps, least=0 if self.learn_steps else 1)
        if self.checkpoint and self.map:
            raise UserError("--checkpoint records its world's own level, so it takes no --map")
        if self.checkpoint and (self.arena or self.max_buttons_pressed):
            raise UserError("--checkpoint fixes the game: no --arena or --max-buttons-pressed")
        dooms = (
            "scenario",
            "resolution",
            "wad",
            "map",
            "checkpoint",
            "arena",
            "max_buttons_pressed",
        )
        if self.env and (given := [x for x in dooms if getattr(self, x) != _defaults()[x]]):
            raise UserError(f"--env takes no --{given[0].replace('_', '-')}")
        if self.start_policy and self.policy in _UNTRAINED:
            raise UserError(f"--policy {self.policy} has no use for --start-policy")
        kept = {name: getattr(self, name) for name in ("out", "wad", "device", "replay")}
        if self.replay and vars(self) != {**_defaults(), **kept}:
            raise UserError("--replay plays what was recorded, so it takes only --out and --wad")

    @property
    def games(self) -> int:
        usual = paper_collector.GAMES if self.policy == "paper" else 4 if self.env else 16
        return usual if self.envs is None else self.envs

    def resolved_game(self) -> Game:
        if self.env:
            return Game(describe_env(self.env))
        if self.checkpoint:
            return game_of(any_world(None, self.checkpoint))._replace(wad=self.wad)
        scenario, wad, arena = find_game(self.scenario, self.arena)
        if self.arena and not arena:
            raise UserError(f"--arena is for a config, and {self.scenario} is none")
        if self.max_buttons_pressed is not None:
            check_count("--max-buttons-pressed", self.max_buttons_pressed)
        scenario = scenario.pressing(self.max_buttons_pressed)
        instead = "or learn it with `neural-doom train --scenario`"
        if len(scenario.actions) > _MOST_ACTIONS:
            raise UserError(
                f"a recording has at most {_MOST_ACTIONS} actions: press fewer buttons, {instead}"
            )
        if others := [x for x in scenario.variables if re.fullmatch(_NOT_CARRIED, x)]:
            raise UserError(
                "a recording carries whole numbers, and the player's x, y and angle: take "
                f"{', '.join(others)} out of available_game_variables, {instead}"
            )
        if self.wad or self.map:
            if not scenario.is_level:
                raise UserError("--wad and --map need a level's rules: --scenario freedoom_e1m1")
            scenario = own_level(scenario, self.wad, self.map)
        width, height = map(int, self.resolution.split("x"))
        scenario = msgspec.structs.replace(scenario, height=height, width=width)
        return Game(scenario, self.wad or wad, arena)

    def command(self) -> str:
        """The command as provenance, which names no folder of the user's."""
        rare: tuple[str, ...] = ("start_policy", "policy", "resolution", "wad", "map", "checkpoint")
        rare += ("arena", "max_buttons_pressed")
        flags = "".join(
            f" --{name.replace('_', '-')} {shlex.quote(Path(str(value)).name)}"
            for name in rare
            if (value := getattr(self, name)) != getattr(RecordSettings, name)
        )
        game = ["--env", self.env] if self.env else ["--scenario", Path(self.scenario).name]
        return (
            f"neural-doom record {shlex.join(game)} "
            f"--learn-steps {self.learn_steps} --play-steps {self.play_steps} "
            f"--envs {self.games} --seed {self.seed}{flags}"
        )


def _defaults() -> dict[str, Any]:
    return {field.name: field.default for field in dataclasses.fields(RecordSettings)}


def record(settings: RecordSettings) -> dict[str, Any]:
    if settings.replay:
        replay(settings.replay, settings.out, settings.wad)
    else:
        _collect(settings)
    recording = Recording([settings.out])
    return {
        "recording": str(settings.out),
        "episodes": len(recording.episodes),
        "steps": recording.steps,
    }


def _collect(settings: RecordSettings) -> None:
    game, out = settings.resolved_game(), settings.out
    scenario = game.scenario
    if not scenario.is_doom and settings.policy in ("paper", "scripted"):
        raise UserError(f"--policy {settings.policy} plays only Doom")
    # A mistake must not claim the folder.
    device, wads = pick_device(settings.device), wad_hashes(*game)
    identity: dict[str, Any] = {"command line": settings.command()}
    lines = read_map(*game)
    policy = settings.start_policy
    if policy:
        with closing(
            collecting_envs(lambda _: _agents_env(settings, game, iter(()), ()), 1)
        ) as trial_envs:
            load_policy(_learner(settings, trial_envs, 0, device), policy)
    inputs = {"config": scenario, "WAD": wads, "start policy": policy and sha256(policy)}
    with claim(out, "record", identity, inputs):
        create_recording(out, scenario, wads, settings.command(), game.arena, lines)
        first, paths = new_episode_paths(out)

        def make_env(index: int) -> gym.Env:
            return _agents_env(settings, game, paths, (settings.seed, first, index))

        with closing(collecting_envs(make_env, settings.games)) as venv:
            # No engine seed may come twice, in a resumed run or in a run with the next seed:
            # equal episodes could fall on both sides of the split.
            seed = int(np.random.SeedSequence((settings.seed, first)).generate_state(1)[0]) // 2
            if settings.policy in _UNTRAINED:
                venv.seed(seed)
                venv.action_space.seed(seed)
                player = seeker(scenario) if _seeks(settings, scenario) else None
                play(player, venv, _steps(out), settings.learn_steps + settings.play_steps)
            else:
                model = _learner(settings, venv, seed, device)
                if policy:
                    load_policy(model, policy)
                learn(model, settings.learn_steps, out / "collector.pt", "Learning")
                save_policy(model, out / "policy.safetensors")
                venv.env_method("stop_episode")
                venv.env_method("stop_learning")
                play(
                    lambda seen, _: model.predict(seen)[0],
                    venv,
                    _steps(out),
                    model.num_timesteps + settings.play_steps,
                )


def _seeks(settings: RecordSettings, scenario: Scenario) -> bool:
    return settings.policy == "scripted" and not scenario.is_level


def _real(settings: RecordSettings, game: Game) -> RealDoomEnv:
    paper = settings.policy == "paper"
    size = paper_collector.SCREEN_SIZE if paper else SCREEN_SIZE
    return RealDoomEnv(
        obs_type="state" if _seeks(settings, game.scenario) else "screen",
        screen_size=None if settings.policy in ("scripted", "blind") else size,
        max_episode_steps=_MOST_STEPS if game.scenario.is_doom else MOST_STEPS,
        labels=True,
        automap=paper,
        **game._asdict(),
    )


def _learner(settings: RecordSettings, venv: Any, seed: int, device: Any) -> Any:
    if settings.policy == "paper":
        return paper_collector.make_paper_ppo(venv, seed, device=device)
    return make_ppo(with_health_bonus(venv), seed, device=device)


def _agents_env(
    settings: RecordSettings,
    game: Game,
    paths: Iterator[Path],
    seed: tuple[int, ...],
) -> gym.Env:
    scenario, recorder = game.scenario, Recorder(_real(settings, game), lambda: next(paths))
    if settings.policy == "random":
        recorder.policy = "random"
        return recorder
    if settings.policy == "blind":
        return Loops(recorder, scenario, seed)
    if settings.policy == "paper":
        return paper_collector.PaperAgent(HumanLikeReward(recorder), seed)
    if settings.policy == "scripted":
        habits = Habits(recorder, scenario, seed, mirrors=False)
        habits.stop_learning("scripted")
        if not scenario.is_level:
            return habits
        return Exploring(habits, lay_out(whole_map(scenario, game.arena, game.wad)[1]), seed)
    # A level's own reward is too rare to lead anyone out of the first room.
    env = HumanLikeReward(recorder, _REWARD_SCALE) if scenario.is_level else recorder
    return Habits(env, scenario, seed)


def _steps(folder: Path) -> int:
    return Recording([folder]).steps if episode_paths(folder) else 0
