"""What a level's teacher is told and paid."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from neural_doom_env.agents.wayfinder import Wayfinder
from neural_doom_env.evaluation.guide import Route
from neural_doom_env.game.maps.records import Line, Map, Sector, Side, Vertex
from neural_doom_env.objects import GROUP, ID, ITEM, MONSTER
from neural_doom_env.worlds.mapped.layout import lay_out

ON, NOT_OVER = torch.ones(1), torch.zeros(1, dtype=torch.bool)


def finder():
    """A straight way east, with a wall along its north side."""
    points = np.c_[16.0 * np.arange(40), np.zeros((40, 2))]
    corners = [Vertex(*x) for x in ((-99, 50), (900, 50), (900, -99), (-99, -99))]
    lines = [Line(n, (n + 1) % 4, 0, blocking=True) for n in range(4)]
    layout = lay_out(Map("doom", corners, lines, [Side(0)], [Sector("", "", 0, 128)], []))
    route = Route(points, np.tile(layout.sectors, (40, 1, 1)), np.array([700.0, 0]), layout)
    own = Wayfinder(route, 1, torch.device("cpu"))
    assert own.advance(at(0), 0 * ON, NOT_OVER) == 0
    return own


def at(x, y=0.0, health=100):
    return {"pose": torch.tensor([[x, y, 0.0]]), "health": torch.tensor([health])}


@given(strides=st.lists(st.integers(-4, 4), max_size=30))
def test_pacing_to_and_fro_earns_nothing(strides):
    own, point, total = finder(), 0, 0.0
    for stride in strides:
        point = np.clip(point + stride, 0, 39)
        total += float(own.advance(at(16.0 * point), ON, NOT_OVER))
    assert total == pytest.approx(0.1 * point, abs=1e-4)


def test_the_exit_pays_and_a_death_does_not_and_a_reset_starts_over():
    assert finder().advance(at(0), ON, ~NOT_OVER) > 1
    own = finder()
    assert own.advance(at(64.0, health=-5), ON, ~NOT_OVER) < 0
    assert own.advance(at(0), 0 * ON, NOT_OVER) == 0 and own.here == 0


def test_only_monsters_that_no_wall_hides_are_in_sight():
    rows = [[MONSTER, 1, 1, 200, 0], [MONSTER, 1, 2, 100, 90], [ITEM, 2, 3, 50, 0]]
    objects = torch.nn.functional.pad(torch.tensor([rows]).float(), (0, 2))
    seen = finder().in_sight(objects, at(0)["pose"])[0]
    assert seen[seen[:, GROUP] > 0, ID].tolist() == [1]
