"""A backtest in plain words."""

from typing import Any

import numpy as np

from sksgld._forecast.backtest import LEAST_TIMES, Trial
from sksgld._predict.drift import Drift
from sksgld._table.columns.durations import Durations
from sksgld._table.encoding import TableEncoder

_UNITS = {"years": 365.25 * 86400, "days": 86400, "hours": 3600, "minutes": 60}
_LEAST_SHARE = 0.05  # A smaller part of the drift is not worth a word.


def describe_guess(name: Any, n_times: int, *, interrupted: bool) -> str:
    """Say why the drift was not measured."""
    cause = f"the fit had only {n_times} time(s), and a backtest needs {LEAST_TIMES}"
    if n_times >= LEAST_TIMES:
        cause = "the fit was interrupted" if interrupted else "the earlier rows gave no usable fit"
    return (
        f"The drift along column {name!r} could not be measured: {cause}. So predictions "
        "beyond the training times are wide, by a guess. If that column is no time, set time=None."
    )


def _length(value: float, *, seconds: bool) -> str:
    if not seconds:
        return f"{value:.4g} of its units"
    unit = next((unit for unit, size in _UNITS.items() if value >= 2 * size), "seconds")
    return f"{value / _UNITS.get(unit, 1):.3g} {unit}"


def describe_backtest(
    drift: Drift, trials: list[Trial], encoder: TableEncoder, names: list[Any]
) -> tuple[str, ...]:
    """Say what was tried, what it showed, and what forecasts now do about that."""

    def named(columns: tuple[int, ...]) -> str:
        return " and ".join(repr(names[column]) for column in columns)

    span, furthest = drift.span, max(trial.horizons.max() for trial in trials)
    seconds = isinstance(encoder.encoder_of(span.column), Durations)
    squares = [np.mean(t.later.errors**2 / (t.later.variances + t.later.f.var(2))) for t in trials]
    found = [
        f"{len(trials)} fit(s) on earlier rows forecast up to "
        f"{_length(furthest * span.length, seconds=seconds)} ahead along {named((span.column,))}; "
        f"their errors were {np.sqrt(np.mean(squares)):.1f} times the size that they expected"
    ]
    noise = np.mean([1 / (1 / trial.later.variances).mean(0) for trial in trials], axis=0)
    parts = drift.variances * [path.sizes(np.array(furthest)) ** 2 for path in drift.paths]
    shares: dict[str, float] = {}
    for path, share in zip(drift.paths, (parts.T / (parts.sum(1) + noise)).mean(1), strict=True):
        who = f"the rows of one {named(path.columns)}" if path.columns else "all rows of a time"
        shares[who] = shares.get(who, 0) + share * (path.shape != "noise")
    shared = [f"{share:.0%} by {who}" for who, share in shares.items() if share >= _LEAST_SHARE]
    words = ", ".join(shared) or "by hardly any rows"
    found.append(f"that far ahead, the variance of drift and noise is shared {words}")
    each = f" of each {named(drift.anchors.columns)}" * bool(drift.anchors.columns)
    found.append(f"the trend goes on at {drift.trend.share:.0%} of its pace")
    near, far = 1 - drift.anchors.kept[:, 0].mean(1)
    if max(near, far) >= _LEAST_SHARE:
        found.append(
            f"the latest level{each} takes the model's place by {near:.0%} at the next time, and "
            f"by {far:.0%} far ahead"
        )
    return tuple(found)
