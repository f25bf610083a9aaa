"""Train each of a world's networks in turn, or keep it from an earlier world."""

import copy
import functools
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from accelerate.utils import broadcast_object_list

from neural_doom_env.checkpoint import World, describe_network
from neural_doom_env.data.objects import arrival_classes, crowd, object_names
from neural_doom_env.data.recording import Recording, Split
from neural_doom_env.data.rows import cached_rows
from neural_doom_env.data.timeline import Layout, Timeline, cached_latents
from neural_doom_env.manifest import FORMAT_VERSION, Manifest, Provenance, Sampling
from neural_doom_env.model.legacy.atlas import Atlas
from neural_doom_env.model.legacy.autoencoder import PATCH, Autoencoder
from neural_doom_env.model.legacy.denoiser import Denoiser
from neural_doom_env.model.legacy.ring_head import RingHead
from neural_doom_env.model.legacy.sampler import NOISE_BUCKETS
from neural_doom_env.model.legacy.stable_diffusion import StableAutoencoder, StableDenoiser
from neural_doom_env.model.legacy.student import Student
from neural_doom_env.model.legacy.tracker import Tracker
from neural_doom_env.reports.pictures import write_picture
from neural_doom_env.scenario import AMMO
from neural_doom_env.support.hardware import describe
from neural_doom_env.training.atlas_stage import AtlasStage, lay_out, sketches, survey
from neural_doom_env.training.autoencoder_stage import AutoencoderStage
from neural_doom_env.training.classes import representatives
from neural_doom_env.training.decoder_stage import DecoderStage, compare_bars
from neural_doom_env.training.denoiser_stage import DenoiserStage
from neural_doom_env.training.distillation_stage import DistillationStage
from neural_doom_env.training.head_stage import HeadStage, change_values, fit_turns
from neural_doom_env.training.loop import fit
from neural_doom_env.training.presets import Preset
from neural_doom_env.training.pretrained import load_pretrained
from neural_doom_env.training.start_states import choose_starts
from neural_doom_env.training.tracker_stage import TrackerStage

SPLITS: tuple[Split, Split] = ("train", "validation")

# A player who stands still has one frame copied over and over, and its errors grow by about 1% a
# step. A small pull towards the atlas's sketch outweighs that.
_ANCHOR = 0.04

T = TypeVar("T")


