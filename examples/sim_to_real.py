"""Three cures for a wrong dream: vary it, avoid where it is unsure, and mix in real play.

Usage: python sim_to_real.py [STEPS [plain|temperatures|wary|real]]
"""

import sys

import numpy as np
from stable_baselines3.common.vec_env import VecEnvWrapper

from neural_doom_env import compare
from neural_doom_env.agents import falling_rate, make_ppo, make_vec_env, with_bullet_price

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 120_000
GAMES, MOST_SURPRISE, PENALTY = 32, 3.0, 0.1


class Wary(VecEnvWrapper):
    """Charges for each step that is unlike the world's training data."""

    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        states, rewards, ended, infos = self.venv.step_wait()
        unsure = np.array([info["surprise"] > MOST_SURPRISE for info in infos])
        return states, rewards - PENALTY * unsure, ended, infos


def games(**arguments):
    return make_vec_env("NeuralDoom-v0", GAMES, seed=0, obs_type="state", **arguments)


RECIPES = {
    "plain": games,
    "temperatures": lambda: games(event_temperature=np.linspace(0.8, 1.2, GAMES)),
    "wary": lambda: Wary(games(details=True)),
    "real": lambda: games(real_envs=4),
}
for name in sys.argv[2:] or RECIPES:
    venv = RECIPES[name]()
    model = make_ppo(with_bullet_price(venv), seed=0, learning_rate=falling_rate).learn(steps)
    venv.close()
    result = compare(model, episodes=min(steps, 50), seed=1)
    print(f"{name}: {result.dream} in the dream. Return in real Doom: {result.real}")
