"""The mapped world: it learns a toy game's rules, keeps its walls, and remembers."""

import json

import gymnasium as gym
import msgspec
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env, data_equivalence
from hypothesis import given
from hypothesis import strategies as st
from test_simulator import Operations

from neural_doom_env.cli.main import main
from neural_doom_env.data.episode import EpisodeHeader, SpriteKind, write_episode
from neural_doom_env.data.recording import Recording, create_recording, episode_path
from neural_doom_env.data.steps import follow, sight
from neural_doom_env.kernels.compiler.compiled import uncompiled
from neural_doom_env.model.state import walls
from neural_doom_env.model.state.games import KIND, PLACE, after, newcomers
from neural_doom_env.objects import GROUP, ID, ITEM, MISSILE, MONSTER, X, Y
from neural_doom_env.pipelines.record import RecordSettings, record
from neural_doom_env.pipelines.train import TrainSettings, train
from neural_doom_env.scenario import POSE, SCENARIOS
from neural_doom_env.training.presets import MAPPED_PRESETS, Schedule

WAIT, FIRE, RIGHT, LEFT = range(4)
STATE = {"obs_type": "state", "details": True, "device": "cpu"}
CORNERS = np.array([(-400, -400), (400, -400), (400, 400), (-400, 400)], np.float32)
ROOM = np.c_[CORNERS, np.roll(CORNERS, -1, 0)]
TOY = msgspec.structs.replace(SCENARIOS["defend_the_center"], height=72, width=64)
TURN, SPEED, BITE, HIT_CHANCE = 90, 20, 25, 0.7


def write_toy_episode(path, rng):
    """One monster walks at the player, and bites from 60 units. A shot at it may kill it, and
    another then comes. An item lies in a corner, and nothing ever touches it."""
    angle, counters, far, bearing, number = (
        0,
        np.array([50, 0, 100]),
        300,
        rng.integers(4) * TURN,
        1,
    )
    variables, actors, actions = [], [], []
    while True:
        variables.append([*counters, 0, 0, angle, 41])
        if counters[2] <= 0:
            break
        x, y = far * np.cos(np.radians(bearing)), far * np.sin(np.radians(bearing))
        actors += [
            (len(actions), 0, number, x, y, 0, (bearing + 180) % 360, 0),
            (len(actions), 1, 0, 350, 350, 0, 0, 0),
        ]
        if len(actions) == 40:
            break
        actions.append(action := rng.choice(4, p=[0.2, 0.4, 0.2, 0.2]))
        angle = (angle + TURN * {LEFT: 1, RIGHT: -1}.get(action, 0)) % 360
        killed = action == FIRE and angle == bearing and rng.random() < HIT_CHANCE
        counters = counters + np.array([-1 * (action == FIRE), killed, -BITE * (far <= 60)])
        far = max(far - SPEED, 60)
        if killed:
            far, bearing, number = 300, rng.integers(4) * TURN, number + 1
    steps, frames = len(actions), len(actors) // 2
    kinds = (SpriteKind("Toy", "Monster"), SpriteKind("Coin", "Health"))
    ending = "death" if frames == steps else "stopped"
    names = (*TOY.counter_variables, *POSE, "CAMERA_POSITION_Z")
    write_episode(
        path,
        EpisodeHeader(2, 0, "toy", ending, steps, frames, 72, 64, names, kinds),
        np.zeros((frames, 72, 64, 3), np.uint8),
        np.zeros((frames, 72, 64), np.uint8),
        actions=np.array(actions, np.int16),
        rewards=np.zeros(steps, np.float32),
        tics=np.full(steps, 4, np.int16),
        variables=np.array(variables, np.float32),
        sprites=np.zeros((0, 8), np.int32),
        actors=np.array(actors, np.float32),
        sectors=np.array([(0, 0, 0, 128)], np.float32),
    )


