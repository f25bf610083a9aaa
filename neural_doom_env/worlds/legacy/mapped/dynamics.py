"""The dynamics of an arena: one flat room, in which objects may appear from nowhere."""

from typing import Annotated

import msgspec
import torch
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from neural_doom_env.objects import direction, on_map
from neural_doom_env.scenario import HEALTH
from neural_doom_env.worlds.choices import Choices
from neural_doom_env.worlds.legacy.mapped import walls
from neural_doom_env.worlds.legacy.mapped.focus import in_focus
from neural_doom_env.worlds.legacy.mapped.games import (
    ARRIVALS,
    FACING,
    PLACE,
    Events,
    Games,
    after,
    newcomers,
)
from neural_doom_env.worlds.legacy.mapped.rules import TABLES, Block, Rules, Slots, circle, classes

MOST_LINES = 256
STRIPS = 24  # an arrival's place is one of these on each axis, and then one of as many within that
ARRIVAL_FACINGS = 16


class Dynamics(Rules):
    still: Tensor  # [kinds]: 1 if it never acted in the recording

    @register_to_config
    def __init__(
        self,
        num_actions: int,
        num_kinds: int,  # the empty slot's included
        frame_skip: int,
        has_goal: bool,
        slots: Slots,
        focus: Slots,
        lines: Annotated[int, msgspec.Meta(ge=1, le=MOST_LINES)],
        options: dict[str, int],
        width: int,
        object_width: int,
    ) -> None:
        super().__init__(num_actions, num_kinds, frame_skip, lines, options, width, object_width)
        self.has_goal = has_goal
        self.random_numbers = 7 + 5 * focus + 6 * ARRIVALS + len(options) - len(TABLES)
        self.register_buffer("still", torch.zeros(num_kinds))
        self.arrival_in, self.blocks["arrival"] = (
            nn.Linear(width, object_width),
            Block(object_width),
        )
        placing = {"arrival": num_kinds} | dict.fromkeys(("x", "y", "fine_x", "fine_y"), STRIPS)
        self.placed = nn.ModuleDict(
            {name: nn.Embedding(n, object_width) for name, n in placing.items()}
        )
        for name, count in (placing | {"arrival_facing": ARRIVAL_FACINGS}).items():
            self.out[name] = nn.Linear(object_width, count)
        self.out["walks"], self.out["push"] = nn.Linear(width, 2), nn.Linear(width, 2)
        nn.init.zeros_(self.out["push"].get_parameter("weight"))

    def in_focus(self, games: Games) -> Tensor:
        return in_focus(games, self.still, self.config["focus"])

    def following(self, games: Games, action: Tensor, events: Events) -> Games:
        return after(games, action, events, newcomers(games, events))

    def forward(self, games: Games, action: Tensor, choices: Choices) -> Events:
        lines, place = self.senses.lines, games.objects[..., PLACE]
        wall = walls.first_hit(lines, place, games.objects[..., FACING])
        game, objects, neighbours = self._read(games, action, wall)

        turn, wish = self._intend(choices, game, games, action)
        wish = wish * self._choose(choices, "walks", game)[:, None]
        stride = self._walk(games, wish)
        choices.exactly("stride", stride)
        game, objects = self._meet(choices, game, objects, games, turn, stride.detach())

        # The engine lists no objects after an ending, so what can end a game comes before them.
        game, ammo, harm = self._fight(choices, game, games)
        stride = self._walk(games, wish.detach() + self.out["push"](game) * (harm < 0)[:, None])
        choices.exactly("pushed", stride)
        game, last_tics = self._ending(
            choices, game, games.counters[:, HEALTH] + harm <= 0, self.has_goal
        )
        game, objects, fate, kills = self._settle(choices, game, objects, games, last_tics)
        healing = self._count(choices, "healing", game, games, HEALTH) * (harm == 0)

        acts = self._acts(games, fate, last_tics)
        objects, facing = self._face(choices, objects, games, stride.detach(), neighbours, acts)
        move = self._move(choices, objects, games, stride.detach(), facing)
        moves = acts & ~walls.stop(lines, place, on_map(move, facing))
        launch = self._choose(choices, "launch", objects) * acts
        reach = self._choose(choices, "reach", objects)
        arrivals, nothing = self._arrivals(choices, game, last_tics == 0), game[:, :0]
        extras = nothing
        if self.extras:
            outcome = torch.stack([*stride.detach().T, harm, last_tics, kills, healing], 1)
            extras = self.extras(game, outcome, games.counters[:, 3:], choices)
        return Events(
            *(turn, stride, ammo, harm, last_tics, fate, kills, healing),
            *(facing, move * moves[..., None], launch, reach, *arrivals, extras, nothing, nothing),
        )

    def _walk(self, games: Games, wish: Tensor) -> Tensor:
        """The loss is taken after the walls' cut, so a blocked stride teaches nothing false."""
        stride = on_map(wish, direction(games.angle))
        return walls.slide(self.senses.lines, self.radius, games.place, stride)

    def _arrivals(self, choices: Choices, game: Tensor, more: Tensor) -> list[Tensor]:
        """Kinds, places and facings. One comes after another, or two would take the same spot."""
        corner, size = self.senses.bounds
        arrivals, newcomer = [], self.arrival_in(game)
        for number in range(ARRIVALS):
            picked = []
            for name, table in self.placed.items():
                logits = self.out[name](self.blocks["arrival"](newcomer))
                picked.append(choices.among(f"{name}_{number}", logits, classes(logits))[0])
                newcomer = newcomer + table(picked[-1])
            kind, strips = picked[0], torch.stack(picked[1:], 1)
            place = corner + size * (strips[:, :2] + (strips[:, 2:] + 0.5) / STRIPS) / STRIPS
            logits = self.out["arrival_facing"](self.blocks["arrival"](newcomer))
            facings = circle(ARRIVAL_FACINGS, game.device)
            more = more & (kind > 0)
            arrivals.append(
                (
                    (kind * more).float(),
                    place,
                    choices.among(f"facing_{number}", logits, facings)[1],
                )
            )
        return [torch.stack(each, 1) for each in zip(*arrivals, strict=True)]
