"""What the posterior asks of a likelihood."""

from abc import ABC, abstractmethod

from torch import Tensor

from sksgld._model.batches import Batch
from sksgld._random import RandomSource

Hyper = dict[str, Tensor]


class Likelihood(ABC):
    """The density of targets given (chain, output, row) network outputs.

    A likelihood holds settings only. What it samples lives in `hyper`, a dictionary of tensors
    with the chain first, which is recorded with every draw.
    """

    n_outputs: int
    #: The variance to expect of the last layer's weights, times their fan-in.
    output_gain = 8
    #: Whether `resample` does anything.
    samples_hyper = False

    def initial_hyper(self, position: Tensor, chains: Tensor) -> Hyper:
        """Return starting values for the chains numbered `chains`."""
        return {}

    def resample(
        self, outputs: Tensor, batch: Batch, hyper: Hyper, power: Tensor, rng: RandomSource
    ) -> None:
        """Draw `hyper` in place from its conditional under the likelihood raised to `power`."""
        return

    @abstractmethod
    def log_density(self, outputs: Tensor, targets: Tensor, hyper: Hyper) -> Tensor:
        """Return the (chain, row) log density."""

    @abstractmethod
    def gradient(self, outputs: Tensor, batch: Batch, hyper: Hyper) -> Tensor:
        """Return the gradient in `outputs` of minus the weighted sum of log densities."""

    @abstractmethod
    def misfit(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return a (chain, row) error that no choice of `hyper` can explain away."""

    @abstractmethod
    def summary(self, outputs: Tensor, targets: Tensor, hyper: Hyper) -> tuple[Tensor, Tensor]:
        """Return (chain, value, row) predictions for the diagnostics, and the noise variance."""
