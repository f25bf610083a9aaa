"""Load and save a world: a strict manifest and safetensors, and nothing that runs."""

import hashlib
import weakref
from pathlib import Path
from typing import Any, get_type_hints

import msgspec
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from neural_doom_env.errors import UserError, is_out_of_memory
from neural_doom_env.manifest import (
    FORMAT_VERSION,
    MANIFEST_FILE,
    START_KINDS,
    Location,
    Manifest,
    Network,
    checked_files,
    find_world,
)
from neural_doom_env.reports.card import CARD_FILE, model_card
from neural_doom_env.scenario import ARENA_FILE
from neural_doom_env.support.storage import write_bytes, write_json
from neural_doom_env.worlds.interface import Kind
from neural_doom_env.worlds.pixels.autoencoder import CellAutoencoder
from neural_doom_env.worlds.pixels.column_student import ColumnStudent
from neural_doom_env.worlds.pixels.denoiser import ColumnDenoiser
from neural_doom_env.worlds.pixels.head import PixelHead
from neural_doom_env.worlds.pixels.past import Past
from neural_doom_env.worlds.pixels.stable_diffusion import StableAutoencoder, UnetDenoiser
from neural_doom_env.worlds.pixels.student import ColumnDrawer
from neural_doom_env.worlds.pixels.world import PixelWorld, as_counters

_PIXELS: dict[str, list[Any]] = {
    "autoencoder": [CellAutoencoder, StableAutoencoder],
    "denoiser": [ColumnDenoiser, UnetDenoiser],
    "reward_head": [PixelHead],
    "student": [ColumnDrawer, ColumnStudent, UnetDenoiser],
}

# What a constructor may raise when it is given a stranger's numbers.
_MISFITS = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    RuntimeError,
    SafetensorError,
    TypeError,
    ValueError,
)

_CPU = torch.device("cpu")


_loaded: weakref.WeakValueDictionary[tuple[Any, ...], Any] = weakref.WeakValueDictionary()


def load_world(
    checkpoint: Location,
    device: torch.device = _CPU,
    dtype: torch.dtype = torch.float32,
) -> Any:
    """Everyone who asks for the same world, device and dtype gets the same weights."""
    folder, manifest = find_world(None, checkpoint)
    paths = checked_files(folder, manifest)
    dtype = torch.float32 if manifest.dynamics else dtype
    key = (msgspec.json.encode(manifest), device, dtype)
    if (world := _loaded.get(key)) is not None:
        return world
    kind = _kind_of(manifest)
    try:
        tensors = {name: safetensors.torch.load(x.read_bytes()) for name, x in paths.items()}
        networks = {
            name: _build(name, manifest, tensors[name], device, dtype) for name in manifest.networks
        }
        saved = {name: kind.unpack(manifest, tensors[f"{name}_starts"]) for name in START_KINDS}
        starts = {name: x._make(part.to(device) for part in x) for name, x in saved.items()}
        world = kind.world(manifest, starts=starts, **networks)
        world.check()
    except _MISFITS as error:
        if is_out_of_memory(error):
            raise MemoryError(f"{device} has no room for the world in {folder}") from error
        raise UserError(f"{folder / MANIFEST_FILE} does not describe its files: {error}") from None
    _loaded[key] = world
    return world


def _pack(games: Past) -> dict[str, Tensor]:
    latents = games.latents if games.age.any() else games.latents[:, -1:]  # the rest is padding
    tensors = games._replace(latents=latents.half())._asdict()
    return {name: x for name, x in tensors.items() if x.numel()}


def _kind_of(manifest: Manifest) -> Kind:
    if manifest.kind == "pixels":
        return Kind(PixelWorld, _PIXELS, {ColumnStudent: ColumnDenoiser}, _unpack)
    from neural_doom_env.worlds.legacy.kinds import KINDS

    return KINDS[manifest.kind]


