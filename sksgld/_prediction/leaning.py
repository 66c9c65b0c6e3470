"""Predictions that are held back by an end of y that was only guessed."""

import numpy as np
from scipy.special import ndtr

from sksgld._responses.base import Hyper
from sksgld._responses.flexible import Flexible
from sksgld._responses.warp import SIGNS


def pressure(response: Flexible, target: int, outputs: np.ndarray, hyper: Hyper) -> np.ndarray:
    """Return roughly each row's (row, 2) chance of passing an end, from its (draw, row) f."""
    brinks = (response.supports[target].brinks - response.center[target]) / response.scale[target]
    noise = np.mean(hyper["inverse_noise"].numpy()[:, target] ** -2)
    mean, variance = outputs.T.mean(1, float)[:, None], outputs.T.var(1, float)[:, None]
    return ndtr(SIGNS * (mean - brinks) / np.sqrt(variance + noise))


def leaning_warnings(
    response: Flexible, target: int, outputs: np.ndarray, hyper: Hyper
) -> set[str]:
    """Name each end that some of these rows press against much harder than the training rows."""
    support = response.supports[target]
    if not (np.isfinite(support.brinks) & (np.array(support.leaning) < 1)).any():
        return set()
    leans = pressure(response, target, outputs, hyper).max(0) > np.array(support.leaning)
    name = f"target {target}" if response.n_targets > 1 else "y"
    ends = np.clip([support.low, support.high], *support.doubted)
    return {
        f"Some predictions of {name} would go {side} {end:.6g}, but are held back because no "
        "training row did. That end is a guess: state the true ones with bounds=(low, high), "
        "where None is no end."
        for side, end, leaned in zip(("below", "above"), ends, leans, strict=True)
        if leaned
    }
