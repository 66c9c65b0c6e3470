"""A model's draws, evaluated in float32 by kernels."""

from functools import cache
from typing import Any, cast

import numpy as np

from sksgld._kernels.draws import evaluate, evaluate_few
from sksgld._kernels.network import BLOCK_ROWS, Layers
from sksgld._kernels.vectors import LANES
from sksgld._model.fused import NOTHING, by_lanes, floats, layers_of, padded, whole_vectors
from sksgld._model.likelihoods.flexible.likelihood import Flexible
from sksgld._predict.ensemble import Ensemble
from sksgld._predict.fused.mixture import FlexibleTarget, FusedMixture
from sksgld._predict.mixture import Mixture
from sksgld._table.encoding import Unknowns
from sksgld._utils.blocks import total_size
from sksgld._utils.forks import cached_property

# So few rows use a second copy of the draws, unless that would be too large for a cache.
_FEW_ROWS, _MAX_COPIED = LANES // 4, 2**22


class FusedEnsemble(Ensemble):
    """Its methods use one thread each, and release the GIL."""

    threaded = True
    _max_chunk_rows = 4 * BLOCK_ROWS

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self._draws)

    def _layers(self, n_rows: int) -> Layers:
        return layers_of(self.model, self.model.n_inputs + 1, n_rows)

    @cached_property
    def _imputed(self) -> np.ndarray:
        return self._imputations.stored.astype(np.float32, "C")

    def _rows(self, inputs: np.ndarray, missingness: np.ndarray | None, out: np.ndarray) -> bool:
        factors = NOTHING if missingness is None else padded(missingness.T)
        layers, imputed = (
            self._layers(len(inputs)),
            NOTHING if missingness is None else self._imputed,
        )
        return evaluate(layers, self._positions, padded(inputs.T), factors, imputed, out)

    @cached_property
    def _across_draws(self) -> tuple[Layers, np.ndarray]:
        return self._layers(1), by_lanes(self._positions)

    @cached_property
    def _imputed_across_draws(self) -> np.ndarray:
        return by_lanes(self._imputed)

    def _few_rows(
        self, inputs: np.ndarray, missingness: np.ndarray | None, out: np.ndarray
    ) -> bool:
        layers, positions = self._across_draws
        imputed = floats(0, 0, 0) if missingness is None else self._imputed_across_draws
        with np.errstate(over="ignore"):
            rows = inputs.astype(np.float32, "C")
        factors = NOTHING if missingness is None else missingness.astype(np.float32, "C")
        own = layers._replace(values=floats(*layers.values.shape))
        own.values.fill(1)
        return evaluate_few(own, positions, rows, factors, imputed, out)

    def _evaluate(
        self, inputs: np.ndarray, missingness: np.ndarray | None, unknowns: Unknowns | None
    ) -> np.ndarray | None:
        """Return the outputs for whole vectors of rows, or None if float32 cannot hold them."""
        out = floats(self.n_draws, self.model.likelihood.n_outputs, whole_vectors(len(inputs)))
        few = len(inputs) <= _FEW_ROWS and self._positions.size <= _MAX_COPIED
        if not (self._few_rows if few else self._rows)(inputs, missingness, out):
            return None
        if unknowns and missingness is not None and unknowns.keys.any():
            # The kernel has one imputation for all rows, so NumPy does these again.
            rows = np.flatnonzero(unknowns.keys.any(1))
            own = inputs[rows], missingness[rows], unknowns._replace(keys=unknowns.keys[rows])
            out[..., rows] = super().outputs(*own)
        return out

    def outputs(
        self,
        inputs: np.ndarray,
        missingness: np.ndarray | None = None,
        unknowns: Unknowns | None = None,
    ) -> np.ndarray:
        if (out := self._evaluate(inputs, missingness, unknowns)) is None:
            return super().outputs(inputs, missingness, unknowns)
        return out[..., : len(inputs)].astype(np.float64)

    def mixtures(
        self,
        inputs: np.ndarray,
        missingness: np.ndarray | None = None,
        unknowns: Unknowns | None = None,
        exposure: np.ndarray | None = None,
    ) -> list[Mixture]:
        likelihood, n_rows = self.model.likelihood, len(inputs)
        given = inputs, missingness, unknowns
        if type(likelihood) is not Flexible or (out := self._evaluate(*given)) is None:
            return super().mixtures(*given, exposure)
        components = cache(
            lambda: likelihood.components(out[..., :n_rows].astype(float), self.hyper)
        )
        return [FusedMixture(target, out, n_rows, components) for target in self._targets]

    @cached_property
    def _targets(self) -> list[FlexibleTarget]:
        likelihood = cast(Flexible, self.model.likelihood)
        return [FlexibleTarget(likelihood, j, self.hyper) for j in range(likelihood.n_targets)]

    def summary_of_sums(self, draw: slice, sums: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The sums are the inputs of a network whose first layer is the identity."""
        model, likelihood, (n_rows, n_units) = self.model, self.model.likelihood, sums.shape
        identity, columns = np.eye(n_units, dtype=np.float32), padded(sums.T)
        weights = self._positions[draw, total_size(model.layers[:1]) : total_size(model.layers)]
        layers = layers_of(model, n_units, columns.shape[1], first=(n_units, n_units))
        out = floats(1, likelihood.n_outputs, columns.shape[1])
        positions = np.hstack([identity.reshape(1, -1), weights])
        sound = evaluate(layers, positions, columns, NOTHING, NOTHING, out)
        if type(likelihood) is not Flexible or not sound:
            return self._summary(draw, out[..., :n_rows], targets)
        means = [t.mean_in_y(t.moments(out, draw)[0, 0, :n_rows]) for t in self._targets]
        return (np.array(means) - likelihood.center[:, None]) / likelihood.scale[:, None]
