"""Other people's agents: `compare`, `transfer --agent`, and `table`."""

import csv
import shutil
import zipfile
from contextlib import nullcontext
from pathlib import Path

import gymnasium as gym
import imageio.v2 as imageio
import numpy as np
import pytest
import torch
from gymnasium.wrappers import FrameStackObservation, GrayscaleObservation
from sb3_contrib import RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize
from test_formats import SAMPLES

from neural_doom_env import compare
from neural_doom_env.agents import guests, make_ppo, make_vec_env, save_policy
from neural_doom_env.cli.main import main
from neural_doom_env.errors import UserError
from neural_doom_env.evaluation.transfer_result import read_result
from neural_doom_env.pipelines.table import interquartile_mean
from neural_doom_env.worlds.finding import any_world

pytestmark = pytest.mark.usefixtures("short_games")

SMALL = {"screen_size": (40, 48)}
TINY = {"policy_kwargs": {"net_arch": [8]}, "seed": 0}


@pytest.fixture
def basic(keep):
    return lambda **view: keep(
        make_vec_env("NeuralDoomBasic-v0", 2, 0, max_episode_steps=4, **view)
    )


def test_a_function_that_aims_beats_one_that_waits_in_both_games():
    def aims(states):
        left = states[:, 3 + 4] * 512
        return np.where(abs(left) < 20, 1, np.where(left > 0, 3, 2))

    before = torch.get_rng_state()
    good, idle = (
        compare(x, "basic", 4, obs_type="state") for x in (aims, lambda x: np.zeros(len(x), int))
    )
    assert idle.dream.mean == idle.real.mean == -4 * 28 and idle.real.margin == 0
    assert min(good.dream.mean, good.real.mean) > 0 and torch.get_rng_state().equal(before)


@pytest.mark.parametrize(
    ("view", "stack", "build"),
    [
        ({"obs_type": "screen"} | SMALL, 3, lambda x: DQN("CnnPolicy", x, buffer_size=1, **TINY)),
        ({"obs_type": "dict"} | SMALL, 2, lambda x: A2C("MultiInputPolicy", x, **TINY)),
        ({"obs_type": "state"}, 1, lambda x: RecurrentPPO("MlpLstmPolicy", x, **TINY)),
        ({"obs_type": "latent"}, 2, lambda x: A2C("MlpPolicy", x, **TINY)),
    ],
)
def test_a_zip_plays_as_it_would_in_sb3(basic, view, stack, build, tmp_path):
    venv = VecFrameStack(basic(**view), stack)
    (model := build(venv)).save(tmp_path / "agent.zip")
    guest = guests.from_file(tmp_path / "agent.zip", any_world("basic", None), "cpu", True)
    assert guest.view == view

    told, predict = [], guest.player.policy.predict
    guest.player.policy.predict = lambda *x: told.append(x[:2]) or predict(*x)
    seen, state, steps = venv.reset(), None, np.zeros(2, int)
    for _ in range(7):
        newest = torch.utils._pytree.tree_map(lambda x: np.split(x, stack, -1)[-1], seen)
        actions = guest.player(newest, steps)
        np.testing.assert_equal(told[-1], (seen, state if steps.any() else None))
        wanted, state = model.predict(seen, state, steps == 0, deterministic=True)
        assert actions.tolist() == wanted.tolist()
        seen, _, ended, _ = venv.step(np.array([2, 3]))
        steps = (steps + 1) * ~ended


@pytest.mark.parametrize("obs_type", ["dict", "screen", "latent", "state"])
def test_our_policy_file_says_what_it_observes(basic, obs_type, tmp_path):
    save_policy(make_ppo(basic(obs_type=obs_type), n_steps=128), tmp_path / "policy")
    guest = guests.from_file(tmp_path / "policy", any_world("basic", None), "cpu")
    assert guest.view["obs_type"] == obs_type


def test_a_mismatch_names_both_sides(basic):
    model = A2C("MlpPolicy", basic(obs_type="state"))
    with pytest.raises(UserError, match=r"Discrete\(4\), but take_cover .* Discrete\(3\)"):
        compare(model, "take_cover")
    with pytest.raises(UserError, match=r"state.*not with.*screen"):
        compare(model, "basic", obs_type="screen")


@pytest.mark.parametrize(
    "wrap",
    [
        VecNormalize,
        lambda x: VecNormalize(VecFrameStack(x, 2)),
        lambda x: VecFrameStack(VecNormalize(x), 2),
    ],
)
def test_a_model_with_its_statistics_sees_what_it_saw_in_sb3(basic, wrap):
    model = A2C("MlpPolicy", venv := wrap(basic(obs_type="state")), **TINY).learn(40)
    model.get_vec_normalize_env().training = False
    player, plain = (
        guests.from_model(model, any_world("basic", None)).player,
        basic(obs_type="state"),
    )
    told, predict = [], model.policy.predict
    model.policy.predict = lambda *x: told.append(x[0]) or predict(*x)
    venv.seed(0)
    wanted, seen = venv.reset(), plain.reset()
    for step in range(3):
        player(seen, np.full(2, step))
        np.testing.assert_equal(told[-1], wanted)
        wanted, seen = (x.step(np.array([1, 2]))[0] for x in (venv, plain))


def every_form(model, folder):
    model.save(folder / "agent.zip")
    save_policy(model, folder / "agent.safetensors")
    return folder / "agent.zip", PPO.load(folder / "agent.zip"), folder / "agent.safetensors"


