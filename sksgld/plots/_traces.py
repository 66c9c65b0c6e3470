"""Traces with their autocorrelation."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from sksgld._questions.wrappers import unwrap
from sksgld._utils.late import load
from sksgld.plots._axes import Display, as_text, show_legend

_MAX_LAG = 50


class TraceDisplay(Display):
    """One line for each chain, and its autocorrelation, on a pair of axes.

    Chains that mix overlap, have no trend, and lose their autocorrelation within a few draws.

    Parameters
    ----------
    traces : array-like of shape (n_chains, n_draws)
        The quantity at each draw.
    name : str, default="Value"
        The label of the vertical axis.
    """

    def __init__(self, traces: ArrayLike, *, name: str = "Value") -> None:
        self.traces, self.name = check_array(traces, ensure_min_features=2), name

    @classmethod
    def from_estimator(cls, estimator: BaseEstimator, X: Any = None, *, ax: Any = None) -> Self:
        """Plot the log likelihood (of the scaled y) or, given X, the prediction for its first row.

        For a classifier that is the probability of the top class; for several targets, the first.
        Under `noise="auto"` chains have different noise models, so their log likelihoods differ.
        """
        inner, X, _ = unwrap(estimator, X)
        if X is None:
            traces = inner.diagnostics_.traces["log_likelihood"]
            display = cls.from_predictions(traces, name="Log likelihood", ax=ax)
            if getattr(inner, "noise_", None) == "mixed":
                display.ax_[0].set_title("Levels differ, as noise models do", fontsize="medium")
            return display
        draws = inner.predict_draws(X[:1])[:, :, 0]
        if draws.ndim == 3:
            draws = draws[..., draws.mean((0, 1)).argmax() if hasattr(inner, "classes_") else 0]
        return cls.from_predictions(draws, name="Prediction", ax=ax)

    @classmethod
    def from_predictions(cls, traces: ArrayLike, *, name: str = "Value", ax: Any = None) -> Self:
        """Plot any (n_chains, n_draws) array, such as one row of `predict_draws`."""
        return cls(traces, name=name).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on two axes."""
        trace_ax, lag_ax = self._axes(ax, 2)
        lags = min(_MAX_LAG, self.traces.shape[1] // 2) + 1
        with np.errstate(invalid="ignore"):  # A chain that never moved is fully correlated.
            array_stats = load("arviz_stats.base").array_stats
            correlations = np.nan_to_num(array_stats.autocorr(self.traces), nan=1.0)[:, :lags]
        for number, (trace, correlation) in enumerate(zip(self.traces, correlations, strict=True)):
            (line,) = trace_ax.plot(trace, linewidth=0.8)
            lag_ax.plot(correlation, color=line.get_color(), label=f"chain {number}")
        lag_ax.axhline(0, color="black", linestyle=":", linewidth=1)
        trace_ax.set(xlabel="Draw", ylabel=as_text(self.name))
        lag_ax.set(xlabel="Lag (draws)", ylabel="Autocorrelation")
        if len(self.traces) <= 8:
            show_legend(lag_ax)
        return self
