"""Partial dependence, with credible bands."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from sksgld._questions.columns import as_numbers, as_series, is_discrete, quantiles, tidied
from sksgld._questions.effects import CURVE_SHARES, Feature
from sksgld._questions.wrappers import unwrap
from sksgld._table.columns.dates import Dates
from sksgld._table.columns.durations import Durations
from sksgld._table.rows import check_weights
from sksgld._utils.checks import check_fraction
from sksgld.plots._axes import Display, as_text, cell_text, label_dates, show_legend

_MAX_LEVELS, _MAX_MARKS, _ROOMY_TICKS = 15, 400, 36  # The last is in characters.


def _places(column: pd.Series) -> tuple[np.ndarray, str]:
    """Return where a continuous column's values lie on an axis, and any unit to name."""
    encoder, cells = as_numbers(column) or (None, column.to_numpy(float))
    if isinstance(encoder, Dates):
        return cells.astype("M8[s]"), ""
    return (cells / 3600, " (hours)") if isinstance(encoder, Durations) else (cells, "")


def _counts(column: pd.Series, weights: np.ndarray, values: pd.Index) -> np.ndarray:
    counts: dict[Any, float] = defaultdict(float)
    for value, weight in zip(tidied(column).tolist(), weights.tolist(), strict=True):
        counts[value] += weight
    return np.array([counts[value] for value in tidied(values.to_series())])


def _outcomes(curve: pd.DataFrame) -> list[tuple[str | None, pd.DataFrame]]:
    """Split a curve by class or target."""
    if curve.index.nlevels == 1:
        return [(None, curve)]
    kind, parts = curve.index.names[1], curve.groupby(level=1, sort=False)
    return [(f"{kind} {label}", part.droplevel(1)) for label, part in parts]


