"""What each draw takes unknown inputs to be."""

from dataclasses import dataclass

import numpy as np

from sksgld._model.terms.levels import Embeddings
from sksgld._table.encoding import Unknowns
from sksgld._table.rows import scramble
from sksgld._utils.forks import cached_property


@dataclass(frozen=True)
class Imputations:
    """A draw stores one value for each input. That serves any prediction for one row at a time.

    Jointly, different unknowns need different values. So each one borrows from another draw, which
    its key chooses. That needs no state, and a row gets the same values in any call.
    """

    #: (draw, input)
    stored: np.ndarray
    positions: np.ndarray
    embeddings: Embeddings | None

    @cached_property
    def _units(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the values in a form that any draw can use, and each draw's root of covariance.

        Embeddings turn and stretch from draw to draw, so new ones are taken back to unit noise.
        """
        units = self.stored.astype(np.float64)
        if not self.embeddings:
            return units, np.empty((len(units), 0, 0))
        populations = zip(*map(self.embeddings.population, self.positions), strict=True)
        offsets, roots = map(np.array, populations)
        embedded = units[:, self.embeddings.inputs]
        embedded[:] = np.linalg.solve(roots, (embedded - offsets)[..., None])[..., 0]
        return units, roots

    def values(self, draws: slice, unknowns: Unknowns | None) -> np.ndarray:
        """Return (draw, input, row) values. With no `unknowns`, one row stands for all."""
        stored = self.stored[draws, :, None]
        if unknowns is None:
            return stored
        (units, roots), (rows, inputs) = self._units, np.nonzero(unknowns.keys)
        salts = scramble(np.arange(1, len(units) + 1, dtype=np.uint64))[draws, None]
        lenders = scramble(scramble(unknowns.keys[rows, inputs]) + salts) % np.uint64(len(units))
        common = unknowns.common_shares[inputs]
        changes = np.zeros((len(stored), *unknowns.keys.T.shape))
        changes[:, inputs, rows] = (np.sqrt(common) - 1) * units[draws, inputs]
        changes[:, inputs, rows] += np.sqrt(1 - common) * units[lenders, inputs]
        if self.embeddings:
            changes[:, self.embeddings.inputs] = roots[draws] @ changes[:, self.embeddings.inputs]
        return stored + changes
