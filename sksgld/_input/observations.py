"""What was observed of each row, apart from X."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Observations:
    """y as (row, column) numbers, where a class is its number, and the weight of each row."""

    values: np.ndarray
    weights: np.ndarray

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: np.ndarray, weights: np.ndarray) -> Self:
        """Return the observations of some rows, under new weights."""
        return type(self)(self.values[rows], weights)
