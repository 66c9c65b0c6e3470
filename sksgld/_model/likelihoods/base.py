"""What fitting and prediction ask of a likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np

from sksgld._model.likelihoods.components import Components
from sksgld._model.likelihoods.support import ENDLESS, Pair
from sksgld._table.pilot import Pilot
from sksgld._table.targets.bounds import Bounds
from sksgld._table.targets.observations import Observations
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.arrays import Arrays
from sksgld._utils.late import Array, Tensor, torch
from sksgld._utils.random import RandomSource
from sksgld._utils.saved import Saved
from sksgld._utils.tuning import Tuning

#: Named tensors, each with the chain first. A formula that prediction shares gets NumPy arrays.
Hyper = dict[str, Array]
#: Maps the (draw, row) f of one target to what a user must be told about those predictions.
Caution = Callable[[np.ndarray], set[str]]


def surplus(expected: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Return by what factor (target, row) events outnumber those expected, and at least 1.

    A Newton step on a logarithm overshoots by that factor, without any limit.
    """
    return (seen.sum(1, keepdims=True) / expected.sum(1, keepdims=True)).clip(1)


class Batch(NamedTuple):
    """Rows along the last axis. `weights` make a sum over them estimate the sum over all rows."""

    inputs: Tensor
    targets: Tensor
    weights: Tensor
    #: The share of all rows that these are.
    share: float = 1.0


