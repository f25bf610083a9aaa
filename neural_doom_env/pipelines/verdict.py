"""Play a world and its twin until it is clear whether the world is fit to train in."""

import copy
import dataclasses
import itertools
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from neural_doom_env.agents.guests import Guest, from_file
from neural_doom_env.agents.shaping import BULLET_PRICE
from neural_doom_env.data.episode import Episode
from neural_doom_env.data.recorder import Recorder
from neural_doom_env.envs.real import RealDoomEnv
from neural_doom_env.evaluation.episode_stream import EpisodeStream
from neural_doom_env.evaluation.players import Player, clumsy, random_scripts, scripted_players
from neural_doom_env.evaluation.seeker import seeker
from neural_doom_env.evaluation.verdict import BLIND, Check, Played, Verdict, reach_verdict
from neural_doom_env.evaluation.visibility import measure_contrast
from neural_doom_env.ids import IDS
from neural_doom_env.manifest import AGENT_FILE, BEST_FILE
from neural_doom_env.pipelines import games
from neural_doom_env.pipelines.players import SEEING, scoring_seed, train_policy, training_seed
from neural_doom_env.support.progress import progress
from neural_doom_env.training.mapped.scripts.films import measure_films
from neural_doom_env.worlds.finding import OnBase, World, arguments_of

_STATES = {"obs_type": "state"}
_PICTURES = "pictures"

_LEARNING_GAMES, _REAL_GAMES = 32, 8
_CHEAPER = 4  # with no pictures, the world learns and plays this many times as much
_DREAM_GAMES = {False: 32, True: 128}  # by whether it has none
_FILMED_EPISODES, _FILMED_STEPS, _STEPS_A_FILM = 12, 160, 600
_CLUMSINESS = 0.2  # of the player who is filmed, so that it does not look at one thing only


@dataclasses.dataclass(frozen=True)
class Trial:
    verdict: Verdict
    blind: Played
    seeing: Played
    agents: dict[str, str]  # each player that `improve` can start from, as its --agent
    seconds: float


def try_world(world: World, settings: Any) -> Trial:
    """`settings` are `evaluate`'s. After a first round, the one who has had least time plays on."""
    began = time.monotonic()
    deadline, manifest = began + 60 * settings.minutes, world[1]
    scripts = scripted_players(manifest.scenario)
    scripts |= random_scripts(manifest.scenario, settings.scripts, settings.seed)
    files = _policies(world, settings)
    guests = {name: from_file(path, world, settings.device) for name, path in files.items()}
    if manifest.dynamics and not manifest.scenario.is_level:  # where it would not find its way
        guests["scripted seeker"] = Guest(seeker(manifest.scenario), _STATES, 0)
    torch.manual_seed(settings.seed)  # a policy samples from this generator
    with ExitStack() as stack, progress("Verdict, seconds", round(60 * settings.minutes)) as report:
        matches = {
            name: _Match(world, {name: guest.player}, guest.view, settings, stack)
            for name, guest in guests.items()
        }
        blind = _Match(world, scripts, None, settings, stack)
        filmed = next(name for name, guest in guests.items() if guest.view == SEEING)
        films = (
            _BaseFilms(manifest, settings.seed)
            if isinstance(manifest, OnBase)
            else _Films(world, from_file(files[filmed], world, settings.device), settings)
        )
        parts: dict[str, Any] = {_PICTURES: films, BLIND: blind, **matches}
        spent = dict.fromkeys(parts, 0.0)

        def play(name: str, wanted: dict[str, int], deadline: float) -> None:
            start = time.monotonic()
            for _ in parts[name].play(wanted):
                report(round((now := time.monotonic()) - began), name)
                if now > deadline:
                    break
            spent[name] += time.monotonic() - start

        for name, part in parts.items():
            play(name, dict.fromkeys(part.counts, settings.episodes), np.inf)
        while True:
            seeing = {name: match.played()[name] for name, match in matches.items()}
            verdict = reach_verdict(blind.played(), seeing, films.contrast)
            wanted = _wanted(verdict, parts)
            if not wanted or time.monotonic() > deadline:
                break
            name = min(wanted, key=spent.__getitem__)
            play(name, wanted[name], deadline)
    agents = {
        name: "shipped" if path.name == AGENT_FILE else str(path)
        for name, path in files.items()
        if guests[name].view == SEEING and guests[name].stack == 1
    }
    return Trial(verdict, blind.played(), seeing, agents, time.monotonic() - began)


def _wanted(verdict: Verdict, parts: dict[str, Any]) -> dict[str, dict[str, int]]:
    """By part and then by player: twice as many episodes as each open check has had."""

    def part_of(check: Check) -> str:
        return {"pictures": _PICTURES, "blind": BLIND}.get(check.group, check.subject)

    checks = verdict.open_checks
    if verdict.fit is None and not checks:  # the players may yet turn out to differ
        checks = [check for check in verdict.checks if check.group != "pictures"]
    wanted = defaultdict[str, dict[str, int]](dict)
    for check in checks:
        counts = parts[part_of(check)].counts
        names = [check.subject] if check.subject in counts else counts
        wanted[part_of(check)] |= dict.fromkeys(names, 2 * min(counts[x] for x in names))
    return wanted


