"""The multilayer perceptron, batched over chains, with a hand-written backward pass."""

from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from sksgld._model.gains import Effect, Span, input_span
from sksgld._model.priors import PER_COLUMN, PER_ROW, SHARED, WEIGHTS, Precisions
from sksgld._model.signs import sign_layer
from sksgld._model.sums import RowSums, row_buffer
from sksgld._model.terms.activations import ACTIVATIONS, RISING, in_place
from sksgld._model.terms.base import Binding, Pass, Request, Weights
from sksgld._model.terms.input_layer import InputLayerTerm
from sksgld._model.terms.linear import has_linear_term
from sksgld._utils.arrays import Arrays
from sksgld._utils.blocks import Shapes
from sksgld._utils.late import Array, Tensor, torch

# A shape is that of a gamma prior on a precision: the larger, the firmer. The hidden layers' is
# firm, as the data say little about their scales. With hundreds of weights behind each, a slightly
# hot chain would drive it up for ever.
_HIDDEN_SHAPE, _OUTPUT_SHAPE = 200, 3
# With `per_unit`, a unit's scale has Cauchy tails around the first of these. It stays there unless
# the data insist, and counts as in use above the second.
_UNIT_SHAPE, _OFF_SCALE, _IN_USE_SCALE = 0.5, 0.002, 0.05
# Slopes of one sign add up faster than free ones, so their weights shrink by this power of their
# number. At 0.5 they would start alike, but steep shapes would be slow to learn.
_SIGNED_POWER = 0.25


@dataclass(frozen=True, eq=False, kw_only=True)
class MLP(InputLayerTerm):
    """Unless its `scale` is given, it learns one for each later layer, or for each hidden unit."""

    name, kernel = "a network", True

    hidden: tuple[int, ...]
    activation: str
    per_unit: bool
    #: The variance to expect of a layer's weights, times their fan-in. The last layer's is one for
    #: all outputs, or one for each.
    hidden_gain: float
    output_gain: float | tuple[float, ...]

    @classmethod
    def of(cls, request: Request) -> Self | None:
        if not request.hidden:
            return None
        activation = request.activation
        return cls(
            **cls._fields(request),
            n_outputs=request.likelihood.n_outputs,
            hidden=request.hidden,
            activation=RISING[activation] if any(request.directions) else activation,
            per_unit=request.prior_scale == "per_unit",
            hidden_gain=request.tuning.hidden_gain,
            output_gain=request.likelihood.output_gain,
        )

    @property
    def n_sums(self) -> int:
        return self.hidden[0]

    @property
    def shapes(self) -> Shapes:
        sizes = zip([*self.hidden[1:], self.n_outputs], self.hidden, strict=True)
        return [(n_units, n_below + 1) for n_units, n_below in sizes]

    def precisions(self) -> list[Precisions]:
        layers = range(1, len(self.hidden) + 1) if self.scale is None else ()
        return super().precisions() + [self._layer_precisions(layer) for layer in layers]

    def _layer_precisions(self, layer: int) -> Precisions:
        fan_in = self.hidden[layer - 1] + 1
        hidden = SHARED, _HIDDEN_SHAPE, self.hidden_gain / fan_in
        output = PER_ROW, _OUTPUT_SHAPE, np.array(self.output_gain)[..., None] / fan_in
        own = output if layer == len(self.hidden) else hidden
        if not self.per_unit:
            return Precisions(f"layer_precision_{layer}", layer, WEIGHTS, *own)
        prior = _UNIT_SHAPE, _OFF_SCALE**2, np.max(own[2])
        return Precisions(f"unit_precision_{layer}", layer, WEIGHTS, PER_COLUMN, *prior)

    def active_units(self, draws: Arrays) -> np.ndarray:
        """Return the (chain, draw, layer) number of units in use, under `per_unit`."""
        layers = [array for name, array in draws.items() if name.startswith("unit_precision")]
        return np.stack([(array < _IN_USE_SCALE**-2).sum((2, 3)) for array in layers], axis=-1)

    def sign(self, factors: Weights, request: Request) -> None:
        """Half of each layer's units rise and fall in turn. The noise reads only the others."""
        sources, size = request.directions, 1.0
        hidden = [[(-1) ** unit * (2 * unit < n) for unit in range(n)] for n in self.hidden]
        for layer, units in zip(factors, [*hidden, request.likelihood.directions], strict=True):
            sign_layer(layer, units, sources, size)
            sources, size = units, np.count_nonzero(units) ** -_SIGNED_POWER

    def gains(self, places: list[int], request: Request) -> list[Span]:
        """Where a linear term can take over, one more gain switches the network's f off."""
        tuning, n_units = request.tuning, self.hidden[-1]
        sizes = tuning.overall_effect, tuning.network_source_effect
        inputs = input_span(places[0], self.n_sums, request.inputs, "network", *sizes, tuning)
        effects = [[Effect("output", tuning.network_effect)]] * n_units
        ceilings = [tuning.network_ceiling] * n_units
        output = Span(places[-1], request.likelihood.n_targets, effects, ceilings)
        return [inputs, output] if has_linear_term(request) else [inputs]

    def evaluate(self, weights: Weights, read: Array) -> Array:
        for layer in weights[1:]:
            read = layer[:, :, :-1] @ ACTIVATIONS[self.activation](read) + layer[:, :, -1:]
        return read

    def bind(self, binding: Binding) -> Pass:
        return _MLPPass(self, binding)


