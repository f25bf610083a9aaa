"""The arguments of ViZDoom's own env: its screen, its buffers, and the keys of a config."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import torch
from msgspec.structs import replace

from neural_doom_env.errors import UserError, check_choice, check_count, suggestion
from neural_doom_env.game.config_file import as_entries, is_setting
from neural_doom_env.scenario import GRAY, Scenario
from neural_doom_env.worlds.mapped.screen import resized

RESOLUTIONS = {
    f"RES_{width}X{height}": (height, width)
    for width, heights in {
        **{160: (120,), 200: (125, 150), 256: (144, 160, 192), 320: (180, 200, 240, 256)},
        **{400: (225, 250, 300), 512: (288, 320, 384), 640: (360, 400, 480)},
    }.items()
    for height in heights
}
BUFFERS = ("depth", "labels")
# What no world has, and the nearest thing that it does.
MISSING = {
    "audio_buffer_enabled": "A world is silent, but details=True tells of monsters out of view",
    "sound_enabled": "A world is silent, but details=True tells of monsters out of view",
    "automap_buffer_enabled": "details=True gives the player's pose, and the objects on the map",
    "notifications_buffer_enabled": "info has the health, ammo and kills",
}
_FLAGS = ("use_multi_binary_action_space", "continuous_deltas")
_OWN = ("screen_format", "screen_resolution", *(f"{x}_buffer_enabled" for x in BUFFERS), *_FLAGS)
_USUAL_KEYS = (
    *("available_buttons", "available_game_variables", "episode_timeout", "episode_start_time"),
    *("living_reward", "kill_reward", "death_penalty", "render_hud", "render_weapon", "doom_map"),
)
_IDLE = r"window_visible|(objects|sectors)_info_enabled|ticrate|render_all_frames|console_enabled"
_MOST_TICS = 2**12


class Extras(NamedTuple):
    is_gray: bool = False
    resolution: tuple[int, int] | None = None  # its height and width
    buffers: tuple[str, ...] = ()
    settings: Mapping[str, str] = {}  # entries of a config
    is_multi_binary: bool = True  # or else MultiDiscrete
    is_continuous: bool | None = None  # in its deltas

    @property
    def beyond_a_screen(self) -> list[str]:
        """What was asked that no resizing or graying of a frame can give."""
        is_wide = self.resolution and 4 * self.resolution[0] != 3 * self.resolution[1]
        own = ["screen_resolution but of 4:3"] * bool(is_wide)
        own += ["continuous_deltas"] * bool(self.is_continuous)
        return [*own, *(f"{x}_buffer_enabled" for x in self.buffers), *self.settings]


def split_arguments(given: dict[str, Any], own: Collection[str]) -> tuple[dict[str, Any], Extras]:
    """-> those that are among an env's `own`, and the rest."""
    rest = {name: x for name, x in given.items() if name not in own and x is not None}
    rest.pop("treat_episode_timeout_as_truncation", None)  # `terminated` is never set by it
    for name, value in rest.items():
        if name in MISSING and is_on(value):
            raise UserError(f"there is no {name}. {MISSING[name]}")
        if name not in _OWN and not is_setting(name):
            raise UserError(
                f"there is no argument {name!r}{suggestion(name, [*own, *_OWN, *_USUAL_KEYS])}"
            )
    texts = {name: as_entries({"": x})[""].upper() for name, x in rest.items() if name in _OWN}
    check_choice("screen_format", texts.get("screen_format", "RGB24"), ("RGB24", "GRAY8", "CRCGCB"))
    check_choice("screen_resolution", texts.get("screen_resolution", "RES_160X120"), RESOLUTIONS)
    settings = {
        x: y for x, y in rest.items() if x not in (*_OWN, *MISSING) and not re.fullmatch(_IDLE, x)
    }
    return {name: x for name, x in given.items() if name in own}, Extras(
        texts.get("screen_format") == "GRAY8",
        RESOLUTIONS.get(texts.get("screen_resolution", "")),
        tuple(x for x in BUFFERS if is_on(rest.get(f"{x}_buffer_enabled"))),
        as_entries(settings),
        is_on(rest.get(_FLAGS[0], True)),
        is_on(rest[_FLAGS[1]]) if _FLAGS[1] in rest else None,
    )


def is_on(flag: Any) -> bool:
    return str(flag).lower() in ("true", "1")


def with_frame_skip(scenario: Scenario, frame_skip: int | None) -> Scenario:
    if frame_skip is None or not scenario.is_doom:
        return scenario
    check_count("frame_skip", frame_skip, most=_MOST_TICS)
    return replace(scenario, frame_skip=int(frame_skip))


def gray(frames: torch.Tensor) -> torch.Tensor:
    """[..., 3] -> [..., 1], both uint8, as the engine does it."""
    if frames.is_cuda:  # where numba-cuda need not be installed
        return (frames.float() @ torch.tensor(GRAY, device=frames.device)[:, None]).byte()
    batch = frames.numpy().reshape(-1, *frames.shape[-3:])
    return torch.from_numpy(resized(batch, batch.shape[1:3], True)).view(*frames.shape[:-1], 1)
