"""The examples, and the Python blocks of the README and the docs, run as they are written."""

import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [p for p in (ROOT / "README.md", *ROOT.glob("docs/*.md")) if BLOCK.search(p.read_text())]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("random_rollout", "ending with"),
        ("vector_env", "screens (64, 120, 160, 3)"),
        ("ppo_on_device", "Return in real Doom"),
        ("unseen_maps", "Return in real Doom"),
        ("doom_game_dqn", "Return in real Doom"),
        ("any_agent", "Return in real Doom"),
        ("sim_to_real", "Return in real Doom"),
        ("planning", "Return in real Doom"),
        ("train_and_transfer", "Return in real Doom"),
    ],
)
def test_an_example_runs(name, printed, short_games, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, "1", *["3"] * (name == "planning")])
    runpy.run_path(ROOT / "examples" / f"{name}.py", run_name="__main__")
    assert printed in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs(page):
    code = "\n".join(BLOCK.findall(page.read_text()))
    exec(re.sub(r"learn\([\d_]+\)", "learn(1)", code), {})  # one rollout is enough here


def headings_of(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda x: x.name
)
def test_a_pages_links_lead_somewhere(page):
    for name, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not heading or heading in headings_of(target), heading
