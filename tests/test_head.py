"""The reward head: its odds, its memory, and its sense of direction."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from neural_doom_env.checkpoint import load_world
from neural_doom_env.errors import UserError
from neural_doom_env.model.legacy.aim import Sighting
from neural_doom_env.model.legacy.arrivals import Arrivals
from neural_doom_env.model.legacy.bearings import FULL_TURN
from neural_doom_env.model.legacy.boxes import MOST_ARRIVALS
from neural_doom_env.model.legacy.conditioning import Context
from neural_doom_env.model.legacy.last_seen import BINS, LastSeen
from neural_doom_env.model.legacy.recurrence import Recurrence
from neural_doom_env.model.legacy.ring import Ring
from neural_doom_env.pipelines.train import TrainSettings, train


def random_steps(world, count):
    torch.manual_seed(0)
    config = world.reward_head.config
    return Context(
        torch.randn(count, 2, *config["latent_shape"]),
        torch.randint(4, (count, 3)),
        torch.randint(50, (count, 3)),
        torch.randint(FULL_TURN, (count,)),
        torch.randint(3, (count, 3, 1)) * torch.tensor([1, 70, 5, 9, 0, 0, 0]),
        torch.zeros(count, 0),
    )


def test_the_head_samples_at_its_own_odds(debug_world):
    world, count = load_world(checkpoint=debug_world), 2000
    head = world.reward_head
    context = Context(*(x.expand(count, *x.shape[1:]) for x in random_steps(world, 1)))
    belief = head.perceive(world.starts["episode"].memory[:1].expand(count, -1), context)
    uniform = ((torch.arange(count) + 0.5) / count)[:, None].expand(count, head.random_numbers)
    changes = head.sample(belief, uniform, temperature=1)[0]
    odds = head.change_logits(belief, changes, 0)[0].softmax(0)
    shares = head.classes(changes)[:, 0].bincount(minlength=len(odds)) / count
    torch.testing.assert_close(shares, odds, atol=1 / count, rtol=0)


@given(lengths=st.lists(st.integers(1, 5), min_size=1, max_size=3))
def test_stepping_remembers_what_training_does(debug_world, lengths):
    world = load_world(checkpoint=debug_world)
    head, context = world.reward_head, random_steps(world, sum(lengths))
    changes = torch.randint(-2, 2, (sum(lengths), 3))
    wanted = head.memories(context, changes, lengths)
    for rows in torch.arange(sum(lengths)).split(lengths):
        memory = torch.zeros_like(wanted[:1])
        for row in rows[:, None]:
            torch.testing.assert_close(memory, wanted[row])
            belief = head.perceive(memory, Context(*(x[row] for x in context)))
            memory = head.remember(belief, changes[row])


def test_an_unrolled_memory_has_the_gradient_of_its_steps():
    torch.manual_seed(0)
    cell, x = Recurrence(3, 2), torch.randn(6, 3, requires_grad=True)
    first, states = torch.arange(6) % 4 == 0, [torch.zeros(1, 2)]
    for row, begins in zip(x[:, None], first, strict=True):
        states.append(cell.step(row, states[-1] * ~begins))
    results = (torch.cat(states[1:]), cell.unroll(x, first))
    torch.testing.assert_close(*(torch.autograd.grad(r.square().sum(), x) for r in results))


def test_arrivals_are_sampled_at_the_odds_that_the_loss_scores():
    torch.manual_seed(0)
    model, count = Arrivals(slots=5, classes=3, width=4).requires_grad_(False), 20_000
    model.stop.zero_().add_(1.5)
    model.crowding.zero_()
    features = torch.randn(1, 5, 4).expand(count, -1, -1)
    drawn = model.sample(features, torch.rand(count, 2 * MOST_ARRIVALS), 1.0)
    assert set((drawn > 0).sum(1).tolist()) == set(range(MOST_ARRIVALS + 1))
    for arrivals in torch.tensor([[0, 0, 0, 0, 0], [0, 0, 0, 0, 2], [0, 1, 0, 0, 0]]):
        share = (drawn == arrivals).all(1).float().mean()
        assert share.item() == pytest.approx(
            (-model.loss(features[:1], arrivals[None])).exp().item(), rel=0.15
        )


def test_a_sure_arrival_at_an_unsure_place_is_seldom_drawn_twice():
    torch.manual_seed(0)
    model, count = Arrivals(slots=8, classes=2, width=1).requires_grad_(False), 1000
    model.place.weight.copy_(torch.tensor([[20.0], [0.0]]))
    features = torch.tensor([0, 0, 1.0, 1, 0, 0, 0, 0]).view(1, -1, 1).expand(count, -1, -1)
    drawn = (model.sample(features, torch.rand(count, 2 * MOST_ARRIVALS), 1.0) > 0).sum(1)
    assert drawn.min() == 1 and drawn.float().mean() < 1.1


@given(bearing=st.integers(-7000, 7000), heading=st.integers(0, FULL_TURN - 1))
def test_a_sight_stays_on_the_map_until_its_place_is_seen_empty(bearing, heading):
    model = LastSeen(kinds=1, width=1)

    def look(state, heading, kind):
        seen = ([heading], [[kind]], [[bearing]], [[3.0]])
        return model.step(Sighting(*map(torch.tensor, seen)), state)

    state = look(look(torch.zeros(1, BINS, 3), heading, 1), heading + FULL_TURN // 2, 0)
    place = (heading + bearing) * BINS / FULL_TURN
    assert state[0, round(place) % BINS, 0] >= 0.49 and state[..., 0].sum() < 1.01
    assert not look(state, heading, 0)[..., 0].any()


@given(bearing=st.integers(-FULL_TURN, FULL_TURN))
def test_the_ring_finds_a_sight_in_its_own_direction_only(bearing):
    ring = Ring(sectors=32, width=1).requires_grad_(False)
    ring.place.zero_()
    sights = ring.spread(torch.ones(1, 1, 1), torch.tensor([[bearing]]))
    turns = torch.tensor([[0, FULL_TURN, -FULL_TURN, FULL_TURN // 16, FULL_TURN // 2]])
    found = ring.read(sights, bearing + turns).flatten()
    assert (found[:3] >= 0.5).all() and (found[3:] == 0).all()


@pytest.mark.parametrize("blind", [False, True])
def test_only_a_blind_head_ignores_the_picture(recording, debug_world, tmp_path, blind):
    keep = ("denoiser", "tracker", "student")
    earlier = {"base_world": str(debug_world), "keep": keep, "warm_start": True}
    train(TrainSettings((recording,), tmp_path, "debug", device="cpu", blind_head=blind, **earlier))
    world = load_world(checkpoint=tmp_path / "world")
    context, memory = random_steps(world, 2), world.starts["episode"].memory[:2]
    other_picture = context._replace(latents=-context.latents)
    no_objects = context._replace(objects=0 * context.objects)
    usual, *others = (
        world.reward_head.perceive(memory, x).summary for x in (context, other_picture, no_objects)
    )
    assert [torch.equal(usual, other) for other in others] == [blind, False]

    command = world.manifest.provenance.commands[-1]
    assert ("--blind-head" in command) == blind
    assert "--head-steps" in command and "--denoiser-steps" not in command


@pytest.mark.parametrize(
    "flags", [{"preset": "gamengen"}, {"base_world": "basic", "keep": ("reward_head",)}]
)
def test_a_blind_head_is_refused_where_it_cannot_be_trained(flags):
    with pytest.raises(UserError, match="--blind-head"):
        TrainSettings(blind_head=True, **flags)
