"""Real episodes as the states that a base would have had in them, step by step."""

from collections.abc import Iterator, Sequence

import numpy as np

from neural_doom_env.data.telemetry import Telemetry
from neural_doom_env.kernels.fields import COUNTER, OBJECT
from neural_doom_env.training.mapped.episode import Episode
from neural_doom_env.training.mapped.outcomes import Outcomes
from neural_doom_env.training.mapped.replay import Replay, note_shots
from neural_doom_env.training.mapped.scripts.episode import ScriptEpisode
from neural_doom_env.worlds.mapped.scripts.script import Script
from neural_doom_env.worlds.mapped.state import Games
from neural_doom_env.worlds.mapped.step import Base


def kinds_of(base: Base, recorded: Sequence[Telemetry]) -> list[tuple[str, str]]:
    """The base's kinds, each with the category that the recording gives it, if any."""
    categories = dict(kind for x in recorded for kind in x.header.kinds)
    return [(name, categories.get(name, "")) for name in base.vocabulary.kinds[1:]]


class Retelling:
    """All are of one skill. The games are in its `order`, which leaves out any episode that has a
    kind too rare for the base to know. Those that have ended drop out."""

    def __init__(
        self, base: Base, recorded: Sequence[Telemetry], script: Script | None = None
    ) -> None:
        kinds, read = kinds_of(base, recorded), ScriptEpisode if script else Episode
        known = (n for n, x in enumerate(recorded) if set(x.header.kinds) <= set(kinds))
        episodes = {read(recorded[n], kinds): n for n in known}
        if script and script.arrivals.refills[0, COUNTER.bullets :].any():
            note_shots(base, list(episodes))
        self._arriving = script.arrivals.kinds if script else ()
        self.rules = base.rules_at(recorded[0].header.skill)
        self.replay = Replay(list(episodes), self.rules)
        self.order = [episodes[x] for x in self.replay.episodes]
        self._options = {x: base.dynamics.options(x).numpy() for x in base.dynamics.out}
        self._labels = [Outcomes(x, base.rules).labels(self._options) for x in self.replay.episodes]

    def __iter__(self) -> Iterator[tuple[int, Games]]:
        """What a script brings has its home where it was first seen."""
        shape = len(self.order), max(x.kind.shape[1] for x in self.replay.episodes)
        all_homes, all_ids = np.zeros((*shape, 4), np.float32), np.full(shape, -1.0)
        for step, (games, *_) in enumerate(self.replay.examples(self._labels, self._options)):
            own, homes, ids = games.objects, all_homes[: len(games.row)], all_ids[: len(games.row)]
            comes = np.isin(own[..., OBJECT.kind], self._arriving)
            is_new, ids[:] = own[..., OBJECT.id] != ids, own[..., OBJECT.id]
            homes[is_new] = own[is_new][:, [OBJECT.kind, OBJECT.x, OBJECT.y, OBJECT.angle]]
            own[comes, OBJECT.home_kind : OBJECT.lives] = homes[comes]
            yield step, games
