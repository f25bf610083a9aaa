"""From a scenario to a world in one go: record, learn its script over the base, and judge it."""

import dataclasses
import shlex
from pathlib import Path
from typing import Any

from neural_doom_env.errors import UserError
from neural_doom_env.game.config_file import Game, find_game
from neural_doom_env.game.engine import wad_hashes
from neural_doom_env.game.maps.scripted import scripted_map
from neural_doom_env.manifest import SHIPPED, Provenance
from neural_doom_env.pipelines.evaluate import EvaluateSettings, evaluate
from neural_doom_env.pipelines.train_settings import TrainSettings
from neural_doom_env.scenario import ARENA_FILE
from neural_doom_env.support.hardware import describe, pick_device
from neural_doom_env.support.runs import claim
from neural_doom_env.support.storage import sha256, write_bytes, write_json
from neural_doom_env.training.mapped.scripts.trainer import learn_script
from neural_doom_env.worlds.finding import OnBase, any_world
from neural_doom_env.worlds.loading import load_artist
from neural_doom_env.worlds.mapped.atlas import lacks
from neural_doom_env.worlds.mapped.checkpoint import load_base
from neural_doom_env.worlds.mapped.scripts import files
from neural_doom_env.worlds.mapped.scripts.files import SCRIPT_FILE, ScriptManifest
from neural_doom_env.worlds.mapped.terms import terms_of

# By preset: real steps, steps of training, and the verdict's settings.
_SIZES: dict[str, tuple[int, int, dict[str, Any]]] = {
    "cpu": (20_000, 800, {}),
    "debug": (600, 10, {"minutes": 0, "learn_steps": 1, "scripts": 1}),
}


def train_script(settings: TrainSettings) -> dict[str, Any]:
    real_steps, steps, judging = _SIZES[settings.preset]
    made = {"real_steps": settings.real_steps or real_steps, "seed": settings.seed}
    made["dynamics_steps"] = settings.dynamics_steps or steps
    named = find_game(settings.scenario)
    if named.scenario.has_formula and named.scenario.is_level:
        raise UserError(f"{settings.scenario} has no script: the base plays it as it is")
    game = find_game(named.scenario.config) if named.scenario.has_formula else named
    folder, inputs = settings.out / "world", {"WAD": wad_hashes(*game), "config": game.scenario}
    learn = _prepare(named, game, made)  # a refusal must not claim the folder
    with claim(settings.out, "train", made, inputs):
        if not (folder / SCRIPT_FILE).exists():
            learn(settings.out, folder)
    result = {"world": str(folder), "world_hash": any_world(None, folder)[1].world_hash}
    if settings.no_verdict:
        return result
    verdict = EvaluateSettings(checkpoint=str(folder), out=settings.out / "verdict", **judging)
    return result | evaluate(dataclasses.replace(verdict, seed=settings.seed, save_scores=True))


def _prepare(named: Game, game: Game, made: dict[str, int]) -> Any:
    (base, manifest), config = load_base(SHIPPED / "base"), game.scenario
    skill, (name, level) = (
        terms_of(config, None, True).skill,
        scripted_map(config, game.arena, game.wad),
    )
    if missing := lacks(level, skill, base.vocabulary):
        raise UserError(
            f"{name} of {config.name} has what the base has not learned: {missing}. For a world of "
            "its own, use `neural-doom record`, and then `neural-doom train --recording`"
        )
    artist = load_artist(OnBase(SHIPPED / "base", manifest, game, {}))

    def learn(run: Path, folder: Path) -> None:
        sizes = made["real_steps"], made["dynamics_steps"], made["seed"]
        learned = learn_script(base, artist, game, run, *sizes)
        folder.mkdir(exist_ok=True)
        hashes = {files.WEIGHTS_FILE: files.save_weights(folder, *learned[1:4])}
        if game.arena:
            write_bytes(folder / ARENA_FILE, Path(game.arena).read_bytes())
            hashes[ARENA_FILE] = sha256(folder / ARENA_FILE)
        flags = " ".join(f"--{key.replace('_', '-')} {x}" for key, x in made.items())
        given = config.name if named.scenario.has_formula else f"{config.name}.cfg"
        command = f"neural-doom train --scenario {shlex.quote(given)} {flags}"
        script = ScriptManifest(
            format_version=files.FORMAT_VERSION,
            scenario=named.scenario,
            settings=config.settings or (),
            base=manifest.weights,
            files=hashes,
            kinds=learned.kinds,
            variables=learned.script.variables,
            slots=learned.script.slots,
            provenance=Provenance(
                learned.real_steps, (command,), made, describe(pick_device("cpu"))
            ),
            scores={"recording": {"goals": learned.goals}},
        )
        write_json(folder / SCRIPT_FILE, script)

    return learn
