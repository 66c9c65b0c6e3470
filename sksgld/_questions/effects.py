"""How the mean prediction changes when one column is set to other values."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator

from sksgld._questions.chunks import Chunk
from sksgld._questions.columns import (
    as_numbers,
    as_series,
    column_of,
    default_values,
    find_column,
    tidied,
    with_value,
)
from sksgld._questions.groups import Groups, summarise
from sksgld._questions.outcomes import Outcomes, outcomes_of
from sksgld._questions.wrappers import unwrap
from sksgld._table.columns.levels import Levels
from sksgld._table.columns.texts import Text
from sksgld._table.frames import joined_tags, read_table
from sksgld._table.rows import check_weights, dense
from sksgld._utils.checks import check_fraction
from sksgld._utils.warn import warn

_QUARTILES, CURVE_SHARES = np.array([0.25, 0.5, 0.75]), np.linspace(0.02, 0.98, 25)
_TEXTS = 10  # The commonest, which are the default values of free text.


def _changed_categories(changed: Outcomes, original: Outcomes) -> list[tuple[Levels, np.ndarray]]:
    """Return the encoders of the model's categories whose cells differ, with the changed cells."""
    now, before = changed.predictor.cells, original.predictor.cells
    return [
        (encoder, now[:, encoder.columns])
        for encoder in changed.predictor.encoder.encoders
        if isinstance(encoder, Levels)
        and not np.array_equal(now[:, encoder.columns], before[:, encoder.columns], equal_nan=True)
    ]


def _each_at(outcomes: list[Outcomes], rows: np.ndarray) -> Iterator[Chunk]:
    return (own.at(rows) for own in outcomes)


@dataclass(frozen=True)
class Feature:
    """A column of X, and the model that is to be asked about it."""

    estimator: BaseEstimator
    X: Any
    number: int
    column: pd.Series
    original: Outcomes
    #: The first row of X, if the estimator gets X as it is.
    first_row: Any
    #: How many rows each stands for.
    weights: np.ndarray
    #: Whether the model reads its words, so that any text is a value that it can be asked about.
    worded: bool

    @classmethod
    def of(cls, estimator: BaseEstimator, X: Any, feature: Any, sample_weight: Any) -> Self:
        """Find the column. If the model took its numbers for codes, it becomes a category."""
        table = read_table(X, "an effect")
        number, original = find_column("feature", feature, table), outcomes_of(estimator, X)
        column = column_of(table, number)
        inner, inner_X, _ = unwrap(estimator, X)
        names = list(getattr(inner, "feature_names_in_", []))
        own = number if inner_X is X else names.index(column.name) if column.name in names else None
        encoder = original.predictor.encoder
        kind = None if own is None else encoder.encoder_of(own)
        if isinstance(kind, Levels):
            column = column.astype("category")
        direct = inner_X is X and not sparse.issparse(table)
        first_row = nw.to_native(table[:1], pass_through=True) if direct else None
        name = f"x{number}" if column.name is None else column.name
        return cls(
            estimator,
            X,
            number,
            column.rename(name),
            original,
            first_row,
            check_weights(sample_weight, len(column)),
            isinstance(kind, Text) or any(words.source == own for words in encoder.words),
        )

    def values(self, given: Any, shares: np.ndarray) -> pd.Index:
        """Check the `values` argument. By default a continuous column gives its quantiles."""
        if given is None:
            if self.worded and self.column.dtype != "category":
                texts = tidied(self.column.map(joined_tags))
                totals = pd.Series(self.weights, texts).groupby(level=0).sum()
                return totals.nlargest(_TEXTS).index.rename(self.column.name)
            return default_values(self.column, self.weights, shares).rename(self.column.name)
        if np.ndim(given) != 1 or not len(given):
            raise ValueError(f"values must be a list of values for the feature; got {given!r}.")
        return pd.Index(as_series(given).tolist(), name=self.column.name)

    def set_to(self, value: Any) -> Outcomes:
        """Return the outcomes of X with that value in every row."""
        if self.first_row is None:
            found = outcomes_of(
                self.estimator, with_value(self.X, self.number, value), changed=True
            )
        else:
            inner, cells = unwrap(self.estimator)[0], dense(self.original.predictor.cells)
            row = inner._cells(with_value(self.first_row, self.number, value))
            own = self.original.predictor.encoder.cells_of(self.number)
            cells[:, own] = row[0, own]
            inner._watch(cells)
            found = replace(self.original, predictor=inner._predictor_of(cells))
        if not self.worded:
            self._check_level(value, _changed_categories(found, self.original))
        return found.like(self.original)

    def _check_level(self, value: Any, categories: list[tuple[Levels, np.ndarray]]) -> None:
        """A level that the model does not know gets a typical one's prediction, so say so."""
        name, in_X = self.column.name, (self.column == value).any()
        for encoder, cells in categories:
            if (cells < 0).all() and not in_X:
                raise ValueError(
                    f"values holds {value!r}, which column {name!r} has neither in X nor in fit. "
                    f"Its levels are such as {list(encoder.levels[:5])}."
                )
            if encoder.unseen(cells).all() and not pd.isna(value):
                warn(
                    f"No training row had {value!r} in column {name!r}, so its effect is only "
                    "guessed from the other levels.",
                )
        if isinstance(value, str) and not (categories or in_X or as_numbers(self.column)):
            warn(
                f"No row of X has {value!r} in column {name!r}. Check its spelling, since a "
                "pipeline may ignore a level that it does not know.",
            )

    def averages(
        self, values: pd.Index, groups: Groups, coverage: float, *, relative: bool
    ) -> pd.DataFrame:
        """Return each group's mean prediction at each value, perhaps less that at the first."""
        first, n_draws = self.set_to(values.tolist()[0]), self.original.n_draws

        def figures(compute: Callable[[np.ndarray], Iterable[Chunk]], count: int) -> np.ndarray:
            """Summarise `count` values. If `relative`, the first of them is the baseline."""
            parts = []
            for sums in first.sums(
                groups, lambda r: (c.means() for c in compute(r)), n_draws, count
            ):
                sums = sums.reshape(*sums.shape[:2], count, n_draws)
                sums = sums - sums[:, :, :1] if relative else sums
                parts.append(summarise(sums.mean(3), sums, coverage, "hazen"))
            return np.concatenate(parts).swapaxes(1, 2) / groups.sizes[:, None, None, None]

        # Values that only shift the first layer's sums share that layer.
        copies, by_place = {}, {}
        for place, value in list(enumerate(values.tolist()))[1:]:
            if first.predictor.is_shifted_in((changed := self.set_to(value)).predictor):
                copies[place] = changed.predictor.cells[0].copy()
            else:
                alone = [first] * relative + [changed]
                by_place[place] = figures(partial(_each_at, alone), len(alone))[:, -1]
        compute = partial(_each_at, [first])
        if copies:
            shifts = first.predictor.shifts(np.array([first.predictor.cells[0], *copies.values()]))
            compute = partial(first.shifted, shifts=shifts)
        by_place |= dict(
            zip([0, *copies], figures(compute, 1 + len(copies)).swapaxes(0, 1), strict=True)
        )
        found = np.stack([by_place[j] for j in range(len(values))], 1)
        if len(values.unique()) > 1 and (found == found[:, :1]).all():
            warn(
                f"The model makes no use of column {values.name!r}: it did not vary in fit, only "
                "numbers the rows, is text that showed no effect, or is dropped by a pipeline. So "
                "this says nothing of its true effect.",
            )
        return self.original.frame(found, [groups.labels, values])

    def curve(self, values: pd.Index, coverage: float) -> pd.DataFrame:
        """Return the mean prediction over all rows at each value."""
        return self.averages(
            values, Groups.of(None, self.column, self.weights), coverage, relative=False
        )