@pytest.fixture(scope="module")
def toy_world(tmp_path_factory):
    data, out, rng = (
        tmp_path_factory.mktemp("toy"),
        tmp_path_factory.mktemp("toy-world"),
        np.random.default_rng(0),
    )
    create_recording(
        data, TOY, {}, "toy", lines=np.c_[ROOM, np.ones(4), np.zeros(4)].astype(np.float32)
    )
    for number in range(300):
        write_toy_episode(episode_path(data, number), rng)
    with pytest.MonkeyPatch.context() as patch:
        preset = msgspec.structs.replace(
            MAPPED_PRESETS["debug"],
            dynamics={"width": 32, "object_width": 32},
            dynamics_schedule=Schedule(300, 128, 2e-2),
            episode_starts=32,
        )
        patch.setitem(MAPPED_PRESETS, "debug", preset)
        train(TrainSettings((data,), out, "debug", kind="mapped", device="cpu"))
    return out


def first_of(group, info):
    objects = info["objects"]
    return objects[np.arange(len(objects)), (objects[..., GROUP] == group).argmax(1)]


def test_the_dynamics_recover_a_toy_games_rules(toy_world, make_vec):
    envs = make_vec("NeuralDoom-v0", 400, checkpoint=toy_world, **STATE)
    before = envs.reset(seed=0)[1]
    monster = first_of(MONSTER, before)
    faced = monster[:, X] > 299
    info = envs.step(np.full(400, FIRE))[4]
    killed = info["kills"] == 1
    assert np.mean(info["ammo"] == 49) > 0.98 and np.mean(killed[~faced]) < 0.03
    assert np.mean(killed[faced]) == pytest.approx(HIT_CHANCE, abs=0.15)
    gone = ~(info["objects"][..., ID] == monster[:, None, ID]).any(1)
    assert np.mean(gone == killed) > 0.98  # a kill is an object's end
    far = np.hypot(*first_of(MONSTER, info)[:, [X, Y]].T)
    assert np.median(far[~killed]) == pytest.approx(300 - SPEED, abs=1)

    envs.reset(seed=0)
    deaths = np.stack([envs.step(np.zeros(400, int))[2] for _ in range(24)])
    assert np.median(deaths.argmax(0)) + 1 == (300 - 60) // SPEED + 100 // BITE


def test_what_lies_still_is_there_when_the_player_looks_back(toy_world, make_vec):
    envs = make_vec("NeuralDoom-v0", 100, checkpoint=toy_world, **STATE)
    envs.reset(seed=0)
    info = [envs.step(np.full(100, action)) for action in [LEFT] * 6 + [RIGHT] * 6][-1][4]
    assert np.mean((first_of(ITEM, info)[:, [X, Y]] == 350).all(1)) >= 0.95
    assert np.mean(np.cos(np.radians(info["pose"][:, 2])) > 0.999) >= 0.95


def test_recorded_events_lead_to_the_recorded_objects(recording):
    """So the events that the network learns are all there is to a step."""
    data = Recording([recording])
    episode = max(data.episodes, key=lambda each: each.header.steps)
    games, actions, events, *_ = follow(
        [episode], data.scenario, sorted(set(sight(episode).names)), 8
    )
    made = after(games, actions, events, newcomers(games, events)).objects[:-1]
    assert events.kills.sum() and (events.arrival > 0).any()
    assert (made[..., KIND] == games.objects[1:, :, KIND]).all()
    torch.testing.assert_close(made[..., PLACE], games.objects[1:, :, PLACE], atol=0.01, rtol=0)


def test_a_missile_is_wounded_once_and_lies_still_while_it_bursts(tmp_path):
    record(RecordSettings(tmp_path, "take_cover", 0, 100, envs=1, policy="random"))
    _, _, group, numbers, _ = sight(Recording([tmp_path]).episodes[0])
    own = numbers[numbers[:, 0] == numbers[group == MISSILE, 0].min()]
    (hit,), moves = own[:, -1].nonzero(), np.diff(own[:, 1:3], axis=0).any(1)
    assert len(hit) == 1 and moves[: hit[0] - 1].all()
    assert len(moves[hit[0] :]) >= 3 and not moves[hit[0] :].any()


