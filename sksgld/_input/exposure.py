"""The column that a count is in proportion to."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sksgld._input.rows import dense
from sksgld._saved import Saved


@dataclass(frozen=True)
class Exposure(Saved):
    """Its number among the raw columns, and what the user called it."""

    column: int
    name: str | int

    def read(self, cells: Any) -> np.ndarray:
        """Return it for each row, or refuse the rows."""
        values = dense(cells[:, [self.column]])[:, 0]
        if len(odd := np.flatnonzero(~(values > 0))):
            found = "missing" if np.isnan(values[odd[0]]) else f"{values[odd[0]]:g}"
            raise ValueError(
                f"The exposure, column {self.name!r}, must be above 0, but is not in {len(odd)} "
                f"row(s): at position {odd[0]} it is {found}. Fill it in, or drop those rows; one "
                "with no exposure has a count of 0. In a pipeline, pass the column on unscaled."
            )
        return values
