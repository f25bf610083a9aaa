"""`train --recording` makes a script: of an arena, of a level, and of a Doom with other art."""

import json
import shutil

import gymnasium as gym
import numpy as np
import pytest
import safetensors.numpy
from gymnasium.utils.env_checker import check_env, data_equivalence
from test_shipped_arenas import play, psnr

from neural_doom_env.cli.main import main
from neural_doom_env.data.episode import write_episode
from neural_doom_env.data.recording import Recording
from neural_doom_env.errors import UserError
from neural_doom_env.game.wad import bundled_folder, read_directory
from neural_doom_env.objects import X, Y
from neural_doom_env.pipelines.record import RecordSettings, record
from neural_doom_env.pipelines.train import TrainSettings, train
from neural_doom_env.worlds.finding import any_world

STATE = {"obs_type": "state", "details": True, "device": "cpu"}


def weights(folder):
    return safetensors.numpy.load_file(f"{folder}/script.safetensors")


def test_both_ids_pass_gymnasiums_checker(mapped_world, env_id, make):
    env = make(env_id, checkpoint=mapped_world, obs_type="state", details=True)
    check_env(env.unwrapped, skip_render_check=True)


def test_a_state_means_the_same_in_both_games(mapped_world, recording, make):
    dream, real = (
        make(x, checkpoint=mapped_world, obs_type="state", details=True)
        for x in ("NeuralDoom-v0", "RealDoom-v0")
    )
    assert dream.observation_space == real.observation_space
    state, info = dream.reset(seed=0)
    engine, errors = real.unwrapped.engine, []
    for episode in Recording([recording]).episodes:  # the dream began as one of these did
        real.reset(seed=0)
        engine.start(episode.header.seed)
        real_state, real_info = real.unwrapped._observe()
        places = (np.sort(x["objects"][:, [X, Y]], 0) for x in (info, real_info))
        errors.append(
            abs(np.sort(state) - np.sort(real_state)).max() + abs(np.subtract(*places)).max()
        )
    assert min(errors) < 0.6 and state[3:].any()  # a start keeps whole units


def test_a_snapshot_holds_it_all(mapped_world, make_vec):
    own = {"checkpoint": mapped_world, "start": "recorded", "max_episode_steps": 9}
    envs = make_vec("NeuralDoom-v0", 3, **own, **STATE)
    envs.reset(seed=0)
    state, actions = envs.clone_state(), np.random.default_rng(0).integers(4, size=(30, 3))
    first = [envs.step(each) for each in actions]
    envs.restore_state(state)
    assert data_equivalence([envs.step(x) for x in actions], first, exact=True)


def test_a_pixels_world_says_what_it_lacks(debug_world):
    for arguments in ({"obs_type": "state"}, {"details": True}):
        with pytest.raises(ValueError, match="train --kind mapped"):
            gym.make("NeuralDoom-v0", checkpoint=debug_world, **arguments)


def test_evaluate_finds_an_untrained_world_unfit(
    mapped_world, recording, tmp_path, monkeypatch, capsys, short_wear, quick_verdict
):
    monkeypatch.setattr("neural_doom_env.pipelines.games.MOST_STEPS", 100)
    monkeypatch.setattr("neural_doom_env.evaluation.rollouts.STEPS", 8)
    monkeypatch.setattr("neural_doom_env.evaluation.fidelity._DRAWS", 2)
    monkeypatch.setattr("neural_doom_env.evaluation.strips._DRIFT_STEPS", (1,))
    flags = [*quick_verdict, "--episodes", 12, "--clips", 2, "--offline", "--out", tmp_path]
    flags += ["--checkpoint", mapped_world, "--recording", recording]
    assert main(["evaluate", *map(str, flags)]) == 1
    assert "not fit to train in" in capsys.readouterr().out
    result = json.loads((tmp_path / "result.json").read_text())
    seeing = {x["subject"] for x in result["verdict"]["checks"] if x["group"] == "seeing"}
    assert seeing == {"learner on states", "learner on frames", "scripted seeker"}
    assert (tmp_path / "halves.png").exists() and result["chances"]["damage"]["happened"]
    assert result["wear"]["moving, step 4"]["detail"] == pytest.approx(1, abs=0.05)
    guesses = result["rollouts"]["guesses"]
    assert np.mean(guesses["given_true_state"]["psnr"]) > np.mean(guesses["sketch_alone"]["psnr"])


