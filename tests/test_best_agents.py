"""The strongest shipped agents, in real Doom, and the recipe that makes them."""

import json

from neural_doom_env import compare
from neural_doom_env.cli.main import main
from neural_doom_env.pipelines.transfer import TransferSettings, transfer


def test_the_best_agent_beats_ppo_in_both_games():
    """PPO gets 18 or 19 in each."""
    result = compare("best", "defend_the_line", episodes=4)
    assert min(result.dream.mean, result.real.mean) > 22


def test_a_levels_teacher_and_pupil_train(tmp_path, short_games):
    arguments = {"learner": "distilled", "steps": 1, "episodes": 1, "envs": 2}
    (agent,) = transfer(TransferSettings("freedoom_e1m1", out=tmp_path, **arguments)).agents
    assert agent.steps > 0 and agent.scores["real"].goals.mean == 0


def test_improve_can_end_with_a_distilled_agent(tmp_path, short_games, capsys):
    words = "improve --real-steps 400 --rounds 1 --dream-steps 1 --episodes 1 --preset debug --json"
    assert main([*words.split(), "--learner", "distilled", "--out", str(tmp_path)]) == 0
    assert json.loads(capsys.readouterr().out)["settings"]["learner"] == "distilled"
    assert (tmp_path / "round-1" / "agent" / "teacher" / "curve.csv").exists()


def test_improve_refuses_to_distil_in_a_pixels_world(tmp_path, capsys):
    words = ["improve", "--checkpoint", "basic-pixels", "--learner", "distilled"]
    assert main([*words, "--out", str(tmp_path / "out")]) == 2
    assert "needs a mapped world" in capsys.readouterr().err and not (tmp_path / "out").exists()