def _policies(world: World, settings: Any) -> dict[str, Path]:
    """The world's own agents, and some that learn in it now, to find its holes.

    States are the quicker to learn from. But one player must act on the frames.
    """
    folder, manifest = world
    own = {"shipped agent": folder / AGENT_FILE, "best agent": folder / BEST_FILE}
    paths = {name: path for name, path in own.items() if path.exists()}
    sees = any(from_file(path, world, "cpu").view == SEEING for path in paths.values())
    learners = {"states": (_STATES, _CHEAPER)} if manifest.dynamics else {}
    learners |= {} if learners and sees else {"frames": (SEEING, 1)}
    for name, (view, times) in learners.items():
        out, seed = settings.out / f"learner-on-{name}", training_seed(settings.seed)
        arguments = view | arguments_of(world) | {"device": settings.device}
        learning = _LEARNING_GAMES, times * settings.learn_steps, seed, out, settings.device
        train_policy("neural", arguments, *learning, bullet_price=BULLET_PRICE, rate_falls=True)
        paths[f"learner on {name}"] = out / "policy.safetensors"
    return paths


class _Match:
    """Some players in both games. Without a `view` they are blind, and get the cheapest."""

    def __init__(
        self,
        world: World,
        players: dict[str, Player],
        view: dict[str, Any] | None,
        settings: Any,
        stack: ExitStack,
    ) -> None:
        unseen = _STATES if world[1].dynamics else {"obs_type": "latent"}
        views = {"neural": (view or unseen) | {"device": settings.device}, "real": view or SEEING}
        is_cheap = (view or unseen) == _STATES
        sizes = {"neural": _DREAM_GAMES[is_cheap], "real": _REAL_GAMES}
        self._times = {"neural": _CHEAPER if is_cheap else 1, "real": 1}
        self._streams = {}
        for game, name in IDS.items():
            arguments = views[game] | {"max_episode_steps": games.MOST_STEPS}
            envs = gym.make_vec(name, sizes[game], **arguments_of(world), **arguments)
            stack.enter_context(closing(envs))
            own = {name: copy.copy(player) for name, player in players.items()}  # some remember
            self._streams[game] = EpisodeStream(envs, own, scoring_seed(settings.seed))
        self.counts = self._streams["real"].counts

    def played(self) -> Played:
        return {
            name: {game: stream.episodes(name) for game, stream in self._streams.items()}
            for name in self.counts
        }

    def play(self, wanted: dict[str, int]) -> Iterator[None]:
        """Step whichever game is behind, until each player has its `wanted` episodes."""
        while True:
            shares = {
                game: {x: stream.counts[x] / (n * self._times[game]) for x, n in wanted.items()}
                for game, stream in self._streams.items()
            }
            game = min(shares, key=lambda game: sum(min(x, 1) for x in shares[game].values()))
            if not (short := [name for name, share in shares[game].items() if share < 1]):
                return
            self._streams[game].step(short)
            yield


class _BaseFilms:
    """As `_Films`, with the players that a script is learned from."""

    def __init__(self, world: OnBase, seed: int) -> None:
        self._world, self._seed = world, scoring_seed(seed)
        self.counts, self.contrast = {_PICTURES: 0}, defaultdict[str, list[float]](list)

    def play(self, wanted: dict[str, int]) -> Iterator[None]:
        while self.counts[_PICTURES] < wanted[_PICTURES]:
            seed = self._seed + self.counts[_PICTURES]
            measure_films(self.contrast, self._world, _STEPS_A_FILM, seed)
            self.counts[_PICTURES] += _FILMED_EPISODES
            yield


class _Films:
    """Real play with the engine's labels, and how well the world draws it."""

    def __init__(self, world: World, guest: Guest, settings: Any) -> None:
        self._folder, self._guest, self._seed = world[0], guest, settings.seed
        self._world = games.subject_of(world, settings.device, "float32")
        self.counts, self.contrast = {_PICTURES: 0}, defaultdict[str, list[float]](list)

    def play(self, wanted: dict[str, int]) -> Iterator[None]:
        while True:
            seed = scoring_seed(self._seed) + self.counts[_PICTURES]
            with tempfile.TemporaryDirectory() as scratch:
                episodes = self._record(Path(scratch), seed)
                for name, samples in measure_contrast(self._world, episodes, seed).items():
                    self.contrast[name] += samples
            self.counts[_PICTURES] += _FILMED_EPISODES
            yield
            if self.counts[_PICTURES] >= wanted[_PICTURES]:
                return

    def _record(self, folder: Path, seed: int) -> list[Episode]:
        paths = (folder / f"{number:02}" for number in itertools.count())
        most = min(_FILMED_STEPS, games.MOST_STEPS)
        real = RealDoomEnv(checkpoint=self._folder, labels=True, max_episode_steps=most, **SEEING)
        player, total = clumsy(self._guest.player, real.scenario, _CLUMSINESS, seed), 0
        with Recorder(real, lambda: next(paths)) as env:
            for number in range(_FILMED_EPISODES):
                seen, steps, over = env.reset(seed=seed + number)[0], 0, total >= _STEPS_A_FILM
                while not over:
                    seen, _, *endings, _ = env.step(player(seen[None], np.array([steps]))[0])
                    steps, total, over = steps + 1, total + 1, any(endings)
        return [Episode(path) for path in sorted(folder.iterdir())]
