"""Files from every released format still open, whole. Add samples; never change one."""

import json
import shutil
import zlib
from pathlib import Path

import pytest

from neural_doom_env.agents import load_policy, make_ppo, make_vec_env
from neural_doom_env.cli.main import main
from neural_doom_env.data.recording import Recording
from neural_doom_env.evaluation.transfer_result import read_result
from neural_doom_env.manifest import note_scores
from neural_doom_env.support.runs import claim

SAMPLES = Path(__file__).parent / "samples"


def test_recording_1():
    (episode,) = Recording([SAMPLES / "recording-1"]).episodes
    assert (episode.header.seed, episode.header.ending) == (3653403231, "timeout")
    assert (zlib.crc32(episode.frames()), zlib.crc32(episode.labels())) == (424553048, 15047922)
    assert episode.array("actions").tolist() == [1, 2] and episode.array("tics").tolist() == [4, 4]
    assert episode.variables(("AMMO2", "ANGLE"))[-1].tolist() == [26, 352.96875]
    assert episode.sprites()["x"].tolist() == [78, 74, 79, 67, 69, 67]


@pytest.mark.parametrize(
    ("name", "world_hash", "counters", "pixels"),
    [
        ("world-1", "42171a29e9d0827e", (25, 0, 100), (73.781, 26.462)),
        ("world-2", "984658ef2e60a994", (25, 0, 100), (77.682, 35.101)),
    ],
)
def test_a_world(make, name, world_hash, counters, pixels):
    env = make("NeuralDoom-v0", checkpoint=SAMPLES / name, device="cpu", dtype="float32")
    env.reset(seed=0)
    for action in (1, 2, 3):
        observation, *_, info = env.step(action)
    assert env.unwrapped.world_hash == world_hash
    assert (info["ammo"], info["kills"], info["health"]) == counters
    screen = observation["screen"]
    assert (screen.mean(), screen.std()) == pytest.approx(pixels, abs=0.01)


def test_evaluate_result_1_kept_in_a_manifest(tmp_path, capsys):
    folder = shutil.copytree(SAMPLES / "world-1", tmp_path / "world")
    result = json.loads((SAMPLES / "evaluate-result-1.json").read_text())
    note_scores(folder, "evaluate", result)
    assert main(["info", "--checkpoint", str(folder)]) == 0
    assert f"{result['psnr']['world']['objects']:.2f}" in capsys.readouterr().out


@pytest.mark.parametrize(("version", "total"), [(1, 0.7768), (2, 0.7808)])
def test_a_policy(keep, version, total):
    venv = keep(make_vec_env(checkpoint=SAMPLES / "world-1", obs_type="latent"))
    model = make_ppo(venv, seed=1, policy_kwargs={"net_arch": []})
    load_policy(model, SAMPLES / f"policy-{version}.safetensors")
    assert model.policy.action_net.weight.abs().sum().item() == pytest.approx(total, abs=1e-4)


def test_transfer_result_1():
    result = read_result(SAMPLES / "transfer-result-1.json")
    assert result.transfer() == pytest.approx((0.25 + 0.5) / (0.5 + 0.5))


def test_run_1(tmp_path):
    folder = shutil.copytree(SAMPLES / "run-1", tmp_path / "run")
    stored = json.loads((folder / "run.json").read_text())
    with claim(folder, "transfer", stored["settings"]):
        assert json.loads((folder / "run.json").read_text()) == stored
    with (
        pytest.warns(UserWarning, match="no note of its inputs"),
        claim(folder, "transfer", stored["settings"], {"world": "any"}),
    ):
        pass


def test_run_2(tmp_path):
    folder = shutil.copytree(SAMPLES / "run-2", tmp_path / "run")
    with claim(folder, "train", {"seed": 0}, {"recording": [1, 2]}):
        pass
    with (
        pytest.raises(ValueError, match="the recording changed"),
        claim(folder, "train", {"seed": 0}, {"recording": [1, 3]}),
    ):
        pass


