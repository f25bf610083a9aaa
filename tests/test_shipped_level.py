"""The shipped level: its walls hold, its doors and exit work, and it looks like the real one."""

import numpy as np
import pytest
from test_shipped_arenas import detail, play, psnr

from neural_doom_env.agents import make_ppo, make_vec_env
from neural_doom_env.agents.imitation import imitate
from neural_doom_env.cli.main import main
from neural_doom_env.evaluation.guide import Guide, teachers, way_out
from neural_doom_env.game.config_file import Game
from neural_doom_env.kernels.fields import COUNTER, PLAYER
from neural_doom_env.objects import GROUP, ID, ITEM
from neural_doom_env.pipelines.players import SEEING
from neural_doom_env.scenario import SCENARIOS

LEVEL = SCENARIOS["freedoom_e1m1"]
AHEAD, LEFT, RIGHT, USE, FIRE = map(
    LEVEL.action, ("MOVE_FORWARD", "TURN_LEFT", "TURN_RIGHT", "USE", "ATTACK")
)
STATE = {"scenario": LEVEL.name, "obs_type": "state", "details": True, "device": "cpu"}
FIRST_DOOR, EXIT = (832, 500), (-380, 1296)


def travel(envs, steps, may_use=True):
    """With health held full -> the last info, and which games have just left the level."""
    info, route = envs.reset(seed=0)[1], way_out(Game(LEVEL))
    guides = [Guide(LEVEL, route) for _ in range(envs.num_envs)]
    for _ in range(steps):
        envs.simulator.games.counters[:, COUNTER.health] = 100
        seen = zip(guides, info["pose"], info["objects"], info["ammo"], strict=True)
        actions = np.array([guide(*rest) for guide, *rest in seen])
        actions[(actions == LEVEL.action("MOVE_FORWARD", "USE")) & (not may_use)] = AHEAD
        *_, terminated, _, info = envs.step(actions)
        if (ended := terminated & (info["health"] > 0)).any():
            break
    return info, ended


def test_it_walks_and_rides_the_lift_as_in_the_engine(make):
    actions = [AHEAD] * 22 + [FIRE] * 8 + [LEFT] * 8 + [AHEAD] * 12
    games = [make(x, scenario=LEVEL.name, details=True) for x in ("NeuralDoom-v0", "RealDoom-v0")]
    dream, real = (np.array(play(env, actions)["poses"])[:, :2] for env in games)
    assert np.ptp(real[:, 0]) > 600 and abs(dream - real).max() < 48
    assert games[0].unwrapped.simulator.games.player[0, PLAYER.z] < -100


def test_a_door_stays_shut_without_use(make_vec):
    envs = make_vec("NeuralDoom-v0", 8, **STATE)
    info, _ = travel(envs, 200, may_use=False)
    assert np.median(np.hypot(*(info["pose"][:, :2] - FIRST_DOOR).T)) < 100


def test_the_way_to_the_exit_ends_the_game_alive(make_vec):
    info, ended = travel(make_vec("NeuralDoom-v0", 16, **STATE), 700)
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


def test_imitation_learns_its_teachers_first_moves(make_vec, keep):
    spaces = keep(make_vec_env("RealDoom-v0", scenario=LEVEL.name, **SEEING))
    model, arguments = make_ppo(spaces, 0), {"scenario": LEVEL.name, "details": True, **SEEING}
    envs = make_vec("NeuralDoom-v0", 16, max_episode_steps=10, **arguments)
    assert (
        imitate(model, envs, teachers(Game(LEVEL)), 640, 0, "Imitation")
        and model.num_timesteps == 640
    )
    seen, info = envs.reset(seed=1)
    wanted = teachers(Game(LEVEL))()(info["pose"][0], info["objects"][0], info["ammo"][0])
    assert (model.predict(seen, deterministic=True)[0] == wanted).all()


def test_imitation_is_refused_in_an_arena_before_any_work(tmp_path, capsys):
    assert main(["transfer", "--learner", "imitation", "--out", str(tmp_path / "out")]) == 2
    assert "needs a level" in capsys.readouterr().err and not (tmp_path / "out").exists()
