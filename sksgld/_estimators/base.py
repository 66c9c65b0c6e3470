"""What the regressor and the classifier share."""

import copy
import time
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import validate_data

from sksgld._estimators.attributes import FittedAttributes
from sksgld._estimators.columns import read_columns
from sksgld._estimators.monotone import check_constraints
from sksgld._estimators.rows import new_rows
from sksgld._estimators.warm_start import check_warm_start, refuse_few_rows, same_rows
from sksgld._model.likelihoods.base import Likelihood
from sksgld._predict.drift import Drift
from sksgld._predict.ensemble import Ensemble
from sksgld._predict.recall import Recall
from sksgld._predict.row_numbers import without_new_numbers
from sksgld._sampling.settings import Settings, Structure, check_settings
from sksgld._storage import export
from sksgld._storage.fitted import FittedModel
from sksgld._storage.subsample import subsampled
from sksgld._table.encoding import TableEncoder
from sksgld._table.few_rows import few_values
from sksgld._table.frames import named_like, read_table
from sksgld._table.pilot import Pilot
from sksgld._table.rows import check_weights
from sksgld._table.targets.observations import Observations
from sksgld._utils.checks import check_count
from sksgld._utils.late import load
from sksgld._utils.tuning import Tuning
from sksgld._utils.warn import warn


