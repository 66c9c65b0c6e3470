"""The inputs that a column's words or tags give."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from sksgld._table.columns.base import ColumnEncoder
from sksgld._table.frames import Column
from sksgld._table.inputs import Input, InputGroup, Tier
from sksgld._table.text.corpus import Corpus
from sksgld._table.text.terms import Counts, count_terms, tf_idf
from sksgld._utils.arrays import places_in
from sksgld._utils.forks import cached_property

_CHUNK_CHARACTERS = 2**20


def vectors_of(counts: Counts, terms: np.ndarray, idf: np.ndarray | None) -> sparse.csr_array:
    """Return the texts' weights for just those `terms`. Without an `idf` they are counts.

    Other terms still add to a text's length, as the rarest of these would. So a new text is weighed
    as a training text is.
    """
    places, found = places_in(terms, counts.terms).astype(np.int32), counts.matrix
    own, values = places[found.indices], found.data
    if idf is not None:
        values = tf_idf(counts, np.where(places >= 0, idf[places], idf.max()))
    known = np.flatnonzero(own >= 0)
    starts = known.searchsorted(found.indptr).astype(np.int32)
    return sparse.csr_array((values[known], own[known], starts), (found.shape[0], len(terms)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Words(ColumnEncoder):
    """Further cells for the raw column `source`. Its own `columns` come after all raw ones.

    They are a text's main components, and then a score for each trait of y: what a ridge regression
    predicts from the rest of the text. A text that the regression learned from keeps the score that
    the other folds gave it, in `fit` and ever after. So no score has seen its own row's y.
    """

    source: int
    separators: str
    #: Sorted hashes, and their weights. Tags have none, so that their effects add up.
    terms: np.ndarray
    idf: np.ndarray | None
    #: The places of the commonest terms, and their (term, component) loadings.
    common: np.ndarray
    loadings: np.ndarray
    #: (term, score)
    coefficients: np.ndarray
    #: Of the texts that were learned from: their sorted hashes, and (text, score) held-out scores.
    keys: np.ndarray
    held_out: np.ndarray
    #: The cells of a blank.
    blank: np.ndarray

    @cached_property
    def _weights(self) -> np.ndarray:
        """Of each term: its loadings, and then its coefficients."""
        loadings = np.zeros((len(self.terms), self.loadings.shape[1]), np.float32)
        loadings[self.common] = self.loadings
        return np.hstack([loadings, self.coefficients])

    @cached_property
    def _idf(self) -> np.ndarray | None:
        return None if self.idf is None else self.idf.astype(np.float32)  # NumPy is slow on halves.

    def project(self, counts: Counts, keys: np.ndarray) -> np.ndarray:
        """Return the cells of some texts."""
        cells = vectors_of(counts, self.terms, self._idf) @ self._weights
        places = places_in(self.keys, keys)
        cells[places >= 0, self.loadings.shape[1] :] = self.held_out[places[places >= 0]]
        return cells

    def cells_of(self, column: Column) -> np.ndarray:
        """Return those of the source's rows."""
        corpus = column.once(Corpus.of, self.source, self.separators)
        return self.complete(corpus, np.empty((0, len(self.blank))))

    def complete(self, corpus: Corpus, first: np.ndarray) -> np.ndarray:
        """Return those of a corpus' rows, given those of its `first` texts."""
        parts, done = [first], len(first)
        starts = done + np.unique(corpus.ends[done:] // _CHUNK_CHARACTERS, return_index=True)[1]
        for start, end in pairwise([*starts, len(corpus.texts)]):
            counts = count_terms(corpus.texts[start:end], self.separators)
            parts.append(self.project(counts, corpus.keys[start:end]))
        return np.vstack([*parts, self.blank])[corpus.places]

    def describe(self) -> list[Input]:
        count, n_scores = self.loadings.shape[1], self.coefficients.shape[1]
        own = InputGroup(f"column {self.source} words", 1.0, 1 / max(count, 1))
        scores = InputGroup(f"column {self.source} scores", 1.0, 1 / max(n_scores, 1))
        return [
            Input(Tier.PLAIN, self.source, own if j < count else scores) for j in self.scaler.used
        ]

    @cached_property
    def _input_columns(self) -> np.ndarray:
        return self.scaler.used
