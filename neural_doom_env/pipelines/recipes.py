"""How `transfer` learns each scenario, unless a flag says otherwise. It is the same in both games,
and no score includes a price or a bonus.

The falling rate and the price on bullets were chosen on seeds 100 to 102 of `defend_the_center`.
The bonus for kills was chosen on seed 0: with 200, PPO only runs ahead and dies. A game that pays
only for staying alive also gets `with_health_bonus`, without which this PPO learns nothing.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from neural_doom_env.agents.shaping import BULLET_PRICE
from neural_doom_env.data.paths import Paths
from neural_doom_env.game.maps.scripted import whole_map
from neural_doom_env.kernels.fields import SECTOR
from neural_doom_env.objects import GROUP, ITEM, X, Z
from neural_doom_env.worlds.finding import World, game_of
from neural_doom_env.worlds.mapped.layout import lay_out


class Recipe(NamedTuple):
    steps: int = 120_000
    bullet_price: float = BULLET_PRICE
    rate_falls: bool = True
    learner: Literal["ppo", "distilled"] = "ppo"
    kill_bonus: float = 0.0
    way_bonus: float = 0.0  # for each map unit by which the way to the one item gets shorter


_PLAIN: dict[str, Any] = {"bullet_price": 0, "rate_falls": False}
RECIPES = {
    "basic": Recipe(50_000, **_PLAIN),
    "defend_the_line": Recipe(80_000, **_PLAIN),
    "health_gathering": Recipe(80_000, **_PLAIN),
    "take_cover": Recipe(300_000, **_PLAIN),
    "deadly_corridor": Recipe(200_000, kill_bonus=1000),
    "my_way_home": Recipe(200_000, way_bonus=1 / 300),
    "health_gathering_supreme": Recipe(200_000),
    "predict_position": Recipe(80_000, learner="distilled"),  # one frame shows no speed
    "deathmatch": Recipe(80_000, learner="distilled"),  # plain PPO learns nothing, in either game
    "random_rooms": Recipe(300_000, bullet_price=0),
}


def recipe_of(world: World) -> Recipe:
    return RECIPES.get(world[1].scenario.name, Recipe())


def way_to_the_item(world: World) -> Callable[[dict[str, Any]], float]:
    """How long it is, from a game's `info` with details. The item must never move."""
    scenario, wad, arena = game_of(world)
    paths = Paths(layout := lay_out(whole_map(scenario, arena, wad)[1]))
    heights, lengths = layout.sectors[:, : SECTOR.rest_floor].astype(float), list[np.ndarray]()

    def length(info: dict[str, Any]) -> float:
        if not lengths:
            item = info["objects"][info["objects"][:, GROUP] == ITEM][0, X:Z]
            lengths.append(paths.lengths_from(item, heights))
        return float(lengths[0][paths.cell(info["pose"][:2])])

    return length
