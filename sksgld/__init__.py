"""Bayesian neural networks for scikit-learn, sampled by Langevin MCMC on torch."""

# The estimators are defined here because a saved one names its class by the module that defines
# it. So this name is in every file and skops `trusted` list, and private files are free to move.

import importlib as _importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from sksgld import diagnostics, metrics, plots, samplers
from sksgld._estimators.classifier import ClassifierMethods
from sksgld._estimators.docstrings import with_shared_docs
from sksgld._estimators.regressor import RegressorMethods
from sksgld._model.terms.module import ModuleFactory
from sksgld._predict.distribution import PredictiveDistribution
from sksgld._predict.result import UQResult
from sksgld._questions.cross_validation import cross_val_predict_uq
from sksgld._questions.effects import average_effect, effect_curve
from sksgld._questions.explanations import explain
from sksgld._questions.totals import predict_total
from sksgld._questions.wrappers import predict_dist, predict_uq
from sksgld._sampling.settings import Seed
from sksgld._table.targets.censoring import censored
from sksgld.samplers._base import Sampler

__version__ = "0.4.0"

__all__ = [
    "PredictiveDistribution",
    "SGLDClassifier",
    "SGLDRegressor",
    "UQResult",
    "average_effect",
    "censored",
    "cross_val_predict_uq",
    "diagnostics",
    "effect_curve",
    "explain",
    "metrics",
    "plots",
    "predict_dist",
    "predict_total",
    "predict_uq",
    "samplers",
]


@with_shared_docs
class SGLDRegressor(RegressorMethods):
    """A Bayesian neural network for regression, sampled by Langevin MCMC.

    Parameters
    ----------
    {model_parameters}
    noise : {"auto", "constant", "heteroscedastic", "mixed"} or float, default="auto"
        The noise is inferred, as one level or as a function of X, or is the given standard
        deviation in y's units. "mixed" pools chains that let it vary to different degrees. "auto"
        is that under 2,000 rows and "heteroscedastic" from there on, but "constant" for Gaussian or
        Student's t noise with a linear model, a `module` or a Metropolis sampler.
    noise_prior : "auto" or (float, float), default="auto"
        The shape and the scale (in y's units, squared) of the inverse-gamma prior on the noise
        variance. "auto" is nearly flat in its logarithm.
    likelihood : str, default="auto"
        The distribution of y given X. "flexible" learns its shape: skew, heavy tails, several
        modes, a log scale, a lattice of values, and a pile at either end. "gaussian" and
        "student_t", with 4 degrees of freedom, have fixed shapes. "negative_binomial" and "poisson"
        are for counts. Each has a rare, wide component for values far beyond all others. "auto" is
        "negative_binomial" with an `exposure`. Otherwise it is "flexible", but "gaussian" with a
        given `noise` or `noise_prior`, a linear model, a `module`, a Metropolis sampler or
        `standardize=False`. An end in `bounds` makes it "flexible" for those too, unless `noise` is
        a number or "constant".
    bounds : "auto", (low, high) or list of such pairs, default="auto"
        The least and the greatest possible y, with None for an open end: one pair, or one for each
        target. A y outside them is refused, and none on the side of a stated end is taken for an
        error. "auto" guesses: y keeps its sign, and rows that pile up at an end show that it is
        one. A prediction that such a guess holds back warns.
    exposure : str, int or None, default=None
        The name or number of a column of X, such as years insured, that the expected y is in
        proportion to. Where the data contradict that, it becomes an input of the network too. It
        must be above 0 in `fit`, and y must be counts.
    {run_parameters}

    Attributes
    ----------
    likelihood_, noise_, bounds_
        What these arguments came to.
    {attributes}
    """

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | str = "auto",
        *,
        activation: str = "silu",
        sampler: Sampler | str = "auto",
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
        likelihood: str = "auto",
        bounds: Sequence[Any] | str = "auto",
        exposure: str | int | None = None,
        categorical_features: ArrayLike | str | None = "from_dtype",
        text_features: ArrayLike | str | None = "auto",
        unshrunk_features: ArrayLike | None = None,
        monotonic_cst: Mapping[Any, int] | ArrayLike | None = None,
        time: str | int | None = "auto",
        weighting: str = "auto",
        standardize: bool = True,
        module: ModuleFactory | None = None,
        device: str = "cpu",
        backend: str = "auto",
        max_time: float | None = None,
        target_ess: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Seed = None,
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
        self.bounds = bounds
        self.exposure = exposure
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.unshrunk_features = unshrunk_features
        self.monotonic_cst = monotonic_cst
        self.time = time
        self.weighting = weighting
        self.standardize = standardize
        self.module = module
        self.device = device
        self.backend = backend
        self.max_time = max_time
        self.target_ess = target_ess
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state


@with_shared_docs
class SGLDClassifier(ClassifierMethods):
    """A Bayesian neural network for classification, sampled by Langevin MCMC.

    Parameters
    ----------
    {model_parameters}
    class_weight : dict, "balanced" or None, default=None
        Factors on the predicted probabilities by class, which are then normalised again. They
        change the decision, and not the posterior; the probabilities are no longer calibrated.
    {run_parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of the probability columns.
    {attributes}
    """

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | str = "auto",
        *,
        activation: str = "silu",
        sampler: Sampler | str = "auto",
        step_size: float | str = "auto",
        schedule: str | Callable[[int, int], float] = "constant",
        n_steps: int | str = "auto",
        burn_in: float = 0.5,
        thin: int | str = "auto",
        n_chains: int | str = "auto",
        batch_size: int | str = "auto",
        prior_scale: float | str = "auto",
        class_weight: Mapping[Any, float] | str | None = None,
        categorical_features: ArrayLike | str | None = "from_dtype",
        text_features: ArrayLike | str | None = "auto",
        unshrunk_features: ArrayLike | None = None,
        monotonic_cst: Mapping[Any, int] | ArrayLike | None = None,
        time: str | int | None = "auto",
        weighting: str = "auto",
        standardize: bool = True,
        module: ModuleFactory | None = None,
        device: str = "cpu",
        backend: str = "auto",
        max_time: float | None = None,
        target_ess: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Seed = None,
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
        self.class_weight = class_weight
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.unshrunk_features = unshrunk_features
        self.monotonic_cst = monotonic_cst
        self.time = time
        self.weighting = weighting
        self.standardize = standardize
        self.module = module
        self.device = device
        self.backend = backend
        self.max_time = max_time
        self.target_ess = target_ess
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state


def __getattr__(name: str) -> object:
    # Not in __all__, where `from sksgld import *` would shadow the real torch and skorch.
    if name in ("skorch", "torch"):
        return _importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
