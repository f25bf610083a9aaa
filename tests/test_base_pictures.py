"""The shipped base's frames, against the engine's and the WAD's own."""

import shutil

import gymnasium as gym
import msgspec
import numpy as np
import pytest
import safetensors.numpy
from gymnasium.utils.env_checker import check_env, data_equivalence
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from stable_baselines3.common import env_checker
from test_base import BASE, NEURAL, corridor, level_of, play

from neural_doom_env.errors import UserError
from neural_doom_env.evaluation.across_maps import Venue
from neural_doom_env.evaluation.fidelity import decibels, pixel_errors
from neural_doom_env.game.maps import freedoom, source
from neural_doom_env.game.wad import bundled_folder, pack, read_directory, read_lumps
from neural_doom_env.kernels.drawing.fields import SHADES
from neural_doom_env.kernels.fields import PLAYER
from neural_doom_env.support.storage import sha256
from neural_doom_env.training.mapped.pictures import scores
from neural_doom_env.worlds.mapped.art import dress
from neural_doom_env.worlds.mapped.artist import sketch
from neural_doom_env.worlds.mapped.checkpoint import base_folder, load_base
from neural_doom_env.worlds.mapped.picture_files import load_pictures
from neural_doom_env.worlds.mapped.screen import Shows

FOLDER, GENERATED = base_folder("base"), {"scenario": "random_maps", "maps": range(6)}
PICTURES = load_pictures(FOLDER, load_base(FOLDER)[1].pictures)


def psnr(first, second):
    return decibels(pixel_errors(first, second).mean())


@pytest.mark.parametrize("wad", PICTURES.names)
def test_the_photographs_are_the_wads_own_flats_and_shades(wad):
    path, art, names = bundled_folder() / wad, PICTURES.art, PICTURES.names[wad]
    lumps = {name: np.frombuffer(x, np.uint8) for name, x in read_lumps(path, read_directory(path))}
    colours = lumps["PLAYPAL"].reshape(-1, 3)
    assert names.sha256 == sha256(path)
    assert np.array_equal(art.shades[:SHADES], colours[lumps["COLORMAP"].reshape(-1, 256)[:SHADES]])
    starts = {name: art.pictures[number, 0] for name, number in names.flats.items()}
    exact = [
        np.array_equal(
            colours[art.texels[x : x + 4096].reshape(64, 64).T.ravel()], colours[lumps[name]]
        )
        for name, x in starts.items()
    ]
    assert len(exact) > 200 and np.mean(exact) > 0.85  # the others flow


def test_it_has_art_for_every_level_and_for_every_kind_that_a_map_can_hold():
    for name in freedoom.NAMES[::4]:
        dress(freedoom.read(name), name, PICTURES.names[freedoom.scenario(name).wad])
    unseen = [
        x
        for x, own in zip(BASE.vocabulary.kinds, PICTURES.art.poses, strict=False)
        if not own.any()
    ]
    assert unseen == ["", "DeadRealGibs"]  # what a crusher leaves


def test_given_the_true_state_it_draws_the_engines_frames_and_diffusion_helps(monkeypatch):
    monkeypatch.setattr(scores, "STEPS", 40)
    monkeypatch.setattr(scores, "_TEACHING_FILMS", 2)
    groups = [[Venue(freedoom.read("E1M2"), "E1M2")], [Venue(level_of(1))]]
    ways = scores.score(BASE, PICTURES, groups, 0, None)["ways"]
    own, alone = ways["true state"], ways["sketch alone"]
    assert own["psnr"] > max(27, alone["psnr"] + 2) and ways["next frame"]["psnr"] > 26
    assert ways["many steps"]["psnr"] > own["psnr"] - 0.5
    assert own["digits"] > 0.9 * ways["real"]["digits"] > 0.4 > alone["digits"]
    assert own["detail"] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("lines", [(), ("render_hud = true", "render_weapon = false")])
def test_a_users_map_looks_as_in_doom_and_has_its_variables(lines, own_map, make):
    variables = "available_game_variables = { AMMO3 POSITION_X HEALTH SELECTED_WEAPON_AMMO }"
    game = own_map(corridor(1, ("ShellBox", 160), ("Medikit", 240)), variables, *lines)
    envs = [make(x, **game | {"obs_type": "dict"}) for x in (NEURAL, "RealDoom-v0")]
    assert envs[0].observation_space == envs[1].observation_space
    for env in envs:
        env.reset(seed=0)
    for action in [0] * 6 + [envs[0].scenario.action("MOVE_FORWARD")] * 5 + [0] * 12:
        own, true = (env.step(action)[0] for env in envs)
    assert psnr(own["screen"], true["screen"]) > 29
    assert own["gamevariables"] == pytest.approx(true["gamevariables"], abs=0.5)
    assert true["gamevariables"][0] == 20


def test_it_passes_the_checkers_and_has_its_twins_sizes(make):
    env = make(NEURAL, **GENERATED, render_mode="rgb_array")
    check_env(env), env_checker.check_env(env)
    small = {"obs_type": "screen", "screen_size": (60, 80)}
    own, true = (make(x, **GENERATED, **small).reset(seed=3)[0] for x in (NEURAL, "RealDoom-v0"))
    assert own.shape == (60, 80, 3) and psnr(own, true) > 28
    blind = make(NEURAL, **GENERATED, obs_type="state").unwrapped
    blind.reset(seed=3), env.reset(seed=3)
    blind.render_mode = "rgb_array"
    assert psnr(blind.render(), env.render()) > 30


