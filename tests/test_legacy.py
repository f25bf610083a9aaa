"""Earlier releases' screen-space worlds still play, start from real frames, and are measured."""

from pathlib import Path

import pytest

from neural_doom_env.checkpoint import load_world
from neural_doom_env.data.recording import Recording
from neural_doom_env.errors import UserError
from neural_doom_env.evaluation.fidelity import measure_fidelity
from neural_doom_env.manifest import find_world
from neural_doom_env.pipelines.train import TrainSettings, train

SAMPLES = Path(__file__).parent / "samples"
SHORT = {f"{stage}_steps": 1 for stage in ("autoencoder", "head", "denoiser", "student")}


@pytest.mark.parametrize("name", ["world-1", "world-2"])
def test_it_is_measured(name, recording):
    episodes = Recording([recording]).split("test")[:1]
    psnr = measure_fidelity(load_world(checkpoint=SAMPLES / name), episodes, 0)["psnr"]
    assert 15 < psnr["given_true_state"]["frame"] < psnr["copy_last_frame"]["frame"]


def test_a_context_places_the_player_by_its_poses(make):
    real, env = (make(x, checkpoint=SAMPLES / "world-3") for x in ("RealDoom-v0", "NeuralDoom-v0"))
    seen = real.reset(seed=0)[0]
    context = {"frames": [seen["screen"]], "actions": [], "variables": [seen["gamevariables"]]}
    env.reset(options={"context": context | {"poses": [[-400, 250, 90]]}})
    assert env.unwrapped.simulator.state.games.place[0, :2].tolist() == [-400, 250]


def test_it_has_one_event_temperature(make_vec):
    with pytest.raises(UserError, match="for each env"):
        make_vec("NeuralDoom-v0", 2, checkpoint=SAMPLES / "world-2", event_temperature=[1, 2])


def test_as_a_base_it_gives_a_world_from_the_recording_alone(recording, tmp_path):
    old = {"base_world": str(SAMPLES / "world-2"), "warm_start": True}
    with pytest.warns(UserWarning, match="no longer trained"):
        train(TrainSettings((recording,), tmp_path, "debug", device="cpu", **SHORT | old))
    manifest = find_world(None, tmp_path)[1]
    assert manifest.kind == "mapped" and len(manifest.provenance.commands) == 2
