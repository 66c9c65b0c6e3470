"""Axes to draw on."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from sksgld._questions.wrappers import unwrap

_MAX_COLUMNS = 3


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
            n_rows = -(-count // _MAX_COLUMNS)
            n_columns = -(-count // n_rows)
            figure = pyplot.figure(
                figsize=(1 + 4.5 * n_columns, 1 + 3 * n_rows), layout="constrained"
            )
            ax = [figure.add_subplot(n_rows, n_columns, place + 1) for place in range(count)]
        axes = np.ravel(ax)
        if len(axes) != count:
            raise ValueError(f"ax must hold {count} axes for this display; got {len(axes)}.")
        self.ax_, self.figure_ = axes if count > 1 else axes[0], axes[0].figure
        return self.ax_


def reference_line(ax: Any, x: list[float], y: list[float]) -> None:
    """Draw the line of perfect calibration, once however many displays share the axes."""
    if not any(line.get_label() == "calibrated" for line in ax.lines):
        ax.plot(x, y, "k:", linewidth=1, label="calibrated")


def label_dates(ax: Any, x: np.ndarray) -> None:
    """Keep the horizontal labels short, if `x` is dates."""
    if x.dtype.kind == "M":
        from matplotlib.dates import ConciseDateFormatter

        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))


def as_text(label: Any) -> str:
    """Keep Matplotlib from reading a label as a formula, or from hiding it for an underscore."""
    text = str(label).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def name_of(estimator: BaseEstimator, name: str | None) -> str:
    """Return `name`, or else the class of the innermost estimator."""
    return name or type(unwrap(estimator)[0]).__name__
