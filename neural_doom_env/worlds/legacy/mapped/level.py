"""The dynamics of a level: an arena's rules, over ground with heights, doors and an exit.

The ammo that shows is chosen among the inventory's counters, or a change of weapon would be an
arbitrary jump. Missiles have no height of their own, and only bullets and shells count as ammo.
"""

import torch
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from neural_doom_env.objects import ITEM, MISSILE, MONSTER, direction, look_up, on_map, pick
from neural_doom_env.scenario import AMMO, HEALTH
from neural_doom_env.worlds.choices import Choices
from neural_doom_env.worlds.legacy.mapped import games as state
from neural_doom_env.worlds.legacy.mapped.focus import narrow, narrow_events
from neural_doom_env.worlds.legacy.mapped.games import (
    CLOCKS,
    ENDS,
    FACING,
    HOME,
    ID,
    KIND,
    PLACE,
    Events,
    Games,
)
from neural_doom_env.worlds.legacy.mapped.movers import Movers
from neural_doom_env.worlds.legacy.mapped.rays import NO_DROP
from neural_doom_env.worlds.legacy.mapped.rules import COMPASS, TABLES, Rules, Slots, circle
from neural_doom_env.worlds.legacy.mapped.senses import within
from neural_doom_env.worlds.legacy.mapped.terrain import Terrain, Walk

ARM = 64  # how far ahead the player feels for something to USE
WEAPONS = 8

_CHEST, _FEELER, _LOOK = 40, 32, 100  # in map units
_CANDIDATES, _HIDDEN, _FAR = 24, 4, 1e6  # what cannot be seen counts as _HIDDEN times as far
_MOST_CHANGES = 6  # objects that end or launch in one step
_CREEP = 0.25  # a shorter stride is the network's rounding, and would shake a still picture
_AREA_WIDTH = 16
_HEALTHS = (1.0, 10.0, 25.0)


