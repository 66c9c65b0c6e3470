"""Activation functions with their derivatives, writing into given buffers."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

# The fused kernels behind autograd's own backward passes: one pass over memory each.
_aten = torch.ops.aten
_silu = _aten.silu.out
_silu_backward = _aten.silu_backward.grad_input
_relu_backward = _aten.threshold_backward.grad_input
_tanh_backward = _aten.tanh_backward.grad_input
_logistic_backward = _aten.sigmoid_backward.grad_input


class Activation(NamedTuple):
    """`forward(z, h)` writes h = f(z); `backward(delta, z, h)` multiplies delta by f'(z)."""

    forward: Callable[[Tensor, Tensor], Tensor]
    backward: Callable[[Tensor, Tensor, Tensor], Tensor]


def _tanh(z: Tensor, h: Tensor) -> Tensor:
    # tanh z = 2 logistic(2z) - 1; torch's own tanh is several times slower on some CPUs.
    return torch.add(z, z, out=h).sigmoid_().mul_(2).sub_(1)


ACTIVATIONS = {
    "relu": Activation(
        lambda z, h: torch.clamp_min(z, 0, out=h),
        lambda delta, z, h: _relu_backward(delta, z, 0, grad_input=delta),
    ),
    "tanh": Activation(_tanh, lambda delta, z, h: _tanh_backward(delta, h, grad_input=delta)),
    "logistic": Activation(
        lambda z, h: torch.sigmoid(z, out=h),
        lambda delta, z, h: _logistic_backward(delta, h, grad_input=delta),
    ),
    "silu": Activation(
        lambda z, h: _silu(z, out=h),
        lambda delta, z, h: _silu_backward(delta, z, grad_input=delta),
    ),
}