class WorldTrainer:
    """Every process runs this. Each encodes, and learns from, its own share of the episodes."""

    def __init__(
        self,
        preset: Preset,
        recording: Recording,
        out: Path,
        accelerator: Any,
        seed: int,
        rollout: int = 1,
        accumulate: int = 1,
        recompute: bool = False,
        base: World | None = None,
        keep: Collection[str] = (),
        warm: bool = False,
    ) -> None:
        self.preset, self.recording, self.out = preset, recording, out
        self.accelerator, self.seed, self.rollout = accelerator, seed, rollout
        self.recompute, self.base, self.keep = recompute, base, keep
        self.scenario, self.warm = recording.scenario, warm
        self.episodes = recording.split("train"), recording.split("validation")
        self.names = (
            base.manifest.object_names if base else object_names(self.episodes[0], self.scenario)
        )
        self.most_objects = min(
            max(preset.most_objects, crowd(self.episodes[0], self.names)), 3 * preset.most_objects
        )
        if base and base.tracker and "tracker" in keep:
            self.most_objects = base.tracker.count
        self.scores: dict[str, Any] = {}
        self._fit: Callable[..., None] = functools.partial(
            fit, run=out, seed=seed, accelerator=accelerator, accumulate=accumulate
        )

    def train(self, provenance: Callable[[str], Provenance]) -> World:
        """`provenance` takes a description of the hardware."""
        preset, recipe = self.preset, self.preset.recipe
        self.autoencoder = self._network("autoencoder", self._autoencoder)
        self.latent_shape = tuple(self.autoencoder.config["latent_shape"])
        self.shared = {"latent_shape": self.latent_shape, "num_actions": len(self.scenario.actions)}
        self.timelines = self._timeline(0), self._timeline(1)
        atlas = self._network("atlas", self._atlas) if preset.atlas_schedule else None
        if atlas:
            self._sketch(atlas)
        self.denoiser = self._network("denoiser", self._denoiser)
        head = self._network("reward_head", self._head)
        tracker = self._network("tracker", self._tracker) if preset.tracker_schedule else None
        student = self._network("student", self._student) if preset.student_schedule else None

        rng = np.random.default_rng(self.seed)
        counts = {"episode": preset.episode_starts, "recorded": preset.recorded_starts}
        starts = {
            kind: choose_starts(self.timelines[0], head, count, kind == "recorded", rng)
            for kind, count in counts.items()
        }
        networks: dict[str, Any] = {
            "autoencoder": self.autoencoder,
            "denoiser": self.denoiser,
            "reward_head": head,
            "student": student,
            "tracker": tracker,
            "atlas": atlas,
        }
        described: dict[str, Any] = {
            role: x and describe_network(x) for role, x in networks.items()
        }
        manifest = Manifest(
            format_version=FORMAT_VERSION,
            scenario=self.scenario,
            wads=self.recording.wads,
            latent_shape=self.latent_shape,
            object_names=self.names,
            sampling=Sampling(
                recipe.denoising_steps, guidance=recipe.guidance, anchor=_ANCHOR * bool(atlas)
            ),
            provenance=provenance(describe(self.accelerator.device)),
            scores=self.scores,
            most_counters=self._most_counters(),
            **described,
        )
        return World(manifest, starts=starts, **networks)

    def _most_counters(self) -> tuple[int, int, int]:
        own = self.recording.most_counters()
        ammo, kills, health = map(max, own, self.base.manifest.counter_limits if self.base else own)
        return ammo, kills, health

    def _network(self, role: str, train: Callable[[], Any]) -> Any:
        if role in self.keep:  # a copy, since loaded worlds are shared
            return copy.deepcopy(getattr(self.base, role)).to(self.accelerator.device)
        torch.manual_seed(self.seed)
        return train()

    def _or_earlier(self, role: str, new: Any) -> Any:
        """With a warm start, the base world's network trains on in place of a `new` one."""
        if not self.warm or getattr(self.base, role) is None:
            return new
        return copy.deepcopy(getattr(self.base, role)).requires_grad_(True)

    def _cache(self, name: str) -> Path:
        index, count = self.accelerator.process_index, self.accelerator.num_processes
        return self.out / f"{name}{f'-{index}-of-{count}' * (count > 1)}.latents"

    def _timeline(self, split: int) -> Timeline:
        preset, episodes = self.preset, self.episodes[split]
        if SPLITS[split] == "train":
            episodes = episodes[self.accelerator.process_index :: self.accelerator.num_processes]
        layout = Layout(
            self.scenario,
            preset.context_frames,
            preset.context_actions,
            self.names,
            self.most_objects if preset.tracker_schedule else 0,
            placed=preset.atlas_schedule is not None,
        )
        latents = cached_latents(self.autoencoder, episodes, self._cache(SPLITS[split]))
        return Timeline(episodes, latents, layout, self.out)

    def _agreed(self, measure: Callable[[Timeline], T]) -> T:
        """What the first process finds in its share. All must build the same network."""
        return broadcast_object_list([measure(self.timelines[0])])[0]

    def _autoencoder(self) -> Any:
        preset, size = self.preset, (self.scenario.height, self.scenario.width)
        autoencoder: Any
        if preset.pretrained:
            vae = load_pretrained(preset.pretrained, "vae")
            shape = StableAutoencoder.latent_shape_for(vae.config.latent_channels, *size)
            autoencoder = StableAutoencoder(shape, size[0], describe_network(vae).config)
            autoencoder.vae.load_state_dict(vae.state_dict())
            if self.recompute:
                autoencoder.vae.enable_gradient_checkpointing()
        else:
            shape = (preset.latent_channels, size[0] // PATCH, size[1] // PATCH)
            autoencoder = Autoencoder(shape, **preset.autoencoder)
        autoencoder.to(self.accelerator.device, memory_format=torch.channels_last)
        if preset.autoencoder_schedule:
            stage = AutoencoderStage(
                autoencoder, *self.episodes, self.names, self.scenario.is_level, self.scenario.roams
            )
            self._fit(stage, preset.autoencoder_schedule)
            stage.set_scale()
        if preset.decoder_schedule:
            small_hud = self.scenario.is_level and not preset.pretrained
            tuning = DecoderStage(autoencoder, *self.episodes, small_hud)
            real, before = tuning.bars()
            self._fit(tuning, preset.decoder_schedule)
            if self.scenario.is_level and self.accelerator.is_main_process:
                self.scores["decoder"], picture = compare_bars(real, before, tuning.bars()[1])
                write_picture(self.out / tuning.name / "hud.png", picture)
        return autoencoder.eval()

    def _atlas(self) -> Atlas:
        preset = self.preset
        sizes = (preset.atlas or {}) | self._agreed(survey)
        atlas = Atlas(context_actions=preset.context_actions, **self.shared, **sizes)
        lay_out(atlas, self.timelines[0])  # training starts from the first process's weights
        self._fit(AtlasStage(atlas, *self.timelines, self.autoencoder), preset.atlas_schedule)
        return atlas

    def _sketch(self, atlas: Atlas) -> None:
        for name, timeline in zip(SPLITS, self.timelines, strict=True):
            path, shape = self._cache(f"{name}-scenery"), timeline.latents.shape
            with self.accelerator.autocast():
                timeline.sceneries = cached_rows(
                    sketches(atlas, timeline), shape, path, "Sketching"
                )

    def _denoiser(self) -> Any:
        preset = self.preset
        shared = self.shared | {
            "context_frames": preset.context_frames,
            "context_actions": preset.context_actions,
            "noise_buckets": NOISE_BUCKETS,
            "prediction": preset.recipe.prediction,
        }
        denoiser: Any
        if preset.pretrained:
            unet = load_pretrained(preset.pretrained, "unet")
            denoiser = StableDenoiser(unet_config=describe_network(unet).config, **shared)
            denoiser.start_from(unet)
            del unet
            if self.recompute:
                denoiser.unet.enable_gradient_checkpointing()
        else:
            denoiser = Denoiser(
                arrival_classes=arrival_classes(self.names),
                hud=self.scenario.is_level,
                scenery=preset.atlas_schedule is not None,
                **shared,
                **preset.denoiser,
            )
        denoiser = self._or_earlier("denoiser", denoiser)
        denoiser.recompute = self.recompute
        stage = DenoiserStage(
            denoiser, *self.timelines, self.rollout, self.autoencoder, preset.recipe
        )
        self._fit(stage, preset.denoiser_schedule)
        return denoiser

    def _head(self) -> RingHead:
        scenario, changes, referee = self.scenario, self._agreed(change_values), None
        if not scenario.has_unit_rewards:
            rewards = (
                [] if scenario.has_formula else self._agreed(lambda x: representatives(x.rewards))
            )
            referee = {"frame_skip": scenario.frame_skip, "rewards": rewards}
        head = RingHead(
            change_values=changes,
            referee_config=referee,
            arrival_classes=arrival_classes(self.names),
            triggers=["ATTACK" in action for action in self.scenario.actions],
            pickups=scenario.is_level or max(changes[AMMO]) > 0,
            placed=self.preset.atlas_schedule is not None,
            **self.shared,
            **self.preset.reward_head,
        )
        head.turns.copy_(self._agreed(fit_turns))
        earlier = self._or_earlier("reward_head", head)
        if head.column or not earlier.column:  # a head that sees is no start for a blind one
            head = earlier
        self._fit(HeadStage(head, *self.timelines), self.preset.head_schedule)
        return head

    def _tracker(self) -> Tracker:
        tracker = Tracker(
            context_actions=self.preset.context_actions,
            most_objects=self.most_objects,
            strides=self.preset.atlas_schedule is not None,
            arrival_classes=arrival_classes(self.names),
            **self.shared,
            **self.preset.tracker,
        )
        # The weights alone, since a longer recording may need room for more objects.
        tracker.load_state_dict(self._or_earlier("tracker", tracker).state_dict())
        self._fit(TrackerStage(tracker, *self.timelines), self.preset.tracker_schedule)
        return tracker

    def _student(self) -> Student:
        student = Student(describe_network(self.denoiser).config, self.preset.student_noise_width)
        student.denoiser.load_state_dict(self.denoiser.state_dict())
        student = self._or_earlier("student", student)
        student.denoiser.recompute = self.recompute
        stage = DistillationStage(student, *self.timelines, self.autoencoder)
        self._fit(stage, self.preset.student_schedule)
        return student
