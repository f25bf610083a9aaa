"""Train the dynamics on single recorded steps."""

import numpy as np
import torch
from accelerate.utils import recursively_apply
from torch import Tensor

from neural_doom_env.data.steps import Steps
from neural_doom_env.model.state.choices import Recorded
from neural_doom_env.model.state.dynamics import STRIPS
from neural_doom_env.model.state.focus import OBJECTS_OWN, narrow, narrow_events
from neural_doom_env.model.state.games import ARRIVALS, ENDS, KIND
from neural_doom_env.model.state.rules import Rules
from neural_doom_env.scenario import AMMO, HEALTH
from neural_doom_env.training.loop import Stage

_CROWDS = 4  # a batch is of steps with about as many objects, so that few of its slots are empty
_USUAL_SLOTS, _LEAST_SHARE = 8, 0.25  # with more objects it has fewer steps, and takes as long
_SITUATIONS = 20_000
_WEIGHTS = {
    "facing": 0.3,
    "move": 0.3,
    "shifts": 2.0,
}  # mostly luck, which would drown the rarer choices


Truths = dict[str, tuple[Tensor, Tensor]]


def truths(steps: Steps, bounds: Tensor) -> Truths:
    """For each of the dynamics' choices: what happened [..., D], and where that is known [...]."""
    events, drawn, always = steps.events, steps.drawn, torch.ones_like(steps.drawn)
    listed = (steps.games.objects[..., KIND] > 0) & drawn[:, None]
    stays, unharmed = listed & (events.fate != ENDS), events.harm == 0
    numbers = {
        "turn": (events.turn, drawn),
        "walks": ((events.stride != 0).any(1).float(), drawn & unharmed),
        "ammo": (events.ammo, always),
        "harm": (events.harm, always),
        "last_tics": (events.last_tics, always),
        "fate": (events.fate, listed),
        "kills": (events.kills, always),
        "healing": (events.healing, unharmed),
        "launch": (events.launch, stays),
        "reach": (events.reach, events.launch > 0),
    }
    numbers |= {f"extra_{number}": (x, always) for number, x in enumerate(events.extras.T)}
    vectors = {
        "stride": (events.stride, drawn & unharmed),
        "pushed": (events.stride, drawn & ~unharmed),
        "facing": (events.facing, stays),
        "move": (events.move, stays),
    }
    if events.rise.shape[1]:
        numbers, vectors = _of_a_level(steps, numbers, vectors)
    cells = (
        ((events.arrival_place - bounds[0]) / bounds[1] * STRIPS**2).floor().clamp(0, STRIPS**2 - 1)
    )
    strips = torch.cat([cells // STRIPS, cells % STRIPS], -1)
    for number in range(ARRIVALS):
        numbers[f"arrival_{number}"] = (events.arrival[:, number], drawn)
        drawn = events.arrival[:, number] > 0
        for name, strip in zip(("x", "y", "fine_x", "fine_y"), strips[:, number].T, strict=True):
            numbers[f"{name}_{number}"] = (strip, drawn)
        vectors[f"facing_{number}"] = (events.arrival_facing[:, number], drawn)
    return vectors | {name: (x[..., None], known) for name, (x, known) in numbers.items()}


def _of_a_level(steps: Steps, numbers: Truths, vectors: Truths) -> tuple[Truths, Truths]:
    """Its ammo also changes with the weapon. A shot is a loss that another counter has too."""
    events, drawn, counters = steps.events, steps.drawn, steps.games.counters
    before, changes = counters[:, 3:], events.extras[:, :-1]
    is_shot = ((before == counters[:, AMMO, None]) & (changes == events.ammo[:, None])).any(1)
    survives, always = counters[:, HEALTH] + events.harm > 0, torch.ones_like(drawn)
    numbers = numbers | {
        "ammo": (events.ammo.clamp(max=0) * is_shot, always),
        "shown": (events.ammo, drawn),
        "exits": ((~drawn & survives).float(), always),
        "shifts": (events.shifts, drawn[:, None].expand_as(events.shifts)),
    }
    # The engine resets the player at the exit.
    numbers |= {name: (x[0], drawn) for name, x in numbers.items() if name.startswith("extra")}
    return numbers, vectors | {"stride": (events.stride, drawn), "rise": (events.rise, drawn)}


class DynamicsStage(Stage):
    name = "dynamics"

    def __init__(self, model: Rules, train: Steps, validation: Steps) -> None:
        """The steps are `focused`."""
        super().__init__()
        self.model = model
        self.steps = {False: train, True: validation}
        self.crowds = {held_out: _crowds(steps) for held_out, steps in self.steps.items()}

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> Steps:
        crowd, share = self.crowds[validation][rng.integers(len(self.crowds[validation]))]
        rows = torch.from_numpy(rng.choice(crowd, max(round(size * share), 1)))
        games, _, events, *_ = steps = recursively_apply(lambda x: x[rows], self.steps[validation])
        used = int(_slots_used(steps).max())
        return steps._replace(
            games=games._replace(objects=games.objects[:, :used]),
            events=events._replace(
                **{name: getattr(events, name)[:, :used] for name in OBJECTS_OWN}
            ),
        )

    def forward(self, steps: Steps) -> dict[str, Tensor]:
        choices = Recorded(truths(steps, self.model.senses.bounds))
        with torch.autocast(steps.actions.device.type, enabled=False):  # places need all their bits
            self.model(steps.games, steps.actions, choices)
        weighted = [_WEIGHTS.get(name, 1) * loss for name, loss in choices.losses.items()]
        return {"loss": torch.stack(weighted).sum()} | {
            name: x.detach() for name, x in choices.losses.items()
        }

    @torch.no_grad()
    def situations(self) -> Tensor:
        """The game's vector [N, W] in evenly spread steps of training."""
        steps, vectors = self.steps[False], []
        for rows in torch.arange(
            0, len(steps.actions), len(steps.actions) // _SITUATIONS + 1
        ).split(512):
            some = recursively_apply(lambda x, rows=rows: x[rows].to(self.model.device), steps)
            choices = Recorded(truths(some, self.model.senses.bounds))
            self.model.eval()(some.games, some.actions, choices)
            vectors.append(choices.game)
        return torch.cat(vectors)


def focused(steps: Steps, slots: Tensor) -> Steps:
    return steps._replace(
        games=narrow(steps.games, slots), events=narrow_events(steps.events, slots)
    )


def _crowds(steps: Steps) -> list[tuple[np.ndarray, float]]:
    """Equally many rows in each, and the share of a batch's size that it gets."""
    used, rows = (x.numpy() for x in _slots_used(steps).sort(stable=True))
    parts = np.array_split(np.arange(len(rows)), min(_CROWDS, len(rows)))
    return [(rows[x], float(np.clip(_USUAL_SLOTS / used[x[-1]], _LEAST_SHARE, 1))) for x in parts]


def _slots_used(steps: Steps) -> Tensor:
    present = steps.games.objects[..., KIND] > 0
    return (present * torch.arange(present.shape[1])).amax(1) + 1
