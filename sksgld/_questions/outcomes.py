"""What each posterior draw predicts for chosen rows, through any wrappers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from sksgld._estimators.base import BaseSGLD
from sksgld._predict.follow_up import warn_of_means
from sksgld._predict.marginal import Marginal
from sksgld._predict.noise import uniforms
from sksgld._predict.predictors import Classification, Predictor, Regression
from sksgld._predict.transformed import transformed
from sksgld._questions.wrappers import unwrap
from sksgld._utils.arrays import chunk_size, fill_by_chunks

_CHUNKS_AT_ONCE = 4  # For threads to share.


@dataclass(frozen=True)
class Outcomes(ABC):
    """An outcome is a target, or whether a row has a class. Results are (row, outcome, ...)."""

    predictor: Predictor
    #: None for a single target.
    labels: pd.Index | None

    def like(self, original: "Outcomes") -> Self:
        """Return them for a changed copy of the `original` rows.

        A blank is then imputed alike in both, and no row is recalled from training.
        """
        return replace(self, predictor=replace(self.predictor.plain(), given_keys=original.keys))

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

    def _chunk_rows(self, width: int) -> int:
        n_outcomes = 1 if self.labels is None else len(self.labels)
        return min(self.predictor.chunk_rows, chunk_size(width * n_outcomes))

    def block_rows(self, width: int) -> int:
        """Return how many rows to ask for at a time, if each outcome takes `width` numbers."""
        return _CHUNKS_AT_ONCE * self._chunk_rows(width)

    def _fill(
        self, rows: np.ndarray, width: int, compute: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        (found,) = fill_by_chunks(
            len(rows),
            self._chunk_rows(width),
            lambda some: [compute(rows[some])],
            threaded=self._threaded,
        )
        if not np.isfinite(found).all():
            raise ValueError(
                "Through the target's transformer, some rows have an infinite mean: their "
                "predictions reach far beyond the data, or past the transformer's range. Fit y as "
                "it is."
            )
        return found

    def means(self, rows: np.ndarray) -> np.ndarray:
        """Return each draw's means."""
        return self._fill(rows, self.n_draws, self._means)

    def samples(self, rows: np.ndarray, count: int) -> np.ndarray:
        """Return the mean over draws, and then `count` joint samples with their noise."""
        salts = np.random.default_rng(0).integers(2**64, size=(1, count), dtype=np.uint64)
        picks = (np.arange(count) + 0.5) / count

        def compute(own: np.ndarray) -> np.ndarray:
            means, samples = self._samples(own, picks, uniforms(self.keys[own], salts, None)[:, 0])
            return np.concatenate([means.mean(2, keepdims=True), samples], axis=2)

        return self._fill(rows, count, compute)

    @abstractmethod
    def _means(self, rows: np.ndarray) -> np.ndarray:
        """Return `means` for one chunk."""

    @abstractmethod
    def _samples(
        self, rows: np.ndarray, picks: np.ndarray, levels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return those, and the samples of the draws at the shares `picks` at uniform `levels`."""


@dataclass(frozen=True)
class _Targets(Outcomes):
    transformers: Sequence[Any]

    @property
    def _threaded(self) -> bool:
        return super()._threaded and not self.transformers  # Those need not be safe in threads.

    def _marginals(self, rows: np.ndarray) -> Sequence[Marginal]:
        found: Sequence[Marginal] = cast(Regression, self.predictor).chunk(rows, joint=True)
        for transformer in self.transformers:
            found = transformed(found, transformer)
        return found

    def _draw_means(self, part: Marginal) -> np.ndarray:
        means, variances = part.component_moments()
        if (last := cast(Regression, self.predictor).follow_up) < np.inf:
            warn_of_means(last, means.mean(1), means.var(1) + variances.mean(1))
        return means

    def _means(self, rows: np.ndarray) -> np.ndarray:
        return np.stack([self._draw_means(part) for part in self._marginals(rows)], axis=1)

    def _samples(
        self, rows: np.ndarray, picks: np.ndarray, levels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        pairs = [(self._draw_means(t), t.sample(picks, levels)) for t in self._marginals(rows)]
        means, samples = (np.stack(parts, axis=1) for parts in zip(*pairs, strict=True))
        return means, samples


class _Classes(Outcomes):
    def _means(self, rows: np.ndarray) -> np.ndarray:
        return cast(Classification, self.predictor).joint_probabilities(rows)

    def _samples(
        self, rows: np.ndarray, picks: np.ndarray, levels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        means = self._means(rows)
        edges = means.cumsum(1)[:, :-1, (picks * self.n_draws).astype(np.intp)]
        classes = (levels[:, None] > edges).sum(1, keepdims=True)
        return means, classes == np.arange(means.shape[1])[:, None]


def outcomes_of(model: BaseEstimator, X: Any) -> Outcomes:
    """Check X against a fitted model, which may be wrapped, and bind it to the draws."""
    estimator, X, transformers = unwrap(model, X)
    if not isinstance(estimator, BaseSGLD):
        raise TypeError(
            "Totals and effects need the posterior draws of an SGLDRegressor or an SGLDClassifier, "
            f"and {type(estimator).__name__} has none."
        )
    predictor = estimator._predictor(X)
    if isinstance(predictor, Classification):
        return _Classes(predictor, pd.Index(vars(estimator)["classes_"], name="class"))
    count = predictor.ensemble.model.likelihood.n_targets
    labels = pd.RangeIndex(count, name="target") if count > 1 else None
    return _Targets(predictor, labels, transformers)
