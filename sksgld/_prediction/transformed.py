"""Predictive distributions carried back through a monotone transformation of the target."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin

from sksgld._prediction.marginal import Marginal, Steps
from sksgld._responses.components import Node

#: A function of one target, on arrays of any shape. NaN marks "out of range".
Map = Callable[[np.ndarray], np.ndarray]

# The mass of a component that may lie outside the domain of the inverse transformation.
_NEGLIGIBLE = 1e-3
_ROUNDING = 1e-10  # The relative error that a trip through a transformer and back may bring.
_BODY = np.array([0.05, 0.5, 0.95])
_PROBE_STEPS = np.r_[0, 2.0 ** np.arange(24)]


def _where_defined(function: Callable[[np.ndarray], Any], rows: np.ndarray) -> np.ndarray:
    """Some transformers refuse a whole array for one value, which halving then isolates."""
    try:
        return np.asarray(function(rows)).reshape(rows.shape)
    except ValueError:
        if len(rows) == 1:
            return np.full(rows.shape, np.nan)
        return np.vstack([_where_defined(function, half) for half in np.array_split(rows, 2)])


def _apply(
    function: Callable[[np.ndarray], Any], row: np.ndarray, target: int, values: np.ndarray
) -> np.ndarray:
    """Apply a transformer's method to one target's `values`, with the others' taken from `row`."""
    table = np.tile(row, (values.size, 1))
    table[:, target] = values.ravel()
    valid, result = np.isfinite(table).all(1), np.full(values.size, np.nan)
    if valid.any():
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Transformers warn of the points just described.
            result[valid] = _where_defined(function, table[valid])[:, target]
    return result.reshape(values.shape)


