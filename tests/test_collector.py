"""The collector's habits, which put into a recording what a good agent never does."""

import gymnasium as gym
import pytest

from neural_doom_env.agents.collector import Habits


@pytest.mark.parametrize("name", ["defend_the_line", "freedoom_e1m1"])
def test_after_learning_some_episodes_hold_fire_and_keep_the_other_buttons(name, keep):
    game = keep(gym.make("RealDoom-v0", scenario=name, obs_type="screen"))
    scenario, pressed = game.unwrapped.scenario, []
    watched = gym.wrappers.TransformAction(game, lambda a: pressed.append(a) or a, None)
    env = Habits(watched, scenario, seed=(0,))
    wanted = max(scenario.actions, key=lambda buttons: ("ATTACK" in buttons, len(buttons)))

    def peaceful_episodes():
        env.randomness = (0.0,)
        pressed.clear()
        for seed in range(60):
            env.reset(seed=seed)
            env.step(scenario.action(*wanted))
        return [scenario.actions[a] for a in pressed if "ATTACK" not in scenario.actions[a]]

    assert not peaceful_episodes()
    env.stop_learning()
    peaceful = peaceful_episodes()
    assert 6 <= len(peaceful) <= 18
    assert set(peaceful) == {tuple(button for button in wanted if button != "ATTACK")}
