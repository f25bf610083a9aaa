"""Three cures for a wrong dream: vary it, avoid where it is unsure, and mix in real play.

Usage: python sim_to_real.py [STEPS [SEED]]
"""

import sys

import numpy as np
from stable_baselines3.common.vec_env import VecEnvWrapper

from neural_doom_env import compare
from neural_doom_env.agents import falling_rate, make_ppo, make_vec_env, with_bullet_price

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 120_000
SEED = int(sys.argv[2]) if len(sys.argv) > 2 else 0
GAMES, MOST_SURPRISE, PENALTY = 32, 2.5, 0.1


class Wary(VecEnvWrapper):
    """Charges for each step that is unlike the world's training data."""

    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        states, rewards, ended, infos = self.venv.step_wait()
        unsure = np.array([info["surprise"] > MOST_SURPRISE for info in infos])
        return states, rewards - PENALTY * unsure, ended, infos


def games(**arguments):
    return make_vec_env("NeuralDoom-v0", GAMES, seed=SEED, obs_type="state", **arguments)


RECIPES = {
    "plain": games,
    "temperatures": lambda: games(event_temperature=np.linspace(0.8, 1.2, GAMES)),
    "wary": lambda: Wary(games(details=True)),
    "real": lambda: games(real_envs=4),
}
for name, make in RECIPES.items():
    venv = make()
    model = make_ppo(with_bullet_price(venv), SEED, learning_rate=falling_rate).learn(STEPS)
    venv.close()
    result = compare(model, episodes=min(STEPS, 50), seed=SEED)
    print(f"{name}: {result.dream} in the dream. Return in real Doom: {result.real}")
