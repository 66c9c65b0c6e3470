"""The model: a list of terms and a likelihood."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from typing import Self, TypeVar

import numpy as np

from sksgld._model.gains import Gains
from sksgld._model.likelihoods.base import Likelihood
from sksgld._model.signs import Signs
from sksgld._model.terms import TERMS
from sksgld._model.terms.base import Request, Term, Weights
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.arrays import Arrays
from sksgld._utils.blocks import Shapes, split_blocks, total_size
from sksgld._utils.forks import cached_property
from sksgld._utils.late import Array, Tensor, libraries_of
from sksgld._utils.random import RandomSource
from sksgld._utils.saved import Saved
from sksgld._utils.tuning import Tuning

_Kind = TypeVar("_Kind", bound=Term)


def add_up(parts: Sequence[Array]) -> Array:
    """Add the terms' (chain, output, row) parts to the first of them, in place."""
    for part in parts[1:]:
        first = parts[0][:, : part.shape[1]]
        first += part
    return parts[0]


@dataclass(frozen=True, eq=False)
class Model(Saved):
    """Everything about a posterior but its data.

    A draw holds the input layer, if any term has rows of it, and then the terms' own matrices. A
    sampler's position holds the same before any signs and gains, and then the gains' effects.
    """

    #: Without the constant.
    n_inputs: int
    terms: tuple[Term, ...]
    likelihood: Likelihood
    gains: Gains | None = None
    signs: Signs | None = None

    @classmethod
    def of(cls, request: Request) -> Self:
        """Ask each kind of term whether it is to be in it."""
        terms = tuple(term for kind in TERMS if (term := kind.of(request)))
        model = cls(len(request.inputs), terms, request.likelihood)
        if any(request.directions):
            factors = np.full((1, model.size), np.nan)
            for term, own in zip(terms, model.split(factors), strict=True):
                term.sign(own, request)
            model = replace(model, signs=Signs.of(factors[0]))
        if not request.gained:
            return model
        spans = [span for term, places in model._places() for span in term.gains(places, request)]
        return replace(model, gains=Gains.of(spans))

    @cached_property
    def sums(self) -> list[slice]:
        """Each term's rows of the input layer."""
        ends = np.cumsum([term.n_sums for term in self.terms]).tolist()
        return [slice(end - term.n_sums, end) for term, end in zip(self.terms, ends, strict=True)]

    @property
    def n_sums(self) -> int:
        """The rows of the input layer."""
        return self.sums[-1].stop

    def _shapes_of(self, terms: Iterable[Term]) -> Shapes:
        first = [(self.n_sums, self.n_inputs + 1)] if self.n_sums else []
        return first + [shape for term in terms for shape in term.shapes]

    @cached_property
    def shapes(self) -> Shapes:
        """The matrices of a draw."""
        return self._shapes_of(self.terms)

    @cached_property
    def layers(self) -> Shapes:
        """Those of them that lie between the fed inputs and the outputs."""
        return self._shapes_of(term for term in self.terms if not term.feeds)

    @property
    def sampled_shapes(self) -> Shapes:
        """The matrices of a position."""
        return [*self.shapes, (1, len(self.gains.spreading))] if self.gains else self.shapes

    @property
    def unrotated(self) -> set[int]:
        """The numbers of those that belong to a term which is not `rotatable`."""
        numbers = range(len(self.shapes))[bool(self.n_sums) :]
        owners = [term for term in self.terms for _ in term.shapes]
        return {n for n, term in zip(numbers, owners, strict=True) if not term.rotatable}

    @cached_property
    def size(self) -> int:
        """The weights of a draw."""
        return total_size(self.shapes)

    @property
    def width(self) -> int:
        """About how many numbers `outputs` holds for each row and chain."""
        return sum(term.width for term in self.terms)

    @property
    def hidden_sizes(self) -> tuple[int, ...] | None:
        """The units of each hidden layer, if the structure is known."""
        return tuple(n - 1 for _, n in self.terms[0].shapes) if self.terms[0].n_sums else None

    @property
    def needs_autograd(self) -> bool:
        """Whether any gradient is not written by hand."""
        by_hand = [type(term).bind is not Term.bind for term in self.terms]
        return not all(by_hand) or type(self.likelihood).gradient is Likelihood.gradient

    @property
    def starts_with_sums(self) -> bool:
        """Whether the outputs depend on the inputs only through the input layer's sums."""
        return all(term.n_sums or term.feeds for term in self.terms)

    @property
    def needs_torch(self) -> bool:
        """Whether prediction does."""
        return any(term.needs_torch for term in self.terms)

    @property
    def without_kernels(self) -> list[str]:
        """Name the terms that the kernels cannot evaluate."""
        return [term.name for term in self.terms if not vars(type(term)).get("kernel")]

    def by_term(self, matrices: Sequence[Array]) -> list[Weights]:
        """Deal out tensors that have the `shapes`."""
        own = iter(matrices[bool(self.n_sums) :])
        return [
            [*([matrices[0][:, rows]] if term.n_sums else []), *islice(own, len(term.shapes))]
            for term, rows in zip(self.terms, self.sums, strict=True)
        ]

    def matrices(self, flat: Array) -> list[Array]:
        """View (chain, parameter) draws or positions as matrices of the `shapes`."""
        return split_blocks(flat[:, : self.size], self.shapes)

    def split(self, flat: Array) -> list[Weights]:
        """View them term by term."""
        return self.by_term(self.matrices(flat))

    def _places(self) -> Iterator[tuple[Term, list[int]]]:
        """Yield each term, with the places in a position where its matrices begin."""
        sizes = [rows * columns for rows, columns in self.shapes]
        own = islice(accumulate(sizes, initial=0), bool(self.n_sums), None)
        for term, rows in zip(self.terms, self.sums, strict=True):
            first = [rows.start * (self.n_inputs + 1)] if term.n_sums else []
            yield term, [*first, *islice(own, len(term.shapes))]

    def initialize(self, out: Tensor, rng: RandomSource, tuning: Tuning) -> None:
        """Write a starting position for each chain into `out`."""
        for term, weights in zip(self.terms, self.split(out.zero_()), strict=True):
            term.initialize(weights, rng)
        rng.normal_(out[:, self.size :]).mul_(tuning.start_effect_std)

    def start(self, training: TrainingRows) -> dict[int, float]:
        """Return the values that the rows suggest to start with at some places of a position."""
        found = [term.start(places, training, self.likelihood) for term, places in self._places()]
        return {place: value for own in found for place, value in own.items()}

    def feed(
        self, draws: Array, inputs: Array, impute: Callable[[Array], None] = lambda _: None
    ) -> Array:
        """Map a table's (input, row) inputs to each draw's own, (draw, input, row).

        `impute` adds to those in place, once levels have been looked up.
        """
        own = libraries_of(inputs)[0].tile(inputs, (len(draws), 1, 1))
        feeding = [
            pair for pair in zip(self.terms, self.split(draws), strict=True) if pair[0].feeds
        ]
        for term, weights in feeding:
            if not term.feeds_last:
                own[:, term.feeds] = term.evaluate(weights, inputs)
        impute(own)
        for term, weights in feeding:
            if term.feeds_last:
                own[:, term.feeds] = term.evaluate(weights, own)
        return own

    def find(self, kind: type[_Kind]) -> tuple[_Kind, int] | None:
        """Return its term of that kind, if any, and where in a position its weights begin."""
        return next(((t, places[0]) for t, places in self._places() if isinstance(t, kind)), None)

    def outputs(self, draws: Array, inputs: Array, sums: Array = None) -> Array:
        """Map fed ([draw,] input, row) inputs to (draw, output, row) outputs.

        The input layer's `sums` may be given.
        """
        matrices, parts = self.matrices(draws), []
        if sums is None and self.n_sums:
            sums = matrices[0] @ inputs
        for term, weights, rows in zip(self.terms, self.by_term(matrices), self.sums, strict=True):
            if not term.feeds:
                read = sums[:, rows] if sums is not None and term.n_sums else inputs
                parts.append(term.evaluate(weights, read))
        return add_up(parts)

    def exported(self, draws: Arrays) -> Arrays:
        """Return (chain, draw, ...) quantities that mean something to a user."""
        found = [self.likelihood.exported(draws), *(term.exported(draws) for term in self.terms)]
        return {name: values for own in found for name, values in own.items()}
