"""Every `neural-doom` command that the docs show runs, with its flags, at toy size.

A block's commands run one after another in an empty folder. `torchrun` has tests of its own.
"""

import importlib
import json
import pkgutil
import re
import shlex
import shutil
from pathlib import Path

import pygame
import pytest
from msgspec.structs import replace
from test_docs_python import ROOT
from test_formats import SAMPLES
from tiny_diffusion import save_tiny_diffusion

from neural_doom_env import pipelines
from neural_doom_env.cli.main import COMMANDS, main
from neural_doom_env.evaluation.across_maps import PLAYERS
from neural_doom_env.game.wad import bundled_folder
from neural_doom_env.manifest import SHIPPED
from neural_doom_env.pipelines import train_script
from neural_doom_env.reports.window import Window
from neural_doom_env.training.presets import PRESETS

OTHER_PROGRAMS = ("make ", "pip ", "tensorboard ", "python -m rl_zoo3", "tests/gpu.sh")
PLACEHOLDERS = {
    **{"WORLD": "defend_the_center", "FOLDER": "defend_the_center", "RECORDING": "runs/recording"},
    **{"STEPS": "1", "SEED": "0", "N": "400", "stabilityai/sd-vae-ft-mse": "tiny-sd"},
}
# These come last, so they count.
TOY_FLAGS = {
    "record": "--learn-steps 1 --play-steps 160 --envs 2",
    "transfer": "--steps 1 --episodes 1 --envs 2 --seeds 1",
    "improve": "--real-steps 200 --rounds 1 --dream-steps 1 --episodes 1",
    "evaluate": "--minutes 0 --learn-steps 1 --episodes 1 --scripts 1 --clips 1 --offline",
    "base": "--scale 0.0001 --steps 1 --films 0 --maps 2 --episodes 2 --workers 1 --offline",
    "judge": "--snapshots 2 --steps 2049 --episodes 1",
    "ablate": "--real-steps 64 --denoiser-steps 1 --clips 1 --contexts 1 --sampling-steps 1",
    "bench": "--batch-sizes 2 --seconds 0.01",
    "study": "--pairs 1",
}
ONE_PLAYER = {"random keys": PLAYERS["random keys"]._replace(steps=60)}
TOY_CONSTANTS = {
    "agents.ppo": {"ROLLOUT_STEPS": 64},
    "agents.paper_collector": {"SETTINGS": {"n_steps": 4, "batch_size": 16, "n_epochs": 1}},
    "evaluation.across_maps": {"DREAMS": 1, "PLAYERS": ONE_PLAYER, "BLIND": ONE_PLAYER},
    "evaluation.discriminator": {"_STEPS": 1},
    "evaluation.hud": {"_SECONDS": 1},
    "evaluation.rollouts": {"STEPS": 2},
    "evaluation.pixel_subject": {"WEAR_STEPS": 2},
    "evaluation.strips": {"_DRIFT_STEPS": (1,), "_MINUTE_SECONDS": (1,)},
    "game.maps.freedoom": {"TEST": ("E3M1",)},
    "pipelines.base": {
        **dict.fromkeys(("_RACED", "_WARM_UP_STEPS"), 2),
        "_RACE_SECONDS": 0.01,
        "_LEVEL_SHARE": 1,
        "_FILMED": 1,
        "_EXTREMES": ("E3M2",),
    },
    "pipelines.films": {"MOST_STEPS": 4},
    "pipelines.games": {"MOST_STEPS": 4},
    "pipelines.play": {"_WARM_UP_STEPS": 1},
    "pipelines.record": {"_MOST_STEPS": 40, "MOST_STEPS": 40},
    "pipelines.study": {"_TEACHING_PAIRS": 1},
    "pipelines.verdict": {
        "_FILMED_EPISODES": 2,
        "_STEPS_A_FILM": 40,
        "_REAL_GAMES": 2,
        "_LEARNING_GAMES": 2,
        "_DREAM_GAMES": {False: 2, True: 2},
    },
    "training.mapped.pictures.scores": {"STEPS": 8, "_TEACHING_FILMS": 1},
    "training.mapped.trainer": {"_BATCH_SIZE": 2},
    "training.loop": {"_validate": lambda *_: None},
}


def blocks_of(page):
    text = re.sub(r"\\\n +", "", page.read_text())
    fenced = re.findall(r"^```bash\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    blocks = [x.splitlines() for x in fenced] + [
        [x] for x in re.findall("`(neural-doom [a-z].*?)`", text)
    ]
    ours = ([x for x in lines if not x.startswith(OTHER_PROGRAMS)] for lines in blocks)
    return [tuple(map(words_of, lines)) for lines in ours if lines]


def words_of(line):
    words = shlex.split(
        re.sub("^torchrun .*-m neural_doom_env", "neural-doom", line), comments=True
    )
    assert words[0] == "neural-doom", line
    return tuple(PLACEHOLDERS.get(word, word) for word in words[1:])


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCKS = list(dict.fromkeys(block for page in PAGES for block in blocks_of(page)))


