"""Zero-mean normal priors on the weights, with scales that are given or drawn by Gibbs steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from sksgld._blocks import Shapes, split_blocks
from sksgld._model.likelihoods.base import Hyper
from sksgld._random import RandomSource

_WEIGHTS, _BIAS, _ALL = slice(-1), slice(-1, None), slice(None)
_PER_COLUMN, _PER_ROW, _SHARED = (1,), (2,), (1, 2)

# Under the per-unit prior a unit's scale is Cauchy-tailed around UNIT_OFF_SCALE: it stays there
# unless the data pull it away.
UNIT_OFF_SCALE = 0.002
UNIT_IN_USE_SCALE = 0.05

# The variance of a hidden layer's weights, times their fan-in. It is well above the 2 of He et al.
# because a smooth activation is nearly linear on small inputs.
_HIDDEN_GAIN = 10
# The shapes of the gamma priors. Between hidden layers the prior is firm: the data say little about
# those scales, and with a thousand weights behind each, a slightly hot chain drives it up for ever.
_HIDDEN_SHAPE, _OUTPUT_SHAPE = 200, 3


@dataclass(frozen=True)
class Precisions:
    """Precisions with a Gamma(shape, shape * variance) prior, over some columns of a block.

    One precision is shared along the axes `pooled` of the (chain, row, column) block.
    """

    name: str
    block: int
    columns: slice
    pooled: tuple[int, ...]
    shape: float
    variance: float
    initial_variance: float | None = None

    def initial(self, weights: Tensor) -> Hyper:
        """Return starting values."""
        like = weights.sum(self.pooled, keepdim=True)
        return {self.name: torch.full_like(like, 1 / (self.initial_variance or self.variance))}

    def resample(self, weights: Tensor, hyper: Hyper, rng: RandomSource) -> None:
        """Draw the precisions from their conditional."""
        self._draw(weights, hyper, self.shape * self.variance, rng)

    def _draw(self, weights: Tensor, hyper: Hyper, rate: float | Tensor, rng: RandomSource) -> None:
        squares = weights.square().sum(self.pooled, keepdim=True)
        count = weights.numel() / squares.numel()
        hyper[self.name].copy_(rng.gamma(self.shape + count / 2, rate + squares / 2))


@dataclass(frozen=True)
class InputPrecisions(Precisions):
    """One precision for each input (automatic relevance determination; Neal 1996).

    Inputs of one kind share the rate of their gamma prior, itself exponential with mean
    shape * variance, so that a kind that does not help is switched off as a whole.
    """

    kinds: Sequence[int] = ()

    def initial(self, weights: Tensor) -> Hyper:
        variances = weights.new_tensor(initial_input_variances(self.kinds))
        return {self.name: variances.reciprocal().repeat(len(weights), 1, 1)}

    def resample(self, weights: Tensor, hyper: Hyper, rng: RandomSource) -> None:
        members = weights.new_tensor(np.equal.outer(self.kinds, np.unique(self.kinds)))
        rates = rng.gamma(
            1 + self.shape * members.sum(0),
            1 / (self.shape * self.variance) + hyper[self.name] @ members,
        )
        self._draw(weights, hyper, rates @ members.T, rng)


def initial_input_variances(kinds: Sequence[int]) -> np.ndarray:
    """Give plain inputs (kind 0) unit total variance, and start derived ones nearly off."""
    plain = np.equal(kinds, 0)
    return np.where(plain, 1.0, 0.1) / plain.sum()


class Prior:
    """Weights that no group of precisions covers have the standard deviation `scale`."""

    def __init__(self, shapes: Shapes, scale: float, groups: Sequence[Precisions] = ()) -> None:
        self._shapes, self._scale, self._groups = shapes, scale, groups

    def _parts(self, flat: Tensor) -> list[tuple[Precisions, Tensor]]:
        blocks = split_blocks(flat, self._shapes)
        return [(group, blocks[group.block][:, :, group.columns]) for group in self._groups]

    def initial_hyper(self, position: Tensor) -> Hyper:
        """Return starting values."""
        hyper: Hyper = {}
        for group, weights in self._parts(position):
            hyper |= group.initial(weights)
        return hyper

    def resample(self, position: Tensor, hyper: Hyper, rng: RandomSource) -> None:
        """Draw `hyper` in place from its conditional."""
        for group, weights in self._parts(position):
            group.resample(weights, hyper, rng)

    def write_precision(self, hyper: Hyper, out: Tensor) -> None:
        """Write each weight's precision into the (chain, parameter) tensor `out`."""
        out.fill_(self._scale**-2)
        for group, part in self._parts(out):
            part.copy_(hyper[group.name])


def learned_mlp_prior(
    shapes: Shapes, kinds: Sequence[int], output_gain: float, *, per_unit: bool
) -> Prior:
    """Learn a scale for each input, and for each later layer or each hidden unit."""
    last = len(shapes) - 1
    plain_variance = float(initial_input_variances(kinds).max())
    groups = [
        InputPrecisions(
            "input_precision", 0, _WEIGHTS, _PER_COLUMN, 1, plain_variance, kinds=kinds
        ),
        Precisions("bias_precision", last, _BIAS, _PER_ROW, 1, 1.0),
    ]
    for block, (_, columns) in enumerate(shapes[1:], start=1):
        name, hidden = f"layer_precision_{block}", (_SHARED, _HIDDEN_SHAPE, _HIDDEN_GAIN / columns)
        output = (_PER_ROW, _OUTPUT_SHAPE, output_gain / columns)
        group = Precisions(name, block, _WEIGHTS, *(output if block == last else hidden))
        if per_unit:
            group = replace(
                group,
                name=f"unit_precision_{block}",
                pooled=_PER_COLUMN,
                shape=0.5,
                variance=UNIT_OFF_SCALE**2,
                initial_variance=group.variance,
            )
        groups.append(group)
    return Prior(shapes, 1.0, groups)


def learned_block_prior(shapes: Shapes) -> Prior:
    """Learn one scale for each parameter tensor of a network of unknown structure."""
    groups = [
        Precisions(f"layer_precision_{block}", block, _ALL, _SHARED, 1 + rows * n / 10, 1 / n)
        for block, (rows, n) in enumerate(shapes)
    ]
    return Prior(shapes, 1.0, groups)
