"""LPIPS and FVD, whole, on stand-in weights: the standard ones are large downloads."""

import json

import numpy as np
import pytest
import torch
from conftest import skip_verdict
from safetensors.torch import load_file, save_file
from scipy import linalg

from neural_doom_env.cli.main import main
from neural_doom_env.errors import UserError
from neural_doom_env.evaluation import perceptual
from neural_doom_env.support.storage import sha256


class StandInI3d(torch.nn.Module):
    def forward(self, x: torch.Tensor, rescale: bool, resize: bool, return_features: bool):
        assert rescale and resize and return_features and x.shape[1] == 3 and x.max() > 1
        return torch.cat([x.mean((2, 3, 4)), x.diff(dim=2).abs().mean((2, 3, 4))], 1)


def narrow_vgg():
    """VGG-16's layers, at its own width only where LPIPS reads them."""
    layers, last = [], 3
    for count, wide in zip((2, 2, 3, 3, 3), (64, 128, 256, 512, 512), strict=True):
        for width in [4] * (count - 1) + [wide]:
            layers += [torch.nn.Conv2d(last, width, 3, padding=1), torch.nn.ReLU()]
            torch.nn.init.kaiming_normal_(layers[-2].weight)
            last = width
        layers.append(torch.nn.MaxPool2d(2))
    return torch.nn.Sequential(*layers)


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    torch.manual_seed(0)
    torch.save(perceptual.alexnet().state_dict(prefix="features."), folder / "alexnet.pth")
    torch.jit.script(StandInI3d()).save(folder / "i3d.pt")
    save_file(narrow_vgg().state_dict(prefix="features."), folder / "vgg.safetensors")
    files = {"LPIPS": "alexnet.pth", "FVD": "i3d.pt", "LPIPS-VGG": "vgg.safetensors"}
    return {metric: folder / file for metric, file in files.items()}


@pytest.mark.parametrize("metric", perceptual.STANDARDS)
def test_another_networks_weights_are_refused(metric, stand_ins):
    with pytest.raises(UserError, match=f"{stand_ins[metric].name} is not .* of {metric}"):
        perceptual.find_weights(metric, stand_ins[metric], offline=True)


def test_a_failed_download_skips_the_metric(monkeypatch):
    def unreachable(file):
        raise ConnectionError

    standard = perceptual.STANDARDS["FVD"]._replace(download=unreachable)
    monkeypatch.setitem(perceptual.STANDARDS, "FVD", standard)
    assert perceptual.find_weights("FVD", None, offline=False) is None


def test_alexnet_has_the_standard_files_names_and_size():
    weights = perceptual.alexnet().state_dict()
    assert {name.split(".")[0] for name in weights} == {"0", "3", "6", "8", "10"}
    assert sum(weight.numel() for weight in weights.values()) == 2_469_696


def test_lpips_grows_with_the_damage(stand_ins):
    rng = np.random.default_rng(0)
    frame = rng.integers(64, 192, (8, 8, 3)).repeat(10, 0).repeat(10, 1)
    spoiled = frame + rng.integers(-1, 2, frame.shape) * np.array([0, 10, 60]).reshape(3, 1, 1, 1)
    lpips = perceptual.Lpips(stand_ins["LPIPS"], torch.device("cpu"))
    same, near, far = lpips(np.stack([frame] * 3).astype(np.uint8), spoiled.astype(np.uint8))
    assert same == 0 < near < far


def test_lpips_vgg_is_torchmetrics_own(stand_ins, monkeypatch):
    from torchmetrics.functional.image import lpips

    weights, backbone = load_file(stand_ins["LPIPS-VGG"]), narrow_vgg()
    backbone.load_state_dict({name.removeprefix("features."): x for name, x in weights.items()})
    monkeypatch.setattr(lpips, "_get_tv_model_features", lambda *_, **__: backbone)
    frames = np.random.default_rng(0).integers(256, size=(2, 3, 40, 48, 3), dtype=np.uint8)
    pixels = torch.tensor(frames).permute(0, 1, 4, 2, 3) / 255
    wanted = lpips._LPIPS(net="vgg")(*pixels, normalize=True).detach().flatten()
    ours = perceptual.LpipsVgg(stand_ins["LPIPS-VGG"], torch.device("cpu"))
    assert ours.distance(*map(ours.features, frames)) == pytest.approx(wanted.numpy(), rel=1e-3)


def test_the_frechet_distance_is_its_formula():
    first, second = np.random.default_rng(0).normal(size=(2, 50, 4))
    second = 3 * second + 1
    a, b = np.cov(first.T), np.cov(second.T)
    wanted = np.square(first.mean(0) - second.mean(0)).sum() + np.trace(
        a + b - 2 * linalg.sqrtm(a @ b)
    )
    assert perceptual.frechet_distance(first, second) == pytest.approx(wanted)


def test_evaluate_reports_each_when_their_weights_are_the_standard_ones(
    stand_ins, recording, debug_world, tmp_path, monkeypatch
):
    flags = ["--recording", recording, "--checkpoint", debug_world, "--out", tmp_path]
    for metric, path in stand_ins.items():
        standard = perceptual.STANDARDS[metric]._replace(sha256=sha256(path))
        monkeypatch.setitem(perceptual.STANDARDS, metric, standard)
        flags += [f"--{metric.lower()}-weights", path]
    monkeypatch.setattr("neural_doom_env.evaluation.rollouts.STEPS", 32)
    monkeypatch.setattr("neural_doom_env.evaluation.strips._DRIFT_STEPS", (1,))
    skip_verdict(monkeypatch)
    assert main(["evaluate", *map(str, flags), "--clips", "2"]) == 1
    result = json.loads((tmp_path / "result.json").read_text())
    guesses = result["rollouts"]["guesses"]
    assert not result["skipped"] and "skipped" not in (tmp_path / "report.html").read_text()
    for metrics in guesses.values():
        assert len(metrics["lpips"]) == len(metrics["psnr"]) == 32
        assert metrics["fvd_16"] > 0 and metrics["fvd_32"] > 0 and metrics["lpips_vgg"] > 0
    assert guesses["copy_last_frame"]["fvd_32"] < guesses["copy_first_frame"]["fvd_32"]
    assert guesses["copy_last_frame"]["lpips"][0] == guesses["copy_first_frame"]["lpips"][0]