def _unpack(manifest: Manifest, tensors: dict[str, Tensor]) -> Past:
    tensors = {"slid": torch.zeros_like(tensors["age"])} | tensors  # which earlier worlds lack
    games = Past(**{k: x.long() if k == "actions" else x.float() for k, x in tensors.items()})
    frames = manifest.networks["denoiser"].config["context_frames"]
    latents = games.latents.expand(-1, frames, -1, -1, -1).contiguous()
    return games._replace(counters=as_counters(manifest.scenario, games.counters), latents=latents)


def describe_network(network: Any) -> Network:
    config = {name: value for name, value in network.config.items() if not name.startswith("_")}
    return Network(type(network).__name__, config)


def save_world(world: PixelWorld, folder: Path, arena: Path | None = None) -> None:
    """Write the weights as fp16, but for the tables of choices.

    The manifest goes last, so a folder that has one is whole.
    """
    contents = {f"{kind}_starts": _pack(games) for kind, games in world.starts.items()}
    for name in world.manifest.networks:
        weights = getattr(world, name).state_dict()
        exact = (
            dict(getattr(world, name).named_buffers()) if _is_exact(world.manifest, name) else {}
        )
        contents[name] = {
            k: v.half() if v.is_floating_point() else v for k, v in weights.items()
        } | exact
    folder.mkdir(parents=True, exist_ok=True)
    hashes = {}
    for name, tensors in contents.items():
        data = safetensors.torch.save({k: v.cpu().contiguous() for k, v in tensors.items()})
        write_bytes(folder / f"{name}.safetensors", data)
        hashes[f"{name}.safetensors"] = hashlib.sha256(data).hexdigest()
    if arena:  # for the real twin
        write_bytes(folder / ARENA_FILE, arena.read_bytes())
    _write_papers(world, msgspec.structs.replace(world.manifest, files=hashes), folder)


def note_provenance(folder: Path, **changes: Any) -> None:
    """Change what a saved world's manifest and card say of its making."""
    world, replace = load_world(folder), msgspec.structs.replace
    provenance = replace(world.manifest.provenance, **changes)
    manifest = replace(world.manifest, format_version=FORMAT_VERSION, provenance=provenance)
    _write_papers(world, manifest, folder)


def _write_papers(world: PixelWorld, manifest: Manifest, folder: Path) -> None:
    sizes = {role: getattr(world, role).num_parameters() for role in manifest.networks}
    write_bytes(folder / CARD_FILE, model_card(manifest, sizes).encode())
    write_json(folder / MANIFEST_FILE, manifest)


def _is_exact(manifest: Manifest, role: str) -> bool:
    """Places and rewards need all their bits."""
    return manifest.kind == "mapped" or (manifest.kind, role) == ("pixels", "reward_head")


def _check_types(kind: Any, config: dict[str, Any]) -> None:
    for name, hint in get_type_hints(kind.__init__, include_extras=True).items():
        try:
            if name in config:
                msgspec.convert(config[name], hint)
        except msgspec.ValidationError as error:
            raise ValueError(f"{name}: {error}") from None


def _build(
    role: str,
    manifest: Manifest,
    weights: dict[str, Tensor],
    device: torch.device,
    dtype: torch.dtype,
) -> Any:
    network = manifest.networks[role]
    known = {each.__name__: each for each in _kind_of(manifest).networks[role]}
    dtype = torch.float32 if _is_exact(manifest, role) else dtype
    if network.architecture not in known:
        raise ValueError(f"unknown {role} {network.architecture!r}; a newer release may know it")
    kind = known[network.architecture]
    _check_types(kind, network.config)
    if teacher := _kind_of(manifest).teachers.get(kind):
        _check_types(teacher, network.config["teacher"])
    with torch.device("meta"):  # no random weights, and no use of the global generator
        model = kind(**network.config)
    weights = {
        k: v.to(device, dtype if v.is_floating_point() else None) for k, v in weights.items()
    }
    model.load_state_dict(weights, assign=True)
    return model.to(memory_format=torch.channels_last).requires_grad_(False).eval()
