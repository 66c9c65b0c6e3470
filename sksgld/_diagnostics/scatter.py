"""Whether averages of the predictions scatter over draws more widely than the likelihood allows.

N rows with the noise variance v fix their mean prediction to √(v / N), however flexible the
network, and a prior can only narrow that. A sampler that runs hot exceeds it long before any one
row's prediction looks wrong. What is fixed so tightly is forgotten between draws. A slow change is
the posterior's own, as when few rows leave it open how much of y is noise.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from sksgld._model.likelihoods.base import NumericLikelihood
from sksgld._predict.ensemble import Ensemble
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.arrays import fill_by_chunks

_DRAWS = 25  # For each chain.
_MAX_CELLS = 2**21  # Rows times draws times targets.
# A ratio counts once it exceeds what would matter by so many standard errors.
_MAX_RATIO, _CHANCE = 1.4, 3


class Scatter(NamedTuple):
    """The standard deviation over the allowed one, and what to say if that is too much."""

    ratio: float
    problems: list[str]


def _predictions(
    ensemble: Ensemble, training: TrainingRows, numbers: np.ndarray
) -> list[np.ndarray]:
    """Return (row, target, draw) means and (row, target) noise variances. A class is a target."""

    def piece(some: slice) -> list[np.ndarray]:
        if isinstance(ensemble.model.likelihood, NumericLikelihood):
            mixtures = ensemble.training_mixtures(training, numbers[some])
            means, variances = np.stack([part.component_moments() for part in mixtures], axis=2)
        else:
            means = softmax(ensemble.outputs(training.inputs(numbers[some])), 1).T
            # Classes that lie apart leave no noise, but an error of one row in a total is harmless.
            variances = means * (1 - means) + 1 / training.observed.weights.sum()
        return [means, variances.mean(2)]

    return fill_by_chunks(len(numbers), ensemble.chunk_rows, piece, threaded=ensemble.threaded)


def check_scatter(whole: Ensemble, training: TrainingRows, n_rows: int) -> Scatter:
    """Judge the averages over all rows, and over the halves with low and with high predictions."""
    ensemble = whole.few(_DRAWS)
    count = min(n_rows, _MAX_CELLS // (ensemble.n_draws * whole.model.likelihood.n_targets) + 1)
    numbers, shares = training.sample(count)
    means, noise = _predictions(ensemble, training, numbers)
    high = (center := means.mean(2)) > np.median(center, axis=0)
    groups = np.stack([np.ones_like(high), high, ~high]) * shares[:, None]
    by_chain = means.reshape(*center.shape, *ensemble.shape)
    n_steps = max(1, ensemble.n_draws - ensemble.shape[0])
    # From one draw to the next. How far chains lie apart, or drift, is judged elsewhere.
    gaps = np.diff(by_chain).reshape(*center.shape, -1) / np.sqrt(2 * n_steps)
    n_free = 2 * n_steps / 3  # Neighbouring gaps share a draw.
    found = (np.einsum("grt,rtd->gtd", groups, gaps) ** 2).sum(2)
    allowed = (groups * noise).sum(1) / training.observed.weights.sum()
    # An average over only some of the rows also holds a little of each one's own scatter.
    allowed += (groups * (gaps**2).sum(2)).sum(1) * max(0, 1 / count - 1 / len(training))
    ratios = np.divide(found, allowed, out=np.zeros_like(found), where=allowed > 0)
    ratio = float(np.sqrt(ratios.mean(1).max()))
    if ratio <= _MAX_RATIO * (1 + _CHANCE / np.sqrt(2 * n_free)):
        return Scatter(ratio, [])
    problem = (
        f"Averages of the predictions scatter {ratio:.1f} times as widely between draws as the "
        "data allow, so intervals for totals and mean effects are too wide. Leave step_size, "
        "batch_size and sampler at 'auto', or else give a smaller step_size; and raise n_steps."
    )
    return Scatter(ratio, [problem])
