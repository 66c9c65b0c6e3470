"""Classes, with the probabilities softmax(f)."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from sksgld._kernels.constants import CATEGORICAL
from sksgld._model.likelihoods.base import Batch, Hyper, Likelihood, surplus
from sksgld._table.targets.observations import Observations
from sksgld._utils.arrays import Arrays
from sksgld._utils.late import Tensor, torch
from sksgld._utils.tuning import Tuning

_LEAST = 1e-4  # A smaller probability would let one row ask for any change.


@dataclass(frozen=True, eq=False, kw_only=True)
class Categorical(Likelihood):
    """y is the number of a class, and targets are one-hot."""

    name, kernel = "categorical", CATEGORICAL

    n_classes: int

    @classmethod
    def of(cls, n_classes: int, tuning: Tuning) -> Self:
        """Return the likelihood for so many classes."""
        gain = min(tuning.class_gain * n_classes**2, tuning.max_class_gain)
        return cls(n_classes=n_classes, output_gain=gain)

    @property
    def n_targets(self) -> int:
        return self.n_classes

    @property
    def n_outputs(self) -> int:
        return self.n_classes

    @property
    def directions(self) -> list[int]:
        return [*[-1] * (self.n_classes - 1), 1]

    def encode(self, observed: Observations) -> np.ndarray:
        return observed.values == np.arange(self.n_classes)

    def log_density(self, outputs: Tensor, targets: Tensor, hyper: Hyper) -> Tensor:
        return (outputs.log_softmax(1) * targets).sum(1)

    def gradient(self, outputs: Tensor, batch: Batch, hyper: Hyper) -> Tensor:
        return outputs.softmax(1).sub_(batch.targets).mul_(batch.weights)

    def misfit(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return -self.log_density(outputs, targets, {})

    def null_misfit(self, targets: Tensor) -> Tensor:
        return torch.full_like(targets[0], math.log(self.n_classes))

    def summary(
        self, outputs: np.ndarray, targets: np.ndarray, hyper: Arrays
    ) -> tuple[np.ndarray, np.ndarray]:
        # Not the label's own probability, which often rounds to 1 in every draw.
        wrong = (softmax(outputs, 1) * (1 - targets)).sum(1, keepdims=True)
        return wrong, wrong * (1 - wrong)

    def errors(self, outputs: np.ndarray, targets: np.ndarray, hyper: Arrays) -> list[np.ndarray]:
        """Each class is set against the rest, and the logits are centred.

        A logit moves the mean probability by the draws' mean slope. Where they differ widely, that
        is far less than the slope at their mean, by which their spread would seem to explain all.
        """
        draws, share = softmax(outputs, 1).clip(_LEAST, 1 - _LEAST), 1 - 1 / self.n_classes
        probs, slopes = draws.mean(0), (draws * (1 - draws)).mean(0)
        steps = share / (slopes * surplus(probs, targets) * surplus(1 - probs, 1 - targets))
        return [outputs - outputs.mean(1, keepdims=True), (targets - probs) * steps, share * steps]
