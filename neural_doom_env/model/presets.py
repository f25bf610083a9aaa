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
    most_objects: int
    autoencoder: dict[str, int]
    denoiser: dict[str, float]
    reward_head: dict[str, float]
    tracker: dict[str, int]
    student_noise_width: int
    autoencoder_schedule: Schedule  # a batch counts frames
    denoiser_schedule: Schedule  # windows
    head_schedule: Schedule  # steps of whole episodes
    tracker_schedule: Schedule  # steps
    student_schedule: Schedule  # steps of windows, each dreamed twice
    episode_starts: int
    recorded_starts: int


PRESETS = {
    "debug": Preset(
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
        student_noise_width=2,
        autoencoder_schedule=Schedule(20, 4, 1e-2),
        denoiser_schedule=Schedule(20, 4, 1e-2),
        head_schedule=Schedule(20, 128, 1e-2),
        tracker_schedule=Schedule(20, 16, 1e-2),
        student_schedule=Schedule(10, 8, 1e-2),
        episode_starts=2,
        recorded_starts=4,
    ),
    "cpu": Preset(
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
        student_noise_width=4,
        autoencoder_schedule=Schedule(5000, 16, 5e-3),
        denoiser_schedule=Schedule(4000, 96, 4e-3),
        head_schedule=Schedule(1600, 1024, 4e-3, weight_decay=0.1),
        tracker_schedule=Schedule(5000, 512, 5e-3),
        student_schedule=Schedule(2000, 96, 2e-3),
        episode_starts=16,
        recorded_starts=184,
    ),
}
