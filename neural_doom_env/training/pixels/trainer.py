"""From a recording to a pixels world: train each network in turn, or keep an earlier world's."""

import copy
import dataclasses
import functools
import math
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace

from neural_doom_env.checkpoint import describe_network
from neural_doom_env.data.recording import Recording, Split
from neural_doom_env.data.timeline import Timeline, cached_latents, outcomes_of
from neural_doom_env.evaluation.perceptual import LpipsVgg
from neural_doom_env.manifest import FORMAT_VERSION, Manifest, Provenance, Sampling
from neural_doom_env.reports.pictures import write_picture
from neural_doom_env.support.hardware import describe
from neural_doom_env.training.loop import fit
from neural_doom_env.training.pixels.autoencoder_stage import AutoencoderStage
from neural_doom_env.training.pixels.classes import representatives
from neural_doom_env.training.pixels.decoder_stage import (
    CellDecoderStage,
    DecoderStage,
    GrainStage,
    compare_bars,
)
from neural_doom_env.training.pixels.denoiser_stage import DenoiserStage, GuessStage
from neural_doom_env.training.pixels.head_stage import HeadStage
from neural_doom_env.training.pixels.pretrained import load_pretrained
from neural_doom_env.training.pixels.starts import choose_starts
from neural_doom_env.training.pixels.strides import measure_strides
from neural_doom_env.training.pixels.student_stage import StudentStage
from neural_doom_env.training.presets import Preset, Schedule
from neural_doom_env.worlds.pixels.autoencoder import CellAutoencoder, cells_in
from neural_doom_env.worlds.pixels.column_student import ColumnStudent
from neural_doom_env.worlds.pixels.denoiser import ColumnDenoiser, strides_of
from neural_doom_env.worlds.pixels.head import CHOICES, PixelHead
from neural_doom_env.worlds.pixels.stable_diffusion import StableAutoencoder, UnetDenoiser
from neural_doom_env.worlds.pixels.student import ColumnDrawer
from neural_doom_env.worlds.pixels.world import PixelWorld

SPLITS: tuple[Split, Split] = ("train", "validation")

_GUESS_SHARE = 0.15  # of the denoiser's steps, and before them
_GRAINS = 64  # one for each pixel of a cell


