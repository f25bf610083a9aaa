"""From a recording to a world, one stage after another."""

import contextlib
import dataclasses
import functools
import shlex
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import torch
from accelerate import Accelerator
from accelerate.utils import DistributedDataParallelKwargs
from msgspec.structs import replace

from neural_doom_env.checkpoint import World, load_world, save_world
from neural_doom_env.data.recording import Recording
from neural_doom_env.errors import UserError, check_choice, check_count, check_seed
from neural_doom_env.manifest import MANIFEST_FILE, Provenance, find_world
from neural_doom_env.model.legacy.denoiser import Prediction
from neural_doom_env.model.mapped import MappedWorld
from neural_doom_env.pipelines import provenance
from neural_doom_env.pipelines.games import is_same_game, with_objects
from neural_doom_env.scenario import Scenario
from neural_doom_env.support.hardware import has_bf16, pick_device
from neural_doom_env.support.limits import MOST_CONTEXT
from neural_doom_env.support.runs import claim
from neural_doom_env.training.level_trainer import LevelTrainer
from neural_doom_env.training.mapped_trainer import MappedTrainer
from neural_doom_env.training.presets import MAPPED_PRESETS, PRESETS, Preset, mapped_preset
from neural_doom_env.training.pretrained import check_pretrained, pretrained_hashes
from neural_doom_env.training.world_trainer import SPLITS, WorldTrainer

Role = Literal["autoencoder", "atlas", "denoiser", "reward_head", "tracker", "student", "dynamics"]

STAGES = ("autoencoder", "head", "denoiser", "tracker", "student", "decoder", "atlas")
_ROLES = {"head": "reward_head", "decoder": "autoencoder"}  # where a stage's name is not its role
_SCREEN_FLAGS = (
    *("tracker_steps", "decoder_steps", "atlas_steps", "prediction", "rollout", "context_frames"),
    *("context_noise", "pretrained", "gradient_checkpointing", "blind_head"),
)
_MAPPED_STAGES = ("dynamics", "sketcher", "autoencoder", "denoiser", "student")
_NEAREST_ROLES = {"reward_head": "dynamics", "atlas": "sketcher"}  # in a mapped world
_RARE_FLAGS = ("context_frames", "context_noise", "batch_size", "pretrained", "accumulate")


