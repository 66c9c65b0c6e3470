"""The fused CPU back end: subclasses that hand the heavy parts of their work to `_kernels`.

They work on the memory of the same tensors as their torch parents, and leave the rest to them.
Importing this package compiles the kernels or loads them, so `_fitting.backends` does it late.
"""

from sksgld._fused.ensemble import FusedEnsemble
from sksgld._fused.posterior import FusedPosterior
from sksgld._fused.samplers import FusedSGHMC, FusedSGLD

#: By the samplers' names.
KERNELS = {"sghmc": FusedSGHMC, "sgld": FusedSGLD}

__all__ = ["KERNELS", "FusedEnsemble", "FusedPosterior"]
