"""What can be counted in a level's recording: its ground, bodies' sizes, and what opens what."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from neural_doom_env.data.episode import Episode
from neural_doom_env.data.plan import cell_middles, plan_of, sectors_at
from neural_doom_env.data.recording import Recording
from neural_doom_env.data.steps import Steps, sight
from neural_doom_env.errors import UserError
from neural_doom_env.model.state.games import Games
from neural_doom_env.model.state.level import LevelDynamics
from neural_doom_env.model.state.terrain import CELL, Terrain, crossings
from neural_doom_env.objects import ITEM, MISSILE, MONSTER
from neural_doom_env.scenario import HEALTH

_MOST_CELLS, _MOST_LINES = 2**22, 2**13
_LARGEST = 64  # of a body's reach, in map units
_AT_ONCE = 2048
_STILL, _INERT = 3.0, 1e3  # dullness: of what only lies there, and of what does not even block


def terrain_of(recording: Recording) -> Terrain:
    plan = plan_of(recording.lines())
    corner, middles = cell_middles(plan, CELL)
    if len(plan.lines) > _MOST_LINES or middles[..., 0].numel() > _MOST_CELLS:
        side = CELL * int(_MOST_CELLS**0.5)
        raise UserError(f"a mapped level holds {_MOST_LINES:,} lines, on {side:,} units squared")
    raster = sectors_at(plan, middles.flatten(0, 1)).view(middles.shape[:2]).numpy()
    nearest = ndimage.distance_transform_edt(
        raster < 0, return_distances=False, return_indices=True
    )
    rest = recording.episodes[0].heights()[0]
    moves = np.any([(x.heights() != rest).any(0) for x in recording.split("train")], 0)
    moving = np.flatnonzero(moves) if moves.any() else np.zeros(1, int)  # no tensor is empty
    counts = (len(plan.lines), len(rest), len(moving), *raster.shape)
    terrain = Terrain(
        dict(zip(("lines", "sectors", "movers", "columns", "rows"), counts, strict=True))
    )
    tables = (*plan, rest, moving, corner, raster[*nearest])
    for buffer, table in zip(terrain.buffers(), tables, strict=True):
        buffer.copy_(torch.as_tensor(table))
    return terrain


def survey_kinds(
    episodes: Sequence[Episode], names: list[str], groups: Tensor
) -> dict[str, Tensor]:
    """`LevelDynamics`' bulk, dullness and remains."""
    count = len(names) + 1
    gaps, (endings, instances) = np.zeros((count, _LARGEST + 1)), np.zeros((2, count))
    left: dict[tuple[int, int], Counter[int]] = defaultdict(Counter)
    for episode in episodes:
        frame, kind, _, numbers, own = sight(episode)
        kind = np.array([names.index(x) + 1 if x in names else 0 for x in own], int)[kind]
        offsets = abs(
            numbers[:, 1:4] - episode.variables(("POSITION_X", "POSITION_Y", "POSITION_Z"))[frame]
        )
        gap = np.maximum(offsets[:, 0], offsets[:, 1])
        near = (gap < _LARGEST) & (offsets[:, 2] < _LARGEST / 4)
        np.add.at(gaps, (kind[near], gap[near].round().astype(int)), 1)

        keys = numbers[:, 0].astype(int) * count + kind
        firsts, lasts = (np.unique(x, return_index=True)[1] for x in (keys, keys[::-1]))
        instances += np.bincount(kind[firsts], minlength=count)
        firsts, lasts = firsts[frame[firsts] > 0], len(keys) - 1 - lasts
        for row in lasts[frame[lasts] < episode.header.frames - 1]:
            endings[kind[row]] += 1
            new = firsts[frame[firsts] == frame[row] + 1]
            others = np.setdiff1d(numbers[frame == frame[row], 0], numbers[row, 0])
            new = new[~np.isin(numbers[new, 0], others)]
            for heir in new[np.hypot(*(numbers[new, 1:3] - numbers[row, 1:3]).T) < _LARGEST]:
                left[kind[row], int(numbers[heir, 0] != numbers[row, 0])][kind[heir]] += 1
    remains = torch.zeros(count, 2, dtype=torch.int64)
    for (ended, which), heirs in left.items():
        heir, times = heirs.most_common(1)[0]
        remains[ended, which] = int(heir) * int(times > endings[ended] / 2)

    # A solid body has players pressed against it, and hardly any within.
    inside, against = gaps.cumsum(1) - gaps, gaps + np.roll(gaps, -1, 1)
    is_edge = (gaps >= 5) & (inside < 0.1 * against) & (np.arange(_LARGEST + 1) > _LARGEST / 4)
    bulk = torch.tensor(is_edge.argmax(1)).float() * ((groups != ITEM) & (groups != MISSILE))
    dullness = torch.where(
        (bulk > 0) | (groups == ITEM) | torch.tensor(endings > instances / 4), _STILL, _INERT
    )
    dullness[(groups == MONSTER) | (groups == MISSILE)] = 1
    return {"bulk": bulk, "dullness": dullness, "remains": remains}


