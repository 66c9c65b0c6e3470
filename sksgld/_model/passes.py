"""The way of a batch through a model's terms, and the way of its gradient back."""

import numpy as np
import torch
from torch import Tensor

from sksgld._model.model import Model, add_up
from sksgld._model.sums import RowSums, row_buffer
from sksgld._model.terms.base import Binding, Pass


class ModelPass:
    """A model bound to one tensor of `weights`, whose values may change, and to one batch size.

    `weights` may hold further sets of the chains, end to end, which see the same rows in the same
    operations. `gradient` is for the first set.
    """

    def __init__(self, model: Model, weights: Tensor, gradient: Tensor, n_rows: int) -> None:
        self._n_chains, n_inputs = len(gradient), model.n_inputs + 1
        self._first = model.matrices(weights)[0] if model.n_sums else None
        self._first_gradient = RowSums(model.matrices(gradient)[0], n_rows)
        self._sums = row_buffer(weights, model.n_sums, n_rows)
        self._sum_gradient = row_buffer(gradient, model.n_sums, n_rows)
        feeds = [term.feeds for term in model.terms if term.feeds]
        own_inputs = bool(feeds) or len(weights) > len(gradient)
        self._fed = row_buffer(weights, n_inputs * own_inputs, n_rows).fill_(1)
        plain = np.delete(numbers := np.arange(n_inputs), np.r_[-1, *(numbers[f] for f in feeds)])
        self._plain = slice(plain.max(initial=-1) + 1)
        self._plain_sets = self._fed[:, self._plain].split(self._n_chains)
        #: By the number of a term that feeds some inputs: the last gradient in those.
        self.fed_gradients: dict[int, Tensor] = {}
        self._feeding: list[tuple[int, slice, Pass]] = []
        self._adding: list[tuple[Tensor | None, Pass]] = []
        self._input_gradients: list[Tensor] = []
        own = zip(model.split(weights), model.split(gradient), strict=True)
        for number, (term, rows, both) in enumerate(zip(model.terms, model.sums, own, strict=True)):
            if term.feeds:
                binding = Binding(*both, None, n_rows, self._fed[:, term.feeds])
                self._feeding.append((number, term.feeds, term.bind(binding)))
                size = len(numbers[term.feeds])
                self.fed_gradients[number] = gradient.new_zeros(len(gradient), size, n_rows)
            elif term.n_sums:
                binding = Binding(*both, self._sum_gradient[:, rows], n_rows)
                self._adding.append((self._sums[:, rows], term.bind(binding)))
            else:
                read_gradient = row_buffer(gradient, n_inputs, n_rows) if feeds else None
                self._adding.append((None, term.bind(Binding(*both, read_gradient, n_rows))))
                if read_gradient is not None:
                    self._input_gradients.append(read_gradient)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map a table's ([chain,] input, row) inputs to (chain, output, row) outputs."""
        if self._fed.numel():
            plain = inputs[..., self._plain, :]
            for place in self._plain_sets:  # A batch lies row by row, and is slow to turn twice.
                plain = place.copy_(plain)
            for *_, own in self._feeding:
                own.forward(inputs)
            inputs = self._fed
        if self._first is not None:
            self._inputs = inputs.expand(len(self._first), -1, -1)
            torch.bmm(self._first, self._inputs, out=self._sums)
        self._parts = [own.forward(inputs if sums is None else sums) for sums, own in self._adding]
        return add_up(self._parts)

    def backward(self, gradient: Tensor) -> None:
        """Carry a gradient in the first set's last outputs back to its weights."""
        for (_, own), part in zip(self._adding, self._parts, strict=True):
            own.backward(gradient[:, : part.shape[1]])
        if self._first is not None:
            self._first_gradient(self._sum_gradient, self._inputs[: self._n_chains])
        for number, feeds, own in self._feeding:
            total = self.fed_gradients[number]
            if self._first is None:
                total.zero_()
            else:
                torch.bmm(self._first[: self._n_chains, :, feeds].mT, self._sum_gradient, out=total)
            own.backward(add_up([total, *(whole[:, feeds] for whole in self._input_gradients)]))
