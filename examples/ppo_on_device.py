"""PPO whose frames, actions and updates never leave the device. Then it plays real Doom.

Usage: python ppo_on_device.py [STEPS]
"""

import sys

import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical

from neural_doom_env.evaluation.episodes import score

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 120_000
GAMES, HORIZON, GAMMA, LAMBDA = 32, 64, 0.97, 0.9
VIEW = {"obs_type": "screen", "screen_size": (60, 80)}

torch.manual_seed(0)
envs = gym.make_vec("neural_doom_env:NeuralDoom-v0", GAMES, output="torch", validate=False, **VIEW)
screens, _ = envs.reset(seed=0)
network = nn.Sequential(
    *(nn.Conv2d(3, 16, 8, 4), nn.ReLU(), nn.Conv2d(16, 32, 4, 2), nn.ReLU()),
    *(nn.Flatten(), nn.Linear(32 * 6 * 8, 256), nn.ReLU(), nn.Linear(256, 1 + 4)),
).to(screens.device)
optimizer = torch.optim.Adam(network.parameters(), 1e-3)


def think(screens):
    out = network(screens.permute(0, 3, 1, 2) / 64 - 1.2)
    return Categorical(logits=out[:, 1:], validate_args=False), out[:, 0]


playing = torch.ones(GAMES, device=screens.device)
for _ in range(0, STEPS, GAMES * HORIZON):
    with torch.no_grad():
        rollout, errors = [], []
        policy, value = think(screens)
        for _ in range(HORIZON):
            action = policy.sample()
            rollout.append((screens, action, policy.log_prob(action), value, playing))
            screens, reward, terminated, truncated, _ = envs.step(action)
            policy, next_value = think(screens)
            error = reward + GAMMA * next_value * ~terminated - value
            # The step after an ending only resets its game, so it must teach nothing.
            value, playing = next_value, 1 - (terminated | truncated).float()
            errors.append((error, playing))
        gains = [0]
        for error, goes_on in reversed(errors):
            gains.append(error + GAMMA * LAMBDA * goes_on * gains[-1])
        advantages = torch.cat(gains[:0:-1])
        seen, actions, log_odds, values, counts = map(torch.cat, zip(*rollout, strict=True))

    for _ in range(3):
        for i in torch.randperm(len(seen), device=seen.device).split(256):
            policy, value = think(seen[i])
            ratio = (policy.log_prob(actions[i]) - log_odds[i]).exp()
            gain = (advantages[i] - advantages[i].mean()) / (advantages[i].std() + 1e-8)
            loss = -torch.min(ratio * gain, ratio.clamp(0.8, 1.2) * gain) - 0.01 * policy.entropy()
            loss = loss + 0.5 * (values[i] + advantages[i] - value).square()
            optimizer.zero_grad()
            (loss * counts[i]).mean().backward()
            nn.utils.clip_grad_norm_(network.parameters(), 0.5)
            optimizer.step()


def player(frames, _):
    return think(torch.as_tensor(frames, device=screens.device))[0].sample().cpu().numpy()


real = gym.make_vec("RealDoom-v0", 4, **VIEW)
print(f"Return in real Doom: {score(real, player, episodes=20, seed=1000).episode_return}")
real.close()
