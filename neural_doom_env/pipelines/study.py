"""The paper's test with people: which of two clips is the real game?"""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from neural_doom_env.data.episode import Episode
from neural_doom_env.errors import check_count, check_seed
from neural_doom_env.evaluation.answers import (
    FORMAT_VERSION,
    SIDES,
    Key,
    Pair,
    read_answers,
    score_choices,
    study_id,
)
from neural_doom_env.evaluation.discriminator import train_discriminator
from neural_doom_env.evaluation.subject import Subject, choose_clips
from neural_doom_env.pipelines.games import subject_of, world_and_recording
from neural_doom_env.reports.pages import data_url, write_page
from neural_doom_env.reports.pictures import filming
from neural_doom_env.scenario import TICS_PER_SECOND
from neural_doom_env.support.progress import progress
from neural_doom_env.support.runs import claim
from neural_doom_env.support.storage import read_json, write_json

SECONDS = (1.6, 3.2)
PAGE_FILE, KEY_FILE = "study.html", "key.json"

_TEACHING_PAIRS = 64
_FILM_HEIGHT, _GAP = 240, 32  # the gap keeps both clips on the same grid of the video's blocks


@dataclasses.dataclass(frozen=True)
class StudySettings:
    """Build a page of blind pairs of real and neural clips, or score its raters' answers."""

    recording: tuple[Path, ...] = (Path("runs/recording"),)
    """One or more folders that `record` wrote. The real clips come from its test episodes."""
    scenario: str | None = None
    """A shipped world's name. `neural-doom info` lists them."""
    checkpoint: str | None = None
    """A world's folder, or hf://user/repo, in place of a shipped world."""
    out: Path = Path("runs/study")
    """Gets study.html, for raters, and key.json, which they must not see."""
    pairs: int = 20
    """For each of the two lengths."""
    title: str = "Real or neural?"
    """Of the raters' page."""
    answers: tuple[Path, ...] = ()
    """Raters' answer files to score against the study in --out."""
    seed: int = 0
    """Fixes every random choice."""
    device: str = "auto"
    """`auto`, which is CUDA if there is one, or any torch device."""

    def __post_init__(self) -> None:
        check_count("--pairs", self.pairs)
        check_seed(self.seed)


def study(settings: StudySettings) -> dict[str, Any]:
    if not settings.answers:
        _build(settings)
    key = read_json(settings.out / KEY_FILE, Key, FORMAT_VERSION)
    answers = read_answers(settings.answers, key)
    return {
        "format_version": FORMAT_VERSION,
        "study": key.study,
        "world_hash": key.world_hash,
        "raters": [each.rater for each in answers],
        "people": score_choices(key.pairs, [each.choices for each in answers]) if answers else None,
        "classifier": score_choices(key.pairs, [key.classifier]),
    }


def _build(settings: StudySettings) -> None:
    found, recording = world_and_recording(settings)
    world, manifest = subject_of(found, settings.device), found[1]
    tests, lessons = recording.split("test"), recording.split("validation")
    pace = TICS_PER_SECOND / world.scenario.frame_skip
    identity = {name: getattr(settings, name) for name in ("pairs", "title", "seed")}
    identity |= {"world_hash": manifest.world_hash, "recording": recording.commands}
    inputs = {"world": manifest.rules_hash, "recording": recording.content}
    with claim(settings.out, "study", identity, inputs):
        if (settings.out / KEY_FILE).exists():  # raters may hold this page: never redraw it
            return
        rng = np.random.default_rng(settings.seed)
        taught = _clip_pairs(world, lessons, _TEACHING_PAIRS, round(SECONDS[0] * pace), rng)
        judge = train_discriminator(taught[:, 0], taught[:, 1], settings.seed)
        pairs, videos, guesses = [], [], []
        with progress("Clips", len(SECONDS) * settings.pairs) as report:
            for seconds in SECONDS:
                clips = _clip_pairs(world, tests, settings.pairs, round(seconds * pace), rng)
                for both, side in zip(clips, rng.integers(2, size=len(clips)), strict=True):
                    shown = both[::-1] if side else both
                    pairs.append(Pair(seconds, SIDES[side]))
                    videos.append(_film(shown, pace))
                    guesses.append(SIDES[np.argmax([judge.realness(clip) for clip in shown])])
                    report(len(pairs), "")
        order = rng.permutation(len(pairs))
        name, videos = study_id(videos), [videos[i] for i in order]
        page = {"title": settings.title, "study": name, "version": FORMAT_VERSION, "videos": videos}
        write_page(settings.out / PAGE_FILE, "study.html", **page)
        shuffled = [pairs[i] for i in order], [guesses[i] for i in order]
        key = Key(FORMAT_VERSION, name, manifest.world_hash, *shuffled)
        write_json(settings.out / KEY_FILE, key)


def _clip_pairs(
    world: Subject, episodes: list[Episode], count: int, steps: int, rng: np.random.Generator
) -> np.ndarray:
    """[count, 2, steps, H, W, 3]: a real clip, and the world's from the same past and actions."""
    pairs = []
    for episode, firsts in choose_clips(episodes, count, steps, rng):
        real, windows = world.replay(episode), firsts[:, None] + np.arange(steps)
        dreams = world.dream(real.at(firsts), real.actions[windows], int(rng.integers(2**31)))
        pairs.append(np.stack([real.frames[windows + 1], dreams], 1))
    return np.concatenate(pairs)


def _film(clips: np.ndarray, pace: float) -> str:
    """Both clips in one video, so that no name, size or timing belongs to either alone."""
    zoom = max(_FILM_HEIGHT // clips.shape[2], 1)
    left, right = clips.repeat(zoom, 2).repeat(zoom, 3)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "pair.mp4"
        with filming(path, pace, quality=7) as add:
            for frame in np.concatenate([left, 0 * left[:, :, :_GAP], right], 2):
                add(frame)
        return data_url(path)
