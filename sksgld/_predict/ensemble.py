"""A model evaluated at every stored draw."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self, cast

import numpy as np
import torch
from torch import Tensor

from sksgld._model.likelihoods.base import Caution, NumericLikelihood
from sksgld._model.model import Model
from sksgld._predict.imputations import IMPUTATION, Imputations
from sksgld._predict.mixture import Mixture
from sksgld._table.encoding import Unknowns
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.arrays import Arrays, as_double, chunk_size, chunks
from sksgld._utils.blocks import total_size
from sksgld._utils.forks import cached_property

_ROW_MULTIPLE = 16  # Of a chunk: whole vectors on any processor.


@contextmanager
def plain_torch(device: torch.device | str = "cpu", *, inference: bool = False) -> Iterator[None]:
    """Compute the same whatever gradient mode or autocast the caller is in.

    `inference` makes every operation a little cheaper, and rules out autograd.
    """
    with (
        torch.inference_mode(inference),
        torch.no_grad(),
        torch.autocast("cpu", enabled=False),
        torch.autocast(torch.device(device).type, enabled=False),
    ):
        yield


class Ensemble:
    """A model with its (chain, draw, ...) draws. Results put all draws along their first axis.

    The network runs on `device`, in float64. Results are on the CPU.
    """

    #: Whether chunks of rows should be shared out among threads, as its methods use only one.
    threaded = False
    _max_chunk_rows = 512

    def __init__(self, model: Model, draws: Arrays, device: str = "cpu") -> None:
        self.model, self._draws, self._device = model, draws, device
        self.shape, self.dtype = draws["position"].shape[:2], draws["position"].dtype
        flat = {name: array.reshape(-1, *array.shape[2:]) for name, array in draws.items()}
        # joblib hands large arrays to workers read-only, which neither torch nor Numba takes.
        self._positions = np.require(flat.pop("position"), requirements=["C", "W"])
        self.hyper = {name: as_double(array) for name, array in flat.items() if name != IMPUTATION}
        self.n_draws = len(self._positions)
        row_size = max(self.n_draws * model.likelihood.n_outputs, model.n_inputs + 1)
        rows = chunk_size(row_size * _ROW_MULTIPLE) * _ROW_MULTIPLE
        self.chunk_rows = min(rows, self._max_chunk_rows)

    @cached_property
    def _imputations(self) -> Imputations:
        stored = self._draws[IMPUTATION].reshape(self.n_draws, -1)
        return Imputations(stored, self.weights(np.s_[:]), self.model)

    @cached_property
    def cautions(self) -> list[Caution]:
        """What a numeric likelihood has to say of each target's predictions."""
        return cast(NumericLikelihood, self.model.likelihood).cautions(self.hyper)

    def few(self, count: int) -> Self:
        """Take up to `count` evenly spaced draws of each chain, ending with its last."""
        every = -(-self.shape[1] // count)
        return type(self)(self.model, {name: a[:, ::-every] for name, a in self._draws.items()})

    def weights(self, draws: slice) -> Tensor:
        """Return some draws as they are stored."""
        return torch.from_numpy(self._positions[draws])

    def outputs(
        self,
        inputs: np.ndarray,
        missingness: np.ndarray | None = None,
        unknowns: Unknowns | None = None,
    ) -> Tensor:
        """Map (row, input) inputs to (draw, output, row) outputs.

        Those with any `missingness` are imputed, and any `unknowns` each for itself.
        """
        model, columns = self.model, as_double(inputs.T)
        factors = None if missingness is None else as_double(missingness.T)
        differ = factors is not None or any(term.feeds for term in model.terms)
        shared = None if differ else columns.to(self._device)

        def at(draws: slice) -> Tensor:
            own = model.feed(self.weights(draws), columns) if shared is None else shared
            if factors is not None:
                own.addcmul_(as_double(self._imputations.values(draws, unknowns)), factors)
            return model.outputs(self.weights(draws), own.to(self._device))

        width = model.width + differ * inputs.shape[1]
        size = chunk_size(max(width * len(inputs), total_size(model.layers)))
        with plain_torch(self._device):
            parts = [at(draws) for draws in chunks(self.n_draws, size)]
        outputs = torch.cat(parts).cpu()
        if not outputs.abs().amax() < 1e150:
            raise ValueError(
                "The network overflows on these rows of X: they are too far from the scale of the "
                "training data. Check their units."
            )
        return outputs

    def mixtures(
        self,
        inputs: np.ndarray,
        missingness: np.ndarray | None = None,
        unknowns: Unknowns | None = None,
        exposure: np.ndarray | None = None,
    ) -> list[Mixture]:
        """Return each target's distributions under a numeric likelihood."""
        likelihood = cast(NumericLikelihood, self.model.likelihood)
        outputs = likelihood.predicting(self.outputs(inputs, missingness, unknowns), exposure)
        targets = enumerate(likelihood.components(outputs, self.hyper))
        return [Mixture(parts, outputs[:, j].numpy()) for j, parts in targets]

    def training_mixtures(self, training: TrainingRows, numbers: np.ndarray) -> list[Mixture]:
        """Return the `mixtures` of some training rows."""
        exposure = training.observed.exposure
        own = None if exposure is None else exposure[numbers]
        return self.mixtures(training.inputs(numbers), exposure=own)

    def summary_of_sums(self, draw: slice, sums: Tensor, targets: np.ndarray) -> Tensor:
        """Map the (row, unit) sums of the input layer to one draw's (value, row) summary."""
        sums = sums.T[None].contiguous()
        return self._summary(draw, self.model.outputs(self.weights(draw), sums, sums), targets)

    def _summary(self, draw: slice, outputs: Tensor, targets: np.ndarray) -> Tensor:
        hyper = {name: values[draw] for name, values in self.hyper.items()}
        return self.model.likelihood.summary(outputs.double(), as_double(targets.T), hyper)[0][0]
