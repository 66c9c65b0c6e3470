"""The training rows in the sampler's form, and the few that convergence is judged on."""

from dataclasses import dataclass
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

    def __call__(self, numbers: np.ndarray) -> np.ndarray:
        inputs = apply_features(self.features, self.X[self.rows[numbers]])
        return np.column_stack([inputs, self.targets[numbers], self.weights[numbers]])

    def training_data(self, dtype: torch.dtype) -> TrainingData:
        """Make the whole table now, unless that would densify a large sparse matrix."""
        n_rows, n_inputs = len(self.rows), len(describe_inputs(self.features)[0]) + 1
        width = n_inputs + self.targets.shape[1] + 1
        if sparse.issparse(self.X) and n_rows * width > _MAX_DENSIFIED_CELLS:
            return TrainingData(self, n_rows, n_inputs)
        table = np.empty((n_rows, width), dtype=f"f{dtype.itemsize}")
        for numbers in split_rows(np.arange(n_rows), width):
            table[numbers] = self(numbers)
        return TrainingData(table, n_rows, n_inputs)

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
