"""Train somebody else's algorithm in the world, and score it in both games.

Usage: python any_agent.py [STEPS]
"""

import sys

from stable_baselines3 import DQN

from neural_doom_env import compare
from neural_doom_env.agents import make_vec_env

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 50_000

dream = make_vec_env("NeuralDoomDefendLine-v0", n_envs=32, seed=0, obs_type="state")
settings = {"gamma": 0.9, "train_freq": 1, "gradient_steps": 8, "target_update_interval": 1000}
model = DQN("MlpPolicy", dream, 1e-3, buffer_size=steps, batch_size=64, seed=0, **settings)
result = compare(model.learn(steps), "defend_the_line", episodes=min(steps, 50))
print(f"Return in the dream: {result.dream}. Return in real Doom: {result.real}")
