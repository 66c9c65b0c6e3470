"""The way of a batch through a model's terms, and the way of its gradient back."""

import torch
from torch import Tensor

from sksgld._model.model import Model, add_up
from sksgld._model.terms.base import Binding, Pass
from sksgld._utils.blocks import BlockBuffer


class ModelPass:
    """A model bound to one tensor of `weights`, whose values may change, and to one batch size."""

    def __init__(self, model: Model, weights: Tensor, n_rows: int) -> None:
        def buffer(size: int) -> Tensor:
            return weights.new_zeros(len(weights), size, n_rows)

        self._first = model.matrices(weights)[0] if model.n_sums else None
        self._gradient, fed = BlockBuffer(weights, model.shapes), any(t.feeds for t in model.terms)
        self._fed = buffer(model.n_inputs + 1) if fed else None
        self._sums, self._sum_gradient = buffer(model.n_sums), buffer(model.n_sums)
        #: By the number of a term that feeds some inputs: the last gradient in those.
        self.fed_gradients: dict[int, Tensor] = {}
        self._feeding: list[tuple[int, slice, Pass]] = []
        self._adding: list[tuple[Tensor | None, Pass]] = []
        self._input_gradients: list[Tensor] = []
        own = zip(model.split(weights), model.by_term(self._gradient.blocks), strict=True)
        for number, (term, rows, both) in enumerate(zip(model.terms, model.sums, own, strict=True)):
            if term.feeds:
                self._feeding.append((number, term.feeds, term.bind(Binding(*both, None, n_rows))))
                self.fed_gradients[number] = buffer(model.n_inputs + 1)[:, term.feeds]
            elif term.n_sums:
                binding = Binding(*both, self._sum_gradient[:, rows], n_rows)
                self._adding.append((self._sums[:, rows], term.bind(binding)))
            else:
                binding = Binding(*both, buffer(model.n_inputs + 1) if fed else None, n_rows)
                self._adding.append((None, term.bind(binding)))
                if binding.read_gradient is not None:
                    self._input_gradients.append(binding.read_gradient)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map a table's ([chain,] input, row) inputs to (chain, output, row) outputs."""
        if self._fed is not None:
            self._fed.copy_(inputs)
            for _, feeds, own in self._feeding:
                self._fed[:, feeds] = own.forward(inputs)
            inputs = self._fed
        if self._first is not None:
            self._inputs = inputs.expand(len(self._first), -1, -1)
            torch.bmm(self._first, self._inputs, out=self._sums)
        self._parts = [own.forward(inputs if sums is None else sums) for sums, own in self._adding]
        return add_up(self._parts)

    def backward(self, gradient: Tensor, out: Tensor) -> None:
        """Carry a gradient in the last outputs back to the weights, and write that to `out`."""
        for (_, own), part in zip(self._adding, self._parts, strict=True):
            own.backward(gradient if part.shape == gradient.shape else gradient[:, : part.shape[1]])
        if self._first is not None:
            torch.bmm(self._sum_gradient, self._inputs.mT, out=self._gradient.blocks[0])
        for number, feeds, own in self._feeding:
            parts = [whole[:, feeds] for whole in self._input_gradients]
            if self._first is not None:
                parts.append(torch.bmm(self._first[:, :, feeds].mT, self._sum_gradient))
            self.fed_gradients[number] = add_up(parts)
            own.backward(self.fed_gradients[number])
        self._gradient.flatten(out)
