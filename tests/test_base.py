"""The shipped base: its kernels against the map and the engine, and its env."""

import functools
import itertools
import pickle
import shutil

import gymnasium as gym
import msgspec
import numpy as np
import pytest
import safetensors.torch
import torch
from gymnasium.utils.env_checker import check_env, data_equivalence
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from stable_baselines3.common import env_checker

from neural_doom_env.agents import make_vec_env
from neural_doom_env.errors import UserError
from neural_doom_env.evaluation import across_maps
from neural_doom_env.evaluation.across_maps import PLAYERS, play_real, play_world, without_monsters
from neural_doom_env.game.generator import generate
from neural_doom_env.game.maps import source
from neural_doom_env.game.maps.records import Line, Map, Sector, Side, Vertex
from neural_doom_env.game.maps.things import TYPES, new_thing
from neural_doom_env.game.wad import bundled_folder, pack
from neural_doom_env.kernels.fields import OBJECT, PLAYER
from neural_doom_env.kernels.launchers import put_down_all
from neural_doom_env.objects import MONSTER, kind_code
from neural_doom_env.support.storage import sha256
from neural_doom_env.worlds.mapped.checkpoint import base_folder, load_base
from neural_doom_env.worlds.mapped.layout import lay_out

NEURAL, STATES = "NeuralDoom-v0", {"scenario": "random_maps", "obs_type": "state"}
BASE = load_base(base_folder("base"))[0]
level_of = functools.cache(generate)


def play(env, steps=40, **reset):
    rng, shape = np.random.default_rng(0), env.action_space.shape
    first = env.reset(**reset)
    return [first, *(env.step(np.full(shape, rng.integers(24))) for _ in range(steps))]


@given(number=st.integers(-1, 8), seed=st.integers(0, 999))
def test_the_blockmap_finds_each_places_sector(number, seed):
    wad = bundled_folder() / "freedoom1.wad"
    level = level_of(number) if number >= 0 else source.from_wad(wad, "E1M1").read()
    rng, objects = np.random.default_rng(seed), np.zeros((20, len(OBJECT)), np.float32)
    near = rng.choice([(thing.x, thing.y) for thing in level.things], len(objects))
    objects[:, OBJECT.x : OBJECT.z] = places = near + rng.integers(-99, 99, near.shape) + 0.25
    put_down_all(*lay_out(level), objects)
    assert objects[:, OBJECT.sector].tolist() == [level.sector_at(*x) or 0 for x in places]


def test_after_sixty_steps_of_random_keys_the_player_is_where_doom_has_it():
    levels, keys = [without_monsters(level_of(x)) for x in range(9)], PLAYERS["random keys"][0]
    real = np.array(list(play_real(levels, keys, 60)))
    gaps = np.linalg.norm((play_world(BASE, levels, keys, 60, 0) - real)[:, -2:], axis=1)
    starts = [next((x.x, x.y) for x in level.things if x.type == 1) for level in levels]
    assert np.median(gaps) < 16 and np.median(np.linalg.norm(real[:, -2:] - starts, axis=1)) > 99


def test_nothing_crosses_a_wall_even_when_all_is_left_to_chance(make_vec):
    envs = make_vec(NEURAL, 32, **STATES, maps=range(8), event_temperature=[1, 4] * 16)
    places, rng = envs.reset(seed=0)[1]["map"], np.random.default_rng(0)
    layouts, moved = [lay_out(level_of(number)).lines for number in range(8)], 0

    def bodies():
        games = envs.simulator.games
        own = games.player[:, None, : PLAYER.z], games.objects[..., OBJECT.x : OBJECT.z]
        names = (
            games.player[:, :1] * 0,
            games.objects[..., OBJECT.id] * games.objects[..., OBJECT.kind],
        )
        return np.concatenate(own, 1) @ [1, 1j], np.concatenate(names, 1)

    for actions in rng.integers(24, size=(40, 32)).repeat(5, 0):
        (before, names), ended = bodies(), envs.standing()[1]
        places, (after, now) = envs.step(actions)[4]["map"], bodies()
        for game in np.flatnonzero(~ended):
            stride = abs(after[game] - before[game])
            walks = (names[game] == now[game]) & (stride > 0) & (stride < 150)  # no teleporter's
            walls = layouts[places[game]][layouts[places[game]][:, 5] < 0, :4].reshape(-1, 2, 2) @ [
                1,
                1j,
            ]
            (a, b), (c, d) = (x[game, walks, None] for x in (before, after)), walls.T
            sides = [
                ((q - p) * (r - p).conj()).imag > 0
                for p, q, r in ((a, b, c), (a, b, d), (c, d, a), (c, d, b))
            ]
            assert not ((sides[0] != sides[1]) & (sides[2] != sides[3])).any()
            moved += walks.sum()
    assert moved > 5000


