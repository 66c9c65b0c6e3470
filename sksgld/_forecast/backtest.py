"""Short fits on the earlier times, and their errors on the times after those."""

import time
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from sksgld._model.model import Model
from sksgld._predict.backends import ensemble_of
from sksgld._predict.drift import Span, Trend
from sksgld._predict.ensemble import Ensemble
from sksgld._predict.inputs import inputs_of
from sksgld._sampling.defaults import choose_model, count_intercepts, shortened
from sksgld._sampling.recovery import StepSizeError
from sksgld._sampling.run import sample
from sksgld._sampling.settings import Settings
from sksgld._table.learning import Kinds, learned
from sksgld._table.rows import dense
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.arrays import fill_by_chunks

#: The shares of the distinct times that the fits see, and of the span that they forecast.
_CUTS, _REACH = (0.55, 0.7, 0.85), 0.35
LEAST_TIMES = 5
_STEP_SHARE = 0.42  # With it, the backtest takes less time than the fit.
_CHAINS, _DRAWS_A_CHAIN, _RECENT_DRAWS = 2, 16, 8
_MAX_LATER, _MAX_RECENT, _LEAST_ROWS = 3000, 50_000, 3
_USUAL, _SPIKE = 0.95, 3  # A quantile of the errors' sizes, and a factor on it.
_MAX_CELLS, _LEAST_VARIANCE = 2**23, 1e-100


class Errors(NamedTuple):
    """How a model does on some rows. Arrays are (row, target), on the scale of f."""

    cells: np.ndarray
    times: np.ndarray
    #: (row, target, draw)
    f: np.ndarray
    #: What y says that the mean of f lacks, and the variance that the noise gives that.
    errors: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(
        cls,
        ensemble: Ensemble,
        training: TrainingRows,
        numbers: np.ndarray,
        trend: Trend | None = None,
    ) -> Self:
        """Predict some rows as a forecast would, without the shocks of their times."""
        encoder, likelihood = training.encoder.without_shocks, ensemble.model.likelihood
        cells = dense(training.cells[training.evidence.rows[numbers]])

        def piece(some: slice) -> list[np.ndarray]:
            given = inputs_of(encoder, ensemble, cells[some])
            if trend:
                trend.damp(given.inputs)
            return [ensemble.outputs(*given).T]

        (outputs,) = fill_by_chunks(
            len(cells), ensemble.chunk_rows, piece, threaded=ensemble.threaded
        )
        targets = training.targets[numbers].T.astype(np.float64)
        found = likelihood.errors(np.ascontiguousarray(outputs.T), targets, ensemble.hyper)
        f, errors, variances = (a.T for a in found)
        variances = variances / training.observed.weights[numbers, None]
        return cls(cells, encoder.times(cells), f, errors, variances.clip(_LEAST_VARIANCE))

    def without_spikes(self) -> Self:
        """Cut back the few errors that dwarf the rest, as on a holiday that had not yet come round.

        They would rule every variance. But a rare event's error is as large as its variance.
        """
        scales = np.sqrt(self.variances + self.f.var(2))
        usual = np.quantile(np.abs(self.errors) / scales, _USUAL, axis=0, method="higher")
        most = _SPIKE * np.maximum(np.maximum(usual, 1) * scales, self.variances)
        return self._replace(errors=self.errors.clip(-most, most))

    @property
    def seen(self) -> np.ndarray:
        """Each y on the scale of f."""
        return self.f.mean(2) + self.errors

    @property
    def precisions(self) -> np.ndarray:
        """One over the errors' variances: the noise's, and what they have beyond that."""
        weights = self.variances**-2
        excess = np.average(self.errors**2 - self.variances, axis=0, weights=weights)
        return 1 / (self.variances + excess.clip(0))


