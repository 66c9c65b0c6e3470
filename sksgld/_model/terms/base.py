"""What the model asks of a term."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from sksgld._model.batches import TrainingData
from sksgld._model.gains import Span
from sksgld._model.likelihoods.base import Hyper, Likelihood
from sksgld._model.priors import Precisions
from sksgld._table.inputs import Input
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.arrays import Arrays
from sksgld._utils.blocks import Shapes
from sksgld._utils.late import Array, Tensor, torch
from sksgld._utils.random import RandomSource
from sksgld._utils.saved import Saved
from sksgld._utils.tuning import Tuning

#: A term's (chain, rows, columns) matrices, as views of a position or of anything laid out like
#: one.
Weights = list[Array]


@dataclass(frozen=True, kw_only=True)
class Request:
    """All that the terms of a new model are chosen by."""

    inputs: list[Input]
    likelihood: Likelihood
    #: The user's `module`, or else the hidden layers.
    module: Any
    hidden: tuple[int, ...]
    activation: str
    prior_scale: float | str
    #: Whether the prior has `Gains`.
    gained: bool
    tuning: Tuning
    seed: int

    @property
    def directions(self) -> list[int]:
        """That of each input."""
        return [item.direction for item in self.inputs]

    @property
    def scale(self) -> float | None:
        """The prior standard deviation of every weight, unless scales are learned."""
        return None if isinstance(self.prior_scale, str) else self.prior_scale


class Binding(NamedTuple):
    """The tensors that a pass works on. Their values change, and their addresses do not."""

    weights: Weights
    #: Where the gradients in those go. If they are for fewer chains, the weights hold several sets
    #: of those, and only the first has a gradient.
    gradients: Weights
    #: Where the gradient in what the term reads goes, if any weights lie before it.
    read_gradient: Tensor | None
    n_rows: int
    #: Where a term that `feeds` writes its part. It reads the table's inputs, once for all sets.
    fed: Tensor | None = None


class Pass(Protocol):
    """A term at work on batches of one size."""

    def forward(self, read: Tensor) -> Tensor:
        """Return what `Term.evaluate` does, in a tensor that the caller may add to."""

    def backward(self, gradient: Tensor) -> None:
        """Carry a gradient in the last result back, to the places that the `Binding` gave."""


class Floor(Protocol):
    """What a term adds to the preconditioner's mean squared gradients, to shorten its steps."""

    hyper: Hyper

    def observe(self, squares: Tensor) -> None:
        """Take the (chain, input) sums of the rows' squared gradients in the fed inputs."""

    def add_to(self, floor: Weights) -> None:
        """Add it to the term's own part."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Term(Saved, ABC):
    """A part of f, with its weights and their prior. Only `of`, `shapes` and `evaluate` are needed.

    A term reads the inputs, after which comes the constant 1. What it gives is added to the first
    outputs, unless it `feeds` some inputs of the other terms. A model's first term gives all
    outputs.
    """

    #: What to call it in a message.
    name: ClassVar[str] = "one of the terms"
    #: Whether the kernels have a twin of it. A subclass must say so anew.
    kernel: ClassVar[bool] = False
    #: Whether it `feeds` from inputs that have been imputed. Otherwise its own part is imputed.
    feeds_last: ClassVar[bool] = False
    #: Whether `evaluate` takes only tensors, so that prediction too imports torch.
    needs_torch: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def of(cls, request: Request) -> Self | None:
        """Return the term, if such a model is to have it."""

    @property
    @abstractmethod
    def shapes(self) -> Shapes:
        """The rows and columns of its own matrices."""

    @abstractmethod
    def evaluate(self, weights: Weights, read: Array) -> Array:
        """Map what it reads, ([chain,] value, row), to its (chain, value, row) part.

        Prediction gives it NumPy arrays, and autograd tensors: see `libraries_of`.
        """

    @property
    def n_sums(self) -> int:
        """Its rows of the input layer, which one product serves for all terms.

        If it has any, they are its first `Weights`, and it reads their sums in place of the inputs.
        """
        return 0

    @property
    def feeds(self) -> slice | None:
        """The inputs that its part replaces, if it is not added to the outputs."""
        return None

    @property
    def width(self) -> int:
        """About how many numbers `evaluate` holds for each row and chain, to size chunks by."""
        return 2 * max([self.n_sums, *(rows for rows, _ in self.shapes)])

    @property
    def rotatable(self) -> bool:
        """Whether a preconditioner may mix the weights within each of its own matrices."""
        return True

    def initialize(self, weights: Weights, rng: RandomSource) -> None:
        """Write the weights that chains start with, unless those are 0."""
        return

    def start(self, places: list[int], training: TrainingRows, y: Likelihood) -> dict[int, float]:
        """Return any starting values that the rows suggest, by their places in a position.

        `places` say where each of its matrices begins.
        """
        return {}

    def precisions(self) -> list[Precisions]:
        """Return the prior precisions that are sampled."""
        return []

    def fix_precisions(self, precisions: Weights) -> None:
        """Write those that are given. A weight with neither kind is standard normal."""
        return

    def sign(self, factors: Weights, request: Request) -> None:
        """Write the factors of `Signs` that keep its part monotone. Free weights keep a NaN."""
        return

    def gains(self, places: list[int], request: Request) -> list[Span]:
        """Return the gains on its weights, given their `places` as for `start`."""
        return []

    def floor(self, data: TrainingData, batch_size: int, like: Tensor) -> Floor | None:
        """Return one, if few batches reach some of its weights."""
        return None

    def exported(self, draws: Arrays) -> Arrays:
        """Return (chain, draw, ...) quantities that mean something to a user."""
        return {}

    def bind(self, binding: Binding) -> Pass:
        """Prepare for many passes. Unless it is written by hand, the gradient is autograd's."""
        return _AutogradPass(self, binding)


class _AutogradPass:
    def __init__(self, term: Term, binding: Binding) -> None:
        self._term, self._binding, self._n_chains = term, binding, len(binding.gradients[0])

    def forward(self, read: Tensor) -> Tensor:
        sets = list(zip(*(m.split(self._n_chains) for m in self._binding.weights), strict=True))
        stacked = read.ndim == 3 and len(read) > self._n_chains
        read, *reads = read.split(self._n_chains) if stacked else [read] * len(sets)
        weights = [matrix.detach().requires_grad_() for matrix in sets[0]]
        self._leaves, self._places = list(weights), list(self._binding.gradients)
        if self._binding.read_gradient is not None:
            self._leaves.append(read := read.detach().requires_grad_())
            self._places.append(self._binding.read_gradient)
        with torch.enable_grad():
            self._part = self._term.evaluate(weights, read)
        others = map(self._term.evaluate, map(list, sets[1:]), reads)
        return torch.cat([self._part.detach(), *others], out=self._binding.fed)

    def backward(self, gradient: Tensor) -> None:
        found = torch.autograd.grad(self._part, self._leaves, gradient, materialize_grads=True)
        for place, own in zip(self._places, found, strict=True):
            place.copy_(own)
