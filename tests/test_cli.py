"""The commands, from flags to files."""

import ast
import importlib
import inspect
import json
import re
from itertools import pairwise

import imageio.v2 as imageio
import pytest

from neural_doom_env.cli.main import COMMANDS, main
from neural_doom_env.evaluation.rival import race
from neural_doom_env.evaluation.transfer_result import read_result
from neural_doom_env.support.runs import claim


def run(*words):
    return main([str(word) for word in words])


@pytest.mark.parametrize("command", COMMANDS)
def test_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        run(command, "--help")
    assert "--json" in capsys.readouterr().out


def test_transfer_writes_its_results_and_can_add_the_baseline(short_games, tmp_path, capsys):
    flags = ["transfer", "--steps", 1, "--episodes", 4, "--envs", 8, "--out", tmp_path]
    assert run(*flags) == 0
    table = capsys.readouterr().out
    assert all(name in table for name in ("no-op", "random", "spin and shoot", "dream-trained"))
    assert imageio.imread(tmp_path / "curve.png").std() > 0
    with imageio.get_reader(tmp_path / "agent.mp4") as video:
        assert video.count_frames() > 20
    (first,) = read_result(tmp_path / "result.json").agents

    assert run(*flags, "--baseline", "--json") == 0
    assert json.loads(capsys.readouterr().out) == json.loads((tmp_path / "result.json").read_text())
    dreamer, baseline = read_result(tmp_path / "result.json").agents
    assert dreamer == first and baseline.trained_in == "real"
    assert len(baseline.scores["neural"].returns) == len(baseline.scores["real"].returns) == 4


def test_evaluate_saves_scores_that_info_shows(
    recording, world_copy, short_games, quick_verdict, tmp_path, capsys
):
    flags = ["--recording", recording, "--clips", 2, "--offline", "--out", tmp_path / "out"]
    assert run("evaluate", "--checkpoint", world_copy, *flags, *quick_verdict, "--save-scores") == 1
    measured = capsys.readouterr().out.split("result.json")[0]
    assert measured.startswith("This world is not fit to train in.\nIts frames show")
    assert "copy last frame" in measured and (tmp_path / "out" / "drift.png").exists()
    assert run("info", "--checkpoint", world_copy) == 0
    (advice,) = set(measured.splitlines()) - set(capsys.readouterr().out.splitlines())
    assert "--preset debug" in advice


def test_bench_times_both_games_and_leaves_no_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert (
        run("bench", "--batch-sizes", 2, 1, "--seconds", 0.01, "--dtype", "bfloat16", "--json") == 0
    )
    result = json.loads(capsys.readouterr().out)
    assert [row["envs"] for row in result["neural"]] == [1, 2] and result["vizdoom"]
    assert {row["set_up"] for row in result["vizdoom"]} == {"raw", "vector env"}
    assert all(row["of_vizdoom"]["low"] > 0 for row in result["neural"])
    assert [row["envs"] for row in result["never_waiting"]] == [2]
    assert result["dtype"] == "torch.float32"  # as a mapped world's always is
    assert [row["envs"] for row in result["beside_a_busy_process"]] == [2]
    assert not list(tmp_path.iterdir())


def test_a_race_is_not_fooled_by_a_machine_that_slows_down():
    pace = iter([9, 9, 4, 1, 2, 2])
    result = race(lambda _: 3 * next(pace), lambda _: next(pace), 1.0, 3)
    assert result["of_vizdoom"] == {"median": 3, "low": 3, "high": 12}


