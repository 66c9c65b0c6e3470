"""Sampling Shapley values.

A walk turns a background row into the row to explain, one column at a time, and credits each column
with the change that it makes. Shapley values are the mean over all background rows and all orders.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from sksgld._questions.mixing import Mixer
from sksgld._questions.outcomes import Outcomes
from sksgld._utils.arrays import chunks
from sksgld._utils.warn import holding_warnings

#: More would average more walks, but each has a pipeline transform its rows anew.
N_PARTS = 2
#: The least orders for each row, and the least steps in all of them: few columns get more orders.
_ORDERS, _STEPS = 128, 1024
_MAX_BACKGROUND, _STEP_CELLS = 1024, 2**22


class Walks(NamedTuple):
    """Each is also taken in reverse order, which makes it exact for interactions of two columns."""

    starts: np.ndarray
    ends: np.ndarray
    weights: np.ndarray
    #: (walk, column): when each column has its turn.
    turns: np.ndarray

    @classmethod
    def of(
        cls, starts: np.ndarray, ends: np.ndarray, weights: np.ndarray, n_columns: int, seed: int
    ) -> Self:
        """Give each a random order."""
        turns = np.random.default_rng(seed).random((len(starts), n_columns)).argsort(1)
        starts, ends, weights = (np.tile(values, 2) for values in (starts, ends, weights / 2))
        return cls(starts, ends, weights, np.vstack([turns, n_columns - 1 - turns]))

    def shares(self, mixer: Mixer, known: np.ndarray, done: Callable[[int], Any]) -> np.ndarray:
        """Return their mean (column, outcome, draw) changes, given the `known` means at starts."""
        n_columns, width = self.turns.shape[1], known[0].size
        total = np.zeros((n_columns, width))
        size = max(1, _STEP_CELLS // (n_columns * max(n_columns, width)))
        for part in chunks(len(self.starts), size):
            starts, ends, weights, turns = (values[part] for values in self)
            order = turns.argsort(1)  # A step to an equal cell would change nothing.
            differ = np.take_along_axis(mixer.codes[starts] != mixer.codes[ends], order, axis=1)
            walks, steps = np.nonzero(differ)
            if len(walks):
                taken = turns[walks] <= steps[:, None]
                with holding_warnings():  # Those of the real rows have been given.
                    means = mixer.outcomes(
                        np.where(taken, ends[walks, None], starts[walks, None])
                    ).means()
                changes, first = np.empty_like(means), np.diff(walks, prepend=-1) > 0
                np.subtract(means[1:], means[:-1], out=changes[1:])
                changes[first] = means[first] - known[starts[walks[first]]]
                places = order[walks, steps], np.arange(len(walks))
                credit = sparse.csr_array((weights[walks], places), (n_columns, len(walks)))
                total += credit @ changes.reshape(len(walks), -1)
            done(len(starts))
        return total.reshape(n_columns, *known.shape[1:])


def _evenly(count: int, among: int, part: int) -> np.ndarray:
    """Each `part` gets other places."""
    return (2 * (N_PARTS * np.arange(count) + part) + 1) * among // (2 * N_PARTS * count)


def _correction(starts: np.ndarray, count: int, n_columns: int, seed: int) -> Walks:
    """Return walks from those rows to all `count` background rows, using each equally.

    Between a background and itself, every column's share is 0. So these walks' shares are the error
    of starting from only some of its rows, which is nearly the same for any row to explain.
    """
    edges = np.union1d(np.arange(count) * len(starts), np.arange(len(starts)) * count)
    weights = np.diff(edges, append=count * len(starts)) / (count * len(starts))
    return Walks.of(starts[edges // count], edges // len(starts), weights, n_columns, seed)


class Part:
    """Some of the draws, with their own sample of the background and their own walks.

    So the parts differ by their sampling errors, and intervals over all draws include those.
    """

    def __init__(
        self, number: int, background: Outcomes, ranking: np.ndarray, n_columns: int
    ) -> None:
        """The `ranking` lists the background's rows in the order of their predictions."""
        whole, count = background.predictor.ensemble, min(len(ranking), _MAX_BACKGROUND)
        self._ensemble = whole.only(whole.numbers[number::N_PARTS])
        #: The rows of the background that a mixer is to start with.
        self.kept = ranking[_evenly(count, len(ranking), number)]
        kept = replace(background, predictor=background.predictor.take(self.kept))
        self._known = self._only(kept).means()
        orders = max(_ORDERS, _STEPS // n_columns)
        starts = _evenly(orders if count > orders else count * -(-orders // count), count, number)
        weights = np.full(len(starts), 1 / len(starts))
        self._walks = Walks.of(starts, starts, weights, n_columns, number)
        self._correction = _correction(starts, count, n_columns, number) if count > orders else None
        self._error = np.zeros(())

    def _only(self, outcomes: Outcomes) -> Outcomes:
        return replace(outcomes, predictor=replace(outcomes.predictor, ensemble=self._ensemble))

    def n_walks(self, n_rows: int) -> int:
        """Return how many it still has to take, to explain so many rows."""
        first = len(self._correction.starts) if self._correction else 0
        return first + n_rows * len(self._walks.starts)

    def shares(self, mixer: Mixer, done: Callable[[int], Any]) -> Iterator[np.ndarray]:
        """Yield the (column, outcome, draw) shares of each of the mixer's rows of X."""
        own = mixer._replace(outcomes=lambda givers: self._only(mixer.outcomes(givers)))
        if self._correction:
            self._error, self._correction = self._correction.shares(own, self._known, done), None
        for end in range(len(self.kept), len(mixer.codes)):
            ending = self._walks._replace(ends=np.full(len(self._walks.ends), end))
            yield ending.shares(own, self._known, done) - self._error
