"""Muon for weight matrices, and Adam for the rest.

torch's own Muon takes neither convolutions nor vectors, and always works in bf16, which is over
ten times slower on a CPU without it.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from neural_doom_env.support.hardware import has_bf16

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
        """Matrices of one shape go together, since small networks are bound by launches."""
        for group in self.param_groups:
            direction = _orthogonal_momentum if group["matrix"] else _adam
            alike = defaultdict(list)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    alike[parameter.shape if group["matrix"] else None].append(parameter)
            for parameters in alike.values():
                gradients, states = (
                    [p.grad for p in parameters],
                    [self.state[p] for p in parameters],
                )
                torch._foreach_mul_(parameters, 1 - group["lr"] * group["weight_decay"])
                torch._foreach_sub_(parameters, direction(gradients, states), alpha=group["lr"])


def _orthogonal_momentum(gradients: list[Tensor], states: list[dict[str, Any]]) -> list[Tensor]:
    momenta = _kept("momentum", gradients, states)
    torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
    x = torch.stack(torch._foreach_lerp(gradients, momenta, _MOMENTUM)).flatten(2)
    tall = x.shape[1] > x.shape[2]
    x = (x.mT if tall else x) / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    (a, b, c), x = _NEWTON_SCHULZ, x.bfloat16() if has_bf16(x.device) else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    size = 0.2 * x.shape[2] ** 0.5  # that of an Adam update, so that one rate serves both
    return list((size * (x.mT if tall else x).float()).reshape(-1, *gradients[0].shape))


def _adam(gradients: list[Tensor], states: list[dict[str, Any]]) -> list[Tensor]:
    means, squares = _kept("mean", gradients, states), _kept("square", gradients, states)
    for state in states:
        state["count"] = state.get("count", 0) + 1
    torch._foreach_lerp_(means, gradients, 1 - _BETAS[0])
    torch._foreach_lerp_(squares, torch._foreach_mul(gradients, gradients), 1 - _BETAS[1])
    mean, square = (
        torch._foreach_div(each, [1 - beta ** state["count"] for state in states])
        for each, beta in zip((means, squares), _BETAS, strict=True)
    )
    return list(torch._foreach_div(mean, torch._foreach_add(torch._foreach_sqrt(square), 1e-10)))


def _kept(name: str, like: list[Tensor], states: list[dict[str, Any]]) -> list[Tensor]:
    for tensor, state in zip(like, states, strict=True):
        if name not in state:
            state[name] = torch.zeros_like(tensor)
    return [state[name] for state in states]
