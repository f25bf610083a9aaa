"""A pixels world of any Gymnasium game or Minari dataset, from no telemetry at all."""

import json
import shutil

import gymnasium as gym
import minari
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from minari.data_collector import EpisodeBuffer
from msgspec.structs import replace
from test_formats import SAMPLES
from toy_game import lane_in

from neural_doom_env import compare
from neural_doom_env.checkpoint import load_world
from neural_doom_env.cli.main import main
from neural_doom_env.data.recording import Recording
from neural_doom_env.data.timeline import Timeline, cached_latents
from neural_doom_env.envs.other import describe_env
from neural_doom_env.errors import UserError
from neural_doom_env.evaluation.pixel_subject import PixelSubject
from neural_doom_env.manifest import Sampling
from neural_doom_env.pipelines import improve
from neural_doom_env.training.pixels import starts as pixel_starts
from neural_doom_env.training.presets import PRESETS
from neural_doom_env.worlds.pixels.world import Painter, log_of

RANDOM = ["--policy", "random", "--learn-steps", 0, "--envs", 2]


def run(*words):
    return main([str(word) for word in words])


@pytest.fixture(scope="module")
def lanes(tmp_path_factory):
    out = tmp_path_factory.mktemp("lanes")
    flags = ["--env", "toy_game:Lanes-v0", *RANDOM, "--play-steps", 1500, "--out", out / "data"]
    assert run("record", *flags) == 0
    steps = {"autoencoder": 150, "head": 150, "denoiser": 180, "student": 60}
    flags = [word for stage, count in steps.items() for word in (f"--{stage}-steps", count)]
    flags += ["--preset", "debug", "--batch-size", 128, "--recording", out / "data"]
    with pytest.MonkeyPatch.context() as patch:
        head = {"column_width": 8, "width": 32, "memory_width": 4}
        sizes = {"reward_head": head, "denoiser": PRESETS["debug"].denoiser | {"choices": 16}}
        patch.setitem(PRESETS, "debug", replace(PRESETS["debug"], **sizes))
        patch.setattr("neural_doom_env.training.loop._validate", lambda *_: None)
        assert run("train", *flags, "--width", 32, "--out", out / "run") == 0
    return out


def test_the_recording_has_no_telemetry_and_the_world_is_an_env(lanes, make):
    assert not any(x.has_labels or x.has_actors for x in Recording([lanes / "data"]).episodes)
    env, real = (make(x, checkpoint=lanes / "run") for x in ("NeuralDoom-v0", "RealDoom-v0"))
    assert (env.observation_space, env.action_space) == (real.observation_space, real.action_space)
    assert env.observation_space["screen"].shape == (18, 27, 3)
    for each in (env, real):
        check_env(each.unwrapped, skip_render_check=True)


def test_the_world_learns_the_rules_and_the_luck(lanes, make_vec):
    envs = make_vec("NeuralDoom-v0", 64, checkpoint=lanes / "run", obs_type="screen")
    lane, steps = lane_in(envs.reset(seed=0)[0]), []
    for actions in np.random.default_rng(0).integers(3, size=(25, 64)):
        frames, reward, *_ = envs.step(actions)
        steps.append((actions == lane, reward, (lane_in(frames) - lane) % 3))
        lane = lane_in(frames)
    hit, reward, move = map(np.concatenate, zip(*steps, strict=True))
    assert (reward == hit).mean() > 0.9 and (move[~hit] == 0).mean() > 0.9
    assert all((move[hit] == lanes_on).mean() > 0.25 for lanes_on in (1, 2))


@torch.no_grad()
def test_from_the_same_noise_the_student_draws_what_its_teacher_does(lanes):
    world = load_world(lanes / "run")
    real = PixelSubject(world).replay(Recording([lanes / "data"]).episodes[0])
    told = real.at(slice(1, None))._replace(latents=real.at(slice(-1)).latents)
    teacher, student = (
        Painter(world.denoiser, own, Sampling(steps))
        for own, steps in ((None, 8), (world.student, 1))
    )
    luck = torch.Generator().manual_seed(0)
    noise, other = torch.randn(2, len(told.age), teacher.normals, generator=luck)
    same, apart = (
        (student(told, noise) - teacher(told, x)).square().mean() for x in (noise, other)
    )
    assert same < apart / 4