class BaseSGLD(FittedAttributes, ABC):
    """A Bayesian neural network. The two estimators differ only in how they treat the target."""

    backend: str
    device: str
    _tuning: ClassVar[Tuning] = Tuning()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _settings(self) -> Settings:
        return check_settings(self, self._tuning)

    @abstractmethod
    def _read_y(
        self, y: Any, weights: np.ndarray, asked: Structure, previous: FittedModel | None
    ) -> tuple[Observations, np.ndarray | None]:
        """Check y, and return it with `FittedModel.class_factors`."""

    @abstractmethod
    def _learn_likelihood(
        self, settings: Settings, observed: Observations, pilot: Pilot
    ) -> Likelihood:
        """Set up a likelihood for the y of the distinct training rows."""

    @abstractmethod
    def _observed(self, y: Any) -> np.ndarray:
        """Check y against the fit, and return it as `Predictor.log_likelihoods` takes it."""

    @abstractmethod
    def _predictor_of(self, cells: Any) -> Any:
        """Bind cells to the draws, in a `Predictor`."""

    def _predictor(self, X: Any, *, changed: bool = False) -> Any:
        """Check X against the fit, and bind it to the draws."""
        self._watch(cells := self._cells(X), None if changed else X)
        return self._predictor_of(cells)

    def _watch(self, cells: Any, X: Any = None) -> None:
        self._fitted.watch.check(
            self._fitted.encoder, cells, vars(self).get("feature_names_in_"), X
        )

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Sample the posterior. If that fails, the estimator is left as it was.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
            Raw columns: numbers, booleans, text, categories, dates or durations, with missing
            cells allowed.
        y : array-like of shape (n_samples,), or (n_samples, n_targets) for regression
            Targets or class labels. The regressor also takes the result of `sksgld.censored`, or
            scikit-survival's structured array of (event, time).
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row matters. `weighting` says how much evidence they add up to.

        Returns
        -------
        self
            The fitted estimator.
        """
        fitted = copy.copy(self)
        fitted._state = fitted._fit(X, y, sample_weight)
        self.__dict__ = fitted.__dict__
        if problems := self._state.diagnostics.problems:
            message = " ".join([*problems, "See diagnostics_ for the figures."])
            warn(message, ConvergenceWarning)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> FittedModel:
        fit_model = load("sksgld._estimators.fit").fit_model  # Prediction needs none of that.
        settings, started = self._settings(), time.perf_counter()
        previous = vars(self).get("_state") if settings.warm_start else None
        if previous:
            check_warm_start(settings, previous)
        table = read_table(X, type(self).__name__)
        validate_data(self, named_like(X, table), y, skip_check_array=True, reset=not previous)
        y = y if hasattr(y, "shape") or isinstance(y, list | tuple) else np.asarray(y)
        check_consistent_length(range(table.shape[0]), y)
        weights = check_weights(sample_weight, table.shape[0])
        if previous:
            refuse_few_rows(previous, weights)
        observed, class_factors = self._read_y(y, weights, settings.structure, previous)
        names = vars(self).get("feature_names_in_")
        labels = list(range(self.n_features_in_)) if names is None else names.tolist()
        same = same_rows(settings, previous, table, observed) if previous else None
        if (rows := same) is None:
            kinds, cells = read_columns(table, observed, settings.structure, names)
            check_constraints(kinds.encoder, labels, standardize=settings.structure.standardize)
            del table
            rows = new_rows(settings, kinds, cells, observed)
        learn = partial(self._learn_likelihood, settings)
        fitted = fit_model(settings, rows, learn, previous, labels, started, continuing=bool(same))
        return replace(fitted, class_factors=class_factors)

    def _cells(self, X: Any) -> Any:
        """Check X against the fit, and return it as numbers."""
        return without_new_numbers(self._read(X), self._fitted.row_numbers)

    def _read(self, X: Any) -> Any:
        encoder, names = self._fitted.encoder, vars(self).get("feature_names_in_")
        names = None if names is None else names.tolist()
        values = few_values(X, names, self.n_features_in_)
        if values is not None and (cells := encoder.row_reader(values, names)) is not None:
            return cells
        table = read_table(X, type(self).__name__)
        if not (type(X) is pd.DataFrame and X.columns.tolist() == names):  # This check is slow.
            validate_data(self, named_like(X, table), skip_check_array=True, reset=False)
        return encoder.read(table)

    @property
    def _ensemble(self) -> Ensemble:
        return self._fitted.served(self.backend, self.device)[1]

    def _predictor_parts(
        self, cells: Any
    ) -> tuple[Any, TableEncoder, Ensemble, Recall | None, Drift | None]:
        """Return the fields of a `Predictor`."""
        fitted, drift = self._fitted, self._fitted.drift
        if drift and drift.caution and drift.span.horizons(fitted.encoder.times(cells)).any():
            warn(drift.caution)
        return cells, *fitted.served(self.backend, self.device), fitted.recall, drift

    def subsample_draws(self, n_draws: int) -> Self:
        """Return a lighter fitted copy, for serving and explaining.

        It predicts faster and saves smaller, in proportion, but for the small second network of
        `unshrunk_features`, which stays. Its diagnostics and importances are those of the whole
        run. It drops the samplers' state, so a warm start burns in anew.

        Parameters
        ----------
        n_draws : int
            The draws to keep in all, evenly spread over the chains; all if there are no more. If
            it is no multiple of `n_chains_`, the copy holds them as one chain.

        Returns
        -------
        estimator
            The copy. This estimator is unchanged.
        """
        check_count("n_draws", n_draws, minimum=2)
        lighter = copy.copy(self)
        lighter._state = subsampled(self._fitted, n_draws)
        return copy.deepcopy(lighter)

    @property
    def _provenance(self) -> tuple[str, int]:
        """The sampler's name and the number of draws, for a `UQResult`."""
        return self._fitted.structure.sampler.name, self.n_chains_ * self.n_draws_

    def to_arviz(self, X: Any = None, y: ArrayLike | None = None) -> Any:
        """Export the chains for ArviZ.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features), default=None
            Rows for the `posterior_predictive` group: one y from each draw.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
            Their targets, for `observed_data` and the pointwise `log_likelihood`. `arviz.loo` needs
            the training rows, as `fit` got them. A class is exported as its place in `classes_`,
            and a censored y as `lower` and `upper`. All three groups are the posterior's own,
            without `class_weight` or the recall of copies.

        Returns
        -------
        arviz.InferenceData under ArviZ 0.23, or xarray.DataTree under ArviZ 1.x
            The `posterior` group has `prediction` and `total_log_likelihood` (the traces of
            `diagnostics_`), `weights`, and where they exist `input_scale`, `noise_std` (the overall
            level τ, on the scale on which y is modelled) and `dispersion` (of a negative binomial).
        """
        if X is None:
            if y is not None:
                raise ValueError("to_arviz got y without X. Pass both, X alone, or neither.")
            return export.to_arviz(self._fitted, None, None)
        predictor = self._predictor(X).plain()
        check_consistent_length(predictor.cells, y)
        return export.to_arviz(self._fitted, predictor, None if y is None else self._observed(y))
