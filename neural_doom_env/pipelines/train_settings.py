"""The flags of `train`, and the preset that they come to."""

import dataclasses
import shlex
from pathlib import Path
from typing import Any, Literal

from msgspec.structs import replace

from neural_doom_env.errors import UserError, check_choice, check_count, check_seed
from neural_doom_env.support.limits import MOST_CONTEXT
from neural_doom_env.training.presets import PRESETS, Preset
from neural_doom_env.worlds.finding import any_world
from neural_doom_env.worlds.pixels.denoiser import Prediction

Role = Literal["autoencoder", "denoiser", "reward_head", "student", "dynamics"]

STAGES = ("autoencoder", "decoder", "head", "denoiser", "student")  # of a pixels world

MAPPED_PRESETS = ("debug", "cpu")
_ANY_FLAGS = ("out", "preset", "seed", "device", "dynamics_steps")
_UNNOTED = ("recording", "out", "preset", "kind", "device", "seed", "base_world", "keep")


@dataclasses.dataclass(frozen=True)
class CommonFlags:
    """For every kind of world."""

    recording: tuple[Path, ...] = (Path("runs/recording"),)
    """What to learn from, without --scenario: folders that `record` wrote, or a folder of them."""
    out: Path = Path("runs/train")
    """The run's folder. The same command resumes it."""
    preset: str = "cpu"
    """`debug` tries the pipeline in seconds.
    `cpu` is what mostly ships. On one core, a script takes 2 to 4 minutes, or half an hour with
    another Doom's art. So does a pixels world.
    For pixels, `ablation` is the paper's design at that size. `sharp` takes about an hour and
    draws grain, with the help of VGG-16, a download of 553 MB.
    `gpu`, which is `sharp` with larger batches, and `gamengen` have never been timed."""
    seed: int = 0
    """Fixes every random choice."""
    device: str = "auto"
    """`auto`, which is CUDA if there is one, or any torch device."""
    dynamics_steps: int | None = None
    """For a script, in place of the preset's."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScriptFlags:
    """For a scenario's script, which is learned over the base. Most scenarios need no more."""

    scenario: str | None = None
    """A ViZDoom config, to record and learn. The verdict then takes up to six minutes more."""
    real_steps: int | None = None
    """How many steps to record, in place of 20,000."""
    no_verdict: bool = False
    """Stop once it is learned."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class WorldFlags:
    """For a script or a pixels world, from a --recording. A script has pictures of its own to train
    only if its game is another Doom than Freedoom."""

    kind: Literal["mapped", "pixels"] | None = None
    """`mapped` is a script over the base, and `pixels` learns from no telemetry.
    It is `mapped` where the recording, the preset and the flags allow, or --base-world's kind."""
    autoencoder_steps: int | None = None
    """In place of the preset's."""
    decoder_steps: int | None = None
    """Of a pixels decoder's fine-tuning. A base world has that only with this."""
    head_steps: int | None = None
    """In place of the preset's. For a script, it means --dynamics-steps."""
    denoiser_steps: int | None = None
    """In place of the preset's."""
    student_steps: int | None = None
    """In place of the preset's."""
    batch_size: int | None = None
    """For every stage, in place of the preset's."""
    accumulate: int = 1
    """Split each batch into this many parts, to save memory."""
    base_world: str | None = None
    """An earlier world of the same game and kind. Its autoencoder is kept."""
    keep: tuple[Role, ...] = ()
    """More of its networks to keep. The others are trained anew. A pixels student keeps the
    denoiser too."""
    warm_start: bool = False
    """The others start from its weights."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class PixelsFlags:
    """For a pixels world alone."""

    prediction: Prediction | None = None
    """What the denoiser predicts: the clean latent, or v as in the paper."""
    rollout: int | None = None
    """Steps in a window, in place of the preset's. After the first, it sees its own frames."""
    context_frames: int | None = None
    """Past latents that the denoiser sees."""
    context_actions: int | None = None
    """Past actions that it sees."""
    context_noise: float | None = None
    """The most noise on them in training: 0.7, or 0 for none."""
    width: int | None = None
    """Of our own denoiser, in place of the preset's: a multiple of 8."""
    surprises: int | None = None
    """Classes of what can be new in a column, in place of 256. Where nothing ever comes into view
    by chance, 0 keeps objects better."""
    pretrained: str | None = None
    """For `gamengen`: the hub id or folder of Stable Diffusion, or of a U-Net of its class."""
    pretrained_autoencoder: str | None = None
    """The hub id or folder of Stable Diffusion's, if it is not in --pretrained."""
    gradient_checkpointing: bool = False
    """Compute activations twice, to save memory."""
    decoder_crop: int | None = None
    """Fine-tune the decoder on squares of this many pixels, to save time."""
    only_autoencoder: bool = False
    """Stop after the decoder, to look at it. Without this, the same run goes on."""


_SCRIPT_FLAGS = tuple(x.name for x in dataclasses.fields(ScriptFlags))
_PIXEL_FLAGS = ("decoder_steps", *(x.name for x in dataclasses.fields(PixelsFlags)))


