"""From a scenario and a checkpoint to what plays them: the base, with or without a script, or a
world that has networks of its own."""

import dataclasses
import shlex
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from neural_doom_env import manifest as own_networks
from neural_doom_env.errors import UserError
from neural_doom_env.game.config_file import Game, as_configured, configured, find_game, world_game
from neural_doom_env.game.maps.source import has_script
from neural_doom_env.manifest import SCRIPT_FILE, SHIPPED, Location, Manifest, Provenance
from neural_doom_env.scenario import ARENA_FILE, DEFAULT_SCENARIO, LEVELS, RANDOM_MAPS, Scenario
from neural_doom_env.support.storage import digest, sha256
from neural_doom_env.worlds.mapped.checkpoint import BaseManifest, base_folder, read_base
from neural_doom_env.worlds.mapped.latents import LATENT_SHAPE
from neural_doom_env.worlds.mapped.picture_files import PictureManifest
from neural_doom_env.worlds.mapped.scripts import files
from neural_doom_env.worlds.mapped.scripts.files import ScriptManifest
from neural_doom_env.worlds.mapped.terms import BASE_VARIABLES, learned_settings

SCRIPTS = SHIPPED / "scripts"


@dataclasses.dataclass(frozen=True)
class OnBase:
    """One game in a base. To a command it answers as the manifest of a world does."""

    base_folder: Path
    base: BaseManifest
    game: Game  # as its real twin plays it
    arguments: dict[str, Any]  # that lead to it, on either id
    script_folder: Path | None = None
    script: ScriptManifest | None = None

    kind, dynamics, latent_shape = "mapped", True, LATENT_SHAPE

    @property
    def scenario(self) -> Scenario:
        return self.game.scenario

    @property
    def config(self) -> Scenario:
        """With its config's settings in place of any formula: a script has learned the rest."""
        if not (self.script and self.scenario.has_formula) or self.scenario.is_level:
            return self.scenario
        unpaid = dict.fromkeys(("kill_reward", "death_reward", "tic_reward"), 0.0)
        return replace(self.scenario, settings=self.script.settings, **unpaid)

    @property
    def arena(self) -> Location | None:
        """The WAD with its maps, unless the game's own has them."""
        if self.script_folder and self.script and ARENA_FILE in self.script.files:
            return self.script_folder / ARENA_FILE
        return self.game.arena

    @property
    def folder(self) -> Path:
        """Where its agents are."""
        return self.script_folder or self.base_folder / self.scenario.name

    @property
    def pictures(self) -> tuple[Path, PictureManifest]:
        """With their folder. A script has its own only if its game has art of its own."""
        if self.script and self.script.pictures:
            return self.folder, self.script.pictures
        if not self.base.pictures:
            raise UserError(
                f"{self.base_folder} has learned no pictures: "
                'give obs_type="state", and no render_mode'
            )
        return self.base_folder, self.base.pictures

    @property
    def wads(self) -> dict[str, str]:
        """The SHA-256 of those that its script learned from."""
        return self.script.wads if self.script else {}

    @property
    def world_hash(self) -> str:
        own = self.base.world_hash
        return digest((own, self.script.world_hash)) if self.script else own

    @property
    def rules_hash(self) -> str:
        return digest((self.world_hash, self.config, self.arena and sha256(Path(self.arena))))

    @property
    def provenance(self) -> Provenance:
        return (self.script or self.base).provenance

    @property
    def scores(self) -> dict[str, Any]:
        return self.script.scores if self.script else {}

    def check_mapped(self, _: str) -> None:
        """It keeps a map."""


World = tuple[Path, Manifest | OnBase]


def shipped_scripts() -> list[str]:
    return sorted(path.parent.name for path in SCRIPTS.glob(f"*/{SCRIPT_FILE}"))


def is_shipped(name: Any) -> bool:
    """Whether the base plays a game of this name."""
    return name in (*shipped_scripts(), *LEVELS)


def any_world(scenario: Any, checkpoint: Location | None) -> World:
    if found := on_base(scenario, checkpoint):
        return found.folder, found
    return own_networks.find_world(scenario, checkpoint or "")


def arguments_of(world: World) -> dict[str, Any]:
    """Those that lead to it, on either id."""
    return world[1].arguments if isinstance(world[1], OnBase) else {"checkpoint": world[0]}


def game_of(world: World) -> Game:
    return world[1].game if isinstance(world[1], OnBase) else world_game(world[0], world[1])


def check_writable(world: World) -> None:
    """Before a long measurement that is to end in `note_scores`."""
    if isinstance(world[1], OnBase) and not world[1].script:
        raise UserError(f"--save-scores: {world[1].scenario.name} has no manifest of its own")
    own_networks.check_writable(world[0])


