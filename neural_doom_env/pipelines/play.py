"""A person plays the world, alone or beside real Doom."""

import contextlib
import dataclasses
import os
import shlex
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from neural_doom_env.data.recorder import Recorder
from neural_doom_env.data.recording import create_recording, episode_paths, new_episode_paths
from neural_doom_env.doom.config_file import Game, find_game, world_game
from neural_doom_env.errors import UserError, check_seed
from neural_doom_env.ids import IDS
from neural_doom_env.manifest import find_world
from neural_doom_env.reports.pictures import caption, filming, grid
from neural_doom_env.reports.window import Window
from neural_doom_env.scenario import LARGE_SCREEN, TICS_PER_SECOND
from neural_doom_env.support.runs import claim

_PANEL_HEIGHT = 480
_PAUSE_SECONDS = 1.5  # on an ending, before the next episode
_WARM_UP_STEPS = 32  # an env gets faster by tracing its step, which would be a hitch in play

Size = tuple[int, int] | None


@dataclasses.dataclass(frozen=True)
class PlaySettings:
    """Play a world. Arrows or W and S move and turn; A and D, or Alt, strafe; Ctrl or F fires;
    Space or E uses; 1 to 9 are another game's actions; R restarts; Esc quits."""

    scenario: str | None = None
    """A shipped world's name. `neural-doom info` lists them."""
    checkpoint: str | None = None
    """A world's folder, or hf://user/repo, in place of a shipped world."""
    compare: bool = False
    """Show real Doom beside it, on the same keys."""
    record: Path | None = None
    """An .mp4 file to record the window to."""
    seed: int = 0
    """Fixes every random choice."""
    denoising_steps: int | None = None
    """In place of the world's own number."""
    device: str = "auto"
    """`auto`, which is CUDA if there is one, or any torch device."""
    agent: str | None = None
    """`shipped`, or a policy's file: watch it play."""
    save_episodes: Path | None = None
    """Play real Doom, and add its episodes to this recording's folder. It needs no world, and
    takes any --scenario that `record` takes."""

    def __post_init__(self) -> None:
        check_seed(self.seed)
        if self.record and (self.record.suffix != ".mp4" or not self.record.parent.is_dir()):
            raise UserError(f"--record must be an .mp4 file in a folder, not {self.record}")
        if self.record and self.record.exists():
            raise UserError(f"{self.record} exists already: choose another --record")

    @property
    def shows_world(self) -> bool:
        return self.compare or not self.save_episodes


