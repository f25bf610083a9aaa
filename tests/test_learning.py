"""PPO really learns in a shipped world."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from neural_doom_env.agents import make_ppo, make_vec_env
from neural_doom_env.cli.main import main
from neural_doom_env.evaluation.episodes import score
from neural_doom_env.evaluation.players import random_player
from neural_doom_env.evaluation.transfer_result import read_result


def test_ppo_that_has_only_dreamed_beats_random_play(keep, make_vec):
    view = {"scenario": "basic", "obs_type": "state"}
    venv = keep(make_vec_env("NeuralDoom-v0", 32, **view))
    model = make_ppo(venv, seed=0, n_steps=16, batch_size=128, learning_rate=1e-3).learn(14_000)
    envs = make_vec("NeuralDoom-v0", 64, **view)
    players = (lambda seen, _: model.predict(seen)[0], random_player(envs.scenario, 0))
    learned, random = (score(envs, player, 64, 1000).episode_return for player in players)
    assert learned.mean - random.mean > np.hypot(learned.margin, random.margin)


def real_returns(folder):
    result = read_result(folder / "result.json")
    return result.agents[0].scores["real"].episode_return, result.references["random"]["real"]


@pytest.fixture
def quick(short_games, monkeypatch):
    monkeypatch.setattr("neural_doom_env.pipelines.transfer._film", lambda *_: None)


def test_the_devices_ppo_learns_a_teacher_whose_pupil_plays_real_doom(quick, tmp_path):
    flags = "--scenario basic --learner distilled --steps 4000 --episodes 20 --envs 16"
    assert main(["transfer", *flags.split(), "--out", str(tmp_path)]) == 0
    learned, random = real_returns(tmp_path)
    assert learned.mean > random.episode_return.mean + learned.margin
    assert (tmp_path / "dream-trained-0/teacher/curve.csv").read_text().count("\n") > 100


def test_under_torchrun_each_process_has_its_own_games_and_one_policy_comes_of_it(tmp_path):
    script = """
import os, sys
from neural_doom_env.cli.main import main
from neural_doom_env.pipelines import players, transfer

def note(network, batch, *rest, optimize=players.optimize):
    result = optimize(network, batch, *rest)
    total = sum(x.double().sum().item() for x in network.parameters())
    with open(f"{sys.argv[-1]}-{os.environ['RANK']}", "w") as file:
        print(total, batch.envs.simulator.state.seeds[0].item(), file=file)
    return result

players.optimize, players.ppo.ROLLOUT_STEPS = note, 64
transfer._film, transfer._REFERENCES = lambda *_: None, ()
sys.exit(main(["transfer", *sys.argv[1:]]))
"""
    (tmp_path / "script.py").write_text(script)
    launch = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2"
    flags = "script.py --scenario basic --learner device --steps 200 --envs 4 --episodes 1 --out o"
    command = [sys.executable, *launch.split(), *flags.split()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, cwd=tmp_path)
    assert done.returncode == 0 and done.stdout.count("dream-trained") == 1, done.stderr
    first, second = ((tmp_path / f"o-{rank}").read_text().split() for rank in (0, 1))
    assert first[0] == second[0] and first[1] != second[1]
    assert read_result(tmp_path / "o/result.json").agents[0].steps == 256


def test_the_device_learner_is_paid_the_recipes_bonus_for_kills(tmp_path, monkeypatch):
    from neural_doom_env.pipelines import players

    def play(network, batch, *_):
        batch.reset(0)
        for key in ("TURN_LEFT", "ATTACK") * 15:
            before, action = batch.info["kills"], batch.scenario.action(key)
            reward = batch.step(torch.full((32,), action))[1]
            paid.extend(reward[batch.info["kills"] > before].tolist())
        return 0, []

    paid, arguments = [], players.game_arguments("deadly_corridor", None)["neural"]
    monkeypatch.setattr(players, "optimize", play)
    players.train_on_device("neural", arguments, 32, 1, 0, tmp_path, "cpu", 0, True)
    assert min(paid) > 800