@dataclasses.dataclass(frozen=True)
class TrainSettings:
    """Train a world on recordings. It is written to OUT/world. Under torchrun, all processes share
    the work."""

    recording: tuple[Path, ...] = (Path("runs/recording"),)
    """One or more folders that `record` wrote, or a folder of them."""
    out: Path = Path("runs/train")
    """The run's folder. The same command resumes it."""
    preset: str = "cpu"
    """`cpu`; `gpu`; `gamengen`, the paper's; `ablation`; or `debug` to try it in seconds."""
    autoencoder_steps: int | None = None
    """In place of the preset's."""
    head_steps: int | None = None
    """In place of the preset's."""
    denoiser_steps: int | None = None
    """In place of the preset's."""
    tracker_steps: int | None = None
    """In place of the preset's."""
    student_steps: int | None = None
    """In place of the preset's."""
    prediction: Prediction | None = None
    """What the denoiser predicts: the clean latent, or v as in the paper."""
    rollout: int = 1
    """Steps in a window of the denoiser's. After the first, it sees its own frames; 1 is plain
    teacher forcing. The student always trains on its own frames."""
    seed: int = 0
    """Fixes every random choice."""
    device: str = "auto"
    """`auto`, which is CUDA if there is one, or any torch device."""
    decoder_steps: int | None = None
    """Of the decoder's fine-tuning. An arena has none without this."""
    atlas_steps: int | None = None
    """In place of the preset's. Only a game with walking has an atlas."""
    context_frames: int | None = None
    """Past latents that the denoiser sees."""
    context_noise: float | None = None
    """The most noise on them in training: 0.7, or 0 for none."""
    batch_size: int | None = None
    """For every stage, in place of the preset's."""
    pretrained: str | None = None
    """For `gamengen`: Stable Diffusion's hub id or folder."""
    accumulate: int = 1
    """Split each batch into this many parts, to save memory."""
    gradient_checkpointing: bool = False
    """Compute activations twice, to save memory."""
    base_world: str | None = None
    """An earlier world of the same game and preset. Its autoencoder is kept."""
    keep: tuple[Role, ...] = ()
    """More of its networks to keep. The others are trained anew."""
    warm_start: bool = False
    """The others, but for an atlas, start from its weights."""
    blind_head: bool = False
    """The reward head goes by the tracked objects alone, and never sees the picture."""
    kind: Literal["screen", "mapped"] | None = None
    """`mapped` keeps every object on a map, as the shipped worlds do. `screen` keeps none.
    Without this it is --base-world's kind, or `mapped` if the variables need it, or `screen`."""
    dynamics_steps: int | None = None
    """For a mapped world, in place of the preset's. --head-steps means the same there."""

    def __post_init__(self) -> None:
        check_choice("--kind", self.kind, (None, "screen", "mapped"))
        check_choice("--preset", self.preset, MAPPED_PRESETS if self.kind == "mapped" else PRESETS)
        if self.kind == "mapped" and self.screen_flags:
            raise UserError(f"{self.screen_flags[0]} is for --kind screen")
        if (self.dynamics_steps is not None or "dynamics" in self.keep) and not self.is_mapped:
            raise UserError("only --kind mapped has dynamics, to train or to keep")
        check_choice("--prediction", self.prediction, (None, "latent", "v"))
        check_seed(self.seed)
        counts = (*(f"{stage}_steps" for stage in STAGES), "context_frames", "batch_size")
        for name in (*counts, "rollout", "accumulate", "dynamics_steps"):
            if (value := getattr(self, name)) is not None:
                check_count(f"--{name.replace('_', '-')}", value)
        check_count("--context-frames", self.context_frames or 1, most=MOST_CONTEXT)
        if not 0 <= (self.context_noise or 0) <= 10:
            raise UserError(f"--context-noise must be from 0 to 10, not {self.context_noise}")
        if self.pretrained and not PRESETS[self.preset].pretrained:
            raise UserError("--pretrained needs --preset gamengen")
        if (self.keep or self.warm_start) and not self.base_world:
            raise UserError("--keep and --warm-start need a --base-world")
        if self.blind_head and not PRESETS[self.preset].tracker_schedule:
            raise UserError(f"--blind-head needs a tracker, and --preset {self.preset} has none")
        if self.blind_head and "reward_head" in self.keep:
            raise UserError("--blind-head trains a head, so --keep cannot name reward_head")

    @property
    def is_mapped(self) -> bool:
        if self.kind or not self.base_world:
            return self.kind == "mapped"
        return find_world(None, self.base_world)[1].dynamics is not None

    @property
    def screen_flags(self) -> list[str]:
        """Those that were given, and that mean nothing to a mapped world."""
        given = (x for x in _SCREEN_FLAGS if getattr(self, x) != getattr(TrainSettings, x))
        return [f"--{name.replace('_', '-')}" for name in given]

    @property
    def kept(self) -> list[str]:
        return sorted({"autoencoder", *self.keep}) if self.base_world else []

    def resolved_preset(self, scenario: Scenario | None = None) -> Preset:
        whole = PRESETS[self.preset]
        preset = whole.fitted_to(scenario) if scenario else whole
        changes = self._given(context_frames=self.context_frames, pretrained=self.pretrained)
        for stage in STAGES:
            name, steps = f"{stage}_schedule", getattr(self, f"{stage}_steps")
            schedule = getattr(whole if steps and stage == "decoder" else preset, name)
            if schedule:
                changes[name] = replace(
                    schedule, **self._given(steps=steps, batch_size=self.batch_size)
                )
            elif steps:
                raise UserError(f"--{stage}-steps: this preset has no such stage for this scenario")
        if self.blind_head:
            changes["reward_head"] = preset.reward_head | {"column_width": 0}
        recipe = self._given(prediction=self.prediction, context_noise=self.context_noise)
        return replace(preset, recipe=replace(preset.recipe, **recipe), **changes)

    def command(self, scenario: Scenario | None = None, brief: bool = False) -> str:
        """The command, with no folder of the user's. `brief` leaves out the kept stages' steps."""
        preset = self.resolved_preset(scenario)
        schedules = {stage: getattr(preset, f"{stage}_schedule") for stage in STAGES}
        for stage in STAGES if brief else ():
            if _ROLES.get(stage, stage) in self.kept:
                del schedules[stage]
        flags = {f"{stage}_steps": each.steps for stage, each in schedules.items() if each}
        flags |= {
            "prediction": preset.recipe.prediction,
            "rollout": self.rollout,
            "seed": self.seed,
        }
        for name in _RARE_FLAGS:
            if (value := getattr(self, name)) != getattr(TrainSettings, name):
                flags[name] = shlex.quote(str(_without_folders(value)))
        if self.base_world:
            base = find_world(None, self.base_world)[1].world_hash
            flags |= {"base_world": f"<{base}>", "keep": " ".join(self.kept)}
        words = (f"--{name.replace('_', '-')} {value}" for name, value in flags.items())
        switches = " --warm-start" * self.warm_start + " --blind-head" * self.blind_head
        return f"neural-doom train --preset {self.preset} {' '.join(words)}{switches}"

    @staticmethod
    def _given(**values: Any) -> dict[str, Any]:
        return {name: value for name, value in values.items() if value is not None}