def test_half_of_the_recorded_starts_come_shortly_before_a_reward(lanes, monkeypatch):
    monkeypatch.setattr(pixel_starts, "_LEAD", 1)
    world, episodes = load_world(lanes / "run"), Recording([lanes / "data"]).episodes
    latents = cached_latents(world.autoencoder, episodes, lanes / "all.latents")
    timeline = Timeline(episodes, latents, world.manifest.scenario, 2, 4)
    timeline.log.events[:, -1] = timeline.log.age == 17
    starts = pixel_starts.choose_starts(timeline, world.reward_head, 3, 8, 0)
    assert starts["recorded"].age[:4].tolist() == [17] * 4 and len(starts["recorded"].age) == 8
    assert sorted(lane_in(world.decode(starts["episode"].latents[:, -1])).tolist()) == [0, 1, 2]


def test_half_of_the_windows_begin_soon_after_a_rare_reward(lanes, monkeypatch):
    def rewarded_once(scenario, actions, counters, rewards, frames):
        return log_of(scenario, actions, counters, np.arange(len(rewards)) == 9, frames)

    monkeypatch.setattr("neural_doom_env.data.timeline.log_of", rewarded_once)
    monkeypatch.setattr("neural_doom_env.data.timeline._AFTERMATH", 1)
    recording = Recording([lanes / "data"])
    latents = np.zeros((sum(x.header.frames for x in recording.episodes), 1, 1, 1))
    timeline = Timeline(recording.episodes, latents, recording.scenario, 2, 4)
    [(past, _)] = timeline.windows(2000, 1, np.random.default_rng(0))
    assert (past.events[:, 1, -1] > 0).float().mean() == pytest.approx(0.5, abs=0.05)
    assert (past.events[:, 0, -1] > 0).float().mean() < 0.04  # the step's own counts for nothing


@pytest.mark.parametrize(("rare", "start"), [(0.02, None), (0.9, "recorded")])
def test_improve_dreams_from_recorded_starts_where_rewards_are_rare(
    rare, start, tmp_path, monkeypatch
):
    def stop(game, arguments, *_):
        assert arguments.get("start") == start
        raise KeyboardInterrupt

    monkeypatch.setattr(improve, "_RARE", rare)
    monkeypatch.setattr(improve, "train_policy", stop)
    flags = ["--env", "toy_game:Lanes-v0", "--real-steps", 600, "--rounds", 1, "--preset", "debug"]
    assert run("improve", *flags, "--out", tmp_path) == 130
    assert run("improve", *flags, "--scenario", "basic", "--out", tmp_path) == 2


def test_a_player_who_looks_scores_in_both_games(lanes):
    result = compare(lane_in, checkpoint=lanes / "run", obs_type="screen", episodes=16)
    assert result.real.mean == 30
    assert result.dream.mean - result.dream.margin > 10  # what random play gets


def test_evaluate_and_transfer(lanes, tmp_path, short_games, quick_verdict, monkeypatch):
    monkeypatch.setattr("neural_doom_env.evaluation.strips._DRIFT_STEPS", (1,))
    world = ["--checkpoint", lanes / "run", "--episodes", 2]
    flags = ["--recording", lanes / "data", "--clips", 2, "--offline", *quick_verdict]
    assert run("evaluate", *world, *flags, "--out", tmp_path / "e") == 1
    result = json.loads((tmp_path / "e/result.json").read_text())
    assert result["fit"] is None and result["verdict"]["checks"][0]["neural"] > 0.5  # the scene
    assert result["reward"]["before_the_step"]["correlation"] > 0.8
    assert run("transfer", *world, "--steps", 1, "--envs", 4, "--out", tmp_path / "t") == 0


