"""How much evidence the rows are, given their weights and their repeats."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np
from scipy.special import xlogy

from sksgld._table.rows import distinct_rows, row_hashes
from sksgld._table.targets.observations import Observations

WEIGHTINGS = ("auto", "frequency", "relative", "copies")

_MAX_PARTS = 256  # Wider tables are compared by blocks of columns.
# Where a table holds nearly every possible row, the estimate of chance is up to five times too low.
_MIN_CHANCE_SHARE = 0.2
_FEW_ROWS = 10  # Among so few distinct rows, a value that only one has need not be rare.


@dataclass(frozen=True)
class FarRows:
    """Distinct rows in which one target lies far out, on the side of that `sign`."""

    rows: np.ndarray
    observed: Observations
    target: int
    sign: int
    #: What `bounds` stated for that side, or NaN.
    end: float
    #: Whether they are a real tail, which counts in the predictions, rather than errors.
    real: bool
    #: The total weight of all rows, each times any exposure.
    size: float

    @property
    def values(self) -> np.ndarray:
        """That target's."""
        return self.observed.values[:, self.target]


@dataclass(frozen=True)
class Evidence:
    """The numbers of the distinct rows, their y, and how many observations each counts for."""

    rows: np.ndarray
    observed: Observations
    #: How often each was listed, whatever its weights.
    listings: np.ndarray
    #: A hash of the rows and of their weights as given.
    fingerprint: int
    #: "frequency", "relative" or "copies".
    weighting: str
    #: How many times more these weights are than those of "auto".
    excess: float
    #: How many rows "auto" took for mere copies of others.
    n_copies: int
    #: Further distinct rows, which the network is not to fit.
    far: tuple[FarRows, ...] = ()


def _typical(weights: np.ndarray) -> float:
    """Return the unit in which the weights sum to their perplexity, exp(entropy).

    In units of their mean, heavy rows are memorised. Summing to Kish's effective size, they say so
    little that intervals are far too wide.
    """
    shares = weights / weights.max()
    return float(weights.max() * np.exp(xlogy(shares, shares).sum() / shares.sum()))


def _others_like(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return small codes for the same groups, and how many other rows share each row's."""
    _, codes, counts = np.unique(codes, return_inverse=True, return_counts=True)
    return codes, counts[codes] - 1


def _variables(X: Any, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a code for each row and column. The columns of a one-hot encoding count as one."""
    edges = np.linspace(0, X.shape[1], min(X.shape[1], _MAX_PARTS) + 1).astype(np.intp)
    variable = np.zeros(len(rows), dtype=np.int64)
    for start, end in pairwise(edges):
        codes = _others_like(row_hashes(X[:, start:end], rows))[0]
        joint = _others_like(variable * len(rows) + codes)[0]
        if codes.max() > 1 or joint.max() > variable.max() + 1:
            yield variable
            joint = codes
        variable = joint
    yield variable


def _repeat_by_chance(X: Any, targets: np.ndarray, rows: np.ndarray, counts: np.ndarray) -> float:
    """Say, from 0 to 1, whether the table is so coarse that rows would coincide about that often.

    A row's probability is estimated column by column, from the other distinct rows that agree
    with it so far and, where there are none, from the column alone. So one fine column, or many
    coarse ones, make it tiny, while columns that only restate one another do not.
    """
    if counts.max() == 1 or (counts % 1).any():
        return 0.0
    # The more rows would be lost as copies, the smaller the share of repeats to be explained.
    needed = max(_MIN_CHANCE_SHARE, 1 / counts.mean()) * np.count_nonzero(counts > 1)
    n = len(rows)
    pseudo_count = min(1, _FEW_ROWS / n)
    groups, agreeing, expected = np.zeros(n, dtype=np.int64), np.full(n, n - 1), np.full(n, n * 1.0)
    for variable in chain([row_hashes(targets, rows)], _variables(X, rows)):
        codes, alike = _others_like(variable)
        groups, still = _others_like(groups * n + codes)
        alone = (alike + pseudo_count) / (n - 1 + pseudo_count)
        given = np.where(still, still + alone, np.minimum(alone * (agreeing + 1), 1))
        expected *= given / (agreeing + 1)
        agreeing = still
        if expected.sum() < needed / 2:
            return 0.0
    return min(1.0, float(np.log2(2 * expected.sum() / needed)))


def weigh(cells: Any, observed: Observations, weighting: str) -> Evidence:
    """Merge equal rows, and scale their total weights.

    Under "auto", the unit of evidence is a distinct row, unless the table is coarse enough to
    repeat by chance. Then it is a row as listed or, in a table of counts, each one counted.
    Where chance explains only a part of the repeats, the unit lies in between.
    """
    targets, weights = observed.identity, observed.weights
    rows, totals, listings, fingerprint = distinct_rows(cells, targets, weights)
    unit, n_copies = _typical(totals), int(listings.sum()) - len(rows)

    def in_units_of(unit: float, name: str, excess: float = 1.0, n_copies: int = 0) -> Evidence:
        merged = observed.take(rows, totals / unit)
        return Evidence(rows, merged, listings, fingerprint, name, excess, n_copies)

    if weighting in ("relative", "copies"):
        return in_units_of(unit, weighting)
    if chance := _repeat_by_chance(cells, targets, rows, listings if n_copies else totals):
        each = _typical(weights[weights > 0]) if n_copies else 1.0
        unit, n_copies = unit ** (1 - chance) * each**chance, round(n_copies * (1 - chance))
    if weighting == "frequency" or unit == 1:
        return in_units_of(1.0, "frequency", excess=unit)
    return in_units_of(unit, "relative", n_copies=n_copies)