def survey_body(terrain: Terrain, steps: Steps) -> Tensor:
    """The player's radius, the highest step that it climbs, and the least headroom that it had."""
    games, lines = steps.games, terrain.lines
    middles, halves = (lines[:, 2:] + lines[:, :2]) / 2, (lines[:, 2:] - lines[:, :2]) / 2
    is_straight = (terrain.sides[:, :2] < 0).any(1) & (halves == 0).any(1)
    places = games.place[:: len(games.place) // 20_000 + 1]
    gaps = ((places[:, None] - middles[is_straight]).abs() - halves[is_straight].abs()).amax(-1)
    radius = gaps.min().round().clamp(CELL, _LARGEST / 2) if gaps.numel() else torch.tensor(CELL)
    # Two stairs in one step look like a higher one. So every step nearby must be as high.
    rise, ends = steps.events.rise, games.place + steps.events.stride
    rows = (steps.drawn & (rise[:, 0] > 0) & (games.height[:, 1] == 0)).nonzero()[:, 0]
    sills = terrain.rest[terrain.sides[:, :2], 0].diff().abs()[:, 0] * (terrain.sides[:, 1] >= 0)
    is_near = ((ends[rows, None] - middles).abs() - halves.abs()).amax(-1) < 2 * radius
    is_near, is_alike = is_near & (sills > 0), sills == rise[rows]
    climbed = rise[rows, 0][is_near.any(1) & (is_alike | ~is_near).all(1)]
    step = torch.cat([climbed, torch.full((2,), CELL)]).topk(2).values[1]
    heights = terrain.heights(games.movers[..., 0])
    room = heights.diff()[..., 0].gather(1, terrain.sector(games.place)[:, None])
    headroom = room[room > 2 * radius].quantile(0.0002).clamp(max=_LARGEST - CELL)
    return torch.stack([radius, step.round(), headroom.floor()]).float()


@torch.no_grad()
def count_causes(dynamics: LevelDynamics, steps: Steps) -> None:
    """Fill the tables of its `movers`."""
    terrain, movers, games, events = dynamics.terrain, dynamics.movers, steps.games, steps.events
    lines, height = terrain.lines, games.movers[..., 0]
    movers.limits.copy_(torch.stack(torch.cat([height, height + events.shifts]).aminmax(dim=0)))
    for number, sector in enumerate(terrain.moving // 2):
        low, high = lines[(terrain.sides[:, :2] == sector).any(1)].view(-1, 2).aminmax(dim=0)
        movers.places[number] = torch.stack([high + low, high - low]) / 2

    # A cause on a step's last tic shows in the next step.
    order = (steps.episode * 2**20 + games.age.long()).argsort()
    following = torch.empty_like(order).index_put((order,), order.roll(-1))
    shifts_next = events.shifts[following] * (games.age[following] > 0)[:, None]
    is_ready = (height == terrain.rest.flatten()[terrain.moving]) & steps.drawn[:, None]
    starts = is_ready & ((events.shifts != 0) | (shifts_next != 0))
    exits = ~steps.drawn & (games.counters[:, HEALTH] + events.harm > 0)

    middles, halves = (lines[:, 2:] + lines[:, :2]) / 2, (lines[:, 2:] - lines[:, :2]) / 2
    faces, crossed = [], torch.zeros(2, *movers.by_crossing.shape)
    for rows in torch.arange(len(order)).split(_AT_ONCE):
        some = Games(*(x[rows] for x in games))
        faces.append(
            dynamics.felt_face(some, steps.actions[rows], terrain.heights(height[rows]))[1]
        )
        passed = crossings(middles, halves, some.place, events.stride[rows]).float().T
        crossed += passed @ torch.stack([starts[rows], is_ready[rows]]).float()
    movers.by_crossing.copy_(_rate(*crossed) * (crossed[0] > 2))

    face = torch.cat(faces) + 1
    tried = torch.cat([is_ready, torch.ones_like(exits[:, None])], 1) & (face > 0)[:, None]
    worked = torch.cat([starts & (events.shifts != 0), exits[:, None]], 1) & tried
    for number in range(len(terrain.moving)):
        failed = tried[:, number] & ~worked[:, number] & torch.isin(face, face[worked[:, number]])
        always = (games.taken[worked[:, number]] > 0).all(0)
        explained = (games.taken[failed] == 0).sum(0) * always
        if explained.max() >= (0.8 * failed.sum()).clamp(min=3):
            # Of those that would do, the rarest: most players have picked up some ammo by then.
            rarity = (games.taken == 0).float().mean(0)
            movers.needs[number] = kind = (explained + rarity).argmax()
            tried[:, number] &= games.taken[:, kind] > 0
    counts = (
        torch.zeros_like(movers.by_use).index_add(0, face, x.float()) for x in (worked, tried)
    )
    movers.by_use.copy_(_rate(*counts))


def _rate(times: Tensor, tries: Tensor) -> Tensor:
    """A rare one is a coincidence: a monster opened that door at the same moment."""
    rate = times / (tries + 0.25)
    return rate * (rate > 0.6)
