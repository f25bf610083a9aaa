"""The `gamengen` preset: on a tiny model in Stable Diffusion's layout, and at full size on meta."""

import json
import shutil

import pytest
import torch
from diffusers import AutoencoderKL, UNet2DConditionModel
from tiny_diffusion import FOUR_LEVELS, save_tiny_diffusion, tiny_unet

from neural_doom_env.checkpoint import describe_network, load_world
from neural_doom_env.errors import UserError
from neural_doom_env.manifest import Sampling
from neural_doom_env.pipelines.record import RecordSettings, record
from neural_doom_env.pipelines.train import TrainSettings, train
from neural_doom_env.training import loop
from neural_doom_env.training.pixels import denoiser_stage
from neural_doom_env.training.presets import PRESETS, Schedule
from neural_doom_env.worlds.pixels.past import EVENTS, HISTORY, Past
from neural_doom_env.worlds.pixels.stable_diffusion import StableAutoencoder, UnetDenoiser
from neural_doom_env.worlds.pixels.world import Painter

SD_1_4_VAE = FOUR_LEVELS | {"block_out_channels": [128, 256, 512, 512], "layers_per_block": 2}
SD_1_4_UNET = {"sample_size": 64, "cross_attention_dim": 768}  # the rest are diffusers' defaults


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    return save_tiny_diffusion(tmp_path_factory.mktemp("tiny-sd"))


def past_of(frames, shape, device="cpu"):
    with torch.device(device):
        latents, actions = torch.randn(1, frames, *shape), torch.zeros(1, frames).long()
        events, age = torch.zeros(1, HISTORY, EVENTS), torch.ones(1)
        return Past(torch.ones(1, 3).long(), latents, actions, events, age, events[:, 0], 0 * age)


def test_the_preset_is_the_papers_recipe():
    preset = PRESETS["gamengen"]
    assert preset.denoiser_schedule == Schedule(700_000, 128, 2e-5, 0.0, "adafactor")
    assert (preset.context_frames, preset.context_actions) == (64, 64)
    recipe = preset.recipe
    assert (recipe.prediction, recipe.denoising_steps, recipe.guidance) == ("v", 4, 1.5)
    assert (recipe.context_noise, recipe.context_dropout) == (0.7, 0.1)


def test_the_full_size_networks_have_the_papers_shapes():
    shape = StableAutoencoder.latent_shape_for(4, 240, 320)
    with torch.device("meta"):
        assert UNet2DConditionModel(**SD_1_4_UNET).num_parameters() == 859_520_964  # SD 1.4's
        autoencoder = StableAutoencoder(shape, 240, SD_1_4_VAE)
        denoiser = UnetDenoiser(shape, 23, 64, 64, "v", SD_1_4_UNET)
        latent = autoencoder.encode(torch.empty(1, 3, 240, 320))
    assert autoencoder.num_parameters() == 83_653_863
    assert latent.shape == (1, 4, 32, 40) and autoencoder.decode(latent).shape == (1, 3, 240, 320)
    assert denoiser.unet.conv_in.weight.shape == (320, 4 * 65, 3, 3)
    assert denoiser.unet.class_embedding.weight.shape == (10, 1280)
    past = past_of(64, shape, "meta")
    assert denoiser.read(past, past.age).tokens.shape == (1, 64 + 1, 768)
    paint = Painter(denoiser, None, Sampling(1, guidance=1.5))
    assert paint(past, latent.flatten(1)).shape == latent.shape


@torch.no_grad()
def test_the_widened_unet_starts_as_the_pretrained_one_and_has_ten_buckets_of_noise():
    torch.manual_seed(0)
    unet, past = tiny_unet(), past_of(3, (4, 8, 8))
    denoiser = UnetDenoiser([4, 8, 8], 2, 3, 3, "v", describe_network(unet).config)
    denoiser.start_from(unet)
    noisy, prompt = torch.randn(1, 4, 8, 8), denoiser.read(past, torch.tensor([0.5]))
    torch.testing.assert_close(
        denoiser(noisy, torch.ones(1), prompt), unet(noisy, 999, prompt.tokens).sample
    )
    levels = torch.tensor([0, 0.06, 0.08, 0.69, 0.7])
    assert denoiser.read(past, levels).noise_bucket.tolist() == [0, 0, 1, 9, 9]


