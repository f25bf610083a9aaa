"""The networks and tables of one game in a base."""

from pathlib import Path
from typing import Any

from neural_doom_env.errors import UserError
from neural_doom_env.game.config_file import Game
from neural_doom_env.game.maps.source import has_art
from neural_doom_env.kernels.fields import KIND
from neural_doom_env.objects import MONSTER
from neural_doom_env.support.storage import sha256
from neural_doom_env.worlds.finding import OnBase
from neural_doom_env.worlds.mapped.artist import Artist
from neural_doom_env.worlds.mapped.checkpoint import load_base
from neural_doom_env.worlds.mapped.latents import PatchCode
from neural_doom_env.worlds.mapped.picture_files import PictureManifest, load_pictures
from neural_doom_env.worlds.mapped.scripts.files import load_script, with_looks
from neural_doom_env.worlds.mapped.scripts.script import Script
from neural_doom_env.worlds.mapped.step import Base
from neural_doom_env.worlds.mapped.terms import shows_of


def load_dynamics(found: OnBase) -> tuple[Base, Script | None]:
    base = load_base(found.base_folder)[0]
    return load_script(found.folder, found.script, base) if found.script else (base, None)


def known_wad(game: Game, pictures: PictureManifest) -> str | None:
    """The name under which they have the art of its game's WAD."""
    if not game.wad:
        return game.scenario.wad if game.scenario.wad in pictures.names else None
    digest = sha256(Path(game.wad))
    return next((name for name, x in pictures.names.items() if x.sha256 == digest), None)


def load_artist(found: OnBase, **screen: Any) -> Artist:
    """`screen` is the rest of what it `Shows`, beyond its config's `render_…` settings."""
    folder, manifest = found.pictures
    is_new = folder == found.base_folder and found.arena and has_art(Path(found.arena))
    if is_new or not (wad := known_wad(found.game, manifest)):
        raise UserError(
            f"the world has learned the art of {' and '.join(manifest.names)}, and "
            f'{found.scenario.name} has other art: give obs_type="state", or learn that with '
            "`neural-doom train --scenario` and its config"
        )
    pictures, shows = load_pictures(folder, manifest), shows_of(found.config)
    if not shows.corpses:
        poses, base = pictures.art.poses.copy(), load_base(found.base_folder)[0]
        kinds = base.rules[0].kinds
        poses[kinds[kinds[:, KIND.group] == MONSTER, KIND.remains].astype(int)] = 0
        pictures = pictures._replace(art=pictures.art._replace(poses=poses))
    own = with_looks(pictures, found.script.kinds) if found.script else pictures
    return Artist(own, wad, shows._replace(**screen))


def load_code(found: OnBase) -> PatchCode:
    return PatchCode(load_pictures(*found.pictures).art.basis)
