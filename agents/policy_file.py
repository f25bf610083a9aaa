"""Policies as safetensors. SB3's own zip files hold pickles, which run code when they load."""

import os
import zlib
from pathlib import Path

import msgspec
import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from stable_baselines3 import PPO
from stable_baselines3.common.policies import BasePolicy
from torch import Tensor

from neural_doom_env.agents.sight import Sight, screen_of, sight_of
from neural_doom_env.errors import UserError
from neural_doom_env.manifest import AGENT_FILE, BEST_FILE
from neural_doom_env.support.storage import Record, parse_json, write_bytes

FORMAT_VERSION = 2

_SCREENS = "last_screens"  # the tensor of `Sight.screens`


class PolicyHeader(Record, frozen=True):
    format_version: int
    steps: int
    crc32: int | None = None  # of its tensors. All from here on are since format 2
    layers: list[str] | None = None
    screen_size: tuple[int, int] | None = None
    is_normalized: bool = False
    is_gray: bool = False


def save_policy(
    model: PPO, path: str | os.PathLike[str], dtype: torch.dtype = torch.float32
) -> None:
    write_policy(model.policy, model.num_timesteps, path, dtype, sight_of(model))


def write_policy(
    policy: BasePolicy,
    steps: int,
    path: str | os.PathLike[str],
    dtype: torch.dtype = torch.float32,
    sight: Sight = Sight(),  # noqa: B008
) -> None:
    tensors = {
        name: x.detach().to("cpu", dtype if x.is_floating_point() else None).contiguous()
        for name, x in _tensors(policy).items()
    }
    if sight.screens is not None:
        tensors[_SCREENS] = torch.from_numpy(sight.screens)
    screen = screen_of(policy.observation_space)
    header = PolicyHeader(
        FORMAT_VERSION,
        steps,
        _checksum(tensors),
        _layers(policy),
        screen.shape[1:] if screen else None,
        sight.is_normalized,
        sight.is_gray,
    )
    metadata = {"policy": msgspec.json.encode(header).decode()}
    write_bytes(Path(path), safetensors.torch.save(tensors, metadata))


def _tensors(policy: BasePolicy) -> dict[str, Tensor]:
    """Its `state_dict`, but with a shared layer once, where SB3 lists it thrice."""
    named = {**dict(policy.named_parameters()), **dict(policy.named_buffers())}
    return {name: named[name] for name in policy.state_dict() if name in named}


def _layers(policy: BasePolicy) -> list[str]:
    """What weights cannot tell: an activation, or an extractor's own `forward`."""
    kinds = (type(layer) for layer in policy.modules())
    names = [x.__name__ for x in kinds if not x.__module__.startswith("stable_baselines3")]
    return names + ["unscaled images"] * (not policy.normalize_images)


def _checksum(tensors: dict[str, Tensor]) -> int:
    parts = (tensors[name].flatten().view(torch.uint8).numpy() for name in sorted(tensors))
    return zlib.crc32(b"".join(part.tobytes() for part in parts))


def read_header(path: str | os.PathLike[str]) -> PolicyHeader:
    if is_zip(Path(path)):
        raise UserError(f"{path} is a zip, which only transfer, judge and compare() can score")
    try:
        with safe_open(path, "pt") as file:
            header = (file.metadata() or {}).get("policy", "")
    except (OSError, SafetensorError) as error:
        raise UserError(f"cannot read the policy {path}: {error}") from None
    return parse_json(header, PolicyHeader, FORMAT_VERSION, Path(path))


def read_policy(path: str | os.PathLike[str]) -> tuple[dict[str, Tensor], Sight]:
    header, tensors = read_header(path), safetensors.torch.load_file(path)
    if header.crc32 not in (None, _checksum(tensors)):
        raise UserError(f"the policy {path} is damaged: its weights do not match their checksum")
    screens = tensors.pop(_SCREENS).numpy() if _SCREENS in tensors else None
    return tensors, Sight(header.is_normalized, header.is_gray, screens)


def find_policy(name: str, world: Path) -> Path:
    """A file; or with "shipped" or "best", that agent in the `world`'s folder."""
    is_own = name in ("shipped", "best")
    path = world / AGENT_FILE if is_own else Path(name).expanduser()
    if name == "best" and (world / BEST_FILE).exists():
        path = world / BEST_FILE
    if is_own and not path.exists():
        raise UserError(f"this world comes with no agent: {path} is missing")
    if not is_zip(path):
        read_header(path)
    return path


def is_zip(path: Path) -> bool:
    """By its name alone, so that no file's pickles run unless a user has named it as one."""
    return path.suffix.lower() == ".zip"


def load_policy(model: PPO, path: str | os.PathLike[str]) -> PPO:
    """Put saved weights into `model`, a `make_ppo` with the same `obs_type`, and return it."""
    fill_policy(model.policy, path)
    return model


def fill_policy(policy: BasePolicy, path: str | os.PathLike[str]) -> None:
    weights, layers = read_policy(path)[0], read_header(path).layers
    own, wanted = ({k: x.shape for k, x in each.items()} for each in (weights, _tensors(policy)))
    if own != wanted or layers not in (None, _layers(policy)):
        raise UserError(
            f"the policy {path} was trained with other observations or actions, or has another "
            "network: give load_policy() a model that is made as its own was"
        )
    policy.load_state_dict(weights, strict=False)
