"""Two learned curves of each numeric column, which the other terms read beside the column itself.

A curve is a table of values at even knots along the column's places, with straight lines between.
So a row costs the same however finely it bends. The table is a sum of cosines whose amplitudes
fall as a power of their order, and each column has its own power: its smoothness.
"""

from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from sksgld._kernels.constants import N_KNOTS
from sksgld._model.sums import sums_by_index
from sksgld._model.terms.base import Binding, Pass, Request, Term, Weights
from sksgld._table.inputs import Tier
from sksgld._utils.blocks import Shapes
from sksgld._utils.constants import Constant
from sksgld._utils.forks import cached_property
from sksgld._utils.late import Array, Tensor, add_product, libraries_of, torch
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

    @cached_property
    def mixing(self) -> Constant:
        """The matrix from all rows' last two weights to the logits of their powers."""
        own, common = np.eye(self.n_columns), np.ones((self.n_columns,) * 2)
        rows = np.stack([self.powers[3] * own, self.powers[4] * common], axis=1)
        return Constant(rows.reshape(-1, self.n_columns))

    @cached_property
    def exponents(self) -> Constant:
        """Each weight's log factor at the least power, and what the greatest adds to that."""
        return Constant(-np.outer(self.powers[:2], self.constants[-1]))

    def decays(self, weights: Array) -> tuple[Array, Array]:
        """Return each power's share of their range, and the factors on the weights."""
        (xp, special), (least, span) = libraries_of(weights), self.exponents.like(weights)
        logits = weights[..., -2:].reshape(len(weights), -1) @ self.mixing.like(weights)
        shares = special.expit(logits + self.powers[2])[..., None]
        return shares, xp.exp(add_product(least, shares, span))

    def tables(self, weights: Array) -> Array:
        """Map the (chain, column, weight) weights to as many values, by knot and then by curve."""
        return (weights * self.decays(weights)[1]) @ Constant(self.constants[:-1]).like(weights)

    def evaluate(self, weights: Weights, read: Array) -> Array:
        xp, _ = libraries_of(read)
        along = read[..., self.feeds, :].clip(0, 1) * (N_KNOTS - 1)
        knots = xp.asarray(along, dtype=xp.int64, device=read.device).clip(0, N_KNOTS - 2)
        inputs = xp.arange(2 * self.n_columns, device=read.device)[:, None]
        chains = xp.arange(len(weights[0]), device=read.device)[:, None, None]
        index = 2 * (knots + N_KNOTS * (chains * self.n_columns + inputs // 2)) + inputs % 2
        flat = self.tables(weights[0]).reshape(-1)
        return (below := flat[index]) + (along - knots) * (flat[index + 2] - below)

    def bind(self, binding: Binding) -> Pass:
        return _CurvePass(self, binding)


class _CurvePass:
    """Its tables have four numbers at a knot: both curves' values, and their rises to the next."""

    def __init__(self, term: Curves, binding: Binding) -> None:
        self._term, (self._weights,), (self._gradient,) = term, binding.weights, binding.gradients
        values = term.constants[:-1].reshape(-1, N_KNOTS, 2).swapaxes(1, 2)
        lines = np.stack([values, np.diff(values, append=values[..., -1:])], axis=1)
        self._basis = self._weights.new_tensor(lines.reshape(len(lines), -1))
        self._places = slice(term.feeds.start, term.feeds.stop, 2)  # Both curves have the same.
        by_column = len(self._gradient), term.n_columns
        self._fed = cast(Tensor, binding.fed).view(-1, *by_column, 2, binding.n_rows)
        #: What a value and a rise are multiplied by: 1, and how far a place is past its knot.
        self._factors = self._weights.new_ones(*by_column, 2, 1, binding.n_rows)
        self._rest = self._factors[:, :, 1]
        self._knots = torch.empty_like(self._rest, dtype=torch.int64)
        self._found = self._weights.new_empty(*self._fed.shape[:3], 4, binding.n_rows)

    def forward(self, read: Tensor) -> Tensor:
        self._shares, self._decays = self._term.decays(self._weights)
        tables = ((self._weights * self._decays) @ self._basis).view(*self._found.shape[:4], -1)
        places = read[..., self._places, None, :].expand_as(self._rest)
        self._knots.copy_(torch.clamp(places, 0, 1, out=self._rest).mul_(N_KNOTS - 1))
        self._rest.frac_()
        torch.gather(tables, 4, self._knots.expand_as(self._found), out=self._found)
        values, rises = self._found.chunk(2, dim=3)
        return torch.addcmul(values, rises, self._rest, out=self._fed)

    def backward(self, gradient: Tensor) -> None:
        out, term = self._gradient, self._term
        weights, shares, decays = (
            a[: len(out)] for a in (self._weights, self._shares, self._decays)
        )
        parts = self._found[0]
        torch.mul(gradient.unflatten(1, (-1, 1, 2)), self._factors, out=parts.unflatten(2, (2, 2)))
        tables = sums_by_index(parts, self._knots, N_KNOTS).flatten(2)
        torch.mul(tables @ self._basis.T, decays, out=out)
        slopes = (out * weights) @ term.exponents.like(out)[1]
        slopes = torch.ops.aten.sigmoid_backward(slopes, shares[..., 0])
        out[..., -2:] = (slopes @ term.mixing.like(out).T).unflatten(1, (-1, 2))
