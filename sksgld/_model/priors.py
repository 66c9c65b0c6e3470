"""The precisions of zero-mean normal priors on the weights, as a term states them."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sksgld._utils.late import Tensor
from sksgld._utils.random import RandomSource

#: A layer's columns without that of its biases.
WEIGHTS = slice(-1)
PER_COLUMN, PER_ROW, SHARED = (1,), (2,), (1, 2)


@dataclass(frozen=True)
class Precisions:
    """Precisions with a Gamma(shape, shape * variance) prior, over some columns of a matrix.

    One precision is shared along the axes `pooled` of the (chain, row, column) matrix.
    """

    #: Whether they are kept with each draw.
    recorded: ClassVar[bool] = True

    name: str
    #: Its number among the term's weights.
    matrix: int
    columns: slice
    pooled: tuple[int, ...]
    shape: float
    #: One for all, or a column with one for each row.
    variance: float | np.ndarray
    initial_variance: float | None = None

    def initial(self, weights: Tensor) -> Tensor:
        """Return starting values."""
        like = weights.sum(self.pooled, keepdim=True)
        return like.new_tensor(1 / (self.initial_variance or self.variance)).expand_as(like)

    def resample_rates(self, precisions: Tensor, rates: Tensor, rng: RandomSource) -> None:
        """Redraw the gamma prior's (chain, precision) `rates` in place, if they are sampled."""
        return


class OwnPrecisions(Precisions):
    """One precision for each weight, whose prior is then Student's t."""

    recorded = False  # They are as many as the weights, and no prediction needs them.

    def initial(self, weights: Tensor) -> Tensor:
        """Suit the weights, so that one which starts far out is not thrown back."""
        return (self.shape + 0.5) / (self.shape * self.variance + weights.square() / 2)
