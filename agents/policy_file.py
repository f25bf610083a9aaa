"""Policies as safetensors. SB3's own zip files hold pickles, which run code when they load."""

import os
from pathlib import Path

import msgspec
import safetensors.torch
from safetensors import SafetensorError, safe_open
from stable_baselines3 import PPO
from torch import Tensor

from neural_doom_env.errors import UserError
from neural_doom_env.storage import Record, parse_json, write_bytes

FORMAT_VERSION = 1


class PolicyHeader(Record, frozen=True):
    format_version: int
    steps: int


def save_policy(model: PPO, path: str | os.PathLike[str]) -> None:
    weights = {
        name: weight.detach().cpu().contiguous() for name, weight in model.policy.named_parameters()
    }
    header = msgspec.json.encode(PolicyHeader(FORMAT_VERSION, model.num_timesteps)).decode()
    write_bytes(Path(path), safetensors.torch.save(weights, {"policy": header}))


def read_policy(path: str | os.PathLike[str]) -> dict[str, Tensor]:
    try:
        with safe_open(path, "pt") as file:
            header = (file.metadata() or {}).get("policy", "")
        parse_json(header, PolicyHeader, FORMAT_VERSION, Path(path))
        return safetensors.torch.load_file(path)
    except (OSError, SafetensorError) as error:
        raise UserError(f"cannot read the policy {path}: {error}") from None


def load_policy(model: PPO, path: str | os.PathLike[str]) -> PPO:
    """Put saved weights into `model`, a `make_ppo` with the same `obs_type`, and return it."""
    weights = read_policy(path)
    wanted = {name: weight.shape for name, weight in model.policy.named_parameters()}
    if wanted != {name: weight.shape for name, weight in weights.items()}:
        raise UserError(f"the policy {path} was trained with other observations or actions")
    model.policy.load_state_dict(weights, strict=False)  # SB3 lists shared layers thrice
    return model