class Job(NamedTuple):
    """One kind's training, checked and not yet begun."""

    identity: dict[str, Any]  # with the "preset"
    inputs: dict[str, Any]
    command: str  # for the card
    base: Provenance
    run: Callable[[Accelerator, Callable[[str], Provenance]], World | MappedWorld]


def train(settings: TrainSettings) -> dict[str, str]:
    device, recording = pick_device(settings.device), Recording(settings.recording)
    for name in SPLITS:
        if max(episode.header.frames for episode in recording.split(name)) <= settings.rollout:
            raise UserError(f"no {name} episode is long enough for --rollout {settings.rollout}")
    if recording.scenario.needs_a_map and not settings.is_mapped:
        if settings.kind:
            raise UserError("only --kind mapped carries variables beyond health, ammo and kills")
        settings = dataclasses.replace(settings, kind="mapped")
    job = (_mapped_job if settings.is_mapped else _screen_job)(settings, recording)
    accelerator = _accelerator(device)
    if len(recording.split("train")) < accelerator.num_processes:
        raise UserError("the recording has fewer train episodes than there are processes")

    steps, commands, sources = provenance.extend(job.base, recording, job.command)
    made = functools.partial(Provenance, steps, commands, job.identity["preset"], sources=sources)
    inputs = {"recording": recording.content} | job.inputs
    folder, first = settings.out / "world", accelerator.is_main_process
    with claim(settings.out, "train", job.identity, inputs) if first else contextlib.nullcontext():
        accelerator.wait_for_everyone()
        if not (folder / MANIFEST_FILE).exists():
            world = job.run(accelerator, made)
            if first:
                save_world(world, folder, recording.arena)
        accelerator.wait_for_everyone()
    return {"world": str(folder), "world_hash": find_world(None, folder)[1].world_hash}