def test_a_world_with_an_earlier_student_trains_on_from_that(lanes, tmp_path):
    old = SAMPLES / "world-4-pixels"
    flags = ["--base-world", old, "--warm-start", "--preset", "debug", "--denoiser-steps", 1]
    assert run("train", "--recording", lanes / "data", *flags, "--out", tmp_path) == 0
    before, after = load_world(old), load_world(tmp_path)
    own, theirs = (x.past_in.weight for x in (after.denoiser, before.student.denoiser))
    assert (own - theirs).norm() < (own - before.denoiser.past_in.weight).norm()
    assert after.denoiser.surprises.usual.any()


def test_a_world_imports_no_module(lanes, tmp_path):
    path = shutil.copytree(lanes / "run/world", tmp_path / "world") / "manifest.json"
    text = path.read_text()
    for name, message in (("toy_game:Lanes-v0", "scenario.env"), ("Gone-v0", "PACKAGE:Gone-v0")):
        path.write_text(text.replace('"env": "Lanes-v0"', f'"env": "{name}"'))
        with pytest.raises(UserError, match=message):
            gym.make("RealDoom-v0", checkpoint=path.parent)


def test_atari_has_a_joystick_and_a_game_without_frames_is_rendered():
    pong, pole = describe_env("ALE/Pong-v5"), describe_env("CartPole-v1")
    assert pong.actions[pong.nearest_action({"LEFT", "FIRE", "ATTACK"})] == ("LEFT", "FIRE")
    assert (pong.height, pong.width, pole.height, pole.width) == (210, 160, 200, 300)
    assert pole.max_steps == 500 and pole.nearest_action({"KEY_1"}) == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["Pendulum-v1"], "discrete actions"),
        (["Gone-v0"], "doesn't exist"),
        (["no_such_package:Lanes-v0"], "cannot import"),
        (["Blind-v0"], "neither observes nor renders"),
        (["Lanes-v0", "--policy", "scripted"], "only Doom"),
        (["Lanes-v0", "--scenario", "basic"], "takes no --scenario"),
    ],
)
def test_what_cannot_be_recorded_is_refused_before_any_work(
    flags, message, tmp_path, capsys, monkeypatch
):
    def blind():
        env = gym.make("Lanes-v0").unwrapped
        env.observation_space = gym.spaces.Box(0, 1, (4,))
        return env

    spec = gym.envs.registration.EnvSpec("Blind-v0", blind)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    assert run("record", "--env", *flags, "--out", tmp_path / "out") == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_too_little_data_and_a_mapped_world_are_refused(lanes, tmp_path, capsys):
    assert run("record", "--env", "Lanes-v0", *RANDOM, "--play-steps", 150, "--out", tmp_path) == 0
    for flags, message in (
        ([tmp_path], "500 steps"),
        ([lanes / "data", "--kind", "mapped"], "none"),
    ):
        assert run("train", "--recording", *flags, "--out", tmp_path / "out") == 2
        assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))

    def play(env, seed):
        first, steps = env.reset(seed=seed)[0], []
        env.action_space.seed(seed)
        while not (steps and any(steps[-1][3:])):
            steps.append((action := env.action_space.sample(), *env.step(action)[:4]))
        actions, seen, rewards, terminations, truncations = map(list, zip(*steps, strict=True))
        seen, actions = np.stack([first, *seen]), np.stack(actions)
        return EpisodeBuffer(seed, seed, None, seen, actions, rewards, terminations, truncations)

    def collect(env, episodes):
        buffers = [play(env, seed) for seed in range(episodes)]
        return minari.create_dataset_from_buffers("mine/game-v0", buffers, env)

    return collect


