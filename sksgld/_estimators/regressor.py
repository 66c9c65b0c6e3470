"""The regressor's methods."""

from dataclasses import replace
from typing import Any, ClassVar, cast

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, check_consistent_length

from sksgld._estimators.base import BaseSGLD
from sksgld._model.likelihoods import NUMERIC_LIKELIHOODS
from sksgld._model.likelihoods.base import Likelihood, NumericLikelihood
from sksgld._predict.distribution import PredictiveDistribution
from sksgld._predict.predictors import Regression
from sksgld._predict.result import UQResult, index_of, regression_result
from sksgld._sampling.settings import Settings, Structure, with_likelihood
from sksgld._storage.fitted import FittedModel
from sksgld._table.pilot import Pilot
from sksgld._table.rows import check_weights
from sksgld._table.targets.bounds import stated_bounds
from sksgld._table.targets.censoring import Censored, read_ranges, warn_of_censored_frame
from sksgld._table.targets.labels import is_censored, read_numbers
from sksgld._table.targets.observations import Observations
from sksgld._utils.arrays import numpy_readable
from sksgld._utils.checks import check_fraction
from sksgld._utils.concordance import concordance


class RegressorMethods(RegressorMixin, BaseSGLD):
    """All of `SGLDRegressor` but its arguments."""

    noise: float | str
    noise_prior: tuple[float, float] | str
    likelihood: str
    bounds: Any
    exposure: str | int | None

    # Lets Pipeline.predict(X, return_std=True) through when metadata routing is on.
    __metadata_request__predict: ClassVar = {"return_std": True}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _settings(self) -> Settings:
        own = self.likelihood, self.noise, self.noise_prior, self.bounds, self.exposure
        return with_likelihood(super()._settings(), *own)

    def _read_y(
        self, y: Any, weights: np.ndarray, asked: Structure, previous: FittedModel | None
    ) -> tuple[Observations, np.ndarray | None]:
        if is_censored(y) and np.equal(*(ranges := read_ranges(y)).T).all():
            y = ranges[:, 0]
        if is_censored(y):
            observed: Observations = self._read_censored(ranges, weights, asked)
        else:
            warn_of_censored_frame(y)
            observed = Observations(read_numbers(y, type(self).__name__), weights)
            stated_bounds(asked.bounds, observed.values)
        if np.count_nonzero(weights) == 1 and weights.sum() < 2:
            raise ValueError(
                "Got 1 sample, which says nothing of the noise; at least 2 are needed."
            )
        return observed, None

    def _read_censored(self, ranges: np.ndarray, weights: np.ndarray, asked: Structure) -> Censored:
        if not NUMERIC_LIKELIHOODS[str(asked.likelihood)].takes_ranges:
            raise ValueError(
                f"A censored y needs the flexible, Gaussian or Student's t likelihood, and not "
                f"{asked.likelihood!r}. Use likelihood='auto', with no exposure."
            )
        return Censored.of(ranges, weights, stated_bounds(asked.bounds, ranges[:0, :1])[0])

    def _learn_likelihood(
        self, settings: Settings, observed: Observations, pilot: Pilot
    ) -> Likelihood:
        kind = NUMERIC_LIKELIHOODS[str(settings.structure.likelihood)]
        return kind.learn(observed, replace(settings.noise_options, pilot=pilot))

    def _observed(self, y: Any) -> np.ndarray:
        """Return (row, target, 2) ranges."""
        if is_censored(y):
            ranges = read_ranges(y)[:, None]
        else:
            ranges = np.stack([read_numbers(y, type(self).__name__)] * 2, axis=2)
        if ranges.shape[1] != (count := self._fitted.model.likelihood.n_targets):
            raise ValueError(f"y has {ranges.shape[1]} targets, but fit saw {count}.")
        return ranges

    @property
    def likelihood_(self) -> str:
        """The name of the likelihood that was fitted."""
        return cast(NumericLikelihood, self._fitted.model.likelihood).name

    @property
    def noise_(self) -> str | float:
        """The noise model: "constant", "heteroscedastic", "mixed" or the given number."""
        return cast(NumericLikelihood, self._fitted.model.likelihood).noise

    @property
    def bounds_(self) -> Any:
        """The least and the greatest possible y, or None for no end; a pair for each target."""
        ends = [list(pair) for pair in cast(NumericLikelihood, self._fitted.model.likelihood).ends]
        for tail in self._fitted.far_tails:
            ends[tail.target][tail.reach > 0] = tail.end
        pairs = [tuple(end if np.isfinite(end) else None for end in pair) for pair in ends]
        return pairs if len(pairs) > 1 else pairs[0]

    def _predictor_of(self, cells: Any) -> Regression:
        parts, fitted = self._predictor_parts(cells), self._fitted
        exposure = fitted.encoder.exposures(cells)
        return Regression(*parts, fitted.correlation, exposure, fitted.follow_up, fitted.far_tails)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the predictive mean. After a censored y, it is that of the uncensored quantity.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
            Rows with the columns of `fit`.
        return_std : bool, default=False
            Whether to return the predictive standard deviation too, noise included.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets), or a pair of them
            The mean, or the mean and the standard deviation.
        """
        if not return_std:
            return self._predictor(X).distribution().mean()
        uq = self.predict_uq(X)
        return uq.mean, np.sqrt(uq.total_var)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², the share of y's variance that `predict` explains.

        For a censored y it is Harrell's concordance: of the pairs of rows whose order is known, the
        share that `predict` puts in that order. Chance gets 0.5.
        """
        if is_censored(y):
            predictor = replace(self._predictor(X), follow_up=np.inf)  # Only the order counts.
            check_consistent_length(means := predictor.distribution().mean(), self._observed(y))
            return concordance(read_ranges(y), means, check_weights(sample_weight, len(y)))
        return super().score(X, numpy_readable(y), numpy_readable(sample_weight))

    def predict_uq(self, X: Any, *, include_noise: bool = True) -> UQResult:
        """Return the mean, with its epistemic variance and the noise variance.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
            Rows with the columns of `fit`.
        include_noise : bool, default=True
            If False, `aleatoric_var` is None and `total_var` is `epistemic_var`.
        """
        mean, epistemic, aleatoric = self._predictor(X).distribution()._moments()
        noise = aleatoric if include_noise else None
        uq = regression_result(mean, epistemic, noise, *self._provenance)
        return replace(uq, index=index_of(X))

    def predict_draws(self, X: Any) -> np.ndarray:
        """Return each draw's mean, of shape (n_chains, n_draws, n_samples[, n_targets]).

        A draw holds for all rows together, so use these for averages and contrasts. Each new level
        is its own draw.
        """
        return self._predictor(X).draws()

    def predict_dist(self, X: Any) -> PredictiveDistribution:
        """Return the predictive distribution of each row."""
        # It computes only when asked, by which time the caller may have changed X.
        return self._predictor(X).with_own_rows().distribution()

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return central intervals of probability `coverage`, (n_samples, 2[, n_targets])."""
        check_fraction("coverage", coverage)
        return self._predictor(X).distribution().interval(coverage)

    def sample_y(
        self, X: Any, n_samples: int = 1, random_state: Any = 0, include_noise: bool = True
    ) -> np.ndarray:
        """Return joint samples of y, of shape (n_rows, n_samples[, n_targets]).

        A sum over a column is a sample of the total. Each new level is its own draw, and several
        targets have their learned correlation. With one seed, a table may be sampled in parts;
        but equal rows in separate calls get the same noise, so keep those in one call.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_features)
            Rows with the columns of `fit`.
        n_samples : int, default=1
            The number of columns. Each comes from one posterior draw, so it is one function.
        random_state : int, RandomState or None, default=0
            The seed.
        include_noise : bool, default=True
            Whether to add noise to the function.
        """
        dist = self._predictor(X).distribution()
        return dist._sample(n_samples, random_state, include_noise=include_noise)
