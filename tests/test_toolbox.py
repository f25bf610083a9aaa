"""Ids for each scenario, temperatures for each env, ensembles, mixed batches, and the codec."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given, settings
from hypothesis import strategies as st
from test_formats import SAMPLES

from neural_doom_env import load_world
from neural_doom_env.agents import make_ppo, make_vec_env, with_bullet_price
from neural_doom_env.errors import UserError
from neural_doom_env.evaluation.forecasts import calibration
from neural_doom_env.ids import MEANINGS
from neural_doom_env.worlds.finding import shipped_scripts

NEURAL, REAL = "NeuralDoom-v0", "RealDoom-v0"
OTHER = SAMPLES / "world-4-mapped"  # of `basic`


def test_every_shipped_world_has_its_ids(make, make_vec):
    for game in ("neural", "real"):
        named = {x.get("scenario") for own, x in MEANINGS.values() if own == game}
        assert named == {None, "freedoom_e1m1", *shipped_scripts()} - {"simpler_basic"}
    assert make("RealDoomE1M1-v0").unwrapped.scenario.name == "freedoom_e1m1"
    assert make_vec("NeuralDoomTakeCover-v0", 2).scenario.name == "take_cover"


@pytest.mark.parametrize("name", ["frame_temperature", "event_temperature"])
def test_each_env_plays_as_a_batch_at_its_own_temperature(name, make_vec):
    def play(temperature):
        envs = make_vec(NEURAL, 3, obs_type="latent", start="recorded", **{name: temperature})
        envs.reset(seed=0)
        return [envs.step([1, 1, 1])[0] for _ in range(4)][-1]

    mixed, plain = play([0, 1, 4]), np.stack([play(x) for x in (0, 1, 4)])
    assert mixed == pytest.approx(plain[range(3), range(3)], abs=1e-3)
    assert abs(mixed[2] - plain[0, 2]).max() > 0.05


def test_new_temperatures_reach_the_next_step(make_vec):
    envs = make_vec(NEURAL, 2, obs_type="state", event_temperature=[1, 2])
    envs.reset(seed=0)
    for _ in range(30):
        envs.step([0, 0])
    state = envs.clone_state()
    envs.set_attr("event_temperature", [0, 50])
    futures = [envs.restore_state(state, seed) and envs.step([0, 0])[0] for seed in (1, 5)]
    assert np.equal(*futures).all(1).tolist() == [True, False]
    assert envs.get_attr("event_temperature") == (0, 50)
    for wrong in ([1], [1, -1], "hot"):
        with pytest.raises(UserError, match="event_temperature"):
            envs.event_temperature = wrong


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_an_ensembles_games_are_their_own_worlds(mode, make_vec):
    shared = {"obs_type": "state", "max_episode_steps": 3, "autoreset_mode": mode}
    both = make_vec(NEURAL, 3, checkpoint=["basic", OTHER], event_temperature=[1, 1, 3], **shared)
    first = make_vec(NEURAL, 2, checkpoint="basic", **shared)
    last = make_vec(NEURAL, 1, checkpoint=OTHER, event_temperature=3, **shared)
    both.reset(seed=5), first.reset(seed=5), last.reset(seed=7)
    state, steps = both.clone_state(), []
    for _ in range(5):
        steps.append(both.step([1, 2, 3]))
        apart = zip(first.step([1, 2])[:4], last.step([3])[:4], strict=True)
        assert data_equivalence(steps[-1][:4], tuple(map(np.concatenate, apart)), exact=True)
    both.restore_state(state)
    assert data_equivalence([both.step([1, 2, 3]) for _ in range(5)], steps, exact=True)
    assert len(set(both.get_attr("world_hash"))) == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"checkpoint": ["basic", "take_cover"]}, "basic and take_cover"),
        ({"checkpoint": ["basic", OTHER], "obs_type": "latent"}, "autoencoders differ"),
        ({"checkpoint": ["basic"] * 3}, "1 to 2 checkpoints"),
    ],
)
def test_an_impossible_ensemble_is_refused(arguments, cause):
    with pytest.raises(UserError, match=cause):
        gym.make_vec(NEURAL, 2, **arguments)


def test_the_last_games_of_a_mixed_batch_are_real_doom(keep):
    shared = {"scenario": "basic", "obs_type": "screen", "max_episode_steps": 3}
    mixed = keep(make_vec_env(NEURAL, 3, 0, real_envs=1, frame_temperature=0.5, **shared))
    real = keep(make_vec_env(REAL, 1, 2, **shared))
    assert (mixed.reset()[2] == real.reset()[0]).all()
    for _ in range(3):
        ours, theirs = mixed.step(np.array([0, 0, 2])), real.step(np.array([2]))
        assert all((x[2] == y[0]).all() for x, y in zip(ours[:3], theirs[:3], strict=True))
    assert (ours[3][2]["terminal_observation"] == theirs[3][0]["terminal_observation"]).all()
    mixed.set_attr("event_temperature", 2, indices=[1])
    assert mixed.get_attr("event_temperature") == [1, 2, None]
    assert len(mixed.get_images()) == 3
    make_ppo(with_bullet_price(mixed), n_steps=4, batch_size=12).learn(1)


@settings(max_examples=4)
@given(actions=st.lists(st.integers(0, 3), min_size=6, max_size=12), seed=st.integers(0, 99))
def test_the_twin_branches(actions, seed):
    def play(env):
        steps = [env.step(actions[0])]
        while not any(steps[-1][2:4]):
            steps.append(env.step(actions[len(steps) % len(actions)]))
        return steps

    with gym.make(REAL, scenario="basic", max_episode_steps=20) as env:
        env.reset(seed=seed)
        now = [env.step(2 + action % 2) for action in actions][-1]
        state, first = env.unwrapped.clone_state(), play(env)
        end, later = env.unwrapped.clone_state(), env.reset()
        assert data_equivalence(env.unwrapped.restore_state(end), first[-1][::4], exact=True)
        assert data_equivalence(env.unwrapped.restore_state(state), now[::4], exact=True)
        assert data_equivalence((play(env), env.reset()), (first, later), exact=True)
        with pytest.raises(UserError, match="no seed"):
            env.unwrapped.restore_state(state, 1)


@pytest.mark.parametrize("name", ["basic", "freedoom_e1m1"])
def test_the_codec_gives_the_twins_latents_and_draws_them(name, make):
    frame, latent = (
        make(REAL, scenario=name, obs_type=x).reset(seed=0)[0] for x in ("screen", "latent")
    )
    world = load_world(name)
    latents = world.encode(frame[None])
    assert latents[0] == pytest.approx(latent, abs=1e-4)
    cells = [x.reshape(15, 8, 20, 8, 3).mean((1, 3)) for x in (world.decode(latents), frame)]
    assert np.corrcoef(*(x.ravel() for x in cells))[0, 1] > 0.95
    with pytest.raises(UserError, match=r"uint8 \(120, 160, 3\), not float64"):
        world.encode(frame[None] / 255)


@pytest.mark.parametrize("name", ["basic", "defend_the_line"])
def test_chances_come_true_in_the_dream(name, make_vec):
    envs = make_vec(NEURAL, 64, scenario=name, obs_type="state", details=True)
    info, rng, chances, happened = envs.reset(seed=0)[1], np.random.default_rng(0), [], []
    assert not info["chances"].any() and not info["surprise"].any()
    for _ in range(150):
        before, (*_, ended, _, info) = info, envs.step(rng.integers(4, size=64))
        played = info["surprise"] > 0
        events = [info["kills"] > before["kills"], info["health"] < before["health"], ended]
        chances.append(info["chances"][played]), happened.append(np.stack(events, 1)[played])
    chances, happened = np.concatenate(chances), np.concatenate(happened)
    for chance, event in zip(chances.T, happened.T, strict=True):
        counts = calibration(chance, event)
        assert counts["misplaced"] <= 0.1 * counts["happened"] + 5 * counts["happened"] ** 0.5 + 1
        assert not event.any() or chance[event].mean() > 3 * chance[~event].mean()
    assert happened[:, [0, 2]].sum(0).min() > 30


def test_a_world_is_surprised_by_a_wild_dream(make_vec):
    envs = make_vec(NEURAL, 32, obs_type="state", details=True, event_temperature=[1, 4] * 16)
    envs.reset(seed=0)
    surprises = [envs.step(np.full(32, 2))[4]["surprise"] for _ in range(40)]
    usual, wild = np.mean(surprises, 0).reshape(16, 2).mean(0)
    assert 0.2 < usual < 2 and wild > 1.5 * usual
    assert (envs.restore_state(envs.clone_state())[1]["surprise"] == surprises[-1]).all()


def test_every_kind_of_env_tells_its_chances(make, keep):
    view = {"obs_type": "state", "details": True}
    env, venv = make(NEURAL, **view), keep(make_vec_env(NEURAL, 2, 0, **view))
    env.reset(seed=0), venv.reset()
    for info in (env.step(1)[4], venv.step(np.ones(2, int))[3][0]):
        assert info["chances"].shape == (3,) and info["surprise"] > 0
