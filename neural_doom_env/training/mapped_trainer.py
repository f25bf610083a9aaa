"""From a recording to a mapped world: measure what can be counted, and train the rest."""

import copy
import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.checkpoint import describe_network
from neural_doom_env.data.album import Album, gather
from neural_doom_env.data.episode import Episode
from neural_doom_env.data.recording import Recording
from neural_doom_env.data.steps import Steps, follow, sight
from neural_doom_env.errors import UserError
from neural_doom_env.manifest import FORMAT_VERSION, MAPPED_ROLES, Manifest, Provenance, Sampling
from neural_doom_env.model.mapped import MappedWorld
from neural_doom_env.model.picture.sketcher import Poser
from neural_doom_env.model.state import walls
from neural_doom_env.model.state.dynamics import MOST_LINES, Dynamics
from neural_doom_env.model.state.games import KIND, WOUNDED, Games
from neural_doom_env.model.state.rules import MOST_SLOTS, TABLES, Rules
from neural_doom_env.model.state.terrain import Terrain
from neural_doom_env.objects import kind_code
from neural_doom_env.support.hardware import describe
from neural_doom_env.training.classes import commonest, representatives
from neural_doom_env.training.dynamics_stage import DynamicsStage, focused, truths
from neural_doom_env.training.loop import fit
from neural_doom_env.training.picture_trainer import PictureTrainer
from neural_doom_env.training.presets import MappedPreset
from neural_doom_env.worlds.surprise import learn_the_usual

# For each table: the most options, and the width within which values count as one.
_OPTIONS = {"turn": (32, 0.002), "move": (160, 1.0), "reach": (32, 2.0)}
_COUNTER_OPTIONS = (64, 1.0)
_LARGEST_BODY = 32  # a player who never came this near a wall has not shown its size
_NEAREST_STILL, _MOST_SPARE = 6, 16
_SPARE_SLOTS = 1.25  # a dream can be more crowded than any recorded frame