@dataclasses.dataclass(frozen=True)
class TrainSettings(CommonFlags, ScriptFlags, WorldFlags, PixelsFlags):
    """Learn a scenario's script, or train a world on recordings. It is written to OUT/world. Under
    torchrun, all processes share a world's training."""

    def __post_init__(self) -> None:
        given = {x.name for x in dataclasses.fields(self) if getattr(self, x.name) != x.default}
        for name in sorted(given - {*_SCRIPT_FLAGS, *_ANY_FLAGS}) if self.scenario else ():
            raise UserError(f"{_flag(name)} is for a --recording, and not for a --scenario")
        for name in sorted(given & {*_SCRIPT_FLAGS}) if not self.scenario else ():
            raise UserError(f"{_flag(name)} needs a --scenario")
        if self.scenario:
            check_choice("with --scenario, --preset", self.preset, MAPPED_PRESETS)
            check_count("--real-steps", self.real_steps or 100, least=100, most=10**6)
        check_choice("--kind", self.kind, (None, "mapped", "pixels"))
        check_choice("--preset", self.preset, MAPPED_PRESETS if self.kind == "mapped" else PRESETS)
        if self.kind == "mapped" and self.pixel_flags:
            raise UserError(f"{self.pixel_flags[0]} is for --kind pixels")
        if self.kind == "pixels" and (self.dynamics_steps or "dynamics" in self.keep):
            raise UserError("only --kind mapped has dynamics, to train or to keep")
        check_choice("--prediction", self.prediction, (None, "latent", "v"))
        check_seed(self.seed)
        counts = [x.name for x in dataclasses.fields(self) if x.name.endswith("_steps")]
        for name in (*counts, "batch_size", "rollout", "accumulate"):
            if (value := getattr(self, name)) is not None:
                check_count(_flag(name), value)
        for name in ("width", "decoder_crop"):
            if (value := getattr(self, name)) is not None and (value < 8 or value % 8):
                raise UserError(f"{_flag(name)} must be a multiple of 8, not {value}")
        for name, value in self._context.items():
            check_count(_flag(name), value, most=MOST_CONTEXT)
        check_count("--surprises", self.surprises or 0, least=0, most=4096)
        if not 0 <= (self.context_noise or 0) <= 10:
            raise UserError(f"--context-noise must be from 0 to 10, not {self.context_noise}")
        if self.pretrained and not PRESETS[self.preset].pretrained:
            raise UserError("--pretrained needs --preset gamengen")
        if (self.keep or self.warm_start) and not self.base_world:
            raise UserError("--keep and --warm-start need a --base-world")
        if self.decoder_crop and not self.resolved_preset().pretrained_autoencoder:
            raise UserError("--decoder-crop is for a pretrained autoencoder")

    @property
    def pixel_flags(self) -> list[str]:
        """Those that were given, and that mean nothing to a mapped world."""
        names = (x for x in _PIXEL_FLAGS if x != "decoder_steps" or not self.base_world)
        return [_flag(x) for x in names if getattr(self, x) != getattr(TrainSettings, x)]

    @property
    def _context(self) -> dict[str, Any]:
        return _given(context_frames=self.context_frames, context_actions=self.context_actions)

    @property
    def kept(self) -> list[str]:
        return sorted({"autoencoder", *self.keep}) if self.base_world else []

    def resolved_preset(self) -> Preset:
        """A pixels world's."""
        sources = _given(
            pretrained=self.pretrained,
            pretrained_autoencoder=self.pretrained_autoencoder or self.pretrained,
        )
        if self.pretrained_autoencoder:
            sources["decoder_schedule"] = PRESETS["gamengen"].decoder_schedule
            sources["autoencoder_schedule"] = None
        if self.base_world and not self.decoder_steps:
            sources["decoder_schedule"] = None
        preset = replace(PRESETS[self.preset], **sources)
        changes = self._context
        for stage in STAGES:
            name, steps = f"{stage}_schedule", getattr(self, f"{stage}_steps")
            if schedule := getattr(preset, name):
                changes[name] = replace(schedule, **_given(steps=steps, batch_size=self.batch_size))
            elif steps:
                raise UserError(f"--{stage}-steps: this preset has no such stage")
        changes["denoiser"] = preset.denoiser | _given(width=self.width, choices=self.surprises)
        recipe = _given(
            prediction=self.prediction, context_noise=self.context_noise, rollout=self.rollout
        )
        return replace(preset, recipe=replace(preset.recipe, **recipe), **changes)

    @property
    def picture_steps(self) -> dict[str, int]:
        """Those that were given, for a script's own pictures."""
        return _given(
            **{x: getattr(self, f"{x}_steps") for x in ("autoencoder", "denoiser", "student")}
        )

    @property
    def retrains_pictures(self) -> bool:
        """Where a base world has its own. Its networks fit only each other, so all go or stay."""
        return bool(self.picture_steps) and not {"denoiser", "student"} & set(self.keep)

    def command(self, kind: str = "pixels") -> str:
        """The command, with no folder of the user's."""
        words = [f"--kind {kind} --preset {self.preset}"]
        for field in dataclasses.fields(self):
            name, value = field.name, getattr(self, field.name)
            if name not in (*_UNNOTED, "only_autoencoder") and value != field.default:
                given = "" if value is True else f" {shlex.quote(str(without_folders(value)))}"
                words += [_flag(name) + given] * (
                    kind == "pixels" or _flag(name) not in self.pixel_flags
                )
        if self.base_world:
            base = any_world(None, self.base_world)[1].world_hash
            words.append(f"--base-world <{base}> --keep {' '.join(self.kept)}")
        return f"neural-doom train {' '.join(words)} --seed {self.seed}"


def without_folders(value: Any) -> Any:
    """A hub id stays whole."""
    return Path(value).name if isinstance(value, str) and Path(value).exists() else value


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