def test_the_full_benchmark_accounts_for_a_steps_arithmetic(monkeypatch, capsys):
    monkeypatch.setattr("neural_doom_env.pipelines.bench._rivals", lambda *_: ([], None))
    flags = ["bench", "--full", "--batch-sizes", 2, "--seconds", 0.01, "--device", "cpu"]
    assert run(*flags, "--json") == 0
    result = json.loads(capsys.readouterr().out)
    assert [row["obs_type"] for row in result["neural"]] == ["state", "latent", "dict"]
    assert run(*(flags := [*flags, "--checkpoint", "basic-pixels"]), "--json") == 0
    result = json.loads(capsys.readouterr().out)
    *parts, whole = (part["flops"] for part in result["costs"]["parts"].values())
    assert min(parts) > 0 and sum(parts) == whole
    assert run(*flags) == 0 and "matrix-multiply peak" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["dream"], "unknown command 'dream'"),
        (["transfer", "--scenario", "e1m1"], "defend_the_center"),
        (["transfer", "--steps", 0], "--steps"),
        (["transfer", "--denoising-steps", 0], "denoising_steps"),
        (["transfer", "--device", "cuda:99"], "not available"),
        (["record", "--device", "cuda:99"], "not available"),
        (["record", "--start-policy", "missing.safetensors"], "missing.safetensors"),
        (["train", "--recording", "missing"], "recording.json is missing"),
        (["record", "--wad", "DOOM.WAD"], "--scenario freedoom_e1m1"),
        (["record", "--scenario", "freedoom_e1m1", "--wad", "DOOM.WAD"], "DOOM.WAD is missing"),
        (["record", "--scenario", "freedoom_e1m1", "--map", "E9M9"], "has no map E9M9"),
        (["train", "--keep", "student"], "--base-world"),
        (["train", "--pretrained", "sd"], "--preset gamengen"),
        (["ablate", "--contexts", 0], "--contexts"),
        (["play", "--record", "game.avi"], "game.avi"),
        (["study", "--answers", "mine.json"], "key.json is missing"),
        (["train", "--preset", "huge"], "'debug', 'cpu'"),
        (["train", "--context-frames", 257], "--context-frames must be at most 256"),
        (["ablate", "--contexts", 257], "--contexts must be at most 256"),
        (["ablate", "--sampling-steps", 1001], "--sampling-steps must be at most 1,000"),
        (["record", "--envs", 1025], "--envs must be at most 1,024"),
        (["transfer", "--baseline", "--envs", 1025], "--envs must be at most 1,024"),
        (["transfer", "--fine-tune", 1, "--envs", 1025], "--envs must be at most 1,024"),
        (["transfer", "--bullet-price", "nan"], "--bullet-price"),
        (["transfer", "--agent", "shipped", "--start", "recorded"], "--agent skips"),
        (["record", "--checkpoint", "basic", "--map", "E1M2"], "takes no --map"),
        (["judge", "--agents", "a", "./a"], "twice"),
        (["train", "--kind", "mapped", "--rollout", 2], "--rollout is for --kind pixels"),
        (["train", "--kind", "pixels", "--dynamics-steps", 9], "only --kind mapped has dynamics"),
        (["improve", "--agent", "dqn.zip"], "only transfer, judge and compare"),
        (["evaluate", "--recording", "missing"], "neural-doom record"),
        (["evaluate", "--minutes", -1], "--minutes"),
        (["record", "--scenario", "corridor"], "deadly_corridor"),
        (["record", "--replay", "old", "--envs", 2], "takes only --out"),
        (["train", "--seed", 2**64], "--seed must be at most"),
        (["bench", "--batch-sizes", 1, 70_000], "--batch-sizes must be at most"),
        (["bench", "--seconds", "inf"], "--seconds"),
        (["info", "--checkpoint", "missing"], "missing is not a folder"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run(*words) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not list(tmp_path.iterdir())


def test_a_misspelt_flag(capsys):
    with pytest.raises(SystemExit, match="2"):
        run("transfer", "--sedes", 3)
    assert "--sedes" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "message"), [("transfer", "a `record` run"), ("record", "different command line")]
)
def test_another_runs_folder_is_refused_and_untouched(recording, command, message, capsys):
    before = {path: path.stat().st_mtime_ns for path in recording.rglob("*")}
    assert run(command, "--out", recording) == 2
    assert message in capsys.readouterr().err
    assert before == {path: path.stat().st_mtime_ns for path in recording.rglob("*")}


def test_a_folder_of_other_files_is_refused(tmp_path, capsys):
    (tmp_path / "result.json").write_text("mine")
    assert run("transfer", "--out", tmp_path) == 2
    assert "other files" in capsys.readouterr().err
    assert (tmp_path / "result.json").read_text() == "mine"


def test_two_runs_cannot_share_a_folder(tmp_path):
    with (
        claim(tmp_path, "train", {}),
        pytest.raises(ValueError, match="another process"),
        claim(tmp_path, "train", {}),
    ):
        pass


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_has_a_description(command):
    name = "import_dataset" if command == "import" else command
    pipeline = importlib.import_module(f"neural_doom_env.pipelines.{name}")
    kind = getattr(pipeline, f"{name.title().replace('_', '')}Settings")
    body = [x for own in kind.__mro__[:-1] for x in ast.parse(inspect.getsource(own)).body[0].body]
    fields = [pair for pair in pairwise([*body, None]) if isinstance(pair[0], ast.AnnAssign)]
    assert fields and not [x.target.id for x, then in fields if not isinstance(then, ast.Expr)]


def test_trains_help_groups_its_flags_by_the_kind_of_world(capsys):
    with pytest.raises(SystemExit):
        main(["train", "--help"])
    groups = re.split(r"(?:common|script|world|pixels) options", capsys.readouterr().out)[1:]
    flags = ("--preset", "--real-steps", "--base-world", "--context-noise")
    assert all(flag in group for flag, group in zip(flags, groups, strict=True))
