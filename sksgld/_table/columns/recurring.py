"""A column in which some values, as they recur, are also the levels of a category."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from sksgld._table.columns.base import ColumnEncoder
from sksgld._table.columns.categories import Categories
from sksgld._table.inputs import Input


@dataclass(frozen=True, eq=False, kw_only=True)
class Recurring(ColumnEncoder):
    """Its only inputs are those of its `category`, if it has one."""

    needs_every_row = True

    category: Categories | None = None

    @abstractmethod
    def _codes(self, cells: np.ndarray) -> np.ndarray:
        """Return the category's cells."""

    def describe(self) -> list[Input]:
        return self.category.describe() if self.category else []

    def inputs(self, cells: np.ndarray) -> np.ndarray:
        return self.category.inputs(self._codes(cells)) if self.category else cells[:, :0]

    def missingness(self, cells: np.ndarray) -> np.ndarray:
        return self.category.missingness(self._codes(cells)) if self.category else cells[:, :0]

    def imputations(
        self, cells: Any, shape: tuple[int, ...], rng: np.random.Generator
    ) -> np.ndarray:
        own = self.category
        return own.imputations(cells, shape, rng) if own else np.empty((*shape, 0))
