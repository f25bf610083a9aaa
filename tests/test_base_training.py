"""From real episodes to a base, at toy size."""

import json

import numpy as np
import pytest
from test_formats import SAMPLES

from neural_doom_env.cli.main import main
from neural_doom_env.data import telemetry
from neural_doom_env.errors import UserError
from neural_doom_env.kernels.fields import BODY, BUTTONS, COUNTER, THRUST
from neural_doom_env.worlds.mapped.checkpoint import base_folder, load_base


def test_it_measures_dooms_constants_and_a_second_run_repeats_nothing(
    tmp_path, capsys, monkeypatch, make
):
    monkeypatch.setattr("neural_doom_env.pipelines.base._BATCH_SIZE", 64)
    flags = "--tours 8 --fights 4 --errands 4 --steps 20 --maps 0 --workers 1 --json"
    words = ["base", *flags.split(), "--out", str(tmp_path)]
    assert main(words) == 0
    (vocabulary, rules, _), manifest = load_base(base_folder(tmp_path))
    assert (
        rules.body[BODY.friction] == pytest.approx(29 / 32, abs=1e-4)
        and rules.body[BODY.radius] == 16
    )
    assert rules.thrusts[BUTTONS.index("MOVE_FORWARD"), THRUST.ahead] == pytest.approx(
        25 / 32, abs=1e-3
    )
    assert rules.gains[vocabulary.kinds.index("ArmorBonus"), 0, COUNTER.armor] == 1
    paths = sorted(tmp_path.glob("episodes/*"))
    assert manifest.provenance.real_steps == sum(len(telemetry.load(x).actions) for x in paths)

    first, times = capsys.readouterr().out, [x.stat().st_mtime_ns for x in paths]
    assert main(words) == 0 and capsys.readouterr().out == first
    assert (
        times == [x.stat().st_mtime_ns for x in paths]
        and json.loads(first)["world_hash"] == manifest.world_hash
    )
    env = make("NeuralDoom-v0", checkpoint=tmp_path, maps=[1_000_001], obs_type="state")
    assert env.reset(seed=0)[1]["health"] == 100 and np.isfinite(env.step(3)[0]).all()


def test_it_will_not_measure_on_its_training_maps(capsys):
    assert main(["base", "--checkpoint", "base", "--first-map", "999990"]) == 2
    assert "are trained on" in capsys.readouterr().err


def test_the_sample_of_telemetry_opens_and_a_damaged_one_is_named(tmp_path):
    episode = telemetry.load(sample := SAMPLES / "telemetry-1.npz")
    assert episode.header.ending == "death" and episode.counters[-1, COUNTER.health] <= 0
    assert len(episode.objects) == len(episode.actions) + 1 == len(episode.heights)
    data = sample.read_bytes()
    for damaged in (data[: len(data) // 2], data[:999] + bytes(99) + data[1098:], b""):
        (tmp_path / "x.npz").write_bytes(damaged)
        with pytest.raises(UserError, match="is damaged"):
            telemetry.load(tmp_path / "x.npz")


def test_the_shipped_base_is_small_and_measured():
    _, manifest = load_base(folder := base_folder("base"))
    assert sum(path.stat().st_size for path in folder.iterdir()) < 3 * 2**20
    assert (
        manifest.scores["world_hash"] == manifest.world_hash and manifest.scores["first_map"] == 0
    )
