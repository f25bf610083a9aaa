"""Train the collecting agent in ViZDoom, and record all that it plays."""

import dataclasses
import itertools
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from neural_doom_env.agents.collector import Habits, collecting_envs, play
from neural_doom_env.agents.learning import learn
from neural_doom_env.agents.policy_file import load_policy, read_policy, save_policy
from neural_doom_env.agents.ppo import SCREEN_SIZE, make_ppo
from neural_doom_env.data.recorder import Recorder
from neural_doom_env.data.recording import Recording, create_recording, episode_path, episode_paths
from neural_doom_env.envs.engine import wad_hashes
from neural_doom_env.envs.real import RealDoomEnv
from neural_doom_env.errors import check_count
from neural_doom_env.hardware import pick_device
from neural_doom_env.runs import claim
from neural_doom_env.scenario import DEFAULT_SCENARIO, get_scenario


@dataclasses.dataclass(frozen=True)
class RecordSettings:
    """Train a PPO agent in ViZDoom, and record all that it plays."""

    out: Path = Path("runs/recording")
    """The recording's folder. The same command resumes it."""
    scenario: str = DEFAULT_SCENARIO
    learn_steps: int = 120_000
    """Steps for which the agent learns."""
    play_steps: int = 280_000
    """Steps that the trained agent then plays, with 3% to 100% of sticky random actions."""
    start_policy: Path | None = None
    """A saved policy to start from, in place of a new one."""
    envs: int = 16
    seed: int = 0
    device: str = "auto"

    def __post_init__(self) -> None:
        check_count("--envs", self.envs)
        check_count("--seed", self.seed, least=0)
        check_count("--learn-steps", self.learn_steps, least=0)
        check_count("--play-steps", self.play_steps, least=0 if self.learn_steps else 1)

    def command(self) -> str:
        """The command as provenance, which names no folder of the user's."""
        start = f" --start-policy {self.start_policy.name}" if self.start_policy else ""
        return (
            f"neural-doom record --scenario {self.scenario} --learn-steps {self.learn_steps} "
            f"--play-steps {self.play_steps} --envs {self.envs} --seed {self.seed}{start}"
        )


def record(settings: RecordSettings) -> dict[str, Any]:
    scenario, out = get_scenario(settings.scenario), settings.out
    device = pick_device(settings.device)
    if settings.start_policy:
        read_policy(settings.start_policy)  # a mistake must not claim the folder
    with claim(out, "record", {"command line": settings.command()}):
        create_recording(out, scenario, wad_hashes(scenario), settings.command())
        first = max((int(path.stem) + 1 for path in episode_paths(out)), default=0)
        numbers = itertools.count(first)

        def make_env(index: int) -> gym.Env:
            env = RealDoomEnv(
                scenario.name, obs_type="screen", screen_size=SCREEN_SIZE, labels=True
            )
            recorder = Recorder(env, lambda: episode_path(out, next(numbers)))
            return Habits(recorder, scenario, seed=(settings.seed, first, index))

        with closing(collecting_envs(make_env, settings.envs)) as venv:
            # No engine seed may come twice, in a resumed run or in a run with the next seed:
            # equal episodes could fall on both sides of the split.
            seed = int(np.random.SeedSequence((settings.seed, first)).generate_state(1)[0]) // 2
            model = make_ppo(venv, seed, device=device)
            if settings.start_policy:
                load_policy(model, settings.start_policy)
            learn(model, settings.learn_steps, out / "collector.pt", "Learning")
            save_policy(model, out / "policy.safetensors")
            venv.env_method("stop_episode")

            done = Recording([out]).steps if episode_paths(out) else 0
            play(model, venv, done, model.num_timesteps + settings.play_steps)
    recording = Recording([out])
    return {"recording": str(out), "episodes": len(recording.episodes), "steps": recording.steps}
