"""The training rows in the sampler's form, and the few that convergence is judged on."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from scipy import sparse

from sksgld._convergence import effective_size
from sksgld._driver.loop import Arrays
from sksgld._input.features import Features, apply_features, describe_inputs
from sksgld._input.rows import split_rows
from sksgld._model.batches import TrainingData
from sksgld._model.spec import Spec, build_model
from sksgld._prediction.ensemble import Ensemble, as_double

_MAX_DENSIFIED_CELLS = 2**22
_LIKELIHOOD_ROWS, _PREDICTION_ROWS = 128, 32


@dataclass(frozen=True)
class Table:
    """Makes rows of `TrainingData.table`. `targets` and `weights` are those of X's `rows`."""

    X: Any
    rows: np.ndarray
    features: Features
    targets: np.ndarray
    weights: np.ndarray

    @cached_property
    def _n_inputs(self) -> int:
        return len(describe_inputs(self.features)[0]) + 1

    @property
    def _width(self) -> int:
        return self._n_inputs + self.targets.shape[1] + 1

    def _make(self, numbers: np.ndarray, dtype: str) -> np.ndarray:
        """Work in pieces, because scaling takes several float64 copies of its rows."""
        table = np.empty((len(numbers), self._width), dtype=dtype)
        for places in split_rows(np.arange(len(numbers)), self._width):
            part = numbers[places]
            inputs = apply_features(self.features, self.X[self.rows[part]])
            table[places] = np.column_stack([inputs, self.targets[part], self.weights[part]])
        return table

    def training_data(self, dtype: torch.dtype) -> TrainingData:
        """Make the whole table now, unless that would densify a large sparse matrix."""
        n_rows, make = len(self.rows), partial(self._make, dtype=f"f{dtype.itemsize}")
        on_demand = sparse.issparse(self.X) and n_rows * self._width > _MAX_DENSIFIED_CELLS
        return TrainingData(make if on_demand else make(np.arange(n_rows)), n_rows, self._n_inputs)

    def probe(self, model: Spec) -> "Probe":
        """Take rows spread evenly over the table."""
        count = min(len(self.rows), _LIKELIHOOD_ROWS)
        numbers = np.linspace(0, len(self.rows) - 1, count).astype(np.intp)
        inputs = apply_features(self.features, self.X[self.rows[numbers]])
        weights = self.weights[numbers] * self.weights.sum() / self.weights[numbers].sum()
        return Probe(model, inputs, self.targets[numbers], weights)


@dataclass(frozen=True)
class Probe:
    """Training rows on which draws are compared. Weights permute, so functions of them must be."""

    model: Spec
    inputs: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    def traces(self, draws: Arrays) -> Arrays:
        """Return the (chain, draw) log likelihood, and (chain, draw, row) predictions and noise."""
        ensemble = Ensemble(build_model(self.model), draws)
        likelihood, targets = ensemble.model.likelihood, as_double(self.targets.T)
        outputs = ensemble.outputs(self.inputs)
        densities = likelihood.log_density(outputs, targets, ensemble.hyper).numpy()
        every = -(-len(self.inputs) // _PREDICTION_ROWS)
        mean, variance = likelihood.summary(
            outputs[..., ::every], targets[..., ::every], ensemble.hyper
        )
        traces = {
            "log_likelihood": densities @ self.weights,
            "predictions": mean.flatten(1).numpy(),
            "noise_variance": variance.flatten(1).numpy(),
        }
        return {name: a.reshape(*ensemble.shape, *a.shape[1:]) for name, a in traces.items()}


@dataclass(frozen=True)
class EnoughDraws:
    """The test behind `target_ess`."""

    probe: Probe
    target_ess: float

    def __call__(self, draws: Arrays) -> bool:
        sizes = effective_size(self.probe.traces(draws)["predictions"])
        return bool(np.median(sizes) >= self.target_ess)
