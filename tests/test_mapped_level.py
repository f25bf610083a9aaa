"""A level as a mapped world: its plan, its rays, its collector, and its training."""

import json
from contextlib import closing

import numpy as np
import pytest
import torch
from conftest import skip_verdict
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

from neural_doom_env.checkpoint import load_world
from neural_doom_env.cli.main import main
from neural_doom_env.data.plan import plan_of, sectors_at
from neural_doom_env.data.recording import Recording, create_recording, episode_path
from neural_doom_env.data.take import Take
from neural_doom_env.data.views import varied_views
from neural_doom_env.evaluation.clips import recorded_steps
from neural_doom_env.game.engine import Engine, wad_hashes
from neural_doom_env.kernels import rays
from neural_doom_env.kernels.sketch import Screen
from neural_doom_env.kernels.sketch_op import fast_sketch
from neural_doom_env.model.state.games import KIND
from neural_doom_env.pipelines.replay import replay
from neural_doom_env.pipelines.train import TrainSettings, train
from neural_doom_env.scenario import SCENARIOS
from neural_doom_env.training.level_fit import LevelFitter
from neural_doom_env.training.sharing import Canvas, share

LEVEL = SCENARIOS["freedoom_e1m1"]


@pytest.fixture(scope="module")
def world(explored_level, tmp_path_factory):
    out = tmp_path_factory.mktemp("mapped-level")
    train(TrainSettings((explored_level,), out, preset="debug", kind="mapped", device="cpu"))
    return out / "world"


@given(seed=st.integers(0, 2**32))
def test_the_compiled_rays_are_their_reference(seed):
    assert rays.stray_share(seed) < 0.01


def test_the_plan_puts_the_player_on_the_engines_floor(explored_level):
    data, errors = Recording([explored_level]), []
    for episode in data.episodes:
        *place, z = episode.variables(("POSITION_X", "POSITION_Y", "POSITION_Z")).T
        sectors = sectors_at(plan_of(data.lines()), torch.tensor(np.stack(place, 1))).numpy()
        assert (sectors >= 0).all()
        errors += (z - episode.heights()[range(len(z)), sectors, 0]).tolist()
    assert min(errors) >= 0 and np.mean(np.equal(errors, 0)) > 0.6


def test_the_collector_leaves_the_first_room_and_moves_a_lift(explored_level):
    episodes = Recording([explored_level]).episodes
    assert max(np.ptp(x.variables(("POSITION_X",))) for x in episodes) > 1000
    assert max(np.ptp(x.heights(), axis=0).max() for x in episodes) > 100


def test_art_fitted_to_some_frames_predicts_others(explored_level):
    data = Recording([explored_level])
    views = varied_views(data.episodes, LEVEL, 350)
    art, test = (
        LevelFitter(plan_of(data.lines()), views.at(slice(300))).fit().art,
        views.at(slice(300, None)),
    )

    def error(turn):
        scene = test.scene._replace(camera=test.cameras + torch.tensor([0, 0, 0, turn]))
        wrong = fast_sketch(art, scene, Screen(120, 160)) - test.frames / 255
        return wrong[test.labels <= 1].abs().mean()

    assert art.view * 120 == pytest.approx(100) and error(0) < 0.8 * error(0.025)


def test_a_half_seen_wall_gets_the_rest_from_one_that_looks_alike():
    rng = torch.Generator().manual_seed(0)
    texture, other = (
        torch.cat([torch.rand(32, 64, 1, generator=rng)] * 3 + [torch.ones(32, 64, 1)], -1)
        for _ in "ab"
    )
    half = texture.roll(5, 1) * torch.tensor([0.8, 0.8, 0.8, 1]) * (torch.arange(64) < 30)[:, None]
    canvases = [Canvas(50 * x, 0, 0) for x in (texture, other, half, other, other)]
    tiles, gains = share(canvases, torch.ones(5).bool(), 3, torch.zeros(5).long())
    assert tiles[2].texels is tiles[0].texels is not tiles[1].texels
    assert tiles[2].left == 5 and gains[2] == pytest.approx(0.8, abs=0.02)


