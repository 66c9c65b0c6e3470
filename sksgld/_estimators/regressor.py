"""The regressor."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from sksgld._checks import check_fraction
from sksgld._estimators.base import BaseSGLD
from sksgld._estimators.fitting import State
from sksgld._estimators.regression_target import (
    RegressionSource,
    check_noise_settings,
    check_warm_target,
    describe_regression,
    read_regression_target,
)
from sksgld._estimators.settings import Settings
from sksgld._model.spec import Spec
from sksgld._prediction.distribution import PredictiveDistribution, from_source
from sksgld._prediction.ensemble import fill_by_chunks
from sksgld._prediction.result import UQResult, regression_result


class SGLDRegressor(RegressorMixin, BaseSGLD):
    """A Bayesian neural network for regression, sampled by Langevin MCMC.

    Parameters
    ----------
    hidden_layer_sizes : "auto" or tuple of int, default="auto"
        The units in each hidden layer; `()` is a linear model. "auto" is three layers of 32 (of
        64 from 8 targets and 1,000 rows), or one of 8 for a Metropolis sampler.
    activation : {"silu", "relu", "tanh", "logistic"}, default="silu"
        The activation of the hidden layers.
    sampler : str or object from `sksgld.samplers`, default="auto"
        "sghmc" (which "auto" is), "sgld", "langevin", "random_walk" or "parallel_tempering".
    step_size : "auto" or float, default="auto"
        η in θ ← θ - η∇U + √(2η) ξ, in the sampler's preconditioned coordinates. "auto" tunes it
        during burn-in; a number is used as given.
    schedule : str or callable, default="constant"
        A factor on the step size: "constant", "polynomial", "cosine", "cyclical", or a function
        `(step, n_steps) -> factor`.
    n_steps : "auto" or int, default="auto"
        Steps for each chain, burn-in included. "auto" grows with the number of rows.
    burn_in : float or int, default=0.5
        The fraction or the number of steps before the first draw.
    thin : "auto" or int, default="auto"
        Keep every `thin`-th step after burn-in. "auto" keeps about 200 draws in all.
    n_chains : "auto" or int, default="auto"
        Independent chains, stepped together. "auto" is 4.
    batch_size : "auto" or int, default="auto"
        Rows in a step. Metropolis samplers always use all rows.
    prior_scale : "auto", "per_unit" or float, default="auto"
        A number is the prior standard deviation of every weight and bias. "auto" learns one for
        each input and layer; "per_unit" also one for each hidden unit, so that the posterior
        switches off those that it does not need.
    noise : {"auto", "constant", "heteroscedastic", "mixed"} or float, default="auto"
        The noise is inferred, as one level or as a function of X, or is the given standard
        deviation in y's units. "mixed" pools chains that let it vary to different degrees. "auto"
        is that under 2,000 rows and "heteroscedastic" from there on, but "constant" for a linear
        model, a `module` or a Metropolis sampler.
    noise_prior : "auto" or (float, float), default="auto"
        The shape and the scale (in y's units, squared) of the inverse-gamma prior on the noise
        variance. "auto" is nearly flat in its logarithm.
    likelihood : {"gaussian", "student_t"}, default="gaussian"
        The distribution of the noise. Student's t, with 4 degrees of freedom, resists outliers.
    standardize : bool, default=True
        Whether to scale the data inside; results are always in the original units. With hidden
        layers and learned prior scales, the scaling is robust and adds harmonics of the ranks.
    module : callable or None, default=None
        `(n_inputs, n_outputs) -> torch.nn.Module`, in place of the MLP; `hidden_layer_sizes` and
        `activation` are then unused. Dropout is switched off, and batch norm is refused.
    device : str, default="cpu"
        Where to sample: "cpu", "cuda", "cuda:N", or "auto" for CUDA where there is one.
    max_time : float or None, default=None
        Seconds after which `fit` ends; the burn-in shrinks to suit. The result then depends on
        the machine's speed as well as on `random_state`.
    target_ess : float or None, default=None
        Stop once the median effective sample size of the predictions reaches this. With
        `n_steps="auto"`, sampling may go on up to 8 times longer to get there.
    warm_start : bool, default=False
        Whether `fit` continues the last fit's chains: on the same data by adding `n_steps` steps
        of draws, on other data by burning in again and replacing the draws.
    n_jobs : int or None, default=None
        Groups of chains to run through joblib. None runs all chains in this process.
    verbose : int, default=0
        1 shows a progress bar.
    random_state : int, RandomState or None, default=None
        The seed. With `n_jobs` and `device`, it determines the result.
    """

    # Lets Pipeline.predict(X, return_std=True) through when metadata routing is on.
    __metadata_request__predict: ClassVar = {"return_std": True}

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | str = "auto",
        *,
        activation: str = "silu",
        sampler: Any = "auto",
        step_size: float | str = "auto",
        schedule: str | Callable[[int, int], float] = "constant",
        n_steps: int | str = "auto",
        burn_in: float = 0.5,
        thin: int | str = "auto",
        n_chains: int | str = "auto",
        batch_size: int | str = "auto",
        prior_scale: float | str = "auto",
        noise: float | str = "auto",
        noise_prior: tuple[float, float] | str = "auto",
        likelihood: str = "gaussian",
        standardize: bool = True,
        module: Callable[[int, int], Any] | None = None,
        device: str = "cpu",
        max_time: float | None = None,
        target_ess: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.sampler = sampler
        self.step_size = step_size
        self.schedule = schedule
        self.n_steps = n_steps
        self.burn_in = burn_in
        self.thin = thin
        self.n_chains = n_chains
        self.batch_size = batch_size
        self.prior_scale = prior_scale
        self.noise = noise
        self.noise_prior = noise_prior
        self.likelihood = likelihood
        self.standardize = standardize
        self.module = module
        self.device = device
        self.max_time = max_time
        self.target_ess = target_ess
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _read_target(
        self, y: Any, weights: np.ndarray, warm: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        check_noise_settings(self)
        values = read_regression_target(y, weights, self)
        if warm:
            check_warm_target(values, self._state["target"], self.standardize)
        return values, weights

    def _describe_target(
        self, values: np.ndarray, weights: np.ndarray, settings: Settings
    ) -> tuple[State, Spec]:
        return describe_regression(self, values, weights, settings)

    def _scale_target(self, values: np.ndarray, target: State) -> np.ndarray:
        return (values - target["center"]) / target["scale"]

    @property
    def noise_(self) -> str | float:
        """The noise model: "constant", "heteroscedastic", "mixed" or the given number."""
        return self._fitted["target"]["noise"]

    def _source(self, X: Any) -> RegressionSource:
        return RegressionSource(self._encode(X), self._ensemble(), self._state)

    def _dist(self, source: RegressionSource) -> PredictiveDistribution:
        return from_source(source, source.X.shape[0], source.target_shape)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the predictive mean.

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
        uq = self.predict_uq(X)
        return (uq.mean, np.sqrt(uq.total_var)) if return_std else uq.mean

    def predict_uq(self, X: Any, *, include_noise: bool = True) -> UQResult:
        """Return the mean, with its epistemic variance and the noise variance.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
            Rows with the columns of `fit`.
        include_noise : bool, default=True
            If False, `aleatoric_var` is None and `total_var` is `epistemic_var`.
        """
        source = self._source(X)
        mean, epistemic, aleatoric = self._dist(source)._moments()
        noise = aleatoric if include_noise else None
        method = self._state["run"]["sampler"]["name"]
        return regression_result(mean, epistemic, noise, method, source.ensemble.n_draws)

    def predict_draws(self, X: Any) -> np.ndarray:
        """Return each draw's mean, of shape (n_chains, n_draws, n_samples[, n_targets])."""
        source = self._source(X)
        (means,) = fill_by_chunks(
            source.X.shape[0], source.chunk_rows, lambda rows: (source.chunk(rows).loc.numpy(),)
        )
        shape = (*source.ensemble.shape, len(means), *source.target_shape)
        return np.moveaxis(means, -1, 0).reshape(shape)

    def predict_dist(self, X: Any) -> PredictiveDistribution:
        """Return the predictive distribution of each row."""
        # It computes only when asked, by which time the caller may have changed X.
        return self._dist(self._source(X).with_own_rows())

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return central intervals of probability `coverage`, (n_samples, 2[, n_targets])."""
        check_fraction("coverage", coverage)
        return self._dist(self._source(X)).interval(coverage)

    def sample_y(
        self, X: Any, n_samples: int = 1, random_state: Any = 0, include_noise: bool = True
    ) -> np.ndarray:
        """Return samples of y, of shape (n_rows, n_samples[, n_targets]).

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
        dist = self._dist(self._source(X))
        return dist._sample(n_samples, random_state, include_noise=include_noise)