class Draws(Protocol):
    """A model at each of its draws, which come first in all results."""

    hyper: Arrays
    #: The chains and the draws of each, and their product.
    shape: tuple[int, ...]
    n_draws: int
    dtype: np.dtype
    chunk_rows: int

    def few(self, count: int) -> Self:
        """Take up to so many draws of each chain, or of some if there are very many."""

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        """Map (row, input) inputs to (draw, output, row) outputs."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Likelihood(Saved, ABC):
    """The density of the targets given the outputs. Its fields hold every constant of it.

    What differs between chains lives in `hyper`, which is recorded with every draw. Part of that
    is sampled, and goes with the weights; part is fixed, and stays with its chain.
    """

    name: ClassVar[str]
    #: Whether it keeps to any ends that `bounds` states.
    takes_bounds: ClassVar[bool] = False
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

    @property
    def directions(self) -> list[int]:
        """Which way each output goes where the prediction is to rise. Those of the noise stay.

        A wider noise could lower a quantile, and near an end of y the mean.
        """
        return [int(output < self.n_targets) for output in range(self.n_outputs)]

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

    def finish(self, training: TrainingRows, draws: Draws, tuning: Tuning) -> tuple[Self, Arrays]:
        """Return the likelihood to predict with after sampling, and what to add to the draws."""
        return self, {}

    def assumptions(self) -> list[str]:
        """Say what was guessed about y, a sentence for each guess."""
        return []

    def exported(self, draws: Arrays) -> Arrays:
        """Return (chain, draw, ...) quantities that mean something to a user."""
        return {}

    @abstractmethod
    def log_density(self, outputs: Tensor, targets: Tensor, hyper: Hyper) -> Tensor:
        """Return the (chain, row) log density."""

    def gradient(self, outputs: Tensor, batch: Batch, hyper: Hyper) -> Tensor:
        """Return the gradient in `outputs` of minus the weighted sum of log densities.

        Unless it is written by hand, it is autograd's.
        """
        with torch.enable_grad():
            leaf = outputs.detach().requires_grad_()
            densities = self.log_density(leaf, batch.targets, hyper)[:, None]
            return torch.autograd.grad(-(densities * batch.weights).sum(), leaf)[0]

    @abstractmethod
    def misfit(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return a (chain, row) error that no choice of `hyper` can explain away."""

    @abstractmethod
    def null_misfit(self, targets: Tensor) -> Tensor:
        """Return each row's `misfit` under a model that has learned nothing."""

    @abstractmethod
    def summary(
        self, outputs: np.ndarray, targets: np.ndarray, hyper: Arrays
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (chain, value, row) predictions for the diagnostics, and the noise variance."""

    @abstractmethod
    def errors(self, outputs: np.ndarray, targets: np.ndarray, hyper: Arrays) -> list[np.ndarray]:
        """Return the draws' f, the change in it that each y asks for, and its noise's variance.

        The last two are (target, row): the working residual of a linear model, and 1 / its weight.
        """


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


class Tie(NamedTuple):
    """A value that many rows share: words for that, and whether it is the least or greatest one."""

    text: str
    at_end: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class NumericLikelihood(Likelihood):
    """A likelihood of the regressor. Given the outputs, its targets are independent."""

    #: Whether `learn`, `continued` and `encode` take rows whose y is not `exact`.
    takes_ranges: ClassVar[bool] = False
    takes_exposure: ClassVar[bool] = False
    #: The ends that it keeps to, unless it `takes_bounds`.
    own_ends: ClassVar[Pair] = ENDLESS
    #: Why its predictions need not add up to y's total, and what to do, if there is such a reason.
    misses_totals: ClassVar[str] = ""
    #: Of each target: y, on the model's scale, is `center + scale * (the scaled target)`.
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
    def components(self, outputs: np.ndarray, hyper: Arrays) -> list[Components]:
        """Return, for each target, what each draw predicts in y's units."""

    @property
    def n_targets(self) -> int:
        return len(self.scale)

    @property
    def ends(self) -> list[Pair]:
        """The least and the greatest value that each target can be predicted to have."""
        return [self.own_ends] * self.n_targets

    def spreads(self, values: np.ndarray) -> np.ndarray:
        """Return the scales of (row, target) values in y's units, which `scale` need not be in."""
        return np.maximum(self.scale, values.std(0))

    def _to_scale(self, values: np.ndarray) -> np.ndarray:
        """Map (row, target) values to the scale that `center` and `scale` are of."""
        return values

    def encode(self, observed: Observations) -> np.ndarray:
        return (self._to_scale(observed.values) - self.center) / self.scale

    def predicting(self, outputs: np.ndarray, exposure: np.ndarray | None) -> np.ndarray:
        """Map the network's outputs for any rows to those that `components` takes."""
        return outputs

    def cautions(self, hyper: Arrays) -> list[Caution]:
        """Return one for each target, if predictions may need a warning."""
        return []

    def advice(self, tie: Tie | None, *, exposed: bool) -> str:
        """Say why it may not suit a target, and what to change. Many rows may share a value."""
        name = f"likelihood={self.name!r}"
        if not isinstance(self.noise, str):
            return f"noise={self.noise} may be wrong, or {name}. Use noise='auto'."
        cause = f"The errors have a skew, tails or modes that {name} lacks"
        cause = f"{tie.text}, which {name} does not expect" if tie else cause
        return f"{cause}. Use likelihood='flexible', with noise='auto'."

    def misfit(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs[:, : self.n_targets] - targets).abs().mean(1)

    def null_misfit(self, targets: Tensor) -> Tensor:
        return targets[: self.n_targets].abs().mean(0)

    def summary(
        self, outputs: np.ndarray, targets: np.ndarray, hyper: Arrays
    ) -> tuple[np.ndarray, np.ndarray]:
        moments = zip(*(part.moments() for part in self.components(outputs, hyper)), strict=True)
        mean, variance = (np.stack(parts).transpose(2, 0, 1) for parts in moments)
        center, scale = (a[:, None] for a in (self.center, self.scale))
        return (mean - center) / scale, variance / scale**2

    def errors(self, outputs: np.ndarray, targets: np.ndarray, hyper: Arrays) -> list[np.ndarray]:
        mean, variance = self.summary(outputs, targets, hyper)
        errors = self.scaled(targets.T).T - mean.mean(0)
        return [outputs[:, : self.n_targets], errors, variance.mean(0)]
