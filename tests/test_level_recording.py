"""A level's recording: its collector, its map, and its replay."""

from contextlib import closing

import numpy as np

from neural_doom_env.data.recording import Recording, create_recording, episode_path
from neural_doom_env.data.take import Take
from neural_doom_env.game.engine import Engine, wad_hashes
from neural_doom_env.game.maps import freedoom
from neural_doom_env.kernels.launchers import sectors_at
from neural_doom_env.pipelines.replay import replay
from neural_doom_env.scenario import SCENARIOS
from neural_doom_env.worlds.mapped.layout import lay_out

LEVEL = SCENARIOS["freedoom_e1m1"]


def test_the_map_puts_the_player_on_the_engines_floor(explored_level):
    data, errors = Recording([explored_level]), []
    for episode in data.episodes:
        *place, z = episode.variables(("POSITION_X", "POSITION_Y", "POSITION_Z")).T
        sectors = np.zeros(len(z), int)
        sectors_at(tuple(lay_out(freedoom.read("E1M1"))), np.stack(place, 1), sectors)
        assert (sectors >= 0).all()
        errors += (z - episode.heights()[range(len(z)), sectors, 0]).tolist()
    assert min(errors) >= 0 and np.mean(np.equal(errors, 0)) > 0.6


def test_the_collector_leaves_the_first_room_and_moves_a_lift(explored_level):
    episodes = Recording([explored_level]).episodes
    assert max(np.ptp(x.variables(("POSITION_X",))) for x in episodes) > 1000
    assert max(np.ptp(x.heights(), axis=0).max() for x in episodes) > 100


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
