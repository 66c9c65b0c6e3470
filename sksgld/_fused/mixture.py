"""Mixtures of normals over draws, with kernels where single precision is enough."""

from collections.abc import Callable
from typing import cast

import numpy as np
import torch
from scipy.special import ndtri

from sksgld._arrays import as_double
from sksgld._forks import cached_property
from sksgld._fused.arguments import floats, likelihood_of, padded
from sksgld._fused.kernels import mixtures
from sksgld._fused.kernels.moments import moments
from sksgld._fused.kernels.warps import BENT_END, DECAY, END, N_FIELDS, STRETCH
from sksgld._prediction.marginal import PANEL_LEVELS, PANEL_TOLERANCE
from sksgld._prediction.mixture import Mixture
from sksgld._responses.base import Hyper
from sksgld._responses.components import Components
from sksgld._responses.flexible import HEEDS_TIES, Flexible
from sksgld._responses.normal_mixture import NormalMixture, ends_by_draw

_NEAR_END = 4  # In scales of y, from its centre.
_NO_END = 1e30  # Unlike infinity, it gives 0 when multiplied by 0.


class _RoughMixture(Mixture):
    """Its `cdf` is right to about 1e-6 and its quantiles are rough, which is all the CRPS needs."""

    _panel_levels = PANEL_LEVELS[1::2]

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
        mixtures.quantiles(self._normals, table, np.float32(tolerance), out)
        values = self._center + self._unit * as_double(out[:, : len(levels)])
        return self._support.nearest(self._support.warp.inverse(values)).numpy().copy()


class FlexibleTarget:
    """One target of the flexible response. Its `moments` are in `unit`s, from an `origin`."""

    def __init__(self, response: Flexible, number: int, hyper: Hyper) -> None:
        support, center = response.supports[number], response.center[number]
        self._response, self.number, self.support = response, number, support
        scale, ends = response.scale[number], np.array([support.low, support.high])
        if (warp := support.warp).curved:
            self.origin, self.unit = 0.0, warp.unit
        else:  # Measured from an end, a tiny mean keeps its digits.
            near = ends[np.abs(ends - center) < _NEAR_END * scale]
            self.origin = near[0] if len(near) else support.nearest(as_double(center)).item()
            self.unit = support.step or scale
        lattice = np.array([support.step, support.origin % (support.step or 1)]) / self.unit
        frame = [scale / self.unit, (center - self.origin) / self.unit, *lattice]
        self._frame = np.array(frame, dtype=np.float32)
        heeds = hyper[HEEDS_TIES][:, number].numpy() if HEEDS_TIES in hyper else None
        self._sides = self._describe(ends_by_draw(support, heeds, len(hyper["inverse_noise"])))

    def _describe(self, ends: np.ndarray) -> np.ndarray:
        """Return the (draw, 2, field) sides that the kernel takes."""
        warp, sides = self.support.warp, np.zeros((*ends.shape, N_FIELDS))
        inner = ends.clip(*warp.knees)
        sides[..., END], sides[..., BENT_END] = (
            ((a - self.origin) / self.unit).clip(-_NO_END, _NO_END)
            for a in (inner, warp.bend(as_double(inner)).numpy())
        )
        if self.support.step and not warp.curved:
            sides = sides.round()
        for tail in warp.tails:
            side = int(tail.sign > 0)
            sides[:, side, STRETCH] = tail.stretch * (ends != inner)[:, side]
            sides[:, side, DECAY] = min(self.unit / tail.room, _NO_END**0.5)
        return sides.astype(np.float32)

    def moments(self, hyper: np.ndarray, outputs: np.ndarray, draws: slice) -> np.ndarray:
        """Map some draws' (draw, output, row) outputs to (mean or variance, draw, row) moments."""
        likelihood, curved = likelihood_of(self._response, hyper[draws]), self.support.warp.curved
        out = floats(2, len(outputs), outputs.shape[2])
        moments(likelihood, outputs, self.number, self._frame, self._sides[draws], curved, out)
        return out

    def mean_in_y(self, mean: np.ndarray) -> np.ndarray:
        """Return a mean in y's units, and in float64."""
        mean = self.origin + self.unit * mean.astype(np.float64)
        return mean.clip(self.support.low, self.support.high)


class FusedMixture(Mixture):
    """The flexible response's mixture. Its float64 components are made only if they are needed."""

    def __init__(
        self,
        target: FlexibleTarget,
        hyper: np.ndarray,
        outputs: np.ndarray,
        n_rows: int,
        components: Callable[[], list[Components]],
    ) -> None:
        self._target, self._components = target, components
        self._own_moments = lambda: target.moments(hyper, outputs, np.s_[:])[..., :n_rows]
        self.outputs = outputs[:, target.number, :n_rows]
        self._lie_on(target.support)

    @cached_property
    def _parts(self) -> NormalMixture:  # type: ignore[override]
        return cast(NormalMixture, self._components()[self._target.number])

    def component_moments(self) -> tuple[np.ndarray, np.ndarray]:
        target, (means, variances) = self._target, self._own_moments()
        return target.mean_in_y(means.T), target.unit**2 * variances.T.astype(np.float64)

    def moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        target, both = self._target, self._own_moments()
        mean, noise = both.sum(1, dtype=np.float64) / both.shape[1]
        spread = np.square(both[0] - mean).sum(0) / both.shape[1]
        return target.mean_in_y(mean), target.unit**2 * spread, target.unit**2 * noise

    def crps(self, y: np.ndarray) -> np.ndarray:
        return super().crps(y) if self._parts.doubts else _RoughMixture(self._parts).crps(y)
