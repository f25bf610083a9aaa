"""Its drawing of real Doom's state, for `RedrawnDoom`."""

from collections import deque
from pathlib import Path

import numpy as np
import torch

from neural_doom_env.checkpoint import load_world
from neural_doom_env.data.episode import ACTOR_COLUMNS, SpriteKind
from neural_doom_env.envs.real import RealDoomEnv
from neural_doom_env.objects import ITEM
from neural_doom_env.scenario import POSE
from neural_doom_env.worlds.legacy.mapped.steps import (
    Moments,
    first_games,
    in_slots,
    observe,
    sight_of,
)
from neural_doom_env.worlds.legacy.mapped.world import MappedWorld

_BURST = 8  # frames for which a missile is still known for one


class Drawer:
    def __init__(self, real: RealDoomEnv, folder: Path) -> None:
        world: MappedWorld = load_world(folder)
        self._real, self._rng = real, np.random.default_rng(0)
        self._world, self._artist, self._kinds = world, world.artist(), dict[SpriteKind, int]()
        self._is_item, self._actors = (
            world.dynamics.kinds[:, 0] == ITEM,
            deque[np.ndarray](maxlen=_BURST),
        )

    @torch.no_grad()
    def begin(self, _: int) -> None:
        self._actors.clear()
        self._now = self._moment()
        frame = torch.from_numpy(self._real.frame())[None]
        self._games = self._artist.seen(first_games(self._now, len(self._is_item)), frame)

    @torch.no_grad()
    def follow(self, action: int) -> None:
        before, self._now, last = self._now, self._moment(), self._games
        step = torch.tensor([action]), torch.zeros(1), torch.zeros(1, 0)
        games = observe(last, before, self._now, *step, self._is_item)[1]
        noise = torch.tensor(self._rng.standard_normal((1, self._artist.normals), np.float32))
        self._games = games._replace(latents=self._artist.next_latents(last, games, noise))

    def screen(self) -> np.ndarray:
        return self._artist.frames(self._games, self._real.interface.screen_size)[0].numpy()

    def _moment(self) -> Moments:
        world, real = self._world, self._real
        assert real.view
        rows = [
            (self._kinds.setdefault(SpriteKind(name, category), len(self._kinds)), *numbers)
            for name, category, *numbers in real.view.actors
        ]
        self._actors.append(np.array(rows, np.float32))
        table = np.vstack([np.c_[np.full(len(x), n), x] for n, x in enumerate(self._actors)])
        sighting = sight_of(dict(zip(ACTOR_COLUMNS, table.T, strict=True)), list(self._kinds))
        names, slots = world.manifest.object_names, world.dynamics.config["slots"]
        seen, heights = in_slots(sighting, len(self._actors), names, slots)[-1:], []
        if world.terrain:
            every = np.ravel([(x.floor_height, x.ceiling_height) for x in real.view.sectors])
            heights = [
                *real.engine.variables(("POSITION_Z",)),
                *every[world.terrain.moving.numpy()],
            ]
        counters = real.engine.variables(
            (*real.scenario.counter_variables, *real.scenario.carried_counters)
        )
        pose = torch.tensor([real.engine.variables(POSE)])
        return Moments(
            torch.from_numpy(seen),
            pose,
            torch.tensor([counters]).long(),
            torch.tensor([heights]).float(),
        )
