"""Tuning a mapped world's pictures from a base world."""

import pytest
import torch

from neural_doom_env.checkpoint import load_world
from neural_doom_env.data.album import gather
from neural_doom_env.data.objects import object_masks
from neural_doom_env.data.recording import Recording
from neural_doom_env.pipelines.train import TrainSettings, train


@pytest.mark.parametrize(
    ("steps", "keep", "changed"),
    [
        (None, ("student",), set()),
        (2, ("student",), {"out"}),
        (2, (), {"out", "encoder.0"}),
    ],
)
def test_only_decoder_steps_tune_the_autoencoder_and_never_a_kept_latent(
    recording, mapped_world, tmp_path, steps, keep, changed
):
    short = {"decoder_steps": steps, "denoiser_steps": 1, "student_steps": 1}
    base = {"base_world": str(mapped_world), "keep": ("dynamics", *keep)}
    made = train(TrainSettings((recording,), tmp_path, "debug", device="cpu", **short, **base))
    old, new = (load_world(None, x).autoencoder.state_dict() for x in (mapped_world, made["world"]))
    layers = ("out", "encoder.0")
    assert {x for x in layers if not torch.equal(old[f"{x}.weight"], new[f"{x}.weight"])} == changed


def test_the_loss_sees_the_objects_that_evaluation_measures(recording, mapped_world):
    data, names = Recording([recording]), load_world(None, mapped_world).manifest.object_names
    album = gather(data, names, 8, 10**6)
    own = int(album.on_objects(album.rows(validation=False)).sum())
    wanted = sum(object_masks(x, names)[: x.header.steps].sum() for x in data.split("train"))
    assert own == pytest.approx(wanted, rel=0.05) and own > 0
