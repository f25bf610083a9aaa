"""`ablate`, at toy size."""

import json

from msgspec.structs import replace

from neural_doom_env.cli.main import main
from neural_doom_env.manifest import find_world
from neural_doom_env.training.presets import PRESETS


def test_only_the_denoisers_differ_and_a_second_run_trains_nothing(tmp_path, monkeypatch, capsys):
    plain = {"decoder_schedule": None, "student_schedule": None}
    toy = replace(PRESETS["debug"], recipe=PRESETS["ablation"].recipe, **plain)
    monkeypatch.setitem(PRESETS, "ablation", toy)
    monkeypatch.setattr("neural_doom_env.agents.ppo.ROLLOUT_STEPS", 64)
    monkeypatch.setattr("neural_doom_env.training.loop._validate", lambda *_: None)
    flags = ["ablate", "--out", str(tmp_path), "--real-steps", "64", "--clips", "2"]
    flags += ["--contexts", "1", "--sampling-steps", "1"]
    assert main([*flags, "--json"]) == 0
    variants = json.loads(capsys.readouterr().out)["variants"]
    trained = ["base", "no-noise", "context-1", "random-data"]
    assert list(variants) == [*trained, "noisy-sampling", "steps-1"]
    assert len({variant["next_frame"] for variant in variants.values()}) == 6

    files = [find_world(None, tmp_path / name)[1].files for name in trained]
    for name, count in (("autoencoder", 1), ("reward_head", 1), ("denoiser", 4)):
        assert len({each[f"{name}.safetensors"] for each in files}) == count

    monkeypatch.delattr("neural_doom_env.pipelines.train.PixelTrainer.train")
    assert (
        main(flags) == 0 and f"{variants['no-noise']['next_frame']:.2f}" in capsys.readouterr().out
    )
    assert (tmp_path / "standing-still.png").exists()
