"""The verdict on a world, and the players behind it."""

import copy
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neural_doom_env.checkpoint import load_world, save_world
from neural_doom_env.cli.main import main
from neural_doom_env.evaluation.episode_stream import EpisodeStream
from neural_doom_env.evaluation.episodes import MEASURES, score
from neural_doom_env.evaluation.equivalence import is_within, margin, mean_of
from neural_doom_env.evaluation.players import random_player, random_scripts
from neural_doom_env.evaluation.seeker import seeker
from neural_doom_env.evaluation.verdict import reach_verdict
from neural_doom_env.manifest import find_world
from neural_doom_env.reports.verdict import explain
from neural_doom_env.scenario import SCENARIOS
from neural_doom_env.worlds.finding import any_world

BLIND, SKILLED = (
    {"return": 0, "kills": 5, "length": 100},
    {"return": 20, "kills": 20, "length": 300},
)
SHARP = {"scene": [0.9] * 20, "Demon": [0.9] * 20}


def games(real, episodes=400, **neural):
    def play(means):
        spread = 1 + np.resize([-0.1, 0.1], episodes)[:, None]
        return spread * [means.get(measure, 0) for measure in MEASURES]

    return {"neural": play(real | neural), "real": play(real)}


def verdict(blind={}, agent={}, odd={}, contrast=SHARP, episodes=400):  # noqa: B006
    scripts = {str(n): games(BLIND, episodes, **blind) for n in range(9)}
    scripts["odd"] = games(BLIND, episodes, **blind | odd)
    return reach_verdict(scripts, {"agent": games(SKILLED, episodes, **agent)}, contrast)


@pytest.mark.parametrize(
    ("changes", "fit", "words"),
    [
        ({}, True, "fares as in"),
        ({"blind": {"length": 109, "kills": 4.3}, "agent": {"return": 21.4}}, True, "fares as in"),
        ({"blind": {"length": 111}}, False, "blind scripts get episodes of 111 steps"),
        ({"blind": {"kills": 4.2}}, False, "blind scripts get 4.2 kills"),
        ({"blind": {"return": 2.2}}, False, "blind scripts get a return of 2.2"),
        ({"agent": {"return": 17}}, False, "agent gets a return of 17 in the world, and 20"),
        ({"odd": {"length": 118}}, True, "fares as in"),
        ({"odd": {"length": 123}}, False, 'script "odd" gets'),
        ({"blind": {"length": 110}}, None, "too close to call. The blind"),
        ({"episodes": 2}, None, "more --minutes"),
        ({"episodes": 1}, None, "more --minutes"),
        ({"contrast": SHARP | {"Imp": [0.1] * 12}}, False, "10% of each Imp's contrast"),
        ({"contrast": {"scene": [0.9]}}, None, "what changes in the picture"),
        ({"blind": {"length": 200}, "agent": {"return": 24}}, False, "The agent gets a return"),
    ],
)
def test_the_verdict(changes, fit, words):
    reached = verdict(**changes)
    assert reached.fit is fit and bool(reached.open_checks) == (fit is None)
    assert words in " ".join(explain(reached, any_world("basic", None)[1], "basic", {}))


@pytest.mark.parametrize("episodes", [1, 4, 16, 4000])
def test_players_who_all_score_alike_have_tested_nothing(episodes):
    alike = {"return": -0.21, "length": 525}
    for paid, fit in ((-0.21, None), (43.6, False if episodes > 4 else None)):
        blind = {"no-op": games(alike, episodes, **{"return": paid})}
        assert reach_verdict(blind, {"agent": games(alike, episodes)}, SHARP).fit is fit


@given(episodes=st.integers(1, 300), seed=st.integers(0, 999))
def test_a_monster_that_is_lost_in_one_episode_of_ten_is_never_fit(episodes, seed):
    hit, miss = {"return": 80, "kills": 1, "length": 6}, {"return": -375, "length": 75}
    agent, scripts = games(hit, episodes), games(miss, 999)
    agent["neural"][np.random.default_rng(seed).random(episodes) < 0.1] = scripts["real"][0]
    assert not reach_verdict({"no-op": scripts}, {"agent": agent}, SHARP).fit


@pytest.mark.parametrize("shape", [1, 25])
def test_looking_again_and_again_seldom_passes_an_error_of_the_whole_tolerance(shape):
    def decided():
        real, neural = rng.gamma(shape, 1 / shape, (2, 4096)) + np.array([[0], [0.1]])
        for count in 2 ** np.arange(2, 13):
            seen = np.r_[real[:count], neural[:count]]
            first, second = (mean_of([x[:count]], seen) for x in (neural, real))
            outcome = is_within(first.value - second.value, margin(first, second), 0.1)
            if outcome is not None:
                return outcome
        return None

    rng = np.random.default_rng(0)
    outcomes = [decided() for _ in range(400)]
    assert 0 < outcomes.count(True) <= 20 and 0 < outcomes.count(False) <= 20


