"""What the regressor and the classifier share."""

import copy
import time
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import validate_data

from sksgld._estimators import export
from sksgld._estimators.fitted import FittedAttributes
from sksgld._estimators.fitting import State, sample_posterior, warn_of_problems
from sksgld._estimators.settings import Settings, check_settings
from sksgld._estimators.training import Table
from sksgld._estimators.warm_start import check_warm_start, warn_of_unused_columns
from sksgld._input.columns import encode, learn_levels, read_table
from sksgld._input.features import learn_features
from sksgld._input.rows import check_weights, distinct_rows
from sksgld._model.spec import Spec, build_model
from sksgld._prediction.ensemble import Ensemble


class BaseSGLD(FittedAttributes, ABC):
    """A Bayesian neural network. The two estimators differ only in how they treat the target."""

    warm_start: bool

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @abstractmethod
    def _read_target(
        self, y: Any, weights: np.ndarray, warm: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return y as a (row, column) array of numbers, and the weights to use."""

    @abstractmethod
    def _describe_target(
        self, values: np.ndarray, weights: np.ndarray, settings: Settings
    ) -> tuple[State, Spec]:
        """Return what `_scale_target` needs, and the likelihood."""

    @abstractmethod
    def _scale_target(self, values: np.ndarray, target: State) -> np.ndarray:
        """Return the targets as the likelihood takes them."""

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Sample the posterior. If that fails, the estimator is left as it was.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
            Raw columns: numbers, booleans, text or categories, with missing cells allowed.
        y : array-like of shape (n_samples,), or (n_samples, n_targets) for regression
            Targets or class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Frequencies: 2 means that the row was seen twice. Their sum is the amount of data, so
            weights normalised to sum to 1 leave the posterior near the prior.

        Returns
        -------
        self
            The fitted estimator.
        """
        fitted = copy.copy(self)
        fitted._state = fitted._fit(X, y, sample_weight)
        self.__dict__ = fitted.__dict__
        warn_of_problems(self._state)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> State:
        started, settings = time.perf_counter(), check_settings(self)
        previous = vars(self).get("_state") if self.warm_start else None
        if previous:
            check_warm_start(self, settings, previous)
        raw = read_table(X, self)
        validate_data(self, X, y, skip_check_array=True, reset=not previous)
        levels = previous["levels"] if previous else learn_levels(raw)
        X = encode(raw, levels, fitting=True)
        del raw
        y = y if hasattr(y, "shape") or isinstance(y, list | tuple) else np.asarray(y)
        check_consistent_length(X, y)
        weights = check_weights(sample_weight, X.shape[0])
        values, weights = self._read_target(y, weights, bool(previous))
        rows, weights, fingerprint = distinct_rows(X, values, weights)
        values = values[rows]
        if previous:
            features, target = previous["features"], previous["target"]
            likelihood = previous["model"]["likelihood"]
            warn_of_unused_columns(self, previous, X, rows)
        else:
            features = learn_features(X, rows, weights, settings.scaling)
            target, likelihood = self._describe_target(values, weights, settings)
        table = Table(X, rows, features, self._scale_target(values, target), weights)
        same_data = previous is not None and previous["fingerprint"] == fingerprint
        state = sample_posterior(
            self, settings, table, likelihood, previous, same_data=same_data, started=started
        )
        inputs = {"levels": levels, "features": features, "target": target}
        return state | inputs | {"fingerprint": fingerprint}

    def _encode(self, X: Any) -> Any:
        """Check X against the fit, and return it as numbers."""
        levels, raw = self._fitted["levels"], read_table(X, self)
        validate_data(self, X, skip_check_array=True, reset=False)
        return encode(raw, levels)

    def _ensemble(self) -> Ensemble:
        return Ensemble(build_model(self._fitted["model"]), self._fitted["draws"])

    def to_arviz(self) -> Any:
        """Export the chains for ArviZ.

        Returns
        -------
        arviz.InferenceData under ArviZ 0.23, or xarray.DataTree under ArviZ 1.x
            The `posterior` group has `prediction` and `total_log_likelihood` (the traces of
            `diagnostics_`), `weights`, and where they exist `noise_std` and `input_scale`.
        """
        return export.to_arviz(self._fitted)
