"""From a fitted model to the drift of its forecasts."""

from typing import Any

import numpy as np

from sksgld._forecast.anchors import PRIOR, Latest, anchored, blend, trend_share
from sksgld._forecast.backtest import LEAST_TIMES, Errors, Trial, backtest, recent_errors, times_of
from sksgld._forecast.groups import drifting_columns, panel_columns
from sksgld._forecast.report import describe_backtest, describe_guess
from sksgld._forecast.variances import Forecast, fit_paths
from sksgld._model.likelihoods.categorical import Categorical
from sksgld._predict.drift import Drift, Span, Trend
from sksgld._predict.ensemble import Ensemble
from sksgld._predict.paths import Path
from sksgld._sampling.settings import Settings
from sksgld._table.encoding import TableEncoder
from sksgld._table.learning import Kinds
from sksgld._table.training_rows import TrainingRows

# Without a backtest: how far all rows, and each series, walk over the span, in y's deviations.
_GUESSED_WALKS = np.array([0.5, 0.25])


def _guessed(span: Span, latest: Latest, large: np.ndarray, seed: int, caution: str) -> Drift:
    return Drift(
        span=span,
        trend=Trend((), (), 1),
        anchors=latest.anchors(PRIOR),
        paths=(Path("walk", ()), Path("walk", latest.columns)),
        variances=np.outer(large, _GUESSED_WALKS**2),
        seed=seed,
        caution=caution,
    )


def _measured(
    span: Span,
    recent: Errors,
    trials: list[Trial],
    encoder: TableEncoder,
    large: np.ndarray,
    seed: int,
    *,
    classes: bool,
) -> Drift:
    """First the mean is corrected, and then the paths are fitted to the errors that are left."""
    panel = panel_columns(encoder, recent)
    groupings = [(), panel, *((column,) for column in panel), *drifting_columns(encoder, trials)]
    groupings = list(dict.fromkeys(groupings))
    choices = [
        [Latest.of(t.recent, c, span, large) for t in trials]
        for c in ([panel] if panel else groupings)
    ]
    level = not encoder.unshrunk  # Their effects must stay whole.
    share = trend_share(trials, choices[0])
    trials = [trial.damped(share) for trial in trials]
    blends = [(*blend(trials, own, level=level, pooled=classes), own) for own in choices]
    weights, _, best = min(blends, key=lambda found: found[1])
    forecasts = []
    for (_, later, horizons, _), own in zip(trials, best, strict=True):
        anchors = own.anchors(weights)
        units = anchors.units[anchors.numbers(later.cells)]
        forecasts.append(Forecast(anchored(later, anchors, horizons), horizons, units))
    paths, variances = fit_paths(forecasts, groupings, large)
    if classes:  # The errors are those of centred logits, and centring takes from each path.
        variances *= len(variances) / max(len(variances) - 1, 1)
    anchors = Latest.of(recent, best[0].columns, span, large).anchors(weights)
    return Drift(
        span=span,
        trend=Trend.of(encoder, recent.cells[-1:], span.column, share),
        anchors=anchors,
        paths=tuple(paths),
        variances=variances,
        seed=seed,
        caution="",
    )


def measure_drift(
    settings: Settings,
    kinds: Kinds | None,
    training: TrainingRows,
    ensemble: Ensemble,
    names: list[Any],
    seed: int,
) -> tuple[Drift | None, tuple[str, ...]]:
    """Return the drift, and words about it. Without the columns' `kinds`, it is only guessed."""
    encoder, times = training.encoder, times_of(training)
    if not (encoder.time and len(distinct := np.unique(times[~np.isnan(times)]))):
        return None, ()
    span, trials = Span.of(int(encoder.time.columns[0]), distinct), list[Trial]()
    interrupted = kinds is None
    if kinds and len(distinct) >= LEAST_TIMES:
        try:
            trials = backtest(settings, kinds, ensemble.model, training, span, seed)
        except KeyboardInterrupt:
            interrupted = True
    recent = recent_errors(ensemble, training, span.last)
    # The variance of a large change in f: y's own, or a unit of a logit or a logarithm.
    large = np.where(
        settings.structure.standardize, 1, recent.f.mean(2).var(0) + recent.variances.min(0)
    )
    if not trials:
        caution = describe_guess(names[span.column], len(distinct), interrupted=interrupted)
        latest = Latest.of(recent, panel_columns(encoder, recent), span, large)
        return _guessed(span, latest, large, seed, caution), (caution,)
    classes = isinstance(ensemble.model.likelihood, Categorical)
    drift = _measured(span, recent, trials, encoder, large, seed, classes=classes)
    return drift, describe_backtest(drift, trials, encoder, names)
