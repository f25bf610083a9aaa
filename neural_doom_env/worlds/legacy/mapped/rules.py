"""One small network that reads the whole state and the action, and decides a step.

It keeps a vector for the game and one for each object. Every choice is added to them before the
next is made, so a kill is an object's end, and a pickup is an item's. These are the choices that
every game has; `dynamics` and `level` put them in order, with the ground under them.

Later choices see the predicted stride, never the recorded one: a bite pushes the player, so that
would give the bite away. A monster's move is also scored by how near the player it ends, or it
would step into the player, where none was ever recorded, and bite too seldom. There are a quarter
more slots than the fullest recorded frame, or 16 more at most, and an object with none is lost.
"""

from typing import Annotated

import msgspec
import torch
import torch.nn.functional as F
from diffusers import ConfigMixin, ModelMixin
from torch import Tensor, nn

from neural_doom_env.objects import direction
from neural_doom_env.scenario import AMMO
from neural_doom_env.worlds.choices import Choices
from neural_doom_env.worlds.legacy.mapped.extras import Extras
from neural_doom_env.worlds.legacy.mapped.focus import narrow, widen_events
from neural_doom_env.worlds.legacy.mapped.games import ENDS, FACING, KIND, PLACE, Events, Games
from neural_doom_env.worlds.legacy.mapped.senses import Senses
from neural_doom_env.worlds.legacy.mapped.sketch import MOST_OBJECTS

MOST_SLOTS = MOST_OBJECTS
Slots = Annotated[int, msgspec.Meta(ge=1, le=MOST_SLOTS)]

# Choices whose options are the recording's commonest values, each with its number of coordinates.
TABLES = {"turn": 1, "ammo": 1, "harm": 1, "kills": 1, "healing": 1, "move": 2, "reach": 1}
COMPASS = 8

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


