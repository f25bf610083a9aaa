"""From a recording to a world, one stage after another."""

import contextlib
import dataclasses
import functools
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import torch
from accelerate import Accelerator
from accelerate.utils import DistributedDataParallelKwargs

from neural_doom_env.checkpoint import load_world, save_world
from neural_doom_env.data.recording import Recording
from neural_doom_env.errors import UserError
from neural_doom_env.evaluation.perceptual import find_weights
from neural_doom_env.game.config_file import Game
from neural_doom_env.manifest import MANIFEST_FILE, SCRIPT_FILE, Manifest, Provenance, check_world
from neural_doom_env.pipelines import provenance
from neural_doom_env.pipelines.games import is_same_game
from neural_doom_env.pipelines.train_settings import MAPPED_PRESETS, TrainSettings, without_folders
from neural_doom_env.reports.verdict import goal_note
from neural_doom_env.support.hardware import describe, has_bf16, pick_device
from neural_doom_env.support.limits import LEAST_OTHER_STEPS
from neural_doom_env.support.runs import claim
from neural_doom_env.training.loop import new_accelerator
from neural_doom_env.training.pixels.pretrained import check_pretrained, pretrained_hashes
from neural_doom_env.training.pixels.trainer import SPLITS, PixelTrainer
from neural_doom_env.training.presets import Preset
from neural_doom_env.worlds.finding import OnBase, any_world
from neural_doom_env.worlds.pixels.student import ColumnDrawer

_SCRIPT_ROLES = ("dynamics", "autoencoder", "denoiser", "student")


class Job(NamedTuple):
    """One kind's training, checked and not yet begun."""

    kind: str
    trainer: Any  # a ScriptJob or a PixelTrainer
    preset: dict[str, Any]
    inputs: dict[str, Any]


def train(settings: TrainSettings) -> dict[str, Any]:
    if settings.scenario:
        from neural_doom_env.pipelines.train_script import train_script  # only this needs ViZDoom

        return train_script(settings)
    device, recording = pick_device(settings.device), Recording(settings.recording)
    rollout = settings.rollout or 1
    for name in SPLITS:
        if max(episode.header.frames for episode in recording.split(name)) <= rollout:
            raise UserError(f"no {name} episode is long enough for --rollout {rollout}")
    recording.check()
    if not recording.scenario.is_doom and recording.steps < LEAST_OTHER_STEPS:
        raise UserError(f"a world needs {LEAST_OTHER_STEPS} steps, and this has {recording.steps}")
    base = _load_base(settings, recording)
    if not base:
        settings = dataclasses.replace(settings, base_world=None, keep=(), warm_start=False)
    job = _job(settings, recording, base)
    accelerator = _accelerator(device if job.kind == "pixels" else None)
    if len(recording.split("train")) < accelerator.num_processes:
        raise UserError("the recording has fewer train episodes than there are processes")

    command = settings.command(job.kind)
    earlier = base[1].provenance if base else provenance.NO_PROVENANCE
    steps, commands, sources = provenance.extend(earlier, recording, command)
    made = functools.partial(Provenance, steps, commands, job.preset, sources=sources)
    identity = {"command line": command, "preset": job.preset}
    inputs = {"recording": recording.content, "base world": base and base[1].rules_hash}
    out, first = settings.out, accelerator.is_main_process
    folder = out / "world"
    with claim(out, "train", identity, inputs | job.inputs) if first else contextlib.nullcontext():
        accelerator.wait_for_everyone()
        is_done = any((folder / name).exists() for name in (MANIFEST_FILE, SCRIPT_FILE))
        if job.kind == "mapped" and not is_done:
            job.trainer.learn(folder, accelerator, made(describe(accelerator.device)))
        elif not is_done:
            world = job.trainer.train(out, accelerator, settings.seed, settings.accumulate, made)
            if world is None:
                return {"world": None, **getattr(job.trainer, "scores", {})}
            world.manifest.scores["recording"] = {"goals": _goals(recording, base)}
            if first:
                save_world(world, folder, recording.arena)
        accelerator.wait_for_everyone()
    if isinstance(manifest := any_world(None, folder)[1], Manifest):
        check_world(folder, manifest)
    if first and (note := goal_note(manifest)):
        warnings.warn(note, stacklevel=2)
    return {"world": str(folder), "world_hash": manifest.world_hash}


def _goals(recording: Recording, base: Any) -> int | None:
    """Episodes that a world has learned the goal from. An older base world does not say."""
    own = sum(episode.header.ending == "goal" for episode in recording.split("train"))
    earlier = base[1].scores.get("recording", {}).get("goals") if base else 0
    return own or earlier