class Sum:
    """Its answer is the past's sum plus the actions'."""

    prediction, noise_shift = "latent", 1.0

    def __init__(self):
        self.config = {"context_frames": 2, "latent_shape": [1, 1, 1]}

    def read(self, past, context_noise):
        return past.latents.sum(1) + past.actions.sum()

    def __call__(self, noisy, time, reading):
        return reading


def test_guidance_strengthens_the_past_and_not_the_actions():
    past = past_of(2, (1, 1, 1))
    past = past._replace(latents=torch.ones(1, 2, 1, 1, 1), actions=torch.tensor([[10]]))
    drawn = Painter(Sum(), None, Sampling(4, guidance=1.5))(past, torch.zeros(1, 1))
    assert drawn.item() == pytest.approx(1.5 * 2 + 10)


def test_record_train_and_make(pretrained, tmp_path, make, monkeypatch):
    # Fewer validation frames: even a tiny VAE is slow at this size.
    monkeypatch.setattr(loop, "_VALIDATION_BATCHES", 1)
    monkeypatch.setattr(denoiser_stage, "_PICTURED_STEPS", (1,))
    recorded = {"envs": 2, "policy": "random", "resolution": "320x240"}
    record(RecordSettings(tmp_path / "recording", "freedoom_e1m1", 0, 12, **recorded))
    short = {"decoder_steps": 1, "denoiser_steps": 2, "head_steps": 1, "student_steps": 1}
    short |= {"batch_size": 2, "decoder_crop": 64}
    saving = {"accumulate": 2, "gradient_checkpointing": True, "device": "cpu"}
    apart = {"pretrained": pretrained / "unet", "pretrained_autoencoder": pretrained / "vae"}
    settings = {name: str(folder) for name, folder in apart.items()} | short | saving
    train(TrainSettings((tmp_path / "recording",), tmp_path / "train", "gamengen", **settings))

    env = make("NeuralDoom-v0", checkpoint=tmp_path / "train", device="cpu")
    env.reset(seed=0)
    assert env.step(1)[0]["screen"].shape == (240, 320, 3)
    simulator = env.unwrapped.simulator
    assert simulator.state.games.latents.shape == (1, 64, 4, 32, 40)
    for steps, guidance in ((4, 1.5), (1, 1)):  # the teacher, and then its student
        ddim = simulator.stepper.painter.ddim
        assert (len(ddim.updates), ddim.guidance) == (steps, guidance)
        assert (ddim.denoiser is simulator.world.student) == (steps == 1)
        env.unwrapped.denoising_steps = 1
    world, vae = (
        load_world(tmp_path / "train"),
        AutoencoderKL.from_pretrained(pretrained / "vae"),
    )
    assert torch.equal(
        world.autoencoder.vae.encoder.conv_in.weight, vae.encoder.conv_in.weight.half()
    )
    assert world.denoiser.unet.conv_in.weight[:, 4:].any()
    assert str(pretrained.parent) not in (tmp_path / "train/world/manifest.json").read_text()


def as_pickle(folder):
    (folder / "unet/diffusion_pytorch_model.safetensors").rename(folder / "unet/model.bin")


def as_inpainting(folder):
    path = folder / "unet/config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"in_channels": 9}))


def as_one_file(folder):
    shutil.rmtree(folder)
    folder.write_bytes(b"a checkpoint")


def swapped(folder):
    shutil.copytree(folder / "unet", folder / "vae", dirs_exist_ok=True)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (as_pickle, "no safetensors"),
        (as_inpainting, "other networks"),
        (as_one_file, "single file"),
        (swapped, "no AutoencoderKL"),
        (lambda folder: shutil.rmtree(folder / "vae"), "vae/config.json"),
    ],
)
def test_weights_in_another_layout_are_named(spoil, message, pretrained, recording, tmp_path):
    spoil(folder := shutil.copytree(pretrained, tmp_path / "my-weights"))
    with pytest.raises(UserError, match=message) as error:
        train(TrainSettings((recording,), tmp_path / "out", "gamengen", pretrained=str(folder)))
    assert "my-weights" in str(error.value) and not (tmp_path / "out").exists()
