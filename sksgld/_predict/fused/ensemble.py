"""A model's draws, evaluated in float32 by kernels."""

import threading
from typing import Any, cast

import numpy as np

from sksgld._kernels.draws import Imputed, evaluate, evaluate_few, evaluate_sums
from sksgld._kernels.network import BLOCK_ROWS, Layers
from sksgld._kernels.vectors import LANES
from sksgld._model.fused import (
    NOTHING,
    by_lanes,
    floats,
    input_layer_of,
    layers_of,
    padded,
    whole_vectors,
)
from sksgld._model.likelihoods.components import Components
from sksgld._model.likelihoods.flexible.likelihood import Flexible
from sksgld._model.terms.curves import Curves
from sksgld._predict.ensemble import Ensemble, Outputs
from sksgld._predict.fused.mixture import FlexibleTarget, FusedMixture
from sksgld._predict.mixture import Mixture
from sksgld._table.encoding import Unknowns
from sksgld._table.fills import Changes
from sksgld._utils.arrays import quietly
from sksgld._utils.forks import cached_property

# So few rows use a second copy of the draws, unless that would be too large for a cache.
_FEW_ROWS, _MAX_COPIED = LANES // 4, 2**22

_KNOWN = Imputed(np.empty(0, np.int64), NOTHING, NOTHING, np.empty((0, 2), np.int64), NOTHING)
_NO_STACK = floats(0, 0, 0)


class FusedEnsemble(Ensemble):
    """Its methods use one thread each, and release the GIL."""

    _max_chunk_rows = BLOCK_ROWS

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self._draws)

    @cached_property
    def _threads_own(self) -> threading.local:
        return threading.local()

    @property
    def _layers(self) -> Layers:
        """With memory for the calling thread."""
        if not hasattr(own := self._threads_own, "layers"):
            own.layers = layers_of(self.model, self.model.n_inputs + 1, BLOCK_ROWS)
        return own.layers

    @cached_property
    def _traced(self) -> np.ndarray:
        """The draws, with the tables of any curves in place of their weights."""
        if self._whole:
            return cast(FusedEnsemble, self._whole)._traced[self.numbers]
        if not (found := self.model.find(Curves)):
            return self._positions
        (term, _), traced = found, self._positions.copy()
        (weights,) = self.model.split(traced)[self.model.terms.index(term)]
        weights[:] = term.tables(weights.astype(np.float64))
        return traced

    @cached_property
    def _stored(self) -> np.ndarray:
        return self._imputations.stored[self.numbers].astype(np.float32, "C")

    def _imputed(
        self,
        inputs: np.ndarray,
        missingness: np.ndarray | None,
        unknowns: Unknowns | None,
        changes: Changes | None,
    ) -> Imputed:
        if missingness is None and not changes:
            return _KNOWN
        factors = np.zeros_like(inputs) if missingness is None else missingness
        used, found = np.flatnonzero(factors.any(0)), _KNOWN
        if added := self._changes(missingness, unknowns, changes):
            changes = Changes.joined(added)
            used = np.union1d(used, changes.inputs)  # Each draw starts these afresh.
            amounts = np.ascontiguousarray(changes.amounts, np.float32)
            found = found._replace(cells=np.c_[changes.inputs, changes.rows], changes=amounts)
        return found._replace(inputs=used, missingness=padded(factors.T[used]), values=self._stored)

    def _through(self, layers: Layers, inputs: np.ndarray, *unknown: Any) -> np.ndarray | None:
        """Return the last layer's sums, unless float32 cannot hold them."""
        out = floats(self.n_draws, int(layers.places[-1, 1]), whole_vectors(len(inputs)))
        imputed = self._imputed(inputs, *unknown)
        return out if evaluate(layers, self._traced, padded(inputs.T), imputed, out) else None

    @cached_property
    def _across_draws(self) -> tuple[Layers, np.ndarray]:
        return layers_of(self.model, self.model.n_inputs + 1, 1), by_lanes(self._traced)

    @cached_property
    def _stored_across_draws(self) -> np.ndarray:
        return by_lanes(self._stored)

    @quietly
    def _few_rows(self, inputs: np.ndarray, missingness: np.ndarray | None) -> np.ndarray | None:
        layers, positions = self._across_draws
        out = floats(self.n_draws, self.model.likelihood.n_outputs, LANES)
        stored = _NO_STACK if missingness is None else self._stored_across_draws
        factors = NOTHING if missingness is None else missingness.astype(np.float32, "C")
        own = layers._replace(values=floats(*layers.values.shape))
        own.values.fill(1)
        rows = inputs.astype(np.float32, "C")
        return out if evaluate_few(own, positions, rows, factors, stored, out) else None

    def evaluate(
        self,
        inputs: np.ndarray,
        missingness: np.ndarray | None = None,
        unknowns: Unknowns | None = None,
        changes: Changes | None = None,
    ) -> Outputs:
        given = inputs, missingness, unknowns, changes
        few = len(inputs) <= _FEW_ROWS and self._positions.size <= _MAX_COPIED
        few = few and not (unknowns or changes)
        out = self._few_rows(inputs, missingness) if few else self._through(self._layers, *given)
        return super().evaluate(*given) if out is None else Outputs(out, len(inputs))

    def sums(self, *given: Any) -> np.ndarray:
        found = self._through(input_layer_of(self._layers), *given)
        return super().sums(*given) if found is None else found

    def _of_sums(self, sums: np.ndarray, shifts: np.ndarray, n_rows: int, draws: slice) -> Outputs:
        out = floats(len(sums), self.model.likelihood.n_outputs, sums.shape[2])
        if sums.dtype == np.float32:
            with np.errstate(over="ignore"):
                own = shifts.astype(np.float32, "C")
            if evaluate_sums(self._layers, self._positions[draws], sums, own, out):
                return Outputs(out, n_rows)
        return super()._of_sums(sums, shifts, n_rows, draws)

    def _has_kernel(self, outputs: Outputs) -> bool:
        return type(self.model.likelihood) is Flexible and outputs.stored.dtype == np.float32

    def mixtures(self, outputs: Outputs, exposure: np.ndarray | None = None) -> list[Mixture]:
        if not self._has_kernel(outputs):
            return super().mixtures(outputs, exposure)
        likelihood = cast(Flexible, self.model.likelihood)

        def components(rows: Any) -> list[Components]:
            own = outputs.stored[..., : outputs.n_rows][..., rows]
            return likelihood.components(own.astype(np.float64), self.hyper)

        return [FusedMixture(target, *outputs, components) for target in self._targets]

    @cached_property
    def _targets(self) -> list[FlexibleTarget]:
        likelihood = cast(Flexible, self.model.likelihood)
        return [FlexibleTarget(likelihood, j, self.hyper) for j in range(likelihood.n_targets)]

    def summary_of_sums(self, draw: slice, sums: np.ndarray, targets: np.ndarray) -> np.ndarray:
        shifts, n_rows = np.zeros((1, sums.shape[1])), len(sums)
        outputs = self._of_sums(padded(sums.T)[None], shifts, n_rows, draw)
        if not self._has_kernel(outputs):
            return self._summary(draw, outputs, targets)
        likelihood = cast(Flexible, self.model.likelihood)
        means = [t.mean_in_y(t.moments(*outputs, 1, draw)[0, 0]) for t in self._targets]
        return (np.array(means) - likelihood.center[:, None]) / likelihood.scale[:, None]
