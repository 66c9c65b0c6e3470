"""The fitted chains in ArviZ's containers."""

from typing import Any

import numpy as np

from sksgld._estimators.fitting import State


def to_arviz(state: State) -> Any:
    """Return an `InferenceData` under ArviZ 0.x, and an `xarray.DataTree` under 1.x."""
    try:
        import arviz
    except ImportError as error:
        raise ImportError("to_arviz needs ArviZ: pip install arviz") from error

    draws, traces = state["draws"], state["diagnostics"]["traces"]
    posterior = {
        "prediction": traces["predictions"],
        "total_log_likelihood": traces["log_likelihood"],
        "weights": draws["position"],
    }
    if "inverse_noise" in draws:
        posterior["noise_std"] = state["target"]["scale"] / draws["inverse_noise"][..., 0]
    if "input_precision" in draws:
        posterior["input_scale"] = draws["input_precision"][:, :, 0] ** -0.5
    step_size = np.repeat(state["diagnostics"]["step_size"][:, None], draws["position"].shape[1], 1)
    groups: Any = {
        "posterior": {name: np.array(values) for name, values in posterior.items()},
        "sample_stats": {"step_size": step_size},
    }
    # Given the other version's arguments, from_dict returns nonsense instead of raising.
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**groups)
    return arviz.from_dict(groups)