def _job(settings: TrainSettings, recording: Recording, base: Any) -> Job:
    kind, needs_a_map = (
        settings.kind or (base and base[1].kind),
        recording.scenario.needs_a_map,
    )
    has_telemetry = all(episode.has_labels for episode in recording.episodes)
    if kind == "mapped" or (not kind and (needs_a_map or settings.dynamics_steps)):
        if not has_telemetry:
            raise UserError("a mapped world needs Doom's telemetry, and this recording has none")
        return _mapped_job(settings, recording, base)
    if needs_a_map:
        raise UserError("only --kind mapped carries variables beyond health, ammo and kills")
    if (
        not kind
        and has_telemetry
        and settings.preset in MAPPED_PRESETS
        and not settings.pixel_flags
    ):
        try:
            return _mapped_job(settings, recording, base)
        except UserError as error:
            warnings.warn(f"This will be a pixels world, since {error}.", stacklevel=2)
    return _pixel_job(settings, recording, base)


def _mapped_job(settings: TrainSettings, recording: Recording, base: Any) -> Job:
    if settings.pixel_flags:
        warnings.warn(f"A mapped world ignores {', '.join(settings.pixel_flags)}.", stacklevel=2)
    from neural_doom_env.pipelines.train_script import ScriptJob  # only this needs ViZDoom

    game = Game(recording.scenario, arena=recording.arena)
    job = ScriptJob(settings, game, recording, base and base[1])
    return Job("mapped", job, {"dynamics_steps": job.sizes.dynamics_steps}, {})


def _pixel_job(settings: TrainSettings, recording: Recording, base: Any) -> Job:
    preset, kept, base = settings.resolved_preset(), settings.kept, base and load_world(base[0])
    if base:
        if "student" in kept and isinstance(base.student, ColumnDrawer):  # it reads through that
            kept = [*kept, "denoiser"]
        _check_context(settings, preset, base)
        preset = msgspec.structs.replace(preset, pretrained_autoencoder=None)
    channels, hashes = base.manifest.latent_shape[0] if base else preset.latent_channels, []
    if source := preset.pretrained_autoencoder:
        channels, hashes = check_pretrained(source, "vae"), pretrained_hashes(source, "vae")
    if (source := preset.pretrained) and not settings.only_autoencoder:
        if (own := check_pretrained(source, "unet")) != channels:
            raise UserError(f"{source} draws latents of {own} channels, and these have {channels}")
        hashes += pretrained_hashes(source, "unet")
    trainer = PixelTrainer(
        preset,
        recording,
        base,
        kept,
        settings.warm_start,
        settings.gradient_checkpointing,
        settings.decoder_crop,
        settings.only_autoencoder,
        _vgg() if preset.draws_grain else None,
    )
    noted = {name: without_folders(x) for name, x in msgspec.to_builtins(preset).items()}
    checked = hashes and not settings.only_autoencoder
    return Job("pixels", trainer, noted, {"pretrained model": hashes} if checked else {})


def _vgg() -> Path:
    if weights := find_weights("LPIPS-VGG", None, offline=False):
        return weights
    raise UserError("this preset tunes its decoder with timm/vgg16.tv_in1k, whose download failed")


def _accelerator(device: torch.device | None) -> Accelerator:
    """Without a `device`, it is for a script: that is small, and learns on the CPU in fp32."""
    precision = "bf16" if device and has_bf16(device) else "no"
    device = device or torch.device("cpu")
    if device.type == "cuda":
        torch.cuda.set_device(device)  # under torchrun, accelerate then gives each its own
    return new_accelerator(
        cpu=device.type == "cpu",
        mixed_precision=precision,
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
    )


def _load_base(settings: TrainSettings, recording: Recording) -> Any:
    """The --base-world's folder and manifest, if there is anything in it to go on from."""
    if not settings.base_world:
        return None
    base = folder, world = any_world(None, settings.base_world)
    if not is_same_game(base, recording):
        raise UserError(f"{settings.base_world} is a world of another game than the recording's")
    if isinstance(world, Manifest) and world.kind != "pixels":
        warnings.warn(
            f"{settings.base_world} is an earlier release's kind of world, which plays but is no "
            "longer trained. This one learns from the recording alone.",
            stacklevel=2,
        )
        return None
    if settings.kind not in (None, world.kind):
        raise UserError(f"{settings.base_world} is not a world of --kind {settings.kind}")
    roles = _SCRIPT_ROLES if isinstance(world, OnBase) else world.networks
    if missing := [role for role in settings.keep if role not in roles]:
        raise UserError(
            f"{settings.base_world} has no {missing[0]} that can be kept: it has {', '.join(roles)}"
        )
    return None if isinstance(world, OnBase) and not world.script else (folder, world)


def _check_context(settings: TrainSettings, preset: Preset, base: Any) -> None:
    for role in (*settings.kept, *("denoiser",) * settings.warm_start):
        network = base.manifest.networks[role]
        config = network.config.get("teacher", network.config)
        sizes = (name for name in ("context_frames", "context_actions") if name in config)
        if any(config[name] != getattr(preset, name) for name in sizes):
            raise UserError(f"the {role} of {settings.base_world} has another preset's context")
