"""SGLD for your own torch network and loop, with the calls of deepuq's `methods.mcmc`.

The convention is the estimators': θ ← θ - lr ∇U + √(2 lr) ξ, where U is minus the log posterior of
the whole data set, N · (mean loss) + weight_decay · |θ|² / 2. So the loss must be a negative log
likelihood, `weight_decay` is the prior precision, and a stable `lr` shrinks like 1 / N.
"""

from sksgld.torch._optimizer import SGLDOptimizer
from sksgld.torch._predict import predict_with_samples, predict_with_samples_uq
from sksgld.torch._sample import collect_posterior_samples

__all__ = [
    "SGLDOptimizer",
    "collect_posterior_samples",
    "predict_with_samples",
    "predict_with_samples_uq",
]
