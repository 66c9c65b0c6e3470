"""Harrell's concordance, for any kind of censoring."""

import numpy as np


def concordance(ranges: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> float:
    """Return the share of pairs that the predictions put in order, of those whose order is known.

    A pair weighs the product of its rows' weights, and equal predictions count half. The pairs are
    counted by the bits of the predictions' ranks, so that the time is not quadratic.
    """
    lower, upper = 2 * np.unique(ranges, return_inverse=True)[1].reshape(ranges.shape).T
    lower += lower < upper  # A censored row lies above its lower end.
    ranks, span = np.unique(predictions, return_inverse=True)[1], 2 * ranges.size + 2

    def pairs(first: np.ndarray, second: np.ndarray) -> float:
        """Weigh the pairs of a row and a surely greater one, in groups `first` = `second`."""
        order = np.argsort(keys := first * span + upper)
        totals, keys = np.append(0, weights[order].cumsum()), keys[order]
        start, end = (keys.searchsorted(second * span + offset) for offset in (0, lower))
        return float(weights @ (totals[end] - totals[start]))

    if not (known := pairs(0 * ranks, 0 * ranks)):
        raise ValueError(
            "The concordance is undefined: no two rows of y are known to be in order. It needs an "
            "event before another row's time."
        )
    # Two ranks first differ in some bit, where the greater one has a 1.
    tops = (ranks >> bit for bit in range(int(ranks.max()).bit_length()))
    ordered = sum(pairs(top, np.where(top % 2, top - 1, -1)) for top in tops)
    return (ordered + pairs(ranks, ranks) / 2) / known
