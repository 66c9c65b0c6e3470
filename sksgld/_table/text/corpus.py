"""The distinct texts of a column."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sksgld._table.columns.levels import label
from sksgld._table.frames import Column
from sksgld._table.text.terms import Counts, canonical, count_terms, hashed
from sksgld._utils.forks import cached_property

_MAX_TEXTS, _MAX_CHARACTERS = 2**17, 2**24  # Of those that are learned from.


@dataclass(frozen=True, eq=False)
class Corpus:
    """Texts lie in the order of their `keys`: a random one, which the rows' order cannot change."""

    #: Its number.
    column: int
    texts: np.ndarray
    keys: np.ndarray
    #: Each row's text, or -1 for a blank.
    places: np.ndarray
    #: Those between tags, if the cells list any.
    separators: str

    @classmethod
    def of(cls, column: Column, number: int, separators: str) -> Self:
        """Merge the spellings of each text."""
        values, places = column.distinct
        texts = np.array([canonical(label(value), separators) for value in values], dtype=object)
        keys, first, merged = np.unique(hashed(texts), return_index=True, return_inverse=True)
        return cls(number, texts[first], keys, np.append(merged, -1)[places], separators)

    @cached_property
    def ends(self) -> np.ndarray:
        """The characters up to the end of each text."""
        return np.cumsum([len(text) + 1 for text in self.texts], dtype=np.int64)

    @cached_property
    def sample(self) -> Counts:
        """The terms of as many of the first texts as can be learned from."""
        count = min(_MAX_TEXTS, int(self.ends.searchsorted(_MAX_CHARACTERS)))
        return count_terms(self.texts[:count], self.separators)
