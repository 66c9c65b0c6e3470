"""The predictions of a fitted model for given rows, made a chunk at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
from torch import Tensor

from sksgld._arrays import fill_by_chunks
from sksgld._input.encoding import TableEncoder
from sksgld._prediction.distribution import PredictiveDistribution, from_source
from sksgld._prediction.ensemble import Ensemble
from sksgld._prediction.mixture import Mixture
from sksgld._prediction.result import class_moments
from sksgld._responses.base import NumericResponse


@dataclass(frozen=True)
class _Predictor:
    cells: Any
    encoder: TableEncoder
    ensemble: Ensemble

    @property
    def chunk_rows(self) -> int:
        """How many rows to ask for at a time."""
        return self.ensemble.chunk_rows

    def _outputs(self, rows: np.ndarray | slice) -> Tensor:
        return self.ensemble.outputs(self.encoder.inputs(self.cells[rows]))

    def _fill(self, compute: Callable[[slice], Sequence[np.ndarray]]) -> list[np.ndarray]:
        return fill_by_chunks(self.cells.shape[0], self.chunk_rows, compute)

    def _by_chain(self, values: np.ndarray) -> np.ndarray:
        """Turn (row, draw, ...) into (chain, draw, row, ...)."""
        return values.swapaxes(0, 1).reshape(*self.ensemble.shape, len(values), *values.shape[2:])


class Regression(_Predictor):
    """Distributions in y's units."""

    @property
    def _response(self) -> NumericResponse:
        return cast(NumericResponse, self.ensemble.model.response)

    def with_own_rows(self) -> Self:
        """Return a predictor that shares no memory with the caller's X."""
        return replace(self, cells=self.cells.copy())

    def chunk(self, rows: np.ndarray | slice) -> list[Mixture]:
        """Return each target's mixtures for some rows."""
        targets = self._response.components(self._outputs(rows), self.ensemble.hyper)
        return [Mixture(parts) for parts in targets]

    def distribution(self) -> PredictiveDistribution:
        """Return the distribution of all rows. A single target has no axis of its own."""
        n_targets = self._response.n_targets
        return from_source(self, self.cells.shape[0], (n_targets,) if n_targets > 1 else ())

    def draws(self) -> np.ndarray:
        """Return each draw's means."""
        means = self._fill(lambda rows: [t.component_moments()[0] for t in self.chunk(rows)])
        return self._by_chain(np.stack(means, axis=-1) if len(means) > 1 else means[0])


class Classification(_Predictor):
    """Class probabilities."""

    def _reduce(self, reduce: Callable[[Tensor], Sequence[np.ndarray]]) -> list[np.ndarray]:
        """Apply `reduce` to the (draw, class, row) logits of each chunk of rows."""
        return self._fill(lambda rows: reduce(self._outputs(rows)))

    def probabilities(self) -> np.ndarray:
        """Return the mean over draws."""
        return self._reduce(lambda logits: [logits.softmax(1).mean(0).T.numpy()])[0]

    def log_probabilities(self) -> np.ndarray:
        """Return its logarithm, which stays finite where it rounds to 0."""
        (sums,) = self._reduce(lambda logits: [logits.log_softmax(1).logsumexp(0).T.numpy()])
        return sums - math.log(self.ensemble.n_draws)

    def moments(self) -> list[np.ndarray]:
        """Return `class_moments`."""
        return self._reduce(lambda logits: class_moments([logits.softmax(1).mT.numpy()]))

    def draws(self) -> np.ndarray:
        """Return each draw's probabilities."""
        (probs,) = self._reduce(lambda logits: [logits.softmax(1).permute(2, 0, 1).numpy()])
        return self._by_chain(probs)