class Rules(ModelMixin, ConfigMixin):
    config_name = "config.json"
    random_numbers: int  # that a step takes
    radius: Tensor  # how near the player comes to a wall
    kinds: Tensor  # [kinds, 3]: each one's group, code and height
    usual: Tensor  # [W]: the mean of the game's vector in training
    whitening: Tensor  # [W, W]: of its departures from that

    def __init__(
        self,
        num_actions: int,
        num_kinds: int,
        frame_skip: int,
        lines: int,
        options: dict[str, int],
        width: int,
        object_width: int,
    ) -> None:
        super().__init__()
        self.senses = senses = Senses(num_actions, lines)
        self.register_buffer("radius", torch.zeros(()))
        self.register_buffer("kinds", torch.zeros(num_kinds, 3))
        self.register_buffer("usual", torch.zeros(width))
        self.register_buffer("whitening", torch.zeros(width, width))
        for name, size in TABLES.items():
            self.register_buffer(f"{name}_options", torch.zeros(options[name], size))

        self.player_in = nn.Sequential(nn.Dropout(0.02), nn.Linear(senses.player_size, width))
        self.kind_in = nn.Embedding(num_kinds, object_width)
        self.object_in = nn.Linear(senses.OBJECT_SIZE, object_width)
        self.encounter_in = nn.Linear(senses.ENCOUNTER_SIZE, object_width)
        self.turned_in = nn.Linear(senses.TURNED_SIZE, object_width)
        self.fate_in = nn.Embedding(3, object_width)
        self.room = nn.Embedding(num_kinds, _GAPS)
        nn.init.zeros_(self.room.weight)
        self.blocks = nn.ModuleDict(
            {name: Block(object_width) for name in ("objects", "fates", "turned")}
            | {name: Block(width) for name in ("player", "ammo", "harm")}
        )
        self.gathers = nn.ModuleList(Gather(object_width, width) for _ in range(3))
        self.spreads = nn.ModuleList(Spread(width, object_width) for _ in range(2))
        self.told = nn.ModuleDict(
            {name: nn.Linear(3, width) for name in ("ammo", "harm", "last_tics")}
        )
        self.coast = nn.Linear(4 + 3 * (num_actions + 1), 2)

        of_game = {name: options[name] for name in ("turn", "ammo", "harm", "kills", "healing")}
        of_game |= {"stride": 2, "last_tics": frame_skip + 1}
        of_object = {name: options[name] for name in ("move", "reach")}
        of_object |= {"fate": 3, "facing": 7 + COMPASS, "launch": num_kinds}
        self.out = nn.ModuleDict(
            {name: nn.Linear(width, count) for name, count in of_game.items()}
            | {name: nn.Linear(object_width, count) for name, count in of_object.items()}
        )
        nn.init.zeros_(self.out["stride"].get_parameter("weight"))
        extras = [options[f"extra_{number}"] for number in range(len(options) - len(TABLES))]
        self.extras = Extras(extras, width) if extras else None

    def step(self, games: Games, action: Tensor, choices: Choices) -> Events:
        """`forward` sees only the objects in focus."""
        slots = self.in_focus(games)
        return widen_events(self(narrow(games, slots), action, choices), slots, games)

    def in_focus(self, games: Games) -> Tensor:
        """The slots [B, focus] of the objects that can matter in a step, and then empty ones."""
        raise NotImplementedError

    def following(self, games: Games, action: Tensor, events: Events) -> Games:
        """The next state, but for its counters and latents."""
        raise NotImplementedError

    def check(self) -> None:
        """Raise ValueError if a table points outside another."""

    def _read(
        self, games: Games, action: Tensor, wall: Tensor, *more: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """-> the game's vector, the objects', and the way to each one's neighbour.

        `wall` is how far one lies ahead of each object. `more` adds to the two vectors.
        """
        features, neighbours = self.senses.objects(games, wall)
        objects = self.kind_in(games.objects[..., KIND].long()) + self.object_in(features)
        game = self.player_in(self.senses.player(games, action))
        if self.extras:
            game = game + self.extras.sense(games.counters[:, 3:])
        if more:
            game, objects = game + more[0], objects + more[1]
        game, objects = self.blocks["player"](game), self.blocks["objects"](objects)
        return self.gathers[0](game, objects, _present(games)), objects, neighbours

    def _intend(
        self, choices: Choices, game: Tensor, games: Games, action: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The player's turn, and the stride ahead and to the left that nothing has yet cut."""
        turn = self._choose(choices, "turn", game)
        return turn, 16 * self.coast(self.senses.motion(games, action)) + self.out["stride"](game)

    def _meet(
        self,
        choices: Choices,
        game: Tensor,
        objects: Tensor,
        games: Games,
        turn: Tensor,
        stride: Tensor,
    ) -> tuple[Tensor, Tensor]:
        encounters = self.encounter_in(self.senses.encounters(games, turn, stride))
        objects = self.spreads[0](objects + encounters, game)
        game = self.gathers[1](game, objects, _present(games))
        choices.situation(game)
        return game, objects

    def _fight(self, choices: Choices, game: Tensor, games: Games) -> tuple[Tensor, Tensor, Tensor]:
        ammo = self._count(choices, "ammo", game, games, AMMO)
        game = self.blocks["ammo"](self._tell(game, "ammo", ammo))
        harm = self._choose(choices, "harm", game)
        return self.blocks["harm"](self._tell(game, "harm", harm)), ammo, harm

    def _settle(
        self, choices: Choices, game: Tensor, objects: Tensor, games: Games, last_tics: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Each object's fate, and the kills that those come to."""
        objects, present = self.spreads[1](objects, game), _present(games)
        fate = self._choose(choices, "fate", objects) * (present & (last_tics == 0)[:, None])
        objects = self.blocks["fates"](objects + self.fate_in(fate.long()))
        game = self.gathers[2](game, objects, present)
        return game, objects, fate, self._choose(choices, "kills", game)

    @staticmethod
    def _acts(games: Games, fate: Tensor, last_tics: Tensor) -> Tensor:
        return _present(games) & (last_tics == 0)[:, None] & (fate != ENDS)

    def _choose(self, choices: Choices, name: str, x: Tensor) -> Tensor:
        """A number from its table; or where there is none, the class itself."""
        logits = self.out[name](x)
        options = self.get_buffer(f"{name}_options") if name in TABLES else classes(logits)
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

    def _ending(
        self, choices: Choices, game: Tensor, must: Tensor, may: bool
    ) -> tuple[Tensor, Tensor]:
        logits = self.out["last_tics"](game)
        ends = classes(logits).T > 0
        possible = ends == must[:, None]
        logits = logits.masked_fill(~(possible | ends if may else possible), -1e3)
        last_tics = choices.among("last_tics", logits, classes(logits))[1][:, 0]
        return self._tell(game, "last_tics", last_tics), last_tics

    def _face(
        self,
        choices: Choices,
        objects: Tensor,
        games: Games,
        stride: Tensor,
        neighbours: Tensor,
        acts: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """As before, at its neighbour, at the player on one of the tics, or a compass point."""
        path = games.place[:, None] + self.senses.shares[:, None] * stride[:, None]
        targets = [neighbours[:, :, None], path[:, None] - games.objects[:, :, None, PLACE]]
        compass = circle(COMPASS, objects.device).expand(*objects.shape[:2], -1, -1)
        options = [
            games.objects[:, :, None, FACING],
            F.normalize(torch.cat(targets, 2), dim=-1),
            compass,
        ]
        facing = choices.among("facing", self.out["facing"](objects), torch.cat(options, 2))[1]
        facing = facing.where(acts[..., None], games.objects[..., FACING])
        turned = self.turned_in(self.senses.turned(games, facing))
        return self.blocks["turned"](objects + turned), facing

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


def _present(games: Games) -> Tensor:
    return games.objects[..., KIND] > 0


def classes(logits: Tensor) -> Tensor:
    return torch.arange(logits.shape[-1], dtype=torch.float32, device=logits.device)[:, None]


def circle(count: int, device: torch.device) -> Tensor:
    return direction(torch.arange(count, device=device) * (2 * torch.pi / count))
