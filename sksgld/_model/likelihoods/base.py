"""What fitting and prediction ask of a likelihood."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from sksgld._model.likelihoods.components import Components
from sksgld._model.likelihoods.flexible.warp import ENDLESS, Pair
from sksgld._table.pilot import Pilot
from sksgld._table.targets.bounds import Bounds
from sksgld._table.targets.observations import Observations
from sksgld._utils.arrays import Arrays, as_double
from sksgld._utils.random import RandomSource
from sksgld._utils.saved import Saved
from sksgld._utils.tuning import Tuning

#: Named tensors, each with the chain first.
Hyper = dict[str, Tensor]


class Batch(NamedTuple):
    """Rows along the last axis. `weights` make a sum over them estimate the sum over all rows."""

    inputs: Tensor
    targets: Tensor
    weights: Tensor
    #: The share of all rows that these are.
    share: float = 1.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Likelihood(Saved, ABC):
    """The density of the targets given the outputs. Its fields hold every constant of it.

    What differs between chains lives in `hyper`, which is recorded with every draw. Part of that
    is sampled, and goes with the weights; part is fixed, and stays with its chain.
    """

    name: ClassVar[str]
    #: The number by which the kernels know it, if they do. A subclass must state its own, since a
    #: kernel would ignore its overrides.
    kernel: ClassVar[int]

    #: The variance to expect of the last layer's weights, times their fan-in: one for all outputs,
    #: or one for each.
    output_gain: float | tuple[float, ...]

    @property
    @abstractmethod
    def n_targets(self) -> int:
        """The columns of y, or its classes."""

    @property
    @abstractmethod
    def n_outputs(self) -> int:
        """The outputs that the network needs."""

    @abstractmethod
    def encode(self, observed: Observations) -> np.ndarray:
        """Map the y of the training rows to the targets of a `Batch`."""

    def scaled(self, targets: np.ndarray) -> np.ndarray:
        """Map those to (row, target) outputs that would roughly fit them."""
        return targets[:, : self.n_targets]

    def continued(self, observed: Observations) -> Self:
        """Return the likelihood as it sampled this y, without what the draws then decided."""
        return self

    def fixed_hyper(self, like: Tensor, chains: Tensor) -> Hyper:
        """Return the settings of the chains numbered `chains`."""
        return {}

    def initial_hyper(self, like: Tensor) -> Hyper:
        """Return starting values of what `resample` draws."""
        return {}

    @property
    def samples_hyper(self) -> bool:
        """Whether `resample` does anything."""
        return False

    def resample(
        self, outputs: Tensor, batch: Batch, hyper: Hyper, power: Tensor, rng: RandomSource
    ) -> None:
        """Move `hyper` in place, keeping its conditional under the likelihood to the `power`."""
        return

    @property
    def annealed(self) -> tuple[str, ...]:
        """The entries of `hyper` that rise from 0 to their values in the course of burn-in."""
        return ()

    def chain_groups(self, draws: Arrays) -> np.ndarray:
        """Label each chain. Chains with one label sample one posterior."""
        return np.zeros(len(draws["position"]))

    def exported(self, draws: Arrays) -> Arrays:
        """Return (chain, draw, ...) quantities that mean something to a user."""
        return {}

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
    def null_misfit(self, targets: Tensor) -> Tensor:
        """Return each row's `misfit` under a model that has learned nothing."""

    @abstractmethod
    def summary(self, outputs: Tensor, targets: Tensor, hyper: Hyper) -> tuple[Tensor, Tensor]:
        """Return (chain, value, row) predictions for the diagnostics, and the noise variance."""


@dataclass(frozen=True)
class NoiseOptions:
    """What the user asked of a numeric likelihood, and what kind of model it is for."""

    noise: str | float
    noise_prior: tuple[float, float] | None
    standardize: bool
    #: Whether the network is an MLP with a hidden layer, under a stochastic-gradient sampler.
    expressive: bool
    tuning: Tuning
    bounds: Bounds = "auto"
    #: A rough fit of the rows, once there are any.
    pilot: Pilot | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class NumericLikelihood(Likelihood):
    """A likelihood of the regressor. Given the outputs, its targets are independent."""

    #: Whether `learn`, `continued` and `encode` take `Censored` observations.
    takes_censoring: ClassVar[bool] = False

    #: Of each target: y, after any warp, is `center + scale * (the scaled target)`.
    center: np.ndarray
    scale: np.ndarray
    standardized: bool
    #: What the regressor's `noise_` says.
    noise: str | float

    @classmethod
    @abstractmethod
    def learn(cls, observed: Observations, options: NoiseOptions) -> Self:
        """Set the likelihood up for the y of the distinct training rows, or refuse them."""

    @abstractmethod
    def components(self, outputs: Tensor, hyper: Hyper) -> list[Components]:
        """Return, for each target, what each draw predicts in y's units."""

    @property
    def n_targets(self) -> int:
        return len(self.scale)

    @property
    def ends(self) -> list[Pair]:
        """The least and the greatest value that each target can be predicted to have."""
        return [ENDLESS] * self.n_targets

    def spreads(self, values: np.ndarray) -> np.ndarray:
        """Return the scales of (row, target) values in y's units, which a warp's are not."""
        return np.maximum(self.scale, values.std(0))

    def _warped(self, values: np.ndarray) -> np.ndarray:
        """Map (row, target) values to the scale that `center` and `scale` are of."""
        return values

    def encode(self, observed: Observations) -> np.ndarray:
        return (self._warped(observed.values) - self.center) / self.scale

    def predicting(self, outputs: Tensor, exposure: np.ndarray | None) -> Tensor:
        """Map the network's outputs for any rows to those that `components` takes."""
        return outputs

    def summary(self, outputs: Tensor, targets: Tensor, hyper: Hyper) -> tuple[Tensor, Tensor]:
        moments = zip(*(part.moments() for part in self.components(outputs, hyper)), strict=True)
        mean, variance = (torch.stack(parts).permute(2, 0, 1) for parts in moments)
        center, scale = (as_double(a)[:, None] for a in (self.center, self.scale))
        return (mean - center) / scale, variance / scale**2
