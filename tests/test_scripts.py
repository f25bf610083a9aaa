"""Scripts over the base: what is learned from a short recording, and how the shipped ones play."""

import json
import shutil

import gymnasium as gym
import numpy as np
import pytest
import safetensors.numpy
import torch
from hypothesis import given
from hypothesis import strategies as st
from test_formats import SAMPLES

from neural_doom_env.cli.main import main
from neural_doom_env.errors import UserError
from neural_doom_env.evaluation.episodes import score
from neural_doom_env.evaluation.players import scripted_players
from neural_doom_env.evaluation.seeker import seeker
from neural_doom_env.game.wad import bundled_folder
from neural_doom_env.kernels.fields import COUNTER
from neural_doom_env.objects import GROUP, ID, ITEM, MONSTER
from neural_doom_env.pipelines.players import scoring_seed
from neural_doom_env.pipelines.verdict import _STEPS_A_FILM
from neural_doom_env.support.storage import sha256
from neural_doom_env.training.mapped.scripts.arrivals import _smoothed
from neural_doom_env.training.mapped.scripts.films import redrawn
from neural_doom_env.training.mapped.scripts.tallies import _sparse_fit
from neural_doom_env.worlds.finding import SCRIPTS, any_world, shipped_scripts
from neural_doom_env.worlds.loading import load_dynamics
from neural_doom_env.worlds.mapped.checkpoint import base_folder, load_base
from neural_doom_env.worlds.mapped.scripts.files import with_kinds
from neural_doom_env.worlds.mapped.state import blank_senses
from neural_doom_env.worlds.mapped.step import tokens_of

NEURAL, REAL, STATES = "NeuralDoom-v0", "RealDoom-v0", {"checkpoint": "base", "obs_type": "state"}
NEW = (
    "deadly_corridor",
    "my_way_home",
    "health_gathering_supreme",
    "predict_position",
    "deathmatch",
)


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    """A user's own config, with kinds and a variable that only its script has."""
    folder, stock = tmp_path_factory.mktemp("mine"), bundled_folder() / "scenarios"
    shutil.copy(stock / "health_gathering_supreme.wad", folder / "mine.wad")
    (folder / "mine.cfg").write_text(
        "doom_scenario_path = mine.wad\nliving_reward = 1\n"
        "available_buttons = { TURN_LEFT TURN_RIGHT MOVE_FORWARD }\n"
        "available_game_variables = { HEALTH USER1 POSITION_Z VELOCITY_X }\n"
    )
    flags = ["--scenario", folder / "mine.cfg", "--out", folder / "run", "--no-verdict"]
    command = list(map(str, ["train", *flags, "--preset", "debug", "--real-steps", 2400]))
    assert main(command) == 0
    return folder, command


def test_new_kinds_go_by_their_looks_and_their_worth_is_counted(learned):
    world = any_world(None, learned[0] / "run")[1]
    (base, script), kinds = load_dynamics(world), world.script.kinds
    names = world.base.vocabulary.kinds
    assert {name: names[x.looks] for name, x in kinds.items()} == {
        "CustomMedikit": "Medikit",
        "Poison": "HealthBonus",
    }
    gains = base.rules[0].gains[:, 0, COUNTER.health]
    assert [gains[x.number] for x in kinds.values()] == [20, -30]
    assert script.variables == ("USER1",) and world.provenance.real_steps <= 2400

    # A medkit comes every 25 tics: after 6 steps or 7, and never sooner.
    timer = script.arrivals.timers[script.arrivals.rows[kinds["CustomMedikit"].number], -1]
    assert timer[:6].max() < 0.02 and timer[6] > 0.6 and timer[7] > 0.9


def test_a_learned_script_needs_neither_its_config_nor_the_engine(learned, tmp_path, make):
    folder = shutil.copytree(learned[0] / "run" / "world", tmp_path / "world")
    neural, real = (make(name, checkpoint=folder) for name in (NEURAL, REAL))
    assert neural.observation_space == real.observation_space
    seen = [env.reset(seed=0)[0]["gamevariables"] for env in (neural, real)]
    assert seen[0][[0, 1, 3]].tolist() == seen[1][[0, 1, 3]].tolist()
    assert sum(path.stat().st_size for path in folder.iterdir()) < 2**20


def test_a_stopped_run_ends_with_the_same_script(learned):
    folder, command = learned
    before = any_world(None, folder / "run")[1].world_hash
    for lost in ("world", "script"):
        shutil.rmtree(folder / "run" / lost)
    max((folder / "run" / "episodes").iterdir()).unlink()
    assert main(command) == 0 and any_world(None, folder / "run")[1].world_hash == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--scenario", "basic", "--kind", "pixels"], "--kind is for a --recording"),
        (["--real-steps", "500"], "--real-steps needs a --scenario"),
        (["--scenario", "freedoom_e1m2"], "has no script"),
        (["--scenario", "basik"], "Did you mean 'basic'"),
    ],
)
def test_a_mistake_claims_no_folder(flags, message, tmp_path, capsys):
    assert main(["train", *flags, "--out", str(tmp_path / "run")]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "run").exists()


