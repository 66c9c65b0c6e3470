"""A column of free text, of tags or of keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from sksgld._table.columns.base import Sample
from sksgld._table.columns.categories import Categories
from sksgld._table.columns.recurring import Recurring
from sksgld._table.frames import Column
from sksgld._table.text.corpus import Corpus
from sksgld._utils.arrays import places_in

BLANK_KEY = -1.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Text(Recurring):
    """A cell is the hash of its text. Most of a text's inputs are those of its `Words`.

    Texts that recur, and blanks, may also be the levels of a `category`. All others are one more.
    """

    kind = "free text"
    coded = True
    ordered = False
    separators: str
    #: The sorted hashes of those levels.
    keys: np.ndarray = field(default_factory=lambda: np.empty(0))
    #: Whether it is a key, or said nothing of y. Its cells are then 0, as if it were absent.
    unused: bool = False

    @classmethod
    def claim(cls, columns: Mapping[int, Column]) -> list[Self]:
        return [
            cls(columns=np.array([number]), separators=own.separators, unused=own.unused)
            for number, column in columns.items()
            if (own := column.reading) and own.free
        ]

    def read(self, columns: Sequence[Column], *, fitting: bool) -> list[np.ndarray]:
        if self.unused:
            return [np.zeros(len(columns[0].values))]
        corpus = columns[0].once(Corpus.of, int(self.columns[0]), self.separators)
        return [np.append(corpus.keys.astype(np.float64), np.nan)[corpus.places]]

    def learn(self, sample: Sample) -> Self:
        """Which texts are to be levels is known only once the words have had their turn."""
        return self

    def _codes(self, cells: np.ndarray) -> np.ndarray:
        return 1.0 + places_in(self.keys, np.fmax(cells, BLANK_KEY))

    def with_levels(self, keys: np.ndarray, sample: Sample) -> Self:
        """Return it with those texts as levels."""
        if not len(keys):
            return self
        own = replace(self, keys=keys)
        category = Categories(columns=self.columns, levels=tuple(map(str, range(len(keys) + 1))))
        return replace(
            own, category=category.learn(replace(sample, cells=own._codes(sample.cells)))
        )
