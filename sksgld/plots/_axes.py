"""Axes to draw on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from sksgld._questions.wrappers import unwrap

_MAX_COLUMNS = 3
#: A legend of more entries, or of more characters in one, would hide what is drawn.
_FEW_ENTRIES, _SHORT_ENTRY = 5, 32
_LEGEND_ROWS = 16


class Display:
    """A plot that remembers where it was drawn."""

    ax_: Any
    figure_: Any

    def _axes(self, ax: Any, count: int = 1, size: tuple[float, float] = (4.5, 3)) -> Any:
        """Return `count` axes, from a new figure with panels of that `size` if none is given."""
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
                figsize=(1 + size[0] * n_columns, 1 + size[1] * n_rows), layout="constrained"
            )
            ax = [figure.add_subplot(n_rows, n_columns, place + 1) for place in range(count)]
            figure._own_size = figure.get_size_inches().copy()  # type: ignore[attr-defined]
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


def as_text(label: Any, most: int = 40) -> str:
    """Keep Matplotlib from reading a label as a formula, or from hiding it for an underscore.

    A long one loses its middle, since labels often differ only at their ends.
    """
    text = " ".join(
        (", ".join(map(str, label)) if isinstance(label, tuple) else str(label)).split()
    )
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[1 - most // 2 :]}"
    text = text.replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def cell_text(value: Any, digits: int = 6) -> str:
    """Return a cell as people write it. A number keeps its whole part."""
    if pd.isna(value) is True:
        return "blank"
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if 10**digits <= abs(float(value)) < 1e15 else f"{value:.{digits}g}"
    return str(value).removesuffix(" 00:00:00")


def show_legend(ax: Any, *, last: Sequence[str] = (), title: Any = None, loc: str = "best") -> None:
    """List the labels, ending with those of `last`. A large legend goes beside the axes."""
    entries = list(zip(*ax.get_legend_handles_labels(), strict=True))
    if not entries:
        return
    entries.sort(key=lambda entry: last.index(entry[1]) if entry[1] in last else -1)
    handles, labels = zip(*entries, strict=True)
    style: dict[str, Any] = {"loc": loc}
    if beside := len(labels) > _FEW_ENTRIES or max(map(len, labels)) > _SHORT_ENTRY:
        columns = -(-len(labels) // _LEGEND_ROWS)
        style = {
            "loc": "upper left",
            "bbox_to_anchor": (1, 1),
            "fontsize": "small",
            "ncols": columns,
        }
    legend = ax.legend(handles, labels, title=title, **style)
    if beside and hasattr(ax.figure, "_own_size"):
        room = legend.get_window_extent().width / ax.figure.dpi
        ax.figure.set_size_inches(ax.figure._own_size + np.array([room, 0]))


def name_of(estimator: BaseEstimator, name: str | None) -> str:
    """Return `name`, or else the class of the innermost estimator."""
    return name or type(unwrap(estimator)[0]).__name__
