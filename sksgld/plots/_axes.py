"""Axes to draw on."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from sksgld._wrappers import unwrap


class Display:
    """A plot that remembers where it was drawn."""

    ax_: Any
    figure_: Any

    def _axes(self, ax: Any, count: int = 1) -> Any:
        """Return `count` axes, from a new figure if none is given."""
        if ax is None:
            try:
                from matplotlib import pyplot
            except ImportError as error:
                raise ImportError(
                    "sksgld.plots needs matplotlib: pip install matplotlib"
                ) from error
            _, ax = pyplot.subplots(1, count, figsize=(1 + 4.5 * count, 4), layout="constrained")
        axes = np.ravel(ax)
        if len(axes) != count:
            raise ValueError(f"ax must hold {count} axes for this display; got {len(axes)}.")
        self.ax_, self.figure_ = axes if count > 1 else axes[0], axes[0].figure
        return self.ax_


def reference_line(ax: Any, x: list[float], y: list[float]) -> None:
    """Draw the line of perfect calibration, once however many displays share the axes."""
    if not any(line.get_label() == "calibrated" for line in ax.lines):
        ax.plot(x, y, "k:", linewidth=1, label="calibrated")


def name_of(estimator: BaseEstimator, name: str | None) -> str:
    """Return `name`, or else the class of the innermost estimator."""
    return name or type(unwrap(estimator)[0]).__name__