@pytest.mark.parametrize("keys", [None, ["gamevariables"]])
@pytest.mark.parametrize("norm_obs", [True, False])
def test_without_its_statistics_a_normalized_agent_is_refused(basic, keys, norm_obs, tmp_path):
    venv = basic(obs_type="dict" if keys else "state")
    venv = VecNormalize(venv, norm_obs=norm_obs, norm_obs_keys=keys)
    for agent in every_form(make_ppo(venv, 0, n_steps=8, batch_size=16).learn(1), tmp_path):
        with pytest.raises(UserError, match=r"VecNormalize\.load") if norm_obs else nullcontext():
            assert compare(agent, "basic", 1).view["obs_type"] == ("dict" if keys else "state")


@pytest.mark.parametrize("is_gray", [True, False])
@pytest.mark.parametrize("name", ["basic", "health_gathering"])
def test_three_gray_frames_are_not_taken_for_one_in_colour(name, is_gray, keep, tmp_path):
    def make():
        env = gym.make("RealDoom-v0", scenario=name, obs_type="screen", screen_size=(60, 80))
        return FrameStackObservation(GrayscaleObservation(env), 3) if is_gray else env

    model = make_ppo(keep(DummyVecEnv([make])), 0, n_steps=8, batch_size=8)
    if is_gray:
        with pytest.raises(UserError, match="gray frames"):
            compare(model, name)
    for agent in (model.learn(1), *every_form(model, tmp_path)):
        with pytest.raises(UserError, match="gray frames") if is_gray else nullcontext():
            view = compare(agent, name, 1).view
            assert view == {"obs_type": "screen", "screen_size": (60, 80), "frame_stack": 1}


def test_a_policy_file_keeps_a_screen_size_that_matters(basic, tmp_path):
    save_policy(make_ppo(basic(obs_type="screen", **SMALL), n_steps=128), tmp_path / "policy")
    assert "'screen_size': (40, 48)" in repr(compare(tmp_path / "policy", "basic", 1))


def test_only_a_file_named_as_a_zip_is_unpickled(basic, tmp_path):
    A2C("MlpPolicy", basic(obs_type="state")).save(tmp_path / "agent.safetensors")
    zipfile.ZipFile(tmp_path / "empty.zip", "w").close()
    for name, cause in (
        ("agent.safetensors", "cannot read the policy"),
        ("empty.zip", "not saved by Stable-Baselines3"),
        ("none.zip", "missing"),
    ):
        with pytest.raises(UserError, match=cause):
            compare(tmp_path / name, "basic")


def test_transfer_scores_and_films_a_zip(basic, tmp_path, capsys):
    A2C("MultiInputPolicy", basic(**SMALL), **TINY).learn(10).save(tmp_path / "agent.zip")
    words = f"transfer --scenario basic --episodes 1 --agent {tmp_path}/agent.zip --out".split()
    assert main([*words, str(tmp_path / "out"), "--fine-tune", "1"]) == 2
    assert "--fine-tune takes" in capsys.readouterr().err
    assert main([*words, str(tmp_path / "out")]) == 0
    assert read_result(tmp_path / "out" / "result.json").agents[0].steps == 10
    assert "was shown dict at 48x40 RGB" in capsys.readouterr().out
    assert (tmp_path / "out" / "agent.mp4").stat().st_size


def test_the_interquartile_mean_ignores_a_wild_seed():
    middle, low, high = interquartile_mean(np.array([[-99, -99], [1, 3], [3, 5], [6, 6]]))
    assert low < middle == 3 < high
    _, low, high = interquartile_mean(np.random.default_rng(0).normal(size=(1, 400)))
    assert high - low == pytest.approx(2 * 1.96 / 20, rel=0.15)


def test_a_table_keeps_a_folders_name_as_text(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in (names := ["=1+1", "a $x_$, [b]"]):
        (tmp_path / name).mkdir()
        shutil.copy(SAMPLES / "transfer-result-1.json", tmp_path / name / "result.json")
    assert main(["table", *names, "--csv", "all.csv"]) == 0
    rows = list(csv.DictReader((tmp_path / "all.csv").read_text().splitlines()))
    assert [(x["run"], float(x["real"])) for x in rows] == [
        (name, figure) for name in ("'=1+1", names[1]) for figure in (0.25, 0.5)
    ]
    assert imageio.imread("runs/table.png").std() > 0
    assert main(["table", "runs"]) == 2 and "no finished run" in capsys.readouterr().err


def test_a_table_replaces_only_its_own_files_in_a_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(SAMPLES / "run-2", tmp_path / "run"))
    shutil.copy(SAMPLES / "transfer-result-1.json", "result.json")
    Path("seed").mkdir()
    kept = {x: Path(x).write_text(x) and x for x in ("curve.png", "seed/curve.csv")}
    for flag, name in (
        ("--csv", "result.json"),
        ("--csv", "seed/curve.csv"),
        ("--plot", "curve.png"),
    ):
        assert main(["table", ".", flag, name]) == 2
        assert f"{name} belongs to a run" in capsys.readouterr().err
    assert kept == {x: Path(x).read_text() for x in kept}
    for plot in ("all.png", "all.pdf", "all.svg") * 2:
        assert main(["table", ".", "--csv", "all.csv", "--plot", plot]) == 0
