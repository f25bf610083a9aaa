"""Train somebody else's algorithm in the world, and score it in both games.

Usage: python any_agent.py [STEPS]
"""

import sys

from stable_baselines3 import DQN

from neural_doom_env import compare
from neural_doom_env.agents import make_vec_env

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 50_000

dream = make_vec_env("NeuralDoomBasic-v0", n_envs=32, seed=0, obs_type="state")
model = DQN("MlpPolicy", dream, 1e-3, buffer_size=steps, train_freq=1, gradient_steps=8, seed=0)
result = compare(model.learn(steps), "basic", episodes=min(steps, 50))
print(f"Return in the dream: {result.dream}. Return in real Doom: {result.real}")