def at_toy_size(command, *flags):
    line = shlex.join(flags)
    if command == "train":
        line = re.sub(r"(-steps|--batch-size) \d+", r"\1 2", line)
        line += " --preset debug --real-steps 100" * ("--scenario" in flags)
        if "gamengen" in line and "--pretrained" not in line:
            line += " --pretrained tiny-sd --batch-size 2 --context-frames 2"
            line += " --decoder-steps 1 --head-steps 1 --denoiser-steps 1 --student-steps 1"
    elif "--replay" not in flags and "--answers" not in flags:
        line += " " + TOY_FLAGS.get(command, "")
    if command == "base" and "--checkpoint" not in flags:
        line += " --maps 0"  # it knows too few kinds for any
    if command == "record" and "--env " in line:
        line += " --play-steps 500"  # the least for another game
    if command == "improve" and "--env " in line:
        line += " --real-steps 500"
    if command == "record" and "320x240" in line:
        line += " --play-steps 16 --resolution 160x120"  # test_gamengen.py has the full size
    return [command, *shlex.split(line)]


def run(line):
    assert main(at_toy_size(*shlex.split(line))) == 0


def provide(words):
    """What a page says that its reader has already."""
    command, named = words[0], " ".join(words)
    game = re.search(r"--(?:scenario|base-world) (\w+)", named)
    reads_one = (
        command in ("train", "export") and "--scenario" not in words
    ) or "runs/recording" in words
    if "--recording data" in named and not Path("data").exists():
        run("record --learn-steps 0 --policy scripted --out data")
    elif reads_one and "--recording data" not in named and not Path("runs/recording").exists():
        run(f"record --policy scripted --scenario {game[1] if game else 'defend_the_center'}")
    if "runs/old" in words:
        shutil.copytree(SAMPLES / "recording-1", "runs/old")
    if "runs/train" in words and not Path("runs/train").exists():
        shutil.copytree(SAMPLES / "world-4-mapped", "runs/train/world")
    for name in {"runs/plain", "runs/warm"} & set(words):
        Path(name).mkdir(parents=True)
        shutil.copy(SAMPLES / "transfer-result-1.json", f"{name}/result.json")
    for name in (x for x in words if x.endswith("policy.safetensors")):
        Path(name).parent.mkdir(parents=True)
        shutil.copy(SHIPPED / "scripts/defend_the_center" / "agent.safetensors", name)
    for name in {"ada.json", "lin.json"} & set(words):
        key = json.loads(Path("runs/study/key.json").read_text())
        own = {"study": key["study"], "rater": name, "choices": ["left"] * len(key["pairs"])}
        Path(name).write_text(json.dumps({"format_version": 1} | own))
    if "my.cfg" in words:
        shutil.copy(bundled_folder() / "scenarios/basic.cfg", "my.cfg")
        shutil.copy(bundled_folder() / "scenarios/basic.wad", ".")
    if "mine/game-v0" in words:
        run("record --env toy_game:Lanes-v0 --out lanes")
        run("export --recording lanes --dataset mine/game-v0")
    if {"tiny-sd", "gamengen"} & set(words):
        save_tiny_diffusion(Path("narrow"), 6), save_tiny_diffusion(Path("tiny-sd"))


@pytest.fixture
def toy_size(tmp_path, monkeypatch):
    def show_and_quit(*_):
        pygame.event.post(pygame.event.Event(pygame.QUIT))

    show = Window.show
    monkeypatch.setattr(Window, "show", lambda *x: show_and_quit(show(*x)))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    for module in pkgutil.iter_modules(pipelines.__path__):  # or one could import a toy constant
        importlib.import_module(f"{pipelines.__name__}.{module.name}")
    for module, constants in TOY_CONSTANTS.items():
        for name, value in constants.items():
            monkeypatch.setattr(f"neural_doom_env.{module}.{name}", value)
    monkeypatch.setitem(train_script.SIZES, "cpu", train_script.SIZES["debug"])
    for name in ("cpu", "sharp", "gpu", "ablation"):
        monkeypatch.setitem(PRESETS, name, replace(PRESETS["debug"], recipe=PRESETS[name].recipe))


def test_the_docs_show_every_command():
    assert {words[0] for block in BLOCKS for words in block} == set(COMMANDS)


@pytest.mark.parametrize("block", BLOCKS, ids=lambda block: " ".join(block[0])[:60])
def test_a_blocks_commands_run(block, toy_size, capsys):
    for words in block:
        provide(words)
        capsys.readouterr()
        # So few episodes can never show that a world is fit.
        assert main(at_toy_size(*words)) == (words[0] == "evaluate")
        printed = capsys.readouterr().out
        assert "fit to train in" in printed if words[0] == "evaluate" else printed
