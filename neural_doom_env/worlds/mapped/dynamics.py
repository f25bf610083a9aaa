"""The network that decides a step, from what is sensed. It is also the reward head.

Every outcome is a class, and is sampled: a regression would smear a rare kill into a trickle that
an agent can farm. Dreaming samples the choices, and training scores them, in the same order.
"""

from typing import NamedTuple, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from neural_doom_env.kernels import fields
from neural_doom_env.kernels.fields import AIM, KEPT, NEVER, SPEEDS, TARGETS, TICS
from neural_doom_env.kernels.networks.dynamics import (
    AIMS,
    CROSSED,
    LEAST_ALONE,
    LEAST_RATE,
    MOST_RATE,
    SURE_RATE,
    USED,
    USUAL_RATE,
)

# Each choice, with the columns of an event that its options fill.
PLAYER_CHOICES = {"goes": 1, "weapon": 1, "shot": 5, "fired": 2, "harm": 1, "saved": 1}
OBJECT_CHOICES = {"fate": 3, "move": 5, "facing": 1, "launch": 2, "rise": 1}
MOVER_GAIN = 2

_SCALES = (0.25, 1.0, 4.0)  # each number is read through soft thresholds of these sizes
_MOVER_WIDTH = 64


class Tokens(NamedTuple):
    """B games, with N objects and M sectors among them. An object of kind 0 stands for nothing."""

    player_codes: Tensor
    player_numbers: Tensor
    object_games: Tensor  # [N]
    object_codes: Tensor
    object_numbers: Tensor
    mover_codes: Tensor
    mover_numbers: Tensor
    # Only a script reads these.
    player_places: Tensor  # [B, 3]: x, y, and the steps since the start
    object_places: Tensor  # [N, 3]: x, y, and its lives


class Choices(Protocol):
    def among(self, name: str, logits: Tensor) -> Tensor:
        """Logits [N, K] -> indices [N]."""

    def shift(self, targets: Tensor, speeds: Tensor) -> None:
        """Logits [M, 1 + TARGETS] and [M, SPEEDS]. A sector stays, or goes towards a target."""


def sum_by_game(rows: Tensor, games: Tensor, count: int) -> Tensor:
    """[N, ...] -> [count, ...]. On a GPU, where `index_add` has no fixed order, each game has
    equally many rows."""
    if not rows.is_cpu:
        return rows.unflatten(0, (count, -1)).sum(1)
    return rows.new_zeros(count, *rows.shape[1:]).index_add(0, games, rows)


class Reader(nn.Module):
    """A token's codes [N, C] and numbers [N, F] -> [N, width]. Flags follow the scaled numbers."""

    starts: Tensor
    scales: Tensor

    def __init__(self, codes: dict[str, int], scales: list[float], flags: int, width: int) -> None:
        super().__init__()
        sizes = torch.tensor([0, *codes.values()])
        self.register_buffer("starts", sizes.cumsum(0)[:-1].int(), persistent=False)
        self.register_buffer("scales", torch.tensor(_SCALES)[:, None] * torch.tensor(scales), False)
        self.codes = nn.EmbeddingBag(sum(codes.values()), width, mode="sum")
        self.numbers = nn.Linear(len(_SCALES) * len(scales) + flags, width)
        nn.init.zeros_(self.codes.weight)  # so that a code that was never met says nothing

    def forward(self, codes: Tensor, numbers: Tensor) -> Tensor:
        scaled, flags = numbers[:, None, : self.scales.shape[1]], numbers[:, self.scales.shape[1] :]
        soft = (scaled / (scaled.abs() + self.scales)).flatten(1)
        return self.codes(codes + self.starts) + self.numbers(torch.cat([soft, flags], 1))


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.wide, self.back = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.back(self.wide(x).relu_())


