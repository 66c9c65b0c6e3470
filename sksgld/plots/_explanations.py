"""The columns' shares in predictions."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from sksgld._questions.columns import column_of
from sksgld._questions.explanations import explain
from sksgld._table.frames import read_table
from sksgld._utils.arrays import even_levels
from sksgld._utils.checks import check_count
from sksgld.plots._axes import Display, as_text, cell_text

_UP, _DOWN, _NO_ORDER = "#b40426", "#3b4cc0", "grey"  # The ends of "coolwarm".
_MAX_PANELS = 12


class ExplanationDisplay(Display):
    """Each column's share in the prediction, with the largest at the top.

    One row gets bars with their credible intervals, under its prediction and the base. Several rows
    get a dot each, whose colour is the rank of its number in the column. Each of several targets,
    or of over two classes, gets a panel.

    Parameters
    ----------
    explanation : pandas.DataFrame
        The result of `explain`, or some of its rows, as by `explanation.loc[[label]]`.
    X : array-like, sparse matrix or DataFrame, default=None
        Just those rows, for the cells in the labels and for the colours.
    max_columns : int, default=10
        The shares of any further columns are added up.
    """

    def __init__(self, explanation: pd.DataFrame, X: Any = None, *, max_columns: int = 10) -> None:
        check_count("max_columns", max_columns)
        index = getattr(explanation, "index", None)
        if not (isinstance(index, pd.MultiIndex) and index.names[:2] == ["row", "column"]):
            raise ValueError(
                "explanation must be the result of explain, indexed by row and column. To take "
                "one row of it, use a list: explanation.loc[[label]]."
            )
        self.explanation, self.X, self.max_columns = explanation, X, max_columns
        self._columns = index.unique("column")
        self._outcomes = index.unique(2).tolist() if index.nlevels > 2 else [None]
        self._table = None if X is None else read_table(X, type(self).__name__)
        shape = len(index) // len(self._outcomes) // len(self._columns), len(self._columns)
        if self._table is not None and self._table.shape != shape:
            raise ValueError(f"X must be the rows explained, {shape}; got {self._table.shape}.")
        if len(self._outcomes) > _MAX_PANELS:
            raise ValueError(
                f"{len(self._outcomes)} panels cannot be read. Choose up to {_MAX_PANELS}, as by "
                "explanation.loc[:, :, labels]."
            )

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Any,
        *,
        background: Any = None,
        coverage: float = 0.9,
        max_columns: int = 10,
        ax: Any = None,
    ) -> Self:
        """Plot `explain` for the rows of X."""
        explanation = explain(estimator, X, background=background, coverage=coverage)
        return cls(explanation, X, max_columns=max_columns).plot(ax)

    @classmethod
    def from_predictions(
        cls, explanation: pd.DataFrame, X: Any = None, *, max_columns: int = 10, ax: Any = None
    ) -> Self:
        """Plot a result of `explain`."""
        return cls(explanation, X, max_columns=max_columns).plot(ax)

    def _cells(self, column: int) -> pd.Series | None:
        return None if self._table is None else column_of(self._table, column)

    def _label(self, column: int, *, with_cell: bool) -> str:
        name = self._columns[column]
        label = as_text(name if isinstance(name, str) else f"x{name}", 30)
        cells = self._cells(column) if with_cell else None
        return label if cells is None else f"{label} = {as_text(cell_text(cells.iloc[0]), 20)}"

    def _dots(self, ax: Any, shares: np.ndarray, shown: list[int]) -> None:
        heights = 0.6 * (even_levels(len(shares)) - 0.5)
        for place, own in enumerate(shares.T):
            cells = self._cells(shown[place]) if place < len(shown) else None
            numbers = cells is not None and cells.dtype.kind in "biufmM"
            known = np.zeros(len(own), dtype=bool)
            if cells is not None and numbers:
                ranks = cells.rank(pct=True).to_numpy(float, na_value=np.nan)
                known = ~np.isnan(ranks)
                style = {"cmap": "coolwarm", "vmin": 0, "vmax": 1}
                ax.scatter(own[known], place + heights[known], 9, ranks[known], **style)
            ax.scatter(own[~known], place + heights[~known], 9, _NO_ORDER, alpha=0.6)

    def _draw(self, ax: Any, figures: np.ndarray, outcome: Any) -> None:
        """Take (row, column, 3) figures."""
        estimates, alone = figures[..., 0], len(figures) == 1
        order = np.argsort(-np.abs(estimates).mean(0), kind="stable").tolist()
        count = len(order) if len(order) <= self.max_columns + 1 else self.max_columns
        shown, rest = order[:count], order[count:]
        labels, shares = [self._label(j, with_cell=alone) for j in shown], estimates[:, shown]
        if rest:
            labels.append(f"{len(rest)} other columns")
            shares = np.c_[shares, estimates[:, rest].sum(1)]
        title = "" if self._table is None or alone else "Blue is a low number, and red a high one"
        if alone:
            colours = np.where(shares[0] > 0, _UP, _DOWN)
            ax.barh(range(len(labels)), shares[0], 0.7, color=colours, alpha=0.6)
            ax.hlines(range(count), *figures[0, shown, 1:].T, "black", linewidth=1.5)
            if (base := self.explanation.attrs.get("base")) is not None:
                base = base[outcome] if isinstance(base, dict) else base
                ends = (cell_text(value, 3) for value in (base + shares.sum(), base))
                title = "Predicted {}, from a base of {}".format(*ends)
        else:
            self._dots(ax, shares, shown)
        ax.axvline(0, color="black", linewidth=0.8)
        ax.set_yticks(range(len(labels)), labels)
        ax.set_title(title, fontsize="medium")
        ax.locator_params("x", nbins=5)
        what = self.explanation.columns.name or "prediction"
        if outcome is not None:
            what = f"prediction of {self.explanation.index.names[2]} {outcome}"
        ax.set(xlabel=f"Share in the {as_text(what)}", ylim=(len(labels) - 0.4, -0.6))

    def plot(self, ax: Any = None) -> Self:
        """Draw on one axes for each class or target."""
        n_lines = min(len(self._columns), self.max_columns + 1)
        alone = len(self.explanation) == len(self._columns) * len(self._outcomes)
        letters = max(len(self._label(j, with_cell=alone)) for j in range(len(self._columns))[:99])
        size = 4.5 + 0.09 * letters, max(0.3 * n_lines, 2)
        axes = np.ravel(self._axes(ax, len(self._outcomes), size))
        for own, outcome in zip(axes, self._outcomes, strict=True):
            part = self.explanation if outcome is None else self.explanation.xs(outcome, level=2)
            self._draw(own, part.to_numpy().reshape(-1, len(self._columns), 3), outcome)
        return self
