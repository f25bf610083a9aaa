"""How unlike its training a world finds a step: a squared Mahalanobis distance, whose mean is 1."""

from typing import Any

import torch
from torch import Tensor

_RIDGE = 1e-3  # of the mean variance: a direction that training never used must not rule the rest


def surprise(dynamics: Any, situations: Tensor) -> Tensor:
    """[B, W] -> [B]"""
    return ((situations - dynamics.usual) @ dynamics.whitening).square().mean(1)


def learn_the_usual(dynamics: Any, situations: Tensor) -> None:
    """From the games' vectors in training [N, W]."""
    centred = situations.double() - situations.mean(0)
    variances, directions = torch.linalg.eigh(centred.T @ centred / len(centred))
    whitening = directions * (variances + _RIDGE * variances.mean()).rsqrt()
    dynamics.usual.copy_(situations.mean(0))
    dynamics.whitening.copy_(whitening * (centred @ whitening).square().mean().rsqrt())
