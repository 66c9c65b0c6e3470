"""Bayesian neural networks for scikit-learn, sampled by Langevin MCMC on torch."""

import importlib as _importlib

from sksgld import diagnostics, metrics, plots, samplers
from sksgld._cross_validation import cross_val_predict_uq
from sksgld._estimators.classifier import SGLDClassifier
from sksgld._estimators.regressor import SGLDRegressor
from sksgld._prediction.distribution import PredictiveDistribution
from sksgld._prediction.result import UQResult
from sksgld._wrappers import predict_dist, predict_uq

__version__ = "0.1.0"

__all__ = [
    "PredictiveDistribution",
    "SGLDClassifier",
    "SGLDRegressor",
    "UQResult",
    "cross_val_predict_uq",
    "diagnostics",
    "metrics",
    "plots",
    "predict_dist",
    "predict_uq",
    "samplers",
]

# Pickles name a class by its module. These names are public, so private files are free to move.
for _kind in (SGLDClassifier, SGLDRegressor, UQResult):
    _kind.__module__ = __name__
for _name in samplers.__all__:
    getattr(samplers, _name).__module__ = samplers.__name__


def __getattr__(name: str) -> object:
    # Not in __all__, where `from sksgld import *` would shadow the real torch and skorch.
    if name in ("skorch", "torch"):
        return _importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
