"""A script over the base: from a scenario in one go, or from a recording of it."""

import dataclasses
import shlex
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from accelerate import Accelerator
from msgspec.structs import replace

from neural_doom_env.data.recording import Recording
from neural_doom_env.errors import UserError
from neural_doom_env.game.config_file import Game, as_configured, find_game
from neural_doom_env.game.engine import wad_hashes
from neural_doom_env.game.maps import source
from neural_doom_env.game.maps.scripted import scripted_map
from neural_doom_env.game.wad import find_wad, pack
from neural_doom_env.manifest import SCRIPT_FILE, SHIPPED, Provenance
from neural_doom_env.pipelines.evaluate import EvaluateSettings, evaluate
from neural_doom_env.pipelines.train_settings import TrainSettings
from neural_doom_env.scenario import ARENA_FILE
from neural_doom_env.support.hardware import describe, pick_device
from neural_doom_env.support.runs import claim
from neural_doom_env.support.storage import sha256, write_bytes
from neural_doom_env.training.loop import new_accelerator
from neural_doom_env.training.mapped.pictures.stages import Lengths
from neural_doom_env.training.mapped.scripts import own_art
from neural_doom_env.training.mapped.scripts.recording import (
    Recorder,
    Watched,
    record,
    replay,
    spread,
)
from neural_doom_env.training.mapped.scripts.starts import collect_moments
from neural_doom_env.training.mapped.scripts.trainer import Earlier, Lesson, learn_script
from neural_doom_env.worlds.finding import OnBase, any_world
from neural_doom_env.worlds.loading import known_wad
from neural_doom_env.worlds.mapped.art import dress
from neural_doom_env.worlds.mapped.artist import Artist, Pictures
from neural_doom_env.worlds.mapped.atlas import lacks
from neural_doom_env.worlds.mapped.checkpoint import load_base
from neural_doom_env.worlds.mapped.moments import MOMENTS_FILE
from neural_doom_env.worlds.mapped.picture_files import load_pictures, save_pictures
from neural_doom_env.worlds.mapped.scripts import files
from neural_doom_env.worlds.mapped.terms import shows_of, terms_of

_FILM_SHARE = 20  # one real step in so many is kept for new kinds' looks


class Sizes(NamedTuple):
    real_steps: int  # to record
    replayed_steps: int  # the most of a recording's
    dynamics_steps: int  # for those. They grow as the root of any more
    fights: int  # in which a monster with art of its own is photographed
    frames: int  # and these two for another Doom's denoiser
    denoiser_steps: int
    verdict: dict[str, Any]


SIZES = {
    "cpu": Sizes(20_000, 100_000, 1000, 6, 24_000, 4000, {}),
    "debug": Sizes(600, 600, 10, 0, 100, 10, {"minutes": 0, "learn_steps": 1, "scripts": 1}),
}


def train_script(settings: TrainSettings) -> dict[str, Any]:
    named = find_game(settings.scenario)
    if named.scenario.has_formula and named.scenario.is_level:
        raise UserError(f"{settings.scenario} has no script: the base plays it as it is")
    job = ScriptJob(settings, named)  # a refusal must not claim the folder
    made = {"real_steps": job.sizes.real_steps, "seed": settings.seed}
    made["dynamics_steps"] = job.sizes.dynamics_steps
    flags = " ".join(f"--{key.replace('_', '-')} {x}" for key, x in made.items())
    given = named.scenario.name + ("" if named.scenario.has_formula else ".cfg")
    command = f"neural-doom train --scenario {shlex.quote(given)} {flags}"
    folder = settings.out / "world"
    inputs = {"WAD": wad_hashes(*job.game), "config": job.game.scenario}
    with claim(settings.out, "train", made, inputs):
        if not (folder / SCRIPT_FILE).exists():
            provenance = Provenance(0, (command,), made, describe(pick_device("cpu")))
            job.learn(folder, new_accelerator(cpu=True), provenance)
    result = {"world": str(folder), "world_hash": any_world(None, folder)[1].world_hash}
    if settings.no_verdict:
        return result
    own = {"checkpoint": str(folder), "out": settings.out / "verdict", **job.sizes.verdict}
    verdict = dataclasses.replace(EvaluateSettings(**own), seed=settings.seed, save_scores=True)
    return result | evaluate(verdict)