def average_effect(
    estimator: BaseEstimator,
    X: Any,
    feature: str | int,
    values: Any = None,
    *,
    by: Any = None,
    coverage: float = 0.9,
    sample_weight: Any = None,
) -> pd.DataFrame:
    """Return the mean prediction with `feature` set to each value, minus that at the first.

    For a treatment, fit with `unshrunk_features=[feature]`, or its effect is shrunk and biased. The
    effect is causal only if X holds every common cause of the treatment and y, nothing that the
    treatment changes, and each kind of row under each value. `class_weight` is ignored.

    Parameters
    ----------
    estimator : estimator
        A fitted `SGLDRegressor` or `SGLDClassifier`, which may be wrapped as for `predict_uq`.
    X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
        The rows to average over, as the outermost model takes them.
    feature : str or int
        The name or the number of a column of X.
    values : array-like, default=None
        Two or more values for it. By default they are its levels in X, in order, or its quartiles
        if it holds over 10 different numbers or dates. A value that most rows share is among them.
        Free text and tags give their 10 commonest cells.
    by : str, int, array-like of shape (n_samples,) or list, default=None
        A column of X, a label for each row, or a list of names or labels. Each group gets one.
    coverage : float, default=0.9
        The probability of the central credible interval, which holds no noise.
    sample_weight : array-like of shape (n_samples,), default=None
        How many rows each row of X stands for.

    Returns
    -------
    pandas.DataFrame
        The columns `estimate`, `lower` and `upper`, in y's units or as probabilities; they are 0 at
        the first value. The index holds any groups, the values, and then any classes or the numbers
        of several targets. With two classes, the effect is on the probability of `classes_[1]`,
        as the name of the frame's columns says.
    """
    check_fraction("coverage", coverage)
    groups = Groups.of(by, read_table(X, "average_effect"), sample_weight)
    own = Feature.of(estimator, X, feature, sample_weight)
    if len(chosen := own.values(values, _QUARTILES)) < 2:
        raise ValueError(
            f"An effect compares two values or more, but column {chosen.name!r} was given only "
            f"{chosen.tolist()}. Pass them as values=[baseline, other]."
        )
    return own.averages(chosen, groups, coverage, relative=True)


def effect_curve(
    estimator: BaseEstimator,
    X: Any,
    feature: str | int,
    values: Any = None,
    *,
    coverage: float = 0.9,
    sample_weight: Any = None,
) -> pd.DataFrame:
    """Return the mean prediction with `feature` set to each value: its partial dependence.

    Each value costs about a third of a prediction of all the rows, so pass a sample of a large
    table. To compare two values use `average_effect`, since their bands share much of their
    uncertainty.

    Parameters
    ----------
    estimator : estimator
        A fitted `SGLDRegressor` or `SGLDClassifier`, which may be wrapped as for `predict_uq`.
    X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
        The rows to average over, as the outermost model takes them.
    feature : str or int
        The name or the number of a column of X.
    values : array-like, default=None
        Values for it. By default they are its levels in X, in order, or 25 quantiles from 2% to 98%
        if it holds over 10 different numbers or dates.
    coverage : float, default=0.9
        The probability of the central credible interval at each value, which holds no noise.
    sample_weight : array-like of shape (n_samples,), default=None
        How many rows each row of X stands for.

    Returns
    -------
    pandas.DataFrame
        The columns `estimate`, `lower` and `upper`. The index holds the values, and then any
        classes or the numbers of several targets. With two classes, the curve is the probability of
        `classes_[1]`, without `class_weight`.
    """
    check_fraction("coverage", coverage)
    own = Feature.of(estimator, X, feature, sample_weight)
    return own.curve(own.values(values, CURVE_SHARES), coverage)
