"""Which of a level's surfaces show the same texture. Sharing one covers what was rarely seen."""

import dataclasses
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from neural_doom_env.training.texels import Tile, filled

_ALIKE, _REPEATS = 0.8, 0.8  # correlations
_SURE, _LEAST_WEIGHT, _LEAST_TEXELS = 2.0, 10.0, 100
_CANDIDATES, _SHORTEST_PERIOD = 14, 64


class Canvas(NamedTuple):
    totals: Tensor  # [height, width, 4]: weighted sums of colours, and the weights
    left: int
    bottom: int


class Pattern(NamedTuple):
    weights: Tensor  # [height, width], from 0 to 1
    contrast: Tensor  # the brightness less its mean, times those
    energy: Tensor
    colour: Tensor  # [3]: the mean


def _pattern(totals: Tensor) -> Pattern:
    weights = totals[..., 3] / (totals[..., 3] + _SURE)
    colours = totals[..., :3] / totals[..., 3:].clamp(min=1e-6)
    colour = (colours * weights[..., None]).sum((0, 1)) / (weights.sum() + 1e-6) + 1e-3
    contrast = (colours - colour).mean(-1)
    return Pattern(weights, weights * contrast, weights * contrast**2, colour)


def _folded(x: Tensor, height: int, width: int) -> Tensor:
    """[H, W, ...] summed into a tile that repeats."""
    x = F.pad(x, (0, 0) * (x.ndim - 2) + (0, -x.shape[1] % width, 0, -len(x) % height))
    return x.unflatten(1, (-1, width)).unflatten(0, (-1, height)).sum((0, 2))


def _shortened(totals: Tensor) -> Tensor:
    """Folded where it repeats, or where too little was seen to say that it does not."""
    for period in (2 * _SHORTEST_PERIOD, _SHORTEST_PERIOD):
        if period < totals.shape[1] <= 2 * period:
            a, b = _pattern(totals[:, : totals.shape[1] - period]), _pattern(totals[:, period:])
            spread = ((a.energy * b.weights).sum() * (b.energy * a.weights).sum()).sqrt()
            is_known = period == _SHORTEST_PERIOD or (a.weights * b.weights).sum() > _LEAST_TEXELS
            if is_known and (a.contrast * b.contrast).sum() <= _REPEATS * spread:
                break
            totals = _folded(totals, len(totals), period)
    return totals


@dataclasses.dataclass(eq=False)
class Group:
    totals: Tensor

    def __post_init__(self) -> None:
        pattern = _pattern(self.totals)
        self.colour, self.size = pattern.colour, self.totals.shape[:2]
        self.spectra = torch.fft.rfft2(torch.stack([pattern.contrast, pattern.contrast**2])).conj()

    def match(self, pattern: Pattern, may_shift: bool) -> tuple[float, int, int]:
        """The best correlation, and the rows and columns by which the pattern is shifted for it."""
        own = torch.stack([_folded(x, *self.size) for x in (pattern.contrast, pattern.weights)])
        product, energy = torch.fft.irfft2(torch.fft.rfft2(own) * self.spectra, self.size)
        scores = product / (energy.clamp(min=1e-3) * pattern.energy.sum() + 1e-9).sqrt()
        score, shift = scores.flatten()[: None if may_shift else 1].max(0)
        return float(score), *divmod(int(shift), self.size[1])


def share(
    canvases: list[Canvas], is_there: Tensor, first_flat: int, sector: Tensor
) -> tuple[list[Tile | None], list[Tensor | None]]:
    """Each surface's tile, and its gain [3] on it; no gain if it was not seen.

    The last two canvases, the sky's and the status bar's, stay apart.
    """
    shown = [float(x.totals[..., 3].clamp(max=_SURE).sum()) for x in canvases]
    groups: dict[bool, list[Group]] = {False: [], True: []}
    members: dict[int, tuple[Group, int, int]] = {}
    gains: list[Tensor | None] = [None] * len(canvases)
    for surface in sorted(is_there.nonzero()[:, 0].tolist(), key=lambda x: -shown[x]):
        totals, is_wall = canvases[surface].totals, surface < first_flat
        if surface >= len(canvases) - 2:
            members[surface], gains[surface] = (Group(totals), 0, 0), torch.ones(3)
        elif shown[surface] > _LEAST_WEIGHT:
            pattern = _pattern(totals)
            if found := _best_match(pattern, groups[is_wall], is_wall):
                group, rows, columns = members[surface] = found
                gain = gains[surface] = pattern.colour / _mean_under(pattern, *found)
                moved = _folded(totals, *group.size).roll((-rows, -columns), (0, 1))
                group.totals += moved / F.pad(gain, (0, 1), value=1)
            else:
                groups[is_wall].append(Group(_shortened(totals).clone()))
                members[surface], gains[surface] = (groups[is_wall][-1], 0, 0), torch.ones(3)

    textures = {group: _texture(group.totals) for group in {x[0] for x in members.values()}}
    tiles: list[Tile | None] = [None] * len(canvases)
    stand_ins: dict[tuple[bool, int], Tile] = {}
    for surface, (group, rows, columns) in members.items():
        _, left, bottom = canvases[surface]
        tile = tiles[surface] = Tile(textures[group], left + columns, bottom + rows, 0)
        for where in (int(sector[surface]), -1) if surface < len(canvases) - 2 else ():
            stand_ins.setdefault((surface < first_flat, where), tile)
    for surface in set(is_there.nonzero()[:, 0].tolist()) - set(members):
        near, anywhere = (
            stand_ins.get((surface < first_flat, x)) for x in (int(sector[surface]), -1)
        )
        tiles[surface] = near or anywhere or tiles[-1]
    return tiles, gains


def _best_match(
    pattern: Pattern, groups: list[Group], is_wall: bool
) -> tuple[Group, int, int] | None:
    least = [min(side, _SHORTEST_PERIOD) for side in pattern.weights.shape]
    groups = [x for x in groups if x.size[0] >= least[0] and x.size[1] >= least[1]]
    if not groups:
        return None
    ratios = (torch.stack([x.colour for x in groups]) / pattern.colour).log()
    # A larger group has been seen better, and the list begins with those.
    unlike = ratios.std(1) + 0.15 * ratios.mean(1).abs() + 0.1 * torch.linspace(0, 1, len(groups))
    likely = [groups[x] for x in unlike.argsort()[:_CANDIDATES].tolist() if unlike[x] < 0.4]
    matches = [(*group.match(pattern, is_wall), group) for group in likely]
    score, rows, columns, group = max(matches, key=lambda x: x[0], default=(0, 0, 0, groups[0]))
    return (group, rows, columns) if score > _ALIKE else None


def _mean_under(pattern: Pattern, group: Group, rows: int, columns: int) -> Tensor:
    weights = _folded(pattern.weights, *group.size).roll((-rows, -columns), (0, 1))
    weights = weights / (group.totals[..., 3] + _SURE)
    sums = (group.totals * weights[..., None]).sum((0, 1))
    return sums[:3] / (sums[3] + 1e-6) + 1e-3


def _texture(totals: Tensor) -> Tensor:
    colours, weights = totals.permute(2, 0, 1)[None].split([3, 1], 1)
    return F.pad(filled(colours, weights, _SURE / 20)[0].permute(1, 2, 0), (0, 1), value=1)
