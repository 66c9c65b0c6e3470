"""Mixtures of normals over draws, with kernels where single precision is enough."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from scipy.special import ndtri

from sksgld._arrays import as_double
from sksgld._fused.arguments import floats, padded
from sksgld._kernels import mixtures
from sksgld._prediction.marginal import PANEL_TOLERANCE
from sksgld._prediction.mixture import Mixture
from sksgld._responses.normal_mixture import NormalMixture
from sksgld._responses.support import Support


class _RoughMixture(Mixture):
    """Its `cdf` is right to about 1e-6 and its quantiles are rough, which is all the CRPS needs."""

    def __init__(self, parts: NormalMixture) -> None:
        super().__init__(parts)
        share, loc, scale = (a.flatten(1) for a in (parts.share, parts.loc, parts.scale))
        center, unit = loc.mean(1, keepdim=True), scale.mean(1, keepdim=True)
        normals = torch.stack([share / parts.n_draws, (loc - center) / unit, unit / scale], dim=1)
        self._center, self._unit, self._normals = center, unit, normals.float().numpy()

    def cdf(self, y: np.ndarray) -> np.ndarray:
        edges = self._support.edge(as_double(y))
        points = padded(((edges - self._center) / self._unit).numpy())
        mixtures.cdf(self._normals, points)
        return points[:, : y.shape[1]].astype(np.float64).clip(0, 1)

    def ppf(self, levels: np.ndarray, tolerance: float = PANEL_TOLERANCE) -> np.ndarray:
        tails = np.minimum(levels, 1 - levels)
        table = padded(np.stack([np.where(levels > 0.5, 1, -1), tails, -ndtri(tails)]))
        out = floats(len(self._normals), table.shape[1])
        mixtures.quantiles(self._normals, table, tolerance, out)
        values = self._center + self._unit * as_double(out[:, : len(levels)])
        return self._support.nearest(values).numpy().copy()


class FusedMixture(Mixture):
    """The flexible response's mixture. Its float64 components are made only if they are needed."""

    def __init__(
        self,
        support: Support,
        components: Callable[[], NormalMixture],
        moments: Callable[[], tuple[np.ndarray, np.ndarray]],
    ) -> None:
        self._components, self._moments = components, moments
        self._lie_on(support)

    @cached_property
    def _parts(self) -> NormalMixture:  # type: ignore[override]
        return self._components()

    def component_moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self._moments()

    def crps(self, y: np.ndarray) -> np.ndarray:
        return _RoughMixture(self._parts).crps(y)
