"""What the kernels cover. Types must match exactly, since a kernel would ignore an override."""

from sksgld._fused.kernels import codes
from sksgld._model.network import MLP
from sksgld._model.posterior import Model
from sksgld._responses.categorical import Categorical
from sksgld._responses.flexible import Flexible
from sksgld._responses.gaussian import Gaussian
from sksgld._responses.negative_binomial import NegativeBinomial
from sksgld._responses.poisson import Poisson
from sksgld._responses.student_t import StudentT
from sksgld.samplers._base import Sampler, Stepper
from sksgld.samplers._sghmc import SGHMCStepper
from sksgld.samplers._sgld import SGLDStepper

RESPONSE_CODES = {
    Categorical: codes.CATEGORICAL,
    Gaussian: codes.GAUSSIAN,
    StudentT: codes.STUDENT_T,
    Flexible: codes.FLEXIBLE,
    NegativeBinomial: codes.NEGATIVE_BINOMIAL,
    Poisson: codes.POISSON,
}
#: The name of each one's twin in `_fused.samplers`, which is not imported until it is needed.
STEPPERS: dict[type[Stepper], str] = {SGHMCStepper: "FusedSGHMC", SGLDStepper: "FusedSGLD"}


def uncovered_parts(model: Model, sampler: Sampler | None) -> list[str]:
    """Name what has no kernel, of all that sampling takes or, with no `sampler`, predicting."""
    covered = {"a module": type(model.network) is MLP}
    if sampler is not None:
        likelihood = getattr(model.response, "name", type(model.response).__name__)
        covered[f"sampler={sampler._name!r}"] = sampler._stepper in STEPPERS
        covered[f"likelihood={likelihood!r}"] = type(model.response) in RESPONSE_CODES
    return [part for part, is_covered in covered.items() if not is_covered]
