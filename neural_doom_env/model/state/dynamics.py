"""One small network that reads the whole state and the action, and decides a step.

It keeps a vector for the game and one for each object. Every choice is added to them before the
next is made, so a kill is an object's end, and a pickup is an item's.
"""

from typing import Annotated

import msgspec
import torch
import torch.nn.functional as F
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from neural_doom_env.kernels.sketch import MOST_OBJECTS
from neural_doom_env.model.state import walls
from neural_doom_env.model.state.choices import Choices
from neural_doom_env.model.state.extras import Extras
from neural_doom_env.model.state.focus import in_focus, narrow, widen_events
from neural_doom_env.model.state.games import ARRIVALS, ENDS, FACING, KIND, PLACE, Events, Games
from neural_doom_env.model.state.senses import Senses
from neural_doom_env.objects import direction, on_map
from neural_doom_env.scenario import AMMO, HEALTH

MOST_SLOTS, MOST_LINES = MOST_OBJECTS, 256

# Choices whose options are the recording's commonest values, each with its number of coordinates.
TABLES = {"turn": 1, "ammo": 1, "harm": 1, "kills": 1, "healing": 1, "move": 2, "reach": 1}

STRIPS = 24  # an arrival's place is one of these on each axis, and then one of as many within that
ARRIVAL_FACINGS = 16
_COMPASS = 8
_GAPS, _GAP = 32, 2  # between an object and the player: how many are told apart, and how finely
_ROOM_GAIN = 4  # few steps show a contact, so their scores must learn fast


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers(x)


class Gather(nn.Module):
    """Tell the game's vector [B, W] of its objects' [B, slots, V]."""

    def __init__(self, object_width: int, width: int) -> None:
        super().__init__()
        self.mix, self.block = nn.Linear(2 * object_width, width), Block(width)

    def forward(self, game: Tensor, objects: Tensor, present: Tensor) -> Tensor:
        active = objects.relu() * present[..., None]
        return self.block(game + self.mix(torch.cat([active.sum(1).asinh(), active.amax(1)], 1)))


class Spread(nn.Module):
    """Tell each object's vector of the game's."""

    def __init__(self, width: int, object_width: int) -> None:
        super().__init__()
        self.mix, self.block = nn.Linear(width, object_width), Block(object_width)

    def forward(self, objects: Tensor, game: Tensor) -> Tensor:
        return self.block(objects + self.mix(game)[:, None])


