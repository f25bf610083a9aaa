"""The study and the report, as files, and in a real browser where there is Chromium."""

import json
import os
import re
import shutil

import pytest
from conftest import skip_verdict
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

from neural_doom_env.cli.main import main
from neural_doom_env.evaluation.answers import Pair, score_choices
from neural_doom_env.pipelines import study as pipeline

NAME = "<b id=x>&\"é'"


@pytest.fixture(scope="module")
def study(level_recording, level_world, tmp_path_factory):
    out = tmp_path_factory.mktemp("study")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "_TEACHING_PAIRS", 4)
        settings = {"checkpoint": str(level_world), "out": out, "pairs": 3, "title": NAME}
        pipeline.study(pipeline.StudySettings((level_recording,), **settings))
    return out


@pytest.fixture(scope="module")
def report(level_recording, level_world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    flags = ["--recording", level_recording, "--out", folder / "out", "--clips", 2, "--offline"]
    flags += ["--checkpoint", shutil.copytree(level_world, folder / NAME)]
    with pytest.MonkeyPatch.context() as patch:
        skip_verdict(patch)
        patch.setattr("neural_doom_env.evaluation.strips._DRIFT_STEPS", (1,))
        patch.setattr("neural_doom_env.evaluation.strips._MINUTE_SECONDS", (1,))
        assert main(["evaluate", *map(str, flags)]) == 1
    return folder / "out"


@pytest.fixture
def browser(tmp_path):
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = ["headless", "disable-gpu", "disable-background-networking", "disable-component-update"]
    for flag in flags + ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.add_experimental_option("prefs", {"download.default_directory": str(tmp_path)})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


def key_of(study):
    return json.loads((study / "key.json").read_text())


def answers_to(study, /, **changes):
    key = key_of(study)
    choices = [pair["real"] for pair in key["pairs"]]
    return {"format_version": 1, "study": key["study"], "rater": "a", "choices": choices} | changes


def test_nothing_but_the_pictures_depends_on_the_answers(
    study, level_recording, level_world, tmp_path, monkeypatch
):
    monkeypatch.setattr(pipeline, "_TEACHING_PAIRS", 1)
    monkeypatch.setattr("neural_doom_env.evaluation.discriminator._STEPS", 1)
    settings = {"checkpoint": str(level_world), "pairs": 3, "title": NAME, "seed": 1}
    pipeline.study(pipeline.StudySettings((level_recording,), out=tmp_path, **settings))
    assert key_of(study)["pairs"] != key_of(tmp_path)["pairs"]
    first, second = (
        re.sub(r'data:video/mp4;[^"]+', "", (out / "study.html").read_text()).replace(
            key_of(out)["study"], ""
        )
        for out in (study, tmp_path)
    )
    assert first == second


def test_the_classifier_tells_a_toy_world_from_the_game(study):
    key = key_of(study)
    assert key["classifier"] == [pair["real"] for pair in key["pairs"]]
    assert sorted(pair["seconds"] for pair in key["pairs"]) == [1.6] * 3 + [3.2] * 3


def test_the_score_and_its_intervals():
    choices = [["left"] * 6 + ["right"] * 4, ["left"] * 10]
    (row,) = score_choices([Pair(1.6, "left")] * 10, choices)
    assert (row["answers"], row["picked_real"]) == (20, 0.8)
    assert row["interval"] == pytest.approx([0.584, 0.919], abs=1e-3)
    assert row["over_raters"].margin == pytest.approx(12.706 * 0.2, abs=1e-3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"study": "other"}, "another study"),
        ({"choices": ["left"]}, "1 answers for 6 pairs"),
        ({"choices": ["up"] * 6}, "damaged"),
        ({"format_version": 2}, "upgrade"),
        ({}, "count twice"),
        ({"rater": " A", "choices": ["left"] * 6}, "count twice"),
        ({"rater": ""}, "count twice"),
    ],
)
def test_a_malformed_answer_file_is_named(study, changes, message, tmp_path, capsys):
    paths = [tmp_path / "good.json", tmp_path / "bad.json"]
    for path, answers in zip(paths, (answers_to(study), answers_to(study, **changes)), strict=True):
        path.write_text(json.dumps(answers))
    assert main(["study", "--out", str(study), "--answers", *map(str, paths)]) == 2
    assert re.search(rf"bad\.json.*{message}", capsys.readouterr().err)


def test_the_report_needs_no_other_file_and_says_what_it_skipped(report):
    page = (report / "report.html").read_text()
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert "LPIPS is skipped" in page and "FVD is skipped" in page and NAME not in page
    result = json.loads((report / "result.json").read_text())
    measured = set().union(*result["rollouts"]["guesses"].values())
    assert measured - {"object_detail"} == {"psnr", "detail"}
    assert result["hud"]["real"]["health"] > 0.9


def plays(browser):
    return browser.execute_script("return document.querySelector('video').currentTime > 0")


def test_a_rater_answers_in_a_browser(study, browser, tmp_path, capsys):
    browser.get((study / "study.html").as_uri())
    assert browser.find_element("tag name", "h1").text == browser.title == NAME
    WebDriverWait(browser, 20).until(plays)
    browser.find_element("id", "left").click()
    browser.find_element("id", "back").click()
    for pair in key_of(study)["pairs"]:  # right on the short clips, and wrong on the long
        left = (pair["real"] == "left") == (pair["seconds"] == 1.6)
        browser.find_element("id", "left" if left else "right").click()
    browser.refresh()
    browser.find_element("id", "rater").send_keys(NAME)
    browser.find_element("id", "save").click()
    (path,) = WebDriverWait(browser, 20).until(lambda _: list(tmp_path.glob("answers-*.json")))
    assert main(["study", "--out", str(study), "--answers", str(path), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["raters"] == [NAME] and [row["picked_real"] for row in result["people"]] == [1, 0]


def test_the_report_in_a_browser(report, browser):
    browser.get((report / "report.html").as_uri())
    assert browser.find_element("tag name", "h1").text == f"Neural Doom: {NAME}"
    widths = [
        image.get_property("naturalWidth") for image in browser.find_elements("tag name", "img")
    ]
    assert len(widths) == 5 and all(widths)
    browser.execute_script("document.querySelector('video').scrollIntoView()")
    WebDriverWait(browser, 20).until(plays)