class BaseDynamics(nn.Module):
    speeds: Tensor  # [SPEEDS]: how far a sector can move in a step
    usual: Tensor  # the mean of the situations in training
    whitening: Tensor

    def __init__(self, options: dict[str, int], width: int) -> None:
        """`options` has how many there are for each choice."""
        super().__init__()
        for name, columns in (PLAYER_CHOICES | OBJECT_CHOICES).items():
            self.register_buffer(f"{name}_options", torch.zeros(options[name], columns))
        self.register_buffer("speeds", torch.zeros(SPEEDS))
        self.register_buffer("target_options", torch.arange(1.0 + TARGETS)[:, None], False)
        self.register_buffer("usual", torch.zeros(2 * width))
        self.register_buffer("whitening", torch.zeros(2 * width, 2 * width))
        kept, scales = len(fields.KEPT_FOR) * KEPT, list(fields.OBJECT_SCALES.values())
        self.player = Reader(fields.PLAYER_CODES, [*fields.PLAYER_SCALES.values()], kept, width)
        self.object = Reader(fields.OBJECT_CODES, scales, len(fields.OBJECT_FLAGS), width)
        self.mover = Reader(fields.MOVER_CODES, [4] * TARGETS, KEPT, _MOVER_WIDTH)
        stages = ("player", "shot", "object", "fate", "move", "facing")
        self.blocks = nn.ModuleDict({name: Block(width) for name in stages})
        self.told = nn.ModuleDict(
            {x: nn.Embedding(options[x], width) for x in ("shot", "harm", "fate", "move")}
        )
        self.out = nn.ModuleDict({name: nn.Linear(width, count) for name, count in options.items()})
        self.threat, self.frailty = (nn.Linear(width, options["harm"] - 1) for _ in range(2))
        self.situation, self.aim = nn.Linear(width, width), nn.Linear(len(AIM), width)
        self.shift = nn.Sequential(Block(_MOVER_WIDTH), Block(_MOVER_WIDTH))
        self.target, self.speed = (nn.Linear(_MOVER_WIDTH, x) for x in (1 + TARGETS, SPEEDS))
        for each in (*self.told.parameters(), *self.frailty.parameters()):
            nn.init.zeros_(each)

    def options(self, name: str) -> Tensor:
        """[options, columns of an event]"""
        return self.speeds[:, None] if name == "speed" else self.get_buffer(f"{name}_options")

    def additions(self) -> dict[str, Tensor]:
        """A script's tables, by the names that a CPU's kernel has for them."""
        return {}

    def forward(self, tokens: Tokens, choices: Choices) -> tuple[Tensor, Tensor, Tensor]:
        """-> each object's share in the harm [N]; and the player's and their first vectors."""
        chosen: dict[str, Tensor] = {}

        def choose(name: str, x: Tensor, logits: Tensor | None = None) -> Tensor:
            """-> `x`, told of the choice if later ones depend on it."""
            logits = self._lean(name, self.out[name](x) if logits is None else logits, tokens)
            chosen[name] = choices.among(name, logits)
            return x + self.told[name](chosen[name]) if name in self.told else x

        player, objects = self._read(tokens)
        player, objects = sensed = self.blocks["player"](player), self.blocks["object"](objects)
        goes, codes = self.out["goes"](player), tokens.player_codes[..., None]
        touches = codes[:, USED] + codes[:, CROSSED] > 0
        is_possible = touches | (self.options("goes").T == 0)  # only a line leads away
        choose("goes", player, goes.where(is_possible, goes[:, :1] + NEVER))
        player = self.blocks["shot"](choose("shot", choose("weapon", player)))
        logits, blame = self._harm(player, objects, tokens)
        player = choose("harm", choose("fired", player), logits)
        choose("saved", player)
        objects = objects + self.situation(player).index_select(0, tokens.object_games)
        objects = objects + self.aim(self._aims(tokens, chosen["shot"]))
        for name in ("fate", "move", "facing"):
            objects = choose(name, self.blocks[name](objects))
        choose("rise", choose("launch", objects))
        if len(tokens.mover_codes):
            movers = MOVER_GAIN * self.shift(self.mover(tokens.mover_codes, tokens.mover_numbers))
            choices.shift(self.target(movers), self.speed(movers))
        return blame, *sensed

    def _aims(self, tokens: Tokens, shots: Tensor) -> Tensor:
        """How each object stood to the line of fire in the tic of its game's shot [N, AIM]."""
        tics = self.options("shot")[shots, -1].long()[tokens.object_games]
        aims = tokens.object_numbers[:, AIMS : AIMS + TICS * len(AIM)].unflatten(1, (TICS, -1))
        return aims.take_along_dim(tics[:, None, None], 1)[:, 0]

    def _read(self, tokens: Tokens) -> tuple[Tensor, Tensor]:
        player = self.player(tokens.player_codes, tokens.player_numbers)
        return player, self.object(tokens.object_codes, tokens.object_numbers)

    def _lean(self, name: str, logits: Tensor, tokens: Tokens) -> Tensor:
        """A script's say in a choice."""
        return logits

    def _harm(self, player: Tensor, objects: Tensor, tokens: Tokens) -> tuple[Tensor, Tensor]:
        """Each object adds its own rate of each size of harm, and so does the player's own lot.

        Where several strike at once, the size is a sum of two. Without that, a crowd is too mild.
        -> logits [B, 1 + sizes], and each object's share of the rate [N].
        """

        def rates(logits: Tensor) -> Tensor:
            # With a gradient beyond the bounds, or a wrong rate would stay there for good.
            bounded = (logits.detach() + USUAL_RATE).clamp(LEAST_RATE, MOST_RATE)
            return (bounded + (logits - logits.detach())).exp()

        frailty = self.frailty(player).index_select(0, tokens.object_games)
        own, theirs = rates(self.out["harm"](player)[:, 1:]), rates(self.threat(objects) + frailty)
        theirs = theirs * (tokens.object_codes[:, :1] > 0)
        each = own + sum_by_game(theirs, tokens.object_games, len(own))
        total = each.sum(1, keepdim=True)
        odds = [x.sum(1, keepdim=True).clamp(max=SURE_RATE).expm1() for x in (own, theirs, each)]
        alone = (odds[0] + sum_by_game(odds[1], tokens.object_games, len(own))) / odds[2]
        one = each / total
        sums = self.harm_sums().view(-1, 1) == torch.arange(one.shape[1], device=one.device)
        two = (one[:, :, None] * one[:, None]).flatten(1) @ sums.to(one)
        alone = alone.detach().clamp(LEAST_ALONE, 1)  # near 1, its gradient is all rounding
        chances = (alone * one + (1 - alone) * two) * -torch.expm1(-total)
        blame = theirs.sum(1) / total[tokens.object_games, 0]
        return torch.cat([-total, chances.log()], 1), blame.detach()

    def harm_sums(self) -> Tensor:
        """[sizes, sizes]: for each two, the one that is nearest to their sum."""
        sizes = self.options("harm")[1:, 0]
        return (sizes[:, None, None] + sizes[:, None] - sizes).abs().argmin(2)


def situations(player: Tensor, objects: Tensor, tokens: Tokens) -> Tensor:
    """Each game's player, beside the mean of its objects [B, 2 * width]."""
    rows = F.pad(objects, (1, 0), value=1) * (tokens.object_codes[:, :1] > 0)
    sums = sum_by_game(rows, tokens.object_games, len(player))
    return torch.cat([player, sums[:, 1:] / sums[:, :1].clamp(min=1)], 1)
