"""The predictions of a fitted model for given rows, made a chunk at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Self, cast

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from sksgld._model.likelihoods.base import NumericLikelihood
from sksgld._model.likelihoods.far_tail import FarTail, FarValues
from sksgld._predict.blend import BlendedMixture
from sksgld._predict.distribution import PredictiveDistribution, from_source
from sksgld._predict.drift import Drift
from sksgld._predict.ensemble import Ensemble, Outputs, Shifts
from sksgld._predict.inputs import Given, inputs_of
from sksgld._predict.mixture import Mixture
from sksgld._predict.paths import Places, group_keys
from sksgld._predict.recall import Recall, recalling
from sksgld._predict.result import class_moments
from sksgld._table.encoding import TableEncoder
from sksgld._table.rows import dense, row_hashes, told_apart
from sksgld._utils.arrays import fill_by_chunks, log_sum_exp, midpoints
from sksgld._utils.forks import cached_property
from sksgld._utils.warn import warn

_SCALING_ROUNDS, _TINY = 20, 1e-200
_CAUTION_DRAWS = 16  # So many are kept in any case, for a `Caution` to go by.

Rows = np.ndarray | slice


class Apart(IntEnum):
    """Which unknowns get imputations of their own."""

    #: Right for each row alone, and all new levels get the same prediction.
    NONE = 0
    #: Each new level. A missing cell still cancels in a row's difference from a changed copy.
    LEVELS = 1
    #: Each missing cell too.
    CELLS = 2


@dataclass(frozen=True)
class Predictor(ABC):
    """What regression and classification share."""

    cells: Any
    encoder: TableEncoder
    ensemble: Ensemble
    recall: Recall | None
    drift: Drift | None
    #: That of the rows of which these are changed copies.
    original: "Predictor | None" = field(default=None, kw_only=True)

    @property
    def chunk_rows(self) -> int:
        """How many rows to ask for at a time."""
        return self.ensemble.chunk_rows

    @property
    def threaded(self) -> bool:
        """Whether to ask for several chunks at once."""
        return self.ensemble.threaded

    def take(self, rows: np.ndarray) -> Self:
        """Return that of some rows. One that is listed again is another row with the same cells."""
        return replace(self, cells=self.cells[rows])

    def plain(self) -> Self:
        """Return a predictor that is the posterior's alone."""
        return replace(self, recall=None)

    @abstractmethod
    def log_likelihoods(self, y: np.ndarray) -> np.ndarray:
        """Return (chain, draw, row) log densities of (row, target, 2) ranges, or of classes."""

    @abstractmethod
    def replicates(self, rng: np.random.RandomState) -> np.ndarray:
        """Return a y from each draw, (chain, draw, row[, target]). A class is its number."""

    @cached_property
    def keys(self) -> np.ndarray:
        """A different hash for each row, of what it holds."""
        if self.original:
            return self.original.keys
        return told_apart(row_hashes(self.cells, np.arange(self.cells.shape[0])))

    def _inputs(self, rows: Rows, apart: Apart) -> Given:
        given = inputs_of(
            self.encoder,
            self.ensemble,
            dense(self.cells[rows]),
            original=dense(self.original.cells[rows]) if self.original else None,
            levels_apart=bool(apart),
            row_keys=self.keys[rows] if apart == Apart.CELLS else None,
        )
        if self.drift:
            self.drift.trend.damp(given.inputs)
        return given

    def outputs(self, rows: Rows, apart: Apart = Apart.NONE) -> Outputs:
        """Evaluate the model on a chunk of rows."""
        return self._drifted(rows, self.ensemble.evaluate(*self._inputs(rows, apart)), apart)

    def steady_outputs(self, rows: Rows) -> Outputs | None:
        """Do that jointly, with each drawn blank at its mean, if there are any."""
        if not (given := self._inputs(rows, Apart.CELLS)).changes:
            return None
        return self._drifted(rows, self.ensemble.evaluate(*given[:-1]), Apart.CELLS)

    def _drifted(self, rows: Rows, outputs: Outputs, apart: Apart) -> Outputs:
        """Add the drift in place, to the rows that lie beyond the training times."""
        if not self.drift:
            return outputs
        cells = self.cells[rows]
        if (horizons := self.drift.span.horizons(self.encoder.times(cells))).any():
            own = np.s_[: len(horizons)] if horizons.all() else np.flatnonzero(horizons)
            later = dense(cells[own])
            keys: np.ndarray | None
            if apart == Apart.LEVELS and (held := self.encoder.monotone):
                # A row's own drift must not move with them, or a draw could go the wrong way.
                keys = group_keys(later, tuple(j for j in range(later.shape[1]) if j not in held))
            else:
                keys = self.keys[rows][own] if apart else None
            places = Places(later, horizons[own], keys)
            f = outputs.stored[:, : len(self.drift.variances)]
            f[..., own] = self.drift.added(f[..., own], places, self.ensemble)
        return outputs

    def shifted(self, rows: Rows, shifts: Shifts) -> Iterator[Outputs]:
        """Evaluate it jointly over rows, under each of the `shifts` of `Ensemble.shifted`."""
        found = self.ensemble.shifted(shifts, *self._inputs(rows, Apart.CELLS))
        return (self._drifted(rows, outputs, Apart.CELLS) for outputs in found)

    def is_shifted_in(self, changed: "Predictor") -> bool:
        """Tell whether `changed` copies of these rows have their sums, but for a common shift.

        That is so where some columns each go from one known value in all rows to another.
        """
        model, before, after = self.ensemble.model, self.cells, changed.cells
        if sparse.issparse(before) or sparse.issparse(after) or not model.starts_with_sums:
            return False
        differ = ((before != after) & ((before == before) | (after == after))).any(0)
        return (
            self.encoder.separates(np.flatnonzero(differ).tolist())
            and not (self.drift and differ[list(self.drift.columns)].any())
            and all((cells[:, differ] == cells[0, differ]).all() for cells in (before, after))
            and not self.encoder.imputes(np.vstack([before[0], after[0]]), differ)
        )

    def shifts(self, copies: np.ndarray) -> Shifts:
        """Return them, given the cells of the first row here and in such changed copies."""
        return self.ensemble.shifts(self.encoder.inputs(copies))

    def _fill(self, compute: Callable[[slice], Sequence[np.ndarray]]) -> list[np.ndarray]:
        return fill_by_chunks(self.cells.shape[0], self.chunk_rows, compute, threaded=self.threaded)

    def _by_chain(self, values: np.ndarray) -> np.ndarray:
        """Turn (row, draw, ...) into (chain, draw, row, ...)."""
        return values.swapaxes(0, 1).reshape(*self.ensemble.shape, len(values), *values.shape[2:])


