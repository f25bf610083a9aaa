"""The networks and tables of one game in a base."""

from pathlib import Path
from typing import Any

from neural_doom_env.errors import UserError
from neural_doom_env.game.maps.source import has_art
from neural_doom_env.kernels.fields import KIND
from neural_doom_env.objects import MONSTER
from neural_doom_env.support.storage import sha256
from neural_doom_env.worlds.finding import OnBase
from neural_doom_env.worlds.mapped.artist import Artist
from neural_doom_env.worlds.mapped.checkpoint import load_base
from neural_doom_env.worlds.mapped.picture_files import load_pictures
from neural_doom_env.worlds.mapped.scripts.files import load_script, with_looks
from neural_doom_env.worlds.mapped.scripts.script import Script
from neural_doom_env.worlds.mapped.step import Base
from neural_doom_env.worlds.mapped.terms import shows_of


def load_dynamics(found: OnBase) -> tuple[Base, Script | None]:
    base = load_base(found.base_folder)[0]
    return load_script(found.folder, found.script, base) if found.script else (base, None)


def load_artist(found: OnBase, **screen: Any) -> Artist:
    """`screen` is the rest of what it `Shows`, beyond its config's `render_…` settings."""
    if not (manifest := found.base.pictures):
        raise UserError(
            f"{found.base_folder} has learned no pictures: "
            'give obs_type="state", and no render_mode'
        )
    wad, known = found.scenario.wad, manifest.names
    if found.game.wad:
        digest = sha256(Path(found.game.wad))
        wad = next((name for name, x in known.items() if x.sha256 == digest), "")
    if wad not in known or (found.arena and has_art(Path(found.arena))):
        raise UserError(
            f"the base has learned the art of {' and '.join(known)}, and {found.scenario.name} has "
            'other art: give obs_type="state", or make it a world with `neural-doom record`'
        )
    pictures, shows = load_pictures(found.base_folder, manifest), shows_of(found.config)
    if not shows.corpses:
        poses, base = pictures.art.poses.copy(), load_base(found.base_folder)[0]
        kinds = base.rules[0].kinds
        poses[kinds[kinds[:, KIND.group] == MONSTER, KIND.remains].astype(int)] = 0
        pictures = pictures._replace(art=pictures.art._replace(poses=poses))
    own = with_looks(pictures, found.script.kinds) if found.script else pictures
    return Artist(own, wad, shows._replace(**screen))
