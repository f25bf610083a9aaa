"""Earlier releases' worlds still play, start from real frames, and are measured."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from test_shipped_arenas import play, psnr

from neural_doom_env.checkpoint import load_world
from neural_doom_env.data.recording import Recording
from neural_doom_env.errors import UserError
from neural_doom_env.evaluation.fidelity import measure_fidelity
from neural_doom_env.evaluation.redrawn import RedrawnDoom
from neural_doom_env.pipelines.games import subject_of
from neural_doom_env.pipelines.train import TrainSettings, train
from neural_doom_env.simulator import STEPS_BEFORE_TRACING
from neural_doom_env.worlds.finding import any_world

SAMPLES = Path(__file__).parent / "samples"
SHORT = {f"{stage}_steps": 1 for stage in ("autoencoder", "head", "denoiser", "student")}


@pytest.mark.parametrize("name", ["world-1", "world-2"])
def test_it_is_measured(name, recording):
    episodes = Recording([recording]).split("test")[:1]
    world = subject_of(any_world(None, SAMPLES / name), "cpu", "float32")
    scores = measure_fidelity(world, episodes, 0)["psnr"]
    assert 15 < scores["given_true_state"]["frame"] < scores["copy_last_frame"]["frame"]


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
    manifest = any_world(None, tmp_path)[1]
    assert manifest.kind == "mapped" and len(manifest.provenance.commands) == 2


@pytest.fixture(scope="module")
def level(tmp_path_factory):
    shutil.unpack_archive(SAMPLES / "world-4-level.zip", folder := tmp_path_factory.mktemp("level"))
    return folder


def test_a_version_4_level_plays_as_it_did(level, make):
    env = make("NeuralDoom-v0", checkpoint=level, obs_type="screen", details=True, device="cpu")
    env.reset(seed=0)
    screen, *_, info = env.step(3)
    assert env.unwrapped.world_hash == "701ea783c3a42558"
    assert [screen.mean(), *info["pose"]] == pytest.approx([36.825, -410.85, 256.97, 0], abs=0.1)


def test_a_version_4_level_is_measured_and_redraws_the_twin(level, explored_level, keep, make):
    episode = max(Recording([explored_level]).episodes, key=lambda x: x.header.steps)
    scores = subject_of(any_world(None, level), "cpu").own_measures([episode], 0)
    damage = scores["chances"]["damage"]
    assert damage["expected"] == pytest.approx(damage["happened"], abs=3)
    games = (
        keep(RedrawnDoom(checkpoint=level)),
        make("RealDoom-v0", checkpoint=level, obs_type="screen"),
    )
    assert psnr(*([env.reset(seed=0), env.step(3)][1][0] for env in games)) > 14


def test_a_version_4_arena_starts_from_real_play_and_steps_as_a_trace(make, make_vec):
    world = {"checkpoint": SAMPLES / "world-4-mapped", "details": True}
    context = play(make("RealDoom-v0", **world), [0] * 3)
    envs = make_vec("NeuralDoom-v0", 2, obs_type="state", device="cpu", **world)
    info = envs.reset(options={"context": context})[1]
    assert info["pose"][0] == pytest.approx(context["poses"][-1], abs=0.01)
    for _ in range(STEPS_BEFORE_TRACING):
        states = envs.step(np.array([0, 1]))[0]
    assert envs.simulator.graph and states in envs.observation_space


@pytest.mark.parametrize(
    ("role", "table"),
    [("dynamics", "terrain.sides"), ("dynamics", "remains"), ("sketcher", "borders")],
)
def test_an_index_outside_its_table_is_refused(level, role, table):
    network = type(own := getattr(load_world(level), role)).from_config(own.config)
    network.load_state_dict(own.state_dict())
    network.check()
    network.get_buffer(table).view(-1)[-1] = 30_000
    with pytest.raises(ValueError, match=r"outside its tables|does not have|do not have"):
        network.check()


def test_a_level_draws_what_comes_into_view_after_many_steps(level, make, monkeypatch):
    monkeypatch.setattr("neural_doom_env.simulator.STEPS_BEFORE_TRACING", 2)
    env = make("NeuralDoom-v0", checkpoint=level, obs_type="screen").unwrapped
    env.reset(seed=0)
    *_, frame = (env.step(env.scenario.action("TURN_LEFT"))[0] for _ in range(12))
    assert (frame == env.restore_state(env.clone_state())[0]).all()