@pytest.mark.filterwarnings("ignore:.*notifications buffer")
def test_a_kill_that_ends_the_game_does_so_where_others_leave_corpses(tmp_path, make_vec):
    """One of three monsters is the goal, and nothing in the picture says which."""
    flags = "--scenario basic_notifications --no-verdict --real-steps 2500 --dynamics-steps 200"
    assert main(["train", *flags.split(), "--out", str(tmp_path)]) == 0
    envs = make_vec(NEURAL, 48, checkpoint=tmp_path, obs_type="state")
    played = score(envs, seeker(envs.scenario), 48, 0)
    assert played.goals.mean > 0.85 and played.kills.mean == pytest.approx(2, abs=0.6)


def test_a_weapon_that_the_base_cannot_draw_is_refused(tmp_path, capsys):
    assert main(["train", "--scenario", "rocket_basic", "--out", str(tmp_path)]) == 2
    assert "a weapon that the base has not learned" in capsys.readouterr().err


@given(st.lists(st.integers(-9, 9), min_size=6, max_size=6), st.integers(0, 99))
def test_a_tally_pays_each_event_its_whole_worth(worths, seed):
    events = np.random.default_rng(seed).poisson(0.3, (400, 6)) * [1, -1, 1, 1, -1, 1.0]
    assert _sparse_fit(events, events @ worths).tolist() == pytest.approx(worths, abs=1e-3)


@pytest.mark.parametrize("bias", [-100, 100])
def test_a_script_can_unlearn_what_the_base_is_sure_of_harm(bias):
    dynamics, senses = with_kinds(load_base(base_folder("base"))[0], {}).dynamics, blank_senses(1)
    layer, senses.focus[:] = dynamics.out["harm"], -1
    layer.bias.fill_(bias)
    player = torch.ones(1, layer.in_features) / 100
    dynamics._harm(player, player[:0], tokens_of(senses)[0])[0][0, 7].backward()
    assert layer.parametrizations.weight[0].rows.grad[7].any()


def test_a_timer_keeps_a_clocks_time_and_forgets_the_luck_of_dice():
    chances, on_time = np.full(40, 200), 200 * (np.arange(40) == 7)
    assert _smoothed(on_time, chances, 1 / 40) == pytest.approx(on_time / 200, abs=1e-3)
    thrown = np.random.default_rng(0).binomial(chances, 0.02)
    assert _smoothed(thrown, chances, 0.02).std() < (thrown / chances).std() / 4


def test_every_scenario_is_shipped_small_and_with_vizdooms_own_wad():
    assert len(shipped_scripts()) == 11
    for name in shipped_scripts():
        folder, world = any_world(name, "base")
        assert sum(path.stat().st_size for path in folder.glob("[sm]*")) < 2**20
        assert sha256(world.arena) == sha256(bundled_folder() / "scenarios" / f"{name}.wad")
        most = 20_000 if name in NEW else 80_000
        has_few_shots = name == "predict_position"  # one in an episode
        assert world.provenance.real_steps <= (95_000 if has_few_shots else most)
    for name in NEW:
        assert any_world(name, None)[0] == SCRIPTS / name


@pytest.mark.parametrize(("name", "prize"), [("my_way_home", 0.9), ("predict_position", 0.9)])
def test_a_goals_reward_comes_with_its_ending_and_at_no_other_time(name, prize, make_vec):
    envs, rng, prizes = make_vec(NEURAL, 64, scenario=name, **STATES), np.random.default_rng(0), 0
    envs.reset(seed=0)
    for actions in rng.integers(envs.single_action_space.n, size=(60, 64)).repeat(4, 0):
        _, reward, terminated, *_ = envs.step(actions)
        assert (terminated[reward > 0] & (reward[reward > 0] > prize)).all()
        prizes += (reward > 0).sum()
    assert prizes >= 3


def test_waiting_earns_nothing(make_vec):
    for name in ("my_way_home", "predict_position", "basic"):
        envs = make_vec(NEURAL, 64, scenario=name, max_episode_steps=75, **STATES)
        idle = score(envs, lambda _, steps: 0 * steps, 64, 0)
        assert idle.goals.mean == idle.kills.mean == 0


