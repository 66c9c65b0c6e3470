"""Which back end serves a model. The fused one is imported, and so compiled, on first use."""

import numpy as np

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


def predicting_backend(asked: str, model: Model, draws: Arrays) -> str:
    """Return the one that evaluates these draws, wherever they were sampled."""
    double = draws["position"].dtype != np.float32
    obstacles = {"it works in float32, and this model was sampled in float64": double}
    return choose_backend(asked, model, obstacles)


def ensemble_of(asked: str, model: Model, draws: Arrays) -> Ensemble:
    """Return the model at every draw, on the CPU."""
    fused = predicting_backend(asked, model, draws) == "fused"
    return (load("sksgld._predict.fused.ensemble").FusedEnsemble if fused else Ensemble)(
        model, draws
    )
