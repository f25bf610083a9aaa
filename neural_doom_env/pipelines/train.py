"""From a recording to a world, one stage after another."""

import dataclasses
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from accelerate import Accelerator

from neural_doom_env.checkpoint import World, describe_network, save_world
from neural_doom_env.data.objects import arrival_classes, object_names
from neural_doom_env.data.recording import Recording, Split
from neural_doom_env.data.timeline import Layout, Timeline, cached_latents
from neural_doom_env.errors import UserError, check_choice, check_count
from neural_doom_env.hardware import describe, has_bf16, pick_device
from neural_doom_env.manifest import (
    FORMAT_VERSION,
    MANIFEST_FILE,
    Manifest,
    Provenance,
    Sampling,
    find_world,
)
from neural_doom_env.model.autoencoder import PATCH, Autoencoder
from neural_doom_env.model.denoiser import Denoiser, Prediction
from neural_doom_env.model.presets import PRESETS, Preset
from neural_doom_env.model.ring_head import RingHead
from neural_doom_env.model.student import Student
from neural_doom_env.model.tracker import Tracker
from neural_doom_env.runs import claim
from neural_doom_env.training.autoencoder_stage import AutoencoderStage
from neural_doom_env.training.denoiser_stage import NOISE_BUCKETS, DenoiserStage
from neural_doom_env.training.distillation_stage import DistillationStage
from neural_doom_env.training.head_stage import HeadStage, change_values, fit_turns
from neural_doom_env.training.loop import fit
from neural_doom_env.training.start_states import choose_starts
from neural_doom_env.training.tracker_stage import TrackerStage

_SPLITS: tuple[Split, Split] = ("train", "validation")


@dataclasses.dataclass(frozen=True)
class TrainSettings:
    """Train a world on recordings. It is written to OUT/world."""

    recording: tuple[Path, ...] = (Path("runs/recording"),)
    """One or more folders that `record` wrote."""
    out: Path = Path("runs/train")
    """The run's folder. The same command resumes it."""
    preset: str = "cpu"
    """`cpu`, or `debug` to try the pipeline in seconds."""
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
    prediction: Prediction = "latent"
    """What the denoiser predicts: the clean latent, or v as in the paper."""
    rollout: int = 1
    """Steps in a window of the denoiser's. After the first, it sees its own frames; 1 is plain
    teacher forcing. The student always trains on its own frames."""
    seed: int = 0
    device: str = "auto"

    def __post_init__(self) -> None:
        check_choice("--preset", self.preset, PRESETS)
        check_choice("--prediction", self.prediction, ("latent", "v"))
        check_count("--rollout", self.rollout)
        check_count("--seed", self.seed, least=0)

    def resolved_preset(self) -> Preset:
        preset, schedules = PRESETS[self.preset], {}
        for stage in ("autoencoder", "head", "denoiser", "tracker", "student"):
            if (steps := getattr(self, f"{stage}_steps")) is not None:
                check_count(f"--{stage}-steps", steps)
                schedule = getattr(preset, f"{stage}_schedule")
                schedules[f"{stage}_schedule"] = msgspec.structs.replace(schedule, steps=steps)
        return msgspec.structs.replace(preset, **schedules)

    def command(self) -> str:
        """The command as provenance, which names no folder of the user's."""
        preset = self.resolved_preset()
        return (
            f"neural-doom train --preset {self.preset} "
            f"--autoencoder-steps {preset.autoencoder_schedule.steps} "
            f"--head-steps {preset.head_schedule.steps} "
            f"--denoiser-steps {preset.denoiser_schedule.steps} "
            f"--tracker-steps {preset.tracker_schedule.steps} "
            f"--student-steps {preset.student_schedule.steps} "
            f"--prediction {self.prediction} --rollout {self.rollout} --seed {self.seed}"
        )


