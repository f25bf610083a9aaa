"""Muon for weight matrices, and Adam for the rest.

torch's own Muon takes neither convolutions nor vectors, and always works in bf16, which is over
ten times slower on a CPU without it.
"""

from typing import Any

import torch
from torch import Tensor, nn

_MOMENTUM = 0.95
_BETAS = (0.9, 0.99)
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_SMALLEST_MATRIX = 16


class Muon(torch.optim.Optimizer):
    def __init__(self, model: nn.Module, lr: float, weight_decay: float) -> None:
        matrices = {
            weight
            for layer in model.modules()
            if isinstance(layer, nn.Linear | nn.Conv2d)
            for weight in layer.parameters()
            if weight.ndim > 1 and min(weight.flatten(1).shape) >= _SMALLEST_MATRIX
        }
        groups = [
            {"params": [p for p in model.parameters() if p in matrices], "matrix": True},
            {"params": [p for p in model.parameters() if p not in matrices], "weight_decay": 0.0},
        ]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay, "matrix": False})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            direction = _orthogonal_momentum if group["matrix"] else _adam
            for parameter in group["params"]:
                if parameter.grad is not None:
                    parameter.mul_(1 - group["lr"] * group["weight_decay"])
                    parameter.sub_(
                        direction(parameter.grad, self.state[parameter]), alpha=group["lr"]
                    )


def _orthogonal_momentum(gradient: Tensor, state: dict[str, Any]) -> Tensor:
    if not state:
        state["momentum"] = torch.zeros_like(gradient)
    x = gradient.lerp(state["momentum"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM).flatten(1)
    tall = x.shape[0] > x.shape[1]
    x = (x.T if tall else x) / (x.norm() + 1e-12)
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    size = 0.2 * max(x.shape) ** 0.5  # that of an Adam update, so that one rate serves both
    return size * (x.T if tall else x).reshape(gradient.shape)


def _adam(gradient: Tensor, state: dict[str, Any]) -> Tensor:
    if not state:
        state.update(count=0, mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
    state["count"] += 1
    mean = state["mean"].lerp_(gradient, 1 - _BETAS[0]) / (1 - _BETAS[0] ** state["count"])
    square = state["square"].lerp_(gradient.square(), 1 - _BETAS[1]) / (
        1 - _BETAS[1] ** state["count"]
    )
    return mean / (square.sqrt() + 1e-10)
