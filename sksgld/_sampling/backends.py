"""Which back end samples."""

from types import ModuleType

import torch

from sksgld._model.model import Model
from sksgld._predict.backends import choose_backend
from sksgld._sampling.settings import Settings
from sksgld._utils.late import load
from sksgld.samplers._base import Stepper
from sksgld.samplers._sghmc import SGHMCStepper
from sksgld.samplers._sgld import SGLDStepper

#: The name of each one's twin in `fused`, which is not imported until it is needed.
TWINS: dict[type[Stepper], str] = {SGHMCStepper: "FusedSGHMC", SGLDStepper: "FusedSGLD"}


def fused() -> ModuleType:
    """Return the fused back end. A fit needs the kernels that predict as well."""
    load("sksgld._predict.fused.ensemble")
    return load("sksgld._sampling.fused")


def sampling_backend(settings: Settings, model: Model) -> str:
    """Return the name of the back end that is to sample, ready for use."""
    sampler, likelihood = settings.sampler, model.likelihood
    obstacles = {
        f"it has no kernel for sampler={sampler._name!r}": sampler._stepper not in TWINS,
        f"it has no kernel for likelihood={likelihood.name!r}": (
            "kernel" not in vars(type(likelihood))
        ),
        f"it runs on the CPU, and not on {settings.device}": settings.device.type != "cpu",
        "it works in float32, and standardize=False needs float64": settings.dtype != torch.float32,
    }
    if (backend := choose_backend(settings.backend, model, obstacles)) == "fused":
        fused()
    return backend
