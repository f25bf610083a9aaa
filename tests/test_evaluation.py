"""The measures themselves, on cases whose answers are known."""

import gymnasium as gym
import numpy as np
import pytest
import torch

from neural_doom_env.data.recording import Recording
from neural_doom_env.evaluation.episodes import estimate, score
from neural_doom_env.evaluation.fidelity import (
    average_precision,
    frame_errors,
    measure_fidelity,
    psnr,
)
from neural_doom_env.evaluation.samplers import compare_samplers, region_sums
from neural_doom_env.pipelines.games import subject_of
from neural_doom_env.worlds.finding import any_world


class Fixed(gym.Env):
    """Lasts `length` steps, with a kill in each and one bullet for the first."""

    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self, length):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.kills = 0
        return 0, {"kills": 0, "ammo": 1, "health": 1}

    def step(self, action):
        self.kills += 1
        info = {"kills": self.kills, "ammo": 0, "health": 1}
        return 0, 1.0, self.kills == self.length, False, info


def test_scoring_does_not_favour_short_episodes():
    envs = gym.vector.SyncVectorEnv([lambda: Fixed(2), lambda: Fixed(10)])
    result = score(envs, lambda *_: np.zeros(2, int), episodes=4, seed=0)
    assert sorted(result.returns) == [2, 2, 10, 10]
    assert (result.length.mean, result.kills_per_100_steps) == (6, 100)
    assert result.kills_without_a_shot == 24 - 4


def test_the_interval_is_students():
    assert estimate([1, 2, 3]).margin == pytest.approx(4.303 / 3**0.5, abs=1e-3)
    assert estimate([1]).margin is None


def test_average_precision():
    truth = np.array([True, False, True, False])
    assert average_precision(np.array([4, 3, 2, 1]), truth) == pytest.approx((1 + 2 / 3) / 2)


def test_psnr():
    truth, masks = np.zeros((2, 2, 2, 3), np.uint8), np.zeros((2, 2, 2), bool)
    guess = truth.copy()
    guess[0], guess[1, 0, 0], masks[:, 0, 0] = 255, 255, True
    wanted = {"frame": 10 * np.log10(4) / 2, "pooled": 10 * np.log10(8 / 5), "objects": 0}
    assert psnr(frame_errors(guess, truth, masks)) == pytest.approx(wanted, abs=1e-4)


def test_spread_and_edges_count_inside_the_region_only():
    first, region = torch.zeros(1, 3, 4, 4), torch.zeros(1, 4, 4)
    first[..., 2:], region[0, 0] = 1, 1
    assert region_sums(first, 1 - first, region).tolist() == [4, 0.5, 4]


def test_the_shipped_student_is_as_random_and_as_sharp_as_its_teacher(recording):
    world = subject_of(any_world(None, None), "cpu")
    result = compare_samplers(world, Recording([recording]).episodes[-4:], seed=0)
    assert result["student"]["spread"] == pytest.approx(result["teacher_8"]["spread"], rel=0.5)
    assert result["student"]["sharpness"] == pytest.approx(
        result["teacher_4"]["sharpness"], rel=0.2
    )


def test_a_shipped_world_predicts_episodes_that_it_never_saw(recording):
    world = subject_of(any_world(None, None), "cpu")
    result = measure_fidelity(world, Recording([recording]).episodes[-8:], seed=0)
    scores, shots = result["psnr"], result["events"]["shots"]
    for region in ("pooled", "objects"):
        assert scores["world"][region] > scores["copy_last_frame"][region] + 1
    assert shots["predicted_per_100_steps"] == pytest.approx(shots["true_per_100_steps"], rel=0.1)
    assert shots["average_precision"] > 0.95