@dataclasses.dataclass(eq=False)
class PixelTrainer:
    """Every process runs this. Each encodes, and learns from, its own share of the episodes."""

    preset: Preset
    recording: Recording
    base: PixelWorld | None = None
    kept: Collection[str] = ()
    warm_start: bool = False
    recompute: bool = False
    decoder_crop: int | None = None
    only_autoencoder: bool = False
    vgg: Path | None = None  # its weights, for a decoder that is to draw grain

    def train(
        self,
        out: Path,
        accelerator: Any,
        seed: int,
        accumulate: int,
        provenance: Callable[[str], Provenance],
    ) -> PixelWorld | None:
        self.out, self.accelerator, self.seed = out, accelerator, seed
        self.scenario, self.scores = self.recording.scenario, dict[str, Any]()
        self.episodes = self.recording.split("train"), self.recording.split("validation")
        self._fit: Callable[..., None] = functools.partial(
            fit, run=out, seed=seed, accelerator=accelerator, accumulate=accumulate
        )
        self.autoencoder = self._network("autoencoder", self._autoencoder)
        if self.preset.decoder_schedule:
            self._tune_decoder(self.preset.decoder_schedule)
        if self.only_autoencoder:
            return None
        shape, recipe = list(self.autoencoder.config["latent_shape"]), self.preset.recipe
        self.shared: Any = {"latent_shape": shape, "num_actions": len(self.scenario.actions)}
        self.strides = self._strides()
        self.timelines = self._timeline(0), self._timeline(1)
        head = self._network("reward_head", self._head)
        self.denoiser = self._network("denoiser", self._denoiser)
        networks = {"autoencoder": self.autoencoder, "denoiser": self.denoiser, "reward_head": head}
        if self.preset.student_schedule:
            networks["student"] = self._network("student", self._student)
        most_counters = self.recording.most_counters()
        if self.base:
            most_counters = tuple(map(max, most_counters, self.base.manifest.counter_limits))  # type: ignore[assignment]
        manifest = Manifest(
            format_version=FORMAT_VERSION,
            scenario=self.scenario,
            wads=self.recording.wads,
            latent_shape=tuple(shape),
            object_names=[],
            sampling=Sampling(recipe.denoising_steps, guidance=recipe.guidance),
            provenance=provenance(describe(accelerator.device)),
            scores=self.scores,
            most_counters=most_counters,
            **{role: describe_network(x) for role, x in networks.items()},  # type: ignore[arg-type]
        )
        counts = self.preset.episode_starts, self.preset.recorded_starts
        timeline = self.timelines[0].on(torch.device("cpu"))
        starts = choose_starts(timeline, head.cpu().eval(), *counts, seed)
        return PixelWorld(manifest, starts=starts, **networks)

    def _network(self, role: str, train: Callable[[], Any]) -> Any:
        if role in self.kept:  # a copy, since loaded worlds are shared
            return copy.deepcopy(getattr(self.base, role)).to(self.accelerator.device)
        torch.manual_seed(self.seed)
        return train()

    def _earlier(self, role: str) -> Any:
        """With a warm start, the base world's network trains on in place of a new one."""
        earlier = getattr(self.base, role) if self.warm_start else None
        return earlier and copy.deepcopy(earlier).requires_grad_()

    def _strides(self) -> torch.Tensor:
        """A denoiser that goes on keeps its own."""
        if self.base and (self.warm_start or "denoiser" in self.kept):
            return strides_of(self.base.denoiser)
        if self.preset.pretrained:
            return torch.zeros((), dtype=torch.int32)
        return measure_strides(self.episodes[0], len(self.scenario.actions))

    def _timeline(self, split: int) -> Timeline:
        index, count = self.accelerator.process_index, self.accelerator.num_processes
        episodes = self.episodes[split] if split else self.episodes[0][index::count]
        cache = self.out / f"{SPLITS[split]}{f'-{index}-of-{count}' * (count > 1)}.latents"
        latents, preset = cached_latents(self.autoencoder, episodes, cache), self.preset
        sizes = preset.context_frames, preset.context_actions
        timeline = Timeline(episodes, latents, self.scenario, *sizes)
        timeline.log = timeline.log.sliding(self.strides)
        return timeline.on(self.accelerator.device)

    def _autoencoder(self) -> Any:
        preset, size = self.preset, [self.scenario.height, self.scenario.width]
        model: Any
        if preset.pretrained_autoencoder:
            vae = load_pretrained(preset.pretrained_autoencoder, "vae")
            shape = StableAutoencoder.latent_shape_for(vae.config.latent_channels, *size)
            model = StableAutoencoder(shape, size[0], describe_network(vae).config, size[1])
            model.vae.load_state_dict(vae.state_dict())
            if self.recompute:
                model.vae.enable_gradient_checkpointing()
        else:
            shape = [preset.latent_channels, *map(cells_in, size)]
            model = CellAutoencoder(shape, size, **preset.autoencoder)
            stage = AutoencoderStage(model, *self.episodes, preset.surveyed_frames)
            self._fit(stage, preset.autoencoder_schedule)
            stage.set_scale()
        return model.to(self.accelerator.device, memory_format=torch.channels_last).eval()

    def _tune_decoder(self, schedule: Schedule) -> None:
        if isinstance(self.autoencoder, CellAutoencoder):
            torch.manual_seed(self.seed)
            self.autoencoder = self.autoencoder.with_grains(_GRAINS if self.vgg else 0)
        model, (train, validation) = self.autoencoder, self.episodes
        stage: DecoderStage
        if not isinstance(model, CellAutoencoder):
            stage = DecoderStage(model, train, validation, self.decoder_crop)
        elif self.vgg:
            vgg = LpipsVgg(self.vgg, self.accelerator.device)
            stage = GrainStage(vgg, model, train, validation, self.preset.surveyed_frames)
        else:
            stage = CellDecoderStage(model, train, validation, self.preset.surveyed_frames)
        shows = self.scenario.is_level and self.accelerator.is_main_process
        before = stage.bars(schedule.batch_size) if shows else None
        self._fit(stage, schedule)
        if before:
            after = stage.bars(schedule.batch_size)[1]
            self.scores["decoder"], picture = compare_bars(*before, after)
            write_picture(self.out / stage.name / "hud.png", picture)

    def _head(self) -> PixelHead:
        outcomes = np.concatenate([outcomes_of(x, self.scenario) for x in self.episodes[0]])
        tables = {name: representatives(x) for name, x in zip(CHOICES, outcomes.T, strict=True)}
        counts = {name: len(table) for name, table in tables.items()}
        model = PixelHead(options=counts, **self.shared, **self.preset.reward_head)
        for name, table in tables.items():
            model.get_buffer(f"{name}_options")[:, 0] = torch.tensor(table)
        if earlier := self._earlier("reward_head"):  # a longer recording may bring new options
            own, learned = model.state_dict(), dict(earlier.named_parameters())
            model.load_state_dict(
                own | {k: x for k, x in learned.items() if x.shape == own[k].shape}
            )
        self._fit(HeadStage(model, self.timelines), self.preset.head_schedule)
        return model

    def _denoiser(self) -> Any:
        preset, model = self.preset, self._earlier("denoiser")
        parts = self.timelines, self.autoencoder.decode, preset.recipe
        shared = self.shared | {
            "context_frames": preset.context_frames,
            "context_actions": preset.context_actions,
            "prediction": preset.recipe.prediction,
        }
        if not model and preset.pretrained:
            unet = load_pretrained(preset.pretrained, "unet")
            model = UnetDenoiser(unet_config=describe_network(unet).config, **shared)
            model.start_from(unet)
            del unet
        student = self._earlier("student")
        if not model or isinstance(student, ColumnStudent):
            doubt = preset.recipe.context_noise * (preset.recipe.rollout > 1)
            config = shared | preset.denoiser | (student.config["teacher"] if student else {})
            own = {"doubt": doubt, "stride_actions": self.strides.ndim}
            model = self._saving_memory(ColumnDenoiser(**config | own))
            strides_of(model).copy_(self.strides)
            if student:  # in an earlier release's world, it has learned far more than its teacher
                model.load_state_dict(student.denoiser.state_dict(), strict=False)
            if model.config["choices"]:
                steps = math.ceil(_GUESS_SHARE * preset.denoiser_schedule.steps)
                guess = GuessStage(model, *parts)
                self._fit(guess, replace(preset.denoiser_schedule, steps=steps))
                guess.find_surprises()
        self._fit(DenoiserStage(self._saving_memory(model), *parts), preset.denoiser_schedule)
        return model

    def _student(self) -> Any:
        teacher, model = self.denoiser.requires_grad_(False), self._earlier("student")
        if isinstance(teacher, UnetDenoiser):
            model = self._saving_memory(model or copy.deepcopy(teacher).requires_grad_())
        elif not isinstance(model, ColumnDrawer):
            model = ColumnDrawer.like(teacher)
        decode, recipe = self.autoencoder.decode, self.preset.recipe
        stage = StudentStage(model, teacher, self.timelines, decode, recipe)
        self._fit(stage, self.preset.student_schedule)
        return model

    def _saving_memory(self, denoiser: Any) -> Any:
        if self.recompute and isinstance(denoiser, UnetDenoiser):
            denoiser.unet.enable_gradient_checkpointing()
        denoiser.recompute = self.recompute
        return denoiser
