"""Subclasses that hand the heavy parts of sampling to the kernels, which importing them compiles.

They work on the memory of the same tensors as their torch parents, and leave the rest to them.
"""

from sksgld._sampling.backends import TWINS
from sksgld._sampling.fused import samplers
from sksgld._sampling.fused.posterior import FusedPosterior, count_parts
from sksgld.samplers._base import Sampler, Stepper

__all__ = ["FusedPosterior", "count_parts", "stepper_type"]


def stepper_type(sampler: Sampler) -> type[Stepper]:
    """Return the fused twin of a sampler's stepper."""
    return getattr(samplers, TWINS[sampler._stepper])