@dataclass(frozen=True)
class Regression(Predictor):
    """Distributions in y's units."""

    correlation: np.ndarray | None
    exposure: np.ndarray | None
    follow_up: float
    far_tails: tuple[FarTail, ...]
    _warned: set[str] = field(default_factory=set)

    @property
    def _likelihood(self) -> NumericLikelihood:
        return cast(NumericLikelihood, self.ensemble.model.likelihood)

    def take(self, rows: np.ndarray) -> Self:
        exposure = None if self.exposure is None else self.exposure[rows]
        return replace(super().take(rows), exposure=exposure)

    def with_own_rows(self) -> Self:
        """Return a predictor that shares no memory with the caller's X."""
        return replace(self, cells=self.cells.copy())

    def narrowed(self, picks: np.ndarray) -> tuple[Self, np.ndarray]:
        """Return one with the draws at the shares `picks`, and their shares in it."""
        count = self.ensemble.n_draws
        draws = (picks * count).astype(np.intp)
        kept = np.union1d(draws, np.arange(0, count, -(-count // _CAUTION_DRAWS)))
        shares = (kept.searchsorted(draws) + 0.5) / len(kept)
        return replace(self, ensemble=self.ensemble.only(kept)), shares

    def chunk(self, rows: Rows, *, joint: bool = False) -> list[Mixture]:
        """Return each target's mixtures for some rows."""
        return self.mixtures(rows, self.outputs(rows, Apart.CELLS if joint else Apart.NONE))

    def mixtures(self, rows: Rows, outputs: Outputs) -> list[Mixture]:
        """Return them, given the rows' `outputs`."""
        exposure = None if self.exposure is None else self.exposure[rows]
        mixtures = self.ensemble.mixtures(outputs, exposure)
        self._caution(mixtures)
        if self.recall:
            mixtures = [recalling(mixtures[0], self.recall.look_up(dense(self.cells[rows])))]
        for tail in self.far_tails:
            own, above = mixtures[tail.target], tail.reach > 0
            sizes = np.ones(self.cells[rows].shape[0]) if exposure is None else exposure
            far = FarValues(support=own.support.widened(above, tail.end, tail.last), tail=tail)
            shares = tail.shares(sizes, self.ensemble.whole.n_draws)[:, self.ensemble.numbers]
            mixtures[tail.target] = BlendedMixture(own, far, shares, above=above)
        return mixtures

    def _caution(self, mixtures: list[Mixture]) -> None:
        for caution, mixture in zip(self.ensemble.cautions, mixtures, strict=False):
            for message in sorted(caution(cast(np.ndarray, mixture.outputs)) - self._warned):
                self._warned.add(message)
                warn(message)

    def distribution(self) -> PredictiveDistribution:
        """Return the distribution of all rows. A single target has no axis of its own."""
        n_targets = self._likelihood.n_targets
        return from_source(self, self.cells.shape[0], (n_targets,) if n_targets > 1 else ())

    def draws(self) -> np.ndarray:
        """Return each draw's means."""
        means = self._fill(
            lambda rows: [
                t.component_means() for t in self.mixtures(rows, self.outputs(rows, Apart.LEVELS))
            ]
        )
        return self._by_chain(np.stack(means, axis=-1) if len(means) > 1 else means[0])

    def log_likelihoods(self, y: np.ndarray) -> np.ndarray:
        def compute(rows: slice) -> list[np.ndarray]:
            pairs = zip(self.chunk(rows), y[rows].swapaxes(0, 1), strict=True)
            return [
                np.sum([target.draw_log_likelihoods(ranges) for target, ranges in pairs], axis=0)
            ]

        return self._by_chain(self._fill(compute)[0])

    def replicates(self, rng: np.random.RandomState) -> np.ndarray:
        picks = midpoints(self.ensemble.n_draws)
        return self._by_chain(self.distribution()._sample_at(picks, rng))


@dataclass(frozen=True)
class Classification(Predictor):
    """Class probabilities. Their mean is multiplied by any `factors`, and normalised again."""

    factors: np.ndarray | None

    def plain(self) -> Self:
        return replace(super().plain(), factors=None)

    def _logits(self, rows: Rows, apart: Apart = Apart.NONE) -> np.ndarray:
        return self._recalling(rows, self.outputs(rows, apart))

    def _recalling(self, rows: Rows, outputs: Outputs) -> np.ndarray:
        logits = outputs.exact()
        if not self.recall:
            return logits
        return self.recall.look_up(dense(self.cells[rows])).logits(logits)

    def _reduce(self, reduce: Callable[[np.ndarray], Sequence[np.ndarray]]) -> list[np.ndarray]:
        """Apply `reduce` to the (draw, class, row) logits of each chunk of rows."""
        return self._fill(lambda rows: reduce(self._logits(rows)))

    def _log_mean(self, logits: np.ndarray) -> np.ndarray:
        sums = log_sum_exp(log_softmax(logits, 1), 0)
        if self.factors is not None:
            sums += np.log((self.factors / self.factors.max()).clip(1e-300))[:, None]
        return log_softmax(sums, 0)

    def _each(self, logits: np.ndarray) -> np.ndarray:
        mean = None if self.factors is None else np.exp(self._log_mean(logits))
        return _softmax(logits) if mean is None else _with_mean(_softmax(logits), mean)

    def probabilities(self) -> np.ndarray:
        """Return the mean over draws."""
        if self.factors is not None:
            return np.exp(self.log_probabilities())
        return self._reduce(lambda logits: [_softmax(logits).mean(0).T])[0]

    def log_probabilities(self) -> np.ndarray:
        """Return its logarithm, which stays finite where it rounds to 0."""
        return self._reduce(lambda logits: [self._log_mean(logits).T])[0]

    def moments(self) -> list[np.ndarray]:
        """Return `class_moments`."""
        return self._reduce(lambda logits: class_moments([self._each(logits).mT]))

    def draws(self, apart: Apart = Apart.LEVELS) -> np.ndarray:
        """Return each draw's probabilities."""
        (probs,) = self._fill(
            lambda rows: [self._each(self._logits(rows, apart)).transpose(2, 0, 1)]
        )
        return self._by_chain(probs)

    def draw_probabilities(self, rows: Rows, outputs: Outputs) -> np.ndarray:
        """Return (row, class, draw) probabilities without `factors`, given the `outputs`."""
        return _softmax(self._recalling(rows, outputs)).transpose(2, 1, 0)

    def weighted_probabilities(self, rows: Rows) -> np.ndarray:
        """Return them with any `factors`, so that their mean is the prediction."""
        return self._each(self._logits(rows)).transpose(2, 1, 0)

    def log_likelihoods(self, y: np.ndarray) -> np.ndarray:
        def compute(rows: slice) -> list[np.ndarray]:
            logs = log_softmax(self._logits(rows), 1).transpose(2, 0, 1)
            return [np.take_along_axis(logs, y[rows, None, None], 2)[..., 0]]

        return self._by_chain(self._fill(compute)[0])

    def replicates(self, rng: np.random.RandomState) -> np.ndarray:
        edges = self.draws(Apart.CELLS).cumsum(-1)[..., :-1]
        return (rng.random((*edges.shape[:-1], 1)) > edges).sum(-1)


def _softmax(logits: np.ndarray) -> np.ndarray:
    """Work in place, as SciPy's does not."""
    logits -= logits.max(1, keepdims=True)
    np.exp(logits, out=logits)
    logits /= logits.sum(1, keepdims=True)
    return logits


def _with_mean(probs: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Shift the logits of all (draw, class, row) probabilities alike, until they have this mean.

    Reweighting each draw on its own would not do: a rare class owes its mean to a few draws.
    """

    def ratios() -> np.ndarray:
        return mean / probs.mean(0).clip(_TINY)

    for _ in range(_SCALING_ROUNDS):
        probs *= ratios()
        np.maximum(probs, _TINY, out=probs)
        probs /= probs.sum(1, keepdims=True)
    # Take off what is still too much, and share it out among the classes that have too little.
    probs *= ratios().clip(max=1)
    spare, lacking = 1 - probs.sum(1, keepdims=True), (mean - probs.mean(0)).clip(_TINY)
    return probs + spare.clip(0) * (lacking / lacking.sum(0))
