"""What a column's blanks mean: hidden values, or an effect of their own.

Hidden values are sampled, and no input marks them: beside a mark, the rows could not tell what
those values do from what the mark does. A blank with an effect of its own is marked, and gets the
mean of the values that its row suggests.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from sksgld._table.columns.base import ColumnEncoder, Sample, is_blank
from sksgld._table.copula import Copula
from sksgld._table.normal import JointNormal
from sksgld._table.rows import dense
from sksgld._table.scaling import normal_scores
from sksgld._table.targets.observations import Observations
from sksgld._utils.arrays import chunk_size, chunks, fill_by_chunks

#: A chain chooses among so many versions of a row, and those of all rows hold so many inputs.
MIN_CHOICES, MAX_CHOICES, MAX_INPUTS = 8, 32, 2**25
_SCORE = 4  # The standard errors by which y must differ in the rows of a blank.
# A rough fit gets the spread of y only roughly right, so that must differ by this factor too.
_SPREAD = 1.5
_MEAN_SIZE = (2 / np.pi) ** 0.5  # That of a standard normal number.
# One version stands for all that a row's weight counts, which is too few for a table of counts.
_MAX_WEIGHT = 3


def _shifts(blanks: np.ndarray, traits: np.ndarray) -> np.ndarray:
    """Return by how many standard errors the (row, trait) traits differ in (row, column) blanks."""
    counts, centred = blanks.sum(0), (traits - traits.mean(0)) / traits.std(0).clip(1e-9)
    return np.abs(centred.T @ blanks) / np.sqrt(np.maximum(counts * (1 - counts / len(blanks)), 1))


def _residuals(scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return y's scores less what each row's known cells predict, in units of that prediction's."""
    both, own = np.hstack([y, scores]), np.arange(y.shape[1])
    joint = JointNormal.learn(both, weights, np.zeros(both.shape[1], dtype=bool))
    both[:, own] = np.nan

    def piece(some: slice) -> list[np.ndarray]:
        means, _, covariances = joint.given(both[some])
        return [(y[some] - means[:, own]) / np.sqrt(covariances[:, own, own])]

    return fill_by_chunks(len(y), chunk_size(np.isnan(both).sum(1).max() ** 2), piece)[0]


def _telling(copula: Copula, cells: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Tell in which columns a blank says more of y than the rest of its row does."""
    if not (blanks := copula.blank(cells)).any():
        return np.zeros(blanks.shape[1], dtype=bool)
    residuals = _residuals(copula.scores(cells), y, weights)
    sizes, counts = np.abs(residuals), blanks.sum(0)
    own = sizes.T @ blanks / np.maximum(counts, 1)
    rest = sizes.T @ ~blanks / np.maximum(len(y) - counts, 1)
    apart = own > _SPREAD * np.maximum(rest, _MEAN_SIZE)
    apart |= _SPREAD * own < np.minimum(rest, _MEAN_SIZE)
    shifted, spread = (_shifts(blanks, normal_scores(a)) > _SCORE for a in (residuals, sizes))
    return (shifted | spread & apart).any(0)


def with_hidden_values(
    copula: Copula, cells: Any, rows: np.ndarray, observed: Observations, width: int, most: float
) -> Copula:
    """Say which columns' blanks are `drawn`, where a row has about `width` inputs.

    None is if it has more than the `most` blanks, or there is no room for its rows' versions.
    """
    blanks, weights = copula.blanks_in(cells, rows), observed.weights
    room = MAX_INPUTS // width - len(rows) * sparse.issparse(cells)
    counts, holed = blanks.sum(0), np.zeros(len(rows), dtype=bool)
    drawn = counts <= most
    if counts[drawn].any():
        some = copula.sample(len(rows), len(copula.columns))
        own = dense(cells[rows[some]][:, copula.columns])
        drawn &= ~_telling(copula, own, observed.scores()[some], weights[some])
    for number in sorted(np.flatnonzero(counts), key=counts.__getitem__):
        own = blanks[:, number]
        drawn[number] &= MIN_CHOICES * np.count_nonzero(holed | own) <= room
        drawn[number] &= weights[own].mean() <= _MAX_WEIGHT
        holed |= own & drawn[number]
    return replace(copula, drawn=drawn)


def own_effects(encoder: ColumnEncoder, sample: Sample, copula: Copula | None) -> np.ndarray:
    """Return the size, from 0 to 1, of the input that marks the blanks of each of its columns.

    Where the `copula` does not fill them in, it grows with their number, since a few would be
    memorised, and is 1 if y is clearly different in their rows.
    """
    effects, filled = np.zeros(len(encoder.columns)), np.zeros(len(encoder.columns), dtype=bool)
    if copula:
        filled = np.isin(encoder.columns, copula.columns[copula.filled])
        effects[np.isin(encoder.columns, copula.columns[~copula.drawn])] = 1
    left = np.flatnonzero((sample.missing | bool(encoder.blanks.size)) & ~filled)
    for part in chunks(len(left), chunk_size(len(sample.weights))):
        blanks = is_blank(dense(sample.cells[:, left[part]]), encoder.blanks)
        total = np.maximum(blanks.mean(0) * sample.n_rows, 1)
        by_number = np.interp(np.log(total), np.log(sample.tuning.blank_rows), (0, 1))
        shifts = _shifts(blanks, np.hstack([sample.scores, np.abs(sample.scores)]))
        effects[left[part]] = np.maximum(by_number, shifts.max(0) > _SCORE)
    return effects
