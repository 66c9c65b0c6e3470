"""All the columns of levels at once. Each level's inputs are worked out beforehand."""

from collections.abc import Sequence

import numpy as np

from sksgld._table.columns.levels import Levels


class Tabulated:
    """Gives the `inputs` and the `missingness` of its encoders side by side, by look-ups."""

    def __init__(self, encoders: Sequence[Levels]) -> None:
        self.columns = np.concatenate([encoder.columns for encoder in encoders])
        # Every cell that has no level gets what -1 does.
        codes = [np.arange(-1.0, len(encoder.levels))[:, None] for encoder in encoders]
        inputs = [encoder.inputs(own) for encoder, own in zip(encoders, codes, strict=True)]
        factors = [encoder.missingness(own) for encoder, own in zip(encoders, codes, strict=True)]
        self._inputs, self._factors = (np.concatenate(t, axis=None) for t in (inputs, factors))
        heights, widths = np.array([table.shape for table in inputs]).T
        #: Of each input: its column, and where its numbers for the code 0 and for the next lie.
        self._sources = np.arange(len(encoders)).repeat(widths)
        starts = (heights * widths).cumsum() - heights * widths + widths
        self._starts = np.concatenate(
            [a + np.arange(n) for a, n in zip(starts, widths, strict=True)]
        )
        self._strides = widths.repeat(widths)

    def _places(self, cells: np.ndarray) -> np.ndarray:
        codes = np.fmax(cells, -1).astype(np.intp)
        return codes.take(self._sources, 1) * self._strides + self._starts

    def inputs(self, cells: np.ndarray) -> np.ndarray:
        """Map (row, column) cells to (row, input) numbers."""
        return self._inputs.take(self._places(cells))

    def missingness(self, cells: np.ndarray) -> np.ndarray:
        """Map them to the factors on the imputations."""
        return self._factors.take(self._places(cells))