class Dynamics(ModelMixin, ConfigMixin):
    config_name = "config.json"
    radius: Tensor  # how near the player comes to a wall
    kinds: Tensor  # [kinds, 3]: each one's group, code and height
    still: Tensor  # [kinds]: 1 if it never acted in the recording
    usual: Tensor  # [W]: the mean of the game's vector in training
    whitening: Tensor  # [W, W]: of its departures from that

    @register_to_config
    def __init__(
        self,
        num_actions: int,
        num_kinds: int,  # the empty slot's included
        frame_skip: int,
        has_goal: bool,
        slots: Annotated[int, msgspec.Meta(ge=1, le=MOST_SLOTS)],
        focus: Annotated[int, msgspec.Meta(ge=1, le=MOST_SLOTS)],
        lines: Annotated[int, msgspec.Meta(ge=1, le=MOST_LINES)],
        options: dict[str, int],
        width: int,
        object_width: int,
    ) -> None:
        super().__init__()
        self.senses = senses = Senses(num_actions, lines)
        self.has_goal = has_goal
        self.random_numbers = 7 + 5 * focus + 6 * ARRIVALS + len(options) - len(TABLES)
        self.register_buffer("radius", torch.zeros(()))
        self.register_buffer("kinds", torch.zeros(num_kinds, 3))
        self.register_buffer("still", torch.zeros(num_kinds))
        self.register_buffer("usual", torch.zeros(width))
        self.register_buffer("whitening", torch.zeros(width, width))
        for name, size in TABLES.items():
            self.register_buffer(f"{name}_options", torch.zeros(options[name], size))

        self.player_in = nn.Sequential(nn.Dropout(0.02), nn.Linear(senses.player_size, width))
        self.kind_in = nn.Embedding(num_kinds, object_width)
        self.object_in = nn.Linear(senses.OBJECT_SIZE, object_width)
        self.encounter_in = nn.Linear(senses.ENCOUNTER_SIZE, object_width)
        self.turned_in = nn.Linear(senses.TURNED_SIZE, object_width)
        self.arrival_in = nn.Linear(width, object_width)
        self.fate_in = nn.Embedding(3, object_width)
        self.room = nn.Embedding(num_kinds, _GAPS)
        nn.init.zeros_(self.room.weight)
        self.blocks = nn.ModuleDict(
            {name: Block(object_width) for name in ("objects", "fates", "turned", "arrival")}
            | {name: Block(width) for name in ("player", "ammo", "harm")}
        )
        self.gathers = nn.ModuleList(Gather(object_width, width) for _ in range(3))
        self.spreads = nn.ModuleList(Spread(width, object_width) for _ in range(2))
        self.told = nn.ModuleDict(
            {name: nn.Linear(3, width) for name in ("ammo", "harm", "last_tics")}
        )
        self.coast = nn.Linear(4 + 3 * (num_actions + 1), 2)

        placing = {
            "arrival": num_kinds,
            "x": STRIPS,
            "y": STRIPS,
            "fine_x": STRIPS,
            "fine_y": STRIPS,
        }
        self.placed = nn.ModuleDict(
            {name: nn.Embedding(n, object_width) for name, n in placing.items()}
        )
        of_game = {name: options[name] for name in ("turn", "ammo", "harm", "kills", "healing")}
        of_game |= {"walks": 2, "stride": 2, "push": 2, "last_tics": frame_skip + 1}
        of_object = {name: options[name] for name in ("move", "reach")}
        of_object |= {"fate": 3, "facing": 7 + _COMPASS, "launch": num_kinds}
        of_object |= placing | {"arrival_facing": ARRIVAL_FACINGS}
        self.out = nn.ModuleDict(
            {name: nn.Linear(width, count) for name, count in of_game.items()}
            | {name: nn.Linear(object_width, count) for name, count in of_object.items()}
        )
        for name in ("stride", "push"):
            nn.init.zeros_(self.out[name].get_parameter("weight"))
        extras = [options[f"extra_{number}"] for number in range(len(options) - len(TABLES))]
        self.extras = Extras(extras, width) if extras else None

    def step(self, games: Games, action: Tensor, choices: Choices) -> Events:
        slots = in_focus(games, self.still, self.config["focus"])
        return widen_events(self(narrow(games, slots), action, choices), slots, games)

    def forward(self, games: Games, action: Tensor, choices: Choices) -> Events:
        """`games` holds only the objects in focus."""
        senses, present = self.senses, games.objects[..., KIND] > 0
        features, neighbours = senses.objects(games)
        objects = self.kind_in(games.objects[..., KIND].long()) + self.object_in(features)
        objects = self.blocks["objects"](objects)
        game, further = self.player_in(senses.player(games, action)), games.counters[:, 3:]
        game = self.blocks["player"](game + self.extras.sense(further) if self.extras else game)
        game = self.gathers[0](game, objects, present)

        # The player's move, and what it meets.
        turn = self._choose(choices, "turn", game)
        wish = 16 * self.coast(senses.motion(games, action)) + self.out["stride"](game)
        wish = wish * self._choose(choices, "walks", game)[:, None]
        stride = self._walk(games, wish)
        choices.exactly("stride", stride)
        encounters = self.encounter_in(senses.encounters(games, turn, stride.detach()))
        objects = self.spreads[0](objects + encounters, game)
        game = self.gathers[1](game, objects, present)
        choices.situation(game)

        # The engine lists no objects after an ending, so what can end a game comes before them.
        ammo = self._count(choices, "ammo", game, games, AMMO)
        game = self.blocks["ammo"](self._tell(game, "ammo", ammo))
        harm = self._choose(choices, "harm", game)
        game = self.blocks["harm"](self._tell(game, "harm", harm))
        stride = self._walk(games, wish.detach() + self.out["push"](game) * (harm < 0)[:, None])
        choices.exactly("pushed", stride)
        last_tics = self._ending(choices, game, games.counters[:, HEALTH] + harm <= 0)
        game = self._tell(game, "last_tics", last_tics)
        playing = last_tics == 0

        # Each object's fate, and the reward head: what those come to.
        objects = self.spreads[1](objects, game)
        fate = self._choose(choices, "fate", objects) * (present & playing[:, None])
        objects = self.blocks["fates"](objects + self.fate_in(fate.long()))
        game = self.gathers[2](game, objects, present)
        kills = self._choose(choices, "kills", game)
        healing = self._count(choices, "healing", game, games, HEALTH) * (harm == 0)

        # The objects' own moves, and new ones.
        acts = present & playing[:, None] & (fate != ENDS)
        facing = self._face(choices, objects, games, stride.detach(), neighbours)
        facing = facing.where(acts[..., None], games.objects[..., FACING])
        objects = self.blocks["turned"](objects + self.turned_in(senses.turned(games, facing)))
        move = self._move(choices, objects, games, stride.detach(), facing)
        moves = acts & ~walls.stop(senses.lines, games.objects[..., PLACE], on_map(move, facing))
        launch = self._choose(choices, "launch", objects) * acts
        reach = self._choose(choices, "reach", objects)
        arrivals, extras = self._arrivals(choices, game, playing), game[:, :0]
        if self.extras:
            outcome = torch.stack([*stride.detach().T, harm, last_tics, kills, healing], 1)
            extras = self.extras(game, outcome, further, choices)
        return Events(
            *(turn, stride, ammo, harm, last_tics, fate, kills, healing),
            *(facing, move * moves[..., None], launch, reach, *arrivals, extras),
        )

    def _choose(self, choices: Choices, name: str, x: Tensor) -> Tensor:
        """A number from its table; or where there is none, the class itself."""
        logits = self.out[name](x)
        options = self.get_buffer(f"{name}_options") if name in TABLES else _classes(logits)
        return choices.among(name, logits, options)[1][..., 0]

    def _count(
        self, choices: Choices, name: str, game: Tensor, games: Games, counter: int
    ) -> Tensor:
        """A change that keeps its counter inside the recorded range."""
        now = games.counters[:, counter, None, None].float()
        room = (self.senses.most_counters[counter] - now).clamp(min=0)
        options = self.get_buffer(f"{name}_options").maximum(-now).minimum(room)
        return choices.among(name, self.out[name](game), options)[1][:, 0]

    def _tell(self, game: Tensor, name: str, value: Tensor) -> Tensor:
        return game + self.told[name](
            torch.stack([value.sign(), (value / 4).tanh(), (value / 64).tanh()], 1)
        )

    def _walk(self, games: Games, wish: Tensor) -> Tensor:
        """The loss is taken after the walls' cut, so a blocked stride teaches nothing false."""
        stride = on_map(wish, direction(games.angle))
        return walls.slide(self.senses.lines, self.radius, games.place, stride)

    def _ending(self, choices: Choices, game: Tensor, dies: Tensor) -> Tensor:
        logits = self.out["last_tics"](game)
        ends = _classes(logits).T > 0
        possible = ends == dies[:, None]
        logits = logits.masked_fill(~(possible | ends if self.has_goal else possible), -1e3)
        return choices.among("last_tics", logits, _classes(logits))[1][:, 0]

    def _face(
        self, choices: Choices, objects: Tensor, games: Games, stride: Tensor, neighbours: Tensor
    ) -> Tensor:
        """As before, at its neighbour, at the player on one of the tics, or a compass point."""
        path = games.place[:, None] + self.senses.shares[:, None] * stride[:, None]
        targets = [neighbours[:, :, None], path[:, None] - games.objects[:, :, None, PLACE]]
        compass = _circle(_COMPASS, objects.device).expand(*objects.shape[:2], -1, -1)
        options = [
            games.objects[:, :, None, FACING],
            F.normalize(torch.cat(targets, 2), dim=-1),
            compass,
        ]
        return choices.among("facing", self.out["facing"](objects), torch.cat(options, 2))[1]

    def _move(
        self, choices: Choices, objects: Tensor, games: Games, stride: Tensor, facing: Tensor
    ) -> Tensor:
        """Each option is also scored by how near the player it ends, which teaches bodies' sizes.

        Otherwise a monster now and then steps into the player, where no recorded one has been.
        """
        options = self.get_buffer("move_options")
        x, y = (games.objects[..., PLACE] - (games.place + stride)[:, None])[..., None].unbind(2)
        (ahead, left), (cos, sin) = options.T.contiguous(), facing[..., None].unbind(2)
        gap = (x + ahead * cos - left * sin).abs().maximum((y + ahead * sin + left * cos).abs())
        gap = (gap / _GAP).nan_to_num().clamp(max=_GAPS - 1).long()
        room = self.room(games.objects[..., KIND].long()).gather(2, gap)
        return choices.among("move", self.out["move"](objects) + _ROOM_GAIN * room, options)[1]

    def _arrivals(self, choices: Choices, game: Tensor, more: Tensor) -> list[Tensor]:
        """Kinds, places and facings. One comes after another, or two would take the same spot."""
        corner, size = self.senses.bounds
        arrivals, newcomer = [], self.arrival_in(game)
        for number in range(ARRIVALS):
            picked = []
            for name, table in self.placed.items():
                logits = self.out[name](self.blocks["arrival"](newcomer))
                picked.append(choices.among(f"{name}_{number}", logits, _classes(logits))[0])
                newcomer = newcomer + table(picked[-1])
            kind, strips = picked[0], torch.stack(picked[1:], 1)
            place = corner + size * (strips[:, :2] + (strips[:, 2:] + 0.5) / STRIPS) / STRIPS
            logits = self.out["arrival_facing"](self.blocks["arrival"](newcomer))
            facings = _circle(ARRIVAL_FACINGS, game.device)
            more = more & (kind > 0)
            arrivals.append(
                (
                    (kind * more).float(),
                    place,
                    choices.among(f"facing_{number}", logits, facings)[1],
                )
            )
        return [torch.stack(each, 1) for each in zip(*arrivals, strict=True)]


def _classes(logits: Tensor) -> Tensor:
    return torch.arange(logits.shape[-1], dtype=torch.float32, device=logits.device)[:, None]


def _circle(count: int, device: torch.device) -> Tensor:
    return direction(torch.arange(count, device=device) * (2 * torch.pi / count))