class ScriptJob:
    """It refuses at once a game that the base cannot play. With no `recording`, it makes one."""

    def __init__(
        self,
        settings: TrainSettings,
        named: Game,
        recording: Recording | None = None,
        earlier: OnBase | None = None,
    ) -> None:
        self._settings, self._named, self._recording = settings, named, recording
        self.game, self._earlier = as_configured(named), earlier
        sizes = SIZES.get(settings.preset, SIZES["cpu"])
        seen = min(recording.steps, sizes.replayed_steps) if recording else settings.real_steps
        steps = round(sizes.dynamics_steps * max((seen or 0) / sizes.real_steps, 1) ** 0.5)
        self.sizes = sizes._replace(
            real_steps=settings.real_steps or sizes.real_steps,
            dynamics_steps=settings.dynamics_steps or settings.head_steps or steps,
            denoiser_steps=settings.denoiser_steps or sizes.denoiser_steps,
        )
        self._base, self._manifest = load_base(SHIPPED / "base")
        config, wad, arena = self.game
        skill, self._shows = terms_of(config, None, True).skill, shows_of(config)
        self._name, level = scripted_map(config, arena, wad)
        if missing := lacks(level, skill, self._base.vocabulary):
            raise UserError(
                f"{self._name} of {config.name} has what the base has not learned: {missing}"
            )
        assert self._manifest.pictures
        self._usual = load_pictures(SHIPPED / "base", self._manifest.pictures)
        self._wad = known_wad(self.game, self._manifest.pictures)
        self._has_art = not self._wad or bool(arena and source.has_art(Path(arena)))
        if self._wad and not self._has_art:
            dress(level, self._name, self._usual.names[self._wad])

    def learn(self, folder: Path, accelerator: Accelerator, provenance: Provenance) -> None:
        """A `provenance` with no real steps gets those that it plays."""
        settings, sizes, run = self._settings, self.sizes, folder.parent
        with closing(Recorder(self.game, settings.seed)) as recorder:
            if self._recording:
                recorded = replay(recorder, self._recording, sizes.replayed_steps)
            else:
                budget = sizes.real_steps - sizes.real_steps // _FILM_SHARE
                recorded = record(recorder, run / "episodes", budget)
        self._steps, kept = sum(len(x.presses) for x in recorded), self._kept_pictures()
        pictures = kept or self._usual
        if self._has_art and not kept:
            own = self.game, self._name, recorded, sizes.fights
            pictures = own_art.photograph(self._base, pictures, *own)
        wad = self.game.scenario.wad if self._has_art else self._wad
        artist = Artist(pictures, wad or "", self._shows)
        films = self._films(sizes.real_steps // _FILM_SHARE)
        steps = sizes.dynamics_steps * ("dynamics" not in settings.keep)
        lesson = Lesson(steps, settings.batch_size, settings.accumulate, settings.seed, accelerator)
        told = self.game, self._name, recorded, films, self._earlier_script(), run, lesson
        learned = learn_script(self._base, artist, *told)
        if not self._wad and (not kept or settings.retrains_pictures):
            lengths = Lengths.of(sizes.denoiser_steps)._replace(**settings.picture_steps)
            scene = learned.base, learned.script, learned.kinds, pictures, self._shows
            how = self._films(sizes.frames), lengths, run, settings.seed
            pictures = own_art.learn_to_paint(*scene, *how)
        if not accelerator.is_main_process:
            return

        folder.mkdir(exist_ok=True)
        files.save_weights(folder, learned.base.dynamics, learned.changes, learned.script)
        collect_moments(learned.base, recorded).save(folder)
        if arena := self._arena():
            write_bytes(folder / ARENA_FILE, arena)
        names = files.WEIGHTS_FILE, MOMENTS_FILE, *[ARENA_FILE] * bool(arena)
        goals = sum(x.header.ending == "exit" for x in recorded)
        goals += self._earlier.scores.get("recording", {}).get("goals", 0) if self._earlier else 0
        manifest = files.ScriptManifest(
            format_version=files.FORMAT_VERSION,
            scenario=self._named.scenario,
            settings=self.game.scenario.settings or (),
            base=self._manifest.weights,
            files={name: sha256(folder / name) for name in names},
            kinds=learned.kinds,
            variables=learned.script.variables,
            slots=learned.script.slots,
            provenance=replace(provenance, real_steps=provenance.real_steps or self._steps),
            wads=wad_hashes(*self._named),
            pictures=save_pictures(pictures, folder) if self._has_art else None,
            scores={"recording": {"goals": goals}},
        )
        files.write_manifest(folder, manifest)

    def _films(self, steps: int) -> Iterator[Watched]:
        """Nothing is played until the first is wanted."""
        with closing(Recorder(self.game, self._settings.seed, labels=True)) as recorder:
            if self._recording:
                for episode in spread(self._recording, steps):
                    yield recorder.watch_again(episode, self._recording.scenario)
            else:
                self._steps += steps
                yield from recorder.films(steps)

    def _kept_pictures(self) -> Pictures | None:
        has_own = self._earlier and self._earlier.script and self._earlier.script.pictures
        return load_pictures(*self._earlier.pictures) if self._earlier and has_own else None

    def _earlier_script(self) -> Earlier | None:
        world, settings = self._earlier, self._settings
        if not (world and world.script and (settings.warm_start or "dynamics" in settings.keep)):
            return None
        parts = files.load_parts(world.folder, world.script, self._base)
        return Earlier(world.script.kinds, *parts, world.provenance.real_steps)

    def _arena(self) -> bytes | None:
        """The WAD with its map, unless ViZDoom brings that."""
        scenario, wad, arena = self.game
        if arena or self._wad:
            return Path(arena).read_bytes() if arena else None
        lumps = source.from_wad(find_wad(scenario, wad), self._name).lumps
        return pack([(self._name, b""), *lumps.items()])
