"""The base's torch modules, as a CPU's kernels read them."""

import functools
from typing import Any

import torch
from torch import Tensor, nn

from neural_doom_env.kernels.drawing.fields import CELLS
from neural_doom_env.kernels.networks import dynamics as deciding
from neural_doom_env.kernels.networks import student as drawing
from neural_doom_env.kernels.networks.products import Layer, Packed, pack
from neural_doom_env.worlds.mapped.denoiser import MapDenoiser
from neural_doom_env.worlds.mapped.dynamics import MOVER_GAIN, BaseDynamics, Reader

_NOTHING = torch.zeros(0, 1)


def _layer(*linears: Any, used: int | None = None) -> Layer:
    """Their sum, with their inputs side by side. Of the last one's, only so many are `used`."""
    weights = [x.weight.T for x in linears]
    weights[-1] = weights[-1][:used]
    return Layer(torch.cat(weights), torch.stack([x.bias for x in linears]).sum(0))


def _reader(own: Reader, layer: Layer) -> list[Layer | Tensor]:
    return [layer, own.codes.weight, own.starts[None], own.scales]


def _block(block: nn.Module) -> list[Layer]:
    return [_layer(x) for x in block.children() if isinstance(x, nn.Linear)]


@functools.lru_cache(8)
def packed_dynamics(own: BaseDynamics) -> Packed:
    """It must be trained no further."""
    added, parts = own.additions(), list[Layer | Tensor]()
    for name in deciding.READERS:
        weights, bias = _layer((reader := getattr(own, name)).numbers)
        places = added.get(f"{name}_places", weights[:0])
        parts += _reader(reader, Layer(torch.cat([weights, places]), bias))
    blocks = dict(own.blocks.items()) | {f"shift{n}": x for n, x in enumerate(own.shift)}
    parts += [layer for name in deciding.BLOCKS for layer in _block(blocks[name])]
    for name in deciding.CHOICES:
        if name in own.out:
            layer = _layer(own.out[name])
        else:
            weights, bias = _layer(getattr(own, name))
            layer = Layer(MOVER_GAIN * weights, bias)
        told: Any = own.told[name].weight if name in own.told else _NOTHING
        parts += [layer, own.options(name), told, added.get(f"{name}_leans", _NOTHING)]
    parts += map(_layer, (own.threat, own.frailty, own.situation, own.aim))
    parts.append(own.harm_sums().float())
    return pack([*parts, *(added.get(name, _NOTHING) for name in ("box", "frail"))])


@functools.lru_cache(2)
def packed_student(own: MapDenoiser) -> Packed:
    """It starts from pure noise, so all that the time or the signal would add is zero."""
    core, channels = own.student, own.config["channels"]

    def plain(weights: Tensor) -> Layer:
        return Layer(weights, weights.new_zeros(weights.shape[1]))

    def clean(out: nn.Linear) -> Layer:
        return Layer(out.weight.T[:, :channels], out.bias[:channels])

    noise, bias = _layer(core.whole_in, used=channels)
    gather = Layer(torch.cat([noise, core.gather.weight.T]), bias + core.gather.bias)
    parts: list[Any] = [
        *_reader(own.cues, _layer(own.cues.numbers, own.before)),
        *(own.digits.weight, *_block(own.frame), plain(own.gates), own.marked[None], own.position),
        *(_layer(own.everywhere), _layer(own.cell, core.part_in, used=channels)),
        *(*_block(core.first), gather, *_block(core.whole), _layer(core.tell), *_block(core.last)),
        *(clean(core.part_out), clean(core.whole_out), *_block(own.decoder)),
    ]
    assert len(parts) == drawing.PART.layout
    return pack([*parts, *map(plain, own.layout.chunk(CELLS, 1))], rounds=True)