def _same(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.isclose(first, second, rtol=_ROUNDING, atol=1e-15)


def _require(valid: np.ndarray, what: str) -> None:
    if not valid.all():
        raise ValueError(
            f"The target's transformer is not defined, or overflows, at {what}. "
            "Use one that covers the whole range of the target and of the predictions."
        )


def _fold(rising: Map, start: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Find where a function that rises from `start` along `step` turns back, as a square does at 0.

    Arrays are (1, 1). With no such point, the result is infinitely far along `step`.
    """

    def bracket(points: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray]:
        values = rising(points)
        with np.errstate(invalid="ignore"):
            falls = np.diff(values) < 0
        first = falls.argmax(-1, keepdims=True)
        around = np.clip(first + np.arange(-1, 2), 0, None)
        heights = np.take_along_axis(values, around, -1)
        ends = np.take_along_axis(points, around[..., ::2], -1)
        return falls.any(-1, keepdims=True), ends, np.ptp(np.nan_to_num(heights) / 4, -1)[..., None]

    turns, ends, coarse = bracket(start + step * _PROBE_STEPS)
    fine = coarse
    for _ in range(8 if turns.any() else 0):
        _, ends, fine = bracket(np.linspace(ends[..., 0], ends[..., 1], 101, axis=-1))
    # At a pole the values draw apart as the bracket narrows, and there is nothing to stop at.
    return np.where(turns & (fine < coarse), ends[..., :1], np.copysign(np.inf, step))


class Transformed(Marginal):
    """The distribution of y, given that of `forward(y)` and its `quartiles`.

    Where the inverse folds back, the mass beyond the fold sits on it: under a square root, what
    is predicted below zero is y = 0.
    """

    def __init__(self, inner: Marginal, quartiles: np.ndarray, forward: Map, inverse: Map) -> None:
        self._inner, self._forward, self._unfolded = inner, forward, inverse
        center = np.median(quartiles, keepdims=True)
        step = np.median(np.diff(quartiles), keepdims=True) / 2
        step = np.where(step > 0, step, 1e-3 * np.maximum(np.abs(center), 1))  # Both on one atom.
        # There and back, which lands on the side of any fold that the transformation uses.
        start = forward(inverse(center))
        start = np.where(np.isfinite(start), start, center)
        self._rising = not (inverse(start + step) < inverse(start - step)).item()
        sign = 1 if self._rising else -1
        self._low = _fold(lambda z: -sign * inverse(z), start, -step)
        self._high = _fold(lambda z: sign * inverse(z), start, step)
        quartiles = self._back(quartiles)
        self._median = quartiles.mean(-1, keepdims=True)
        self._spread = np.abs(np.diff(quartiles))
        self.seen = None if inner.seen is None else np.sort(self._inverse(inner.seen))

    def _inverse(self, values: np.ndarray) -> np.ndarray:
        return self._unfolded(np.clip(values, self._low, self._high))

    def _back(self, values: np.ndarray) -> np.ndarray:
        """Transform back. An atom comes back as the round number that it was."""
        result = self._inverse(values)
        _require(np.isfinite(result), "some predicted values")
        if (atoms := self._inner.is_atom(values)).any():
            for decimals in (9, 0):
                with np.errstate(over="ignore"):
                    tidy = np.round(result, decimals) + 0.0
                result = np.where(atoms & _same(self._forward(tidy), values), tidy, result)
        return result

    def _there(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return y transformed (or 0), exactly onto any atom, and where that is defined."""
        inner = self._forward(y)
        inside = np.isfinite(inner)
        inner = np.where(inside, inner, 0)
        atom = self._inner.nearest_atom(inner)
        return np.where(_same(inner, atom), atom, inner), inside

    def nearest_atom(self, y: np.ndarray) -> np.ndarray:
        return self._inverse(self._inner.nearest_atom(self._there(y)[0]))

    def is_atom(self, y: np.ndarray) -> np.ndarray:
        inner, inside = self._there(y)
        return inside & self._inner.is_atom(inner)

    def _straight_beyond(self, seen: np.ndarray) -> Map:
        """Return the inverse, carried on in a straight line past the data and each row's body.

        A learned tail is a guess out there, and under an exponential it would rule the moments.
        """
        low, median, high = np.hsplit(self._inner.ppf(_BODY), 3)
        low, high = np.minimum(low, seen[:, :1]), np.maximum(high, seen[:, 1:])
        knots = np.hstack([low, median, high])
        runs = np.diff(knots)
        slopes = np.diff(self._inverse(knots)) / np.where(runs > 0, runs, np.inf)

        def inverse(values: np.ndarray) -> np.ndarray:
            inside = np.clip(values, low, high)
            slope = np.where(values < inside, slopes[:, :1], slopes[:, 1:])
            return self._inverse(inside) + slope * (values - inside)

        return inverse

    def quadrature(self) -> Iterator[Node]:
        seen = self._inner.seen
        inverse = self._inverse if seen is None else self._straight_beyond(seen)
        return (node._replace(points=inverse(node.points)) for node in self._inner.quadrature())

    def steps(self, y: np.ndarray) -> Steps | None:
        steps = self._inner.steps(self._there(y)[0])
        if steps is None:
            return None
        start, end, span = map(self._back, (steps.start, steps.end, steps.span))
        if self._rising:
            return Steps(start, end, steps.level, steps.weight, span)
        return Steps(end, start, 1 - steps.level, steps.weight, span[:, ::-1])

    def component_moments(self) -> tuple[np.ndarray, np.ndarray]:
        center = self._inverse(self._inner.component_moments()[0])
        _require(np.isfinite(center), "some predicted values")
        sums, outer = np.zeros((3, *center.shape)), np.zeros(center.shape)
        for node in self.quadrature():
            offset = np.clip(node.points - center, -1e150, 1e150)
            valid = ~np.isnan(offset)
            offset = np.where(valid, offset, 0)
            sums += node.weights * np.stack([valid, offset, offset**2])
            outer += node.outer * node.weights * offset**2
        _require(sums[0].mean(-1) > 1 - _NEGLIGIBLE, "some predicted values")
        # The 1 spares rows that sit on a fold, where a faint tail is all the variance there is.
        if (outer.mean(-1) > (sums[2] / 2 + center**2).mean(-1) + 1).any():
            raise ValueError(
                "Through the target's transformer, the variance of some predictions is infinite or "
                "too large to integrate, as for Student's t under a logarithm. Use the quantiles "
                "of predict_dist."
            )
        shift, square = sums[1:] / sums[0]
        return center + shift, np.maximum(square - shift**2, 0)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        inner, inside = self._there(y)
        levels = self._inner.cdf(inner)
        if not self._rising:
            levels = np.minimum(1 - levels + self._inner.mass(inner), 1)
        return np.where(inside, levels, y > self._median)

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        # The Jacobian by central differences, with a step that never crosses zero from nearby.
        spread = np.where(self._spread > 0, self._spread, 1)
        size = np.where(y == 0, spread, np.minimum(np.abs(y), spread))
        step = np.maximum(1e-5 * size, 1e-10 * np.abs(y))
        below, above = self._forward(y - step), self._forward(y + step)
        inner, inside = self._there(y)
        with np.errstate(all="ignore"):
            slope = (above - below) / ((y + step) - (y - step))
            slope = np.where(
                np.isfinite(slope), slope, np.fmax(above - inner, inner - below) / step
            )
            slope = np.where(self._inner.is_atom(inner), 1, slope)  # A probability has no Jacobian.
            density = self._inner.logpdf(inner) + np.log(np.abs(slope))
        return np.where(inside & np.isfinite(slope), density, -np.inf)

    def ppf(self, levels: np.ndarray, tolerance: float = 1e-12) -> np.ndarray:
        return self._back(self._inner.ppf(levels if self._rising else 1 - levels, tolerance))

    def sample(self, picks: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        return self._back(self._inner.sample(picks, uniforms))


def transformed(targets: Sequence[Marginal], transformer: TransformerMixin) -> list[Marginal]:
    """Return the distributions of y's targets, given those of `transformer.transform(y)`."""
    quartiles = [target.ppf(np.array([0.25, 0.75])) for target in targets]
    row = np.median(quartiles, axis=(1, 2))
    inverses = [partial(_apply, transformer.inverse_transform, row, j) for j in range(len(row))]
    y_row = np.array([inverse(value) for inverse, value in zip(inverses, row, strict=True)])
    return [
        Transformed(target, quartiles[j], partial(_apply, transformer.transform, y_row, j), inverse)
        for j, (target, inverse) in enumerate(zip(targets, inverses, strict=True))
    ]
