"""The classifier's methods."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
from sklearn.base import ClassifierMixin

from sksgld._estimators.base import BaseSGLD
from sksgld._model.likelihoods.base import Likelihood
from sksgld._model.likelihoods.categorical import Categorical
from sksgld._predict.predictors import Classification
from sksgld._predict.result import UQResult, classification_result, index_of
from sksgld._sampling.settings import Settings, Structure
from sksgld._storage.fitted import FittedModel
from sksgld._table.pilot import Pilot
from sksgld._table.targets.labels import class_factors, number_labels, read_labels
from sksgld._table.targets.observations import Classes, Observations
from sksgld._utils.arrays import numpy_readable


class ClassifierMethods(ClassifierMixin, BaseSGLD):
    """All of `SGLDClassifier` but its arguments."""

    class_weight: Mapping[Any, float] | str | None
    classes_: np.ndarray

    def _read_y(
        self, y: Any, weights: np.ndarray, asked: Structure, previous: FittedModel | None
    ) -> tuple[Observations, np.ndarray | None]:
        labels = read_labels(y, type(self).__name__)
        self.classes_, codes = number_labels(labels, weights, self.classes_ if previous else None)
        if asked.monotone and len(self.classes_) > 2:
            raise ValueError(
                f"monotonic_cst needs two classes, but y has {len(self.classes_)}, so no one "
                "probability is meant. Fit one class against the rest."
            )
        factors = class_factors(self.class_weight, self.classes_, codes, weights)
        return Classes(codes[:, None].astype(float), weights), factors

    def _learn_likelihood(
        self, settings: Settings, observed: Observations, pilot: Pilot
    ) -> Likelihood:
        return Categorical.of(len(self.classes_), settings.tuning)

    def _observed(self, y: Any) -> np.ndarray:
        labels = read_labels(y, type(self).__name__)
        if not (known := np.isin(labels, self.classes_)).all():
            raise ValueError(
                f"y holds {labels[~known][:1].tolist()[0]!r}, which is not among the classes "
                f"{self.classes_.tolist()}."
            )
        return np.searchsorted(self.classes_, labels)

    def _predictor_of(self, cells: Any) -> Classification:
        factors = cast(np.ndarray, self._fitted.class_factors)
        return Classification(*self._predictor_parts(cells), factors if np.ptp(factors) else None)

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict`."""
        return super().score(X, numpy_readable(y), numpy_readable(sample_weight))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the mean class probabilities over draws, of shape (n_samples, n_classes)."""
        return self._predictor(X).probabilities()

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba`, finite even where that rounds to 0."""
        return self._predictor(X).log_probabilities()

    def predict_uq(self, X: Any) -> UQResult:
        """Return the probabilities with their variance, entropy and mutual information."""
        probs, variance, entropy = self._predictor(X).moments()
        classes = self.classes_.tolist()
        uq = classification_result(probs, variance, entropy, classes, *self._provenance)
        return replace(uq, index=index_of(X))

    def predict_draws(self, X: Any) -> np.ndarray:
        """Return each draw's probabilities, of shape (n_chains, n_draws, n_samples, n_classes).

        A draw holds for all rows together, so use these for averages and contrasts. Each new level
        is its own draw.
        """
        return self._predictor(X).draws()