def note_scores(world: World, name: str, scores: Any) -> None:
    """Keep a measurement in its manifest."""
    note = files.note_scores if isinstance(world[1], OnBase) else own_networks.note_scores
    note(world[0], name, scores)


def note_provenance(world: World, **changes: Any) -> None:
    """Change what its manifest and its card say of its making."""
    if isinstance(found := world[1], OnBase) and found.script:
        provenance = replace(found.provenance, **changes)
        files.write_manifest(world[0], replace(found.script, provenance=provenance))
    else:
        from neural_doom_env import checkpoint  # slow to import

        checkpoint.note_provenance(world[0], **changes)


def on_base(
    scenario: Any, checkpoint: Location | None, settings: Mapping[str, str] | None = None
) -> OnBase | None:
    """None if it is a world with networks of its own. `settings` are entries of a config."""
    if checkpoint is None:
        scenario, checkpoint = DEFAULT_SCENARIO if scenario is None else scenario, "base"
    elif is_shipped(checkpoint) and not Path(checkpoint).exists():
        if scenario not in (None, checkpoint):
            raise UserError(f"the checkpoint is a world of {checkpoint!r}, not of {scenario!r}")
        scenario, checkpoint = checkpoint, "base"
    folder, base = own_networks.folder_of(checkpoint), base_folder(checkpoint)
    scripts = [folder] * (not base and (folder / SCRIPT_FILE).is_file())
    if not (base or scripts):
        return None
    if base and scenario in shipped_scripts():
        scripts = [SCRIPTS / scenario]
    script = files.read_manifest(scripts[0]) if scripts else None
    if script and scenario in (None, script.scenario.name):
        arena = scripts[0] / ARENA_FILE if script.scenario.own_arena else None
        game = configured(Game(script.scenario, arena=arena), settings or {})
    else:
        game = configured(find_game(scenario or RANDOM_MAPS), settings or {})
    base, arguments = base or SHIPPED / "base", {"scenario": scenario, "checkpoint": checkpoint}
    if not script and not _needs_script(game):
        return OnBase(base, read_base(base), game, arguments)
    own = scripts[0] if script else _shipped_script(game, scenario)
    found = OnBase(base, read_base(base), game, arguments, own, script or files.read_manifest(own))
    _check_fit(found)
    return found


def _needs_script(game: Game) -> bool:
    return has_script(Path(game.arena)) if game.arena else not game.scenario.is_level


def _shipped_script(game: Game, named: Any) -> Path:
    """By its WAD's content."""
    wanted = sha256(Path(game.arena or as_configured(game).arena or ""))
    for folder in (SCRIPTS / name for name in shipped_scripts()):
        if sha256(folder / ARENA_FILE) == wanted:
            return folder
    raise UserError(f"{game.scenario.name} has a script, which must be learned: {_command(named)}")


def _command(scenario: Any) -> str:
    config = shlex.quote(str(scenario)) if isinstance(scenario, str | Path) else "my.cfg"
    return f"`neural-doom train --scenario {config}` takes a few minutes"


def _check_fit(found: OnBase) -> None:
    """A script also serves other configs of its WAD, with their own buttons, screen and timeout."""
    script, (scenario, _, arena) = found.script, found.game
    assert script
    if script.base != found.base.weights:
        raise UserError(f"{found.folder} is a script for another base than {found.base_folder}")
    if scenario == script.scenario:
        return
    if not (arena or scenario.is_level) or script.files.get(ARENA_FILE) != (
        arena and sha256(Path(arena))
    ):
        raise UserError(
            f"{found.folder} is a world of {script.scenario.name!r}, and of no other WAD"
        )
    theirs, ours = (learned_settings(x) for x in (scenario.settings, script.settings))
    changed = {key for key, _ in theirs.items() ^ ours.items()}
    changed |= {"doommap"} if scenario.map != script.scenario.map else set()
    if changed := changed | set(scenario.variables) - {*BASE_VARIABLES, *script.variables}:
        raise UserError(
            f"the script of {script.scenario.name} was learned without this "
            f"{', '.join(sorted(changed))}: {_command(found.arguments['scenario'])}"
        )


def warn_of_skill(found: OnBase, skill: int) -> None:
    if found.script and skill != (own := int(dict(found.script.settings).get("doomskill", 3))):
        warnings.warn(
            f"The script of {found.script.scenario.name} was learned at doom_skill {own}. Monsters "
            f"and items follow skill {skill}, but episodes start as they did there.",
            stacklevel=2,
        )
