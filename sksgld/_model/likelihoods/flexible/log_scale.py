"""Whether a target wants a log scale, and from what size on."""

import math
from dataclasses import replace

import numpy as np
from scipy import optimize, special

from sksgld._kernels.constants import TERMS
from sksgld._model.likelihoods.flexible.ties import with_warp
from sksgld._model.likelihoods.flexible.warp import WarpedSupport
from sksgld._model.likelihoods.support import SIGNS
from sksgld._table.pilot import Pilot
from sksgld._table.scaling import normal_scores
from sksgld._table.targets.observations import Observations
from sksgld._utils.tuning import Tuning

_DEGREE = 2
_MAX_UNITS, _HIDDEN_RANGE = 24, 16
_MAX_SIZE = 1e10  # Of y, in units. The kernels' variances must fit in float32.
# The moments take a lattice's points beyond the nearest few as a smooth density.
_MIN_STEPS = 2
# On a large table a rough fit stops short of the largest means, by up to this factor. A few of its
# guesses overshoot on any.
_SHORTFALL, _WILD_GUESSES = 2, 5


def _log_likelihood(
    design: np.ndarray, values: np.ndarray, sides: np.ndarray, weights: np.ndarray
) -> float:
    """Return the greatest of a normal regression.

    Where `sides` is 1 or -1, a value is only known to be at least or at most that. In the
    coefficients over σ and 1 / σ it is concave (Olsen 1978).
    """
    rows, spread = np.c_[design, (values - values.mean()) / values.std()], values.std()
    count, open_ended = weights @ (sides == 0), sides != 0
    signs = -sides[open_ended]

    def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
        slopes = rows @ theta
        losses, beyond = slopes * slopes / 2, signs * slopes[open_ended]
        losses[open_ended] = -special.log_ndtr(beyond)
        slopes[open_ended] = -signs * math.sqrt(2 / math.pi) / special.erfcx(-beyond / math.sqrt(2))
        gradient = (slopes * weights) @ rows
        gradient[-1] -= count / theta[-1]
        return losses @ weights - count * math.log(abs(theta[-1]) / spread), gradient

    coefficients = np.linalg.lstsq(design, rows[:, -1])[0]
    start = np.r_[-coefficients, 1] / max(np.std(rows[:, -1] - design @ coefficients), 1e-6)
    return -optimize.minimize(loss, start, jac=True, method="BFGS", tol=1e-2).fun


def _with_knees(
    support: WarpedSupport, y: np.ndarray, fitted: np.ndarray, tuning: Tuning
) -> WarpedSupport:
    """Turn the scale straight where only noise takes y further than the `fitted` values.

    A few rows would otherwise set a tail that is then exponentiated, and rules the mean. A y of
    both signs has a narrow peak at zero and no pile, and needs its whole range.
    """
    knees = list(support.warp.knees)
    shortfall = _SHORTFALL if len(y) >= tuning.large_table_rows else 1
    for side, (sign, end) in enumerate(zip(SIGNS, (support.low, support.high), strict=True)):
        if math.isinf(end) and (own := sign * y).min() >= 0:
            usual = np.quantile(own, tuning.knee_level, method="higher")
            # Beside a pile of zeros the noise is wider, and reaches further.
            least = own.max() * np.mean(own > 0) / tuning.max_straight_ratio
            knee = max(usual, least, shortfall * np.sort(sign * fitted)[-_WILD_GUESSES])
            knee = sign * (min(knee, own.max()) + TERMS * support.step)
            knees[side] = support.nearest(np.array([knee])).item()
    return replace(support, warp=replace(support.warp, knees=(knees[0], knees[1])))


def choose_scale(
    support: WarpedSupport,
    start: WarpedSupport,
    observed: Observations,
    target: int,
    pilot: Pilot,
    tuning: Tuning,
) -> WarpedSupport:
    """Return the `support`, or `start` with a warp if a rough fit's errors are more normal there.

    It is the errors that count: a target may be skewed only because its columns are.
    """
    numbers, y = pilot.sample(), observed.values[:, target]
    own = observed.take(numbers, observed.weights[numbers])
    some, weights = own.values[:, target], own.weights
    sides = 1.0 * (some >= support.high - support.slack) - (some <= support.low + support.slack)
    sides, sizes = np.where(own.exact, sides, own.sides), np.abs(some[some != 0])
    # Under a detection limit y may go on as a logarithm, far below the least value seen.
    sizes = np.append(sizes, sizes[own.sides[some != 0] < 0] / _HIDDEN_RANGE)
    if len(np.unique(some[sides == 0])) <= _DEGREE + 3:
        return support
    least = max(np.quantile(sizes, 0.01), _MIN_STEPS * support.step, np.abs(y).max() / _MAX_SIZE)
    count = int(np.clip(np.log2(sizes.max() / least) + 1, 1, _MAX_UNITS))
    units = np.geomspace(least, max(sizes.max(), least), count).tolist()
    choices = [support, *(with_warp(start, y, unit) for unit in units)]
    points = some - sides * support.step / 2
    values = np.array([c.warp.forward(points) for c in choices]) / sizes.max()
    slopes = np.array([c.warp.slope(points) for c in choices])
    # Each scale gets a fit of its own, and a curve in one fit of the ranks, which serves them all.
    of_ranks, *guesses = pilot.predict(numbers, np.c_[own.scores()[:, target], values.T]).T
    curve = np.vander(normal_scores(of_ranks), _DEGREE + 1)
    designs = (np.c_[curve, (guess - guess.mean()) / (guess.std() or 1)] for guess in guesses)
    evidence = np.array(
        [_log_likelihood(*pair, sides, weights) for pair in zip(designs, values, strict=True)]
    )
    stretches, count = np.log(slopes[:, sides == 0]), weights @ (sides == 0)
    evidence += stretches @ weights[sides == 0]
    # For times to an event it is the usual scale.
    usual = observed.follow_up < np.inf and start.low >= 0
    needed = 0 if usual else tuning.log_scale_nats + tuning.log_scale_row_nats * count
    gains = evidence - evidence[0] - needed
    if gains[best := int(gains.argmax())] <= 0:
        return support
    if not observed.exact.all():
        return choices[best]
    fitted = choices[best].warp.inverse(guesses[best] * sizes.max())
    return _with_knees(choices[best], y, fitted, tuning)
