"""Train PPO on 1,000 maps in the world, and score it in real Doom on 100 that it never saw.

Usage: python unseen_maps.py [STEPS]
"""

import sys

from neural_doom_env import compare
from neural_doom_env.agents import falling_rate, make_ppo, make_vec_env

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 300_000
view = {"obs_type": "screen", "screen_size": (60, 80)}

dream = make_vec_env(n_envs=32, seed=0, scenario="random_rooms", maps=range(1000), **view)
model = make_ppo(dream, seed=0, learning_rate=falling_rate, verbose=1).learn(steps)

result = compare(model, "random_rooms", episodes=min(steps, 100), maps=range(1000, 1100))
print(f"Return in the world: {result.dream}. Return in real Doom: {result.real}")
