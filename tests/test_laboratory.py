"""`improve`, `judge`, saved agents, and knowing when the dream is wrong."""

import json

import imageio.v2 as imageio
import pytest
import torch
from msgspec.structs import replace
from safetensors.torch import load_file
from test_formats import SAMPLES

from neural_doom_env.agents import make_ppo, make_vec_env, save_policy
from neural_doom_env.agents.policy_file import read_policy
from neural_doom_env.cli.main import main
from neural_doom_env.data.recording import Recording
from neural_doom_env.evaluation.transfer_result import read_result
from neural_doom_env.pipelines import improve
from neural_doom_env.worlds.finding import any_world

pytestmark = pytest.mark.usefixtures("short_games")


def run(*words):
    return main([str(word) for word in words])


def test_improve_keeps_to_its_budget_and_resumes(tmp_path, monkeypatch, capsys):
    words = ["improve", "--real-steps", 650, "--rounds", 2, "--dream-steps", 1, "--episodes", 1]
    words += ["--preset", "debug", "--out", tmp_path, "--json"]
    real_steps, train = [], improve.train

    def train_once(settings):
        real_steps.append(Recording(settings.recording).steps)
        if len(real_steps) == 2:
            raise KeyboardInterrupt
        return train(settings)

    monkeypatch.setattr(improve, "train", train_once)
    assert run(*words) == 130 and run(*words) == 0
    rounds = json.loads(capsys.readouterr().out)["rounds"]
    assert real_steps == [324, 648, 648] and [each["real_steps"] for each in rounds] == [324, 648]
    first, last = (any_world(None, tmp_path / f"round-{n}" / "train")[1] for n in (1, 2))
    assert last.provenance.real_steps == 648
    assert last.provenance.commands == (
        "neural-doom improve --real-steps 650 --rounds 2 --dream-steps 1 --preset debug --seed 0 "
        "--out runs/1-improve",
    )
    assert last.world_hash != first.world_hash


def test_a_warm_start_repairs_a_world(debug_world, tmp_path):
    words = ["--real-steps", 200, "--rounds", 1, "--dream-steps", 1, "--episodes", 1]
    assert (
        run("improve", "--checkpoint", debug_world, *words, "--preset", "debug", "--out", tmp_path)
        == 0
    )
    folder, after = any_world(None, tmp_path / "round-1" / "train")
    assert (
        after.provenance.real_steps == any_world(None, debug_world)[1].provenance.real_steps + 200
    )
    old, new = (
        load_file(x / "reward_head.safetensors")["sight_in.weight"] for x in (debug_world, folder)
    )
    assert 0.9 < torch.cosine_similarity(old.float().flatten(), new.float().flatten(), 0) < 1


def test_the_shipped_agent_plays_real_doom_and_can_be_fine_tuned(tmp_path, monkeypatch):
    monkeypatch.setattr("neural_doom_env.pipelines.games.MOST_STEPS", 60)
    monkeypatch.setattr("neural_doom_env.pipelines.transfer._REFERENCES", ())
    words = ["--agent", "shipped", "--fine-tune", 1, "--paired", "--episodes", 3, "--envs", 2]
    assert run("transfer", *words, "--out", tmp_path) == 0
    dreamer, tuned = read_result(tmp_path / "result.json").agents
    assert dreamer.scores["real"].episode_return.mean > 2.5 and not dreamer.curve
    assert (tuned.trained_in, tuned.steps) == ("both", 256)
    before, after = (
        read_policy(tmp_path / name / "policy.safetensors")[0]["action_net.weight"].float()
        for name in ("dream-trained-0", "fine-tuned-0")
    )
    assert 0 < (after - before).norm() < 0.2 * before.norm()
    strip = imageio.imread(tmp_path / "paired.png").astype(float)
    assert abs(strip[20:120, :160] - strip[140:240, :160]).mean() < 10  # the same start


def test_the_world_ranks_an_agent_above_a_beginner(keep, tmp_path, capsys):
    beginner = tmp_path / "[" / "x] :smile:"  # which is not markup
    beginner.parent.mkdir()
    save_policy(make_ppo(keep(make_vec_env(obs_type="screen")), 0), beginner)
    agents = [beginner, any_world(None, None)[0] / "agent.safetensors"]
    assert (
        run("judge", "--agents", *agents, "--episodes", 3, "--out", tmp_path / "out", "--json") == 0
    )
    assert json.loads(capsys.readouterr().out)["rank_correlation"] == pytest.approx(1)
    assert imageio.imread(tmp_path / "out" / "judge.png").std() > 0


def test_judge_makes_its_own_policies(tmp_path, capsys):
    assert run("judge", "--snapshots", 2, "--steps", 2050, "--episodes", 1, "--out", tmp_path) == 0
    assert "after-1025" in capsys.readouterr().out
    early, late = (read_policy(path)[0]["action_net.bias"] for path in tmp_path.glob("after-*"))
    assert not early.equal(late)


@pytest.mark.parametrize(
    ("dream", "real", "too_kind"),
    [
        ([20, 21, 22], [5, 6, 7], True),
        ([11, 12, 11] * 9, [9, 10, 9] * 9, False),  # surely higher, but not by much
        ([0, 40], [5, 6], False),  # perhaps luck
        ([5, 6, 7], [20, 21, 22], False),
    ],
)
def test_a_dream_that_is_too_kind(dream, real, too_kind):
    result = read_result(SAMPLES / "transfer-result-1.json")
    agent = result.agents[0]
    returns = {"neural": dream, "real": real}
    scores = {game: replace(score, returns=returns[game]) for game, score in agent.scores.items()}
    assert replace(result, agents=[replace(agent, scores=scores)]).dream_is_too_kind() == too_kind


def test_improve_takes_any_presets_name_for_a_shipped_world(tmp_path, monkeypatch):
    def stop(settings):
        assert settings.base_world.endswith("basic") and settings.preset == "gpu"
        raise InterruptedError

    monkeypatch.setattr("neural_doom_env.pipelines.improve.record", lambda _: None)
    monkeypatch.setattr("neural_doom_env.pipelines.improve.train", stop)
    with pytest.raises(InterruptedError):
        improve.improve(improve.ImproveSettings(checkpoint="basic", preset="gpu", out=tmp_path))


def test_a_ladder_runs_from_the_best_player_to_a_random_one(tmp_path, capsys):
    flags = ["--scenario", "basic", "--ladder", "--snapshots", 4, "--episodes", 10, "--json"]
    assert run("judge", *flags, "--out", tmp_path) == 0
    scores = json.loads(capsys.readouterr().out)["scores"]
    best, worst = (scores[x] for x in ("agent, 0% random", "seeker, 100% random"))
    for game in ("neural", "real"):
        assert best[game]["episode_return"]["mean"] > worst[game]["episode_return"]["mean"] + 50


def test_judge_takes_a_script(tmp_path, short_games):
    flags = "--scenario deadly_corridor --ladder --snapshots 2 --episodes 2"
    assert run("judge", *flags.split(), "--out", tmp_path) == 0
    scores = json.loads((tmp_path / "result.json").read_text())["scores"]
    agent, clumsy = ([x["episode_return"]["mean"] for x in own.values()] for own in scores.values())
    assert min(agent) > max(clumsy)


def test_improve_needs_one_map(tmp_path, capsys):
    assert run("improve", "--checkpoint", "base", "--out", tmp_path) == 2
    assert "a recording is of one map" in capsys.readouterr().err