class Trial(NamedTuple):
    """A fit on the earlier times: its errors on its own latest rows, and on later ones."""

    recent: Errors
    later: Errors
    horizons: np.ndarray
    #: The later rows' f, had the trend stopped at the last time.
    held: np.ndarray

    def damped(self, share: float) -> Self:
        """Return it with that share of the trend, as near as the two versions of f tell."""
        f = self.held + share * (self.later.f - self.held)
        return self._replace(later=self.later._replace(f=f, errors=self.later.seen - f.mean(2)))


def times_of(training: TrainingRows) -> np.ndarray:
    """Return those of the distinct rows."""
    return training.encoder.times(training.cells)[training.evidence.rows]


def recent_errors(ensemble: Ensemble, training: TrainingRows, last: float) -> Errors:
    """Return those of the later half of the times up to the `last`, in their order."""
    numbers = np.flatnonzero((times := times_of(training)) <= last)
    numbers = numbers[np.argsort(times[numbers], kind="stable")]
    distinct = np.unique(times[numbers])
    numbers = numbers[times[numbers] >= distinct[(len(distinct) - 1) // 2]]
    width = max(training.cells.shape[1], _RECENT_DRAWS * ensemble.model.likelihood.n_outputs)
    numbers = numbers[-min(_MAX_RECENT, _MAX_CELLS // width + 1) :]
    return Errors.of(ensemble.few(max(_RECENT_DRAWS // ensemble.shape[0], 1)), training, numbers)


def backtest(
    settings: Settings,
    kinds: Kinds,
    model: Model,
    training: TrainingRows,
    span: Span,
    seed: int,
) -> list[Trial]:
    """Each fit learns its inputs anew from the `kinds` of the columns, and keeps the likelihood.

    So f has one scale in all of them. They share any `max_time` evenly.
    """
    times, trials, rng = times_of(training), [], np.random.default_rng(seed)
    distinct = np.unique(times[~np.isnan(times)])
    places = np.unique(np.multiply(_CUTS, len(distinct)).round().astype(int))
    most = max(
        min(_MAX_LATER // model.likelihood.n_targets, _MAX_CELLS // training.cells.shape[1]), 100
    )
    limit = settings.max_time and settings.max_time / len(places)
    for place in places.tolist():
        last, started = float(distinct[place - 1]), time.perf_counter()
        if len(early := np.flatnonzero(~(times > last))) < _LEAST_ROWS:
            continue
        own = training.take(early)
        if not np.ptp(own.observed.values, axis=0).any() and np.ptp(training.observed.values):
            continue  # As before a launch. Such a fit says nothing of one that has seen y vary.
        given = own.cells, own.evidence.rows, own.observed, settings.scaling, settings.tuning
        encoder, cells = learned(kinds, *given, count_intercepts(settings, own.observed))
        own = replace(
            own, cells=cells, encoder=replace(encoder, exposure=training.encoder.exposure)
        )
        short = choose_model(settings, own.encoder.describe(), len(own), model.likelihood, seed)
        hurried = replace(shortened(settings, short, own, _CHAINS, _STEP_SHARE), max_time=limit)
        try:
            results, _ = sample(hurried, short, own, seed + place, started)
        except StepSizeError:  # The fit itself has its draws, and the report counts the trials.
            continue
        if results.interrupted:
            raise KeyboardInterrupt
        ensemble = ensemble_of(settings.backend, short, results.draws).few(_DRAWS_A_CHAIN)
        end = max(last + _REACH * span.length, distinct[place])
        later = np.flatnonzero((times > last) & (times <= end))
        later = rng.permutation(later)[:most]
        every = replace(training, cells=cells, encoder=own.encoder)
        recent, errors = recent_errors(ensemble, every, last), Errors.of(ensemble, every, later)
        held = Errors.of(
            ensemble, every, later, Trend.of(own.encoder, recent.cells[-1:], span.column, 0)
        )
        trials.append(
            Trial(recent, errors.without_spikes(), (errors.times - last) / span.length, held.f)
        )
    return trials
