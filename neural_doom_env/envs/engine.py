"""One ViZDoom process. This is the only module that imports vizdoom."""

import functools
import os
import shlex
import shutil
import sys
import tempfile
import weakref
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import vizdoom

from neural_doom_env.scenario import Scenario
from neural_doom_env.storage import sha256

_HOME = Path(vizdoom.__file__).parent

# Left alone, the engine outlives a killed parent. Linux can tie the two (PR_SET_PDEATHSIG).
_DIE_WITH_PARENT = (
    "import ctypes, os, sys; ctypes.CDLL(None).prctl(1, 9); os.execv(sys.argv[1], sys.argv[1:])"
)


class Sprite(NamedTuple):
    """An object in view: what it is, its value in the label buffer, and its box in pixels."""

    name: str
    category: str
    id: int
    label: int
    x: int
    y: int
    width: int
    height: int


class View(NamedTuple):
    frame: np.ndarray  # [H, W, 3] uint8
    labels: np.ndarray | None  # [H, W] uint8
    sprites: list[Sprite]


@functools.cache
def wad_hashes(scenario: Scenario) -> dict[str, str]:
    """The SHA-256 of the game's and the scenario's WAD, by file name."""
    game = _configure(scenario)
    paths = map(Path, (game.get_doom_game_path(), game.get_doom_scenario_path()))
    return {path.name: sha256(path) for path in paths}


class Engine:
    def __init__(self, scenario: Scenario, labels: bool = False) -> None:
        self._scenario = scenario
        self._game = game = _configure(scenario)
        game.set_labels_buffer_enabled(labels)
        buttons = [button.name for button in game.get_available_buttons()]
        self._presses = [[name in action for name in buttons] for action in scenario.actions]

        folder = Path(tempfile.mkdtemp(prefix="neural-doom-"))
        self.close = weakref.finalize(self, _stop, game, folder)
        game.set_doom_config_path(str(folder / "vizdoom.ini"))
        if os.name == "posix":
            game.set_vizdoom_path(str(_write_launcher(folder)))

    def start(self, seed: int) -> None:
        self._game.set_seed(seed)
        if self._game.is_running():
            self._game.new_episode()
        else:
            self._game.init()

    def act(self, action: int) -> float:
        return self._game.make_action(self._presses[action], self._scenario.frame_skip)

    @property
    def finished(self) -> bool:
        return self._game.is_episode_finished()

    @property
    def tic(self) -> int:
        return self._game.get_episode_time()

    def variables(self, names: tuple[str, ...]) -> list[float]:
        return [self._game.get_game_variable(getattr(vizdoom.GameVariable, n)) for n in names]

    def view(self) -> View | None:
        """What is on screen; None after an ending, when the engine draws nothing."""
        state = self._game.get_state()
        if state is None:
            return None
        sprites = [
            Sprite(
                s.object_name, s.object_category, s.object_id, s.value, s.x, s.y, s.width, s.height
            )
            for s in state.labels or ()
        ]
        return View(state.screen_buffer, state.labels_buffer, sprites)


def stock_env(scenario: Scenario) -> gym.Env:
    """ViZDoom's own Gymnasium env, to measure against. It litters the working directory."""
    from vizdoom.gymnasium_wrapper.base_gymnasium_env import VizdoomEnv

    return VizdoomEnv(
        str(_HOME / "scenarios" / scenario.config),
        frame_skip=scenario.frame_skip,
        max_buttons_pressed=1,
        doom_game_path=str(_HOME / scenario.wad),
        screen_resolution=_resolution(scenario),
        screen_format=vizdoom.ScreenFormat.RGB24,
    )


def _resolution(scenario: Scenario) -> vizdoom.ScreenResolution:
    return getattr(vizdoom.ScreenResolution, f"RES_{scenario.width}X{scenario.height}")


def _configure(scenario: Scenario) -> vizdoom.DoomGame:
    game = vizdoom.DoomGame()
    game.load_config(str(_HOME / "scenarios" / scenario.config))
    game.set_doom_game_path(str(_HOME / scenario.wad))  # or a stray doom2.wad changes every sprite
    game.set_screen_resolution(_resolution(scenario))
    game.set_screen_format(vizdoom.ScreenFormat.RGB24)
    game.set_window_visible(False)
    game.set_episode_timeout(0)  # the env keeps the time, so that the last step has a frame
    return game


def _write_launcher(folder: Path) -> Path:
    """A script that runs the engine inside `folder`, where its litter does no harm."""
    command = [str(_HOME / "vizdoom")]
    if sys.platform == "linux":
        command = [sys.executable, "-ISc", _DIE_WITH_PARENT, *command]
    launcher = folder / "launch"
    launcher.write_text(
        f'#!/bin/sh\ncd {shlex.quote(str(folder))} && exec {shlex.join(command)} "$@"\n'
    )
    launcher.chmod(0o700)
    return launcher


def _stop(game: vizdoom.DoomGame, folder: Path) -> None:
    game.close()
    shutil.rmtree(folder, ignore_errors=True)
