"""The sketch: its compiled kernel, its tables, and the art that a recording teaches it."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from neural_doom_env.checkpoint import load_world
from neural_doom_env.data.album import gather
from neural_doom_env.data.recording import Recording
from neural_doom_env.kernels import decoder, examples, sketch_op
from neural_doom_env.kernels import sketch as kernel
from neural_doom_env.kernels.sketch import Scene, Screen, sketch
from neural_doom_env.training.room_fit import fit_room
from neural_doom_env.training.texels import pack


@pytest.mark.parametrize(
    ("screen", "zoom"),
    [(Screen(24, 32), 1), (Screen(48, 64), 2), (Screen(48, 64, 2), 1), (Screen(48, 64, 1, 2), 1)],
)
@given(seed=st.integers(0, 2**32), is_level=st.booleans())
def test_the_compiled_sketch_is_its_reference(screen, zoom, seed, is_level):
    stray = sketch_op.stray_share(sketch_op.compiled_framer, seed, screen, zoom, is_level=is_level)
    assert stray < 0.01


def test_a_wrong_compiled_sketch_gives_way_to_torch(monkeypatch):
    compiled = sketch_op.compiled_framer
    monkeypatch.setattr(
        sketch_op, "compiled_framer", lambda *x: lambda *y: compiled(*x)(*y).flip(2)
    )
    with pytest.warns(UserWarning, match="pixels differ"):
        assert not sketch_op._passes_its_check.__wrapped__(False)


@pytest.mark.parametrize("wild", [float("nan"), float("inf"), 1e30, -1e30])
@pytest.mark.parametrize("example", [examples.room, examples.level])
def test_a_wild_state_reads_nothing_outside_the_tables(wild, example):
    art, scene = example(0)
    scene.camera[range(4), range(4)], scene.objects[:, range(3), range(3)] = wild, wild
    drawn = sketch_op.fast_sketch(art, scene, Screen(24, 32))
    assert ((drawn >= 0) & (drawn <= 1)).all()


@pytest.mark.parametrize(
    ("column", "value"),
    [(kernel.START, -1), (kernel.START, 2**40), (kernel.WIDTH, 0), (kernel.LIGHT, 10_000)],
)
def test_a_tile_outside_its_tables_is_refused(mapped_world, column, value):
    sketcher = type(own := load_world(checkpoint=mapped_world).sketcher).from_config(own.config)
    sketcher.load_state_dict(own.state_dict())
    sketcher.check()
    sketcher.tiles[-1, column] = value
    with pytest.raises(ValueError, match="outside its tables"):
        sketcher.check()


def test_a_room_fitted_to_some_frames_predicts_others(recording, mapped_world):
    data, world = Recording([recording]), load_world(checkpoint=mapped_world)
    album, lines = gather(data, world.manifest.object_names, 8, 600), world.sketcher.art.lines
    art = pack(lines, *fit_room(album, lines, *world.sketcher.art.room[:2].tolist(), frames=128))
    rows = album.rows(validation=True)[::8]
    camera = torch.stack([*album.games.place.T, album.eye, album.games.angle], 1)[rows]

    def error(camera):
        drawn = sketch(art, Scene(camera, torch.zeros(len(rows), 0, 4)), Screen(120, 160))
        return (drawn - album.frames[rows] / 255)[album.labels[rows] <= 1].abs().mean()

    # Only a texture with the real grain minds a turn of two pixels.
    assert error(camera) < 0.9 * error(camera + torch.tensor([0, 0, 0, 0.025]))


@pytest.mark.parametrize("shrink", [1, 2])
def test_a_steps_decoder_is_the_one_that_was_trained(shrink):
    world = load_world("defend_the_center")
    autoencoder, latents = world.autoencoder, world.starts["recorded"].latents[:4]
    cells = autoencoder.paint(autoencoder.read(*latents.unbind(1)))
    wanted = cells.unflatten(4, (-1, shrink)).unflatten(3, (-1, shrink)).mean((4, 6))
    got = decoder.paint(autoencoder.decoder(shrink), latents)
    torch.testing.assert_close(got, wanted, atol=1e-4, rtol=0)
