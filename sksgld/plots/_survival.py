"""Survival curves with credible bands, beside Kaplan and Meier's."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.base import BaseEstimator

from sksgld._predict.distribution import PredictiveDistribution
from sksgld._predict.result import index_of
from sksgld._questions.calibration import as_distribution, predicted_rows
from sksgld._questions.groups import Groups, as_frame, summarise
from sksgld._questions.wrappers import predict_dist
from sksgld._table.frames import read_table
from sksgld._table.targets.censoring import read_ranges
from sksgld._table.targets.labels import as_floats, is_censored, read_numbers
from sksgld._utils.arrays import chunk_size
from sksgld._utils.checks import check_fraction
from sksgld._utils.warn import warn
from sksgld.plots._axes import Display, as_text, show_legend

_MAX_CURVES, _N_TIMES, _N_DRAWS = 10, 20, 200  # Matplotlib has ten colours.


def _kaplan_meier(ranges: np.ndarray) -> pd.Series | None:
    """Return P(Y > t) from each t on, if the rows are censored on one side alone."""
    lower, upper = ranges.T
    exact, times = lower == upper, np.unique(ranges[np.isfinite(ranges)])
    if np.isinf(upper[~exact]).all():
        found = stats.ecdf(stats.CensoredData.right_censored(lower, ~exact)).sf.evaluate(times)
        return pd.Series(np.r_[1, found], np.r_[-np.inf, times])
    if np.isin(lower[~exact], [-np.inf, 0]).all() and np.isfinite(upper).all():
        mirrored = stats.ecdf(stats.CensoredData.right_censored(-upper, ~exact))
        times = np.unique(upper)
        return pd.Series(mirrored.cdf.evaluate(np.nextafter(-times, -np.inf)), times)
    return None


def _default_times(dist: PredictiveDistribution, ranges: np.ndarray | None) -> np.ndarray:
    """Return evenly spaced times up to the follow-up, and more where the curves fall."""
    pool = dist[:: len(dist) // 100 + 1].ppf(np.linspace(0.01, 0.99, 25)).ravel()
    pool = pool if ranges is None else ranges[np.isfinite(ranges)]
    last = min(pool.max(), dist._follow_up.min())
    first = 0 if 0 <= pool.min() < last / 4 else min(pool.min(), last)
    dense = np.quantile(pool.clip(first, last), np.linspace(0, 1, _N_TIMES))
    return np.union1d(np.linspace(first, last, _N_TIMES), dense)


class SurvivalDisplay(Display):
    """P(Y > t) against t, for single rows or as the mean over groups of rows, with credible bands.

    Kaplan and Meier's estimate for each group is drawn in dashed steps. It needs no model, so a
    curve that parts from its steps by more than chance is in doubt. But the steps are biased too,
    if within a group the rows at higher risk were watched for a longer or a shorter time.

    Parameters
    ----------
    curves : pandas.DataFrame
        The columns `estimate`, `lower` and `upper`, indexed by any groups and then by the time.
    kaplan_meier : dict, default=None
        For each group's label, or for None, a series of P(Y > t) from each t of its index on.
    name : str, default=None
        The label in the legend.
    """

    def __init__(
        self,
        curves: pd.DataFrame,
        kaplan_meier: Mapping[Any, pd.Series] | None = None,
        *,
        name: str | None = None,
    ) -> None:
        self.curves, self.kaplan_meier, self.name = curves, dict(kaplan_meier or {}), name

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Any,
        y: ArrayLike | None = None,
        *,
        by: Any = None,
        times: ArrayLike | None = None,
        coverage: float = 0.9,
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot for a fitted regressor. `by` is a column of X, or a label for each row.

        Without it, each of up to ten rows gets a curve, and more rows get their mean. By default
        the `times` end at the last follow-up.
        """
        dist, groups = predict_dist(estimator, X), Groups.of(by, read_table(X, "SurvivalDisplay"))
        return cls._of(dist, y, groups, index_of(X), times, coverage, name).plot(ax)

    @classmethod
    def from_predictions(
        cls,
        prediction: Any,
        y: ArrayLike | None = None,
        *,
        by: ArrayLike | None = None,
        times: ArrayLike | None = None,
        coverage: float = 0.9,
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot the result of `predict_dist`. Out of fold there are no joint draws, and no bands."""
        dist = as_distribution(prediction)
        if by is not None and np.shape(by) != (len(dist),):
            raise ValueError(f"by must be a label for each of the {len(dist)} rows; got {by!r}.")
        groups = Groups.of(by, np.empty((len(dist), 0)))
        return cls._of(dist, y, groups, None, times, coverage, name).plot(ax)

    @classmethod
    def _of(
        cls,
        dist: PredictiveDistribution,
        y: Any,
        groups: Groups,
        index: Any,
        times: Any,
        coverage: float,
        name: str | None,
    ) -> Self:
        check_fraction("coverage", coverage)
        if dist._target_shape or (groups.labels is not None and len(groups.labels) > _MAX_CURVES):
            raise ValueError(f"SurvivalDisplay takes one target, and up to {_MAX_CURVES} groups.")
        rows, ranges = np.arange(len(dist))[predicted_rows(dist)], None
        if y is not None:
            ranges = (
                read_ranges(y) if is_censored(y) else read_numbers(y, cls.__name__).repeat(2, 1)
            )
            if ranges.shape != (len(dist), 2):
                raise ValueError(f"y must have one target for each of the {len(dist)} rows.")
            ranges = ranges[rows]
        dist, groups = dist[rows], groups.take(rows)
        steps = {} if ranges is None else cls._steps(ranges, groups)
        if groups.labels is None and 1 < len(dist) <= _MAX_CURVES:
            labels = pd.Index(
                list(rows if index is None else index), name="row", tupleize_cols=False
            )
            groups = Groups(np.arange(len(dist)), labels, np.ones(len(dist)))
        times = (
            _default_times(dist, ranges) if times is None else np.unique(as_floats("times", times))
        )
        width = len(times) * (_N_DRAWS + 1)
        sums = groups.sums(
            lambda own: [dist[own]._draw_sf(times, _N_DRAWS)],
            chunk_size(width),
            width,
            threaded=False,
        )
        draws = np.concatenate(list(sums)) / np.bincount(groups.codes)[:, None, None]
        figures = summarise(draws[..., -1], draws[..., :-1], coverage, "hazen")
        if len(dist._sources) > 1:
            figures[..., 1:] = figures[..., :1]
        return cls(
            as_frame(figures, [groups.labels, pd.Index(times, name="time")]), steps, name=name
        )

    @staticmethod
    def _steps(ranges: np.ndarray, groups: Groups) -> dict[Any, pd.Series]:
        labels = [None] if groups.labels is None else groups.labels.tolist()
        found = {own: _kaplan_meier(ranges[groups.codes == j]) for j, own in enumerate(labels)}
        if any(steps is None for steps in found.values()):
            warn(
                "Kaplan and Meier's estimate needs censoring on one side alone, so it is left out.",
            )
        return {label: steps for label, steps in found.items() if steps is not None}

    def plot(self, ax: Any = None) -> Self:
        """Draw on one axes."""
        ax, index, colors = self._axes(ax), self.curves.index, {}
        times = index.unique("time").to_numpy()
        labels = index.droplevel("time")[:: len(times)].tolist() if index.nlevels > 1 else [None]
        parts = self.curves.to_numpy().reshape(len(labels), len(times), 3).transpose(0, 2, 1)
        for label, (estimate, lower, upper) in zip(labels, parts, strict=True):
            text = ", ".join(as_text(word) for word in (self.name, label) if word is not None)
            (line,) = ax.plot(times, estimate, label=text or "model")
            ax.fill_between(times, lower, upper, color=line.get_color(), alpha=0.2, linewidth=0)
            colors[str(label)] = line.get_color()
        dashed = {"linestyle": "--", "linewidth": 1}
        for label, steps in self.kaplan_meier.items():
            x = steps.index.to_numpy().clip(times[0])
            ax.step(x, steps, where="post", color=colors.get(str(label), "black"), **dashed)
        if self.kaplan_meier and "Kaplan-Meier" not in ax.get_legend_handles_labels()[1]:
            ax.plot([], [], color="black", label="Kaplan-Meier", **dashed)
        ax.set(xlabel="t", ylabel="P(Y > t)", ylim=(-0.02, 1.02))
        if len(times) > 1:
            ax.set_xlim(times[0], times[-1])
        title = as_text(tuple(name for name in index.names[:-1] if name is not None))
        show_legend(ax, last=["Kaplan-Meier"], title=title)
        return self
