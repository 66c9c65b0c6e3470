"""A joint normal distribution of scores, some of which are missing."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize

from sksgld._utils.arrays import chunk_size, trues_first
from sksgld._utils.saved import Saved

_ROUNDS = 8  # Of expectation and maximisation.
_FOLDS, _CHUNK_ROWS = 5, 256


class Conditional(NamedTuple):
    """What some rows' known scores say of their others."""

    #: (row, score), with the known ones as they are.
    means: np.ndarray
    #: (row, place): the numbers of a row's missing scores, and then of known ones as padding.
    places: np.ndarray
    #: (row, place, place), and 0 in the padding.
    covariances: np.ndarray


def _shrunk(folds: np.ndarray, unshrunk: np.ndarray) -> np.ndarray:
    """Pool some folds' covariances, each already times its share of the rows.

    The variance along each principal axis is measured on held-out rows (Abadir, Distaso & Žikeš
    2014). So chance correlations go, and near copies of a column stay so.
    """
    total = folds.sum(0)
    apart = np.eye(len(total))
    apart[:, unshrunk] -= np.linalg.solve(total[unshrunk][:, unshrunk], total[unshrunk]).T
    folds = apart @ folds @ apart.T
    axes = np.linalg.eigh([*((rest := folds.sum(0)) - folds), rest])[1]
    variances = optimize.isotonic_regression((folds @ axes[:-1] * axes[:-1]).sum((0, 1))).x
    return total - rest + axes[-1] * variances @ axes[-1].T


@dataclass(frozen=True, eq=False)
class JointNormal(Saved):
    """Of scores whose variances are about 1."""

    mean: np.ndarray
    precision: np.ndarray

    @classmethod
    def learn(cls, scores: np.ndarray, weights: np.ndarray, unshrunk: np.ndarray) -> Self:
        """Fit (row, score) scores by EM, with their covariance shrunk.

        What the `unshrunk` scores explain of the others stays whole, or a blank confounder would be
        filled in too much alike for the treated and the untreated.
        """
        holed, count = np.isnan(scores).sum(1), scores.shape[1]
        order = np.argsort(holed, kind="stable")  # Then little of a chunk is padding.
        scores, shares = scores[order], weights[order] / weights.sum()
        filled, found = np.nan_to_num(scores), cls(np.zeros(count), np.eye(count))
        first, size = np.count_nonzero(holed == 0), min(chunk_size(holed.max() ** 2), _CHUNK_ROWS)
        folds, prior = np.arange(len(scores)) % _FOLDS, np.eye(count) / (1 + weights.sum())
        for _ in range(_ROUNDS if holed.any() else 1):
            doubts = np.zeros(_FOLDS * count * count)
            for start in range(first, len(scores), size):
                part = slice(start, start + size)
                filled[part], places, own = found.given(scores[part])
                pairs = (folds[part, None] * count + places)[:, :, None] * count + places[:, None]
                own *= shares[part, None, None]
                doubts += np.bincount(pairs.ravel(), own.ravel(), len(doubts))
            gaps = (filled - (mean := shares @ filled)) * np.sqrt(shares)[:, None]
            sums = np.array([gaps[n::_FOLDS].T @ gaps[n::_FOLDS] for n in range(_FOLDS)])
            sums += doubts.reshape(sums.shape) + prior / _FOLDS
            found = cls(mean, np.linalg.inv(_shrunk(sums, unshrunk)))
        return found

    def given(self, scores: np.ndarray) -> Conditional:
        """Condition on the (row, score) scores that are not NaN."""
        missing, rows = np.isnan(scores), np.arange(len(scores))[:, None]
        # Real tables have few patterns of blanks, and each needs one inverse.
        packed = np.packbits(np.ascontiguousarray(missing), axis=1)
        _, firsts, patterns = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], True, True)
        places = trues_first(missing[firsts])[:, : missing[firsts].sum(1).max()]
        used = missing[firsts[:, None], places]
        both, gaps = used[:, :, None] & used[:, None], np.where(missing, 0, scores - self.mean)
        block = self.precision[places[:, :, None], places[:, None]]
        covariances = np.linalg.inv(np.where(both, block, np.eye(used.shape[1]))) * both
        places, covariances = places[patterns], covariances[patterns]
        gaps[rows, places] -= (covariances @ (self.precision[places] @ gaps[..., None]))[..., 0]
        return Conditional(gaps + self.mean, places, covariances)
