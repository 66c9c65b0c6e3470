"""The training rows in the sampler's form, and the few that convergence is judged on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from scipy import sparse

from sksgld._arrays import Arrays, as_double, chunk_size, fill_by_chunks
from sksgld._convergence import Traces, effective_size
from sksgld._input.encoding import TableEncoder
from sksgld._input.weighting import Evidence
from sksgld._model.batches import TrainingData
from sksgld._model.posterior import Model
from sksgld._prediction.ensemble import Ensemble

_MAX_DENSIFIED_CELLS = 2**22
_HEAVY_ROW = 4  # Times the mean weight.
_LIKELIHOOD_ROWS, _PREDICTION_ROWS, _STAND_IN_ROWS = 128, 32, 1000


@dataclass(frozen=True)
class Table:
    """Makes `TrainingData.table`. `values` are the distinct rows' y, and `targets` that encoded."""

    cells: Any
    evidence: Evidence
    encoder: TableEncoder
    values: np.ndarray
    targets: np.ndarray

    @cached_property
    def _n_inputs(self) -> int:
        return len(self.encoder.describe()) + 1

    @property
    def _width(self) -> int:
        return self._n_inputs + self.targets.shape[1] + 1

    def inputs(self, numbers: np.ndarray) -> np.ndarray:
        """Return the network's inputs for some of the distinct rows."""
        return self.encoder.inputs(self.cells[self.evidence.rows[numbers]])

    def _make(
        self, places: np.ndarray, numbers: np.ndarray, weights: np.ndarray, dtype: str
    ) -> np.ndarray:
        """Work in pieces, because scaling takes several float64 copies of its rows."""

        def piece(some: slice) -> list[np.ndarray]:
            part = numbers[places[some]]
            columns = [self.inputs(part), self.targets[part], weights[part]]
            return [np.column_stack(columns).astype(dtype)]

        return fill_by_chunks(len(places), chunk_size(self._width), piece)[0]

    def training_data(self, dtype: torch.dtype, batch_size: int) -> TrainingData:
        """Make the whole table now, unless that would densify a large sparse matrix.

        A heavy row is split into lighter copies, so that no sample of rows hangs on drawing it.
        """
        weights = self.evidence.weights
        limit = _HEAVY_ROW * weights.mean() if batch_size < len(weights) else weights.max()
        copies = np.maximum(np.ceil(weights / limit), 1).astype(np.intp)
        numbers = np.repeat(np.arange(len(weights)), copies)
        make = partial(
            self._make, numbers=numbers, weights=weights / copies, dtype=f"f{dtype.itemsize}"
        )
        n_rows = len(numbers)
        on_demand = sparse.issparse(self.cells) and n_rows * self._width > _MAX_DENSIFIED_CELLS
        return TrainingData(make if on_demand else make(np.arange(n_rows)), n_rows, self._n_inputs)

    def spread(self, count: int) -> np.ndarray:
        """Return the numbers of `count` rows, each as often as its weight asks for."""
        weights = self.evidence.weights
        return np.searchsorted(weights.cumsum(), (np.arange(count) + 0.5) / count * weights.sum())

    def stand_ins(self, model: Model, positions: np.ndarray, seed: list[int]) -> np.ndarray:
        """Return what each of the (chain, draw) `positions` adds to the inputs that are unknown."""
        cells = self.cells[self.evidence.rows[self.spread(_STAND_IN_ROWS)]]
        found = self.encoder.stand_ins(cells, positions.shape[:2], np.random.default_rng(seed))
        if embeddings := model.embeddings:
            for draw in np.ndindex(positions.shape[:2]):
                noise = found[draw][embeddings.inputs]
                noise[:] = embeddings.new_level(positions[draw], noise)
        return found.astype(positions.dtype)

    def probe(self, ensemble_of: Callable[[Arrays], Ensemble]) -> "Probe":
        """Take rows spread evenly over the table."""
        weights = self.evidence.weights
        count = min(len(weights), _LIKELIHOOD_ROWS)
        numbers = np.linspace(0, len(weights) - 1, count).astype(np.intp)
        shares = weights[numbers] / weights[numbers].sum()
        return Probe(
            ensemble_of, self.inputs(numbers), self.targets[numbers], shares * weights.sum()
        )


@dataclass(frozen=True)
class Probe:
    """Training rows on which draws are compared. Weights permute, so functions of them must be."""

    ensemble_of: Callable[[Arrays], Ensemble]
    inputs: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    def traces(self, draws: Arrays) -> Traces:
        """Evaluate the draws on these rows."""
        ensemble = self.ensemble_of(draws)
        response = ensemble.model.response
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
