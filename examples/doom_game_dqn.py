"""Train a small DQN through our DoomGame, and score it in ViZDoom's.

Usage: python doom_game_dqn.py [STEPS]
"""

import copy
import itertools
import random
import sys
from collections import deque

import numpy as np
import torch
import vizdoom as vzd
from torch import nn

from neural_doom_env import DoomGame

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 8000
ACTIONS, TICS = [list(x) for x in itertools.product((0, 1), repeat=3)], 12


def start(game):
    game.load_config(f"{vzd.scenarios_path}/basic.cfg")
    game.set_window_visible(False)
    game.set_screen_format(vzd.ScreenFormat.GRAY8)
    game.set_screen_resolution(vzd.ScreenResolution.RES_160X120)
    game.set_seed(0)
    game.init()
    return game


def see(game):
    return nn.functional.avg_pool2d(torch.tensor(game.get_state().screen_buffer)[None] / 64 - 1, 4)


torch.manual_seed(0)
random.seed(0)
layers = nn.Conv2d(1, 8, 6, 3), nn.ReLU(), nn.Conv2d(8, 8, 3, 2), nn.ReLU(), nn.Flatten()
q = nn.Sequential(*layers, nn.Linear(160, 128), nn.ReLU(), nn.Linear(128, len(ACTIONS)))
optimizer, memory, game = torch.optim.Adam(q.parameters()), deque(maxlen=10_000), start(DoomGame())
for step in range(STEPS):
    if step % 200 == 0:
        target = copy.deepcopy(q).requires_grad_(False)
    seen, explores = see(game), random.random() < max(1 - 2 * step / STEPS, 0.1)
    action = random.randrange(len(ACTIONS)) if explores else int(q(seen[None]).argmax())
    reward, is_over = game.make_action(ACTIONS[action], TICS), game.is_episode_finished()
    if is_over:
        game.new_episode()
    memory.append((seen, *map(torch.tensor, (action, reward / 100, is_over)), see(game)))
    if len(memory) > 64:
        before, taken, paid, ended, after = map(
            torch.stack, zip(*random.sample(memory, 64), strict=True)
        )
        later = target(after).gather(1, q(after).argmax(1, keepdim=True))[:, 0]
        optimizer.zero_grad()
        (q(before)[range(64), taken] - paid - 0.99 * later * ~ended).square().mean().backward()
        optimizer.step()

for name, game in (("the world", start(DoomGame())), ("real Doom", start(vzd.DoomGame()))):
    returns = []
    for _ in range(min(STEPS, 100)):
        game.new_episode()
        while not game.is_episode_finished():
            game.make_action(ACTIONS[q(see(game)[None]).argmax()], TICS)
        returns.append(game.get_total_reward())
    game.close()
    print(f"Return in {name}: {np.mean(returns):.1f}, standard deviation {np.std(returns):.1f}")
