"""Load and save a world: a strict manifest and safetensors, and nothing that runs."""

import dataclasses
import hashlib
import weakref
from pathlib import Path
from typing import Any

import msgspec
import safetensors.torch
import torch
from diffusers import ModelMixin
from safetensors import SafetensorError
from torch import Tensor

from neural_doom_env.errors import UserError
from neural_doom_env.manifest import MANIFEST_FILE, Location, Manifest, Network, find_world
from neural_doom_env.model.atlas import Atlas
from neural_doom_env.model.autoencoder import Autoencoder
from neural_doom_env.model.denoiser import Denoiser
from neural_doom_env.model.event_head import EventHead
from neural_doom_env.model.reward_head import RewardHead
from neural_doom_env.model.ring_head import RingHead
from neural_doom_env.model.stable_diffusion import StableAutoencoder, StableDenoiser
from neural_doom_env.model.student import Student
from neural_doom_env.model.tracker import Tracker
from neural_doom_env.starts import START_KINDS, Start, pack, unpack
from neural_doom_env.storage import write_bytes, write_json

_ARCHITECTURES: dict[str, dict[str, Any]] = {
    "autoencoder": {"Autoencoder": Autoencoder, "StableAutoencoder": StableAutoencoder},
    "denoiser": {"Denoiser": Denoiser, "StableDenoiser": StableDenoiser},
    "reward_head": {"RewardHead": RewardHead, "RingHead": RingHead},
    "student": {"Student": Student},
    "tracker": {"Tracker": Tracker},
    "atlas": {"Atlas": Atlas},
}

_CPU = torch.device("cpu")


@dataclasses.dataclass(eq=False)
class World:
    manifest: Manifest
    autoencoder: Autoencoder | StableAutoencoder
    denoiser: Denoiser | StableDenoiser
    reward_head: EventHead
    starts: dict[str, Start]
    student: Student | None = None
    tracker: Tracker | None = None
    atlas: Atlas | None = None


_loaded: weakref.WeakValueDictionary[tuple[Any, ...], World] = weakref.WeakValueDictionary()


def load_world(
    scenario: str | None = None,
    checkpoint: Location | None = None,
    device: torch.device = _CPU,
    dtype: torch.dtype = torch.float32,
) -> World:
    """Everyone who asks for the same world, device and dtype gets the same weights."""
    folder, manifest = find_world(scenario, checkpoint)
    names = [*_roles(manifest), *(f"{kind}_starts" for kind in START_KINDS)]
    files = {name: _read(folder / f"{name}.safetensors", manifest) for name in names}
    key = (msgspec.json.encode(manifest), device, dtype)
    if (world := _loaded.get(key)) is not None:
        return world
    try:
        tensors = {name: safetensors.torch.load(data) for name, data in files.items()}
        networks = {
            name: _build(name, getattr(manifest, name), tensors[name], device, dtype)
            for name in _roles(manifest)
        }
        starts = {
            kind: Start(*(part.to(device) for part in unpack(tensors[f"{kind}_starts"])))
            for kind in START_KINDS
        }
    except (KeyError, RuntimeError, SafetensorError, TypeError, ValueError) as error:
        raise UserError(f"{folder / MANIFEST_FILE} does not describe its files: {error}") from None
    world = _loaded[key] = World(manifest, starts=starts, **networks)
    return world


def describe_network(network: ModelMixin) -> Network:
    config = {name: value for name, value in network.config.items() if not name.startswith("_")}
    return Network(type(network).__name__, config)


def save_world(world: World, folder: Path) -> None:
    """Write the weights as fp16. The manifest goes last, so a folder that has one is whole."""
    contents = {f"{kind}_starts": pack(start) for kind, start in world.starts.items()}
    for name in _roles(world.manifest):
        weights = getattr(world, name).state_dict()
        contents[name] = {k: v.half() if v.is_floating_point() else v for k, v in weights.items()}
    folder.mkdir(parents=True, exist_ok=True)
    hashes = {}
    for name, tensors in contents.items():
        data = safetensors.torch.save({k: v.cpu().contiguous() for k, v in tensors.items()})
        write_bytes(folder / f"{name}.safetensors", data)
        hashes[f"{name}.safetensors"] = hashlib.sha256(data).hexdigest()
    write_json(folder / MANIFEST_FILE, msgspec.structs.replace(world.manifest, files=hashes))


def _roles(manifest: Manifest) -> list[str]:
    return [role for role in _ARCHITECTURES if getattr(manifest, role)]


def _read(path: Path, manifest: Manifest) -> bytes:
    if not path.is_file():
        raise UserError(f"{path} is missing")
    data = path.read_bytes()
    if hashlib.sha256(data).hexdigest() != manifest.files.get(path.name):
        raise UserError(f"{path} is truncated or changed: its SHA-256 is not the manifest's")
    return data


def _build(
    role: str,
    network: Network,
    weights: dict[str, Tensor],
    device: torch.device,
    dtype: torch.dtype,
) -> Any:
    if network.architecture not in _ARCHITECTURES[role]:
        raise ValueError(f"unknown {role} {network.architecture!r}; a newer release may know it")
    with torch.device("meta"):  # no random weights, and no use of the global generator
        model = _ARCHITECTURES[role][network.architecture](**network.config)
    weights = {
        k: v.to(device, dtype if v.is_floating_point() else None) for k, v in weights.items()
    }
    model.load_state_dict(weights, assign=True)
    return model.to(memory_format=torch.channels_last).requires_grad_(False).eval()
