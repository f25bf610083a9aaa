"""Play real Doom with no learned policy: try many futures in the world, and follow the best.

The twin's details tell the world where every monster is, in view or not.
"""

import sys

import gymnasium as gym
import numpy as np

EPISODES = int(sys.argv[1]) if len(sys.argv) > 1 else 3
MOST_STEPS = int(sys.argv[2]) if len(sys.argv) > 2 else None
FIRE, RIGHT, LEFT = 1, 2, 3
HORIZON, TRIES, DISCOUNT, BULLET_PRICE = 10, 8, 0.9, 0.5

# Every plan turns for a while, fires, and waits for the bullet. The last just keeps looking.
PLANS = np.array(
    [
        [*[turn] * steps, FIRE, *[0] * HORIZON][:HORIZON]
        for turn in (RIGHT, LEFT)
        for steps in range(turn == LEFT, 8)
    ]
    + [[RIGHT] * HORIZON]
)

real = gym.make("neural_doom_env:RealDoom-v0", details=True, max_episode_steps=MOST_STEPS)
dreams = gym.make_vec("NeuralDoom-v0", num_envs=len(PLANS) * TRIES, obs_type="state")


def best_plan(seen: list[tuple[dict, dict]], actions: list[int], seed: int) -> np.ndarray:
    context = {
        "frames": [observation["screen"] for observation, _ in seen],
        "variables": [observation["gamevariables"] for observation, _ in seen],
        "poses": [info["pose"] for _, info in seen],
        "objects": [info["objects"] for _, info in seen],
        "actions": actions,
    }
    _, before = dreams.reset(seed=seed, options={"context": context})
    value, alive = np.zeros(dreams.num_envs), np.ones(dreams.num_envs, bool)
    for step, action in enumerate(PLANS.repeat(TRIES, 0).T):
        _, reward, died, _, info = dreams.step(action)
        value += DISCOUNT**step * alive * (reward + BULLET_PRICE * (info["ammo"] - before["ammo"]))
        alive, before = alive & ~died, info
    values = value.reshape(-1, TRIES).mean(1)
    return PLANS[values.argmax() if values.max() > values[-1] else -1]


returns = []
for episode in range(EPISODES):
    seen, actions, total, over = [real.reset(seed=episode)], [], 0.0, False
    while not over:
        actions.append(best_plan(seen, actions, seed=10**6 * episode + 100 * len(actions))[0])
        observation, reward, terminated, truncated, info = real.step(actions[-1])
        seen.append((observation, info))
        total, over = total + reward, terminated or truncated
    returns.append(total)
    print(f"Episode {episode}: {total:.0f} in {len(actions)} steps", flush=True)
print(f"Return in real Doom: {np.mean(returns):.2f}")
real.close()
