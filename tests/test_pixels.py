"""A pixels world of Doom: what it reads, what it remembers, and the ones that ship."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from neural_doom_env import compare
from neural_doom_env import load_world as load_codec
from neural_doom_env.checkpoint import load_world
from neural_doom_env.cli.main import main
from neural_doom_env.data.episode import write_episode
from neural_doom_env.data.objects import object_masks
from neural_doom_env.data.recording import Recording, create_recording
from neural_doom_env.errors import UserError
from neural_doom_env.evaluation.pixel_subject import PixelSubject
from neural_doom_env.manifest import UNFIT, find_world
from neural_doom_env.pipelines.train import TrainSettings, train
from neural_doom_env.training.pixels.rarity import Rarity
from neural_doom_env.training.pixels.starts import typical
from neural_doom_env.worlds.choices import Sampled

ARENA, WALKER = UNFIT / "defend_the_center-pixels", UNFIT / "health_gathering-pixels"


def test_a_recording_with_no_telemetry_gives_the_very_same_world(recording, debug_world, tmp_path):
    whole, bare = Recording([recording]), tmp_path / "bare"
    create_recording(bare, whole.scenario, whole.wads, "by hand")
    for x in whole.episodes:
        arrays = {name: x.array(name) for name in ("actions", "rewards", "tics", "variables")}
        arrays["variables"][:, 3:] = np.nan  # the poses, among others
        write_episode(bare / "episodes" / x.path.name, x.header, x.frames(), **arrays)
    made = train(TrainSettings((bare,), tmp_path / "out", "debug", device="cpu"))
    assert made["world_hash"] == find_world(None, debug_world)[1].world_hash


def test_rarity_finds_the_far_monsters_that_the_engine_labels(recording):
    episodes = Recording([recording]).episodes
    rarity = Rarity(120, 160, (torch.tensor(x.frames()) for x in episodes[1:]))
    weights, masks = rarity(torch.tensor(episodes[0].frames())).numpy(), object_masks(episodes[0])
    far = masks & (masks.sum((1, 2), keepdims=True) < 150)
    assert weights[far].mean() > 8 * weights[~masks].mean()


def test_stepping_remembers_what_a_replay_does(recording, debug_world):
    world = load_world(debug_world)
    real = PixelSubject(world).replay(Recording([recording]).episodes[0])
    before = real.at(slice(-1)).acting(torch.from_numpy(real.actions[:-1]))
    memory = world.reward_head.decide(before, Sampled(torch.rand(len(before.age), 5), 1.0))[1]
    assert memory.std(0).min() > 0
    torch.testing.assert_close(memory, real.states.memory[1:])


def test_a_kill_goes_by_sight_alone(recording, debug_world):
    class Watching(Sampled):
        def among(self, name, logits, options):
            seen[name].append(logits)
            return torch.zeros(len(logits)).long(), options[:1].expand(len(logits), -1)

    world = load_world(debug_world)
    states = PixelSubject(world).replay(Recording([recording]).episodes[0]).at(slice(9, 12))
    seen = {name: [] for name in ("ammo", "kills", "health", "last_tics", "reward")}
    for past in (states, states._replace(memory=-states.memory, events=states.events + 1)):
        world.reward_head.decide(past, Watching(None, 1.0))
    assert torch.equal(*seen["kills"]) and not torch.equal(*seen["health"])


def test_kind_picks_a_shipped_world_in_both_games_and_on_the_command_line(make, env_id, capsys):
    env = make(env_id, scenario="basic", kind="pixels", obs_type="latent")
    assert env.reset(seed=0)[0].shape == find_world(None, "basic-pixels")[1].latent_shape
    for arguments, message in (
        ({"scenario": "take_cover", "kind": "pixels"}, "'basic', not"),
        ({"kind": "pixels"}, "not fit to train in.*unfit.defend_the_center-pixels as"),
        ({"checkpoint": "health_gathering-pixels"}, "not fit to train in"),
        ({"checkpoint": "basic", "kind": "pixels"}, "is a mapped world"),
        ({"kind": "screen"}, "kind must be one of"),
    ):
        with pytest.raises(UserError, match=message):
            make(env_id, **arguments)
    assert main(["info", "--scenario", "basic", "--kind", "pixels"]) == 0
    assert "--kind pixels" in capsys.readouterr().out


def test_the_shipped_walker_lives_on_medkits_that_it_sees(monkeypatch):
    monkeypatch.setattr("neural_doom_env.pipelines.games.MOST_STEPS", 200)
    seeing, blind = (
        compare(agent, checkpoint=WALKER, episodes=4).scores["neural"].length
        for agent in ("shipped", lambda seen: np.ones(len(seen["screen"]), int))
    )
    assert seeing.mean > 180 and blind.mean < 130


def test_the_shipped_arena_pays_a_player_who_aims_and_not_a_blind_one():
    kills = [
        compare(agent, checkpoint=ARENA, episodes=4).scores["neural"].kills_per_100_steps
        for agent in ("shipped", lambda seen: np.ones(len(seen["screen"]), int))
    ]
    assert kills[0] > 4 and kills[0] > 2 * kills[1]


def test_the_shipped_decoder_draws_no_fatter_monsters_than_the_game(recording):
    episodes, world = Recording([recording]).episodes, load_codec(ARENA)
    real = np.concatenate([x.frames()[:30] for x in episodes])  # while they are still far
    drawn = np.asarray(world.decode(world.encode(real)))
    pink = [(x[:, 45:70, :, 0] - 40.0 - x[:, 45:70, :, 1]).clip(0).sum() for x in (drawn, real)]
    assert 0.7 < pink[0] / pink[1] < 1.05


def test_a_base_worlds_decoder_is_tuned_on_request_and_no_latent_changes(
    recording, debug_world, tmp_path
):
    kept = {"base_world": str(debug_world), "keep": ("reward_head", "denoiser", "student")}
    made = train(TrainSettings((recording,), tmp_path, "debug", decoder_steps=2, **kept))
    frames = Recording([recording]).episodes[0].frames(0, 2)
    old, new = load_codec(debug_world), load_codec(made["world"])
    assert np.array_equal(latents := old.encode(frames), new.encode(frames))
    assert not np.array_equal(old.decode(latents), new.decode(latents))


def test_a_kept_student_keeps_the_denoiser_that_reads_for_it(recording, debug_world, tmp_path):
    kept = {"base_world": str(debug_world), "keep": ("student",)}
    made = train(TrainSettings((recording,), tmp_path, "debug", seed=1, **kept))
    old, new = (find_world(None, x)[1].files for x in (debug_world, made["world"]))
    same = {name.removesuffix(".safetensors") for name in old if old[name] == new[name]}
    assert same >= {"denoiser", "student"} and "reward_head" not in same


@given(st.integers(0, 999), st.integers(4, 24))
def test_typical_starts_are_nearer_the_whole_than_chance_is(seed, count):
    points = torch.tensor(np.random.default_rng(seed).uniform(size=(400, 1))).float()
    chosen = typical(points, count)
    assert len(set(chosen.tolist())) == count
    assert abs(points[chosen].mean() - points.mean()) < points.std() / count**0.5 * 0.6


def test_only_a_network_that_the_base_has_can_be_kept(recording, tmp_path):
    base = {"base_world": "defend_the_center", "keep": ("reward_head",)}
    with pytest.raises(UserError, match=r"no reward_head that can be kept: .*dynamics"):
        train(TrainSettings((recording,), tmp_path, **base))


def test_the_shipped_basic_seldom_loses_its_monster(make_vec):
    """The player strafes at random. In the real game, the monster's blue is then always in view."""
    envs, rng = make_vec("NeuralDoom-v0", 64, checkpoint="basic-pixels"), np.random.default_rng(1)
    envs.reset(seed=1)
    actions, seen = np.zeros(64, int), []
    for _ in range(40):
        actions = np.where(rng.random(64) < 0.4, rng.choice([0, 2, 3], 64), actions)
        wall = envs.step(actions)[0]["screen"][:, 48:76].astype(int)
        seen.append((wall[..., 2] - wall[..., :2].max(-1) > 15).sum((1, 2)) >= 3)
    lost = ~np.lib.stride_tricks.sliding_window_view(seen, 8, axis=0).any(-1)
    assert lost.any(0).mean() < 0.08


@pytest.mark.parametrize("world", ["basic-pixels", ARENA])
@pytest.mark.parametrize("keys", [[1], [1, 2, 3], [3, 3, 1, 2, 2, 1], [1, 1, 0, 0, 0]])
def test_a_shipped_gun_fires_in_the_same_steps_as_dooms(make_vec, world, keys):
    shots = []
    for env_id, games in (("RealDoom-v0", 2), ("NeuralDoom-v0", 12)):
        envs = make_vec(env_id, games, checkpoint=world)
        ammo, ended = [envs.reset(seed=1)[0]["gamevariables"][:, 0].copy()], np.zeros(games, bool)
        for step in range(30):
            seen, _, ends, *_ = envs.step(np.full(games, keys[step % len(keys)]))
            ammo.append(seen["gamevariables"][:, 0].copy())
            ended |= ends
        shots.append((np.diff(ammo, axis=0) < 0).T[~ended])
    assert (shots[1] == shots[0][0]).all(1).mean() > 0.7