class _MLPPass:
    """A layer takes three matrix products and two element-wise kernels, in buffers of its own.

    Activations carry a row of ones, so a bias and its gradient cost no operation of their own.
    """

    def __init__(self, network: MLP, binding: Binding) -> None:
        self._activate, self._differentiate = in_place(network.activation)
        (like, *layers), (first, *gradients) = binding.weights, binding.gradients
        n_rows, self._n_chains = binding.n_rows, len(first)
        *hidden, last = (layer.shape[1] for layer in layers)
        self._sums = [row_buffer(like, size, n_rows) for size in hidden]
        self._sums.append(like.new_empty(len(like), last, n_rows))
        padded = [row_buffer(like, layer.shape[2], n_rows).fill_(1) for layer in layers]
        deltas = [row_buffer(first, layer.shape[2] - 1, n_rows) for layer in layers]
        # A product is slow to write to the `read_gradient`, which is not contiguous.
        self._results = [cast(Tensor, binding.read_gradient), *deltas[1:]][::-1]
        self._forward_plan = [
            (units[:, :-1], layer, units, sums)
            for layer, units, sums in zip(layers, padded, self._sums, strict=True)
        ]
        own = slice(self._n_chains)
        self._backward_plan = [
            (units[own], RowSums(gradient, n_rows), layer[own, :, :-1].mT, below, units[own, :-1])
            for layer, gradient, units, below in zip(layers, gradients, padded, deltas, strict=True)
        ][::-1]

    def forward(self, read: Tensor) -> Tensor:
        self._hidden_sums = [read, *self._sums[:-1]][::-1]
        for hidden, layer, padded, sums in self._forward_plan:
            self._activate(read, hidden)
            read = torch.bmm(layer, padded, out=sums)
        return read

    def backward(self, gradient: Tensor) -> None:
        for plan, sums, out in zip(
            self._backward_plan, self._hidden_sums, self._results, strict=True
        ):
            padded, write_gradient, weights_t, below, hidden = plan
            write_gradient(gradient, padded)
            # Below a single unit the product is an outer one, which mul does faster.
            multiply = torch.mul if gradient.shape[1] == 1 else torch.bmm
            multiply(weights_t, gradient, out=below)
            gradient = self._differentiate(below, sums[: self._n_chains], hidden, out)
