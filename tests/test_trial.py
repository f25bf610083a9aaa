"""The verdict on a world's mechanics, and the players behind it."""

import numpy as np
import pytest

from neural_doom_env.evaluation.episodes import Estimate, Score, score
from neural_doom_env.evaluation.players import random_player, random_scripts
from neural_doom_env.evaluation.seeker import seeker
from neural_doom_env.evaluation.trial import try_world
from neural_doom_env.scenario import SCENARIOS


def games(length=100, kills=5, reward=10, margin=1):
    def result(*means):
        return Score(*(Estimate(x, margin * x / 100) for x in means), 0, 0, [], Estimate(0, 0))

    return {"neural": result(reward, kills, length), "real": result(10, 5, 100)}


@pytest.mark.parametrize(
    ("blind", "seeing", "fit", "words"),
    [
        ([games(103)] * 9 + [games(200)], [games(reward=11)], True, "is fit"),
        ([games(108)] * 10, [], False, "players' length"),
        ([games()] * 8 + [games(kills=8), games(kills=9)], [], False, '"9" gets 9.0 here and 5.0'),
        ([games()] * 10, [games(reward=12)], False, "Seeing players"),
        ([games(130, margin=30)] * 10, [], None, "too few episodes"),
    ],
)
def test_the_verdict(blind, seeing, fit, words):
    trial = try_world(*({str(n): x for n, x in enumerate(each)} for each in (blind, seeing)))
    assert trial["fit"] is fit and words in trial["verdict"]


def test_scripts_come_from_their_seed():
    def played(seed):
        scripts = random_scripts(SCENARIOS["basic"], 5, seed)
        return [player(None, np.arange(200)).tolist() for player in scripts.values()]

    assert played(0) == played(0) and not any(script in played(1) for script in played(0))


@pytest.mark.parametrize("name", ["defend_the_center", "health_gathering", "take_cover", "basic"])
def test_a_player_who_sees_the_state_beats_random_play(name, make_vec):
    envs = make_vec("RealDoom-v0", 2, scenario=name, obs_type="state", max_episode_steps=150)
    players = (seeker(SCENARIOS[name]), random_player(SCENARIOS[name], 0))
    seeing, blind = (score(envs, player, 4, 0).episode_return.mean for player in players)
    assert seeing > blind + 0.2 * abs(blind) + 3
