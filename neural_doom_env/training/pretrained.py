"""Load Stable Diffusion through diffusers, from a hub id or a folder."""

from pathlib import Path
from typing import Any, Literal

from neural_doom_env.errors import UserError
from neural_doom_env.model.legacy.autoencoder import PATCH
from neural_doom_env.support.storage import sha256

_CLASSES = {"vae": "AutoencoderKL", "unet": "UNet2DConditionModel"}
_LAYOUT = "Stable Diffusion 1.x in diffusers' layout, with vae/ and unet/ as safetensors"


def check_pretrained(source: str) -> None:
    """Refuse another layout or network from the configurations alone, before any long work."""
    vae, unet = (_config(source, part) for part in ("vae", "unet"))
    channels = vae.get("latent_channels", 4)
    extras = ("addition_embed_type", "class_embed_type", "num_class_embeds", "encoder_hid_dim")
    if (
        2 ** (len(vae["block_out_channels"]) - 1) != PATCH
        or (unet.get("in_channels", 4), unet.get("out_channels", 4)) != (channels, channels)
        or any(unet.get(name) for name in extras)
    ):
        raise UserError(f"{source} holds other networks than those of {_LAYOUT}")
    for part in _CLASSES:
        folder = Path(source) / part
        if folder.is_dir() and not any(folder.glob("diffusion_pytorch_model*.safetensors")):
            raise UserError(f"{folder} has no safetensors weights, and pickles are not loaded")


def pretrained_hashes(source: str) -> list[str]:
    """Of a folder's weights. A hub id has none."""
    paths = (path for part in _CLASSES for path in sorted(Path(source, part).glob("*.safetensors")))
    return [sha256(path) for path in paths]


def load_pretrained(source: str, part: Literal["vae", "unet"]) -> Any:
    try:
        network, found = _class(part).from_pretrained(
            source, subfolder=part, use_safetensors=True, output_loading_info=True
        )
    except (OSError, RuntimeError, ValueError) as error:
        raise UserError(f"cannot load {part} from {source}: {_first_line(error)}") from None
    if missing := found["missing_keys"]:  # diffusers would only warn, and leave them random
        raise UserError(f"{part} in {source} lacks {len(missing)} weights, such as {min(missing)}")
    return network


def _config(source: str, part: str) -> dict[str, Any]:
    if Path(source).is_file():
        raise UserError(f"{source} is a single file: --pretrained needs {_LAYOUT}")
    try:
        config = _class(part).load_config(source, subfolder=part)
    except (OSError, ValueError) as error:
        raise UserError(
            f"cannot read {part}/config.json in {source}: --pretrained needs a hub id or a folder "
            f"of {_LAYOUT} ({_first_line(error)})"
        ) from None
    if config.get("_class_name") != _CLASSES[part]:
        raise UserError(f"{part} in {source} is no {_CLASSES[part]}: --pretrained needs {_LAYOUT}")
    return config


def _class(part: str) -> Any:
    import diffusers

    return getattr(diffusers, _CLASSES[part])


def _first_line(error: Exception) -> str:
    return str(error).strip().splitlines()[0][:160]
