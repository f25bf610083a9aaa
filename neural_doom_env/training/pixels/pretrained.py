"""Load Stable Diffusion's parts through diffusers, each from a hub id or a folder."""

from pathlib import Path
from typing import Any, Literal

from neural_doom_env.errors import UserError
from neural_doom_env.support.storage import sha256
from neural_doom_env.worlds.pixels.cells import CELL

Part = Literal["vae", "unet"]

_CLASSES = {"vae": "AutoencoderKL", "unet": "UNet2DConditionModel"}
_LAYOUT = "Stable Diffusion 1.x in diffusers' layout, whole or that part alone, as safetensors"
_EXTRAS = ("addition_embed_type", "class_embed_type", "num_class_embeds", "encoder_hid_dim")


def check_pretrained(source: str, part: Part) -> int:
    """Refuse another layout or network from its configuration alone -> its latents' channels."""
    config, subfolder = _find(source, part)
    if part == "vae":
        channels = config.get("latent_channels", 4)
        fits = 2 ** (len(config["block_out_channels"]) - 1) == CELL
    else:
        channels = config.get("out_channels", 4)
        fits = config.get("in_channels", 4) == channels and not any(map(config.get, _EXTRAS))
    if not fits:
        raise UserError(f"{source} holds other networks than those of {_LAYOUT}")
    folder = Path(source, subfolder or "")
    if folder.is_dir() and not any(folder.glob("diffusion_pytorch_model*.safetensors")):
        raise UserError(f"{folder} has no safetensors weights, and pickles are not loaded")
    return channels


def pretrained_hashes(source: str, part: Part) -> list[str]:
    """Of a folder's weights. A hub id has none."""
    folder = Path(source, _find(source, part)[1] or "")
    return [sha256(path) for path in sorted(folder.glob("*.safetensors"))]


def load_pretrained(source: str, part: Part) -> Any:
    subfolder = _find(source, part)[1]
    try:
        network, found = _class(part).from_pretrained(
            source, subfolder=subfolder, use_safetensors=True, output_loading_info=True
        )
    except (OSError, RuntimeError, ValueError) as error:
        raise UserError(f"cannot load {part} from {source}: {_first_line(error)}") from None
    if missing := found["missing_keys"]:  # diffusers would only warn, and leave them random
        raise UserError(f"{part} in {source} lacks {len(missing)} weights, such as {min(missing)}")
    return network


def _find(source: str, part: Part) -> tuple[dict[str, Any], str | None]:
    """Its configuration, and the subfolder that holds it."""
    if Path(source).is_file():
        raise UserError(f"{source} is a single file, and not {_LAYOUT}")
    reasons = []
    for subfolder in (part, None):
        try:
            config = _class(part).load_config(source, subfolder=subfolder)
        except (OSError, ValueError) as error:
            reasons.append(_first_line(error))
            continue
        if config.get("_class_name") != _CLASSES[part]:
            raise UserError(f"{part} in {source} is no {_CLASSES[part]}: it must be {_LAYOUT}")
        return config, subfolder
    raise UserError(
        f"cannot read {part}/config.json in {source}: it must be a hub id or a folder "
        f"of {_LAYOUT} ({reasons[0]})"
    )


def _class(part: str) -> Any:
    import diffusers

    return getattr(diffusers, _CLASSES[part])


def _first_line(error: Exception) -> str:
    return str(error).strip().splitlines()[0][:160]