def _mapped_job(settings: TrainSettings, recording: Recording) -> Job:
    if settings.screen_flags:
        warnings.warn(f"A mapped world ignores {', '.join(settings.screen_flags)}.", stacklevel=2)
    preset, flags = mapped_preset(settings.preset), [f"--preset {settings.preset}"]
    is_level = recording.scenario.is_level
    preset = preset.for_a_level() if is_level else preset
    for stage in _MAPPED_STAGES:
        steps = getattr(settings, f"{stage}_steps", None)
        steps = steps or (settings.head_steps if stage == "dynamics" else None)
        changes = settings._given(steps=steps, batch_size=settings.batch_size)
        schedule = replace(getattr(preset, f"{stage}_schedule"), **changes)
        preset = replace(preset, **{f"{stage}_schedule": schedule})
        flags += [f"--{stage}-steps {steps}"] * bool(steps)
    flags += [f"--batch-size {settings.batch_size}"] * bool(settings.batch_size)
    flags += [f"--accumulate {settings.accumulate}"] * (settings.accumulate > 1)
    base = _load_base(settings, recording) if settings.base_world else None
    if base:
        flags += [f"--base-world <{base.manifest.world_hash}> --keep {' '.join(settings.kept)}"]
        flags += ["--warm-start"] * settings.warm_start
    command = f"neural-doom train --kind mapped {' '.join(flags)} --seed {settings.seed}"
    kept = {_NEAREST_ROLES.get(role, role) for role in settings.kept}
    trainer = (LevelTrainer if is_level else MappedTrainer)(
        preset, with_objects(recording), base, kept, settings.warm_start
    )
    return Job(
        {"command line": command, "preset": msgspec.to_builtins(preset)},
        {"base world": base and base.manifest.rules_hash},
        command,
        base.manifest.provenance if base else provenance.NO_PROVENANCE,
        lambda accelerator, made: trainer.train(
            settings.out, accelerator, settings.seed, settings.accumulate, made
        ),
    )


def _screen_job(settings: TrainSettings, recording: Recording) -> Job:
    scenario = recording.scenario
    preset = settings.resolved_preset(scenario)
    base = _base_world(settings, preset, recording) if settings.base_world else None
    inputs: dict[str, Any] = {"base world": base and base.manifest.rules_hash}
    if preset.pretrained:
        check_pretrained(preset.pretrained)
        inputs["pretrained model"] = pretrained_hashes(preset.pretrained)
    identity = {
        "command line": settings.command(scenario),
        "preset": msgspec.to_builtins(
            replace(preset, pretrained=_without_folders(preset.pretrained))
        ),
        "recording": {"commands": recording.commands, "steps": recording.steps},
    }

    def run(accelerator: Accelerator, made: Callable[[str], Provenance]) -> World:
        return WorldTrainer(
            preset,
            recording,
            settings.out,
            accelerator,
            settings.seed,
            settings.rollout,
            settings.accumulate,
            settings.gradient_checkpointing,
            base,
            settings.kept,
            settings.warm_start,
        ).train(made)

    earlier = base.manifest.provenance if base else provenance.NO_PROVENANCE
    return Job(identity, inputs, settings.command(scenario, brief=True), earlier, run)


def _accelerator(device: torch.device) -> Accelerator:
    if device.type == "cuda":
        torch.cuda.set_device(device)  # under torchrun, accelerate then gives each its own
    return Accelerator(
        cpu=device.type == "cpu",
        mixed_precision="bf16" if has_bf16(device) else "no",
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
    )


def _load_base(settings: TrainSettings, recording: Recording) -> Any:
    base = load_world(checkpoint=settings.base_world)
    if not is_same_game(base.manifest, recording):
        raise UserError(f"{settings.base_world} is a world of another game than the recording's")
    if isinstance(base, MappedWorld) != settings.is_mapped:
        raise UserError(f"{settings.base_world} is not a world of --kind {settings.kind}")
    return base


def _base_world(settings: TrainSettings, preset: Preset, recording: Recording) -> World:
    base = _load_base(settings, recording)
    sizes = ("context_frames", "context_actions")
    warmed = ("denoiser", "reward_head") * settings.warm_start
    for role in (*settings.kept, *warmed):
        network = getattr(base.manifest, role)
        if network is None or network.architecture == "RewardHead":
            raise UserError(f"{settings.base_world} has no {role} that can be kept")
        config = network.config.get("teacher", network.config)
        if any(config[name] != getattr(preset, name) for name in sizes if name in config):
            raise UserError(f"the {role} of {settings.base_world} has another preset's context")
    return base


def _without_folders(value: Any) -> Any:
    """A hub id stays whole."""
    return Path(value).name if isinstance(value, str) and Path(value).exists() else value
