"""Which back end serves a model. The fused one is imported, and so compiled, on first use."""

from sksgld._model.model import Model
from sksgld._predict.ensemble import Ensemble
from sksgld._utils.arrays import Arrays
from sksgld._utils.late import load


def choose_backend(asked: str, model: Model, obstacles: dict[str, bool]) -> str:
    """Return "fused", unless torch is `asked` for or one of the `obstacles` holds."""
    if asked == "torch":
        return asked
    reasons = [f"it has no kernel for {part}" for part in model.without_kernels]
    reasons += [reason for reason, holds in obstacles.items() if holds]
    if not reasons and load("numba").config.DISABLE_JIT:
        reasons = ["NUMBA_DISABLE_JIT is set"]
    if reasons and asked == "fused":
        raise ValueError(f"backend='fused' does not apply: {reasons[0]}. Use backend='auto'.")
    return "torch" if reasons else "fused"


def ensemble_of(backend: str, model: Model, draws: Arrays) -> Ensemble:
    """Return the model at every draw, on the CPU."""
    kind = load("sksgld._predict.fused.ensemble").FusedEnsemble if backend == "fused" else Ensemble
    return kind(model, draws)
