"""The sizes of a world and of its training. One code path serves them all."""

from typing import Literal

from msgspec.structs import replace

from neural_doom_env.scenario import Scenario
from neural_doom_env.support.storage import Record


class Schedule(Record, frozen=True):
    steps: int
    batch_size: int  # over all processes
    learning_rate: float
    weight_decay: float = 0.01
    optimizer: Literal["muon", "adafactor"] = "muon"  # Adafactor's rate is constant


class Recipe(Record, frozen=True):
    """How the denoiser is trained, and how it samples by default."""

    prediction: Literal["latent", "v"] = "latent"
    context_noise: float = 0.7
    context_dropout: float = 0.0
    plain_loss: bool = False  # all noise levels and all frames count alike, as in the paper
    denoising_steps: int = 1
    guidance: float = 1.0


class Preset(Record, frozen=True):
    """A stage whose schedule is None is left out, and so is its network."""

    latent_channels: int
    context_frames: int
    context_actions: int
    most_objects: int
    autoencoder: dict[str, int]
    denoiser: dict[str, float]
    reward_head: dict[str, float]
    tracker: dict[str, int]
    student_noise_width: int
    autoencoder_schedule: Schedule | None  # a batch counts frames
    denoiser_schedule: Schedule  # windows
    head_schedule: Schedule  # steps of whole episodes
    tracker_schedule: Schedule | None  # steps
    student_schedule: Schedule | None  # steps of windows, each dreamed twice
    episode_starts: int
    recorded_starts: int
    decoder_schedule: Schedule | None = None  # frames
    atlas: dict[str, int] | None = None
    atlas_schedule: Schedule | None = None  # frames
    recipe: Recipe = Recipe()
    pretrained: str | None = None  # Stable Diffusion, in place of our autoencoder and denoiser

    def fitted_to(self, scenario: Scenario) -> "Preset":
        """A player who walks needs an atlas, and one who only turns a panorama."""
        fitted = self
        if not (scenario.is_level or self.pretrained):  # fine-tuning is for a HUD
            fitted = replace(fitted, decoder_schedule=None)
        if not scenario.roams:
            return replace(fitted, atlas_schedule=None)
        if self.atlas and self.atlas_schedule and not scenario.is_level:  # far less to remember
            atlas = self.atlas | {name: -(-self.atlas[name] // 2) for name in ("looks", "depths")}
            atlas["scenery_width"] = -(-atlas["scenery_width"] * 3 // 8)
            schedule = replace(self.atlas_schedule, steps=-(-self.atlas_schedule.steps // 4))
            fitted = replace(fitted, atlas=atlas, atlas_schedule=schedule)
        # The atlas takes the room of most start states.
        starts = {
            name: -(-getattr(self, name) // 8) for name in ("episode_starts", "recorded_starts")
        }
        if not scenario.is_level:  # whose episodes begin in many ways
            starts["episode_starts"] = 4 * self.episode_starts
        return replace(fitted, autoencoder=self.autoencoder | {"backdrop_rows": 0}, **starts)


class MappedPreset(Record, frozen=True):
    """A mapped world's. It is the same for every arena."""

    dynamics: dict[str, int]
    sketcher_width: int
    latent_channels: int
    autoencoder: dict[str, int]
    denoiser: dict[str, int]
    student_noise_width: int
    picture_frames: int  # held in memory, for all the networks that draw
    room_frames: int  # of those, for the room's textures
    dynamics_schedule: Schedule  # every batch counts steps
    sketcher_schedule: Schedule
    autoencoder_schedule: Schedule
    denoiser_schedule: Schedule
    student_schedule: Schedule
    episode_starts: int
    recorded_starts: int

    def for_a_level(self) -> "MappedPreset":
        """It has far more to learn, a status bar and several weapons, and always one start."""
        longer = {
            name: replace(
                schedule, steps=(1 if name == "sketcher_schedule" else 2) * schedule.steps
            )
            for name in self.__struct_fields__
            if isinstance(schedule := getattr(self, name), Schedule)
        }
        # The weapon is all the student's work, and it takes the longest to learn.
        longer["student_schedule"] = replace(
            self.student_schedule, steps=4 * self.student_schedule.steps
        )
        return replace(
            self,
            autoencoder={name: 3 * size // 2 for name, size in self.autoencoder.items()},
            picture_frames=3 * self.picture_frames // 2,
            room_frames=12 * self.room_frames,
            episode_starts=1,
            recorded_starts=self.recorded_starts // 2,
            **longer,
        )


MAPPED_PRESETS = {
    "debug": MappedPreset(
        dynamics={"width": 16, "object_width": 16},
        sketcher_width=4,
        latent_channels=2,
        autoencoder={"encoder_width": 8, "width": 8},
        denoiser={"width": 16, "blocks": 1},
        student_noise_width=2,
        picture_frames=64,
        room_frames=8,
        dynamics_schedule=Schedule(20, 32, 1e-2),
        sketcher_schedule=Schedule(10, 16, 1e-2),
        autoencoder_schedule=Schedule(20, 4, 1e-2),
        denoiser_schedule=Schedule(20, 4, 1e-2),
        student_schedule=Schedule(10, 8, 1e-2),
        episode_starts=2,
        recorded_starts=4,
    ),
    "cpu": MappedPreset(
        dynamics={"width": 128, "object_width": 64},
        sketcher_width=32,
        latent_channels=8,
        autoencoder={"encoder_width": 32, "width": 64},
        denoiser={"width": 128, "blocks": 2},
        student_noise_width=8,
        picture_frames=20_000,
        room_frames=1000,
        dynamics_schedule=Schedule(2000, 512, 6e-3, weight_decay=0.05),
        sketcher_schedule=Schedule(1000, 256, 1e-2),
        autoencoder_schedule=Schedule(1800, 24, 6e-3),
        denoiser_schedule=Schedule(1500, 64, 5e-3),
        student_schedule=Schedule(1000, 48, 3e-3),
        episode_starts=128,
        recorded_starts=32,
    ),
}


def mapped_preset(name: str) -> MappedPreset:
    """A base world brings its own sizes, so with one, any other preset's name means `cpu`."""
    return MAPPED_PRESETS.get(name, MAPPED_PRESETS["cpu"])


_DEBUG = Preset(
    latent_channels=2,
    context_frames=2,
    context_actions=4,
    most_objects=3,
    autoencoder={
        "encoder_width": 8,
        "decoder_width": 8,
        "decoder_blocks": 1,
        "backdrop_rows": 8,
        "backdrop_columns": 32,
    },
    denoiser={
        "width": 16,
        "condition_width": 8,
        "layout_width": 4,
        "reading_blocks": 1,
        "drawing_blocks": 1,
        "noise_shift": 2.0,
    },
    reward_head={
        "column_width": 2,
        "width": 8,
        "memory_width": 8,
        "sectors": 8,
        "sector_width": 2,
        "dropout": 0.1,
    },
    tracker={"mover_width": 8, "spotter_width": 4},
    atlas={"looks": 1, "depths": 6, "scenery_width": 4, "scenery_blocks": 1, "walker_width": 8},
    student_noise_width=2,
    autoencoder_schedule=Schedule(20, 4, 1e-2),
    decoder_schedule=Schedule(20, 4, 1e-2),
    atlas_schedule=Schedule(20, 2, 1e-2),
    denoiser_schedule=Schedule(20, 4, 1e-2),
    head_schedule=Schedule(20, 128, 1e-2),
    tracker_schedule=Schedule(20, 16, 1e-2),
    student_schedule=Schedule(10, 8, 1e-2),
    episode_starts=2,
    recorded_starts=4,
)

_CPU = Preset(
    latent_channels=8,
    context_frames=2,
    context_actions=6,
    most_objects=5,
    autoencoder={
        "encoder_width": 48,
        "decoder_width": 64,
        "decoder_blocks": 2,
        "backdrop_rows": 256,
        "backdrop_columns": 1536,
    },
    denoiser={
        "width": 128,
        "condition_width": 64,
        "layout_width": 96,
        "reading_blocks": 2,
        "drawing_blocks": 2,
        "noise_shift": 2.0,
    },
    reward_head={
        "column_width": 12,
        "width": 160,
        "memory_width": 64,
        "sectors": 32,
        "sector_width": 24,
        "dropout": 0.1,
    },
    tracker={"mover_width": 128, "spotter_width": 64},
    atlas={
        "looks": 16,
        "depths": 32,
        "scenery_width": 256,
        "scenery_blocks": 3,
        "walker_width": 96,
    },
    student_noise_width=4,
    autoencoder_schedule=Schedule(5000, 16, 5e-3),
    decoder_schedule=Schedule(3000, 16, 3e-3),
    atlas_schedule=Schedule(7000, 64, 6e-3),
    denoiser_schedule=Schedule(4000, 96, 4e-3),
    head_schedule=Schedule(1600, 1024, 4e-3, weight_decay=0.1),
    tracker_schedule=Schedule(5000, 512, 5e-3),
    student_schedule=Schedule(2000, 96, 2e-3),
    episode_starts=16,
    recorded_starts=184,
)

_GPU = replace(
    _CPU,
    context_frames=4,
    most_objects=8,
    autoencoder={
        "encoder_width": 128,
        "decoder_width": 192,
        "decoder_blocks": 4,
        "backdrop_rows": 512,
        "backdrop_columns": 3072,
    },
    denoiser={
        "width": 640,
        "condition_width": 192,
        "layout_width": 256,
        "reading_blocks": 6,
        "drawing_blocks": 4,
        "noise_shift": 2.0,
    },
    reward_head=_CPU.reward_head | {"column_width": 24, "width": 256, "sector_width": 32},
    tracker={"mover_width": 256, "spotter_width": 128},
    atlas={
        "looks": 48,
        "depths": 64,
        "scenery_width": 768,
        "scenery_blocks": 6,
        "walker_width": 256,
    },
    autoencoder_schedule=Schedule(10_000, 32, 3e-3),
    decoder_schedule=Schedule(2000, 32, 1e-3),
    atlas_schedule=Schedule(20_000, 256, 4e-3),
    denoiser_schedule=Schedule(30_000, 256, 2e-3),
    head_schedule=Schedule(3000, 4096, 3e-3, weight_decay=0.1),
    tracker_schedule=Schedule(10_000, 2048, 3e-3),
    student_schedule=Schedule(6000, 256, 1e-3),
    recorded_starts=512,
)

_GAMENGEN = replace(
    _GPU,
    pretrained="CompVis/stable-diffusion-v1-4",
    latent_channels=4,
    context_frames=64,
    context_actions=64,
    recipe=Recipe("v", context_dropout=0.1, plain_loss=True, denoising_steps=4, guidance=1.5),
    autoencoder={},
    denoiser={},
    autoencoder_schedule=None,
    decoder_schedule=Schedule(10_000, 128, 2e-5, 0.0, "adafactor"),
    denoiser_schedule=Schedule(700_000, 128, 2e-5, 0.0, "adafactor"),
    atlas_schedule=None,
    tracker_schedule=None,
    student_schedule=None,
    recorded_starts=64,
)

# The paper's design at the size of `cpu`: nothing but the denoiser knows what the level holds.
_ABLATION = replace(
    _CPU,
    context_frames=4,
    denoiser=_CPU.denoiser | {"layout_width": 0},
    recipe=Recipe(denoising_steps=4),
    reward_head=_CPU.reward_head | {"width": 64, "sectors": 8, "sector_width": 8},
    autoencoder_schedule=Schedule(1500, 16, 5e-3),
    decoder_schedule=None,
    atlas_schedule=None,
    denoiser_schedule=Schedule(1000, 48, 4e-3),
    head_schedule=Schedule(400, 512, 8e-3),
    tracker_schedule=None,
    student_schedule=None,
    recorded_starts=16,
)

PRESETS = {"debug": _DEBUG, "cpu": _CPU, "gpu": _GPU, "gamengen": _GAMENGEN, "ablation": _ABLATION}
