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
import torch

from neural_doom_env.data.recorder import Recorder
from neural_doom_env.data.recording import create_recording, episode_paths, new_episode_paths
from neural_doom_env.errors import UserError, check_seed
from neural_doom_env.game.config_file import Game, find_game
from neural_doom_env.ids import IDS
from neural_doom_env.kernels.frames import to_frames, to_pixels
from neural_doom_env.manifest import Manifest
from neural_doom_env.reports.pictures import caption, filming, grid
from neural_doom_env.reports.window import Window
from neural_doom_env.scenario import LARGE_SCREEN, TICS_PER_SECOND
from neural_doom_env.support.runs import claim
from neural_doom_env.worlds.finding import OnBase, any_world, game_of

_PANEL_HEIGHT = 480
_PAUSE_SECONDS = 1.5  # on an ending, before the next episode
_WARM_UP_STEPS = 32  # an env gets faster by tracing its step, which would be a hitch in play

Size = tuple[int, int] | None


@dataclasses.dataclass(frozen=True)
class PlaySettings:
    """Play a world. Arrows or W and S move and turn; A and D, or Alt, strafe; Ctrl or F fires;
    Space or E uses; 1 to 9 are another game's actions; R restarts; Esc quits."""

    scenario: str | None = None
    """A shipped world's name, any of Freedoom's levels, random_maps, or a config with no script."""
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
    """`shipped`, `best`, or a policy's file: watch it play."""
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
        self.seen, self.info = self.env.reset(seed=seed)
        self.ending, self.total, self.steps = "", 0.0, 0

    def step(self, action: int) -> None:
        if not self.ending:
            self.seen, reward, died, timed_out, self.info = self.env.step(action)
            self.total, self.steps = self.total + float(reward), self.steps + 1
            self.ending = "game over" if died else "time is up" if timed_out else ""

    def picture(self, rate: float) -> np.ndarray:
        figures = "   ".join(f"{name} {self.info[name]}" for name in ("health", "ammo", "kills"))
        figures = figures if any(self.info.values()) else f"return {self.total:.4g}"
        text = f"{self.name}   {figures}   {rate:.1f} frames/s\n{self.ending}"
        screen = self.seen["screen"]
        return caption(screen, text, max(_PANEL_HEIGHT // len(screen), 1))


def play(settings: PlaySettings) -> dict[str, Any]:
    agent, size = None, None
    if settings.shows_world or settings.checkpoint or settings.agent:
        folder, manifest = world = any_world(settings.scenario, settings.checkpoint)
        game, draws_large = game_of(world), manifest.dynamics
        size = LARGE_SCREEN if draws_large and not settings.save_episodes else None
        agent = _agent(settings, folder, manifest) if settings.agent else None
    else:
        game = find_game(settings.scenario)
    scenario = game.scenario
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
                actions = agent(seats) if agent else [action] * len(seats)
                for seat, own in zip(seats, actions, strict=True):
                    seat.step(own)
                rest += all(seat.ending for seat in seats)
    games = {seat.name: seat.info for seat in seats}
    return {"episodes": episodes, "frames": frames, "frames_per_second": rate, "games": games}


def _check_display(window: Window) -> None:
    if not window.is_visible() and not os.environ.get("SDL_VIDEODRIVER"):
        raise UserError(
            "there is no display to play on. Run this on a desktop, or over `ssh -X`. "
            "To watch a world without one, `neural-doom transfer` and `evaluate` write videos"
        )


def _agent(
    settings: PlaySettings, folder: Path, world: Manifest | OnBase
) -> Callable[[list[Seat]], Any]:
    from neural_doom_env.agents.guests import from_file
    from neural_doom_env.agents.policy_file import find_policy, read_header

    read_header(path := find_policy(str(settings.agent), folder))  # which refuses a zip
    player, view, *_ = from_file(path, (folder, world), settings.device)
    if "screen_size" not in view:
        raise UserError(f"play takes a policy that sees the screen, and {path} does not")

    def act(seats: list[Seat]) -> np.ndarray:
        seen = {name: np.stack([seat.seen[name] for seat in seats]) for name in seats[0].seen}
        pixels = to_pixels(torch.from_numpy(seen["screen"]))
        seen["screen"] = to_frames(pixels, view["screen_size"]).numpy()
        steps = np.array([seat.steps for seat in seats])
        return player(seen if view["obs_type"] == "dict" else seen["screen"], steps)

    return act


def _seats(
    settings: PlaySettings, game: Game, size: Size, stack: contextlib.ExitStack
) -> list[Seat]:
    seats = []
    if settings.shows_world:
        names = ("scenario", "checkpoint", "denoising_steps", "device")
        own = {name: getattr(settings, name) for name in names}
        env = stack.enter_context(gym.make(IDS["neural"], screen_size=size, **own))
        seats.append(Seat("neural", env))
        seats[0].reset(settings.seed)
        for _ in range(_WARM_UP_STEPS):
            seats[0].step(0)
    if settings.compare or settings.save_episodes:
        labels = bool(settings.save_episodes)
        own = game._asdict() | ({"checkpoint": settings.checkpoint} if size else {})
        env = stack.enter_context(gym.make(IDS["real"], screen_size=size, labels=labels, **own))
        if settings.save_episodes:
            env = _recorded(env, game, settings.save_episodes, stack)
            env.policy = "agent" if settings.agent else "person"
        seats.append(Seat("real", env))
    return seats


def _recorded(env: gym.Env, game: Game, folder: Path, stack: contextlib.ExitStack) -> Recorder:
    from neural_doom_env.game.engine import read_map, wad_hashes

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
