"""The fused classes. Importing them compiles the kernels, or loads them from the cache."""

from sksgld._fused import samplers
from sksgld._fused.coverage import STEPPERS
from sksgld._fused.ensemble import FusedEnsemble
from sksgld._fused.posterior import FusedPosterior, count_parts
from sksgld.samplers._base import Sampler, Stepper

__all__ = ["FusedEnsemble", "FusedPosterior", "count_parts", "stepper_type"]


def stepper_type(sampler: Sampler) -> type[Stepper]:
    """Return the fused twin of a sampler's stepper."""
    return getattr(samplers, STEPPERS[sampler._stepper])