def train(settings: TrainSettings) -> dict[str, str]:
    preset, device = settings.resolved_preset(), pick_device(settings.device)
    recording = Recording(settings.recording)
    for name in _SPLITS:
        if max(episode.header.frames for episode in recording.split(name)) <= settings.rollout:
            raise UserError(f"no {name} episode is long enough for --rollout {settings.rollout}")
    identity = {
        "command line": settings.command(),
        "preset": preset,
        "recording": {"commands": recording.commands, "steps": recording.steps},
    }
    folder = settings.out / "world"
    with claim(settings.out, "train", identity):
        if not (folder / MANIFEST_FILE).exists():
            save_world(_fit_world(settings, preset, recording, device), folder)
    return {"world": str(folder), "world_hash": find_world(None, folder)[1].world_hash}


def _fit_world(
    settings: TrainSettings, preset: Preset, recording: Recording, device: torch.device
) -> World:
    if device.type == "cuda":
        torch.cuda.set_device(device)
    precision = "bf16" if has_bf16(device) else "no"
    accelerator = Accelerator(cpu=device.type == "cpu", mixed_precision=precision)
    run: dict[str, Any] = {"run": settings.out, "seed": settings.seed, "accelerator": accelerator}
    scenario = recording.scenario
    latent_shape = (preset.latent_channels, scenario.height // PATCH, scenario.width // PATCH)
    episodes = [recording.split(name) for name in _SPLITS]

    torch.manual_seed(settings.seed)
    autoencoder = Autoencoder(latent_shape, **preset.autoencoder)
    stage = AutoencoderStage(autoencoder.to(memory_format=torch.channels_last), *episodes)
    fit(stage, preset.autoencoder_schedule, **run)
    stage.set_scale()

    names = object_names(episodes[0])
    layout = Layout(
        scenario, preset.context_frames, preset.context_actions, names, preset.most_objects
    )
    training, validation = (
        Timeline(
            group, cached_latents(autoencoder, group, settings.out / f"{name}.latents"), layout
        )
        for name, group in zip(_SPLITS, episodes, strict=True)
    )
    shared = {
        "latent_shape": latent_shape,
        "num_actions": len(scenario.actions),
        "arrival_classes": arrival_classes(names),
    }

    torch.manual_seed(settings.seed)
    denoiser = Denoiser(
        context_frames=preset.context_frames,
        context_actions=preset.context_actions,
        noise_buckets=NOISE_BUCKETS,
        prediction=settings.prediction,
        **shared,
        **preset.denoiser,
    )
    drawing = DenoiserStage(denoiser, training, validation, settings.rollout, autoencoder)
    fit(drawing, preset.denoiser_schedule, **run)

    torch.manual_seed(settings.seed)
    head = RingHead(change_values=change_values(training), **shared, **preset.reward_head)
    head.turns.copy_(fit_turns(training))
    fit(HeadStage(head, training, validation), preset.head_schedule, **run)

    torch.manual_seed(settings.seed)
    tracker = Tracker(
        context_actions=preset.context_actions,
        most_objects=preset.most_objects,
        **shared,
        **preset.tracker,
    )
    fit(TrackerStage(tracker, training, validation), preset.tracker_schedule, **run)

    torch.manual_seed(settings.seed)
    student = Student(describe_network(denoiser).config, preset.student_noise_width)
    student.denoiser.load_state_dict(denoiser.state_dict())
    distilling = DistillationStage(student, training, validation, autoencoder)
    fit(distilling, preset.student_schedule, **run)

    rng = np.random.default_rng(settings.seed)
    starts = {
        "episode": choose_starts(training, head, preset.episode_starts, mid_game=False, rng=rng),
        "recorded": choose_starts(training, head, preset.recorded_starts, mid_game=True, rng=rng),
    }
    commands = (*recording.commands, settings.command())
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        scenario=scenario,
        wads=recording.wads,
        latent_shape=latent_shape,
        object_names=names,
        autoencoder=describe_network(autoencoder),
        denoiser=describe_network(denoiser),
        reward_head=describe_network(head),
        student=describe_network(student),
        tracker=describe_network(tracker),
        sampling=Sampling(denoising_steps=1),
        provenance=Provenance(
            recording.steps, commands, msgspec.to_builtins(preset), describe(device)
        ),
    )
    return World(manifest, autoencoder, denoiser, head, starts, student, tracker)
