"""Two learned curves of each numeric column, which the other terms read beside the column itself.

A curve is a table of values at even knots along the column's places, with straight lines between.
So a row costs the same however finely it bends. The table is a sum of cosines whose amplitudes
fall as a power of their order, and each column has its own power: its smoothness.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sksgld._kernels.constants import N_KNOTS
from sksgld._model.sums import GroupSums
from sksgld._model.terms.base import Binding, Pass, Request, Term, Weights
from sksgld._table.inputs import Tier
from sksgld._utils.blocks import Shapes
from sksgld._utils.forks import cached_property
from sksgld._utils.late import Array, Tensor, libraries_of, torch
from sksgld._utils.random import RandomSource

#: The least power, and how far the greatest lies above it. White noise has 0, a random walk 1.
_ROUGHEST, _POWER_RANGE = -0.25, 3.0
_START_POWER = 0.3  # The powers start near their middle, since chains move them slowly.
_SLOPE = 3  # Of the straight line among the shapes: about a standard deviation over the rows.


@dataclass(frozen=True, eq=False, kw_only=True)
class Curves(Term):
    """Its weights are standard normal, with a row for each column.

    A row holds the two curves' amplitudes, order by order. Its last two weights set the power:
    one for its own column, and one that is summed with the other rows' and serves them all.
    """

    name, kernel, feeds_last = "curves", True, True

    #: The first of its inputs, which are two for each column.
    first: int
    n_columns: int
    #: (order, knot): the shapes that a curve is made of. The first is a line, and the
    #: last is 0: its weights set the power.
    basis: np.ndarray
    #: The least power, their range, and its logit's mean and factors on the two weights.
    powers: tuple[float, float, float, float, float]

    @classmethod
    def of(cls, request: Request) -> Self | None:
        own = [n for n, item in enumerate(request.inputs) if item.tier == Tier.CURVE]
        if not own:
            return None
        count, places = len(own) // 2, np.linspace(0, 1, N_KNOTS)
        basis = np.cos(np.pi * np.arange(N_KNOTS)[:, None] * places) / np.sqrt(2)
        basis[0], basis[-1] = _SLOPE * (places - 0.5), 0
        middle, by_column, common = request.tuning.smoothness
        powers = _ROUGHEST, _POWER_RANGE, middle, by_column, common / count**0.5
        return cls(first=own[0], n_columns=count, basis=basis, powers=powers)

    @property
    def shapes(self) -> Shapes:
        return [(self.n_columns, 2 * N_KNOTS)]

    @property
    def feeds(self) -> slice:
        return slice(self.first, self.first + 2 * self.n_columns)

    @property
    def width(self) -> int:
        return 12 * self.n_columns

    @property
    def rotatable(self) -> bool:
        """Cosines of a place that is nearly even over the rows are nearly orthogonal already."""
        return False

    @cached_property
    def constants(self) -> np.ndarray:
        """The matrix from a row's amplitudes to its (knot, curve) table; then their log orders."""
        orders = np.arange(N_KNOTS).clip(1).repeat(2)
        return np.vstack([np.kron(self.basis, np.eye(2)), np.log(orders)])

    def initialize(self, weights: Weights, rng: RandomSource) -> None:
        """Start at a draw from the prior. A curve of 0 would give the weights on it no gradient."""
        rng.normal_(weights[0])[..., -2:].mul_(_START_POWER)

    def decays(self, weights: Array, log_orders: Array) -> tuple[Array, Array]:
        """Return each power's share of their range, and the factors on the weights."""
        xp, (least, span, middle, own, common) = libraries_of(weights)[0], self.powers
        logits = own * weights[..., -2:-1] + (middle + common * weights[..., -1:].sum(1)[:, None])
        shares = 0.5 + 0.5 * xp.tanh(logits / 2)
        return shares, xp.exp((-least - span * shares) * log_orders)

    def tables(self, weights: Array) -> Array:
        """Map the (chain, column, weight) weights to as many values, by knot and then by curve."""
        own = libraries_of(weights)[0].asarray(
            self.constants, dtype=weights.dtype, device=weights.device
        )
        return (weights * self.decays(weights, own[-1])[1]) @ own[:-1]

    def locate(self, read: Array) -> tuple[Array, Array]:
        """Return where the knot below each ([chain,] input, row) place lies in the flat tables.

        Also return how far it is from there to the next knot.
        """
        xp, _ = libraries_of(read)
        along = read[..., self.feeds, :].clip(0, 1) * (N_KNOTS - 1)
        knots = xp.asarray(along, dtype=xp.int64, device=read.device).clip(0, N_KNOTS - 2)
        inputs = xp.arange(2 * self.n_columns, device=read.device)[:, None]
        return 2 * knots + (inputs // 2 * 2 * N_KNOTS + inputs % 2), along - knots

    def evaluate(self, weights: Weights, read: Array) -> Array:
        tables, (index, rest) = self.tables(weights[0]), self.locate(read)
        chains = libraries_of(read)[0].arange(len(tables), device=read.device)[:, None, None]
        flat, index = tables.reshape(-1), index + chains * (2 * N_KNOTS * self.n_columns)
        return (below := flat[index]) + rest * (flat[index + 2] - below)

    def bind(self, binding: Binding) -> Pass:
        return _CurvePass(self, binding)


class _CurvePass:
    def __init__(self, term: Curves, binding: Binding) -> None:
        self._term, (self._weights,), (self._gradient,) = term, binding.weights, binding.gradients
        constants = self._weights.new_tensor(term.constants)
        self._basis, self._log_orders = constants[:-1], constants[-1]
        chains = torch.arange(len(self._weights), device=constants.device)
        self._starts = (chains * self._weights[0].numel())[:, None, None]

    def forward(self, read: Tensor) -> Tensor:
        self._shares, self._decays = self._term.decays(self._weights, self._log_orders)
        tables = ((self._weights * self._decays) @ self._basis).view(-1)
        index, self._rest = self._term.locate(read)
        self._index = index + self._starts
        return torch.lerp(tables.take(self._index), tables[2:].take(self._index), self._rest)

    def backward(self, gradient: Tensor) -> None:
        (_, span, _, own, common), out = self._term.powers, self._gradient
        # Both curves of a column have the same knots, so one sort serves for the two.
        parts = torch.stack([gradient, gradient * self._rest]).unflatten(2, (-1, 2)).movedim(3, 1)
        by_knot = GroupSums(self._index[:, ::2].flatten().int() // 2, out.numel() // 2)
        whole, above = by_knot(parts.reshape(4, -1)).view(2, 2, -1)
        tables = (whole - above + above.roll(1, 1)).T.reshape(out.shape)
        torch.mul(tables @ self._basis.T, self._decays, out=out)
        slopes = ((out * self._weights) @ self._log_orders)[..., None]
        slopes *= span * self._shares * (self._shares - 1)
        out[..., -2:-1], out[..., -1:] = own * slopes, common * slopes.sum(1, keepdim=True)
