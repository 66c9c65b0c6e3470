"""What each draw takes unknown inputs to be."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sksgld._model.model import Model
from sksgld._model.terms.levels import Embeddings
from sksgld._table.encoding import Unknowns
from sksgld._table.rows import scramble
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.arrays import Arrays
from sksgld._utils.forks import cached_property

#: Their name among the draws.
IMPUTATION = "imputation"
_ROWS = 1000


def _populations(
    model: Model, positions: np.ndarray
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Yield the inputs that look up levels, and each draw's `Embeddings.population` of new ones."""
    for term, weights in zip(model.terms, model.split(positions), strict=True):
        if isinstance(term, Embeddings):
            yield term.feeds, *term.population(weights[0][:, 0])


def with_imputations(draws: Arrays, rows: TrainingRows, model: Model, seed: list[int]) -> Arrays:
    """Give each draw the values that it adds to the inputs that are unknown."""
    positions, cells = draws["position"], rows.cells[rows.evidence.rows[rows.spread(_ROWS)]]
    found = rows.encoder.imputations(cells, positions.shape[:2], np.random.default_rng(seed))
    flat = found.reshape(-1, found.shape[2])
    for fed, offsets, roots in _populations(model, positions.reshape(len(flat), -1)):
        flat[:, fed] = offsets + (roots @ flat[:, fed, None])[..., 0]
    return draws | {IMPUTATION: flat.reshape(found.shape).astype(positions.dtype)}


@dataclass(frozen=True)
class Imputations:
    """A draw stores one value for each input. That serves any prediction for one row at a time.

    Jointly, different unknowns need different values. So each one borrows from another draw, which
    its key chooses. That needs no state, and a row gets the same values in any call.
    """

    #: (draw, input)
    stored: np.ndarray
    positions: np.ndarray
    model: Model

    @cached_property
    def _units(self) -> tuple[np.ndarray, list[tuple[slice, np.ndarray]]]:
        """Return the values in a form that any draw can use, and each draw's root of covariance.

        Embeddings turn and stretch from draw to draw, so new ones are taken back to unit noise.
        """
        units, found = self.stored.astype(np.float64), []
        for fed, offsets, roots in _populations(self.model, self.positions):
            units[:, fed] = np.linalg.solve(roots, (units[:, fed] - offsets)[..., None])[..., 0]
            found.append((fed, roots))
        return units, found

    def changes(self, draws: np.ndarray, unknowns: Unknowns) -> np.ndarray:
        """Return what each draw adds to its stored value, for each of the keys that is not 0."""
        (units, roots), (rows, inputs) = self._units, np.nonzero(unknowns.keys)
        keys, places = np.unique(unknowns.keys[rows, inputs], return_inverse=True)
        salts = scramble(np.arange(1, len(units) + 1, dtype=np.uint64))[draws, None]
        lenders = (scramble(scramble(keys) + salts) % np.uint64(len(units))).view(np.int64)
        changes = units.take((lenders * units.shape[1]).take(places, 1) + inputs)
        if (common := unknowns.common_shares[inputs]).any():
            changes *= np.sqrt(1 - common)
            changes += (np.sqrt(common) - 1) * units[draws].take(inputs, 1)
        else:
            changes -= units[draws].take(inputs, 1)
        for fed, own in roots:
            first = fed.indices(units.shape[1])[0]
            if (chosen := inputs >= first).any():
                at = inputs[chosen] - first, np.unique(rows[chosen], return_inverse=True)[1]
                noise = np.zeros((len(changes), own.shape[1], at[1].max() + 1))
                noise[:, *at] = changes[:, chosen]
                changes[:, chosen] = (own[draws] @ noise)[:, *at]
        return changes
