"""The ends of y that were only guessed: the evidence for one, and the predictions that it clips.

The chains take a row that ties at the least or greatest y only to be at least that far out, which
is true either way. Without an end it would also have had to go no further, and the chance of that
is the evidence.
"""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from scipy.special import ndtr

from sksgld._model.likelihoods.base import Draws, NumericLikelihood
from sksgld._model.likelihoods.flexible.mixture import NormalMixture
from sksgld._model.likelihoods.flexible.warp import WarpedSupport
from sksgld._model.likelihoods.support import ENDLESS, SIGNS
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.arrays import fill_by_chunks
from sksgld._utils.forks import cached_property

_MAX_TIES, _GAPS = 256, 5
_FEW_DRAWS = 0.15  # A share. Draws that differ in their ends are slower to predict with.


def evidence_for_end(
    likelihood: NumericLikelihood,
    support: WarpedSupport,
    training: TrainingRows,
    draws: Draws,
    target: int,
    sign: int,
) -> np.ndarray:
    """Return each draw's log Bayes factor for an end at the tie. One row goes to say where."""
    y = sign * training.observed.values[:, target]
    tied = np.flatnonzero(y >= y.max() - support.slack)
    numbers = tied[:: -(-len(tied) // _MAX_TIES)]
    # A tie may come from rounding, so it stands for a cell as wide as the next few gaps.
    nearest = np.unique(np.delete(y, tied))[-_GAPS:]
    half = (y.max() - nearest[0]) / len(nearest) / 2
    edges = support.to_scale(sign * (y.max() + np.array([-half, half])))

    def piece(some: slice) -> list[np.ndarray]:
        outputs = draws.outputs(training.inputs(numbers[some]))
        parts = cast(NormalMixture, likelihood.components(outputs, draws.hyper)[target])
        reached, passed = (parts.log_beyond(edge, sign) for edge in edges)
        return [np.log((-np.expm1(passed - reached)).clip(1e-300))]

    (stopped,) = fill_by_chunks(len(numbers), draws.chunk_rows, piece)
    weights = training.observed.weights
    count = weights[tied].sum() * (1 - 1 / len(tied))
    return -count * np.average(stopped, 0, weights[numbers])


def with_ends(support: WarpedSupport, shares: np.ndarray) -> WarpedSupport:
    """Keep an end that nearly all draws have, drop one that few do, and leave the rest to them."""
    ties, sure = np.array([support.low, support.high]), shares > 1 - _FEW_DRAWS
    low, high = np.where(sure, ties, support.outer).tolist()
    first, last = np.where(~sure & (shares > _FEW_DRAWS), ties, ENDLESS).tolist()
    return replace(support, low=low, high=high, uncertain=(first, last))


@dataclass(frozen=True)
class Clipping:
    """How far the predictions of one target are clipped at its two ends."""

    name: str
    support: WarpedSupport
    #: In units of the scaled target: where f passes each end, and the mean noise variance.
    thresholds: np.ndarray
    noise: float

    def chances(self, outputs: np.ndarray) -> np.ndarray:
        """Return roughly each row's (row, 2) chance of passing an end, from its (draw, row) f."""
        mean = outputs.sum(0) / len(outputs)
        gaps = outputs - mean
        variance = np.einsum("dr,dr->r", gaps, gaps) / len(outputs) + self.noise
        return ndtr(SIGNS * (mean[:, None] - self.thresholds) / np.sqrt(variance)[:, None])

    @cached_property
    def _watched(self) -> bool:
        return bool((np.isfinite(self.thresholds) & np.less(self.support.warned_chances, 1)).any())

    def __call__(self, outputs: np.ndarray) -> set[str]:
        """Name each end that clips some of these rows much more than any training row."""
        if not self._watched:
            return set()
        clipped = self.chances(outputs).max(0) > self.support.warned_chances
        return {
            f"Some predictions of {self.name} would go {('below', 'above')[side]} "
            f"{self.support.nearest_ends[side]:.6g}, but are held back because no training row "
            "did. That end is a guess: state the true ones with bounds=(low, high), where None is "
            "no end."
            for side in np.flatnonzero(clipped)
        }
