"""The multilayer perceptron, batched over chains, with a hand-written backward pass."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from sksgld._model.terms.activations import ACTIVATIONS
from sksgld._utils.blocks import Block, BlockBuffer, Layout, Role, split_blocks
from sksgld._utils.forks import cached_property
from sksgld._utils.random import RandomSource
from sksgld._utils.saved import Saved
from sksgld._utils.tuning import Tuning


class Pass(Protocol):
    """A network bound to one position tensor, whose values may change, and one batch size."""

    def forward(self, inputs: Tensor) -> Tensor:
        """Map ([chain,] input, row) inputs to (chain, output, row) outputs."""

    def backward(self, output_gradient: Tensor, out: Tensor) -> Tensor:
        """Backpropagate a gradient in the last outputs to the position, into `out`."""

    def input_gradient(self, inputs: slice) -> Tensor:
        """Return the (chain, input, row) gradient in some inputs, after `backward`.

        The pass must be bound `to_inputs`, and `forward` given each chain's own.
        """


@dataclass(frozen=True, eq=False, kw_only=True)
class Network(Saved, ABC):
    """A function of flat weights. After its `n_inputs` inputs comes the constant 1."""

    n_inputs: int
    n_outputs: int

    @property
    @abstractmethod
    def layout(self) -> Layout:
        """The matrices that a position is made of."""

    @property
    @abstractmethod
    def width(self) -> int:
        """Numbers held for each row and chain in a forward pass, to size chunks by."""

    @property
    def hidden_sizes(self) -> tuple[int, ...] | None:
        """The units of each hidden layer, if the structure is known."""
        return None

    @property
    def needs_autograd(self) -> bool:
        """Whether a backward pass goes through autograd."""
        return False

    @abstractmethod
    def initialize(self, out: Tensor, rng: RandomSource, tuning: Tuning) -> None:
        """Write a starting position for each chain into `out`."""

    @abstractmethod
    def outputs(self, position: Tensor, inputs: Tensor) -> Tensor:
        """Evaluate it on ([chain,] input, row) inputs, keeping nothing for a backward pass."""

    @abstractmethod
    def bind(self, position: Tensor, n_rows: int, *, to_inputs: bool = False) -> Pass:
        """Prepare for many passes over batches of `n_rows` rows, perhaps back `to_inputs` too."""


@dataclass(frozen=True, eq=False, kw_only=True)
class MLP(Network):
    """A layer is a (units, inputs + 1) matrix, its biases in the last column.

    Below its units, the first layer has `n_linear` more rows: a linear term, which is added to the
    first outputs.
    """

    hidden: tuple[int, ...]
    activation: str
    #: The standard deviation that each input's weights start with.
    input_std: list[float]
    n_linear: int

    @cached_property
    def layout(self) -> Layout:
        roles = [Role.INPUT, *[Role.HIDDEN] * (len(self.hidden) - 1), Role.OUTPUT]
        roles = roles if self.hidden else [Role.INPUT | Role.OUTPUT]
        n_inputs, n_sums = [self.n_inputs, *self.hidden], [*self.hidden, self.n_outputs]
        n_sums[0] += self.n_linear
        layers = enumerate(zip(roles, n_sums, n_inputs, strict=True))
        return Layout(tuple(Block(str(i), role, n, m + 1) for i, (role, n, m) in layers))

    @property
    def width(self) -> int:
        return 2 * max(block.rows for block in self.layout.blocks)

    @property
    def hidden_sizes(self) -> tuple[int, ...]:
        return self.hidden

    def initialize(self, out: Tensor, rng: RandomSource, tuning: Tuning) -> None:
        """Start with units of order one and an output near zero."""
        layers = split_blocks(rng.normal_(out), self.layout.shapes)
        layers[0].mul_(out.new_tensor([*self.input_std, tuning.start_bias_std]))
        for layer in layers[1:]:
            layer.mul_(tuning.start_layer_std * layer.shape[2] ** -0.5)
        layers[-1].mul_(tuning.start_output_factor)
        self.linear_rows(layers[0]).mul_(tuning.start_output_factor)

    def linear_rows(self, first: Tensor) -> Tensor:
        """Return the linear term's part of the first layer's (chain, row, ...) weights or sums."""
        return first[:, first.shape[1] - self.n_linear :]

    def linear_weights(self, inputs: list[int], n_targets: int) -> tuple[int, ...]:
        """Return the places in a position of the weights that take some inputs straight to f."""
        first = self.hidden[0] if self.hidden else 0
        rows = range(first, first + n_targets)
        return tuple(row * (self.n_inputs + 1) + number for row in rows for number in inputs)

    def outputs(self, position: Tensor, inputs: Tensor) -> Tensor:
        """Evaluate the network once."""
        first = split_blocks(position, self.layout.shapes)[0]
        return self.finish(position, torch.bmm(first, inputs.expand(len(first), -1, -1)))

    def finish(self, position: Tensor, values: Tensor) -> Tensor:
        """Map the (chain, unit, row) sums of the first layer to the outputs."""
        linear = self.linear_rows(values)
        for layer in split_blocks(position, self.layout.shapes)[1:]:
            padded = values.new_empty(len(values), layer.shape[2], values.shape[2])
            padded[:, -1] = 1
            ACTIVATIONS[self.activation].forward(values[:, : layer.shape[2] - 1], padded[:, :-1])
            values = torch.bmm(layer, padded)
        values[:, : self.n_linear] += linear
        return values

    def bind(self, position: Tensor, n_rows: int, *, to_inputs: bool = False) -> Pass:
        """Allocate the buffers and views of a pass."""
        return _MLPPass(self, position, n_rows)


class _MLPPass:
    """Three matrix products and two element-wise kernels a layer, and no allocation.

    Activations carry a row of ones, so a bias and its gradient cost no operation of their own.
    """

    def __init__(self, network: MLP, position: Tensor, n_rows: int) -> None:
        self._activate, self._differentiate = ACTIVATIONS[network.activation]
        self._n_chains, shapes = len(position), network.layout.shapes
        self._layers = split_blocks(position, shapes)
        self._gradient = BlockBuffer(position, shapes)
        self._sums = [position.new_empty(len(position), n, n_rows) for n, _ in shapes]
        padded = [position.new_ones(len(position), n, n_rows) for _, n in shapes[1:]]
        deltas = [torch.empty_like(sums) for sums in self._sums]
        self._n_linear, self._first_delta = network.n_linear, deltas[0]
        self._linear, self._linear_delta = map(network.linear_rows, (self._sums[0], deltas[0]))
        self._forward_plan = [
            (self._sums[i][:, :n], units[:, :-1], self._layers[i + 1], units, self._sums[i + 1])
            for i, (n, units) in enumerate(zip(network.hidden, padded, strict=True))
        ]
        self._backward_plan = [
            (
                units.mT,
                self._gradient.blocks[i + 1],
                self._layers[i + 1][:, :, :-1].mT,
                deltas[i][:, :n],
                self._sums[i][:, :n],
                units[:, :-1],
            )
            for i, (n, units) in enumerate(zip(network.hidden, padded, strict=True))
        ][::-1]

    def forward(self, inputs: Tensor) -> Tensor:
        self._inputs = inputs.expand(self._n_chains, -1, -1)
        torch.bmm(self._layers[0], self._inputs, out=self._sums[0])
        for sums, hidden, layer, padded, next_sums in self._forward_plan:
            self._activate(sums, hidden)
            torch.bmm(layer, padded, out=next_sums)
        if self._n_linear:
            self._sums[-1][:, : self._n_linear] += self._linear
        return self._sums[-1]

    def backward(self, output_gradient: Tensor, out: Tensor) -> Tensor:
        delta = output_gradient
        for padded_t, gradient, weights_t, below, sums, hidden in self._backward_plan:
            torch.bmm(delta, padded_t, out=gradient)
            # Below a single unit the product is an outer one, which mul does faster.
            multiply = torch.mul if delta.shape[1] == 1 else torch.bmm
            delta = multiply(weights_t, delta, out=below)
            self._differentiate(delta, sums, hidden)
        if not self._backward_plan:
            self._first_delta = delta
        elif self._n_linear:
            self._linear_delta.copy_(output_gradient[:, : self._n_linear])
        torch.bmm(self._first_delta, self._inputs.mT, out=self._gradient.blocks[0])
        return self._gradient.flatten(out)

    def input_gradient(self, inputs: slice) -> Tensor:
        return torch.bmm(self._layers[0][:, :, inputs].mT, self._first_delta)
