"""A run's folder knows its inputs by their content, and a world's card can be run."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from test_configs import SHIPPED

from neural_doom_env.agents import make_ppo, make_vec_env, save_policy
from neural_doom_env.cli import main as cli
from neural_doom_env.data.recording import Recording, episode_paths
from neural_doom_env.manifest import UNFIT, shipped_checkpoints
from neural_doom_env.pipelines import improve, judge, provenance, train, transfer
from neural_doom_env.pipelines.record import RecordSettings
from neural_doom_env.worlds.finding import any_world

CONFIG = "doom_scenario_path = my.wad\navailable_buttons = { ATTACK }\nepisode_timeout = 40\n"
RANDOM = ["--policy", "random", "--learn-steps", 0, "--play-steps", 40, "--envs", 1]
STAGES = ("autoencoder", "head", "denoiser", "student")
QUICK = [
    "--kind",
    "pixels",
    "--preset",
    "debug",
    *(x for stage in STAGES for x in (f"--{stage}-steps", 1)),
]


def run(*words):
    return cli.main([str(word) for word in words])


def stop(*_, **__):
    raise KeyboardInterrupt


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SHIPPED / "basic.wad", "my.wad")
    Path("my.cfg").write_text(CONFIG + "living_reward = -1")


@pytest.fixture
def refused(capsys):
    def check(words, what):
        def files():
            return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}

        before = files()
        capsys.readouterr()
        assert run(*words) == 2
        assert f"the {what} changed" in capsys.readouterr().err and files() == before

    return check


@pytest.fixture
def new_policy(keep):
    def write(path, seed, scenario=None):
        venv = keep(make_vec_env("RealDoom-v0", scenario=scenario, obs_type="screen"))
        save_policy(make_ppo(venv, seed), path)

    return write


def test_train_knows_a_recording_that_was_made_again(refused, monkeypatch):
    monkeypatch.setattr(train.PixelTrainer, "train", stop)
    words = [
        "train",
        "--kind",
        "pixels",
        "--recording",
        "data",
        "--preset",
        "debug",
        "--out",
        "out",
    ]
    assert run("record", "--scenario", "my.cfg", *RANDOM, "--out", "data") == 0
    assert run(*words) == 130
    shutil.rmtree("data")
    Path("my.cfg").write_text(CONFIG + "living_reward = 5")
    assert run("record", "--scenario", "my.cfg", *RANDOM, "--out", "data") == 0
    refused(words, "recording")


def test_record_knows_its_config_its_wad_and_its_policy(refused, new_policy):
    words = ["record", "--scenario", "my.cfg", *RANDOM[2:], "--start-policy", "p", "--out", "out"]
    new_policy("p", 0, "my.cfg")
    assert run(*words) == 0 and run(*words) == 0
    for name, change, what in (
        ("my.cfg", lambda: Path("my.cfg").write_text(CONFIG), "config"),
        ("my.wad", lambda: shutil.copy(SHIPPED / "simpler_basic.wad", "my.wad"), "WAD"),
        ("p", lambda: new_policy("p", 1, "my.cfg"), "start policy"),
    ):
        original = Path(name).read_bytes()
        change()
        refused(words, what)
        Path(name).write_bytes(original)


def test_a_recording_of_an_earlier_release_is_not_relabelled(capsys):
    words = ["record", "--scenario", "my.cfg", *RANDOM, "--out", "out"]
    assert run(*words) == 0
    stored = json.loads(Path("out/run.json").read_text())
    del stored["inputs"]
    Path("out/run.json").write_text(json.dumps(stored | {"format_version": 1}))
    shutil.copy(SHIPPED / "simpler_basic.wad", "my.wad")
    with pytest.warns(UserWarning, match="earlier release"):
        assert run(*words) == 2
    assert "another WAD" in capsys.readouterr().err


def test_improve_knows_its_config_and_its_agent(refused, new_policy, monkeypatch):
    monkeypatch.setattr(improve, "record", stop)
    words = ["improve", "--scenario", "my.cfg", "--agent", "p", "--out", "out"]
    new_policy("p", 0, "my.cfg")
    assert run(*words) == 130
    new_policy("p", 1, "my.cfg")
    refused(words, "agent")
    new_policy("p", 0, "my.cfg")
    Path("my.cfg").write_text(CONFIG)
    refused(words, "config")


def test_judge_knows_its_agents(refused, new_policy, monkeypatch):
    monkeypatch.setattr(judge, "score_players", stop)
    words = ["judge", "--agents", "a", "b", "--out", "out"]
    new_policy("a", 0), new_policy("b", 1)
    assert run(*words) == 130
    new_policy("b", 2)
    refused(words, "agents")


def test_transfer_knows_a_world_whose_sampling_was_edited(refused, world_copy, monkeypatch):
    monkeypatch.setattr(transfer, "train_policy", stop)
    words = ["transfer", "--checkpoint", world_copy, "--out", "out"]
    assert run(*words) == 130
    manifest = json.loads((world_copy / "manifest.json").read_text())
    manifest["sampling"]["event_temperature"] = 2
    (world_copy / "manifest.json").write_text(json.dumps(manifest))
    refused(words, "world")


def test_a_policy_of_another_game_claims_no_folder(new_policy, capsys):
    new_policy("p", 0, "my.cfg")
    for words in (["record", "--start-policy", "p"], ["improve", "--agent", "p"]):
        assert run(*words, "--out", "out") == 2
        assert "other observations" in capsys.readouterr().err and not Path("out").exists()


def test_a_recording_counts_once_and_only_for_what_is_new(recording):
    copy = shutil.copytree(recording, "copy")
    whole = Recording([recording])
    assert Recording([recording, recording]).steps == whole.steps
    both = Recording([recording, Path(copy)])
    assert provenance.extend(provenance.NO_PROVENANCE, both, "train")[0] == whole.steps
    episode_paths(Path(copy))[-1].unlink()
    made = provenance.NO_PROVENANCE
    for part in (Recording([Path(copy)]), whole, whole):
        steps, commands, sources = provenance.extend(made, part, "neural-doom train")
        made = type(made)(steps, commands, {}, "", sources)
        assert steps == part.steps


def commands_on(card):
    return [shlex.split(line)[1:] for line in re.findall("^neural-doom .*", card, re.MULTILINE)]


def test_a_cards_commands_make_its_world_again_and_every_step_counts(monkeypatch):
    record = ["record", *RANDOM[:4], "--play-steps", 300, "--envs", 2]
    assert run(*record, "--out", "first data") == 0
    assert run("train", "--recording", "first data", *QUICK, "--out", "first") == 0
    assert run(*record, "--seed", 1, "--out", "more") == 0
    flags = ["--base-world", "first", "--keep", "denoiser", "student", "--out", "second"]
    assert run("train", "--recording", "first data", "more", *QUICK, *flags) == 0
    folder, manifest = any_world(None, Path("second").resolve())
    assert manifest.provenance.real_steps == 600

    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    commands = commands_on((folder / "README.md").read_text())
    assert [run(*words) for words in commands] == [0] * 4
    assert any_world(None, commands[-1][-1])[1].world_hash == manifest.world_hash


def test_the_same_command_counts_again_if_it_played_differently(recording):
    copy = Path(shutil.copytree(recording, "copy"))
    episode_paths(copy)[0].unlink()
    first, second = Recording([recording]), Recording([copy])
    steps, commands, sources = provenance.extend(provenance.NO_PROVENANCE, first, "train")
    base = type(provenance.NO_PROVENANCE)(steps, commands, {}, "", sources)
    assert provenance.extend(base, second, "train")[0] == first.steps + second.steps


@pytest.mark.parametrize("name", [*shipped_checkpoints(), *sorted(UNFIT.iterdir())])
def test_a_shipped_card_reads_only_what_its_earlier_commands_wrote(name):
    folder, manifest = any_world(None, name)
    commands, made = commands_on((folder / "README.md").read_text()), set()
    assert len(commands) == len(manifest.provenance.commands)
    for command, *flags in commands:
        kind = {"record": RecordSettings, "train": train.TrainSettings}[command]
        settings = cli._parse(kind, command, flags)[0]
        if command == "train":
            reads = [*settings.recording, *filter(None, [settings.base_world])]
        else:
            reads = [settings.start_policy.parent] if settings.start_policy else []
        assert set(map(Path, reads)) <= made and settings.out not in made
        made.add(settings.out)
