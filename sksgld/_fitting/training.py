"""The training rows in the sampler's form, and the few that convergence is judged on."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from scipy import sparse

from sksgld._arrays import Arrays, as_double, chunk_size, fill_by_chunks
from sksgld._convergence import Traces, effective_size
from sksgld._input.encoding import TableEncoder
from sksgld._model.batches import TrainingData
from sksgld._model.posterior import Model
from sksgld._prediction.ensemble import Ensemble

_MAX_DENSIFIED_CELLS = 2**22
_LIKELIHOOD_ROWS, _PREDICTION_ROWS = 128, 32


@dataclass(frozen=True)
class Table:
    """Makes `TrainingData.table`. `targets` and `weights` are those of the cells' `rows`."""

    cells: Any
    rows: np.ndarray
    encoder: TableEncoder
    targets: np.ndarray
    weights: np.ndarray

    @cached_property
    def _n_inputs(self) -> int:
        return len(self.encoder.describe()) + 1

    @property
    def _width(self) -> int:
        return self._n_inputs + self.targets.shape[1] + 1

    def _make(self, numbers: np.ndarray, dtype: str) -> np.ndarray:
        """Work in pieces, because scaling takes several float64 copies of its rows."""

        def piece(places: slice) -> list[np.ndarray]:
            part = numbers[places]
            inputs = self.encoder.inputs(self.cells[self.rows[part]])
            return [np.column_stack([inputs, self.targets[part], self.weights[part]]).astype(dtype)]

        return fill_by_chunks(len(numbers), chunk_size(self._width), piece)[0]

    def training_data(self, dtype: torch.dtype) -> TrainingData:
        """Make the whole table now, unless that would densify a large sparse matrix."""
        n_rows, make = len(self.rows), partial(self._make, dtype=f"f{dtype.itemsize}")
        on_demand = sparse.issparse(self.cells) and n_rows * self._width > _MAX_DENSIFIED_CELLS
        return TrainingData(make if on_demand else make(np.arange(n_rows)), n_rows, self._n_inputs)

    def probe(self, model: Model) -> "Probe":
        """Take rows spread evenly over the table."""
        count = min(len(self.rows), _LIKELIHOOD_ROWS)
        numbers = np.linspace(0, len(self.rows) - 1, count).astype(np.intp)
        inputs = self.encoder.inputs(self.cells[self.rows[numbers]])
        weights = self.weights[numbers] * self.weights.sum() / self.weights[numbers].sum()
        return Probe(model, inputs, self.targets[numbers], weights)


@dataclass(frozen=True)
class Probe:
    """Training rows on which draws are compared. Weights permute, so functions of them must be."""

    model: Model
    inputs: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    def traces(self, draws: Arrays) -> Traces:
        """Evaluate the draws on these rows."""
        ensemble, response = Ensemble(self.model, draws), self.model.response
        outputs, targets = ensemble.outputs(self.inputs), as_double(self.targets.T)
        densities = response.log_density(outputs, targets, ensemble.hyper).numpy()
        every = -(-len(self.inputs) // _PREDICTION_ROWS)
        summary = response.summary(outputs[..., ::every], targets[..., ::every], ensemble.hyper)
        mean, variance = (a.numpy().reshape(*ensemble.shape, -1) for a in summary)
        return Traces((densities @ self.weights).reshape(ensemble.shape), mean, variance)


@dataclass(frozen=True)
class EnoughDraws:
    """The test behind `target_ess`."""

    probe: Probe
    target_ess: float

    def __call__(self, draws: Arrays) -> bool:
        sizes = effective_size(self.probe.traces(draws).predictions)
        return bool(np.median(sizes) >= self.target_ess)
