"""Predictions that are held back by an end of y that was only guessed."""

import numpy as np
from scipy.special import ndtr

from sksgld._model.likelihoods.base import Hyper
from sksgld._model.likelihoods.flexible.likelihood import Flexible
from sksgld._model.likelihoods.flexible.warp import SIGNS


class Leaning:
    """How hard predictions of one target press against its two ends."""

    def __init__(self, likelihood: Flexible, target: int, hyper: Hyper) -> None:
        support = likelihood.supports[target]
        self._brinks = (support.brinks - likelihood.center[target]) / likelihood.scale[target]
        self._noise = np.mean(hyper["inverse_noise"].numpy()[:, target] ** -2)
        self._usual = np.array(support.leaning)
        self._watched = (np.isfinite(support.brinks) & (self._usual < 1)).any()
        name = f"target {target}" if likelihood.n_targets > 1 else "y"
        ends = support.nearest_ends
        self._messages = [
            f"Some predictions of {name} would go {side} {end:.6g}, but are held back because no "
            "training row did. That end is a guess: state the true ones with bounds=(low, high), "
            "where None is no end."
            for side, end in zip(("below", "above"), ends, strict=True)
        ]

    def pressure(self, outputs: np.ndarray) -> np.ndarray:
        """Return roughly each row's (row, 2) chance of passing an end, from its (draw, row) f."""
        mean = outputs.sum(0, float) / len(outputs)
        variance = np.square(outputs - mean).sum(0) / len(outputs) + self._noise
        return ndtr(SIGNS * (mean[:, None] - self._brinks) / np.sqrt(variance)[:, None])

    def warnings(self, outputs: np.ndarray) -> set[str]:
        """Name each end that some of these rows press much harder than the training rows."""
        if not self._watched:
            return set()
        leans = self.pressure(outputs).max(0) > self._usual
        return {message for message, leaned in zip(self._messages, leans, strict=True) if leaned}
