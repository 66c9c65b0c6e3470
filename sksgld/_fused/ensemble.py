"""The draws of an MLP, evaluated in float32 by kernels."""

import math
from functools import cache, lru_cache, partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from sksgld._arrays import Arrays, as_double
from sksgld._fused.arguments import NOTHING, floats, layers_of, likelihood_of, padded, write_hyper
from sksgld._fused.mixture import FusedMixture
from sksgld._kernels.moments import moments
from sksgld._kernels.network import evaluate
from sksgld._kernels.noise import HYPER
from sksgld._model.network import MLP
from sksgld._model.posterior import Model
from sksgld._prediction.ensemble import Ensemble
from sksgld._prediction.mixture import Mixture
from sksgld._responses.flexible import Flexible
from sksgld._responses.support import Support

# Larger outputs are left to torch's float64, because their squares could overflow.
_MAX_OUTPUT = 1e9
_NEAR_END = 4  # In scales of y, from its centre.
_NO_END = 1e30  # Unlike infinity, it gives 0 when multiplied by 0.


class FusedEnsemble(Ensemble):
    """Its methods use one thread each, and release the GIL."""

    threaded = True
    _max_chunk_rows = 2048

    def __init__(self, model: Model, draws: Arrays) -> None:
        super().__init__(model, draws)
        self._network = cast(MLP, model.network)
        # joblib hands large arrays to workers read-only, which is another type to Numba.
        self._positions = np.require(self._positions, requirements="CW")
        shape = self.n_draws, model.response.n_targets, len(HYPER)
        self._hyper = write_hyper(self.hyper, floats(*shape))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self._draws)

    def _evaluate(self, inputs: np.ndarray, doubt: np.ndarray | None) -> np.ndarray | None:
        """Return the outputs for whole vectors of rows, or None if float32 cannot hold them."""
        network, columns, unknown = self._network, padded(inputs.T), (NOTHING, NOTHING)
        if self._stand_ins is not None and doubt is not None and doubt.any():
            unknown = padded(doubt.T), np.array(self._stand_ins, dtype=np.float32)
        layers = layers_of(
            network.layout.shapes, network.activation, self.model.embeddings, *columns.shape
        )
        out = floats(self.n_draws, network.n_outputs, columns.shape[1])
        evaluate(layers, self._positions, columns, *unknown, out)
        return out if max(out.max(), -out.min()) < _MAX_OUTPUT else None

    def outputs(self, inputs: np.ndarray, doubt: np.ndarray | None = None) -> Tensor:
        if (out := self._evaluate(inputs, doubt)) is None:
            return super().outputs(inputs, doubt)
        return as_double(out[..., : len(inputs)])

    def mixtures(self, inputs: np.ndarray, doubt: np.ndarray | None) -> list[Mixture]:
        response, n_rows = self.model.response, len(inputs)
        if type(response) is not Flexible or (out := self._evaluate(inputs, doubt)) is None:
            return super().mixtures(inputs, doubt)
        components = cache(lambda: response.components(as_double(out[..., :n_rows]), self.hyper))
        return [
            FusedMixture(
                support,
                partial(lambda j: components()[j], j),
                partial(_moments, response, self._hyper, out, n_rows, j),
            )
            for j, support in enumerate(response.supports)
        ]

    def summary_of_sums(self, draw: slice, sums: Tensor, targets: np.ndarray) -> Tensor:
        """The sums are the inputs of a network whose first layer is the identity."""
        network, response, (n_rows, n_units) = self._network, self.model.response, sums.shape
        first, *later = network.layout.shapes
        identity = np.eye(n_units, dtype=np.float32)
        weights = self._positions[draw, math.prod(first) : network.layout.size]
        columns = padded(sums.numpy().T)
        layers = layers_of([identity.shape, *later], network.activation, None, *columns.shape)
        out = floats(1, network.n_outputs, columns.shape[1])
        positions = np.hstack([identity.reshape(1, -1), weights])
        evaluate(layers, positions, columns, NOTHING, NOTHING, out)
        if type(response) is not Flexible:
            return self._summary(draw, as_double(out[..., :n_rows]), targets)
        means = [
            (_moments(response, self._hyper[draw], out, n_rows, j)[0].T - center) / scale
            for j, (center, scale) in enumerate(zip(response.center, response.scale, strict=True))
        ]
        return torch.from_numpy(np.vstack(means))


@lru_cache(maxsize=64)
def _origin(support: Support, center: float, scale: float) -> float:
    """Return a point to measure from: an end if one is near, so that tiny means keep digits."""
    ends = [end for end in (support.low, support.high) if abs(end - center) < _NEAR_END * scale]
    return ends[0] if ends else support.nearest(as_double(np.array(center))).item()


def _moments(
    response: Flexible, hyper: np.ndarray, outputs: np.ndarray, n_rows: int, target: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return one target's (row, draw) means and variances, in y's units."""
    support, center, scale = (
        a[target] for a in (response.supports, response.center, response.scale)
    )
    origin, unit = _origin(support, center, scale), support.step or scale
    ends = (np.array([support.low, support.high]) - origin) / unit
    ends = np.clip(ends.round() if support.step else ends, -_NO_END, _NO_END)
    frame = np.array([scale / unit, (center - origin) / unit, *ends], dtype=np.float32)
    out = floats(2, len(outputs), outputs.shape[2])
    moments(likelihood_of(response, hyper), outputs, target, frame, bool(support.step), out)
    mean, variance = out[..., :n_rows].astype(np.float64)
    return (origin + unit * mean).clip(support.low, support.high).T, (unit**2 * variance).T
