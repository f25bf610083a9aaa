"""From the engine to a base's pictures: photograph the art, film some episodes, and learn to paint.

Each part leaves its result in the run's folder, and is skipped if that is there.
"""

import functools
import itertools
from pathlib import Path

import msgspec
import numpy as np
import safetensors.numpy
import torch

from neural_doom_env.game.config_file import Game
from neural_doom_env.game.maps import freedoom
from neural_doom_env.game.wad import find_wad
from neural_doom_env.support.jobs import run_jobs, shares
from neural_doom_env.support.storage import sha256, write_bytes, write_json
from neural_doom_env.training.mapped.hands import SCENARIO
from neural_doom_env.training.mapped.pictures import gallery, studio
from neural_doom_env.training.mapped.pictures.booth import Album
from neural_doom_env.training.mapped.pictures.films import training_films
from neural_doom_env.training.mapped.pictures.stages import Footage, Lengths, train_denoiser
from neural_doom_env.training.mapped.pictures.targets import bar_of, targets
from neural_doom_env.worlds.mapped.art import Art, Names
from neural_doom_env.worlds.mapped.artist import Pictures
from neural_doom_env.worlds.mapped.latents import fit_basis
from neural_doom_env.worlds.mapped.picture_files import ART_FILE, load_art, save_art
from neural_doom_env.worlds.mapped.screen import Shows
from neural_doom_env.worlds.mapped.step import Base

GAMES = ("MAP01", "E1M1")  # a level of each WAD. The second's kinds are some of the first's
_REEL, _SITTERS = 24, 8  # films and kinds that a worker takes at a time
_SHOWS = (*[Shows(), Shows(), Shows(bar=False)] * 5, Shows(weapon=False), Shows(False, False))


def learn_pictures(
    base: Base, run: Path, films: int, steps: int, workers: int, seed: int, device: torch.device
) -> tuple[Pictures, int]:
    """-> them, and how many real steps were filmed."""
    art, names = learn_art(base, run, min(films, _REEL), workers)
    (folder := run / "footage").mkdir(exist_ok=True)
    reels = {folder / f"{own.start:06}.safetensors": own for own in shares(range(films), _REEL)}
    jobs = [
        functools.partial(_film, base, art, names[SCENARIO.wad], own, shows, path)
        for (path, own), shows in zip(reels.items(), itertools.cycle(_SHOWS))
        if not path.exists()
    ]
    run_jobs("Filming", jobs, workers)
    footage = Footage(list(map(safetensors.numpy.load_file, reels)), device)
    return Pictures(art, names, train_denoiser(footage, Lengths.of(steps), run, seed)), len(footage)


def learn_art(base: Base, run: Path, films: int, workers: int) -> tuple[Art, dict[str, Names]]:
    if not (listed := run / "names.json").exists():
        shades, album = gallery.measure_shades(Game(SCENARIO)), Album()
        games = [freedoom.scenario(x) for x in GAMES]
        jobs = [
            functools.partial(
                gallery.photograph, Game(x), shades[0], *gallery.names_in(find_wad(x))
            )
            for x in games
        ]
        names = {
            game.wad: Names(
                sha256(find_wad(game)),
                *({k: album.add(x) for k, x in own.items()} for own in photos),
            )
            for game, photos in zip(
                games, run_jobs("Photographing walls", jobs, workers), strict=True
            )
        }
        sittings = [
            functools.partial(studio.sit_for, base, Game(SCENARIO), shades[0], x)
            for x in shares(studio.subjects(base), _SITTERS)
        ]
        poses = studio.tabulate(
            list(itertools.chain(*run_jobs("Photographing things", sittings, workers))), album
        )
        reel = training_films(base, range(films), Shows())
        bar, basis = (
            bar_of(reel, shades[0]),
            fit_basis(np.concatenate([x.frames[::8] for x in reel])),
        )
        save_art(Art(*album.tables(), *poses, shades, bar, basis), run / ART_FILE)
        write_json(listed, names)
    art = load_art(run / ART_FILE)
    return art, msgspec.json.decode(listed.read_bytes(), type=dict[str, Names])


def _film(base: Base, art: Art, names: Names, numbers: range, shows: Shows, path: Path) -> None:
    films = training_films(base, numbers, shows)
    write_bytes(path, safetensors.numpy.save(targets(base, art, names, films, shows)))
