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
from neural_doom_env.evaluation.across_maps import (
    PLAYERS,
    Venue,
    looping,
    play_real,
    play_world,
    without_monsters,
)
from neural_doom_env.game.generator import generate
from neural_doom_env.game.maps import freedoom
from neural_doom_env.game.maps.records import Line, Map, Sector, Side, Vertex
from neural_doom_env.game.maps.things import TYPES, new_thing
from neural_doom_env.kernels.fields import OBJECT, PLAYER
from neural_doom_env.kernels.launchers import put_down_all
from neural_doom_env.kernels.networks.dynamics import USUAL_RATE
from neural_doom_env.objects import MONSTER, kind_code, measure
from neural_doom_env.support.storage import sha256
from neural_doom_env.worlds.mapped.atlas import lacks
from neural_doom_env.worlds.mapped.checkpoint import base_folder, load_base
from neural_doom_env.worlds.mapped.dynamics import (
    OBJECT_CHOICES,
    PLAYER_CHOICES,
    BaseDynamics,
    Tokens,
)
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
    level = level_of(number) if number >= 0 else freedoom.read("E1M1")
    rng, objects = np.random.default_rng(seed), np.zeros((20, len(OBJECT)), np.float32)
    near = rng.choice([(thing.x, thing.y) for thing in level.things], len(objects))
    objects[:, OBJECT.x : OBJECT.z] = places = near + rng.integers(-99, 99, near.shape) + 0.25
    put_down_all(*lay_out(level), objects)
    assert objects[:, OBJECT.sector].tolist() == [level.sector_at(*x) or 0 for x in places]


def test_after_sixty_steps_of_random_keys_the_player_is_where_doom_has_it():
    venues = [Venue(without_monsters(level_of(x))) for x in range(9)]
    real = play_real(venues, keys := PLAYERS["random keys"]._replace(steps=60))
    gaps = np.linalg.norm((play_world(BASE, venues, keys, 0) - real)[:, -2:], axis=1)
    starts = [next((x.x, x.y) for x in own.level.things if x.type == 1) for own in venues]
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


AHEAD, USE, FIRE = ("MOVE_FORWARD",), ("MOVE_FORWARD", "USE"), ("ATTACK",)
ONWARD = looping((AHEAD, 24), (USE, 1))._replace(steps=150)


def both(levels, player, skill=3, real=1, dreams=8):
    """Each level's mean measures, in the base and in Doom."""
    venues = list(map(Venue, levels))
    neural = play_world(BASE, venues * dreams, player, 0, skill).reshape(dreams, len(levels), -1)
    true = play_real(venues * real, player, skill).reshape(real, len(levels), -1)
    return neural.mean(0), true.mean(0)


def in_zdoom(level, special, *arguments, **flags):
    """With these in place of its line's special, and ZDoom's own exit."""
    lines, named = list(level.lines), {f"arg{n}": x for n, x in enumerate(arguments)}
    lines[1] = replace(lines[1], special=243, playeruse=True)
    lines[-2] = replace(lines[-2], special=special, **named, **flags)
    return replace(level, namespace="zdoom", lines=lines)


def test_doors_locks_lifts_and_ledges_act_as_in_doom():
    used, lift = {"playeruse": True, "repeatspecial": True}, corridor(62, door=(64, 256), tag=1)
    pit = corridor(0, ("TeleportDest", 500), door=(-64, 256), tag=1)
    pit.things[1], pit.sectors[2] = replace(pit.things[1], id=7), pit.sectors[0]
    cases = [
        (corridor(1), True),
        (corridor(1, tag=5), True),  # whose tag means nothing
        (corridor(0), False),
        (corridor(26), False),
        (corridor(26, ("BlueCard", 160)), True),
        (corridor(26, ("RedCard", 160)), False),
        (corridor(134, ("RedSkull", 160), tag=1), True),
        (corridor(29, tag=1), True),
        (corridor(50, tag=1), False),
        (lift, True),
        (corridor(0, door=(24, 256)), True),
        (corridor(0, door=(32, 256)), False),
        (corridor(0, door=(0, 56)), True),
        (corridor(0, door=(0, 54)), False),
        (corridor(0, ("Meat2", 300), door=(0, 256)), True),  # which hangs high
        (corridor(0, ("Meat2", 300), door=(0, 96)), False),
        (corridor(0, ("ColonGibs", 300), door=(0, 96)), True),
        (pit, False),
        (in_zdoom(corridor(0), 12, 0, 16, 150, **used), True),
        (in_zdoom(corridor(0), 13, 0, 16, 150, 130, **used), False),
        (in_zdoom(corridor(0, ("BlueCard", 160)), 13, 0, 16, 150, 130, **used), True),
        (in_zdoom(lift, 206, 1, 32, 105, **used), True),
        (in_zdoom(pit, 70, 7, playercross=True, monstercross=True), True),
    ]
    neural, real = (x[:, 4] for x in both([level for level, _ in cases], ONWARD))
    assert real.tolist() == [wanted for _, wanted in cases]
    assert neural == pytest.approx(real, abs=0.3)


