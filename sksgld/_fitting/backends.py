"""Which back end samples and predicts. The fused one is imported, and so compiled, on first use."""

import importlib
from types import ModuleType

import numpy as np
import torch

from sksgld._arrays import Arrays
from sksgld._config.settings import Settings, check_backend
from sksgld._forks import fork_safe_lock
from sksgld._fused.coverage import uncovered_parts
from sksgld._model.posterior import Model
from sksgld._prediction.ensemble import Ensemble
from sksgld._storage.fitted import FittedModel
from sksgld.samplers._base import Sampler

_LOADING = fork_safe_lock()


def fused() -> ModuleType:
    """Return the fused back end."""
    with _LOADING:
        return importlib.import_module("sksgld._fused.backend")


def _choose(asked: str, model: Model, sampler: Sampler | None, obstacles: dict[str, bool]) -> str:
    if asked == "torch":
        return asked
    reasons = [f"it has no kernel for {part}" for part in uncovered_parts(model, sampler)]
    reasons += [reason for reason, holds in obstacles.items() if holds]
    if not reasons:
        with _LOADING:
            from numba import config

        reasons = ["NUMBA_DISABLE_JIT is set"] if config.DISABLE_JIT else []
    if reasons and asked == "fused":
        raise ValueError(f"backend='fused' does not apply: {reasons[0]}. Use backend='auto'.")
    return "torch" if reasons else "fused"


def choose_backend(settings: Settings, model: Model) -> str:
    """Return the name of the back end that is to sample, ready for use."""
    obstacles = {
        f"it runs on the CPU, and not on {settings.device}": settings.device.type != "cpu",
        "it works in float32, and standardize=False needs float64": settings.dtype != torch.float32,
    }
    if (backend := _choose(settings.backend, model, settings.sampler, obstacles)) == "fused":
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
        "it works in float32, and this model was sampled in float64": (
            fitted.draws["position"].dtype != np.float32
        ),
    }
    if (backend := _choose(asked, fitted.model, None, obstacles)) not in fitted.ensembles:
        fitted.ensembles[backend] = ensemble_of(backend, fitted.model, fitted.draws)
    return fitted.ensembles[backend]
