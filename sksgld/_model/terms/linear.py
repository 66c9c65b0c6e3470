"""The linear term. Beside a network it gives f alone; in a linear model, all outputs."""

from dataclasses import dataclass
from typing import NamedTuple, Self, cast

from sksgld._model.gains import Span, input_span
from sksgld._model.priors import Precisions
from sksgld._model.signs import sign_layer
from sksgld._model.terms.base import Binding, Pass, Request, Weights
from sksgld._model.terms.input_layer import InputLayerTerm
from sksgld._table.inputs import Tier
from sksgld._utils.arrays import Arrays
from sksgld._utils.blocks import Shapes
from sksgld._utils.late import Array, Tensor

#: The standard deviation of an unshrunk input's weight: so many of y's, or so many logits, for one
#: of its own. No real effect is nearly that large.
_WIDE_SCALE = 5
#: That of a slope's spread. It does not favour 0, so few levels cannot rule a spread out.
_SLOPE_SCALE = 0.3
_NO_CEILING = 1e6  # Under it, a gain with no effects is 1.


def has_linear_term(request: Request) -> bool:
    """Tell whether a model is linear, or has such a term beside its network."""
    switches = request.gained and request.prior_scale != "per_unit"
    needed = not request.hidden or switches or any(item.unshrunk for item in request.inputs)
    return request.module is None and needed


@dataclass(frozen=True, eq=False, kw_only=True)
class Linear(InputLayerTerm):
    """Its outputs are its sums. It also adds the levels' intercepts to f, by weights of 1."""

    name, kernel = "a linear term", True

    #: The inputs whose weights for the first `n_targets` outputs have a wide prior.
    unshrunk: tuple[int, ...]
    n_targets: int
    #: The inputs whose weights there are the spread of a slope between levels.
    slopes: tuple[int, ...] = ()

    @classmethod
    def of(cls, request: Request) -> Self | None:
        if not has_linear_term(request):
            return None
        n_targets = request.likelihood.n_targets
        return cls(
            **cls._fields(request),
            n_outputs=n_targets if request.hidden else request.likelihood.n_outputs,
            unshrunk=tuple(number for number, item in enumerate(request.inputs) if item.unshrunk),
            n_targets=n_targets,
            slopes=tuple(n for n, item in enumerate(request.inputs) if item.tier == Tier.SLOPE),
        )

    @property
    def n_sums(self) -> int:
        return self.n_outputs

    @property
    def shapes(self) -> Shapes:
        return []

    def precisions(self) -> list[Precisions]:
        """With gains it stands beside a network, whose biases have the learned scale."""
        return [] if self.gained else super().precisions()

    def fix_precisions(self, precisions: Weights) -> None:
        super().fix_precisions(precisions)
        precisions[0][:, : self.n_targets, list(self.unshrunk)] = _WIDE_SCALE**-2
        precisions[0][:, : self.n_targets, list(self.slopes)] = _SLOPE_SCALE**-2

    def sign(self, factors: Weights, request: Request) -> None:
        sign_layer(factors[0], request.likelihood.directions[: self.n_sums], request.directions)

    def gains(self, places: list[int], request: Request) -> list[Span]:
        (start,), inputs, tuning = places, request.inputs, request.tuning
        span = input_span(start, self.n_sums, inputs, "linear", tuning.linear_effect, 0, tuning)
        for number in self.unshrunk + self.slopes:
            span.effects[number], span.ceilings[number] = [], _NO_CEILING
        ones = [
            start + item.target * (len(inputs) + 1) + number
            for number, item in enumerate(inputs)
            if item.target is not None and item.target < self.n_sums
        ]
        return [span._replace(ones=tuple(ones))]

    def exported(self, draws: Arrays) -> Arrays:
        return {} if self.gained else super().exported(draws)

    def evaluate(self, weights: Weights, read: Array) -> Array:
        return read

    def bind(self, binding: Binding) -> Pass:
        return _LinearPass(cast(Tensor, binding.read_gradient))


class _LinearPass(NamedTuple):
    read_gradient: Tensor

    def forward(self, read: Tensor) -> Tensor:
        return read

    def backward(self, gradient: Tensor) -> None:
        self.read_gradient.copy_(gradient)
