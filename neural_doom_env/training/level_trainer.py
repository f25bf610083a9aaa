"""From a level's recording to a mapped world. Only what differs from an arena is here."""

import copy
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from neural_doom_env.data.episode import Episode
from neural_doom_env.data.steps import Steps, follow, joined
from neural_doom_env.data.views import varied_views
from neural_doom_env.model.picture.level_sketcher import LevelSketcher
from neural_doom_env.model.state.games import PLACE
from neural_doom_env.model.state.level import LevelDynamics, level_focus
from neural_doom_env.model.state.rules import Rules
from neural_doom_env.model.state.terrain import Terrain
from neural_doom_env.objects import MISSILE, MONSTER
from neural_doom_env.scenario import HEALTH, WEAPON
from neural_doom_env.training.classes import commonest
from neural_doom_env.training.dynamics_stage import focused
from neural_doom_env.training.level_fit import LevelFitter
from neural_doom_env.training.level_looks import fit_looks
from neural_doom_env.training.level_survey import (
    count_causes,
    survey_body,
    survey_kinds,
    terrain_of,
)
from neural_doom_env.training.mapped_trainer import MappedTrainer
from neural_doom_env.training.picture_trainer import PictureTrainer, table_sizes

_FOCUS = 10
_EPISODES_AT_ONCE = 64  # with all their objects, which few could be held
_SHIFTS, _FALLS, _CAMERAS = 24, 16, 8192


class LevelTrainer(MappedTrainer):
    terrain: Terrain

    def _read_map(self) -> None:
        if self.base:
            self.terrain = copy.deepcopy(self.base.dynamics.terrain)
        else:
            self.terrain = terrain_of(self.recording)

    def _dynamics(self, train: Callable[..., None], most_counters: tuple[int, ...]) -> Rules:
        self.tables = survey_kinds(self.recording.split("train"), self.names, self.kinds[:, 0])
        return super()._dynamics(train, most_counters)

    def _steps(self, episodes: Sequence[Episode]) -> Steps:
        def keep(steps: Steps) -> Steps:
            count = min(_FOCUS, self.slots)
            return focused(
                steps, level_focus(steps.games, self.terrain, self.tables["dullness"], count)
            )

        parts = []
        for first in range(0, len(episodes), _EPISODES_AT_ONCE):
            some = episodes[first : first + _EPISODES_AT_ONCE]
            steps = follow(some, self.scenario, self.names, self.slots, self.terrain, keep)
            parts.append(steps._replace(episode=steps.episode + first))
        return joined(parts)

    def _network(self, steps: Steps, most_counters: tuple[int, ...]) -> LevelDynamics:
        events, drawn = steps.events, steps.drawn
        tables, counts = self._options(steps, self.terrain.lines, most_counters)
        tables["healing_options"] = tables["healing_options"].repeat_interleave(2, 0)
        counts["healing"] *= 2
        rises, uses = events.rise[drawn], ["USE" in x for x in ((), *self.scenario.actions)]
        tables |= self.tables | {
            "movers.options": commonest(events.shifts.view(-1, 1), _SHIFTS, 1.0),
            "fall_options": commonest(rises[rises[:, 0] <= 0], _FALLS, 2.0),
            "body": survey_body(self.terrain, steps),
            "top_speed": events.stride[drawn].norm(dim=1).quantile(0.9999),
            "uses": torch.tensor(uses),
            "full_health": steps.games.counters[0, HEALTH],
        }
        dynamics = LevelDynamics(
            num_actions=len(self.scenario.actions),
            num_kinds=len(self.kinds),
            frame_skip=self.scenario.frame_skip,
            slots=self.slots,
            focus=min(_FOCUS, self.slots),
            ground=self.terrain.sizes,
            options=counts,
            shifts=len(tables["movers.options"]),
            falls=len(tables["fall_options"]),
            weapon=self.scenario.carried_counters.index(WEAPON),
            **self.preset.dynamics,
        )
        dynamics.terrain.load_state_dict(self.terrain.state_dict())
        for name, value in (tables | {"radius": tables["body"][0]}).items():
            dynamics.get_buffer(name).copy_(value)
        count_causes(dynamics, steps)
        return dynamics

    def _sketcher(self, pictures: PictureTrainer) -> tuple[LevelSketcher, Tensor]:
        album, terrain = pictures.album, self.terrain
        views = varied_views(self.recording.split("train"), self.scenario, self.preset.room_frames)
        scenery = LevelFitter(terrain.plan, views).fit()
        turns = (self.kinds[:, 0] == MONSTER) | (self.kinds[:, 0] == MISSILE)
        art, looks, own_light = fit_looks(album, terrain, scenery, turns)
        torch.manual_seed(pictures.seed)
        cameras = views.cameras[:_CAMERAS, (0, 1, 3)]
        sizes, width = table_sizes(art) | {"cameras": len(cameras)}, self.preset.sketcher_width
        sketcher = LevelSketcher(len(self.kinds), terrain.sizes, sizes, width)
        sketcher.terrain.load_state_dict(terrain.state_dict())
        for name, table in (art._asdict() | {"own_light": own_light, "cameras": cameras}).items():
            if name not in ("lines", "sides"):
                sketcher.get_buffer(name).copy_(table)
        games = album.games
        floors = terrain.floor(terrain.heights(games.movers[..., 0]), games.objects[..., PLACE])
        pictures.pose(sketcher, looks, len(scenery.tiles), games.height[:, 0], floors)
        return sketcher, looks.poses
