"""What each posterior draw predicts for chosen rows, through any wrappers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from sksgld._estimators.base import BaseSGLD
from sksgld._predict.ensemble import Outputs, Shifts
from sksgld._predict.marginal import Marginal
from sksgld._predict.predictors import Apart, Classification, Predictor, Regression, Rows
from sksgld._predict.transformed import transformed
from sksgld._questions.chunks import Chunk, ClassChunk, TargetChunk
from sksgld._questions.groups import Groups, as_frame
from sksgld._questions.wrappers import unwrap
from sksgld._utils.arrays import chunk_size, fill_by_chunks


@dataclass(frozen=True)
class Outcomes(ABC):
    """An outcome is a target, or whether a row has a class."""

    predictor: Predictor
    #: None for a single target.
    labels: pd.Index | None

    def like(self, original: "Outcomes") -> Self:
        """Return them for a changed copy of the `original` rows.

        A blank is then imputed alike in both, and no row is recalled from training.
        """
        return replace(self, predictor=replace(self.predictor.plain(), original=original.predictor))

    @property
    def keys(self) -> np.ndarray:
        """A different hash for each row."""
        return self.predictor.keys

    @property
    def n_draws(self) -> int:
        """The posterior draws."""
        return self.predictor.ensemble.n_draws

    @property
    def _threaded(self) -> bool:
        return self.predictor.threaded

    def sums(
        self,
        groups: Groups,
        compute: Callable[[np.ndarray], Iterable[np.ndarray]],
        size: int,
        count: int = 1,
    ) -> Iterator[np.ndarray]:
        """Return `Groups.sums` of `count` arrays, which have `size` numbers for each outcome."""
        width = size * (1 if self.labels is None else len(self.labels))
        chunk_rows = min(self.predictor.chunk_rows, chunk_size(width))
        return groups.sums(compute, chunk_rows, width * count, threaded=self._threaded)

    def at(self, rows: np.ndarray) -> Chunk:
        """Return what is predicted for a chunk of rows, jointly with all others."""
        return self._chunk(rows, self.predictor.outputs(rows, Apart.CELLS))

    def means(self, *, by_draw: bool = True) -> np.ndarray:
        """Return the (row, outcome[, draw]) means of all rows, each as if it were asked alone."""

        def compute(rows: slice) -> list[np.ndarray]:
            means = self._means(rows)
            return [means if by_draw else means.mean(2)]

        count, size = self.predictor.cells.shape[0], self.predictor.chunk_rows
        return fill_by_chunks(count, size, compute, threaded=self._threaded)[0]

    def _means(self, rows: slice) -> np.ndarray:
        return self._chunk(rows, self.predictor.outputs(rows)).means()

    def frame(self, figures: np.ndarray, axes: list[pd.Index | None]) -> pd.DataFrame:
        """Label (..., outcome, 3) figures, given their other `axes`."""
        return as_frame(figures + 0.0, [*axes, self.labels])

    def steady(self, rows: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Return each draw's `means` without the scatter that the rows' blanks give them."""
        if (outputs := self.predictor.steady_outputs(rows)) is None:
            return means
        own = self._chunk(rows, outputs).means()
        return own + (means - own).mean(2, keepdims=True)

    def shifted(self, rows: np.ndarray, shifts: Shifts) -> Iterator[Chunk]:
        """Yield that under each of the `shifts`."""
        return (self._chunk(rows, outputs) for outputs in self.predictor.shifted(rows, shifts))

    @abstractmethod
    def _chunk(self, rows: Rows, outputs: Outputs) -> Chunk:
        """Return what the rows' `outputs` predict."""


@dataclass(frozen=True)
class _Targets(Outcomes):
    transformers: Sequence[Any]

    @property
    def _threaded(self) -> bool:
        return super()._threaded and not self.transformers  # Those need not be safe in threads.

    def _chunk(self, rows: Rows, outputs: Outputs) -> Chunk:
        predictor = cast(Regression, self.predictor)
        found: Sequence[Marginal] = predictor.mixtures(rows, outputs)
        for transformer in self.transformers:
            found = transformed(found, transformer)
        return TargetChunk(found, predictor.follow_up)


class _Classes(Outcomes):
    labels: pd.Index

    def _means(self, rows: slice) -> np.ndarray:
        return cast(Classification, self.predictor).weighted_probabilities(rows)

    def frame(self, figures: np.ndarray, axes: list[pd.Index | None]) -> pd.DataFrame:
        """Of two classes, the second says it all."""
        if len(self.labels) != 2:
            return super().frame(figures, axes)
        frame = as_frame(figures[..., 1, :] + 0.0, axes)
        return frame.rename_axis(columns=f"probability of {self.labels[1]}")

    def _chunk(self, rows: Rows, outputs: Outputs) -> Chunk:
        return ClassChunk(cast(Classification, self.predictor).draw_probabilities(rows, outputs))


def outcomes_of(model: BaseEstimator, X: Any, *, changed: bool = False) -> Outcomes:
    """Check X against a fitted model, which may be wrapped, and bind it to the draws.

    A `changed` copy of the user's rows is not suspected of being broken.
    """
    estimator, X, transformers = unwrap(model, X)
    if not isinstance(estimator, BaseSGLD):
        raise TypeError(
            "Totals, effects and explanations need the posterior draws of an SGLDRegressor or an "
            f"SGLDClassifier, and {type(estimator).__name__} has none."
        )
    predictor = estimator._predictor(X, changed=changed)
    if isinstance(predictor, Classification):
        return _Classes(predictor, pd.Index(vars(estimator)["classes_"], name="class"))
    count = predictor.ensemble.model.likelihood.n_targets
    labels = pd.RangeIndex(count, name="target") if count > 1 else None
    return _Targets(predictor, labels, transformers)
