"""Train PPO in the learned world only, then let it play real Doom.

Usage: python train_and_transfer.py [STEPS]
"""

import sys

from stable_baselines3.common.evaluation import evaluate_policy

from neural_doom_env.agents import falling_rate, make_ppo, make_vec_env, with_bullet_price

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 120_000
view = {"obs_type": "screen", "screen_size": (60, 80)}

dream = make_vec_env("NeuralDoom-v0", n_envs=32, seed=0, **view)
model = make_ppo(with_bullet_price(dream), seed=0, learning_rate=falling_rate, verbose=1)
model.learn(steps)

real = make_vec_env("RealDoom-v0", n_envs=4, seed=1000, **view)
mean, spread = evaluate_policy(model, real, n_eval_episodes=20, deterministic=False)
real.close()
print(f"Return in real Doom: {mean:.1f}, standard deviation {spread:.1f}")