strides = st.tuples(st.floats(-300, 300), st.floats(-300, 300))


@given(walk=st.lists(strides, min_size=1, max_size=30))
def test_no_walk_leaves_a_room_or_enters_its_pillar(walk):
    lines, place = torch.from_numpy(np.r_[ROOM, ROOM / 4]), torch.tensor([[250.0, 0]])
    for stride in walk:
        place = place + walls.slide(lines, torch.tensor(16), place, torch.tensor([stride]))
        assert 100 < place.abs().max() < 400


def test_a_player_slides_along_a_wall():
    stride = walls.slide(
        torch.from_numpy(ROOM),
        torch.tensor(16),
        torch.tensor([[380.0, 0]]),
        torch.tensor([[30.0, 7]]),
    )
    assert stride.tolist() == [[4, 7]]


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
    for episode in Recording([recording]).split("train"):  # the dream began as one of these did
        real.reset(seed=0)
        engine.start(episode.header.seed)
        real_state, real_info = real.unwrapped._observe()
        objects = (x["objects"][:, [0, 1, X, Y]] for x in (info, real_info))
        errors.append(abs(state - real_state).max() + abs(np.subtract(*objects)).max())
    assert min(errors) < 1e-3 and state[3:].any()


def test_a_snapshot_holds_it_all(mapped_world, make_vec):
    envs = make_vec("NeuralDoom-v0", 3, checkpoint=mapped_world, max_episode_steps=9, **STATE)
    envs.reset(seed=0)
    state, actions = envs.clone_state(), np.random.default_rng(0).integers(4, size=(30, 3))
    first = [envs.step(each) for each in actions]
    envs.restore_state(state)
    assert envs.simulator.graph and data_equivalence(
        [envs.step(x) for x in actions], first, exact=True
    )


def test_no_step_waits_for_the_device(mapped_world, make_vec):
    envs = make_vec("NeuralDoom-v0", 3, checkpoint=mapped_world, **STATE)
    envs.reset(seed=0)
    envs.simulator.use_threads(1)
    with uncompiled(), Operations() as operations:
        envs.simulator.step(torch.ones(3))
    waiting = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    assert operations.seen and not [op for op, _ in operations.seen if waiting & set(op.tags)]


def test_a_pixels_world_says_what_it_lacks(debug_world):
    for arguments in ({"obs_type": "state"}, {"details": True}):
        with pytest.raises(ValueError, match="train --kind mapped"):
            gym.make("NeuralDoom-v0", checkpoint=debug_world, **arguments)


def test_evaluate_finds_an_untrained_world_unfit(
    mapped_world, recording, tmp_path, monkeypatch, capsys, short_wear, quick_verdict
):
    monkeypatch.setattr("neural_doom_env.pipelines.games.MOST_STEPS", 40)
    monkeypatch.setattr("neural_doom_env.evaluation.rollouts.STEPS", 8)
    monkeypatch.setattr("neural_doom_env.evaluation.fidelity._DRAWS", 2)
    monkeypatch.setattr("neural_doom_env.evaluation.strips._DRIFT_STEPS", (1,))
    flags = [*quick_verdict, "--clips", 2, "--offline", "--out", tmp_path]
    flags += ["--checkpoint", mapped_world, "--recording", recording]
    assert main(["evaluate", *map(str, flags)]) == 1
    assert "not fit to train in" in capsys.readouterr().out
    result = json.loads((tmp_path / "result.json").read_text())
    seeing = {x["subject"] for x in result["verdict"]["checks"] if x["group"] == "seeing"}
    assert seeing == {"learner on states", "learner on frames", "scripted seeker"}
    assert (tmp_path / "halves.png").exists()
    assert result["wear"]["moving, step 4"]["detail"] > 0
    guesses = result["rollouts"]["guesses"]
    assert guesses["sketch_alone"]["psnr"][0] > guesses["latent_alone"]["psnr"][0]