class MappedTrainer:
    """Making one checks that the game fits, and trains nothing."""

    terrain: Terrain | None = None  # a level's

    def __init__(
        self,
        preset: MappedPreset,
        recording: Recording,
        base: MappedWorld | None = None,
        kept: Collection[str] = (),
        warm_start: bool = False,
    ) -> None:
        """A `base` lends its sketcher and the `kept` networks. The autoencoder starts from its
        weights, and with `warm_start` so do the rest."""
        self.base, self.kept, self.warm_start = base, kept, warm_start
        self.preset, self.recording, self.scenario = preset, recording, recording.scenario
        kinds, crowd = defaultdict(list), 0
        for episode in recording.episodes:
            frame, kind, group, numbers, names = sight(episode)
            crowd = max(crowd, int(np.bincount(frame, minlength=1).max()))
            for each, row in zip(*np.unique(kind, return_index=True), strict=True):
                kinds[names[each]].append((group[row], kind_code(names[each]), numbers[row, 3]))
        if crowd > MOST_SLOTS:
            raise UserError(f"a mapped world holds {MOST_SLOTS} objects, and this game has {crowd}")
        self._read_map()
        self.names = sorted(kinds)
        self.kinds = torch.tensor(
            np.array([(0, 0, 0), *(np.median(kinds[x], 0) for x in self.names)])
        )
        self.slots = min(round(_SPARE_SLOTS * crowd) + 2, crowd + _MOST_SPARE, MOST_SLOTS)
        if base:
            if new := sorted(set(kinds) - set(base.manifest.object_names)):
                raise UserError(f"the base world has no art for {', '.join(new)}: train without it")
            self.names, self.kinds = base.manifest.object_names, base.dynamics.kinds
            self.slots = max(self.slots, base.dynamics.config["slots"])

    def _read_map(self) -> None:
        if any(episode.array("sectors")[:, 0].any() for episode in self.recording.episodes):
            raise UserError("a mapped arena has no doors or lifts, and this game's sectors move")
        self.lines = blocking_walls(self.recording.lines())

    def train(
        self,
        out: Path,
        accelerator: Any,
        seed: int,
        accumulate: int,
        provenance: Callable[[str], Provenance],
    ) -> MappedWorld:
        train = functools.partial(
            fit, run=out, seed=seed, accelerator=accelerator, accumulate=accumulate
        )
        base, preset, recording = self.base, self.preset, self.recording
        most_counters = recording.most_counters()
        if base:
            most_counters = tuple(map(max, most_counters, base.manifest.counter_limits))  # type: ignore[assignment]
        torch.manual_seed(seed)
        dynamics = self._dynamics(train, most_counters)

        album = gather(recording, self.names, self.slots, preset.picture_frames, self.terrain)
        pictures = PictureTrainer(preset, album, seed, train)
        sketcher, poses = (base.sketcher, None) if base else self._sketcher(pictures)
        scenes = pictures.scenes(sketcher, poses)
        autoencoder: Any = base and copy.deepcopy(base.autoencoder).requires_grad_()
        if {"denoiser", "student"} & set(self.kept):  # their latents must keep their meaning
            autoencoder.encoder.requires_grad_(False)
        if "autoencoder" not in self.kept:
            autoencoder = pictures.autoencoder(sketcher, scenes, autoencoder)
        reel = pictures.reel(sketcher, autoencoder, scenes)
        denoiser = self._inherited("denoiser")
        if "denoiser" not in self.kept:
            denoiser = pictures.denoiser(reel, len(self.scenario.actions), denoiser)
        student = self._inherited("student")
        if "student" not in self.kept:
            student = pictures.student(reel, denoiser, student)

        networks: dict[str, Any] = dict(
            zip(MAPPED_ROLES, (dynamics, sketcher, autoencoder, denoiser, student), strict=True)
        )
        manifest = Manifest(
            format_version=FORMAT_VERSION,
            scenario=self.scenario,
            wads=recording.wads,
            object_names=self.names,
            sampling=Sampling(1),
            provenance=provenance(describe(accelerator.device)),
            most_counters=most_counters,
            latent_shape=tuple(autoencoder.config["latent_shape"]),
            **{role: describe_network(x.cpu()) for role, x in networks.items()},  # type: ignore[arg-type]
        )
        world = MappedWorld(manifest, starts={}, **networks)
        with torch.no_grad():
            starts = self._starts(album, np.random.default_rng(seed))
            world.starts = {kind: world.artist().seen(*start) for kind, start in starts.items()}
        return world

    def _sketcher(self, pictures: PictureTrainer) -> tuple[Poser, Tensor]:
        floor, ceiling = self.recording.episodes[0].heights()[0, 0].tolist()
        return pictures.arena_sketcher(self.lines, floor, ceiling, len(self.kinds))

    def _starts(self, album: Album, rng: np.random.Generator) -> dict[str, tuple[Games, Tensor]]:
        """With their frames."""
        episodes, preset = self.recording.split("train"), self.preset
        episodes = [episodes[x] for x in rng.permutation(len(episodes))[: preset.episode_starts]]
        steps = follow(episodes, self.scenario, self.names, self.slots, self.terrain)
        firsts = Games(*(x[: len(episodes)] for x in steps.games))
        frames = torch.from_numpy(np.concatenate([x.frames(0, 1) for x in episodes]))
        rows = torch.from_numpy(rng.choice(album.first_validation, preset.recorded_starts))
        return {"episode": (firsts, frames), "recorded": (album.games_at(rows), album.frames[rows])}

    def _inherited(self, role: str) -> Any:
        """A copy of the base world's network, if it is to be kept or to be trained on."""
        if self.base and (self.warm_start or role in self.kept):
            return copy.deepcopy(getattr(self.base, role)).requires_grad_()
        return None

    def _dynamics(self, train: Callable[..., None], most_counters: tuple[int, ...]) -> Rules:
        if dynamics := self._inherited("dynamics"):
            dynamics.register_to_config(slots=self.slots)
        if "dynamics" in self.kept:
            return dynamics
        steps = [self._steps(self.recording.split(name)) for name in ("train", "validation")]
        dynamics = dynamics or self._network(steps[0], most_counters)
        if not self.terrain:  # a level's are so already
            steps = [focused(each, dynamics.in_focus(each.games)) for each in steps]
        train(stage := DynamicsStage(dynamics, *steps), self.preset.dynamics_schedule)
        learn_the_usual(dynamics, stage.situations())
        return dynamics

    def _steps(self, episodes: Sequence[Episode]) -> Steps:
        return follow(episodes, self.scenario, self.names, self.slots)

    def _options(
        self, steps: Steps, lines: Tensor, most_counters: tuple[int, ...]
    ) -> tuple[dict[str, Tensor], dict[str, int]]:
        """The tables of `Rules`, by their buffers' names; and how many options each choice has."""
        points = lines.view(-1, 2)
        bounds = torch.stack([points.amin(0), points.amax(0) - points.amin(0)])
        happened = {name: x[known] for name, (x, known) in truths(steps, bounds).items()}
        tables = {x: commonest(happened[x], *_OPTIONS.get(x, _COUNTER_OPTIONS)) for x in TABLES}
        counts = {name: len(table) for name, table in tables.items()}
        measured = {f"{name}_options": table for name, table in tables.items()} | {
            "kinds": self.kinds,
            "senses.bounds": bounds,
            "senses.most_counters": torch.tensor(most_counters),
        }
        for number in range(steps.events.extras.shape[1]):
            options = representatives(happened[f"extra_{number}"][:, 0].numpy())
            measured[f"extras.options_{number}"] = torch.tensor(options)[:, None]
            counts[f"extra_{number}"] = len(options)
        if steps.events.extras.shape[1]:
            before = steps.games.counters[:, 3:]
            seen = torch.cat([before, before + steps.events.extras[:, :-1]])
            measured["extras.limits"] = torch.stack([seen.amin(0), seen.amax(0)])
        return measured, counts

    def _network(self, steps: Steps, most_counters: tuple[int, ...]) -> Rules:
        (tables, counts), (still, focus) = (
            self._options(steps, self.lines, most_counters),
            self._focus(steps),
        )
        dynamics = Dynamics(
            num_actions=len(self.scenario.actions),
            num_kinds=len(self.kinds),
            frame_skip=self.scenario.frame_skip,
            has_goal=any(episode.header.ending == "goal" for episode in self.recording.episodes),
            slots=self.slots,
            focus=focus,
            lines=len(self.lines),
            options=counts,
            **self.preset.dynamics,
        )
        radius = walls.clearance(self.lines, steps.games.place).min().clamp(max=_LARGEST_BODY)
        for name, value in (
            tables | {"radius": radius, "still": still, "senses.lines": self.lines}
        ).items():
            dynamics.get_buffer(name).copy_(value)
        return dynamics

    def _focus(self, steps: Steps) -> tuple[Tensor, int]:
        """Which kinds never act, and how many objects the dynamics must think about."""
        kind, events = steps.games.objects[..., KIND].long(), steps.events
        acts = (events.move != 0).any(-1) | (events.launch > 0) | (events.fate == WOUNDED)
        still = torch.bincount(kind[acts], minlength=len(self.kinds)) == 0
        restless, resting = (
            ((kind > 0) & x).sum(1).max().item() for x in (~still[kind], still[kind])
        )
        return still, min(
            round(_SPARE_SLOTS * restless + min(resting, _NEAREST_STILL)) + 1, self.slots
        )


def blocking_walls(lines: np.ndarray) -> Tensor:
    """A recording's lines -> those that a mapped world keeps [L, 4]."""
    lines = lines[(lines[:, 4] > 0) & (lines[:, :2] != lines[:, 2:4]).any(1), :4]
    walls = torch.from_numpy(np.unique(lines, axis=0))
    if not 0 < len(walls) <= MOST_LINES:
        raise UserError(
            f"a mapped arena holds 1 to {MOST_LINES} walls, and this game has {len(walls)}"
        )
    return walls