def corridor(special, *things, door=(0, 0), tag=0):
    """A room, a sector of `door`'s heights, and a room whose far wall is the exit."""
    edges, heights = (
        (0, 256, 272 if door[1] == door[0] else 352, 608),
        ((0, 256), door, (door[0], 256)),
    )
    vertices = [Vertex(x, y) for x in edges for y in (0, 128)]
    lines = [Line(0, 1, 0, blocking=True), Line(7, 6, 2, special=11, blocking=True)]
    for room in range(3):
        lines += [
            Line(2 * room + a, 2 * room + b, room, blocking=True) for a, b in ((1, 3), (2, 0))
        ]
    lines += [Line(3, 2, 0, 1, special, arg0=tag, twosided=True), Line(4, 5, 2, 1, twosided=True)]
    sectors = [Sector("FLAT1", "FLAT1", *x, id=tag * (n == 1)) for n, x in enumerate(heights)]
    placed = [new_thing(kind, x, 64, 0) for kind, x in (("Player", 64), *things)]
    return Map(
        "doom", vertices, lines, [Side(n, 0, 0, *["STONE2"] * 3) for n in range(3)], sectors, placed
    )


def test_doors_locks_lifts_and_ledges_act_as_in_doom():
    cases = [
        (corridor(1), True),
        (corridor(0), False),
        (corridor(26), False),
        (corridor(26, ("BlueCard", 160)), True),
        (corridor(26, ("RedCard", 160)), False),
        (corridor(62, door=(64, 256), tag=1), True),
        (corridor(0, door=(24, 256)), True),
        (corridor(0, door=(32, 256)), False),
    ]
    keys = across_maps._loop((("MOVE_FORWARD",), 24), (("MOVE_FORWARD", "USE"), 1))
    levels = [level for level, _ in cases]
    real = [row[4] for row in play_real(levels, keys, 150)]
    neural = play_world(BASE, levels * 8, keys, 150, 0)[:, 4].reshape(8, -1).mean(0)
    assert real == [wanted for _, wanted in cases] and abs(neural - real).max() < 0.3


@pytest.fixture
def config(tmp_path):
    """A user's own map, with no script."""

    def write(level, *lines):
        (tmp_path / "my.wad").write_bytes(pack(source.from_map("MAP01", level).padded()))
        own = "doom_scenario_path = my.wad", "available_buttons = { MOVE_FORWARD USE ATTACK }"
        (tmp_path / "my.cfg").write_text("\n".join([*own, *lines]))
        return {"scenario": tmp_path / "my.cfg", "obs_type": "state", "max_buttons_pressed": 2}

    return write


@pytest.mark.parametrize("timeout", [30, 999])
def test_a_users_map_plays_at_once_and_pays_as_its_config_says(timeout, config, make):
    rewards = "living_reward = -1", "map_exit_reward = 500", f"episode_timeout = {timeout}"
    more = "episode_start_time = 14", "available_game_variables = { AMMO3 }"
    game, results = config(corridor(1, ("ShellBox", 160)), *rewards, *more), []
    for env in (make(name, **game) for name in (NEURAL, "RealDoom-v0")):
        keys = [env.scenario.action("MOVE_FORWARD")] * 24 + [
            env.scenario.action("MOVE_FORWARD", "USE")
        ]
        env.reset(seed=0)
        total = 0
        for action in itertools.cycle(keys):
            _, reward, terminated, truncated, info = env.step(action)
            total += reward
            if terminated or truncated:
                break
        results.append([total, 100 * terminated, info["ammo"]])
    assert results[0] == pytest.approx(results[1], abs=2) and results[1][1:] == [
        100 * (timeout > 30),
        20,
    ]