def test_it_runs_strafes_and_turns_by_deltas_as_in_doom():
    keys = [
        ("MOVE_FORWARD", "SPEED", "TURN_LEFT_RIGHT_DELTA=-2"),
        ("STRAFE", "TURN_LEFT", "MOVE_LEFT", "SPEED"),
        ("TURN_RIGHT", "SPEED", "MOVE_LEFT_RIGHT_DELTA=24"),
        ("MOVE_FORWARD_BACKWARD_DELTA=50", "MOVE_FORWARD", "LOOK_UP_DOWN_DELTA=2"),
    ]
    levels = [without_monsters(level_of(x)) for x in range(5)]
    neural, real = both(levels, looping(*((x, 3) for x in keys))._replace(steps=18), dreams=1)
    starts = [next((x.x, x.y) for x in level.things if x.type == 1) for level in levels]
    gaps, walked = (np.linalg.norm(real[:, -2:] - x, axis=1) for x in (neural[:, -2:], starts))
    assert np.median(gaps) < 8 and np.median(walked) > 99


def test_the_easiest_skill_halves_harm_and_the_hardest_raises_the_dead():
    pool = corridor(0, door=(0, 256))
    for special, skill, harm in ((7, 1, 14), (7, 3, 35), (5, 1, 35), (5, 3, 70)):
        pool.sectors[0] = replace(pool.sectors[0], special=special)
        neural, real = both([pool], looping(((), 1))._replace(steps=62), skill, dreams=64)
        assert real[0, 1] == harm == pytest.approx(neural[0, 1], rel=0.2)
    duel = corridor(0, ("Zombieman", 224), ("InvulnerabilitySphere", 64))
    player = looping((FIRE, 12), ((), 99))._replace(steps=450)
    kills = [play_world(BASE, [Venue(duel)] * 24, player, 0, x)[:, 2].max() for x in (4, 5)]
    assert kills[0] == 1 < kills[1]


@pytest.mark.parametrize("timeout", [30, 999])
def test_a_users_map_plays_at_once_and_pays_as_its_config_says(timeout, own_map, make):
    rewards = "living_reward = -1", "map_exit_reward = 500", f"episode_timeout = {timeout}"
    more = "episode_start_time = 14", "available_game_variables = { AMMO3 }"
    game, results = own_map(corridor(1, ("ShellBox", 160)), *rewards, *more), []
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
        (corridor(9), "", "the line specials 9"),
        (in_zdoom(corridor(1), 12, 0, 17, playeruse=True), "", r"line special 12 \(0, 17, 0"),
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
def test_nothing_in_a_users_map_is_dropped_in_silence(level, line, message, own_map):
    with pytest.raises(UserError, match=message):
        gym.make(NEURAL, **own_map(level, line))


def test_the_explorer_finds_the_way_out():
    venues = [Venue(without_monsters(level_of(number))) for number in (0, 2, 4, 5)]  # as in Doom
    assert play_world(BASE, venues, PLAYERS["explorer"], 0)[:, 4].sum() >= 3


def test_it_knows_the_first_episode_and_the_test_levels():
    names = {*freedoom.NAMES[:9], *freedoom.TEST}
    assert not any(lacks(freedoom.read(x), 3, BASE.vocabulary) for x in names)
    assert not set(freedoom.TRAINING) & {*freedoom.TEST, *freedoom.VALIDATION}


@pytest.mark.parametrize(("place", "keys"), [(224, ("ATTACK",)), (24, ())])
def test_a_duel_goes_as_in_doom(place, keys):
    """The player shoots it from behind, or stands with its back to it."""
    level, player = corridor(0, ("Zombieman", place)), looping((keys, 1))._replace(steps=60)
    [neural], [(_, harm, kills, *_)] = both([level], player, real=24, dreams=96)
    assert kills == bool(keys) and (harm > 15) != bool(keys)
    assert neural[1] == pytest.approx(harm, rel=0.5, abs=5) and neural[2] == pytest.approx(
        kills, abs=0.1
    )


@pytest.mark.parametrize("chance", [0.05, 0.5, 0.99])
@pytest.mark.parametrize("attackers", [1, 2])
def test_the_harms_of_two_who_strike_at_once_add_up(attackers, chance):
    dynamics = BaseDynamics(dict.fromkeys(PLAYER_CHOICES | OBJECT_CHOICES, 4), 8)
    dynamics.requires_grad_(False).options("harm")[:, 0] = torch.tensor([0, 10, 20, 30])
    dynamics.out["harm"].bias[:], dynamics.threat.bias[:] = -99, -99
    dynamics.threat.bias[0] = np.log(-np.log(1 - chance)) - USUAL_RATE
    own = {"object_games": torch.zeros(attackers).long(), "object_codes": torch.ones(attackers, 1)}
    tokens = Tokens(**dict.fromkeys(Tokens._fields) | own)
    logits, blame = dynamics._harm(torch.zeros(1, 8), torch.zeros(attackers, 8), tokens)
    expected = logits.exp() @ dynamics.options("harm")
    assert expected.item() == pytest.approx(10 * attackers * chance, rel=0.01)
    assert blame.tolist() == pytest.approx([1 / attackers] * attackers, abs=1e-3)


