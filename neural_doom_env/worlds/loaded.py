"""One game in the base, loaded: what its simulators are made from."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from neural_doom_env.errors import UserError
from neural_doom_env.game.maps.records import Map
from neural_doom_env.worlds.context import History
from neural_doom_env.worlds.finding import OnBase
from neural_doom_env.worlds.loading import load_artist
from neural_doom_env.worlds.mapped.devices import Simulate
from neural_doom_env.worlds.mapped.moments import load_moments
from neural_doom_env.worlds.mapped.onlooker import Onlooker
from neural_doom_env.worlds.mapped.scripts.script import Script
from neural_doom_env.worlds.mapped.simulator import MapSimulator, Setting
from neural_doom_env.worlds.mapped.step import Base


class Loaded(NamedTuple):
    found: OnBase
    base: Base
    script: Script | None
    setting: Setting
    most_steps: int | None
    read: Callable[[int], tuple[str, Map]]

    def simulator_maker(self, screen: dict[str, Any] | None, details: bool, start: str) -> Simulate:
        """Without a `screen`, they draw nothing."""
        moments = load_moments(self.found.folder) if start == "recorded" else None
        if start == "recorded" and (not moments or self.setting.maps[1:]):
            raise UserError(
                f"{self.found.scenario.name} has no recorded starts. A world of one map has them, "
                "once `neural-doom train` has made it"
            )
        artist = None if screen is None else load_artist(self.found, **screen)

        def simulate(games: int, maps: Sequence[Any]) -> MapSimulator:
            setting, parts = self.setting._replace(maps=maps), (artist, self.script, moments)
            return MapSimulator(
                self.base, setting, self.read, games, self.most_steps, details, *parts
            )

        return simulate

    def completed(self, history: History, place: int) -> History:
        """With poses and objects. Those that it lacks are read off its last frame."""
        if history.objects is not None:
            return history
        simulator = self.simulator_maker({}, False, "episode")(1, self.setting.maps)
        return Onlooker(simulator, place, load_moments(self.found.folder)).completed(history)
