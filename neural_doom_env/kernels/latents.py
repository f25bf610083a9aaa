"""The sampler's update, and the write of a new latent into the context."""

import torch
from torch import Tensor


def blend(latent: Tensor, keep: float, output: Tensor, take: float) -> Tensor:
    """One DDIM update of an fp32 latent, from the network's output in any dtype."""
    return torch.add(keep * latent, output, alpha=take)


def push(context: Tensor, latent: Tensor, hold: Tensor) -> None:
    """Slide `latent` [B, C, H, W] into `context` [B, K, C, H, W], except where `hold` [B]."""
    slid = torch.cat([context[:, 1:], latent[:, None]], 1)
    torch.where(hold.view(-1, 1, 1, 1, 1), context, slid, out=context)
