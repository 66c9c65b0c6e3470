"""Bayesian neural networks for scikit-learn, sampled by Langevin MCMC on torch."""

from sksgld import diagnostics, samplers
from sksgld._estimators.classifier import SGLDClassifier
from sksgld._estimators.regressor import SGLDRegressor
from sksgld._prediction.distribution import PredictiveDistribution
from sksgld._prediction.result import UQResult

__version__ = "0.1.0"

__all__ = [
    "PredictiveDistribution",
    "SGLDClassifier",
    "SGLDRegressor",
    "UQResult",
    "diagnostics",
    "samplers",
]

# Pickles name a class by its module. These names are public, so private files are free to move.
for _kind in (SGLDClassifier, SGLDRegressor, UQResult):
    _kind.__module__ = __name__
for _name in samplers.__all__:
    getattr(samplers, _name).__module__ = samplers.__name__
