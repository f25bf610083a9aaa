"""ViZDoom's `DoomGame`, over one game of the base. docs/vizdoom.md lists what differs."""

import re
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from neural_doom_env.envs.any_map import make_batch
from neural_doom_env.envs.extras import BUFFERS, MISSING, is_on
from neural_doom_env.envs.game_state import FORMATS, GameState, state_of
from neural_doom_env.errors import UserError, check_choice, is_whole, suggestion
from neural_doom_env.game.config_file import (
    as_entries,
    entries_in,
    game_from,
    is_setting,
    overridden,
)
from neural_doom_env.game.wad import bundled_folder
from neural_doom_env.kernels.fields import TICS
from neural_doom_env.manifest import Location

# ViZDoom's defaults. What `get_…` returns for any other setting is 0.
_DEFAULTS = {
    **{"screenformat": "CRCGCB", "screenresolution": "RES_320X240", "mode": "PLAYER"},
    **{"doommap": "map01", "doomskill": "3", "episodestarttime": "1", "ticrate": "35"},
    **dict.fromkeys(("availablebuttons", "availablegamevariables", "gameargs"), ""),
    **dict.fromkeys(("doomscenariopath", "doomgamepath"), ""),
}
_ENUMS = {"screenformat": "ScreenFormat", "screenresolution": "ScreenResolution", "mode": "Mode"}
_ENUMS |= {"availablebuttons": "Button", "availablegamevariables": "GameVariable"}
_ALONE = "A world has one player. The scenario deathmatch has monsters in place of others"
_MISSING = {
    **dict.fromkeys(("get_server_state", "respawn_player"), _ALONE),
    **dict.fromkeys(("save", "load", "replay_episode"), "An env has clone_state and restore_state"),
    "send_game_command": "A world has no console. An env's reset takes the option things",
}


def _check(entries: dict[str, str]) -> None:
    for name, why in MISSING.items():
        if is_on(entries.get(name.replace("_", ""))):
            raise UserError(f"there is no {name}. {why}")
    if re.search(r"-(host|join|deathmatch)\b", entries.get("gameargs", ""), re.IGNORECASE):
        raise UserError(f"there is no multiplayer. {_ALONE}")
    if "SPECTATOR" in entries.get("mode", "").upper():
        raise UserError("there is no spectator mode: use `neural-doom play`")
    check_choice("screen_format", entries.get("screenformat", "RGB24").upper(), FORMATS)


