"""Calibration of class probabilities."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.base import BaseEstimator

from sksgld._questions.calibration import read_probabilities, reliability_bins
from sksgld._utils.checks import check_option
from sksgld.plots._axes import Display, as_text, name_of, reference_line, show_legend

_COVERAGE = 0.9
_CROWDED = 0.5  # The share of rows in one bin from which "auto" takes quantiles.


def _strategy_on(ax: Any) -> str | None:
    """Return how the first display on some axes made its bins, which its line carries."""
    lines = [] if ax is None else np.ravel(ax)[0].lines
    return next(filter(None, (getattr(line, "_binning", None) for line in lines)), None)


class ReliabilityDisplay(Display):
    """Observed frequency against stated probability, with 90% intervals for the frequency.

    With two classes the event is the second class; with more, that the top class is right. A
    marker's area grows with its rows. The intervals are Clopper and Pearson's.

    Parameters
    ----------
    probability, frequency, counts : array-like of shape (n_bins,)
        The mean stated probability, the observed frequency and the rows of each filled bin.
    name : str, default=None
        The label in the legend.
    """

    def __init__(
        self,
        probability: ArrayLike,
        frequency: ArrayLike,
        counts: ArrayLike,
        *,
        name: str | None = None,
    ) -> None:
        self.probability, self.frequency = np.asarray(probability), np.asarray(frequency)
        self.counts, self.name = np.asarray(counts), name
        self._strategy: str | None = None
        self._error = np.average(np.abs(self.probability - self.frequency), weights=self.counts)

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Any,
        y: ArrayLike,
        *,
        n_bins: int = 10,
        strategy: str = "auto",
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot for a fitted classifier on held-out rows."""
        proba, name = estimator.predict_proba(X), name_of(estimator, name)
        return cls.from_predictions(
            y, proba, labels=estimator.classes_, n_bins=n_bins, strategy=strategy, name=name, ax=ax
        )

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_proba: Any,
        *,
        labels: ArrayLike | None = None,
        n_bins: int = 10,
        strategy: str = "auto",
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot for probabilities or a `UQResult`, given as to `metrics.expected_calibration_error`.

        Bins have equal widths under `strategy="uniform"`, and equal rows under `"quantile"`.
        `"auto"` takes quantiles if one of two classes is rare, so that most rows would share a bin.
        On axes that hold another display, it does as that one did.
        """
        check_option("strategy", strategy, ("auto", "uniform", "quantile"))
        bins = reliability_bins(y_true, y_proba, labels, n_bins)
        binary = read_probabilities(y_true, y_proba, labels)[0].shape[1] == 2
        if strategy == "auto":
            crowded = binary and bins[2].max() > _CROWDED * bins[2].sum()
            strategy = _strategy_on(ax) or ("quantile" if crowded else "uniform")
        display = uniform = cls(*bins, name=name)
        if strategy == "quantile":
            bins = reliability_bins(y_true, y_proba, labels, n_bins, quantiles=True)
            display = cls(*bins, name=name)
            display._error = uniform._error  # So that the legend agrees with the metric.
        display._strategy = strategy
        return display.plot(ax)

    def _intervals(self) -> tuple[np.ndarray, np.ndarray]:
        hits, tail = self.frequency * self.counts, (1 - _COVERAGE) / 2
        low = stats.beta.ppf(tail, hits, self.counts - hits + 1)
        high = stats.beta.isf(tail, hits + 1, self.counts - hits)
        return np.where(self.frequency > 0, low, 0), np.where(self.frequency < 1, high, 1)

    def plot(self, ax: Any = None) -> Self:
        """Draw on one axes, zoomed to the bins. Where they crowd near 0, the scale is a root."""
        ax, shares = self._axes(ax), self.counts / self.counts.sum()
        reference_line(ax, [0, 1], [0, 1])
        label = f"{as_text(self.name or 'classifier')} (ECE {self._error:.3f})"
        (line,) = ax.plot(self.probability, self.frequency, linewidth=1, label=label)
        line._binning = self._strategy
        style = {"color": line.get_color(), "alpha": 0.7}
        ax.scatter(self.probability, self.frequency, 8 + 200 * shares, **style)
        ax.vlines(self.probability, *self._intervals(), linewidth=1, **style)
        # Of every display on these axes, and without the diagonal.
        drawn = [c.get_datalim(ax.transData).get_points() for c in ax.collections]
        low, high = np.min(drawn), np.max(drawn)
        limits = low - (high - low) / 20, high + (high - low) / 20
        if np.median(self.probability) < high / 10 or ax.get_xscale() == "function":
            root = (lambda p: np.sign(p) * np.sqrt(np.abs(p)), lambda r: r * np.abs(r))
            ax.set_xscale("function", functions=root)
            ax.set_yscale("function", functions=root)
            ticks = sorted({float(f"{p:.1g}") for p in high * np.linspace(0, 1, 7) ** 2})
            ax.set(xticks=ticks, yticks=ticks)
            limits = -high / 1000, limits[1]
        ax.set(xlabel="Stated probability", ylabel="Observed frequency", xlim=limits, ylim=limits)
        show_legend(ax, loc="upper left")
        return self
