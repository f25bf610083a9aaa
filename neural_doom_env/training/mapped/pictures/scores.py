"""A base's frames against real ones, on maps that it never saw."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch

from neural_doom_env.data.telemetry import POSE
from neural_doom_env.evaluation.across_maps import PLAYERS, SCENARIO, SKILL, Venue
from neural_doom_env.evaluation.fidelity import decibels, pixel_errors
from neural_doom_env.evaluation.hud import HudReader
from neural_doom_env.evaluation.perceptual import LpipsVgg
from neural_doom_env.game.maps import freedoom
from neural_doom_env.kernels.drawing.fields import BAR, CELL, CELLS, WHOLE
from neural_doom_env.kernels.fields import COUNTER
from neural_doom_env.status_bar import digits
from neural_doom_env.training.mapped.collect import Plan
from neural_doom_env.training.mapped.pictures.films import (
    Film,
    engine_for,
    film,
    moments,
    training_films,
)
from neural_doom_env.training.mapped.pictures.targets import departures
from neural_doom_env.worlds.mapped.artist import Artist, Pictures, sketch
from neural_doom_env.worlds.mapped.canvas import Canvas
from neural_doom_env.worlds.mapped.screen import Shows
from neural_doom_env.worlds.mapped.state import Games, blank_events, blank_senses, rows_of
from neural_doom_env.worlds.mapped.step import Base, Dice, step

STEPS, MANY_STEPS = 150, 8  # of a film, and of denoising
_JUDGED = 64  # frames, for LPIPS
_TEACHING_FILMS = 12  # for the reader of digits


def filmed(base: Base, venues: Sequence[Venue]) -> list[Film]:
    """By the explorer, and by random keys. All are generated, or all are one level."""
    scenario = freedoom.scenario(name) if (name := venues[0].name) else SCENARIO
    with closing(engine_for(scenario, Shows(), SKILL)) as engine:
        return [
            film(
                base,
                engine,
                Plan(venue.level, PLAYERS[player].make(venue, seed), STEPS),
                seed,
                name,
            )
            for seed, venue in enumerate(venues)
            for player in ("explorer", "random keys")
        ]


def drawings(
    base: Base, pictures: Pictures, films: Sequence[Film], name: str | None, seed: int
) -> Iterator[tuple[Film, int, dict[str, np.ndarray]]]:
    """Each film's frames but its first, drawn in each way. The last latent has the real
    frame's light and tint, and the world's own cells."""
    artist = Artist(pictures, (freedoom.scenario(name) if name else SCENARIO).wad, Shows())
    rules, whole, dreamed = base.rules_at(SKILL), artist.blank(len(films)), None
    for now, own, maps, games in moments(base, films, artist.names, name or "MAP01"):
        count, canvas = len(own), rows_of(whole, slice(len(own)))
        dice = Dice(
            seed * len(films) + np.arange(count), np.full(count, now), np.ones(count, np.float32)
        )
        ways = {
            x: Canvas(*map(np.copy, canvas)) for x in ("next frame", "many steps", "sketch alone")
        }
        artist.draw(rules, maps, games, dice, canvas, 1)
        sheets = sketch(pictures.art, rules, maps, games, Shows(), canvas.vigour)[0]
        if dreamed:
            artist.draw(rules, maps, rows_of(dreamed, slice(count)), dice, ways["next frame"], 1)
            artist.draw(rules, maps, games, dice, ways["many steps"], MANY_STEPS)
            bare, no_paint = ways["sketch alone"], np.zeros((0, CELL, CELL, 4), np.uint8)
            bare.forget(every := np.ones(count, bool))
            artist.paint(sheets, bare, every, no_paint)
            for game, each in enumerate(own):
                drawn = {
                    way: x.frames[game].copy() for way, x in (ways | {"true state": canvas}).items()
                }
                yield each, now, drawn | {"last frame": each.frames[now - 1]}
        frames, painted = (np.array([x[part][now] for x in own]) for part in (1, 2))
        wholes = departures(
            pictures.art, sheets.pixels.swapaxes(1, 2), frames, painted, Shows().rows
        )[0]
        canvas.latents[:, CELLS, : len(WHOLE)] = wholes
        dreamed, presses = (
            Games(*map(np.copy, games)),
            np.array([x.played.presses[now] for x in own]),
        )
        step(
            base.dynamics,
            rules,
            maps,
            dreamed,
            presses,
            dice,
            blank_senses(count),
            blank_events(count),
        )


@torch.no_grad()
def score(
    base: Base, pictures: Pictures, groups: Sequence[Sequence[Venue]], seed: int, vgg: Path | None
) -> dict[str, Any]:
    """Each group is as `filmed` takes it. Without `vgg`, there is no LPIPS."""
    frames, counted, painted = defaultdict(list), [], []
    for venues in groups:
        for own, now, drawn in drawings(base, pictures, filmed(base, venues), venues[0].name, seed):
            for way, frame in (drawn | {"real": own.frames[now]}).items():
                frames[way].append(frame)
            counted.append(_digits(own)[now])
            painted.append(own.painted[now])
    ways = {way: np.array(x) for way, x in frames.items()}
    real, where = ways["real"], np.array(painted)[:, :-BAR, 1:]
    teaching = training_films(base, range(_TEACHING_FILMS), Shows())
    read = HudReader([(x.frames, _digits(x)) for x in teaching])
    scores = {
        way: {
            "psnr": float(
                np.mean(
                    [decibels(pixel_errors(*pair).mean()) for pair in zip(own, real, strict=True)]
                )
            ),
            "detail": _detail(own, ~where) / _detail(real, ~where),
            "weapon_detail": _detail(own, where) / _detail(real, where),
            "digits": float((read(own) == counted).all(1).mean()),
        }
        for way, own in ways.items()
    }
    if vgg:
        lpips, chosen = (
            LpipsVgg(vgg, torch.device("cpu")),
            np.random.default_rng(0).permutation(len(real)),
        )
        distances = defaultdict[str, list[float]](list)
        for rows in chosen[:_JUDGED].reshape(-1, 8):
            features = {way: lpips.features(x[rows]) for way, x in ways.items()}
            for way, x in features.items():
                distances[way] += lpips.distance(x, features["real"]).tolist()
        scores = {way: x | {"lpips": float(np.mean(distances[way]))} for way, x in scores.items()}
    return {"frames": len(real), "ways": scores}


def _digits(own: Film) -> np.ndarray:
    shown = np.c_[
        own.played.poses[:, POSE.ammo], own.played.counters[:, [COUNTER.kills, COUNTER.health]]
    ]
    return digits(torch.from_numpy(shown[:-1]).long()).numpy()


def _detail(frames: np.ndarray, where: np.ndarray) -> float:
    """The mean difference in green between a pixel and the one to its left."""
    return float(abs(np.diff(frames[:, :-BAR, :, 1].astype(np.int16))[where]).mean())