class EffectDisplay(Display):
    """The mean prediction against each of some features, with its credible band.

    The panels share their vertical scale, so that effects can be compared. Under a curve, a rug
    shows where the rows lie. A category gets a bar for each level, and the number of its rows.

    Parameters
    ----------
    curves : list of pandas.DataFrame
        Results of `effect_curve`, one for each panel.
    columns : list of array-like, default=None
        Each feature's values in the data, for the rug and the counts.
    sample_weight : array-like, default=None
        How many rows each of those values stands for.
    name : str, default=None
        The label in the legend.
    ylabel : str, default="Mean prediction"
        The label of the vertical axis.
    """

    def __init__(
        self,
        curves: Sequence[pd.DataFrame],
        columns: Sequence[Any] | None = None,
        *,
        sample_weight: Any = None,
        name: str | None = None,
        ylabel: str = "Mean prediction",
    ) -> None:
        if not len(curves) or (columns is not None and len(columns) != len(curves)):
            raise ValueError("EffectDisplay needs a feature or more, and any columns one for each.")
        self.curves, self.name, self.ylabel = list(curves), name, ylabel
        self.columns = None if columns is None else list(map(as_series, columns))
        self.sample_weight = sample_weight

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Any,
        features: Sequence[str | int] | str | int,
        *,
        coverage: float = 0.9,
        sample_weight: Any = None,
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot `effect_curve` for columns of X, by name or number. Of levels, the 15 commonest."""
        check_fraction("coverage", coverage)
        curves, columns = [], []
        for key in np.ravel(np.array(features, dtype=object)).tolist():
            feature = Feature.of(estimator, X, key, sample_weight)
            values = feature.values(None, CURVE_SHARES)
            if is_discrete(feature.column[feature.weights > 0]):
                commonest = np.argsort(
                    -_counts(feature.column, feature.weights, values), kind="stable"
                )
                values = values[np.sort(commonest[:_MAX_LEVELS])]
            curves.append(feature.curve(values, coverage))
            columns.append(feature.column)
        classes, ylabel = getattr(unwrap(estimator)[0], "classes_", None), "Mean prediction"
        if classes is not None:
            ylabel = "Probability" + (f" of {classes[1]}" if len(classes) == 2 else "")
        ylabel = f"{ylabel}, {coverage:.0%} band"
        return cls(curves, columns, sample_weight=sample_weight, name=name, ylabel=ylabel).plot(ax)

    @classmethod
    def from_predictions(
        cls,
        curves: Sequence[pd.DataFrame] | pd.DataFrame,
        columns: Sequence[Any] | None = None,
        *,
        sample_weight: Any = None,
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot a result of `effect_curve`, or a list of them."""
        curves = [curves] if isinstance(curves, pd.DataFrame) else curves
        return cls(curves, columns, sample_weight=sample_weight, name=name).plot(ax)

    def _label(self, outcome: str | None) -> str:
        return ", ".join(map(as_text, filter(None, [self.name, outcome])))

    def _draw_curves(
        self, ax: Any, curve: pd.DataFrame, column: pd.Series | None, weights: np.ndarray
    ) -> None:
        for outcome, part in _outcomes(curve):
            x, unit = _places(part.index.to_series())
            order = np.argsort(x)
            x, (estimate, lower, upper) = x[order], part.to_numpy()[order].T
            (line,) = ax.plot(x, estimate, label=self._label(outcome))
            ax.fill_between(x, lower, upper, color=line.get_color(), alpha=0.25, linewidth=0)
        if column is not None:
            known = column.notna().to_numpy()
            count = int(np.clip(weights[known].sum(), min(known.sum(), _MAX_MARKS), _MAX_MARKS))
            marks = _places(column[known])[0]
            shares = np.linspace(0, 1, count)
            marks = quantiles(marks.astype(float), weights[known], shares, between=False).astype(
                marks.dtype
            )
            marks = marks[(marks >= x[0]) & (marks <= x[-1])]
            ax.vlines(marks, 0, 0.03, "black", alpha=0.2, transform=ax.get_xaxis_transform())
        label_dates(ax, x)
        ax.set_xlabel(f"{as_text(curve.index.names[0])}{unit}")

    def _draw_levels(
        self, ax: Any, curve: pd.DataFrame, column: pd.Series | None, weights: np.ndarray
    ) -> None:
        parts, note = _outcomes(curve), ""
        for number, (outcome, part) in enumerate(parts):
            x = np.arange(len(part)) + 0.5 * (number - (len(parts) - 1) / 2) / len(parts)
            (line,) = ax.plot(x, part["estimate"], "o", markersize=4, label=self._label(outcome))
            ax.vlines(x, part["lower"], part["upper"], line.get_color(), linewidth=3, alpha=0.4)
        ticks = [[as_text(cell_text(value), 24)] for value in part.index]
        if column is not None:
            for tick, count in zip(ticks, _counts(column, weights, part.index), strict=True):
                tick.append(f"({count:,.0f})" if count >= 100 else f"({count:.3g})")
            total = tidied(column).nunique()
            note = f" (rows; {len(part)} of {total:,} levels)" if total > len(part) else " (rows)"
        if len(ticks) * max(len(text) for tick in ticks for text in tick) <= _ROOMY_TICKS:
            ax.set_xticks(range(len(ticks)), map("\n".join, ticks))
        else:
            slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor", "size": "small"}
            ax.set_xticks(range(len(ticks)), map(" ".join, ticks), **slanted)
        ax.set(xlabel=f"{as_text(curve.index.names[0], 30)}{note}", xlim=(-0.5, len(ticks) - 0.5))

    def plot(self, ax: Any = None) -> Self:
        """Draw on one axes for each feature, by default in rows of up to three."""
        axes = np.ravel(self._axes(ax, len(self.curves)))
        for number, (own, curve) in enumerate(zip(axes, self.curves, strict=True)):
            column, weights = None, np.empty(0)
            if self.columns:
                weights = check_weights(self.sample_weight, len(self.columns[number]))
                column, weights = self.columns[number][weights > 0], weights[weights > 0]
            values = curve.index.get_level_values(0).to_series()
            discrete = is_discrete(values if column is None else column)
            (self._draw_levels if discrete else self._draw_curves)(own, curve, column, weights)
            if not (place := own.get_subplotspec()) or place.is_first_col() or not number:
                own.set_ylabel(as_text(self.ylabel))
        low = min(own.dataLim.y0 for own in axes)
        high = max(own.dataLim.y1 for own in axes)
        for own in axes if high > low else []:
            own.set_ylim(low - 0.08 * (high - low), high + 0.04 * (high - low))
        show_legend(axes[-1])
        return self
