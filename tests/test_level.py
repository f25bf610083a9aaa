"""A real level: its rules, its WAD and its HUD."""

import shutil
import struct
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch
import vizdoom
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

from neural_doom_env.data.recording import Recording
from neural_doom_env.envs.real import RealDoomEnv
from neural_doom_env.errors import UserError
from neural_doom_env.evaluation.hud import HudReader
from neural_doom_env.manifest import find_world
from neural_doom_env.pipelines.record import RecordSettings, record
from neural_doom_env.scenario import get_scenario
from neural_doom_env.status_bar import BLANK, digits

LEVEL = get_scenario("freedoom_e1m1")
FREEDOOM2 = Path(vizdoom.__file__).parent / "freedoom2.wad"


def test_the_reward_is_the_engines_for_a_kill_and_a_death(keep):
    env = keep(RealDoomEnv(LEVEL))
    before, rewards, terminated = env.reset(seed=0)[1], [], False
    env.engine._game.send_game_command("summon ZombieMan")
    while not terminated:
        if len(rewards) == 30:
            env.engine._game.send_game_command("summon Cyberdemon")
        _, reward, terminated, _, info = env.step(LEVEL.action("ATTACK"))
        counters = (torch.tensor(list(x.values())) for x in (before, info))
        assert (reward, terminated) == LEVEL.outcome(*counters)
        rewards, before = [*rewards, reward], info
    assert 1 in rewards and rewards[-1] == -1


@given(held=st.sets(st.sampled_from(sorted({b for action in LEVEL.actions for b in action}))))
def test_any_keys_give_an_action_that_presses_no_others(held):
    action = set(LEVEL.actions[LEVEL.nearest_action(held)])
    assert action <= held and bool(action) == bool(held)
    assert action == held or held not in map(set, LEVEL.actions)


def test_ones_own_wad_and_map(tmp_path, monkeypatch, keep):
    wad = shutil.copy(FREEDOOM2, tmp_path / "My Doom.wad")
    own = {"wad": wad, "map": "map02", "policy": "random", "resolution": "320x240"}
    record(RecordSettings(tmp_path / "out", LEVEL.name, 0, 2, envs=1, **own))
    recording = Recording([tmp_path / "out"])
    scenario, (episode,) = recording.scenario, recording.episodes
    assert (scenario.map, episode.frames().shape) == ("MAP02", (3, 240, 320, 3))
    assert str(tmp_path) not in (tmp_path / "out" / "recording.json").read_text()

    with pytest.raises(UserError, match=r"My Doom\.wad is missing: set DOOMWADDIR"):
        RealDoomEnv(scenario)
    monkeypatch.setenv("DOOMWADDIR", str(tmp_path))
    engine = keep(RealDoomEnv(scenario)).engine
    engine.start(episode.header.seed)
    assert np.array_equal(engine.view().frame, episode.frames()[0])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a WAD"),
        (b"<html>Not found</html>", "not a WAD"),
        (struct.pack("<4sII", b"IWAD", 10**9, 12), "cut short"),
        (struct.pack("<4sII", b"IWAD", 0, 12), "has no map"),
        (struct.pack("<4sII", b"PWAD", 0, 12), "add-on"),
    ],
)
def test_a_wrong_wad_is_named_before_the_engine_starts(data, message, tmp_path):
    (wad := tmp_path / "mine.wad").write_bytes(data)
    with pytest.raises(UserError, match=rf"mine\.wad.*{message}"):
        record(RecordSettings(tmp_path / "out", LEVEL.name, wad=wad))
    assert not (tmp_path / "out").exists()


@given(ammo=st.integers(0, 999), health=st.integers(-50, 999))
def test_digits_are_written_as_doom_writes_them(ammo, health):
    shown = digits(torch.tensor([[ammo, 7, health]]))[0].tolist()
    assert "".join(" " if d == BLANK else str(d) for d in shown) == f"{ammo:3}{max(health, 0):3}"


def test_the_hud_reader_reads_another_episode(level_recording):
    # The one that fired least shows no digit that the others lack.
    episodes = sorted(
        Recording([level_recording]).episodes, key=lambda e: e.variables(LEVEL.variables)[-1, 0]
    )
    *teaching, (frames, true) = (
        (e.frames(), digits(torch.from_numpy(e.counters(LEVEL)[: e.header.frames]).long()).numpy())
        for e in episodes
    )
    assert len(np.unique(true, axis=0)) > 1
    assert (HudReader(teaching)(frames) == true).all(1).mean() > 0.85


def test_a_level_world_passes_gymnasiums_checker_with_its_twins_spaces(level_world, make):
    env, real = (make(name, checkpoint=level_world) for name in ("NeuralDoom-v0", "RealDoom-v0"))
    check_env(env.unwrapped, skip_render_check=True)
    assert (env.observation_space, env.action_space) == (real.observation_space, real.action_space)


def test_fine_tuning_changes_the_decoder_alone_and_improves_the_hud(level_world):
    before, after = (
        torch.load(level_world.parent / stage / "state.pt", weights_only=True)["model"]
        for stage in ("autoencoder", "decoder")
    )
    averaged = torch.load(level_world.parent / "autoencoder/state.pt", weights_only=True)["average"]
    names = [name for name in before if name not in ("model.scale", "model.usual")]
    for name, weight in zip(names, averaged["shadow_params"], strict=True):
        assert torch.equal(after[name], weight) == ("encoder" in name)
    scores = find_world(None, level_world)[1].scores["decoder"]
    assert scores["hud_psnr_after"] > scores["hud_psnr_before"]
    assert (level_world.parent / "decoder" / "hud.png").exists()


def test_a_manifest_names_no_path_as_its_wad():
    for wad in ("../x.wad", "/x.wad", "a\\x.wad", ".."):
        with pytest.raises(msgspec.ValidationError):
            msgspec.convert(msgspec.to_builtins(LEVEL) | {"wad": wad}, type(LEVEL))
