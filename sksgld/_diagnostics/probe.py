"""The few training rows that convergence is judged on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from sksgld._diagnostics.convergence import Traces, effective_size
from sksgld._predict.ensemble import Ensemble
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.arrays import Arrays
from sksgld._utils.late import torch

_LIKELIHOOD_ROWS, _PREDICTION_ROWS = 128, 32


def log_densities(ensemble: Ensemble, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the (draw, row) log densities that were sampled, of (value, row) targets."""
    hyper = {name: torch.from_numpy(values) for name, values in ensemble.hyper.items()}
    own, y = (torch.from_numpy(a.astype(np.float64)) for a in (outputs, targets))
    return ensemble.model.likelihood.log_density(own, y, hyper).numpy()


@dataclass(frozen=True)
class Probe:
    """Training rows on which draws are compared. Weights permute, so functions of them must be."""

    ensemble_of: Callable[[Arrays], Ensemble]
    inputs: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, rows: TrainingRows, ensemble_of: Callable[[Arrays], Ensemble]) -> Self:
        """Take rows spread evenly over the table."""
        weights, count = rows.observed.weights, min(len(rows), _LIKELIHOOD_ROWS)
        numbers = np.linspace(0, len(rows) - 1, count).astype(np.intp)
        shares = weights[numbers] / weights[numbers].sum()
        return cls(ensemble_of, rows.inputs(numbers), rows.targets[numbers], shares * weights.sum())

    def traces(self, draws: Arrays) -> Traces:
        """Evaluate the draws on these rows."""
        ensemble = self.ensemble_of(draws)
        likelihood = ensemble.model.likelihood
        outputs, targets = ensemble.outputs(self.inputs), self.targets.T
        densities = log_densities(ensemble, outputs, targets)
        every = -(-len(self.inputs) // _PREDICTION_ROWS)
        summary = likelihood.summary(outputs[..., ::every], targets[..., ::every], ensemble.hyper)
        mean, variance = (a.reshape(*ensemble.shape, -1) for a in summary)
        return Traces((densities @ self.weights).reshape(ensemble.shape), mean, variance)

    def effective_size(self, draws: Arrays) -> float:
        """Return the median effective sample size of their predictions."""
        return float(np.median(effective_size(self.traces(draws).predictions)))
