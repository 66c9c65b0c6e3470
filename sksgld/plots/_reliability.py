"""Calibration of class probabilities."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from sksgld._calibration import reliability_bins
from sksgld.plots._axes import Display, name_of, reference_line


class ReliabilityDisplay(Display):
    """Observed frequency against stated probability; a marker's area grows with its rows.

    With two classes the event is the second class; with more, that the top class is right.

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

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Any,
        y: ArrayLike,
        *,
        n_bins: int = 10,
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot for a fitted classifier on held-out rows."""
        proba, name = estimator.predict_proba(X), name_of(estimator, name)
        return cls.from_predictions(
            y, proba, labels=estimator.classes_, n_bins=n_bins, name=name, ax=ax
        )

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_proba: ArrayLike,
        *,
        labels: ArrayLike | None = None,
        n_bins: int = 10,
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot for probabilities, given as to `metrics.expected_calibration_error`."""
        return cls(*reliability_bins(y_true, y_proba, labels, n_bins), name=name).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on one axes."""
        ax, shares = self._axes(ax), self.counts / self.counts.sum()
        error = shares @ np.abs(self.probability - self.frequency)
        reference_line(ax, [0, 1], [0, 1])
        label = f"{self.name or 'classifier'} (ECE {error:.3f})"
        (line,) = ax.plot(self.probability, self.frequency, linewidth=1, label=label)
        ax.scatter(
            self.probability, self.frequency, 8 + 400 * shares, color=line.get_color(), alpha=0.7
        )
        ax.set(xlabel="Stated probability", ylabel="Observed frequency")
        ax.legend(loc="upper left")
        return self