@pytest.mark.parametrize("keys", [(), ("TURN_LEFT",), AHEAD])
def test_only_a_player_who_moves_takes_what_is_within_reach(keys):
    levels = [corridor(0, (kind, 84)) for kind in ("HealthBonus", "ArmorBonus", "Clip")]
    neural, real = both(levels, looping((keys, 1))._replace(steps=20), dreams=32)
    assert real[:, 3].tolist() == [keys == AHEAD] * 3
    assert neural[:, 3] == pytest.approx(real[:, 3], abs=0.1)


def test_it_passes_the_checkers_and_has_its_twins_spaces_and_first_map(make):
    env, real = (make(x, **STATES, maps=range(50), details=True) for x in (NEURAL, "RealDoom-v0"))
    check_env(env), env_checker.check_env(env)
    assert (env.observation_space, env.action_space) == (real.observation_space, real.action_space)
    for seed in range(4):
        (state, info), (true_state, true_info) = env.reset(seed=seed), real.reset(seed=seed)
        assert set(info) == {*true_info, "chances", "surprise"} and info["map"] == true_info["map"]
        assert state == pytest.approx(true_state, abs=1e-4)
        assert set(info["objects"][:, 1]) == set(true_info["objects"][:, 1])


def test_its_states_are_those_of_its_details_and_its_chances_come_true(make_vec, own_map):
    game = own_map(corridor(0, ("DoomImp", 200), ("Zombieman", 130), ("Clip", 100)))
    envs = make_vec(NEURAL, 64, **game, details=True)
    assert not envs.reset(seed=0)[1]["chances"].any()
    before, expected, happened = envs.standing()[0], 0, 0
    for actions in np.random.default_rng(0).integers(envs.single_action_space.n, size=(120, 64)):
        state, _, terminated, _, info = envs.step(actions)
        events = info["kills"] > before["kills"], info["health"] < before["health"], terminated
        before, expected, happened = (
            info,
            expected + info["chances"].sum(0),
            happened + np.sum(events, 1),
        )
    shown = info["objects"], info["pose"], np.c_[info["ammo"], info["kills"], info["health"]]
    assert state == pytest.approx(measure(*map(torch.tensor, shown)).numpy(), abs=1e-4)
    assert (abs(expected - happened) < 4 * np.sqrt(expected + 1)).all() and happened.min() > 5
    assert 0.2 < info["surprise"].mean() < 5


def test_it_goes_on_from_real_play_with_the_key_taken_and_the_door_open(make, own_map):
    game = own_map(
        corridor(32, ("BlueCard", 160), ("Demon", 560)), "available_game_variables = { HEALTH }"
    )
    env, real = (make(name, **game, details=True) for name in (NEURAL, "RealDoom-v0"))
    ahead, use = (real.scenario.action(*keys) for keys in (AHEAD, USE))
    actions = [ahead] * 14 + [use] + [0] * 12
    infos = [real.reset(seed=0)[1], *(real.step(action)[4] for action in actions)]
    context = {"poses": [x["pose"] for x in infos], "objects": [x["objects"] for x in infos]}
    context |= {"actions": actions, "variables": [[77]] * len(infos)}
    info = env.reset(seed=0, options={"context": context})[1]
    assert info["health"] == 77 and info["pose"] == pytest.approx(infos[-1]["pose"])
    assert info["objects"] == pytest.approx(infos[-1]["objects"], abs=1e-3)
    assert [env.step(ahead)[4]["pose"][0] for _ in range(4)][-1] > 256 > info["pose"][0]
    with pytest.raises(UserError, match="a dict of frames, actions, variables"):
        env.reset(options={"context": {"actions": [], "variables": [[77]]}})


def test_a_game_of_a_batch_is_a_single_env_with_its_seed(make, make_vec):
    batch = play(make_vec(NEURAL, 9, **STATES, maps=range(6)), seed=3)
    single = play(make(NEURAL, **STATES, maps=range(6)), seed=8)
    assert len(set(batch[0][1]["map"])) > 2
    assert np.allclose([step[0][5] for step in batch], [step[0] for step in single], atol=1e-4)


def test_a_branch_repeats_and_fills_a_batch_whose_maps_were_forgotten(make, make_vec, monkeypatch):
    monkeypatch.setattr("neural_doom_env.worlds.mapped.atlas.SPARE_ROWS", 4)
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
        ({"obs_type": "depth"}, "obs_type must be one of"),
        ({"doom_skill": 6}, "one of 1, 2, 3, 4, 5"),
        ({"scenario": "freedoom_map07"}, "MAP07 has what the base has not learned: .*Fatso"),
        ({"scenario": "basic", "maps": [0]}, "basic has one map"),
        ({"scenario": "basic", "kind": "pixels", "doom_skill": 2}, "one map, one skill"),
        ({"scenario": "rocket_basic.cfg"}, "train --scenario rocket_basic.cfg"),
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
