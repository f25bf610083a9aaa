"""How far a pixels world's picture has slid: measured in real Doom, and summed alike everywhere."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from neural_doom_env.checkpoint import load_world
from neural_doom_env.data.recording import Recording
from neural_doom_env.pipelines.record import RecordSettings, record
from neural_doom_env.scenario import get_scenario
from neural_doom_env.training.pixels.strides import measure_strides
from neural_doom_env.worlds.pixels.denoiser import strides_of
from neural_doom_env.worlds.pixels.past import HISTORY, STRIDE_UNIT, Log
from neural_doom_env.worlds.pixels.world import log_of

SCENARIO = get_scenario("defend_the_center")
WAIT, FIRE, RIGHT, LEFT = 1, 2, 3, 4  # as a Past has them


def test_strides_are_those_of_dooms_turns(tmp_path):
    record(RecordSettings(tmp_path, learn_steps=0, play_steps=2400, envs=2, policy="random"))
    strides = measure_strides(Recording([tmp_path]).episodes, 4) * STRIDE_UNIT
    tap, held = (160 * math.tan(math.radians(degrees / 2)) for degrees in (7.03, 14.06))
    assert strides[RIGHT, WAIT, WAIT] == pytest.approx(tap, abs=0.5)
    assert strides[LEFT, FIRE, WAIT] == pytest.approx(-tap, abs=0.5)
    assert strides[RIGHT, RIGHT, RIGHT] == pytest.approx(held, abs=0.7)
    assert not strides[[WAIT, FIRE]].any()
    # A turn speeds up in its second step. An episode begins as after a wait.
    second = 160 * math.tan(math.radians(12.3 / 2))
    assert strides[LEFT, LEFT, 0] == strides[LEFT, LEFT, WAIT] == pytest.approx(-second, abs=1)
    assert strides[RIGHT, RIGHT, FIRE] == pytest.approx(second, abs=1.2)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=4), st.integers(0, 3), st.integers(0, 99))
def test_a_recording_has_slid_as_far_as_a_dream_of_its_actions(lengths, depth, seed):
    rng = np.random.default_rng(seed)
    strides = torch.tensor(rng.integers(-999, 999, (5,) * depth) * bool(depth)).int()
    logs = [
        log_of(SCENARIO, rng.integers(4, size=n), np.zeros((n + 1, 3)), np.zeros(n), n + 1)
        for n in lengths
    ]
    log = Log(*map(torch.cat, zip(*logs, strict=True))).sliding(strides)
    for row in torch.arange(len(log.age))[:, None]:
        if log.age[row] == 0:
            past = log.at(row, None, HISTORY)._replace(slid=torch.zeros(1))
        assert log.at(row, None, HISTORY).slid == past.slid
        past = past.acting(log.actions[row])
        past = past.told(log.events[row], past.counters, past.slid_on(strides))


def test_a_trained_world_counts_its_turns_from_each_reset(debug_world, make):
    strides = strides_of(load_world(debug_world).denoiser) * STRIDE_UNIT
    env = make("NeuralDoom-v0", checkpoint=debug_world, device="cpu").unwrapped
    for seed in range(2):
        env.reset(seed=seed)
        env.step(RIGHT - 1)
        assert env.simulator.state.games.slid == strides[RIGHT, 0, 0] > 5
