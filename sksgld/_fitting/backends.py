"""Which back end samples and predicts. The fused one is imported, and so compiled, on first use."""

import importlib
from types import ModuleType

import numpy as np
import torch

from sksgld._arrays import Arrays
from sksgld._fitting.fitted import FittedModel
from sksgld._fitting.settings import Settings, check_backend
from sksgld._model.network import MLP
from sksgld._model.posterior import Model
from sksgld._prediction.ensemble import Ensemble

_SAMPLERS = ("sghmc", "sgld")
_LIKELIHOODS = (None, "flexible", "gaussian", "student_t")  # None is the classifier's.
_MODULE = "its kernels are for the built-in MLP, and not for a module"


def fused() -> ModuleType:
    """Return the fused back end."""
    return importlib.import_module("sksgld._fused")


def _choose(asked: str, obstacles: dict[str, bool]) -> str:
    if asked == "torch":
        return asked
    if not any(obstacles.values()):
        from numba import config

        obstacles = {"NUMBA_DISABLE_JIT is set": config.DISABLE_JIT}
    reasons = [reason for reason, holds in obstacles.items() if holds]
    if reasons and asked == "fused":
        raise ValueError(f"backend='fused' does not apply: {reasons[0]}. Use backend='auto'.")
    return "torch" if reasons else "fused"


def choose_backend(settings: Settings) -> str:
    """Return the name of the back end that is to sample, ready for use."""
    sampler, likelihood = settings.sampler._name, settings.structure.likelihood
    obstacles = {
        f"it runs on the CPU, and not on {settings.device}": settings.device.type != "cpu",
        _MODULE: settings.module is not None,
        f"it has the samplers {_SAMPLERS}, and not {sampler!r}": sampler not in _SAMPLERS,
        f"it does not have likelihood={likelihood!r}": likelihood not in _LIKELIHOODS,
        "it works in float32, and standardize=False needs float64": settings.dtype != torch.float32,
    }
    if (backend := _choose(settings.backend, obstacles)) == "fused":
        fused()
    return backend


def ensemble_of(backend: str, model: Model, draws: Arrays) -> Ensemble:
    """Return the network at every draw, on the CPU."""
    return (fused().FusedEnsemble if backend == "fused" else Ensemble)(model, draws)


def predicting_ensemble(fitted: FittedModel, asked: str, device: object) -> Ensemble:
    """Return what predicts, given the estimator's `backend` and `device` as they are now."""
    check_backend(asked)
    sampled_on = torch.device(fitted.steps.device)
    if sampled_on.type != "cpu" and asked != "fused":
        # Without that GPU it is still torch, so that the predictions stay the same.
        usable = str(device) != "cpu" and (sampled_on.index or 0) < torch.cuda.device_count()
        return Ensemble(fitted.model, fitted.draws, str(sampled_on) if usable else "cpu")
    obstacles = {
        _MODULE: not isinstance(fitted.model.network, MLP),
        "it works in float32, and this model was sampled in float64": (
            fitted.draws["position"].dtype != np.float32
        ),
    }
    if (backend := _choose(asked, obstacles)) not in fitted.ensembles:
        fitted.ensembles[backend] = ensemble_of(backend, fitted.model, fitted.draws)
    return fitted.ensembles[backend]
