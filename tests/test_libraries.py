"""Other people's RL libraries, run for real."""

import copy
import pickle
import shutil

import gymnasium as gym
import imageio.v2 as imageio
import minari
import numpy as np
import pytest
from gymnasium import wrappers
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env as sb3_make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecTransposeImage

from neural_doom_env.agents import make_vec_env
from neural_doom_env.cli.main import main
from neural_doom_env.data.recording import Recording

SMALL = {"obs_type": "screen", "screen_size": (40, 40), "max_episode_steps": 5}


def test_sb3s_subprocesses_frame_stack_and_evaluation(keep):
    venv = sb3_make_vec_env(
        "neural_doom_env:NeuralDoom-v0", 2, 0, env_kwargs=SMALL, vec_env_cls=SubprocVecEnv
    )
    venv = VecFrameStack(keep(venv), 4)
    real = VecTransposeImage(VecFrameStack(keep(make_vec_env("RealDoom-v0", **SMALL)), 4))
    callback = EvalCallback(real, n_eval_episodes=2, eval_freq=8)
    model = PPO("CnnPolicy", venv, n_steps=8, batch_size=16, n_epochs=1).learn(16, callback)
    assert model.observation_space.shape == (12, 40, 40) and np.isfinite(callback.last_mean_reward)


def test_sb3s_own_envs_share_one_copy_of_the_weights(keep):
    simulators = keep(sb3_make_vec_env("NeuralDoom-v0", 3)).get_attr("simulator")
    assert len({id(x.batch.artist.pictures.denoiser) for x in simulators}) == 1


def test_recurrent_ppo(keep):
    venv = VecFrameStack(keep(make_vec_env(n_envs=2, **SMALL | {"obs_type": "dict"})), 2)
    model = RecurrentPPO("MultiInputLstmPolicy", venv, n_steps=8, batch_size=16, n_epochs=1)
    assert [episode["l"] for episode in model.learn(16).ep_info_buffer] == [5, 5]


@pytest.mark.parametrize("games", [None, 3])
def test_torchrl(env_id, games, make, make_vec):
    from torchrl.envs import GymWrapper

    arguments = SMALL | {"obs_type": "dict"}
    env = (
        make_vec(env_id, games, autoreset_mode="SameStep", **arguments)
        if games
        else make(env_id, **arguments)
    )
    steps = GymWrapper(env, categorical_action_encoding=True).rollout(12, break_when_any_done=False)
    assert steps["screen"].shape == (*[games] * bool(games), 12, 40, 40, 3)
    truncated = steps["next", "truncated"].view(-1, 12)
    assert truncated[0].nonzero()[:, 0].tolist() == [4, 9]


def test_gymnasiums_single_wrappers(env_id, make, tmp_path):
    env = make(env_id, render_mode="rgb_array", **SMALL)
    env = wrappers.RecordVideo(wrappers.RecordEpisodeStatistics(env), str(tmp_path / "video"))
    env = wrappers.FrameStackObservation(wrappers.GrayscaleObservation(env), 4)
    env.reset(seed=0)
    observation, *_, info = [env.step(2) for _ in range(5)][-1]
    env.close()
    assert observation.shape == (4, 40, 40) and info["episode"]["l"] == 5
    with imageio.get_reader(next(tmp_path.glob("video/*.mp4"))) as video:
        assert video.count_frames() >= 5 and video.get_data(0).shape == (120, 160, 3)


def test_gymnasiums_vector_wrappers(env_id, make_vec, tmp_path):
    vector = wrappers.vector
    envs = make_vec(env_id, 2, render_mode="rgb_array", **SMALL)
    envs = vector.RecordVideo(vector.RecordEpisodeStatistics(envs), str(tmp_path / "video"))
    envs = vector.DictInfoToList(vector.NormalizeReward(vector.GrayscaleObservation(envs)))
    envs.reset(seed=0)
    observations, *_, infos = [envs.step(np.array([2, 3])) for _ in range(5)][-1]
    envs.close()
    assert observations in envs.observation_space and observations.shape == (2, 40, 40)
    assert infos[1]["episode"]["l"] == 5 and list(tmp_path.glob("video/*.mp4"))


