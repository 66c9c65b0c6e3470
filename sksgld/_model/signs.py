"""Signs on the weights, by which every draw is monotone in some inputs.

Each input, unit and output has a direction: 1 if it rises with the constrained columns, -1 if it
falls, and 0 if it does not depend on them. Under a rising activation, a weight from a source that
has a direction must have the sign of both directions' product. Falling units give concave shapes.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sksgld._utils.late import Tensor, torch
from sksgld._utils.saved import Saved


def sign_layer(layer: np.ndarray, units: list[int], sources: list[int], size: float = 1) -> None:
    """Write the factors of a (1, unit, source and bias) layer, given those two's directions."""
    own = np.flatnonzero(sources)
    layer[0][:, own] = size * np.outer(units, np.asarray(sources)[own])


@dataclass(frozen=True, eq=False)
class Signs(Saved):
    """At these `places`, a weight is a position's absolute value times a factor, which may be 0.

    So a chain is reflected where a weight would change its sign, and needs no boundary.
    """

    places: np.ndarray
    factors: np.ndarray

    @classmethod
    def of(cls, factors: np.ndarray) -> Self:
        """Take a factor for each weight, or NaN for a free one."""
        places = np.flatnonzero(~np.isnan(factors))
        return cls(places, factors[places])


class SignPass:
    """Gives positions like `like` their signs, and takes gradients back."""

    def __init__(self, signs: Signs, like: Tensor) -> None:
        free, factors = np.ones(like.shape[1]), np.zeros(like.shape[1])
        free[signs.places], factors[signs.places] = 0, signs.factors
        self._free, self._factors = like.new_tensor(free), like.new_tensor(factors)

    def forward(self, position: Tensor) -> Tensor:
        """Return the signed position. Further chains may follow those that have a gradient."""
        self._slopes = torch.addcmul(self._free, self._factors, position.sign())
        return position * self._slopes

    def backward(self, gradient: Tensor) -> None:
        """Turn the gradient in the last result into the position's."""
        gradient.mul_(self._slopes[: len(gradient)])