def test_a_stream_gives_each_player_its_own_episodes_and_favours_no_short_one(make_vec):
    envs = make_vec("NeuralDoomBasic-v0", 64, obs_type="state")
    stream = EpisodeStream(envs, {"wait": lambda *_: 0, "fire": lambda *_: 1}, 0)
    for _ in range(74):
        stream.step(["wait", "fire"])
    assert stream.counts["wait"] == 0 and stream.counts["fire"] < 4  # a quarter have hit by now
    stream.step(["wait", "fire"])
    waited, fired = (stream.episodes(name)[:32].mean(0) for name in ("wait", "fire"))
    assert waited[:3].tolist() == [-300, 0, 75] and 0.1 < fired[1] < 0.5


@pytest.fixture
def evaluated(tmp_path, capsys, monkeypatch):
    def evaluate(*flags):
        status = main(["evaluate", *map(str, flags), "--json"])
        result = json.loads(capsys.readouterr().out)
        assert status == (result["fit"] is not True)
        page = (tmp_path / "runs/evaluate/report.html").read_text()
        assert page.split("<h2>")[1].startswith(result["verdict"]["text"][0])
        return result["fit"], " ".join(result["verdict"]["text"]), result["verdict"]["checks"]

    monkeypatch.chdir(tmp_path)
    return evaluate


def test_a_world_of_black_frames_is_not_fit(evaluated, quick_verdict, short_games, tmp_path):
    world = copy.deepcopy(load_world("basic-pixels"))
    for weight in (*world.autoencoder.parameters(), world.autoencoder.usual):
        weight.zero_()
    save_world(world, tmp_path / "black")
    fit, text, checks = evaluated("--checkpoint", "black", *quick_verdict)
    assert fit is False and "Its frames show 0%" in text
    assert {"Cacodemon", "learner on frames"} < {check["subject"] for check in checks}


def test_a_world_that_plays_in_place_of_its_twin_is_fit(evaluated, quick_verdict, monkeypatch):
    """The verdict can pass. Only the frames that it draws are compared with real Doom's here."""
    for name, value in {
        "pipelines.verdict.IDS": dict.fromkeys(("neural", "real"), "NeuralDoom-v0"),
        "pipelines.verdict._REAL_GAMES": 128,
        "pipelines.verdict._DREAM_GAMES": {False: 32, True: 256},
        "pipelines.verdict._CHEAPER": 1,
        "pipelines.verdict.random_scripts": lambda *_: {},
        "evaluation.players._SCRIPTS": {"no-op": [()]},
    }.items():
        monkeypatch.setattr(f"neural_doom_env.{name}", value)
    fit, text, _ = evaluated("--scenario", "basic", *quick_verdict, "--minutes", 10)
    assert fit is True and "fares as in" in text


def test_a_world_that_never_saw_its_goal_says_so(evaluated, quick_verdict, short_games, capsys):
    flags = "--scenario my_way_home --policy random --learn-steps 0 --play-steps 300 --envs 3"
    assert main(["record", *flags.split(), "--out", "data"]) == 0
    with pytest.warns(UserWarning, match="never reached the game's goal"):
        assert main(["train", "--recording", "data", "--preset", "debug", "--json"]) == 0
    capsys.readouterr()
    fit, text, _ = evaluated("--checkpoint", "runs/train", *quick_verdict)
    assert not fit and "never reached the game's goal" in text


def test_it_plays_on_until_it_finds_that_good_shots_miss(evaluated, quick_verdict, monkeypatch):
    world = copy.deepcopy(load_world("basic-pixels"))
    head = world.reward_head
    head.out["kills"][-1].bias.sub_(7 * head.get_buffer("kills_options")[:, 0])
    save_world(world, Path("tough"))
    monkeypatch.setattr("neural_doom_env.evaluation.players._SCRIPTS", {"no-op": [()]})
    agents = {"shipped agent": find_world(None, "basic-pixels")[0] / "agent.safetensors"}
    monkeypatch.setattr("neural_doom_env.pipelines.verdict._policies", lambda *_: agents)
    flags = [*quick_verdict, "--minutes", 10]
    fit, text, checks = evaluated("--checkpoint", "tough", *flags)
    assert fit is False and "The shipped agent gets" in text
    assert max(check["samples"] for check in checks if check["group"] == "seeing") > 8
    advice = shlex.split(re.search("`neural-doom (.*)`", text)[1])
    assert advice == ["improve", "--checkpoint", "tough", "--agent", "shipped"]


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
