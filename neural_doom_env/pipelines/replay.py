"""Play an old recording's seeds and actions again, to note all that a new one would hold."""

from contextlib import closing
from pathlib import Path

import numpy as np

from neural_doom_env.data.episode import Episode
from neural_doom_env.data.recording import HEADER_FILE, Recording, create_recording
from neural_doom_env.data.take import Take
from neural_doom_env.errors import UserError
from neural_doom_env.game.engine import Engine, read_map, wad_hashes
from neural_doom_env.scenario import Scenario
from neural_doom_env.support.progress import progress
from neural_doom_env.support.runs import claim


def replay(source: Path, out: Path, wad: Path | None) -> None:
    """Episodes keep their numbers, and so their splits. `source` is only read."""
    old = Recording([source])
    if not (source / HEADER_FILE).exists():
        raise UserError(f"{source} holds several recordings: replay each into a folder of its own")
    if not old.scenario.is_doom:
        raise UserError(f"{source} is no recording of Doom, so a replay would add nothing")
    game = (old.scenario, wad, old.arena)
    if wad_hashes(*game) != old.wads:
        raise UserError(f"{source} was recorded with other WADs, so it would not replay")
    with (
        claim(out, "record --replay", {}, {"recording": old.content}),
        closing(Engine(old.scenario, labels=True, wad=wad, arena=old.arena)) as engine,
        closing(Engine(old.scenario, True, False, wad, old.arena, stuck_messages=True)) as older,
        progress("Replaying", len(old.episodes)) as report,
    ):
        create_recording(out, old.scenario, old.wads, old.commands[0], old.arena, read_map(*game))
        for done, episode in enumerate(old.episodes, 1):
            if not (path := out / "episodes" / episode.path.name).exists():
                try:
                    take = _play_again(episode, old.scenario, engine)
                except UserError:
                    take = _play_again(episode, old.scenario, older)
                take.write(path, episode.header.policy, episode.header.ending)
            report(done, "episodes")


def _play_again(episode: Episode, scenario: Scenario, engine: Engine) -> Take:
    header, frames, tics = episode.header, episode.frames(), episode.array("tics")

    def look(frame: int) -> object:
        view, drawn = engine.view(), frame < len(frames)
        if (view is not None) != drawn or (view and not np.array_equal(view.frame, frames[frame])):
            raise UserError(
                f"{episode.path} plays differently at frame {frame}: "
                "replay it with the ViZDoom that recorded it"
            )
        return view

    engine.start(header.seed)
    take = Take(scenario, engine, header.seed, look(0))
    for step, action in enumerate(episode.array("actions").tolist(), 1):
        cut_short = step == header.steps and header.ending == "timeout"
        reward = engine.act(action, int(tics[-1]) if cut_short else None)
        take.add(action, reward, look(step))
    return take