def test_recording_2():
    recording = Recording([SAMPLES / "recording-2"])
    assert (recording.scenario.map, recording.scenario.variables) == ("E1M1", ("HEALTH",))
    assert ("livingreward", "-0.25") in recording.scenario.settings
    assert recording.episodes[0].array("rewards").tolist() == [-1, -1]


def test_world_3_and_its_twin(make, env_id):
    env = make(env_id, checkpoint=SAMPLES / "world-3")
    env.reset(seed=0)
    observation, reward, _, truncated, info = [env.step(action) for action in (3, 2)][-1]
    assert (reward, truncated, info["ammo"]) == (-1, True, 50)
    if env_id == "NeuralDoom-v0":
        screen = observation["screen"]
        assert env.unwrapped.world_hash == "8327946c3e644feb"
        assert (screen.mean(), screen.std()) == pytest.approx((35.335, 19.238), abs=0.01)


def test_study_1(capsys):
    folder = SAMPLES / "study-1"
    flags = ["--out", str(folder), "--answers", str(folder / "answers.json"), "--json"]
    assert main(["study", *flags]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [row["picked_real"] for row in result["people"]] == [0.5, 0.5]
    assert [row["picked_real"] for row in result["classifier"]] == [1, 0.5]


def test_world_4(make, tmp_path):
    """Only its manifest is new."""
    folder = shutil.copytree(SAMPLES / "world-3", tmp_path / "world")
    shutil.copy(SAMPLES / "world-4" / "manifest.json", folder)
    manifest = make("NeuralDoom-v0", checkpoint=folder).unwrapped.simulator.world.manifest
    assert (manifest.format_version, manifest.counter_limits) == (4, (50, 2**19, 100))
    assert [(x.episodes, x.folder) for x in manifest.provenance.sources] == [
        (1, "runs/1-recording")
    ]


def test_recording_3():
    recording = Recording([SAMPLES / "recording-3"])
    (episode,) = recording.episodes
    assert (
        recording.lines()[0].tolist() == [-800, 0, -735, 306, 1, 0] and len(recording.lines()) == 18
    )
    assert episode.actors()["x"][:2] == pytest.approx([-587.29, 219.73], abs=0.01)
    assert episode.array("sectors").tolist() == [[0, 0, 0, 300]]


@pytest.mark.parametrize(("obs_type", "mean"), [("state", 0.03681), ("screen", 59.02)])
def test_world_4_mapped(obs_type, mean, make):
    world = SAMPLES / "world-4-mapped"
    env = make("NeuralDoom-v0", checkpoint=world, obs_type=obs_type, device="cpu")
    env.reset(seed=0)
    assert env.unwrapped.world_hash == "63f7be09a431fe8d"
    assert env.step(1)[0].mean() == pytest.approx(mean, rel=0.005)


def test_recording_3_of_another_game():
    recording = Recording([SAMPLES / "recording-3-other"])
    (episode,) = recording.episodes
    assert (recording.scenario.env, zlib.crc32(episode.frames())) == ("Lanes-v0", 3614509138)
    assert episode.array("rewards").sum() == 8


@pytest.mark.parametrize(
    ("name", "world_hash", "pixels"),
    [
        ("world-4-pixels", "5d4ce33b6042b6a5", (49.346, 23.635)),
        ("world-4-surprises", "ab0623ab171af9e3", (49.635, 24.061)),
        ("world-4-odometer", "6bae6f5bf1654f4c", (53.942, 43.089)),
    ],
)
def test_world_4_pixels(make, name, world_hash, pixels):
    env = make("NeuralDoom-v0", checkpoint=SAMPLES / name, device="cpu")
    env.reset(seed=0)
    screen = env.step(1)[0]["screen"]
    assert env.unwrapped.world_hash == world_hash
    assert (screen.mean(), screen.std()) == pytest.approx(pixels, abs=0.02)
