"""One episode of random play in the learned world, saved as random_rollout.gif."""

import gymnasium as gym
import imageio.v3 as imageio

env = gym.make("neural_doom_env:NeuralDoom-v0")
observation, info = env.reset(seed=0)
env.action_space.seed(0)

frames, done = [], False
while not done:
    observation, reward, terminated, truncated, info = env.step(env.action_space.sample())
    frames.append(observation["screen"])
    done = terminated or truncated

imageio.imwrite("random_rollout.gif", frames, duration=1000 / env.metadata["render_fps"], loop=0)
print(f"{len(frames)} steps, ending with {info}")
