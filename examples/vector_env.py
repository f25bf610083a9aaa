"""Many games in one batch, and one moment branched into many futures."""

import gymnasium as gym
import numpy as np

envs = gym.make_vec("neural_doom_env:NeuralDoom-v0", num_envs=64, obs_type="screen")
screens, infos = envs.reset(seed=0)
for _ in range(50):  # a game that ends begins again by itself
    screens, rewards, terminated, truncated, infos = envs.step(envs.action_space.sample())
print(f"screens {screens.shape}, mean health {infos['health'].mean():.0f}")

# One game's state fills the batch, and the seed gives each copy a future of its own.
env = gym.make("NeuralDoom-v0", start="recorded")
env.reset(seed=0)
state = env.unwrapped.clone_state()
for action, name in enumerate(["wait", "fire", "turn right", "turn left"]):
    envs.restore_state(state, seed=0)
    reward = sum(envs.step(np.full(envs.num_envs, action))[1] for _ in range(8))
    print(f"{name} for 8 steps: mean reward {reward.mean():.2f}")
