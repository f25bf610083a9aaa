"""The base's dynamics as a script changes them: a monster that stands still, or dies of a scratch.

The base's own weights stay frozen. Each gains a change of low rank, which is merged at load.
"""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import parametrize

from neural_doom_env.kernels.fields import CLOCK, KINDS, LIVELY, NEVER, OBJECT_CODES
from neural_doom_env.kernels.networks.dynamics import FAINTEST_END, STURDY, WOUND_UNIT, WOUNDS
from neural_doom_env.kernels.places import AGE_UNIT, PLACE_FEATURES, RAMPS, WAVES
from neural_doom_env.worlds.mapped.dynamics import OBJECT_CHOICES, BaseDynamics, Tokens

RANK = 8
_LEAN = 8  # so that what never happens to a kind is soon ruled out
# How many of an object's codes each kind has for itself, and how many kinds have them.
_OWN_CODES = {"kind": (2, KINDS), "skill": (3, LIVELY)}
_OWN_CODES |= {x: (CLOCK, LIVELY) for x, size in OBJECT_CODES.items() if size == CLOCK * LIVELY}


class _LowRank(nn.Module):
    def __init__(self, rows: int, columns: int) -> None:
        super().__init__()
        self.rows = nn.Parameter(torch.zeros(rows, RANK))
        self.columns = nn.Parameter(torch.randn(RANK, columns) / columns**0.5)

    def forward(self, weight: Tensor) -> Tensor:
        return weight.addmm(self.rows, self.columns)


class ScriptDynamics(BaseDynamics):
    """Unlike the base, it knows where things are, how old the episode is, and who has come back."""

    box: Tensor  # [2, 2]: the map's middle, and half its size
    waves: Tensor
    ramps: Tensor
    _is_merged = False

    def __init__(self, base: BaseDynamics, copies: Mapping[int, int]) -> None:
        """Each kind among the `copies` begins as the base's kind of that other number."""
        width, options = base.situation.in_features, {x: len(base.options(x)) for x in base.out}
        super().__init__(options, width)
        self.load_state_dict(base.state_dict())
        self.requires_grad_(False)
        for start, name in zip(self.object.starts.tolist(), OBJECT_CODES, strict=True):
            each, kinds = _OWN_CODES.get(name, (0, 0))
            for new, old in (pair for pair in copies.items() if max(pair) < kinds):
                rows = (start + each * x + torch.arange(each) for x in (new, old))
                self.object.codes.weight[next(rows)] = base.object.codes.weight[next(rows)]
        for name, layer in list(self.named_modules()):
            is_of_sectors = name.startswith(("mover", "shift", "target", "speed"))
            if isinstance(layer, nn.Linear | nn.Embedding | nn.EmbeddingBag) and not is_of_sectors:
                parametrize.register_parametrization(layer, "weight", _LowRank(*layer.weight.shape))
        self.register_buffer("box", torch.ones(2, 2))
        self.register_buffer("waves", torch.pi * torch.tensor(WAVES), persistent=False)
        self.register_buffer("ramps", torch.tensor(RAMPS), persistent=False)
        self.places = nn.Parameter(torch.zeros(2, PLACE_FEATURES, width))
        self.frail = nn.Parameter(torch.zeros(len(RAMPS) + 1, 1))
        self.leans = nn.ParameterDict(
            {x: torch.zeros(KINDS if x in OBJECT_CHOICES else 1, n) for x, n in options.items()}
        )

    def changes(self) -> dict[str, Tensor]:
        """All that is the script's own."""
        own = {name: x.data for name, x in self.named_parameters() if x.requires_grad}
        return own | {"box": self.box, "harm_options": self.options("harm")}

    def size(self) -> Tensor:
        """The sum of the squares of its changes to weights."""
        parts = (x for x in self.modules() if isinstance(x, _LowRank))
        sizes = [(x.rows.T @ x.rows * (x.columns @ x.columns.T)).sum() for x in parts]
        return torch.stack(sizes).sum() + self.places.square().sum()

    def merged(self) -> "ScriptDynamics":
        """As fast as the base, and no longer to be trained."""
        for layer in filter(parametrize.is_parametrized, list(self.modules())):
            parametrize.remove_parametrizations(layer, "weight")
        self._is_merged = True
        return self.requires_grad_(False)

    def additions(self) -> dict[str, Tensor]:
        leans = {f"{name}_leans": _LEAN * x for name, x in self.leans.items()}
        own = {"box": self.box.view(1, -1), "frail": _LEAN * self.frail.T}
        return leans | own | {"player_places": self.places[0], "object_places": self.places[1]}

    def _describe(self, places: Tensor, unit: float) -> Tensor:
        """x, y and a count of `unit`s [N, 3] -> [N, PLACE_FEATURES], as `describe_place` has it."""
        shares, count = (places[:, :2] - self.box[0]) / self.box[1], places[:, 2:] / unit
        waves = (shares[..., None] * self.waves).flatten(1)
        return torch.cat([waves.sin(), waves.cos(), count / (count + self.ramps)], 1)

    def _read(self, tokens: Tokens) -> tuple[Tensor, Tensor]:
        player, objects = super()._read(tokens)
        return (
            player.addmm(self._describe(tokens.player_places, AGE_UNIT), self.places[0]),
            objects.addmm(self._describe(tokens.object_places, 1), self.places[1]),
        )

    def _lean(self, name: str, logits: Tensor, tokens: Tokens) -> Tensor:
        kinds, leans = tokens.object_codes[:, 0] // 2, self.leans[name]
        own = _LEAN * (leans.index_select(0, kinds) if name in OBJECT_CHOICES else leans)
        if name != "fate":
            return logits + own
        # The base knows from millions of steps what a shot hits. A script says if the hit is fatal.
        stays, ends, wounds = logits.split([1, 1, logits.shape[1] - 2], 1)
        lives, hurt = tokens.object_places[:, 2:], tokens.object_numbers[:, WOUNDS, None]
        told = torch.cat([lives / (lives + self.ramps), hurt / WOUND_UNIT], 1)
        fatal = own[:, 1:2] + own[:, 2:] / 4 + STURDY + _LEAN * told @ self.frail
        ends = torch.cat([ends, wounds + F.logsigmoid(fatal)], 1).logsumexp(1, True)
        if self._is_merged:
            ends = ends.where(ends - stays > FAINTEST_END, NEVER)
        return torch.cat([stays, ends, wounds + F.logsigmoid(-fatal)], 1)
