"""The fitted chains in ArviZ's containers."""

from typing import Any

import numpy as np

from sksgld._fitting.fitted import FittedModel


def to_arviz(fitted: FittedModel) -> Any:
    """Return an `InferenceData` under ArviZ 0.x, and an `xarray.DataTree` under 1.x."""
    try:
        import arviz
    except ImportError as error:
        raise ImportError("to_arviz needs ArviZ: pip install arviz") from error

    draws, traces = fitted.draws, fitted.diagnostics.traces
    posterior = {
        "prediction": traces["predictions"],
        "total_log_likelihood": traces["log_likelihood"],
        "weights": draws["position"],
    }
    posterior |= fitted.model.response.exported(draws)
    if (variances := fitted.model.prior.input_variances(draws)) is not None:
        posterior["input_scale"] = np.sqrt(variances)
    step_size = np.repeat(fitted.diagnostics.step_size[:, None], fitted.shape[1], 1)
    groups: Any = {
        "posterior": {name: np.array(values) for name, values in posterior.items()},
        "sample_stats": {"step_size": step_size},
    }
    # Given the other version's arguments, from_dict returns nonsense instead of raising.
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**groups)
    return arviz.from_dict(groups)