@pytest.mark.filterwarnings("ignore::UserWarning:minari")
@pytest.mark.parametrize("wrapped", [False, True])
def test_from_a_minari_dataset_to_an_env_in_two_commands(dataset, wrapped, tmp_path, make, recwarn):
    env = gym.make("Lanes-v0")
    given = dataset(gym.wrappers.ClipReward(env, 0, 0.5) if wrapped else env, 20)
    name = tmp_path / "minari/mine/game-v0" if wrapped else "mine/game-v0"
    assert run("import", name, "--out", tmp_path / "data") == 0
    assert any("needs --env" in str(x.message) for x in recwarn) == wrapped
    episode = Recording([tmp_path / "data"]).episodes[3]
    assert np.array_equal(episode.frames(), given[3].observations)
    assert np.array_equal(episode.array("actions") + 5, given[3].actions)
    assert np.array_equal(episode.array("rewards"), given[3].rewards)
    flags = ["--recording", tmp_path / "data", "--preset", "debug", "--out", tmp_path / "run"]
    assert run("train", *flags) == 0
    world = make("NeuralDoom-v0", checkpoint=tmp_path / "run", obs_type="screen")
    assert world.reset(seed=0)[0].shape == world.step(1)[0].shape == (18, 27, 3)
    if wrapped:
        with pytest.raises(UserError, match="import it again with --env"):
            gym.make("RealDoom-v0", checkpoint=tmp_path / "run")
        assert run("evaluate", "--checkpoint", tmp_path / "run", "--out", tmp_path / "e") == 1
        assert "no real game" in (tmp_path / "e" / "report.html").read_text()


@pytest.mark.filterwarnings("ignore::UserWarning:minari")
@pytest.mark.parametrize(
    ("game", "message"),
    [
        ("Pendulum-v1", "discrete actions"),
        ("CartPole-v1", "no RGB frames"),
        ("Lanes-v0", "needs 3 episodes"),
        (None, "cannot read"),
    ],
)
def test_a_dataset_that_cannot_be_a_world_is_refused(dataset, game, message, tmp_path, capsys):
    if game:
        dataset(gym.make(game), 2)
    assert run("import", "mine/game-v0", "--out", tmp_path / "out") == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_another_games_counters_are_its_own_and_end_nothing(tmp_path, make):
    flags = ["--env", "Tides-v0", *RANDOM, "--play-steps", 600, "--out", tmp_path / "data"]
    assert run("record", *flags) == 0
    flags = ["--recording", tmp_path / "data", "--preset", "debug", "--out", tmp_path / "run"]
    assert run("train", *flags) == 0
    for name in ("NeuralDoom-v0", "RealDoom-v0"):
        env = make(name, checkpoint=tmp_path / "run")
        assert env.reset(seed=0)[1] == {"ammo": -999.25, "kills": 0, "health": 0.75}
        steps = [env.step(0) for _ in range(5)]
        assert [x[4]["health"] for x in steps] == [0.5, 0.25, 0, -0.25, -0.5]
        assert steps[-1][4]["ammo"] == -1000.5 and not any(x[2] for x in steps)


@pytest.mark.filterwarnings("ignore::UserWarning:minari")
def test_an_import_is_of_one_dataset_and_its_own_game(dataset, tmp_path, capsys):
    def imported(*flags, out="data"):
        return run("import", "mine/game-v0", "--out", tmp_path / out, *flags)

    dataset(gym.make("Lanes-v0"), 20)
    assert imported("--env", "Lanes-v0") == imported("--env", "Lanes-v0") == 0
    for game, message in (("Tides-v0", "do not begin as"), ("MountainCar-v0", "(400, 600, 3)")):
        assert imported("--env", game, out="other") == 2
        assert message in capsys.readouterr().err and not (tmp_path / "other").exists()
    minari.delete_dataset("mine/game-v0")
    dataset(gym.wrappers.ClipReward(gym.make("Lanes-v0"), 0, 0.5), 20)
    assert imported("--env", "Lanes-v0") == 2 and "dataset changed" in capsys.readouterr().err
