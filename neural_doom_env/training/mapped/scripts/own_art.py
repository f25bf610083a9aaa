"""Pictures for a game that has art of its own: a scenario's textures, or another Doom."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch

from neural_doom_env.data.telemetry import Telemetry
from neural_doom_env.game.config_file import Game
from neural_doom_env.game.maps.records import NO_TEXTURE
from neural_doom_env.game.wad import find_wad
from neural_doom_env.support.progress import status
from neural_doom_env.support.storage import sha256
from neural_doom_env.training.mapped.pictures import gallery, studio
from neural_doom_env.training.mapped.pictures.booth import Album
from neural_doom_env.training.mapped.pictures.films import Film, film_of
from neural_doom_env.training.mapped.pictures.stages import Footage, Lengths, train_denoiser
from neural_doom_env.training.mapped.pictures.targets import Tables, bar_of, targets
from neural_doom_env.training.mapped.scripts.recording import Watched
from neural_doom_env.worlds.mapped.art import Names
from neural_doom_env.worlds.mapped.artist import Pictures
from neural_doom_env.worlds.mapped.screen import Shows
from neural_doom_env.worlds.mapped.scripts.files import NewKind, with_looks
from neural_doom_env.worlds.mapped.scripts.script import Script
from neural_doom_env.worlds.mapped.step import Base

_REEL = 8  # films that are held at a time


def photograph(
    base: Base, usual: Pictures, game: Game, name: str, recorded: Sequence[Telemetry], fights: int
) -> Pictures:
    """What its map and its episodes hold. Any other kind keeps the `usual` looks."""
    level, shades, art = recorded[0].header.level, gallery.measure_shades(game), usual.art
    walls = {y for x in level.sides for y in (x.texturetop, x.texturebottom, x.texturemiddle)}
    flats = {y for x in level.sectors for y in (x.texturefloor, x.textureceiling)}
    wanted = [sorted({x.upper() for x in own} - {NO_TEXTURE, ""}) for own in (walls, flats)]
    met = {kind for x in recorded for kind, _ in x.header.kinds}
    album = Album(art.pictures, art.texels)
    with status("Photographing its art"):
        photos = gallery.photograph(game, shades[0], wanted[0], wanted[1], [name])
        sitters = [x for x in studio.subjects(base) if x in met]
        seen = studio.sit_for(base, game, shades[0], sitters, fights)
    numbered = ({key: album.add(x) for key, x in own.items()} for own in photos)
    names = Names(sha256(find_wad(game.scenario, game.wad)), *numbered)
    poses, looks = studio.tabulate(seen, album)
    is_new = poses.any((1, 2, 3), keepdims=True)
    poses = np.where(is_new, poses + len(art.looks) * (poses > 0), art.poses).astype(np.int32)
    pictures, texels = album.tables()
    own = art._replace(pictures=pictures, texels=texels, poses=poses, shades=shades)
    own = own._replace(looks=np.r_[art.looks, looks])
    return Pictures(own, {game.scenario.wad: names}, usual.denoiser)


def learn_to_paint(
    base: Base,
    script: Script,
    kinds: dict[str, NewKind],
    pictures: Pictures,
    shows: Shows,
    watched: Iterable[Watched],
    lengths: Lengths,
    run: Path,
    seed: int,
) -> Pictures:
    """Another Doom has other weapons and another status bar, and so needs its own denoiser."""
    films, [names] = (film_of(base, *x) for x in watched), pictures.names.values()
    parts = list[Tables]()
    while reel := list[Film](itertools.islice(films, _REEL)):
        if shows.bar and not parts:
            art = pictures.art
            pictures = pictures._replace(art=art._replace(bar=bar_of(reel, art.shades[0])))
        parts.append(targets(base, with_looks(pictures, kinds).art, names, reel, shows, script))
    footage = Footage(parts, torch.device("cpu"))
    return pictures._replace(denoiser=train_denoiser(footage, lengths, run, seed))