class Seat:
    """One game in the window. After its ending it waits for the others."""

    def __init__(self, name: str, env: gym.Env) -> None:
        self.name, self.env = name, env

    def reset(self, seed: int) -> None:
        self.screen, self.info = self.env.reset(seed=seed)
        self.ending, self.total = "", 0.0

    def step(self, action: int) -> None:
        if not self.ending:
            self.screen, reward, died, timed_out, self.info = self.env.step(action)
            self.total += float(reward)
            self.ending = "game over" if died else "time is up" if timed_out else ""

    def picture(self, rate: float) -> np.ndarray:
        figures = "   ".join(f"{name} {self.info[name]}" for name in ("health", "ammo", "kills"))
        figures = figures if any(self.info.values()) else f"return {self.total:.4g}"
        text = f"{self.name}   {figures}   {rate:.1f} frames/s\n{self.ending}"
        return caption(self.screen, text, max(_PANEL_HEIGHT // len(self.screen), 1))


def play(settings: PlaySettings) -> dict[str, Any]:
    folder, size = Path(), None
    if settings.shows_world or settings.checkpoint or settings.agent:
        folder, manifest = find_world(settings.scenario, settings.checkpoint)
        game = world_game(folder, manifest)
        size = LARGE_SCREEN if manifest.dynamics and not settings.save_episodes else None
    else:
        game = find_game(settings.scenario)
    scenario, agent = game.scenario, _agent(settings, folder, size) if settings.agent else None
    pace = TICS_PER_SECOND / scenario.frame_skip
    with contextlib.ExitStack() as stack:
        window = stack.enter_context(contextlib.closing(Window(pace)))
        _check_display(window)
        from neural_doom_env.reports.keyboard import Keyboard

        keyboard, seats = Keyboard(), _seats(settings, game, size, stack)
        film = stack.enter_context(filming(settings.record, pace)) if settings.record else None
        times = deque[float](maxlen=round(2 * pace))
        episodes = frames = rest = 0
        rate, first_seed = 0.0, settings.seed
        if settings.save_episodes:  # a second sitting must not replay the first one's games
            first_seed += len(episode_paths(settings.save_episodes))
        with contextlib.suppress(KeyboardInterrupt):  # Ctrl-C ends a game, and keeps its video
            while not keyboard.quit:
                if not episodes or keyboard.restart or rest > _PAUSE_SECONDS * pace:
                    for seat in seats:
                        seat.reset(first_seed + episodes)
                    episodes, rest = episodes + 1, 0
                picture = grid([[seat.picture(rate) for seat in seats]])
                window.show(picture)
                if film:
                    film(picture)
                times.append(time.perf_counter())
                rate = (len(times) - 1) / (times[-1] - times[0]) if frames else 0.0
                frames += 1
                action = scenario.nearest_action(keyboard.poll())
                for seat in seats:
                    seat.step(agent(seat.screen) if agent else action)
                rest += all(seat.ending for seat in seats)
    games = {seat.name: seat.info for seat in seats}
    return {"episodes": episodes, "frames": frames, "frames_per_second": rate, "games": games}


def _check_display(window: Window) -> None:
    if not window.is_visible() and not os.environ.get("SDL_VIDEODRIVER"):
        raise UserError(
            "there is no display to play on. Run this on a desktop, or over `ssh -X`. "
            "To watch a world without one, `neural-doom transfer` and `evaluate` write videos"
        )


def _agent(settings: PlaySettings, world: Path, size: Size) -> Callable[[np.ndarray], Any]:
    from neural_doom_env.agents.policy_file import find_policy
    from neural_doom_env.pipelines.players import load_player

    arguments = {
        "scenario": settings.scenario,
        "checkpoint": settings.checkpoint,
        "obs_type": "screen",
        "screen_size": size,
    }
    player = load_player(find_policy(str(settings.agent), world), arguments, settings.device)
    return lambda screen: player(screen[None], np.zeros(1, int))[0]


def _seats(
    settings: PlaySettings, game: Game, size: Size, stack: contextlib.ExitStack
) -> list[Seat]:
    seats = []
    if settings.shows_world:
        names = ("scenario", "checkpoint", "denoising_steps", "device")
        own = {name: getattr(settings, name) for name in names}
        env = stack.enter_context(
            gym.make(IDS["neural"], obs_type="screen", screen_size=size, **own)
        )
        seats.append(Seat("neural", env))
        seats[0].reset(settings.seed)
        for _ in range(_WARM_UP_STEPS):
            seats[0].step(0)
    if settings.compare or settings.save_episodes:
        labels = bool(settings.save_episodes)
        own = game._asdict() | ({"checkpoint": settings.checkpoint} if size else {})
        env = stack.enter_context(
            gym.make(IDS["real"], obs_type="screen", screen_size=size, labels=labels, **own)
        )
        if settings.save_episodes:
            env = _recorded(env, game, settings.save_episodes, stack)
            env.policy = "agent" if settings.agent else "person"
        seats.append(Seat("real", env))
    return seats


def _recorded(env: gym.Env, game: Game, folder: Path, stack: contextlib.ExitStack) -> Recorder:
    from neural_doom_env.doom.engine import read_map, wad_hashes

    wads = wad_hashes(*game)
    stack.enter_context(claim(folder, "play", {"game": (game.scenario, wads)}))
    source = game.scenario.name + ".cfg" * (not game.scenario.has_formula)
    command = shlex.join(
        ["neural-doom", "play", "--scenario", source, "--save-episodes", folder.name]
    )
    create_recording(folder, game.scenario, wads, command, game.arena, read_map(*game))
    paths = new_episode_paths(folder)[1]
    recorder = Recorder(env, lambda: next(paths))
    stack.callback(recorder.stop_episode)
    return recorder