def test_the_dead_come_back_one_for_one(make_vec):
    envs = make_vec(NEURAL, 16, scenario="defend_the_line", details=True, **STATES)
    envs.reset(seed=0)
    counts, most_kills = [], 0
    for actions in np.random.default_rng(0).integers(4, size=(150, 16)):
        info = envs.step(actions)[-1]
        counts.append((info["objects"][..., GROUP] == MONSTER).sum(1))
        most_kills = max(most_kills, info["kills"].max())
    assert np.max(counts) == 6 and most_kills > 6 and info["ammo"].max() == 200


def test_a_game_with_no_end_never_runs_out_of_slots(make_vec):
    envs = make_vec(NEURAL, scenario="health_gathering", episode_timeout=0, details=True, **STATES)
    envs.reset(seed=0)
    newest = []
    for _ in range(900):
        envs.simulator.games.counters[:, COUNTER.health] = 100
        objects = envs.step([0])[-1]["objects"][0]
        newest.append(objects[:, ID].max())
    assert (objects[:, GROUP] == ITEM).sum() < newest[-1] - newest[0]  # so some have made room
    assert newest[-1] - newest[-151] == pytest.approx(20, abs=2)


@pytest.mark.parametrize("name", ["deadly_corridor", "health_gathering"])
def test_walking_ahead_lasts_as_long_as_in_real_doom(name, make_vec):
    games = make_vec(NEURAL, 48, scenario=name, **STATES), make_vec(REAL, scenario=name)
    player = scripted_players(games[0].scenario)["walk ahead"]
    neural, real = (score(envs, player, max(envs.num_envs, 16), 0).length for envs in games)
    assert neural.mean == pytest.approx(real.mean, rel=0.2)


def test_a_branch_of_a_script_has_the_same_future(make_vec):
    envs = make_vec(NEURAL, 3, scenario="health_gathering_supreme", obs_type="state")
    envs.reset(seed=0)
    state, futures = envs.clone_state(), []
    for _ in range(2):
        envs.restore_state(state)
        futures.append([envs.step([1, 1, 2])[0] for _ in range(30)])
    assert np.array_equal(*futures)


def test_a_script_serves_its_own_wad_and_settings_alone(make):
    script = {"checkpoint": SCRIPTS / "basic", "obs_type": "state"}
    for arguments, message in [
        ({"scenario": "take_cover.cfg"}, "no other WAD"),
        ({"hit_reward": 1}, "without this hitreward.*train --scenario"),
        ({"available_game_variables": ["USER1"]}, "without this USER1"),
    ]:
        with pytest.raises(UserError, match=message):
            gym.make(NEURAL, **script, **arguments)
    with pytest.raises(UserError, match="train --scenario rocket_basic"):
        gym.make(NEURAL, scenario="rocket_basic")
    with pytest.warns(UserWarning, match="learned at doom_skill 5"):
        env = make(NEURAL, **script, doom_skill=3)
    with pytest.raises(UserError, match="places its things"):
        env.reset(options={"things": [("Player", -300, 0, 0)]})


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("starts.things", lambda x: x + 999),
        ("starts.lists", lambda x: x - 1),
        ("starts.counters", lambda x: x + 50),
        ("arrivals.rows", lambda x: x + 5),
        ("arrivals.timers", lambda x: x[:, :-1]),
        ("rules.remains", lambda x: x - 1),
        ("script.cast", lambda x: x + 999),
        ("referee.weights", lambda x: x * np.nan),
        ("dynamics.places", lambda x: x[:1]),
    ],
)
def test_a_strangers_script_cannot_lead_a_kernel_astray(name, change, tmp_path):
    path = shutil.copytree(SCRIPTS / "take_cover", tmp_path / "w") / "script.safetensors"
    tables = safetensors.numpy.load_file(path)
    safetensors.numpy.save_file(tables | {name: change(tables[name]).copy()}, path)
    with pytest.raises(UserError, match="truncated or changed"):
        gym.make(NEURAL, checkpoint=path.parent)
    manifest = json.loads(path.with_suffix(".json").read_text())
    manifest["files"][path.name] = sha256(path)
    path.with_suffix(".json").write_text(json.dumps(manifest))
    with pytest.raises(UserError, match="does not describe its weights"):
        gym.make(NEURAL, checkpoint=path.parent)


def test_a_stored_script_plays(tmp_path, make):
    shutil.unpack_archive(SAMPLES / "script-1.zip", tmp_path)
    env = make(NEURAL, checkpoint=tmp_path)
    assert env.reset(seed=0)[1]["ammo"] == 50 and env.step(0)[1] == pytest.approx(-4, abs=0.1)


def test_a_film_that_ends_at_a_goal_has_a_frame_for_each_view():
    films = list(redrawn(any_world("deadly_corridor", None)[1], _STEPS_A_FILM, scoring_seed(0)))
    assert [len(x) for (_, x), _ in films] == [len(x) for _, x in films]