@pytest.mark.parametrize("way", [{"keep": ("dynamics",)}, {"warm_start": True}, {}])
def test_a_base_world_is_kept_or_gone_on_from(recording, tmp_path, way):
    """The shipped script has seen more real steps, so a warm start keeps what that counted."""
    own = {"base_world": "defend_the_center", "device": "cpu"}
    made = train(TrainSettings((recording,), tmp_path, "debug", **own, **way))["world"]
    (folder, old), new = any_world("defend_the_center", None), any_world(None, made)[1]
    before, after = weights(folder), weights(made)
    same = {x.partition(".")[0] for x in before} - {
        x.partition(".")[0] for x in before if not np.array_equal(before[x], after.get(x))
    }
    assert ("dynamics" in same, "starts" in same) == ("keep" in way, bool(way))
    leans = [x["dynamics.leans.fate"].astype(float).ravel() for x in (before, after)]
    assert (abs(np.subtract(*leans)).max() < abs(leans[0]).max() / 4) == bool(way)
    assert new.provenance.real_steps == old.provenance.real_steps + Recording([recording]).steps


def test_a_recording_that_plays_differently_is_named(recording, tmp_path):
    data = shutil.copytree(recording, tmp_path / "data")
    for old in Recording([data]).episodes:
        names = ("actions", "rewards", "tics", "variables", "sprites", "actors", "sectors")
        arrays = {name: old.array(name).copy() for name in names}
        arrays["variables"][1:-1, 1] += 1
        write_episode(old.path, old.header, old.frames(), old.labels(), **arrays)
    with pytest.raises(UserError, match=r"safetensors plays differently"):
        train(TrainSettings((data,), tmp_path / "run", "debug"))


def test_a_level_plays_as_its_twin_does(explored_level, tmp_path, make):
    train(TrainSettings((explored_level,), tmp_path, "debug", kind="mapped"))
    games = [make(x, checkpoint=tmp_path, details=True) for x in ("NeuralDoom-v0", "RealDoom-v0")]
    check_env(games[0].unwrapped, skip_render_check=True)
    dream, real = (np.array(play(env, [3] * 10)["frames"]) for env in games)
    assert psnr(dream, real) > 25


def test_another_doom_gets_its_own_art_and_needs_its_wad_no_more(tmp_path, monkeypatch, make):
    """It is Freedoom with red and blue swapped."""
    wad = bytearray((usual := bundled_folder() / "freedoom1.wad").read_bytes())
    _, start, size = next(x for x in read_directory(usual) if x.name == "PLAYPAL")
    colours = np.frombuffer(wad, np.uint8, size, start).reshape(-1, 3)
    colours[:] = colours[:, ::-1].copy()
    (mine := tmp_path / "mine.wad").write_bytes(wad)
    monkeypatch.setenv("DOOMWADDIR", str(tmp_path))
    flags = {"envs": 4, "policy": "random", "wad": mine, "map": "E1M1"}
    record(RecordSettings(tmp_path / "data", "freedoom_e1m1", 0, 120, **flags))
    monkeypatch.setattr("neural_doom_env.training.mapped.pictures.studio._STILL_STEPS", 1)
    run = train(TrainSettings((tmp_path / "data",), tmp_path / "run", "debug", kind="mapped"))
    real = make("RealDoom-v0", checkpoint=run["world"], obs_type="screen").reset(seed=0)[0]
    mine.unlink()
    drawn, freedoom = (
        make("NeuralDoom-v0", checkpoint=x, obs_type="screen").reset(seed=0)[0]
        for x in (run["world"], "freedoom_e1m1")
    )
    own, other = (
        np.percentile(abs(x[:100] - real[:100].astype(int)).max(-1), 75) for x in (drawn, freedoom)
    )
    assert own < 6 < 12 < other
