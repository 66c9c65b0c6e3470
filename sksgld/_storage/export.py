"""The fitted chains in ArviZ's containers."""

from typing import Any

import numpy as np

from sksgld._predict.predictors import Predictor
from sksgld._storage.fitted import FittedModel

_MAX_BARS = 1000


def _data_groups(predictor: Predictor, y: np.ndarray | None) -> dict[str, dict[str, np.ndarray]]:
    """y is as `Predictor.log_likelihoods` takes it."""
    values, groups = {"posterior_predictive": predictor.replicates(np.random.RandomState(0))}, {}
    if y is not None:
        groups["log_likelihood"] = {"y": np.array(predictor.log_likelihoods(y))}
        lower, upper = (y[..., 0], y[..., 1]) if y.ndim == 3 else (y, y)
        if np.array_equal(lower, upper):
            values["observed_data"] = lower.reshape(values["posterior_predictive"].shape[2:])
        else:
            groups["observed_data"] = {"lower": lower[:, 0], "upper": upper[:, 0]}
    # ArviZ chooses between bars and a smooth curve by the dtype.
    if all((a == a.round()).all() and np.abs(a).max() < _MAX_BARS for a in values.values()):
        values = {name: a.astype(np.int64) for name, a in values.items()}
    return {name: {"y": np.array(a)} for name, a in values.items()} | groups


def to_arviz(fitted: FittedModel, predictor: Predictor | None, y: np.ndarray | None) -> Any:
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
    posterior |= fitted.model.exported(draws)
    step_size = np.repeat(fitted.diagnostics.step_size[:, None], fitted.shape[1], 1)
    groups: Any = {
        "posterior": {name: np.array(values) for name, values in posterior.items()},
        "sample_stats": {"step_size": step_size},
    }
    groups |= _data_groups(predictor, y) if predictor else {}
    # Given the other version's arguments, from_dict returns nonsense instead of raising.
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**groups)
    return arviz.from_dict(groups)
