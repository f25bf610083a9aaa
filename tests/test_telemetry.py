"""A recording's objects, camera and map, and how an old recording gains them."""

import shutil

import numpy as np
import pytest
from test_formats import SAMPLES

from neural_doom_env.cli.main import main
from neural_doom_env.data.episode import Episode, write_episode
from neural_doom_env.data.recording import Recording
from neural_doom_env.objects import GROUP, MONSTER, X, Y


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_what_is_in_view_is_where_the_map_has_it(recording):
    episode = Recording([recording]).episodes[0]
    sprites, actors = episode.sprites(), episode.actors()
    camera = episode.variables(("CAMERA_POSITION_X", "CAMERA_POSITION_Y", "CAMERA_ANGLE"))
    errors = []
    for frame, kind, number, left, width in zip(
        *(sprites[x] for x in ("frame", "kind", "id", "x", "width")), strict=True
    ):
        if episode.header.kinds[kind].category == "Monster" and left > 0 and left + width < 159:
            (row,) = np.flatnonzero((actors["frame"] == frame) & (actors["id"] == number))
            bearing = np.arctan2(
                actors["y"][row] - camera[frame, 1], actors["x"][row] - camera[frame, 0]
            )
            errors.append(
                80 - 80 * np.tan(bearing - np.radians(camera[frame, 2])) - left - width / 2
            )
    assert len(errors) > 20 and np.median(np.abs(errors)) < 2


def test_a_level_has_its_lines_and_its_sectors_heights(level_recording):
    data = Recording([level_recording])
    lines, sectors = data.lines(), data.episodes[0].array("sectors")
    assert 0 < lines[:, 4].mean() < 1 and lines[:, 5].max() + 1 == (sectors[:, 0] == 0).sum() > 100
    assert (sectors[:, 2] <= sectors[:, 3]).all()


@pytest.mark.parametrize("sample", ["recording-1", "recording-2"])
def test_an_old_recording_gains_its_objects_by_replay(sample, tmp_path):
    source = shutil.copytree(SAMPLES / sample, tmp_path / "old one")
    before, (old,) = contents(source), Recording([source]).episodes
    with pytest.raises(ValueError, match=r"record --replay '.*old one'"):
        old.actors()
    assert main(["record", "--replay", str(source), "--out", str(tmp_path / "new")]) == 0
    (new,) = (data := Recording([tmp_path / "new"])).episodes
    assert contents(source) == before and len(data.lines()) and len(new.actors()["x"]) > 10
    np.testing.assert_equal(
        *([x.frames(), x.array("rewards"), x.variables(old.header.variables)] for x in (old, new))
    )


def test_a_whole_recording_replays_and_a_changed_one_is_refused(recording, tmp_path, capsys):
    source = shutil.copytree(recording, tmp_path / "old")
    for episode in Recording([source]).episodes[3:]:
        episode.path.unlink()
    old = Episode(source / "episodes" / "0000002.safetensors")
    names = ("actions", "rewards", "tics", "variables", "sprites", "actors", "sectors")
    arrays = {name: old.array(name).copy() for name in names}
    arrays["actions"][5] = 2 + (arrays["actions"][5] == 2)
    write_episode(old.path, old.header, old.frames(), old.labels(), **arrays)
    assert main(["record", "--replay", str(source), "--out", str(tmp_path / "new")]) == 2
    assert "0000002.safetensors plays differently at frame 6" in capsys.readouterr().err
    pairs = zip(
        Recording([tmp_path / "new"]).episodes, Recording([source]).episodes[:2], strict=True
    )
    assert all(new.digest == old.digest for new, old in pairs)


def test_the_scripted_collector_fights(tmp_path):
    flags = ["--policy", "scripted", "--learn-steps", "0", "--play-steps", "600", "--envs", "2"]
    assert main(["record", *flags, "--out", str(tmp_path)]) == 0
    episodes = Recording([tmp_path]).episodes
    assert sum(each.variables(("KILLCOUNT",))[-1, 0] for each in episodes) > 12
    assert all(each.header.policy.startswith("scripted") for each in episodes)


def test_details_list_the_monsters_behind_the_player_too(make_vec):
    envs = make_vec("RealDoom-v0", 2, details=True)
    for info in (envs.reset(seed=0)[1], envs.step([0, 3])[4]):
        objects = info["objects"][0]
        assert (objects[:, GROUP] == MONSTER).sum() == 5 and not objects[5:].any()
        assert (
            objects[:5, X].min() < -500
            and (np.diff(np.hypot(objects[:5, X], objects[:5, Y])) >= 0).all()
        )
    assert info["pose"][:, 2].round().tolist() == [0, 7]
