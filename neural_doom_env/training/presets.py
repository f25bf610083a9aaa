"""The sizes of a world and of its training. One code path serves them all."""

from typing import Literal

from msgspec.structs import replace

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
    rollout: int = 4  # steps in a window. After the first, a network sees its own frames
    teaching_steps: int = 8  # of the samples that the student copies
    denoising_steps: int = 1
    guidance: float = 1.0


class Preset(Record, frozen=True):
    """A pixels world's. A stage whose schedule is None is left out."""

    latent_channels: int
    context_frames: int
    context_actions: int
    autoencoder: dict[str, int]
    denoiser: dict[str, int]
    reward_head: dict[str, int]
    surveyed_frames: int  # for the usual colours
    autoencoder_schedule: Schedule | None  # a batch counts frames
    decoder_schedule: Schedule | None
    denoiser_schedule: Schedule  # in these two, windows
    student_schedule: Schedule | None
    head_schedule: Schedule
    episode_starts: int
    recorded_starts: int
    recipe: Recipe = Recipe()
    pretrained: str | None = None  # Stable Diffusion's U-Net, in place of our denoiser
    pretrained_autoencoder: str | None = None

    @property
    def draws_grain(self) -> bool:
        """Only a decoder with further blocks can, and it needs VGG to learn it."""
        is_own = self.decoder_schedule and not self.pretrained_autoencoder
        return bool(is_own and self.autoencoder.get("blocks"))


_DEBUG = Preset(
    latent_channels=2,
    context_frames=2,
    context_actions=4,
    autoencoder={"encoder_width": 8, "width": 8},
    denoiser={"width": 16, "reading_blocks": 1, "drawing_blocks": 1, "choices": 8},
    reward_head={"column_width": 2, "width": 8, "memory_width": 4},
    surveyed_frames=16,
    autoencoder_schedule=Schedule(20, 4, 1e-2),
    decoder_schedule=Schedule(20, 4, 1e-2),
    denoiser_schedule=Schedule(20, 4, 1e-2),
    student_schedule=Schedule(10, 8, 1e-2),
    head_schedule=Schedule(20, 64, 1e-2),
    episode_starts=2,
    recorded_starts=4,
)

_CPU = Preset(
    latent_channels=6,
    context_frames=2,
    context_actions=8,
    autoencoder={"encoder_width": 64, "width": 80},
    denoiser={"width": 128, "reading_blocks": 3, "drawing_blocks": 2, "choices": 256},
    reward_head={"column_width": 16, "width": 128, "memory_width": 64},
    surveyed_frames=2048,
    autoencoder_schedule=Schedule(3000, 32, 8e-3),
    decoder_schedule=Schedule(1500, 32, 5e-3),
    denoiser_schedule=Schedule(3500, 64, 4e-3),
    student_schedule=Schedule(400, 48, 3e-3),
    head_schedule=Schedule(1500, 1024, 4e-3, weight_decay=0.1),
    episode_starts=96,
    recorded_starts=16,
)

_SHARP = replace(
    _CPU,
    autoencoder={"encoder_width": 96, "width": 160, "blocks": 2},
    autoencoder_schedule=Schedule(4000, 32, 5e-3),
    decoder_schedule=Schedule(1500, 16, 3e-3),
    denoiser_schedule=Schedule(10_000, 64, 4e-3),
    student_schedule=Schedule(600, 48, 3e-3),
    head_schedule=Schedule(1000, 2048, 4e-3, weight_decay=0.1),  # with more, it overfits
    episode_starts=32,
)

# The same networks, so that any CPU plays them.
_GPU = replace(
    _SHARP,
    autoencoder_schedule=Schedule(4000, 64, 5e-3),
    decoder_schedule=Schedule(4000, 48, 3e-3),
    denoiser_schedule=Schedule(10_000, 384, 4e-3),
    student_schedule=Schedule(1000, 256, 3e-3),
)

_STABLE_DIFFUSION = "CompVis/stable-diffusion-v1-4"
_GAMENGEN = replace(
    _CPU,
    pretrained=_STABLE_DIFFUSION,
    pretrained_autoencoder=_STABLE_DIFFUSION,
    latent_channels=4,
    context_frames=64,
    context_actions=64,
    recipe=Recipe(
        "v",
        context_dropout=0.1,
        plain_loss=True,
        rollout=1,
        teaching_steps=4,
        denoising_steps=4,
        guidance=1.5,
    ),
    autoencoder={},
    denoiser={},
    reward_head={"column_width": 24, "width": 256, "memory_width": 128},
    head_schedule=Schedule(4000, 4096, 3e-3, weight_decay=0.1),
    autoencoder_schedule=None,
    decoder_schedule=Schedule(10_000, 128, 2e-5, 0.0, "adafactor"),
    denoiser_schedule=Schedule(700_000, 128, 2e-5, 0.0, "adafactor"),
    student_schedule=Schedule(1000, 128, 2e-5, 0.0, "adafactor"),
    episode_starts=16,
    recorded_starts=64,
)

# The paper's design at the size of `cpu`: no student, and so no training on its own frames.
_ABLATION = replace(
    _CPU,
    context_frames=4,
    denoiser={"width": 128, "reading_blocks": 3, "drawing_blocks": 1},
    recipe=Recipe(rollout=1, denoising_steps=4),
    autoencoder_schedule=Schedule(1500, 16, 6e-3),
    decoder_schedule=None,
    denoiser_schedule=Schedule(1000, 48, 4e-3),
    student_schedule=None,
    head_schedule=Schedule(400, 512, 8e-3),
    episode_starts=16,
)

PRESETS = {
    "debug": _DEBUG,
    "cpu": _CPU,
    "sharp": _SHARP,
    "gpu": _GPU,
    "gamengen": _GAMENGEN,
    "ablation": _ABLATION,
}