class LevelDynamics(Rules):
    body: Tensor  # [3], as `Terrain.walk` takes it
    bulk: Tensor  # [kinds]: how near the player's middle comes to one, or 0 if it does not block
    dullness: Tensor  # [kinds]: how many times as far one counts, for the focus
    remains: Tensor  # [kinds, 2] int64: what one leaves where it ends
    uses: Tensor  # [actions + 1]: 1 for those with USE, as `Games.actions` counts them
    full_health: Tensor  # at the start. Some items heal no further
    top_speed: Tensor
    fall_options: Tensor

    @register_to_config
    def __init__(
        self,
        num_actions: int,
        num_kinds: int,
        frame_skip: int,
        slots: Slots,
        focus: Slots,
        ground: dict[str, int],
        options: dict[str, int],
        shifts: int,
        falls: int,
        weapon: int,  # which further counter names it
        width: int,
        object_width: int,
    ) -> None:
        super().__init__(num_actions, num_kinds, frame_skip, 0, options, width, object_width)
        further = len(options) - len(TABLES) - 1
        self.random_numbers = 9 + 5 * focus + ground["movers"] + further + 1
        self.terrain, self.movers = (
            Terrain(ground),
            Movers(ground["movers"], ground["lines"], shifts),
        )
        for name, shape in (
            ("body", (3,)),
            ("bulk", (num_kinds,)),
            ("dullness", (num_kinds,)),
            ("uses", (num_actions + 1,)),
            ("full_health", ()),
            ("top_speed", ()),
            ("fall_options", (falls, 1)),
        ):
            self.register_buffer(name, torch.zeros(shape))
        self.register_buffer("remains", torch.zeros(num_kinds, 2, dtype=torch.int64))
        self.register_buffer("healths", torch.tensor(_HEALTHS))
        self.areas = nn.ModuleList(nn.Embedding(ground["sectors"], _AREA_WIDTH) for _ in range(2))
        self.holding_in = nn.Linear(_AREA_WIDTH + num_kinds + WEAPONS + len(_HEALTHS) + 4, width)
        self.ground_in = nn.Linear(2 * _AREA_WIDTH + 2 * COMPASS + 7, object_width)
        self.passing_in, self.ahead_in = nn.Linear(5, object_width), nn.Linear(4, object_width)
        self.fall = nn.Sequential(nn.Linear(12, 32), nn.GELU(), nn.Linear(32, falls + 1))
        self.shown = nn.Embedding(WEAPONS, further + 2)
        nn.init.zeros_(self.shown.weight)

    def check(self) -> None:
        self.terrain.check()
        kinds = torch.cat([self.remains.flatten(), self.movers.needs])
        if ((kinds < 0) | (kinds >= len(self.kinds))).any():
            raise ValueError("the dynamics name kinds that they do not have")
        if not 0 <= self.config["weapon"] < self.shown.embedding_dim - 2:
            raise ValueError("the dynamics name a counter that they do not have")

    def in_focus(self, games: Games) -> Tensor:
        return level_focus(games, self.terrain, self.dullness, self.config["focus"])

    def following(self, games: Games, action: Tensor, events: Events) -> Games:
        kind, ends = games.objects[..., KIND].long(), events.fate == ENDS
        changed = (
            (ends | (events.launch > 0)).float().topk(min(_MOST_CHANGES, kind.shape[1])).indices
        )
        few, theirs = narrow(games, changed), narrow_events(events, changed)
        launched, objects = state.newcomers(few, theirs), few.objects
        left = (
            torch.embedding(self.remains, objects[..., KIND].long())
            * (theirs.fate == ENDS)[..., None]
        )
        first_id = games.next_id + (theirs.launch > 0).sum(1)
        ids = objects[..., ID], first_id[:, None] + (left[..., 1] > 0).cumsum(1) - 1
        new = [
            state.new_objects(
                left[..., n].float(), ids[n], objects[..., PLACE], objects[..., FACING]
            )
            for n in (0, 1)
        ]
        items = ends & (look_up(self.kinds[:, 0], kind) == ITEM)
        return state.after(games, action, events, torch.cat([*new, launched], 1), items)

    def forward(self, games: Games, action: Tensor, choices: Choices) -> Events:
        terrain, (_, step, headroom) = self.terrain, self.body
        heights, z = terrain.heights(games.movers[..., 0]), games.height[:, :1]
        kind, place = games.objects[..., KIND].long(), games.objects[..., PLACE]
        group, floors = look_up(self.kinds[:, 0], kind), terrain.floor(heights, place)
        # A missile's height is not known, so only what is higher than all of its way stops it.
        flight = (
            floors.maximum(z).maximum(terrain.floor(heights, games.objects[..., HOME])) + _CHEST
        )
        flies = group == MISSILE
        rule = (
            flight.where(flies, floors + step),
            (floors + headroom).where(~flies, floors),
            0.0,
            2 * step * ~flies,
        )

        def free(ways: Tensor) -> Tensor:
            """The share [B, slots, N] of each of an object's `ways` [B, slots, N, 2]."""
            more = (x[..., None] if isinstance(x, Tensor) else x for x in rule)
            return terrain.cast(heights, place[:, :, None], ways, *more)[0]

        goes = (flies | (group == MONSTER))[..., None, None]
        ahead = free(_LOOK * games.objects[:, :, None, FACING] * goes)[..., 0] * _LOOK
        around = free(_FEELER * circle(COMPASS, z.device) * (group == MONSTER)[..., None, None])
        area = terrain.sector(games.place)
        game, objects, neighbours = self._read(
            games,
            action,
            ahead.where(ahead <= _LOOK, torch.inf),
            self.holding_in(self._holding(games, heights, area)),
            self.ground_in(self._ground(games, heights, floors, area, around)),
        )

        turn, wish = self._intend(choices, game, games, action)
        wish = wish * (self.top_speed / wish.norm(dim=1, keepdim=True).clamp(min=1)).clamp(max=1)
        bulk = look_up(self.bulk, kind) * ((floors - z).abs() < headroom)
        obstacles, tics = torch.cat([place, bulk[..., None]], -1), self.config["frame_skip"]
        walk = terrain.walk(
            games, heights, on_map(wish, direction(games.angle)), self.body, obstacles, tics
        )
        choices.exactly("stride", walk.stride)
        stride = walk.stride.detach() * (walk.stride.norm(dim=1, keepdim=True) > _CREEP)
        path = games.place[:, None] + self.senses.shares[:, None] * stride[:, None]
        passing = (place[:, :, None] - path[:, None]).abs().amax(-1).amin(-1)
        objects = objects + self.passing_in(within(passing, self.senses.boxes))
        game, objects = self._meet(choices, game, objects, games, turn, stride)

        monsters = place + _FAR * (group != MONSTER)[..., None]
        shifts, exits = self._operate(choices, games, action, heights, walk, monsters)
        rise = self._rise(choices, games, terrain.heights(games.movers[..., 0] + shifts), walk)
        game, shot, harm = self._fight(choices, game, games)
        game, last_tics = self._ending(
            choices, game, exits | (games.counters[:, HEALTH] + harm <= 0), False
        )
        game, objects, fate, kills = self._settle(choices, game, objects, games, last_tics)
        healing = self._heal(choices, game, games) * (harm == 0)

        acts = self._acts(games, fate, last_tics)
        objects, facing = self._face(choices, objects, games, stride, neighbours, acts)
        ahead = free(_LOOK * facing[:, :, None] * goes)[..., 0] * _LOOK
        objects = objects + self.ahead_in(within(ahead, self.senses.ranges[:4]))
        move = self._move(choices, objects, games, stride, facing)
        moves = acts & (free(1.1 * on_map(move, facing)[:, :, None])[..., 0] > 1)
        launch = self._choose(choices, "launch", objects) * acts
        reach = self._choose(choices, "reach", objects)

        assert self.extras
        outcome = torch.stack([shot, fate.eq(ENDS).sum(1), harm, last_tics, kills, healing], 1)
        extras = self.extras(game, outcome, games.counters[:, 3:], choices)
        ammo, none = self._show(choices, games, shot, extras[:, :-1]), place[:, :0]
        return Events(
            *(turn, stride, ammo, harm, last_tics, fate, kills, healing),
            *(facing, move * moves[..., None], launch, reach, none[..., 0], none, none),
            *(extras, rise, shifts),
        )

    def felt_face(self, games: Games, action: Tensor, heights: Tensor) -> tuple[Tensor, Tensor]:
        """Whether USE has just been pressed [B], and on which face [B], or -1."""
        presses = look_up(self.uses, action + 1) > look_up(self.uses, games.actions[:, 0])
        (_, step, headroom), z = self.body, games.height[:, :1]
        way = (ARM * direction(games.angle) * presses[:, None])[:, None]
        face = self.terrain.cast(
            heights, games.place[:, None], way, z + step, z + headroom, 0.0, NO_DROP
        )[1]
        return presses, face[:, 0]

    def weapon_of(self, further: Tensor) -> Tensor:
        return further[:, self.config["weapon"]].long().clamp(0, WEAPONS - 1)

    def _holding(self, games: Games, heights: Tensor, area: Tensor) -> Tensor:
        weapons = torch.arange(WEAPONS, device=area.device)
        z, wounds = games.height[:, :1], self.full_health - games.counters[:, HEALTH, None]
        parts = [
            self.areas[0](area),
            games.taken > 0,
            self.weapon_of(games.counters[:, 3:])[:, None] == weapons,
            wounds >= self.healths,
            (games.height[:, 1:] / 8).tanh(),
            ((z - heights[..., 0].gather(1, area[:, None])) / 16).tanh(),
            games.counters[:, AMMO, None] > 0,
        ]
        return torch.cat(parts, 1)

    def _ground(
        self, games: Games, heights: Tensor, floors: Tensor, area: Tensor, around: Tensor
    ) -> Tensor:
        """For each object: where it is, whether it and the player see each other, and its room."""
        place, clocks = games.objects[..., PLACE], games.objects[..., CLOCKS]
        above, theirs = floors - games.height[:, :1], self.areas[1](self.terrain.sector(place))
        signs = [
            *(sees(games, self.terrain, heights, place, floors + x) for x in (12, _CHEST, 54)),
            (above / 32).tanh(),
            (above / 40).abs().tanh(),
            (above / (place - games.place[:, None]).norm(dim=-1).clamp(min=1)).abs().tanh(),
            clocks[..., 0] == clocks[..., 1],  # it has never moved
        ]
        # Their product can say whether a shot in one place is heard in the other.
        parts = [
            0.3 * theirs,
            0.3 * theirs * self.areas[0](area)[:, None],
            around > 0.7,
            around > 1,
        ]
        return torch.cat([*parts, torch.stack([x.float() for x in signs], -1)], -1)

    def _operate(
        self,
        choices: Choices,
        games: Games,
        action: Tensor,
        heights: Tensor,
        walk: Walk,
        monsters: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """-> the movers' shifts [B, M], and whether the player leaves the level [B]."""
        movers, sectors = self.movers, self.terrain.moving // 2
        presses, face = self.felt_face(games, action, heights)
        used = movers.used(games, face)
        points = (
            games.place[:, None]
            + (ARM * self.senses.shares[:, None]) * direction(games.angle)[:, None]
        )
        causes = [
            used[:, :-1],
            (torch.embedding(movers.by_crossing, walk.lines) * walk.crossed[..., None]).amax(1),
            (self.terrain.sector(points)[..., None] == sectors).any(1) * presses[:, None].float(),
            (walk.footing[..., None] == sectors).any(1).float(),
            (used[:, :-1] > 0.5).float(),
        ]
        logits = torch.stack([1 - used[:, -1], used[:, -1]], 1).clamp(min=1e-20).log()
        exits = choices.among("exits", logits, torch.arange(2.0, device=face.device)[:, None])[0]
        return movers(games, choices, causes, monsters), exits > 0

    def _rise(self, choices: Choices, games: Games, heights: Tensor, walk: Walk) -> Tensor:
        """[B, 1]: to the floor, or some way down towards it."""
        gap = heights[..., 0].gather(1, walk.footing).amax(1, keepdim=True) - games.height[:, :1]
        felt = torch.cat([gap, games.height[:, 1:]], 1)[..., None] / self.senses.spans[:4]
        options = torch.cat([gap[:, None], self.fall_options.maximum(gap[:, None])], 1)
        return choices.among("rise", 2 * self.fall(felt.tanh().flatten(1)), options)[1]

    def _heal(self, choices: Choices, game: Tensor, games: Games) -> Tensor:
        """Each size is there twice: for an item that heals past full health, and one that stops."""
        sizes, health = (
            self.get_buffer("healing_options").view(-1, 2),
            games.counters[:, HEALTH, None, None],
        )
        tops = torch.stack([self.senses.most_counters[HEALTH], self.full_health])
        options = sizes.minimum((tops - health).clamp(min=0)).flatten(1)[..., None]
        return choices.among("healing", self.out["healing"](game), options)[1][:, 0]

    def _show(self, choices: Choices, games: Games, shot: Tensor, changes: Tensor) -> Tensor:
        """The change in ammo, which is whichever counter goes with the weapon."""
        further, ammo = games.counters[:, 3:] + changes, games.counters[:, AMMO, None]
        options = torch.cat(
            [further.minimum(self.senses.most_counters[AMMO]) - ammo, -ammo, shot[:, None]], 1
        )
        return choices.among("shown", 8 * self.shown(self.weapon_of(further)), options[..., None])[
            1
        ][:, 0]


def sees(games: Games, terrain: Terrain, heights: Tensor, places: Tensor, z: Tensor) -> Tensor:
    """Whether nothing lies between the player and points [B, N, 2] at heights `z` [B, N]."""
    eye, origin = games.height[:, :1] + _CHEST, games.place[:, None]
    return terrain.cast(heights, origin, places - origin, eye, eye, z - eye, 0.0)[1] < 0


def level_focus(games: Games, terrain: Terrain, dullness: Tensor, count: int) -> Tensor:
    """Slots [B, count]: what is near, lively and in sight comes first."""
    kind, places = games.objects[..., KIND].long(), games.objects[..., PLACE]
    rank = ((places - games.place[:, None]).norm(dim=-1) + 1) * look_up(dullness, kind)
    rank, slots = rank.where(kind > 0, _FAR**2).topk(
        min(max(_CANDIDATES, count), kind.shape[1]), largest=False
    )
    places, heights = pick(places, slots), terrain.heights(games.movers[..., 0])
    is_seen = sees(games, terrain, heights, places, terrain.floor(heights, places) + _CHEST)
    order = rank.where(is_seen, _HIDDEN * rank).topk(count, largest=False).indices
    return slots.gather(1, order)