class DoomGame:
    """Any setting of a config has its `set_…`, and its `get_…` or `is_…`, as in ViZDoom.

    `checkpoint` is the folder of a script that `neural-doom train --scenario` has learned.
    """

    def __init__(self, checkpoint: Location | None = None) -> None:
        self._checkpoint, self._entries, self._name = checkpoint, dict(_DEFAULTS), "game"
        self._envs: Any = None
        self._seed, self._is_seeded = secrets.randbits(32), False

    # Its settings.

    def __getattr__(self, name: str) -> Any:
        verb, _, key = name.partition("_")
        key += "s" * (verb == "add" and not key.endswith("s"))
        if name in _MISSING:
            raise AttributeError(f"there is no {name}. {_MISSING[name]}")
        if verb not in ("set", "get", "is", "add", "clear") or not is_setting(key):
            raise AttributeError(f"DoomGame has no {name!r}{suggestion(name, dir(self))}")
        entry = key.replace("_", "")
        return {
            "set": lambda value: self.set_config({key: value}),
            "add": lambda value: self._add(entry, as_entries({"": value})[""]),
            "clear": lambda: self.set_config({key: ""}),
            "get": lambda: self._setting(entry),
            "is": lambda: is_on(self._entries.get(entry)),
        }[verb]

    def _add(self, entry: str, text: str) -> None:
        if text not in self._entries[entry].split():
            self.set_config({entry: f"{self._entries[entry]} {text}".strip()})

    def _setting(self, entry: str) -> Any:
        text = self._entries.get(entry)
        if entry in _ENUMS:
            from neural_doom_env.game.engine import enum_members

            members = enum_members(_ENUMS[entry], self._entries[entry].upper().split())
            return members if entry.startswith("available") else members[0]
        if text is None and (twin := re.fullmatch(r"(\w+)(reward|penalty)", entry)):
            return -float(
                self._entries.get(twin[1] + ("reward", "penalty")[twin[2] == "reward"], 0)
            )
        if entry.endswith(("reward", "penalty")):
            return float(text or 0)
        return int(text or 0) if text is None or text.isdecimal() else text

    def load_config(self, file_path: Location) -> bool:
        path = Path(file_path)
        path = (
            path
            if path.exists() or path.parent != Path()
            else bundled_folder() / "scenarios" / path
        )
        try:
            entries, self._name = entries_in(path), path.stem
        except UserError as error:
            raise UserError(f"{path}: {error}") from None
        for key in {"doomscenariopath", "doomgamepath"} & set(entries):
            beside = path.parent.absolute() / entries[key].strip('"')
            entries[key] = str(beside) if beside.exists() or "scenario" in key else entries[key]
        return self._set(
            entries
        )  # which may ask for what is missing, until a setter says otherwise

    def set_config(self, config: Mapping[str, Any]) -> bool:
        """It takes effect at the next episode."""
        _check(entries := as_entries(config))
        return self._set(entries)

    def _set(self, entries: dict[str, str]) -> bool:
        if "seed" in entries:
            self.set_seed(int(entries.pop("seed")))
        self._entries = overridden(self._entries, entries)
        return True

    def set_seed(self, seed: int) -> None:
        self._seed, self._is_seeded = seed, False

    def get_seed(self) -> int:
        return self._seed

    def get_available_buttons_size(self) -> int:
        return len(self._entries["availablebuttons"].split())

    def get_available_game_variables_size(self) -> int:
        return len(self._entries["availablegamevariables"].split())

    def get_screen_width(self) -> int:
        return int(re.findall(r"\d+", self._entries["screenresolution"])[0])

    def get_screen_height(self) -> int:
        return int(re.findall(r"\d+", self._entries["screenresolution"])[1])

    def get_screen_channels(self) -> int:
        return len(FORMATS[self._entries["screenformat"].upper()])

    # Its episodes.

    def init(self) -> bool:
        _check(self._entries)
        self._made, self._envs, self._is_seeded = dict(self._entries), None, False
        entries, config = dict(self._entries), Path(f"{self._name}.cfg")
        screen: Any = {
            f"{x}_buffer_enabled": entries.pop(f"{x}bufferenabled", None) for x in BUFFERS
        }
        entries = {key: x for key, x in entries.items() if x}
        if not {"doomscenariopath", "doomgamepath"} & set(entries):
            entries["doomgamepath"] = "freedoom2.wad"
        is_gray = entries["screenformat"].upper() == "GRAY8"
        self._envs = make_batch(
            scenario=game_from(config, entries),
            checkpoint=self._checkpoint or "base",
            screen_format="GRAY8" if is_gray else "RGB24",
            screen_resolution=entries["screenresolution"],
            max_buttons_pressed=0,
            autoreset_mode="Disabled",
            **screen,
        )
        self.new_episode()
        return True

    def close(self) -> None:
        self._envs = None

    def is_running(self) -> bool:
        return self._envs is not None

    def new_episode(self, recording_file_path: str = "") -> None:
        if recording_file_path:
            raise UserError("a world writes no demo: Gymnasium's RecordVideo works on an env")
        if self._running and self._made != self._entries:
            self.init()
            return
        self._seen = self._running.reset(seed=None if self._is_seeded else self._seed)[0]
        self._is_seeded, self._number, self._reward, self._total = True, 1, 0.0, 0.0
        self._action, self._ending = [0.0] * self.get_available_buttons_size(), ""

    @property
    def _running(self) -> Any:
        if self._envs is None:
            raise UserError("the game is not running: call init() first")
        return self._envs

    def set_action(self, action: Sequence[float]) -> None:
        """As in ViZDoom, a short list is filled up with zeros."""
        values = np.asarray(action.tolist() if isinstance(action, torch.Tensor) else action, float)
        if values.ndim != 1 or not np.isfinite(values).all():
            raise UserError(f"an action is a list with a number for each button, not {action!r}")
        self._action = [*values.tolist(), *[0.0] * len(self._action)][: len(self._action)]

    def advance_action(self, tics: int = 1, update_state: bool = True) -> None:
        if not is_whole(tics) or tics < 1 or tics % TICS:
            raise UserError(
                f"a step of the world is {TICS} tics, and {tics!r} is no multiple of that: give a "
                f"frame skip, as in make_action(action, {TICS})"
            )
        envs, self._reward = self._running, 0.0
        if self._ending:
            return
        pressed = dict(zip(self._made["availablebuttons"].split(), self._action, strict=False))
        controls, envs.simulator.batch.repeats = envs.interface.controls, tics // TICS
        row = [*(pressed[x] for x in controls.deltas), *(pressed[x] != 0 for x in controls.keys)]
        self._seen, reward, terminated, truncated, _ = envs.step([row])
        self._reward, self._number = float(reward[0]), self._number + 1
        self._total += self._reward
        self._ending = "game" if terminated[0] else "time" if truncated[0] else ""

    def make_action(self, action: Sequence[float], tics: int = 1) -> float:
        self.set_action(action)
        self.advance_action(tics)
        return self._reward

    def get_state(self) -> GameState | None:
        if self.is_episode_finished():
            return None
        return state_of(
            self._running, self._seen, self._made, self._number, self.get_episode_time()
        )

    def get_game_variable(self, variable: Any) -> float:
        simulator, name = self._running.simulator, getattr(variable, "name", variable)
        if name in ("DEAD", "DEATHCOUNT"):
            return float(self.is_player_dead())
        check_choice("a game variable of this world", name, simulator.readings.names)
        return float(simulator.variables([name]))

    def get_episode_time(self) -> int:
        played = TICS * int(self._running.simulator.state.steps)
        played = min(played, self._running.scenario.timeout_tics or played)
        return max(int(self._made["episodestarttime"]), 1) + played

    def get_last_action(self) -> list[float]:
        return list(self._action)

    def get_last_reward(self) -> float:
        return self._reward

    def get_total_reward(self) -> float:
        return self._total

    def is_episode_finished(self) -> bool:
        return bool(self._running and self._ending)

    def is_episode_timeout_reached(self) -> bool:
        return self.is_episode_finished() and self._ending == "time"

    def is_new_episode(self) -> bool:
        return bool(self._running) and self._number == 1

    def is_player_dead(self) -> bool:
        return self.get_game_variable("HEALTH") <= 0

    def is_multiplayer_game(self) -> bool:
        return False