def test_frames_follow_the_seed_and_the_sampler_and_change_nothing_that_happens(make, make_vec):
    def film(env, seed):
        return np.array([x[0] for x in play(env, 12, seed=seed)]).astype(int)

    game = GENERATED | {"obs_type": "screen"}
    batch, own = film(make_vec(NEURAL, 9, **game), 3)[:, 5], film(make(NEURAL, **game), 8)
    assert abs(batch - own).max() <= 2
    for change in ({"denoising_steps": 4}, {"frame_temperature": 0}):
        assert 30 < psnr(film(make(NEURAL, **game, **change), 8), own) < 58
    drawn, plain = (play(make(NEURAL, **GENERATED, obs_type=x), seed=0) for x in ("dict", "state"))
    assert [x[1:] for x in drawn] == [x[1:] for x in plain]


def test_a_branch_has_the_same_frames_and_an_ending_repeats_the_last(own_map, make, make_vec):
    game = own_map(corridor(0, *[("ChaingunGuy", x) for x in (140, 190, 235)])) | {
        "obs_type": "screen"
    }
    env, fire = make(NEURAL, **game), 1
    first = play(env, 0, seed=0)[0][0]
    state, steps = env.clone_state(), [env.step(fire)]
    while not steps[-1][2]:
        steps.append(env.step(fire))
    assert np.array_equal(steps[-1][0], steps[-2][0]) and not np.array_equal(steps[-2][0], first)
    assert np.array_equal(env.restore_state(state)[0], first)
    assert data_equivalence([env.step(fire) for _ in steps], steps, exact=True)
    envs = make_vec(NEURAL, 2, **game, autoreset_mode="SameStep", max_episode_steps=1)
    assert np.array_equal(envs.restore_state(state)[0][1], first)
    assert psnr(envs.step([fire] * 2)[4]["final_obs"][1], steps[0][0]) > 50


@given(
    x=st.integers(-3000, 3000),
    y=st.integers(-3000, 3000),
    angle=st.integers(0, 7),
    pitch=st.floats(-0.5, 0.9),
)
def test_the_sketch_fills_every_pixel_from_anywhere(x, y, angle, pitch):
    world = gym.make_vec(NEURAL, 1, scenario="random_maps", maps=[4]).simulator
    world.reset()
    world.games.player[0, [PLAYER.x, PLAYER.y]] += x // 64 * 8, y
    world.games.player[0, [PLAYER.angle, PLAYER.pitch]] = angle * np.pi / 4, pitch
    told = (
        PICTURES.art,
        world.rules,
        world.batch.atlas.maps,
        world.games,
        Shows(),
        np.zeros(1, np.float32),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(np, "zeros", lambda shape, dtype: np.full(shape, -1).astype(dtype))
        sheets, cues = sketch(*told)
    assert sheets.pixels[..., :100].max() < 2**15 and sheets.depths[..., :100].min() > 0
    assert cues.codes.min() >= 0 and cues.numbers.min() >= 0 and cues.marks[..., 0].min() >= 0


@pytest.mark.parametrize(
    ("change", "line", "lumps", "message"),
    [
        (
            {"texturemiddle": "MYWALL"},
            "",
            [],
            "MAP01 has art that the base has not learned: MYWALL",
        ),
        ({}, "", [("FF_START", b"")], "has other art"),
        ({}, "render_crosshair = true", [], "not learned to draw: set render_crosshair to false"),
        ({}, "available_game_variables = { FRAGCOUNT }", [], "not 'FRAGCOUNT'"),
        ({}, "doom_game_path = other.wad", [], "has other art"),
    ],
)
def test_what_it_cannot_draw_is_refused_and_still_plays_from_states(
    change, line, lumps, message, own_map, tmp_path
):
    level = corridor(1)
    level.sides[0] = replace(level.sides[0], **change)
    game, own = own_map(level, line), source.from_map("MAP01", level).padded()
    (tmp_path / "my.wad").write_bytes(pack([*own, *lumps]))
    (tmp_path / "other.wad").write_bytes(b"I" + pack(own)[1:])
    with pytest.raises(UserError, match=message):
        gym.make(NEURAL, **game | {"obs_type": "dict"})
    assert gym.make(NEURAL, **game).reset()[1]["health"] == 100


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("pictures", lambda x: x + 2**24),
        ("pictures", lambda x: np.minimum(x, 32)),
        ("texels", lambda x: x[:-99_999]),
        ("poses", lambda x: x - 1),
        ("looks", lambda x: x + 9999),
        ("shades", lambda x: x[:-1]),
    ],
)
def test_a_strangers_art_cannot_lead_a_kernel_astray(name, change, tmp_path):
    path = shutil.copytree(FOLDER, tmp_path / "w") / "art.safetensors"
    tables = safetensors.numpy.load_file(path)
    safetensors.numpy.save_file(tables | {name: change(tables[name]).copy()}, path)
    with pytest.raises(UserError, match="truncated or changed"):
        gym.make(NEURAL, checkpoint=path.parent)
    manifest = msgspec.json.decode((path.parent / "base.json").read_bytes())
    manifest["pictures"]["art"] = sha256(path)
    (path.parent / "base.json").write_bytes(msgspec.json.encode(manifest))
    with pytest.raises(UserError, match="does not describe its pictures"):
        gym.make(NEURAL, checkpoint=path.parent)
