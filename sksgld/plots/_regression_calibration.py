"""Calibration of predictive distributions."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from sksgld._questions.calibration import predicted_rows
from sksgld._questions.wrappers import predict_dist
from sksgld.metrics import pit_values
from sksgld.plots._axes import Display, as_text, name_of, reference_line, show_legend


class RegressionCalibrationDisplay(Display):
    """Observed against nominal coverage, and a histogram of PIT values, on a pair of axes.

    A curve under the diagonal, or a U-shaped histogram, means intervals that are too narrow.
    For counts and piles the values are randomised, as by `sksgld.metrics.pit_values`, with the
    seed `random_state`.

    Parameters
    ----------
    pit : array-like
        The predictive distribution function of each row at its y.
    name : str, default=None
        The label in the legend.
    """

    def __init__(self, pit: ArrayLike, *, name: str | None = None) -> None:
        self.pit, self.name = np.ravel(pit), name

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Any,
        y: ArrayLike,
        *,
        name: str | None = None,
        ax: Any = None,
        random_state: Any = 0,
    ) -> Self:
        """Plot for a fitted regressor on held-out rows."""
        return cls.from_predictions(
            y,
            predict_dist(estimator, X),
            name=name_of(estimator, name),
            ax=ax,
            random_state=random_state,
        )

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        prediction: Any,
        *,
        name: str | None = None,
        ax: Any = None,
        random_state: Any = 0,
    ) -> Self:
        """Plot for the result of `predict_dist`, or a `(mean, std)` tuple."""
        pit = pit_values(y_true, prediction, random_state=random_state)
        return cls(pit[predicted_rows(prediction)], name=name).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on two axes, or on one for the coverage curve alone."""
        alone = ax is not None and np.size(ax) == 1
        curve, *rest = np.ravel(self._axes(ax, 1 if alone else 2))
        nominal = np.linspace(0, 1, 101)
        needed = np.sort(2 * np.abs(self.pit - 0.5))
        observed = np.searchsorted(needed, nominal, side="right") / len(needed)
        reference_line(curve, [0, 1], [0, 1])
        (line,) = curve.plot(nominal, observed, label=self.name and as_text(self.name))
        curve.set(xlabel="Nominal coverage of the central interval", ylabel="Observed coverage")
        show_legend(curve, loc="upper left")
        for histogram in rest:
            reference_line(histogram, [0, 1], [1, 1])
            density, edges = np.histogram(self.pit, 10, (0, 1), density=True)
            histogram.stairs(density, edges, color=line.get_color(), linewidth=1.5)
            histogram.set(xlabel="PIT value", ylabel="Density")
        return self
