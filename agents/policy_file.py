"""Policies as safetensors. SB3's own zip files hold pickles, which run code when they load."""

import os
from pathlib import Path

import msgspec
import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from stable_baselines3 import PPO
from torch import Tensor, nn

from neural_doom_env.errors import UserError
from neural_doom_env.support.storage import Record, parse_json, write_bytes

FORMAT_VERSION = 1
AGENT_FILE, BEST_FILE = "agent.safetensors", "best.safetensors"


class PolicyHeader(Record, frozen=True):
    format_version: int
    steps: int


def save_policy(
    model: PPO, path: str | os.PathLike[str], dtype: torch.dtype = torch.float32
) -> None:
    write_policy(model.policy, model.num_timesteps, path, dtype)


def write_policy(
    policy: nn.Module, steps: int, path: str | os.PathLike[str], dtype: torch.dtype = torch.float32
) -> None:
    named = policy.named_parameters()
    weights = {name: weight.detach().to("cpu", dtype).contiguous() for name, weight in named}
    header = msgspec.json.encode(PolicyHeader(FORMAT_VERSION, steps)).decode()
    write_bytes(Path(path), safetensors.torch.save(weights, {"policy": header}))


def read_header(path: str | os.PathLike[str]) -> PolicyHeader:
    if is_zip(Path(path)):
        raise UserError(f"{path} is a zip, which only transfer, judge and compare() can score")
    try:
        with safe_open(path, "pt") as file:
            header = (file.metadata() or {}).get("policy", "")
    except (OSError, SafetensorError) as error:
        raise UserError(f"cannot read the policy {path}: {error}") from None
    return parse_json(header, PolicyHeader, FORMAT_VERSION, Path(path))


def read_policy(path: str | os.PathLike[str]) -> dict[str, Tensor]:
    read_header(path)
    return safetensors.torch.load_file(path)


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
    weights = read_policy(path)
    wanted = {name: weight.shape for name, weight in model.policy.named_parameters()}
    if wanted != {name: weight.shape for name, weight in weights.items()}:
        raise UserError(f"the policy {path} was trained with other observations or actions")
    model.policy.load_state_dict(weights, strict=False)  # SB3 lists shared layers thrice
    return model
