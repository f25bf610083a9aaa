"""Save and load a base's art and denoiser. The kernels trust every index, so all are checked."""

import functools
import hashlib
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
import zstandard
from safetensors import SafetensorError

from neural_doom_env.errors import UserError
from neural_doom_env.kernels.drawing import fields
from neural_doom_env.kernels.drawing.fields import FLAT, PICTURE, SKY_ROWS
from neural_doom_env.kernels.fields import KINDS
from neural_doom_env.support.storage import Record, check_hash, write_bytes
from neural_doom_env.worlds.mapped.art import Art, Names
from neural_doom_env.worlds.mapped.artist import Pictures
from neural_doom_env.worlds.mapped.denoiser import MapDenoiser
from neural_doom_env.worlds.mapped.latents import LATENT_SHAPE

ART_FILE, DENOISER_FILE = "art.safetensors", "denoiser.safetensors"
MOST_BYTES = 2**28  # of any file of a base

_Size = Annotated[int, msgspec.Meta(ge=1, le=1024)]


class Sizes(Record, frozen=True):
    channels: Annotated[int, msgspec.Meta(ge=len(fields.WHOLE), le=256)]
    width: _Size
    wide: _Size
    local: Annotated[int, msgspec.Meta(ge=1, le=64)]
    paint: _Size


class PictureManifest(Record, frozen=True):
    art: str  # each file's SHA-256
    denoiser: str
    sizes: Sizes
    names: dict[str, Names]


def save_art(art: Art, path: Path) -> str:
    """Its texels pack to a quarter."""
    packed = np.frombuffer(zstandard.compress(art.texels.tobytes(), 12), np.uint8)
    return _write(path, safetensors.numpy.save(art._replace(texels=packed)._asdict()))


def load_art(path: Path) -> Art:
    art = Art(**safetensors.numpy.load_file(path))
    with zstandard.ZstdDecompressor().stream_reader(art.texels.tobytes()) as texels:
        return art._replace(texels=np.frombuffer(bytearray(texels.read(MOST_BYTES)), np.uint8))


def save_pictures(pictures: Pictures, folder: Path) -> PictureManifest:
    weights = {name: x.half() for name, x in pictures.denoiser.state_dict().items()}
    sizes = Sizes(**{name: pictures.denoiser.config[name] for name in Sizes.__struct_fields__})
    hashes = (
        save_art(pictures.art, folder / ART_FILE),
        _write(folder / DENOISER_FILE, safetensors.torch.save(weights)),
    )
    return PictureManifest(*hashes, sizes, pictures.names)


def _write(path: Path, data: bytes) -> str:
    write_bytes(path, data)
    return hashlib.sha256(data).hexdigest()


def check_file(path: Path, digest: str) -> None:
    if path.exists() and path.stat().st_size > MOST_BYTES:
        raise UserError(f"{path} is over the limit of {MOST_BYTES // 2**20} MiB")
    check_hash(path, digest)


def load_pictures(folder: Path, manifest: PictureManifest) -> Pictures:
    check_file(folder / ART_FILE, manifest.art)
    check_file(folder / DENOISER_FILE, manifest.denoiser)
    try:
        return _build(folder, msgspec.json.encode(manifest))
    except (
        LookupError,
        RuntimeError,
        SafetensorError,
        TypeError,
        ValueError,
        zstandard.ZstdError,
    ) as error:
        raise UserError(
            f"the manifest in {folder} does not describe its pictures: {error}"
        ) from None


@functools.lru_cache(2)
def _build(folder: Path, described: bytes) -> Pictures:
    manifest = msgspec.json.decode(described, type=PictureManifest)
    art, weights = (
        load_art(folder / ART_FILE),
        safetensors.torch.load_file(folder / DENOISER_FILE),
    )
    if not all(x.isfinite().all() for x in (*weights.values(), torch.tensor(art.basis))):
        raise ValueError("some weights are not finite")
    with torch.random.fork_rng([]):  # the global generator must not move
        denoiser = MapDenoiser(**msgspec.structs.asdict(manifest.sizes))
    denoiser.load_state_dict(weights)
    _check(art, list(manifest.names.values()))
    return Pictures(art, manifest.names, denoiser.requires_grad_(False))


def _check(art: Art, games: list[Names]) -> None:
    if [(x.dtype, x.shape) for x in art] != [
        (np.int32, (len(art.pictures), len(PICTURE))),
        (np.uint8, (len(art.texels),)),
        (np.int32, (KINDS, *fields.SITUATIONS)),
        (np.int32, (len(art.looks), fields.SIDES)),
        (np.uint8, (fields.SHADES + 1, fields.COLOURS, 3)),
        (np.uint8, (fields.WIDTH, fields.BAR)),
        (np.float32, (1 + LATENT_SHAPE[0], 3 * fields.CELL**2)),
    ]:
        raise ValueError("its art has other shapes")
    start, width, height = art.pictures[:, : PICTURE.left].T.astype(int)
    named = [
        x for own in games for kind in (own.textures, own.flats, own.skies) for x in kind.values()
    ]
    for values, least, end in (
        (start, 0, len(art.texels) + 1 - width * height),
        (np.r_[width, height, len(start)], 1, 2**15),
        (art.poses, 0, len(art.looks)),
        (np.r_[art.looks.ravel(), named], 0, len(start)),
    ):
        if not ((values >= least) & (values < end)).all():
            raise ValueError("its art is out of range")
    for own in games:
        flats = {(width[x], height[x]) for x in own.flats.values()}
        if (flats, {height[x] for x in own.skies.values()}) != ({(FLAT, FLAT)}, {SKY_ROWS}):
            raise ValueError("its flats or skies have other sizes")