COPIES = [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))]


@pytest.mark.parametrize("copied", COPIES)
@pytest.mark.parametrize("games", [None, 2])
def test_a_copy_of_a_world_goes_on_as_the_original_does(copied, games, make, make_vec):
    env = make_vec("NeuralDoom-v0", games) if games else make("NeuralDoom-v0")
    env.reset(seed=0)
    for _ in range(32):  # past the step at which it is traced
        env.step([2] * games if games else 2)
    twin = copied(env)
    action = [1] * games if games else 1
    np.testing.assert_equal(*([each.step(action) for _ in range(3)] for each in (twin, env)))


@pytest.mark.parametrize("copied", COPIES)
def test_a_copy_of_the_real_game_is_a_new_one(copied, make, keep):
    env = make("RealDoom-v0", scenario="basic", obs_type="screen")
    np.testing.assert_equal(env.reset(seed=1), keep(copied(env)).reset(seed=1))


def test_a_script_for_vizdooms_env_runs_with_only_the_id_changed(tmp_path, monkeypatch):
    import vizdoom.gymnasium_wrapper  # noqa: F401

    def script(name):
        with gym.make(name, frame_skip=4, render_mode="rgb_array") as env:
            observation, _ = env.reset(seed=0)
            first, total, done = observation["gamevariables"].tolist(), 0, False
            while not done:
                observation, reward, terminated, truncated, _ = env.step(np.int64(0))
                total, done = total + reward, terminated or truncated
            return first, total, env.action_space, observation["screen"].dtype, env.render().ndim

    monkeypatch.chdir(tmp_path)
    assert script("NeuralDoom-v0") == script("VizdoomDefendCenter-v1")


def test_a_recording_exports_to_minari_whole(recording, tmp_path, monkeypatch, capsys, make):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    assert main(["export", "--recording", str(recording)]) == 0
    dataset = minari.load_dataset("neural-doom/defend_the_center-v0")
    episodes = Recording([recording]).episodes
    assert dataset.observation_space == make("RealDoom-v0").observation_space
    assert len(dataset) == len(episodes)
    for ours, theirs in list(zip(episodes, dataset, strict=True))[::5]:
        screens = theirs.observations["screen"]
        assert len(screens) == ours.header.steps + 1
        np.testing.assert_equal(screens[: ours.header.frames], ours.frames())
        np.testing.assert_equal(theirs.rewards, ours.array("rewards"))
        assert theirs.terminations.sum() == (theirs.infos["health"][-1] <= 0)
        assert theirs.terminations[-1] != theirs.truncations[-1]
    assert main(["export", "--recording", str(recording)]) == 2
    assert "exists already" in capsys.readouterr().err


@pytest.mark.parametrize(
    "game", ["--scenario=basic", "--scenario=deadly_corridor", "--env=toy_game:Lanes-v0"]
)
def test_minari_recovers_the_env_and_each_episodes_seed(game, tmp_path, monkeypatch, keep):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    flags = f"{game} --policy random --learn-steps 0 --play-steps 100 --envs 1 --out".split()
    data = str(tmp_path / "data")
    assert main(["record", *flags, data]) == 0
    assert main(["export", "--recording", data, "--dataset", "game-v0"]) == 0
    shutil.rmtree(data)
    dataset = minari.load_dataset("game-v0")
    env, notes = keep(dataset.recover_environment()), dataset.storage.get_episode_metadata([1, 0])
    for number, note in zip([1, 0], notes, strict=True):
        episode = dataset[number]
        seen = [env.reset(seed=note["seed"])[0], *(env.step(x)[0] for x in episode.actions)]
        np.testing.assert_equal(
            np.stack([x["screen"] for x in seen]), episode.observations["screen"]
        )