@pytest.mark.parametrize(
    ("level", "line", "message"),
    [
        (corridor(1), "available_buttons += { JUMP }", "not learned: JUMP"),
        (corridor(1), "game_args = -fast", "not learned: gameargs"),
        (corridor(1), "doom_skill = 1", "one of 2, 3, 4"),
        (corridor(48), "", "the line specials 48"),
        (replace(corridor(1), namespace="zdoom"), "", "the line specials 1, 11"),
        (replace(corridor(1), things=[]), "", "no place for the player"),
        (
            replace(
                corridor(1),
                vertices=[Vertex(x, x) for x in (-3e4, 3e4)] * 4,
                lines=corridor(1).lines * 9,
            ),
            "",
            "too many long lines",
        ),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_nothing_in_a_users_map_is_dropped_in_silence(level, line, message, config):
    with pytest.raises(UserError, match=message):
        gym.make(NEURAL, **config(level, line))


def test_the_explorer_finds_the_way_out():
    levels = [without_monsters(level_of(number)) for number in (0, 2, 4, 5)]  # as in Doom
    assert play_world(BASE, levels, *PLAYERS["explorer"], 0)[:, 4].sum() >= 3


@pytest.mark.parametrize(("place", "keys"), [(224, ("ATTACK",)), (24, ())])
def test_a_duel_goes_as_in_doom(place, keys):
    """The player shoots it from behind, or stands with its back to it."""
    level, player = corridor(0, ("Zombieman", place)), across_maps._loop((keys, 1))
    _, harm, kills, *_ = np.mean(list(play_real([level] * 24, player, 60)), 0)
    neural = play_world(BASE, [level] * 96, player, 60, 0).mean(0)
    assert kills == bool(keys) and (harm > 15) != bool(keys)
    assert neural[1] == pytest.approx(harm, rel=0.5, abs=5) and neural[2] == pytest.approx(
        kills, abs=0.1
    )


def test_it_passes_the_checkers_and_has_its_twins_spaces_and_first_map(make):
    env, real = (make(x, **STATES, maps=range(50), details=True) for x in (NEURAL, "RealDoom-v0"))
    check_env(env), env_checker.check_env(env)
    assert (env.observation_space, env.action_space) == (real.observation_space, real.action_space)
    for seed in range(4):
        (state, info), (true_state, true_info) = env.reset(seed=seed), real.reset(seed=seed)
        assert set(info) == set(true_info) and info["map"] == true_info["map"]
        assert state[:8] == pytest.approx(true_state[:8], abs=0.05)
        assert set(info["objects"][:, 1]) == set(true_info["objects"][:, 1])


def test_a_game_of_a_batch_is_a_single_env_with_its_seed(make, make_vec):
    batch = play(make_vec(NEURAL, 9, **STATES, maps=range(6)), seed=3)
    single = play(make(NEURAL, **STATES, maps=range(6)), seed=8)
    assert len(set(batch[0][1]["map"])) > 2
    assert np.allclose([step[0][5] for step in batch], [step[0] for step in single], atol=1e-4)


def test_a_branch_repeats_and_fills_a_batch_whose_maps_were_forgotten(make, make_vec, monkeypatch):
    monkeypatch.setattr("neural_doom_env.worlds.mapped.atlas._SPARE_ROWS", 4)
    env, envs = (
        make(NEURAL, **STATES, maps=range(12)),
        make_vec(NEURAL, 3, **STATES, maps=range(12)),
    )
    play(env, seed=0, options={"map": 3})
    state, ahead = pickle.loads(pickle.dumps(env.clone_state())), [env.step(9) for _ in range(30)]
    for first in range(0, 12, 3):
        envs.reset(options={"map": range(first, first + 3)})
    assert envs.restore_state(state)[1]["map"].tolist() == [3] * 3
    assert np.allclose(
        [envs.step([9] * 3)[0][2] for _ in range(30)], [x[0] for x in ahead], atol=1e-4
    )
    env.restore_state(state)
    assert data_equivalence([env.step(9) for _ in range(30)], ahead, exact=True)
    with pytest.raises(UserError, match="same world, maps and skill"):
        make(NEURAL, **STATES, maps=range(11)).restore_state(state)


def test_things_and_skill_choose_the_monsters(make, make_vec):
    def monsters(info):
        return info["objects"][info["objects"][..., 0] == MONSTER]

    few, many = (
        len(
            monsters(
                make_vec(NEURAL, 8, **STATES, maps=range(8), doom_skill=x, details=True).reset(
                    options={"map": range(8)}
                )[1]
            )
        )
        for x in (2, 4)
    )
    env = make(NEURAL, **STATES, maps=[0], details=True)
    x, y = next((x.x, x.y) for x in level_of(0).things if x.type == TYPES["Player"])
    info = env.reset(
        seed=0, options={"things": [("Player", x, y, 0), *[("Demon", x + 70, y, 180)] * 200]}
    )[1]
    assert 0 < few < many and monsters(info)[:, 1].tolist() == [kind_code("Demon")] * 200
    with pytest.raises(UserError, match="has not learned: the things Cyberdemon"):
        env.reset(options={"things": [("Player", x, y, 0), ("Cyberdemon", x + 70, y, 0)]})
    assert len(monsters(env.step(0)[4])) == 200 > 20 > len(monsters(env.reset()[1]))


def test_episodes_end_and_start_again_beside_real_ones(keep):
    venv = keep(make_vec_env(NEURAL, 3, 0, real_envs=1, **STATES, maps=[5], max_episode_steps=4))
    first = venv.reset()
    *_, (last, _, done, infos) = (venv.step(np.full(3, 3)) for _ in range(4))
    assert (
        done.all() and np.array_equal(first[:2], last[:2]) and [x["map"] for x in infos] == [0] * 3
    )
    assert np.allclose(*(infos[n]["terminal_observation"][:8] for n in (0, 2)), atol=0.05)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"obs_type": "dict"}, 'give obs_type="state"'),
        ({"render_mode": "rgb_array"}, "draws no frames"),
        ({"doom_skill": 5}, "one of 2, 3, 4"),
        ({"scenario": "freedoom_e1m3"}, "E1M3 has what the base has not learned: .*line specials"),
        ({"scenario": "basic", "maps": [0]}, "one map and one skill"),
        ({"scenario": "basic", "checkpoint": "base"}, "basic has a script"),
        ({"scenario": "deadly_corridor.cfg"}, "record --scenario deadly_corridor.cfg"),
    ],
)
def test_what_it_cannot_play_is_refused(arguments, message):
    with pytest.raises(UserError, match=message):
        gym.make(NEURAL, **STATES | arguments)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *itertools.product(
            ("rules.kinds", "rules.ammo", "launch_options", "weapon_options", "move_options"),
            (-1, 999),
        ),
        ("speeds", torch.nan),
        ("rules.body", None),
    ],
)
def test_a_strangers_base_cannot_lead_a_kernel_astray(name, value, tmp_path):
    weights = safetensors.torch.load_file(
        path := shutil.copytree(base_folder("base"), tmp_path / "w") / "dynamics.safetensors"
    )
    weights[name] = weights[name][:1] if value is None else torch.full_like(weights[name], value)
    safetensors.torch.save_file(weights, path)
    with pytest.raises(UserError, match="truncated or changed"):
        gym.make(NEURAL, **STATES, checkpoint=path.parent)
    manifest = msgspec.json.decode((path.parent / "base.json").read_bytes()) | {
        "weights": sha256(path)
    }
    (path.parent / "base.json").write_bytes(msgspec.json.encode(manifest))
    with pytest.raises(UserError, match="does not describe its weights"):
        gym.make(NEURAL, **STATES, checkpoint=path.parent)
