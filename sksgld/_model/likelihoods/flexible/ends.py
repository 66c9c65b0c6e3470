"""Whether rows that tie at the least or greatest y show an end, judged by the fitted model.

The chains take such a row only to be at least that far out, which is true either way. Without an
end it would also have had to go no further, and the chance of that is the evidence.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from sksgld._model.likelihoods.flexible.clipping import Leaning
from sksgld._model.likelihoods.flexible.likelihood import HEEDS_TIES, Flexible
from sksgld._model.likelihoods.flexible.mixture import NormalMixture
from sksgld._model.likelihoods.flexible.warp import ENDLESS, SIGNS
from sksgld._model.likelihoods.support import Support
from sksgld._predict.ensemble import Ensemble
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.arrays import Arrays, as_double, even_levels, fill_by_chunks
from sksgld._utils.tuning import Tuning

_DRAWS_A_CHAIN, _MAX_TIES, _MAX_ROWS, _EXTREMES = 16, 256, 1000, 50
_LEANING_MARGIN = 0.3  # A row leans on an end if so much likelier to pass it than any in training.
_GAPS = 5
_FEW_DRAWS = 0.15  # A share. Draws that differ in their ends are slower to predict with.


def _evidence(training: TrainingRows, ensemble: Ensemble, target: int, sign: int) -> np.ndarray:
    """Return each draw's log Bayes factor for an end at the tie. One row goes to say where."""
    likelihood = cast(Flexible, ensemble.model.likelihood)
    y, support = sign * training.observed.values[:, target], likelihood.supports[target]
    tied = np.flatnonzero(y >= y.max() - support.slack)
    numbers = tied[:: -(-len(tied) // _MAX_TIES)]
    # A tie may come from rounding, so it stands for a cell as wide as the next few gaps.
    nearest = np.unique(np.delete(y, tied))[-_GAPS:]
    half = (y.max() - nearest[0]) / len(nearest) / 2
    edges = support.warp.forward(as_double(sign * (y.max() + np.array([-half, half]))))

    def piece(some: slice) -> list[np.ndarray]:
        outputs = ensemble.outputs(training.inputs(numbers[some]))
        parts = cast(NormalMixture, likelihood.components(outputs, ensemble.hyper)[target])
        reached, passed = (parts.log_beyond(edge, sign) for edge in edges)
        return [(-(passed - reached).expm1()).clamp_min(1e-300).log().numpy()]

    (stopped,) = fill_by_chunks(len(numbers), ensemble.chunk_rows, piece)
    weights = training.observed.weights
    count = weights[tied].sum() * (1 - 1 / len(tied))
    return -count * np.average(stopped, 0, weights[numbers])


def _believed(support: Support, shares: np.ndarray) -> Support:
    """Keep an end that nearly all draws heed, drop one that few do, and leave the rest to them."""
    ties, sure = np.array([support.low, support.high]), shares > 1 - _FEW_DRAWS
    low, high = np.where(sure, ties, support.outer).tolist()
    first, last = np.where(~sure & (shares > _FEW_DRAWS), ties, ENDLESS).tolist()
    return replace(support, low=low, high=high, doubted=(first, last))


def _with_leaning(likelihood: Flexible, training: TrainingRows, ensemble: Ensemble) -> Flexible:
    """Note how hard the training rows press against each end that was guessed."""
    values, supports = training.observed.values, []
    leanings = [Leaning(likelihood, j, ensemble.hyper) for j in range(likelihood.n_targets)]
    order = np.argsort(values, axis=0)
    numbers = np.union1d(training.sample(_MAX_ROWS)[0], [order[:_EXTREMES], order[-_EXTREMES:]])

    def piece(some: slice) -> list[np.ndarray]:
        outputs = ensemble.outputs(training.inputs(numbers[some])).numpy()
        return [leaning.pressure(outputs[:, j]) for j, leaning in enumerate(leanings)]

    pressures = fill_by_chunks(len(numbers), ensemble.chunk_rows, piece)
    for support, found in zip(likelihood.supports, pressures, strict=True):
        low, high = (found.max(0) + _LEANING_MARGIN).tolist()
        supports.append(replace(support, leaning=(low, high)))
    return replace(likelihood, supports=tuple(supports))


def weigh_ends(
    training: TrainingRows, ensemble: Ensemble, tuning: Tuning
) -> tuple[Flexible, Arrays]:
    """Return the likelihood with the ends that it is to predict with, and which draws heed ties."""
    likelihood = cast(Flexible, ensemble.model.likelihood)
    heeds = np.ones((ensemble.n_draws, likelihood.n_targets, 2), dtype=ensemble.dtype)
    marks = even_levels(ensemble.n_draws)
    for j, support in enumerate(likelihood.supports):
        for side, (sign, end) in enumerate(zip(SIGNS, (support.low, support.high), strict=True)):
            if end != support.outer[side]:
                nats = _evidence(training, ensemble, j, sign)
                heeds[:, j, side] = marks < np.interp(nats, tuning.end_nats, (0, 1))
    likelihood = replace(
        likelihood, supports=tuple(map(_believed, likelihood.supports, heeds.mean(0)))
    )
    if not likelihood.is_stated:
        likelihood = _with_leaning(likelihood, training, ensemble.few(_DRAWS_A_CHAIN))
    return likelihood, {HEEDS_TIES: heeds.reshape(*ensemble.shape, -1, 2)}