def test_recorded_events_lead_to_the_recorded_state(explored_level):
    """The remains of a monster, the player's height, the lifts and the pickups too."""
    shipped, ended = load_world(LEVEL.name), 0
    for episode in Recording([explored_level]).episodes:
        games, actions, events, *_ = recorded_steps(shipped, [episode])
        made = shipped.dynamics.following(games, actions, events)
        for name in ("height", "movers", "taken"):
            torch.testing.assert_close(getattr(made, name)[:-1], getattr(games, name)[1:])
        kinds = [x.objects[..., KIND].sort().values for x in (made, games)]
        assert (kinds[0][:-1] == kinds[1][1:]).all(1).float().mean() > 0.97
        ended += events.kills.sum()
    assert ended


@pytest.mark.parametrize("obs_type", ["dict", "state"])
def test_a_trained_level_passes_gymnasiums_checker(world, obs_type, make):
    env = make("NeuralDoom-v0", checkpoint=world, obs_type=obs_type, details=True)
    check_env(env.unwrapped, skip_render_check=True)


@pytest.mark.usefixtures("short_wear")
def test_evaluate_tries_its_walls(world, explored_level, tmp_path, monkeypatch):
    skip_verdict(monkeypatch)
    monkeypatch.setattr("neural_doom_env.pipelines.evaluate._take_pictures", lambda *_: None)
    monkeypatch.setattr("neural_doom_env.pipelines.evaluate.write_report", lambda *_: None)
    monkeypatch.setattr("neural_doom_env.pipelines.evaluate.measure_hud", lambda *_: {})
    for name, value in (("_WALKS", 10), ("_WALK_STEPS", 20), ("_EPISODES", 1)):
        monkeypatch.setattr(f"neural_doom_env.pipelines.level_checks.{name}", value)
    monkeypatch.setattr("neural_doom_env.evaluation.rollouts.STEPS", 4)
    flags = ["--checkpoint", world, "--recording", explored_level, "--clips", 1]
    assert main(["evaluate", *map(str, flags), "--offline", "--out", str(tmp_path)]) == 1
    walls = json.loads((tmp_path / "result.json").read_text())["walls"]
    assert walls == {"walks": 10, "steps": 20, "crossed": 0}


@pytest.mark.parametrize(
    ("role", "table"),
    [
        ("dynamics", "terrain.sides"),
        ("dynamics", "terrain.raster"),
        ("dynamics", "remains"),
        ("sketcher", "terrain.moving"),
        ("sketcher", "borders"),
        ("sketcher", "firsts"),
        ("sketcher", "own_light"),
        ("sketcher", "view"),
    ],
)
def test_an_index_outside_its_table_is_refused(world, role, table):
    network = type(own := getattr(load_world(checkpoint=world), role)).from_config(own.config)
    network.load_state_dict(own.state_dict())
    network.check()
    network.get_buffer(table).view(-1)[-1] = 30_000
    with pytest.raises(ValueError, match=r"outside its tables|does not have|do not have"):
        network.check()


def test_a_message_does_not_stay_on_screen_and_one_that_did_still_replays(tmp_path, monkeypatch):
    start = Engine.start

    def start_at_a_locked_door(engine, seed):
        start(engine, seed)
        engine._game.send_game_command("warp 832 1450")

    monkeypatch.setattr(Engine, "start", start_at_a_locked_door)
    keys, lettering = [("TURN_LEFT",)] * 7 + [("USE",), ()], []
    for stuck in (False, True):
        with closing(Engine(LEVEL, labels=True, stuck_messages=stuck)) as engine:
            engine.start(0)
            take = Take(LEVEL, engine, 0, engine.view())
            for action in (LEVEL.action(*buttons) for buttons in keys):
                take.add(action, engine.act(action), view := engine.view())
        red, _, blue = view.frame[30:48].T
        lettering.append(((red > 230) & (blue < 90)).sum())
    assert lettering[0] < 20 < 100 < lettering[1]
    create_recording(old := tmp_path / "old", LEVEL, wad_hashes(LEVEL), "")
    take.write(episode_path(old, 0), "keys", "stopped")
    replay(old, tmp_path / "new", None)
    assert np.array_equal(*(Recording([x]).episodes[0].frames() for x in (old, tmp_path / "new")))
