"""The classifier."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from torch import Tensor

from sksgld._estimators.base import BaseSGLD
from sksgld._estimators.fitting import State
from sksgld._estimators.settings import Settings
from sksgld._input.features import apply_features
from sksgld._input.labels import read_labels
from sksgld._model.spec import Spec
from sksgld._prediction.ensemble import fill_by_chunks
from sksgld._prediction.result import UQResult, class_moments, classification_result


class SGLDClassifier(ClassifierMixin, BaseSGLD):
    """A Bayesian neural network for classification, sampled by Langevin MCMC.

    Parameters
    ----------
    hidden_layer_sizes : "auto" or tuple of int, default="auto"
        The units in each hidden layer; `()` is a linear model. "auto" is three layers of 32 (of
        64 from 8 classes and 1,000 rows), or one of 8 for a Metropolis sampler.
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
    class_weight : dict, "balanced" or None, default=None
        Factors on the rows' weights by class. They shift the probabilities away from calibration.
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

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of the probability columns.
    """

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
        class_weight: dict[Any, float] | str | None = None,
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
        self.class_weight = class_weight
        self.standardize = standardize
        self.module = module
        self.device = device
        self.max_time = max_time
        self.target_ess = target_ess
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _read_target(
        self, y: Any, weights: np.ndarray, warm: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        labels, seen = read_labels(y, self), weights > 0
        present = np.unique(labels[seen])
        if warm and len(new := np.setdiff1d(present, self.classes_)):
            raise ValueError(f"warm_start=True cannot add the classes {new.tolist()}. Start anew.")
        if not warm:
            self.classes_: np.ndarray = present
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {present[0]!r}; at least two are needed.")
        factors = compute_class_weight(
            self.class_weight, classes=present, y=labels[seen], sample_weight=weights[seen]
        )
        if not (np.isfinite(factors).all() and (factors >= 0).all() and factors.any()):
            raise ValueError(
                f"class_weight must be finite, at least 0, not all 0; got {self.class_weight!r}."
            )
        labels = np.where(seen, labels, present[0])
        codes = np.searchsorted(self.classes_, labels)[:, None].astype(np.float64)
        return codes, weights * factors[np.searchsorted(present, labels)]

    def _describe_target(
        self, values: np.ndarray, weights: np.ndarray, settings: Settings
    ) -> tuple[State, Spec]:
        return {}, {"family": "categorical", "n_classes": len(self.classes_)}

    def _scale_target(self, values: np.ndarray, target: State) -> np.ndarray:
        return values == np.arange(len(self.classes_))

    def _reduce(
        self, X: Any, reduce: Callable[[Tensor], tuple[np.ndarray, ...]]
    ) -> list[np.ndarray]:
        """Apply `reduce` to the (draw, class, row) logits of each chunk of rows."""
        X, ensemble, features = self._encode(X), self._ensemble(), self._state["features"]
        return fill_by_chunks(
            X.shape[0],
            ensemble.chunk_rows,
            lambda rows: reduce(ensemble.outputs(apply_features(features, X[rows]))),
        )

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the mean class probabilities over draws, of shape (n_samples, n_classes)."""
        return self._reduce(X, lambda logits: (logits.softmax(1).mean(0).T.numpy(),))[0]

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba`, finite even where that rounds to 0."""

        def log_mean(logits: Tensor) -> tuple[np.ndarray]:
            return (logits.log_softmax(1).logsumexp(0).T.numpy() - math.log(len(logits)),)

        return self._reduce(X, log_mean)[0]

    def predict_uq(self, X: Any) -> UQResult:
        """Return the probabilities with their variance, entropy and mutual information."""
        probs, variance, entropy = self._reduce(
            X, lambda logits: class_moments(logits.softmax(1).mT.numpy())
        )
        method, n_draws = self._state["run"]["sampler"]["name"], self.n_chains_ * self.n_draws_
        return classification_result(
            probs, variance, entropy, self.classes_.tolist(), method, n_draws
        )

    def predict_draws(self, X: Any) -> np.ndarray:
        """Return each draw's probabilities, of shape (n_chains, n_draws, n_samples, n_classes)."""
        (probs,) = self._reduce(X, lambda logits: (logits.softmax(1).permute(2, 0, 1).numpy(),))
        return probs.swapaxes(0, 1).reshape(self.n_chains_, self.n_draws_, len(probs), -1)
