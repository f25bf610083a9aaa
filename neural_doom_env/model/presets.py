"""The sizes of a world and of its training. One code path serves them all."""

from neural_doom_env.storage import Record


class Schedule(Record, frozen=True):
    steps: int
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.01


class Preset(Record, frozen=True):
    latent_channels: int
    context_frames: int
    context_actions: int
    autoencoder: dict[str, int]
    denoiser: dict[str, float]
    reward_head: dict[str, float]
    autoencoder_schedule: Schedule  # a batch counts frames
    denoiser_schedule: Schedule  # windows
    head_schedule: Schedule  # episodes
    denoising_steps: int
    episode_starts: int
    recorded_starts: int


PRESETS = {
    "debug": Preset(
        latent_channels=2,
        context_frames=2,
        context_actions=3,
        autoencoder={"encoder_width": 8, "decoder_width": 8, "decoder_blocks": 1},
        denoiser={
            "width": 16,
            "condition_width": 8,
            "reading_blocks": 1,
            "drawing_blocks": 1,
            "noise_shift": 2.0,
        },
        reward_head={"column_width": 2, "width": 8, "memory_width": 8, "dropout": 0.1},
        autoencoder_schedule=Schedule(20, 4, 1e-2),
        denoiser_schedule=Schedule(20, 4, 1e-2),
        head_schedule=Schedule(20, 2, 1e-2),
        denoising_steps=2,
        episode_starts=2,
        recorded_starts=4,
    ),
    "cpu": Preset(
        latent_channels=8,
        context_frames=4,
        context_actions=6,
        autoencoder={"encoder_width": 48, "decoder_width": 64, "decoder_blocks": 2},
        denoiser={
            "width": 128,
            "condition_width": 64,
            "reading_blocks": 3,
            "drawing_blocks": 2,
            "noise_shift": 2.0,
        },
        reward_head={"column_width": 24, "width": 192, "memory_width": 128, "dropout": 0.1},
        autoencoder_schedule=Schedule(4000, 16, 5e-3),
        denoiser_schedule=Schedule(2800, 32, 4e-3),
        head_schedule=Schedule(1200, 6, 4e-3, weight_decay=0.1),
        denoising_steps=1,
        episode_starts=16,
        recorded_starts=184,
    ),
}
