"""One ViZDoom process. This is the only module that imports vizdoom."""

import contextlib
import functools
import math
import operator
import os
import shlex
import shutil
import sys
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import vizdoom

from neural_doom_env.buttons import buttons_of, presses
from neural_doom_env.errors import EngineCrash, UserError
from neural_doom_env.game.config_file import check_setting
from neural_doom_env.game.maps.source import MapSource
from neural_doom_env.game.wad import (
    Lump,
    bundled_folder,
    check_arena,
    find_wad,
    pack,
    read_directory,
    read_lumps,
)
from neural_doom_env.manifest import Location
from neural_doom_env.scenario import ARENA_FILE, Scenario
from neural_doom_env.support.storage import sha256

_HOME = bundled_folder()
_CRASHES = (vizdoom.ViZDoomUnexpectedExitException, vizdoom.ViZDoomErrorException)
_NO_MEMORY = (vizdoom.MessageQueueException, vizdoom.SharedMemoryException)  # that it could share
_TELEMETRY = operator.attrgetter(
    *("name", "category", "id", "position_x", "position_y", "position_z", "angle"),
    *("velocity_x", "velocity_y"),
)

# Left alone, the engine outlives a killed parent. Linux can tie the two (PR_SET_PDEATHSIG).
# The first argument is the parent, which may have died before the tie was made.
_DIE_WITH_PARENT = (
    "import ctypes, os, sys; ctypes.CDLL(None).prctl(1, 9);"
    "os.getppid() == int(sys.argv[1]) and os.execv(sys.argv[2], sys.argv[2:])"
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


class Actor(NamedTuple):
    """Any object on the map, in view or not."""

    name: str
    category: str
    id: int
    x: float
    y: float
    z: float
    angle: float
    speed: float  # over the ground


class View(NamedTuple):
    frame: np.ndarray  # [H, W, 3] uint8
    labels: np.ndarray | None  # [H, W] uint8
    sprites: list[Sprite]
    automap: np.ndarray | None = None  # [H, W, 3] uint8
    actors: Sequence[Actor] = ()
    sectors: Sequence[Any] = ()  # ViZDoom's own
    depth: np.ndarray | None = None  # [H, W] uint8


def wad_hashes(
    scenario: Scenario, wad: Location | None = None, arena: Location | None = None
) -> dict[str, str]:
    """The SHA-256 of the game's WAD and of any arena's, by file name."""
    if not scenario.is_doom:
        return {}
    game = _configure(scenario, wad, arena)
    whole = Path(game.get_doom_game_path())
    hashes = {scenario.wad: _hash(whole, whole.stat().st_ctime_ns)}
    if path := game.get_doom_scenario_path():
        hashes[ARENA_FILE if scenario.own_arena else Path(path).name] = sha256(Path(path))
    return hashes


@functools.cache
def _hash(path: Path, _changed: int) -> str:
    return sha256(path)


class Engine:
    cut_short = False  # only by the env's own limit

    def __init__(
        self,
        scenario: Scenario,
        labels: bool = False,
        automap: bool = False,
        wad: Location | None = None,
        arena: Location | None = None,
        actors: bool = False,
        stuck_messages: bool = False,
        skill: int | None = None,
        sectors: bool = False,
        buttons: Sequence[str] = (),
        depth: bool = False,
    ) -> None:
        """With `labels` come the actors and the sectors too: all that a recording keeps.
        `buttons` take the place of the config's.

        With its messages off, ViZDoom leaves "A secret is revealed!" and the like on screen for
        good. Only the replay of an older recording wants those `stuck_messages`.
        """
        self._hides_messages = scenario.is_level and scenario.has_formula and not stuck_messages
        self._scenario, self._files = scenario, (wad, arena)
        self._buttons, sectors = buttons, labels or sectors
        self._buffers = (labels, automap, actors or sectors, sectors, depth)
        self._stop: weakref.finalize | None = None
        self.skill, self._lumps = skill, list[Lump]()  # those of a map in place of its own
        self._prepare()

    def _prepare(self) -> None:
        scenario = self._scenario
        self._game = game = _configure(scenario, *self._files)
        game.set_labels_buffer_enabled(self._buffers[0])
        game.set_automap_buffer_enabled(self._buffers[1])
        game.set_objects_info_enabled(self._buffers[2])
        game.set_sectors_info_enabled(self._buffers[3])
        game.set_depth_buffer_enabled(self._buffers[4])
        if self.skill:  # only before it runs: after that, ViZDoom takes any skill for the first
            game.set_doom_skill(self.skill)
        if self._buttons:
            game.set_available_buttons([getattr(vizdoom.Button, x) for x in self._buttons])
        self._own_map = game.get_doom_map()
        self.buttons = [button.name for button in game.get_available_buttons()]
        self.presses = presses(self.buttons, scenario.actions)

    def _launch(self) -> None:
        folder = Path(tempfile.mkdtemp(prefix="neural-doom-"))
        self._stop = weakref.finalize(self, _stop, self._game, folder)
        self._game.set_doom_config_path(str(folder / "vizdoom.ini"))
        if self._lumps:
            self._map_file = folder / "map.wad"
            self._map_file.write_bytes(pack(self._lumps))
            self._game.set_doom_scenario_path(str(self._map_file))
        if os.name == "posix":
            self._game.set_vizdoom_path(str(_write_launcher(folder)))
        self._game.init()
        if self._hides_messages:
            self._game.send_game_command("viz_ignore_render_mode 1")  # or it undoes the next
            self._game.send_game_command("con_midtime -1")

    def close(self) -> None:
        """End the process. The next episode starts another."""
        if self._stop:
            self._stop()

    def start(self, seed: int, level: str | MapSource | None = None) -> None:
        """Begin an episode, in a new process if the last has crashed.

        `level` is another of the game's maps by name, or one that it does not have.
        """
        self._put_in_place(level if isinstance(level, MapSource) else None)
        name = level.name if isinstance(level, MapSource) else level or self._own_map
        if self._game.is_running():
            try:
                if name.lower() != self._game.get_doom_map().lower():
                    self._game.set_doom_map(name)  # which loads it, and uses up the seed
                self._game.set_seed(seed)
                self._game.new_episode()
                return
            except _CRASHES:
                self._replace()
        self._game.set_seed(seed)
        self._game.set_doom_map(name)
        try:
            self._launch()
        except (*_CRASHES, *_NO_MEMORY) as error:
            self._replace()
            raise UserError(f"ViZDoom cannot start {self._scenario.name}: {error}") from None

    def _put_in_place(self, level: MapSource | None) -> None:
        """The engine reads a WAD's directory once, and a map's lumps at each episode. So lumps of
        the same sizes need no new process."""
        arena, before = self._files[1], self._lumps
        art = level and arena and read_lumps(Path(arena), read_directory(Path(arena)))
        self._lumps = [*(art or ()), *level.padded()] if level else []
        if [(x, len(data)) for x, data in before] != [(x, len(data)) for x, data in self._lumps]:
            self._replace()
        elif before != self._lumps and self._game.is_running():
            with self._map_file.open("r+b") as file:
                file.write(pack(self._lumps))

    def act(self, action: int, tics: int | None = None) -> float:
        return self.press(self.presses[action], tics)

    def press(self, values: Sequence[float], tics: int | None = None) -> float:
        try:
            return self._game.make_action(values, tics or self._scenario.frame_skip)
        except _CRASHES as error:
            self._replace()
            raise EngineCrash(str(error)) from None

    def _replace(self) -> None:
        self.close()
        self._prepare()

    @property
    def finished(self) -> bool:
        return self._game.is_episode_finished()

    @property
    def tic(self) -> int:
        return self._game.get_episode_time()

    def variables(self, names: tuple[str, ...]) -> list[float]:
        values = [self._game.get_game_variable(getattr(vizdoom.GameVariable, n)) for n in names]
        # With no weapon, the engine says that its ammo is -1.
        return [max(x, 0) if "AMMO" in name else x for name, x in zip(names, values, strict=True)]

    def telemetry(self) -> tuple[list[tuple[Any, ...]], np.ndarray]:
        """Each actor's _TELEMETRY, and the floors and ceilings [sectors, 2]."""
        state = self._game.get_state()
        assert state and state.objects
        heights = [(x.floor_height, x.ceiling_height) for x in state.sectors or ()]
        return list(map(_TELEMETRY, state.objects)), np.array(heights, np.float32)

    def picture(self) -> View:
        """Its view, but for what is not on screen, which takes the longest to read."""
        state = self._game.get_state()
        assert state
        return View(state.screen_buffer, state.labels_buffer, _sprites(state))

    def command(self, text: str) -> None:
        """Of its console. It acts in the next tic."""
        self._game.send_game_command(text)

    def view(self) -> View | None:
        """What is on screen; None after an ending, when the engine draws nothing."""
        state = self._game.get_state()
        if state is None:
            return None
        actors = [
            Actor(
                a.name,
                a.category,
                a.id,
                a.position_x,
                a.position_y,
                a.position_z,
                a.angle,
                math.hypot(a.velocity_x, a.velocity_y),
            )
            for a in state.objects or ()
        ]
        buffers = (state.screen_buffer, state.labels_buffer, _sprites(state), state.automap_buffer)
        return View(*buffers, actors, state.sectors or (), state.depth_buffer)


def _sprites(state: Any) -> list[Sprite]:
    return [
        Sprite(s.object_name, s.object_category, s.object_id, s.value, s.x, s.y, s.width, s.height)
        for s in state.labels or ()
    ]


def read_map(
    scenario: Scenario, wad: Location | None = None, arena: Location | None = None
) -> np.ndarray:
    """The lines that the engine reports [N, 6]: x1, y1, x2, y2, if it blocks, and its sector."""
    if not scenario.is_doom:
        return np.zeros((0, 6), np.float32)
    if scenario.is_generated:
        raise UserError(f"a recording is of one map, so {scenario.name} cannot be recorded")
    with contextlib.closing(Engine(scenario, labels=True, wad=wad, arena=arena)) as engine:
        engine.start(0)
        view = engine.view()
    rows = [
        (line.x1, line.y1, line.x2, line.y2, line.is_blocking, number)
        for number, sector in enumerate(view.sectors if view else ())
        for line in sector.lines
    ]
    return np.array(rows, np.float32).reshape(-1, 6)


def stock_env(scenario: Scenario) -> gym.Env:
    """ViZDoom's own Gymnasium env, to measure against. It litters the working directory."""
    from vizdoom.gymnasium_wrapper.base_gymnasium_env import VizdoomEnv

    level: dict[str, Any] = {"doom_map": scenario.map} if scenario.is_level else {}
    return VizdoomEnv(
        str(_HOME / "scenarios" / scenario.config),
        frame_skip=scenario.frame_skip,
        max_buttons_pressed=1,
        doom_game_path=str(find_wad(scenario)),
        screen_resolution=_resolution(scenario),
        screen_format=vizdoom.ScreenFormat.RGB24,
        automap_buffer_enabled=False,
        audio_buffer_enabled=False,
        **level,
    )


def enum_members(kind: str, names: Sequence[str]) -> list[Any]:
    return [getattr(getattr(vizdoom, kind), name) for name in names]


def _resolution(scenario: Scenario) -> vizdoom.ScreenResolution:
    return getattr(vizdoom.ScreenResolution, f"RES_{scenario.width}X{scenario.height}")


def _configure(
    scenario: Scenario, wad: Location | None, arena: Location | None
) -> vizdoom.DoomGame:
    game, wad = vizdoom.DoomGame(), find_wad(scenario, wad)
    if scenario.settings is not None:
        _apply(game, scenario)
    elif (config := _HOME / "scenarios" / scenario.config).is_file():
        game.load_config(str(config))
    else:
        raise UserError(f"ViZDoom has no {scenario.config}")
    game.set_doom_game_path(str(wad))  # pinned, or a stray doom2.wad changes every sprite
    if scenario.own_arena:
        game.set_doom_scenario_path(str(check_arena(scenario, arena, wad)))
    if scenario.map:
        game.set_doom_map(scenario.map)
    if scenario.map and scenario.has_formula:
        game.set_kill_reward(scenario.kill_reward)
        game.set_death_reward(scenario.death_reward)
        game.set_map_exit_reward(0)
        game.set_audio_buffer_enabled(False)
        game.set_render_messages(False)  # unreadable at these sizes
        game.set_render_decals(False)  # Doom itself leaves no bullet holes
    game.set_screen_resolution(_resolution(scenario))
    game.set_screen_format(vizdoom.ScreenFormat.RGB24)
    game.set_window_visible(False)
    game.set_episode_timeout(0)  # the env keeps the time, so that the last step has a frame
    return game


def _apply(game: vizdoom.DoomGame, scenario: Scenario) -> None:
    for key, value in scenario.settings or ():
        check_setting(key, value)
        if not game.set_config(f"{key} = {value}"):
            raise UserError(f"ViZDoom refuses {key} = {value}")
    buttons = buttons_of(scenario.actions)
    for kind, names in (
        (vizdoom.Button, buttons),
        (vizdoom.GameVariable, scenario.counter_variables + scenario.variables),
    ):
        if unknown := [name for name in names if name not in kind.__members__]:
            raise UserError(f"ViZDoom has no {kind.__name__} {', '.join(unknown)}")
    game.set_available_buttons([getattr(vizdoom.Button, name) for name in buttons])


def _write_launcher(folder: Path) -> Path:
    """A script that runs the engine inside `folder`, where its litter does no harm."""
    command = [str(_HOME / "vizdoom")]
    if sys.platform == "linux":
        command = [sys.executable, "-ISc", _DIE_WITH_PARENT, str(os.getpid()), *command]
    launcher = folder / "launch"
    # Ctrl-C reaches the whole process group. It is ours to act on, and an ignored signal stays
    # ignored across exec, so the Python above cannot print a traceback of its own.
    launcher.write_text(
        "#!/bin/sh\ntrap '' INT\n"
        f'cd {shlex.quote(str(folder))} && exec {shlex.join(command)} "$@"\n'
    )
    launcher.chmod(0o700)
    return launcher


def _stop(game: vizdoom.DoomGame, folder: Path) -> None:
    game.close()
    shutil.rmtree(folder, ignore_errors=True)
