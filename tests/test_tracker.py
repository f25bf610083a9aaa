"""The objects in view: their labels, their moves, and finding them in real frames."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from neural_doom_env.checkpoint import load_world
from neural_doom_env.data.objects import crowd, sightings
from neural_doom_env.data.recording import Recording
from neural_doom_env.data.tracks import tracks
from neural_doom_env.envs.vector import NeuralDoomVectorEnv
from neural_doom_env.model.legacy.boxes import BOX, HEIGHT, KIND, moved, nearest
from neural_doom_env.model.legacy.mover import NUMBERS_PER_OBJECT, Forecast, Mover
from neural_doom_env.pipelines.record import RecordSettings, record
from neural_doom_env.pipelines.train import TrainSettings, train

NAMES = ["Demon", "MarineChainsawVzd"]


@pytest.fixture(scope="module")
def medkits(tmp_path_factory):
    """Episodes in which one turn brings a dozen objects into view."""
    out = tmp_path_factory.mktemp("medkits")
    record(RecordSettings(out, "health_gathering", 0, 400, envs=2, policy="random"))
    return Recording([out]).episodes


@pytest.mark.parametrize("count", [1, 4, 15])
@pytest.mark.parametrize("slots", [3, 40])
def test_moving_a_frames_objects_gives_the_next_frames(recording, medkits, count, slots):
    """So the world can make all that it was trained on, however crowded the view."""
    for episode in [*Recording([recording]).episodes[:4], *medkits]:
        objects, arriving, boxes = tracks(episode, [*NAMES, "Medikit"], count, slots)
        made = moved(torch.cat([objects, arriving], 1), boxes)[:-1]
        assert torch.equal(nearest(made, count)[..., HEIGHT], objects[1:, :, HEIGHT])
        for mine, wanted in zip(made.tolist(), objects[1:].tolist(), strict=True):
            assert all(row in mine for row in wanted if row[KIND])


def test_objects_that_come_in_a_crowd_arrive_later_and_are_not_lost(medkits):
    seen = [sightings(episode, ["Medikit"], slots=40, count=50) for episode in medkits]
    assert 0.9 < np.concatenate([each.followed for each in seen]).mean() < 1


def test_boxes_are_sampled_at_the_odds_that_the_loss_scores():
    torch.manual_seed(0)
    mover, count = Mover((4, 4), kinds=1, num_actions=1, actions=1, width=2), 50_000
    forecast = Forecast(
        torch.randn(1, 1, 7), 6 * torch.rand(1, 1, 6, 3), 0.3 + torch.rand(1, 1, 6, 3)
    )

    def times(count):
        return Forecast(*(x.expand(count, *x.shape[1:]) for x in forecast))

    drawn = mover.sample(times(count), torch.rand(count, 1, NUMBERS_PER_OBJECT), 1.0)
    boxes, counts = drawn.unique(dim=0, return_counts=True)
    odds = (-mover.loss(times(len(boxes)), boxes)).exp()[:, 0]
    torch.testing.assert_close(counts / count, odds, atol=0.004, rtol=0)
    assert odds.sum().item() == pytest.approx(1, abs=0.002)


@given(seed=st.integers(0, 2**32), actions=st.lists(st.integers(0, 3), max_size=8))
def test_objects_stay_on_the_screen_and_empty_places_stay_empty(debug_world, seed, actions):
    envs = NeuralDoomVectorEnv(
        4, checkpoint=debug_world, obs_type="latent", start="recorded", event_temperature=3
    )
    envs.reset(seed=seed)
    for action in actions:
        envs.step([action] * 4)
        objects = envs.simulator.state.games.objects
        here = objects[..., KIND] > 0
        middle, width, height = objects[here][:, BOX].T
        assert not objects[~here].any() and (width > 0).all() and (height <= 120).all()
        assert (middle - width >= 0).all() and (middle + width <= 320).all()


def test_there_is_room_for_the_objects_of_nearly_every_frame(recording):
    episodes = Recording([recording]).episodes
    everything = torch.cat([tracks(e, NAMES, count=20, slots=40).objects for e in episodes])
    in_view = (everything[..., KIND] > 0).sum(1)
    assert (in_view > crowd(episodes, NAMES)).float().mean() < 0.002


def test_a_warm_start_makes_room_for_a_larger_crowd(recording, debug_world, tmp_path, monkeypatch):
    more = load_world(checkpoint=debug_world).tracker.count + 2
    monkeypatch.setattr("neural_doom_env.training.world_trainer.crowd", lambda *_: more)
    earlier = {"base_world": str(debug_world), "keep": ("denoiser", "student"), "warm_start": True}
    train(TrainSettings((recording,), tmp_path, preset="debug", device="cpu", **earlier))
    envs = NeuralDoomVectorEnv(2, checkpoint=tmp_path / "world", device="cpu")
    envs.reset(seed=0)
    envs.step([0, 1])
    assert load_world(checkpoint=tmp_path / "world").tracker.count == more
