"""Your own network in a PPO that never leaves the device. Then it plays real Doom.

Usage: python ppo_on_device.py [STEPS]
"""

import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import torch
from torch import nn

from neural_doom_env import compare
from neural_doom_env.agents.device_ppo import Batch, Recipe, optimize

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 120_000
VIEW = {"obs_type": "screen", "screen_size": (60, 80)}


class Network(nn.Sequential):
    def forward(self, screens):
        out = super().forward(screens.permute(0, 3, 1, 2) / 64 - 1.2)
        return out[:, 1:], out[:, 0]  # logits, and values


torch.manual_seed(0)
envs = gym.make_vec("neural_doom_env:NeuralDoom-v0", 32, output="torch", validate=False, **VIEW)
device = envs.reset()[0].device
network = Network(
    *(nn.Conv2d(3, 16, 8, 4), nn.ReLU(), nn.Conv2d(16, 32, 4, 2), nn.ReLU()),
    *(nn.Flatten(), nn.Linear(32 * 6 * 8, 256), nn.ReLU(), nn.Linear(256, 1 + 4)),
).to(device)
with tempfile.TemporaryDirectory() as folder:
    batch = Batch(envs, device, bullet_price=0.3)
    optimize(network, batch, Recipe(horizon=64), STEPS, seed=0, folder=Path(folder))


def player(screens):
    logits = network(torch.as_tensor(screens, device=device))[0]
    return torch.multinomial(logits.softmax(1), 1)[:, 0].cpu().numpy()


print(f"Return in real Doom: {compare(player, episodes=10, **VIEW).real}")
