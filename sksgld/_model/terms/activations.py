"""Activation functions, and for sampling their forms that write into given buffers."""

from collections.abc import Callable
from typing import NamedTuple

from sksgld._kernels.constants import SILU_MINIMUM
from sksgld._utils.late import Array, Tensor, libraries_of, torch

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": lambda z: z.clip(0),
    "tanh": lambda z: libraries_of(z)[0].tanh(z),
    "logistic": lambda z: libraries_of(z)[1].expit(z),
    "silu": lambda z: z / (1 + libraries_of(z)[0].exp(-z)),
    "rising silu": lambda z: ACTIVATIONS["silu"](z.clip(SILU_MINIMUM)),
}
#: Those that a user may ask for, and the form of each that never falls.
RISING = {"relu": "relu", "tanh": "tanh", "logistic": "logistic", "silu": "rising silu"}


class Activation(NamedTuple):
    """`forward(z, h)` writes h = f(z); `backward(delta, z, h, out)` writes delta f'(z)."""

    forward: Callable[[Tensor, Tensor], Tensor]
    backward: Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]


def _tanh(z: Tensor, h: Tensor) -> Tensor:
    # tanh z = 2 logistic(2z) - 1; torch's own tanh is several times slower on some CPUs.
    return torch.add(z, z, out=h).sigmoid_().mul_(2).sub_(1)


def in_place(name: str) -> Activation:
    """Use the fused kernels behind autograd's own backward passes: one pass over memory each."""
    aten = torch.ops.aten
    silu = Activation(
        lambda z, h: aten.silu.out(z, out=h),
        lambda delta, z, h, out: aten.silu_backward.grad_input(delta, z, grad_input=out),
    )
    return {
        "relu": Activation(
            lambda z, h: torch.clamp_min(z, 0, out=h),
            lambda delta, z, h, out: aten.threshold_backward.grad_input(
                delta, z, 0, grad_input=out
            ),
        ),
        "tanh": Activation(
            _tanh, lambda delta, z, h, out: aten.tanh_backward.grad_input(delta, h, grad_input=out)
        ),
        "logistic": Activation(
            lambda z, h: torch.sigmoid(z, out=h),
            lambda delta, z, h, out: aten.sigmoid_backward.grad_input(delta, h, grad_input=out),
        ),
        "silu": silu,
        # At the minimum the slope is 0, as it is below.
        "rising silu": silu._replace(forward=lambda z, h: silu.forward(z.clamp_(SILU_MINIMUM), h)),
    }[name]
