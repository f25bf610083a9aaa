"""The shipped level: its walls hold, its doors and exit work, and it looks like the real one."""

import numpy as np
import pytest
import torch
from test_shipped_arenas import detail, play, psnr

from neural_doom_env.agents import make_ppo, make_vec_env
from neural_doom_env.agents.imitation import imitate
from neural_doom_env.checkpoint import load_world
from neural_doom_env.cli.main import main
from neural_doom_env.data.paths import Paths
from neural_doom_env.evaluation.guide import teachers
from neural_doom_env.evaluation.pilot import Pilot
from neural_doom_env.evaluation.route import count_crossings
from neural_doom_env.objects import GROUP, ID, ITEM
from neural_doom_env.pipelines.players import SEEING
from neural_doom_env.scenario import HEALTH, SCENARIOS

LEVEL = SCENARIOS["freedoom_e1m1"]
AHEAD, LEFT, RIGHT, USE, FIRE = map(
    LEVEL.action, ("MOVE_FORWARD", "TURN_LEFT", "TURN_RIGHT", "USE", "ATTACK")
)
STATE = {"scenario": LEVEL.name, "obs_type": "state", "details": True, "device": "cpu"}
FIRST_DOOR, EXIT = (832, 500), (-380, 1296)


@pytest.fixture(scope="module")
def world():
    return load_world(LEVEL.name)


def travel(envs, world, goal, steps, may_use=True):
    """With health held full -> the last info, and which games have just left the level."""
    paths, limits = (
        Paths(world.terrain.plan),
        world.terrain.heights(world.dynamics.movers.limits).numpy(),
    )
    info, ended = envs.reset(seed=0)[1], np.zeros(envs.num_envs, bool)
    before = paths.search(info["pose"][0, :2], limits[0], *limits, np.zeros((0, 2)))[1]
    pilots = [Pilot(LEVEL) for _ in ended]
    for pilot in pilots:
        pilot.follow(paths.way(before, paths.cell(np.array(goal))))
    for _ in range(steps):
        envs.simulator.state.counters[:, HEALTH] = 100
        actions = np.array([x.walk(pose) for x, pose in zip(pilots, info["pose"], strict=True)])
        actions[(actions == LEVEL.action("MOVE_FORWARD", "USE")) & (not may_use)] = AHEAD
        *_, terminated, _, info = envs.step(actions)
        if (ended := terminated & (info["health"] > 0)).any():
            break
    return info, ended


def test_random_walks_cross_no_wall(world, make_vec):
    envs = make_vec("NeuralDoom-v0", 32, start="recorded", **STATE)
    assert count_crossings(envs, LEVEL, world.terrain.plan, 100, 0) == 0


def test_the_count_of_crossings_sees_one(world, make_vec):
    lines = torch.tensor([[-400.0, 0, -400, 500]])
    plan = world.terrain.plan._replace(lines=lines, sides=torch.ones(1, 3).long())
    assert count_crossings(make_vec("NeuralDoom-v0", 8, **STATE), LEVEL, plan, 10, 0) > 0


def test_it_walks_and_rides_the_lift_as_in_the_engine(make):
    actions = [AHEAD] * 22 + [FIRE] * 8 + [LEFT] * 8 + [AHEAD] * 12
    games = [make(x, scenario=LEVEL.name, details=True) for x in ("NeuralDoom-v0", "RealDoom-v0")]
    dream, real = (np.array(play(env, actions)["poses"])[:, :2] for env in games)
    assert np.ptp(real[:, 0]) > 600 and abs(dream - real).max() < 48
    assert games[0].unwrapped._batch.simulator.state.games.height[0, 0] < -100


def test_a_door_stays_shut_without_use(world, make_vec):
    envs = make_vec("NeuralDoom-v0", 8, **STATE)
    info, _ = travel(envs, world, (832, 700), 90, may_use=False)
    assert np.median(np.hypot(*(info["pose"][:, :2] - FIRST_DOOR).T)) < 100


def test_the_way_to_the_exit_ends_the_game_alive(world, make_vec):
    info, ended = travel(make_vec("NeuralDoom-v0", 16, **STATE), world, EXIT, 500)
    assert ended.any() and np.hypot(*(info["pose"][ended, :2] - EXIT).T).max() < 64


def test_what_is_picked_up_is_gone_for_good(make_vec):
    envs = make_vec("NeuralDoom-v0", 8, **STATE)
    info, gone = envs.reset(seed=0)[1], [set() for _ in range(8)]
    for _ in range(50):
        before, info = info, envs.step(np.full(8, AHEAD))[-1]
        for own, *both in zip(gone, before["objects"], info["objects"], strict=True):
            old, new = (set(x[x[:, GROUP] == ITEM, ID]) for x in both)
            assert not own & new
            own |= old - new
    assert np.median(list(map(len, gone))) >= 2


@pytest.mark.parametrize("size", [(120, 160), (240, 320)])
def test_frames_are_like_the_real_ones(size, make):
    games = (
        make(x, scenario=LEVEL.name, screen_size=size, details=True)
        for x in ("NeuralDoom-v0", "RealDoom-v0")
    )
    dream, real = (
        np.array(play(env, [LEVEL.action()] * 3 + [RIGHT] * 12)["frames"]) for env in games
    )
    assert 0.8 < detail(dream) / detail(real) < 1.15 and psnr(dream, real) > 20


@pytest.mark.parametrize("given", [("poses", "objects"), ("poses",), ()])
def test_it_starts_from_real_play(given, make):
    real = play(make("RealDoom-v0", scenario=LEVEL.name, details=True), [AHEAD] * 12 + [RIGHT] * 3)
    context = {name: real[name] for name in ("frames", "actions", "variables", *given)}
    env = make("NeuralDoom-v0", scenario=LEVEL.name, obs_type="screen", details=True)
    frame, info = env.reset(options={"context": context})
    assert info["pose"][:2] == pytest.approx(real["poses"][-1][:2], abs=0.01 if given else 24)
    assert psnr(frame, real["frames"][-1]) > 24
    assert psnr(env.step(LEVEL.action())[0], frame) > 18


def test_imitation_learns_its_teachers_first_moves(world, make_vec, keep):
    spaces = keep(make_vec_env("RealDoom-v0", scenario=LEVEL.name, **SEEING))
    model, arguments = make_ppo(spaces, 0), {"scenario": LEVEL.name, "details": True, **SEEING}
    envs = make_vec("NeuralDoom-v0", 16, max_episode_steps=10, **arguments)
    assert imitate(model, envs, teachers(world), 640, 0, "Imitation") and model.num_timesteps == 640
    seen, info = envs.reset(seed=1)
    wanted = teachers(world)()(info["pose"][0], info["objects"][0], info["ammo"][0])
    assert (model.predict(seen, deterministic=True)[0] == wanted).all()


def test_imitation_is_refused_in_an_arena_before_any_work(tmp_path, capsys):
    assert main(["transfer", "--learner", "imitation", "--out", str(tmp_path / "out")]) == 2
    assert "needs a mapped level" in capsys.readouterr().err and not (tmp_path / "out").exists()
