"""Whether a target wants a log scale, and from what size on."""

import math

import numpy as np
from scipy import special

from sksgld._arrays import as_double
from sksgld._config.tuning import Tuning
from sksgld._input.pilot import Pilot
from sksgld._input.scaling import normal_scores
from sksgld._responses.support import Support
from sksgld._responses.ties import with_warp

_DEGREE, _NEWTON_STEPS = 2, 12
_MAX_UNITS = 24
# The moments take a lattice's points beyond the nearest few as a smooth density.
_MIN_STEPS = 2


def _log_likelihoods(
    design: np.ndarray, values: np.ndarray, sides: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Fit a normal regression to each row of `values`, and return its greatest log likelihood.

    Where `sides` is 1 or -1, a value is only known to be at least or at most that. In the
    coefficients over σ and 1 / σ the likelihood is concave (Olsen 1978), so Newton's method does.
    """
    exact, spreads = sides == 0, values.std(1, keepdims=True)
    values = (values - values.mean(1, keepdims=True)) / spreads
    rows = np.concatenate(
        [np.broadcast_to(design, (*values.shape, design.shape[1])), values[..., None]], axis=2
    )
    count, last = weights @ exact, np.eye(rows.shape[2])[-1]
    theta = np.tile(last, (len(rows), 1))
    for _ in range(_NEWTON_STEPS):
        z = (rows @ theta[..., None])[..., 0]
        slope, curvature, beyond = -z, np.ones_like(z), (sides * z)[:, ~exact]
        hazard = math.sqrt(2 / math.pi) / special.erfcx(beyond / math.sqrt(2))
        slope[:, ~exact], curvature[:, ~exact] = -sides[~exact] * hazard, hazard * (hazard - beyond)
        pull = count / theta[:, -1:]
        gradient = ((slope * weights)[:, None] @ rows)[:, 0] + pull * last
        hessian = rows.mT @ (rows * (curvature * weights)[..., None]) + 1e-6 * np.eye(len(last))
        hessian[:, -1, -1] += (pull / theta[:, -1:])[:, 0]
        theta += np.linalg.solve(hessian, gradient[..., None])[..., 0]
        theta[:, -1] = np.maximum(theta[:, -1], 0.01)
    z = (rows @ theta[..., None])[..., 0]
    densities = np.where(exact, -z * z / 2, special.log_ndtr(-sides * z))
    return densities @ weights + count * np.log(theta[:, -1] / spreads[:, 0])


def choose_scale(
    support: Support, y: np.ndarray, weights: np.ndarray, pilot: Pilot, tuning: Tuning
) -> Support:
    """Return the support with the warp under which a rough fit's errors are most nearly normal.

    It is the errors that count: a target may be skewed only because its columns are.
    """
    numbers = pilot.sample()
    some, weights = y[numbers], weights[numbers]
    sides = 1.0 * (some >= support.high - support.slack) - (some <= support.low + support.slack)
    sizes = np.abs(some[some != 0])
    if len(np.unique(some[sides == 0])) <= _DEGREE + 2:
        return support
    least = max(np.quantile(sizes, 0.01), _MIN_STEPS * support.step)
    count = int(np.clip(np.log2(sizes.max() / least) + 1, 1, _MAX_UNITS))
    units = np.geomspace(least, max(sizes.max(), least), count).tolist()
    choices = [support, *(with_warp(support, y, unit) for unit in units)]
    # By ranks, which are the same on every scale.
    scores = normal_scores(pilot.predict(numbers, normal_scores(some)))
    points = as_double(some - sides * support.step / 2)
    values = np.array([choice.warp.forward(points).numpy() for choice in choices])
    slopes = np.array([choice.warp.slope(points).numpy() for choice in choices])
    evidence = _log_likelihoods(np.vander(scores, _DEGREE + 1), values, sides, weights)
    evidence += np.log(slopes) @ (weights * (sides == 0))
    evidence[0] += tuning.log_scale_nats + tuning.log_scale_row_nats * weights @ (sides == 0)
    return choices[int(np.nanargmax(evidence))]
