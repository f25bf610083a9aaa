"""The shipped mapped worlds: they remember, look like Doom, and start from the real game."""

import numpy as np
import pytest

from neural_doom_env.evaluation.redrawn import RedrawnDoom
from neural_doom_env.evaluation.rollouts import fine_detail
from neural_doom_env.objects import GROUP, ID, ITEM, MONSTER, X, Y

WAIT, FIRE, RIGHT, LEFT = range(4)
SEEN = {"obs_type": "screen", "details": True}
GATHERING = {"scenario": "health_gathering", "obs_type": "screen"}


def detail(frames):
    frames = np.asarray(frames)
    return fine_detail(frames, np.zeros(frames.shape[:3], bool))[0] / len(frames)


def psnr(first, second):
    return -10 * np.log10(np.mean((first / 255 - second / 255) ** 2))


def play(env, actions, seed=0):
    """-> a context with all its details."""
    steps = [env.reset(seed=seed), *(env.step(action)[::4] for action in actions)]
    seen, infos = zip(*steps, strict=True)
    return {
        "frames": [x["screen"] for x in seen],
        "variables": [x["gamevariables"] for x in seen],
        "actions": actions,
        "poses": [x["pose"] for x in infos],
        "objects": [x["objects"] for x in infos],
    }


def test_medkits_are_where_they_were_when_the_player_looks_back(make_vec):
    envs = make_vec("NeuralDoom-v0", 8, scenario="health_gathering", **SEEN)
    envs.reset(seed=0)
    for _ in range(3):  # a new player cannot turn at once
        first, *_, before = envs.step(np.full(8, WAIT))
    for action in [RIGHT] * 9 + [WAIT] + [LEFT] * 9 + [WAIT]:
        last, *_, after = envs.step(np.full(8, action))
    for old, new in zip(before["objects"], after["objects"], strict=True):
        kits = [
            {tuple(x) for x in each[each[:, GROUP] == ITEM][:, [ID, X, Y]]} for each in (old, new)
        ]
        assert len(kits[0]) >= 8 and kits[0] <= kits[1]
    pairs = zip(first.reshape(8, -1), last.reshape(8, -1), strict=True)
    assert np.median([np.corrcoef(pair)[0, 1] for pair in pairs]) > 0.9


@pytest.mark.parametrize("size", [(120, 160), (240, 320)])
@pytest.mark.parametrize("scenario", ["defend_the_center", "health_gathering"])
def test_frames_have_real_dooms_detail(scenario, size, make):
    games = [
        make(x, scenario=scenario, screen_size=size, details=True)
        for x in ("NeuralDoom-v0", "RealDoom-v0")
    ]
    dream, real = (detail(play(env, [RIGHT] * 20)["frames"]) for env in games)
    assert 0.8 < dream / real < 1.15


def test_standing_still_fades_nothing(make):
    env = make("NeuralDoom-v0", scenario="basic", obs_type="screen")
    env.reset(seed=0)
    frames = [env.step(WAIT)[0] for _ in range(74)]
    assert detail(frames[-8:]) == pytest.approx(detail(frames[4:12]), rel=0.05)
    assert psnr(frames[-1], frames[4]) > 30


@pytest.mark.parametrize("scenario", ["defend_the_center", "health_gathering"])
def test_a_start_with_details_is_exact(scenario, make):
    actions = [RIGHT, 1, 1, LEFT] * 2 + [RIGHT]
    context = play(make("RealDoom-v0", scenario=scenario, details=True), actions)
    frame, info = make("NeuralDoom-v0", scenario=scenario, **SEEN).reset(
        options={"context": context}
    )
    assert info["pose"] == pytest.approx(context["poses"][-1], abs=0.01)
    real = context["objects"][-1]
    assert info["objects"][:, :5] == pytest.approx(real[:, :5], abs=0.01) and real.any()
    assert psnr(frame, context["frames"][-1]) > 27


def test_a_start_from_frames_alone_finds_the_monster(make):
    real, dream = (
        make(x, scenario="basic", details=True) for x in ("RealDoom-v0", "NeuralDoom-v0")
    )
    for seed in range(3):
        context = play(real, [RIGHT] * 3, seed)
        pose, objects = context.pop("poses")[-1], context.pop("objects")[-1]
        info = dream.reset(options={"context": context})[1]
        (found,), (true,) = (x[x[:, GROUP] == MONSTER, Y] for x in (info["objects"], objects))
        assert found - info["pose"][1] == pytest.approx(true - pose[1], abs=12)


def test_the_player_turns_as_in_the_engine(make):
    actions = [RIGHT] * 5 + [WAIT, LEFT, LEFT, RIGHT, LEFT, FIRE, LEFT, WAIT, RIGHT]
    dream, real = (
        np.array(play(make(x, details=True), actions)["poses"])[:, 2]
        for x in ("NeuralDoom-v0", "RealDoom-v0")
    )
    assert np.ptp(real) > 30 and (dream - real + 180) % 360 == pytest.approx(180, abs=0.1)


def test_a_monster_that_was_dead_in_a_context_comes_back(make):
    real = make("RealDoom-v0", details=True)
    context = play(real, [WAIT] * 5 + [FIRE] * 12)
    context = {name: x[-2 + (name == "actions") :] for name, x in context.items()}
    env = make("NeuralDoom-v0", obs_type="state", details=True)
    infos = [env.reset(seed=0, options={"context": context})[1]]
    infos += [env.step(WAIT)[4] for _ in range(30)]
    monsters = [(x["objects"][:, GROUP] == MONSTER).sum() for x in infos]
    assert (monsters[0], monsters[-1]) == (4, 5)


@pytest.mark.parametrize("scenario", ["defend_the_center", "freedoom_e1m1"])
def test_recorded_starts_are_in_mid_game_with_the_weapon_up(scenario, make_vec):
    envs = make_vec("NeuralDoom-v0", 64, scenario=scenario, start="recorded", **SEEN)
    before = envs.reset(seed=0)[1]
    after = [envs.step(np.full(64, envs.scenario.action("ATTACK")))[4] for _ in range(2)][-1]
    assert len(np.unique(before["pose"], axis=0)) > 16 and before["kills"].mean() > 1
    assert np.mean((after["ammo"] < before["ammo"])[before["ammo"] > 0]) > 0.9


def test_a_render_mode_that_is_set_later_draws_the_same_game(make):
    plain, env = (make("NeuralDoom-v0", obs_type="state", event_temperature=0.9) for _ in range(2))
    for each in (plain, env):
        each.reset(seed=0)
        each.step(RIGHT)
    env.unwrapped.render_mode = "rgb_array"
    assert all(np.array_equal(plain.step(x)[0], env.step(x)[0]) for x in [FIRE, LEFT] * 9)
    assert env.render().shape == (120, 160, 3) and env.render().std() > 10


@pytest.mark.parametrize("scenario", ["defend_the_line", "freedoom_e1m1"])
def test_redrawn_doom_has_the_twins_rules_and_the_worlds_pictures(scenario, make, keep):
    games = keep(RedrawnDoom(scenario)), make("RealDoom-v0", scenario=scenario, obs_type="screen")
    drawn, real = ([env.reset(seed=0), *(env.step(x)[::4] for x in [3, 3, 1] * 9)] for env in games)
    (frames, infos), (real_frames, real_infos) = (zip(*x, strict=True) for x in (drawn, real))
    assert infos == real_infos and 23 < psnr(np.array(frames), np.array(real_frames)) < 40


def test_a_held_pistol_fires_in_the_same_steps_as_dooms(make, make_vec):
    """Its 14 tics are no whole number of steps."""
    env, envs = make("RealDoom-v0"), make_vec("NeuralDoom-v0", 64, obs_type="state")
    env.reset(seed=0), envs.reset(seed=0)
    real = np.array([env.step(FIRE)[4]["ammo"] for _ in range(40)])
    dreams = np.array([envs.step(np.full(64, FIRE))[4]["ammo"] for _ in range(40)])
    assert np.equal(dreams.T, real).all(1).mean() > 0.75 and real[-1] < real[0] - 10


def test_the_walls_are_dooms_to_the_pixel(make):
    redrawn, real = RedrawnDoom("health_gathering"), make("RealDoom-v0", **GATHERING)
    redrawn.reset(seed=0), real.reset(seed=0)
    frames = [[env.step(x)[0] for env in (redrawn, real)] for x in [1] * 9 + [2, 1, 3] * 4]
    redrawn.close()
    assert np.median([(own == true).all(-1).mean() for own, true in frames]) > 0.9
