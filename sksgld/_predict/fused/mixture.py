"""Mixtures of normals over draws, with kernels where single precision is enough."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from sksgld._kernels.mixtures import NORMAL_SIZE, samples, tails
from sksgld._kernels.moments import QUEUE_SIZE, moments
from sksgld._kernels.noise import HYPER, Density
from sksgld._kernels.vectors import LANES
from sksgld._kernels.warps import BENT_END, DECAY, END, N_FIELDS, STRETCH
from sksgld._model.fused import NOTHING, density_of, floats, padded, write_hyper
from sksgld._model.likelihoods.components import Components
from sksgld._model.likelihoods.flexible.likelihood import Flexible
from sksgld._model.likelihoods.flexible.mixture import NormalMixture, ends_by_draw
from sksgld._model.likelihoods.flexible.reading import stops_of
from sksgld._model.likelihoods.flexible.warp import WarpedSupport
from sksgld._predict.marginal import PANEL_LEVELS, PANEL_TOLERANCE, Marginal
from sksgld._predict.mixture import Mixture
from sksgld._utils.arrays import Arrays, quietly
from sksgld._utils.forks import cached_property

_NEAR_END = 4  # In scales of y, from its centre.
_NO_END = 1e30  # Unlike infinity, it gives 0 when multiplied by 0.
# Of a quantile: the least tail that float32 resolves, and its error before the last Newton step.
_LEAST_TAIL, _TOLERANCE = 1e-9, 1e-4
_LEAST_SHARE = 0.003  # Of a tail, that a difference of two of them resolves.
_FLAT = 0.01  # The change of a density across a cell, up to which a trapezoid has five digits.


def _nearer_tails(levels: np.ndarray) -> np.ndarray:
    """Return levels as the kernels take them, in a form that keeps their digits in float32."""
    return (levels > 0.5) - levels


class FlexibleTarget:
    """One target of the flexible likelihood. Its `moments` are in `unit`s, from an `origin`."""

    def __init__(self, likelihood: Flexible, number: int, hyper: Arrays) -> None:
        support, center = likelihood.supports[number], likelihood.center[number]
        self._likelihood, self.number, self.support = likelihood, number, support
        n_draws = len(hyper["inverse_noise"])
        table = write_hyper(hyper, floats(n_draws, likelihood.n_targets, len(HYPER)))
        self._common = density_of(likelihood, table)
        scale, ends = likelihood.scale[number], np.array([support.low, support.high])
        if (warp := support.warp).curved:
            self.origin, self.unit = 0.0, warp.unit
        else:  # Measured from an end, a tiny mean keeps its digits.
            near = ends[np.abs(ends - center) < _NEAR_END * scale]
            self.origin = near[0] if len(near) else support.nearest(center).item()
            self.unit = support.step or scale
        lattice = np.array([support.step, support.origin % (support.step or 1)]) / self.unit
        frame = [scale / self.unit, (center - self.origin) / self.unit, *lattice]
        self._frame = np.array(frame, dtype=np.float32)
        #: (draw, 2)
        self.ends = ends_by_draw(support, stops_of(hyper, number), n_draws)
        distinct, kinds = np.unique(self.ends, axis=0, return_inverse=True)
        self._sides, self._kinds = self._describe(distinct), kinds.ravel().astype(np.int64)

    def _describe(self, ends: np.ndarray) -> np.ndarray:
        """Return the (kind, 2, field) sides that the kernel takes."""
        warp, sides = self.support.warp, np.zeros((*ends.shape, N_FIELDS))
        inner = ends.clip(*warp.knees)
        sides[..., END], sides[..., BENT_END] = (
            ((a - self.origin) / self.unit).clip(-_NO_END, _NO_END)
            for a in (inner, warp.bend(inner))
        )
        if self.support.step and not warp.curved:
            sides = sides.round()
        for tail in warp.tails:
            side = int(tail.sign > 0)
            sides[:, side, STRETCH] = tail.stretch * (ends != inner)[:, side]
            sides[:, side, DECAY] = min(self.unit / tail.room, _NO_END**0.5)
        return sides.astype(np.float32)

    def _density(self, draws: slice) -> Density:
        """Return it for some draws, with memory for the calling thread."""
        common = self._common
        return common._replace(hyper=common.hyper[draws], normals=floats(*common.normals.shape))

    def tails(self, outputs: np.ndarray, levels: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the `values` that the kernel of this name leaves."""
        normals = floats(len(outputs) * len(self._common.normals), NORMAL_SIZE)
        tails(self._density(np.s_[:]), outputs, self.number, normals, levels, values)
        return values

    def samples(self, outputs: np.ndarray, draws: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the `values` that the kernel of this name leaves."""
        normals = floats(len(self._common.normals), NORMAL_SIZE)
        samples(self._density(np.s_[:]), outputs, self.number, normals, draws, values)
        return values

    def in_y(self, scaled: np.ndarray) -> np.ndarray:
        """Map values of the scaled target to the support."""
        center, scale = self.scaling
        return self.support.nearest(self.support.warp.inverse(center + scale * scaled))

    @property
    def scaling(self) -> tuple[float, float]:
        """The centre and the scale of the warped y."""
        return self._likelihood.center[self.number], self._likelihood.scale[self.number]

    def moments(
        self, outputs: np.ndarray, n_rows: int, count: int, draws: slice = np.s_[:]
    ) -> np.ndarray:
        """Map some draws' (draw, output, row) outputs to `count` (draw, row) moments: 1 or 2."""
        density = self._density(draws)
        sides = (self._sides, self._kinds[draws], self.support.warp.curved)
        queue = floats(len(density.normals), QUEUE_SIZE)
        out = floats(count, len(outputs) * n_rows + LANES)
        moments(density, outputs, n_rows, self.number, self._frame, *sides, queue, out)
        return out[:, :-LANES].reshape(count, len(outputs), n_rows)

    def mean_in_y(self, mean: np.ndarray) -> np.ndarray:
        """Return a mean in y's units, and in float64."""
        mean = self.origin + self.unit * mean.astype(np.float64)
        return mean.clip(self.support.low, self.support.high)


class FusedMixture(Mixture):
    """The flexible likelihood's mixture. Its float64 components are made only if needed."""

    support: WarpedSupport

    def __init__(
        self,
        target: FlexibleTarget,
        outputs: np.ndarray,
        n_rows: int,
        components: Callable[[Any], list[Components]],
    ) -> None:
        self._target, self._components, self._outputs = target, components, outputs
        self._own_moments = lambda count: target.moments(outputs, n_rows, count)
        self.outputs: np.ndarray = outputs[:, target.number, :n_rows]
        self._lie_on(target.support)

    @cached_property
    def parts(self) -> NormalMixture:  # type: ignore[override]
        return cast(NormalMixture, self._components(np.s_[:])[self._target.number])

    def _exact(self, rows: np.ndarray) -> Mixture:
        return Mixture(self._components(rows)[self._target.number])

    def component_moments(self) -> tuple[np.ndarray, np.ndarray]:
        target, (means, variances) = self._target, self._own_moments(2)
        return target.mean_in_y(means.T), target.unit**2 * variances.T.astype(np.float64)

    def component_means(self) -> np.ndarray:
        return self._target.mean_in_y(self._own_moments(1)[0].T)

    def mean(self) -> np.ndarray:
        (means,) = self._own_moments(1)
        return self._target.mean_in_y(means.sum(0, dtype=np.float64) / len(means))

    def moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        target, both = self._target, self._own_moments(2)
        mean, noise = both.sum(1, dtype=np.float64) / both.shape[1]
        spread = np.square(both[0] - mean).sum(0) / both.shape[1]
        return target.mean_in_y(mean), target.unit**2 * spread, target.unit**2 * noise

    def _rough_quantiles(self, levels: np.ndarray, tolerance: float) -> np.ndarray:
        """A quantile of the warped scale maps to one of y, whether or not that is an atom."""
        table, values = floats(len(levels), 2), floats(1, len(levels), self._outputs.shape[2])
        table[:, 0], table[:, 1] = _nearer_tails(levels), tolerance
        found = self._target.tails(self._outputs, table, values)[0, :, : self.outputs.shape[1]]
        return self._target.in_y((self.outputs[0].astype(np.float64) + found).T)

    def sample(self, picks: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        draws, n_rows = (picks * len(self.outputs)).astype(np.int64), len(uniforms)
        order = np.argsort(draws)
        levels = padded(_nearer_tails(uniforms).T[order])
        found = self._target.samples(self._outputs, draws[order], levels)[order.argsort(), :n_rows]
        values = self._target.in_y(np.add(found, self.outputs[draws], dtype=np.float64).T)
        return (
            values.clip(*self._target.ends[draws].T) if self.support.has_uncertain_ends else values
        )

    def ppf(self, levels: np.ndarray, tolerance: float = 1e-12) -> np.ndarray:
        """The probability beyond a quantile is right to about five digits."""
        far = np.minimum(levels, 1 - levels) < _LEAST_TAIL
        found = self._rough_quantiles(np.where(far, 0.5, levels), max(tolerance, _TOLERANCE))
        unsure = far | ~self._in_all_draws(found)
        if unsure.any():
            rows, columns = unsure.any(1), unsure.any(0)
            exact = self._exact(rows).ppf(levels[columns], tolerance)
            found[unsure] = exact[unsure[rows][:, columns]]
        return found

    def _tails(self, warped: np.ndarray) -> np.ndarray:
        """Return the probability below and above (row, point) warped values, and the density."""
        (center, scale) = self._target.scaling
        values = floats(3, warped.shape[1], self._outputs.shape[2])
        values[0] = padded((warped.T - center) / scale - self.outputs[0])
        found = self._target.tails(self._outputs, NOTHING, values)[..., : len(warped)]
        below, above, height = found.mT.astype(np.float64)
        # Rounding leaves the nearer tail the more digits.
        below, above = np.where(below < above, [below, 1 - below], [1 - above, above])
        ends = np.array([warped > 0, warped < 0, np.zeros(warped.shape)])
        return np.where(np.isinf(warped), ends, [below, above, height / scale])

    def _in_all_draws(self, y: np.ndarray) -> np.ndarray:
        """Tell which values lie short of the piles that only some draws have."""
        return (y > self.support.uncertain[0]) & (y < self.support.uncertain[1])

    def _refined(self, found: np.ndarray, sure: np.ndarray, name: str, y: np.ndarray) -> np.ndarray:
        """Let the method of that name, in float64, take the rows whose results are not `sure`."""
        sure = sure & self._in_all_draws(y)
        if len(rows := np.flatnonzero(~sure.all(1))):
            found[rows] = np.where(
                sure[rows], found[rows], getattr(self._exact(rows), name)(y[rows])
            )
        return found

    def _tail(self, y: np.ndarray, name: str) -> np.ndarray:
        edges = self.support.edge(y := self.support.settle(y))
        found = self._tails(edges)[int(name == "sf")]
        return self._refined(found, (found > _LEAST_TAIL) | np.isinf(edges), name, y)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self._tail(y, "cdf")

    def sf(self, y: np.ndarray) -> np.ndarray:
        return self._tail(y, "sf")

    @quietly
    def logpdf(self, y: np.ndarray) -> np.ndarray:
        """An atom's probability is a difference of tails, or a trapezoid if its cell is narrow."""
        support, warp = self.support, self.support.warp
        atoms = support.nearest_atom(y := support.settle(y)) == y
        start = np.where(atoms & (y <= support.low), -np.inf, warp.forward(y - support.step / 2))
        below, above, height = self._tails(start)
        sure, found = height * self._target.scaling[1] > _LEAST_TAIL, height * warp.slope(y)
        if atoms.any():
            up_to, beyond, last_height = self._tails(end := support.edge(y))
            tail, masses = np.where(up_to < above, [up_to, up_to - below], [above, above - beyond])
            wide = masses > np.maximum(_LEAST_SHARE * tail, _LEAST_TAIL)
            flat = sure & (np.abs(last_height - height) < _FLAT * height) & (end > start)
            masses = np.where(wide, masses, (height + last_height) / 2 * (end - start))
            sure, found = np.where(atoms, wide | flat, sure), np.where(atoms, masses, found)
        sure &= support.holds(y) & (atoms | (support.step == 0))
        return self._refined(np.log(found), sure, "logpdf", y)

    def crps(self, y: np.ndarray) -> np.ndarray:
        if self.support.has_uncertain_ends:
            return super().crps(y)
        rough = _RoughMixture(self._target, self._outputs, len(y), self._components)
        return Marginal.crps(rough, y)


class _RoughMixture(FusedMixture):
    """Its far tails and its quantiles are rough, which is all that the CRPS needs."""

    @property
    def _panel_levels(self) -> np.ndarray:
        """Half the panels do, unless the draws are so few that each makes a step in the `cdf`."""
        return PANEL_LEVELS[1::2] if len(self._outputs) > len(PANEL_LEVELS) else PANEL_LEVELS

    def ppf(self, levels: np.ndarray, tolerance: float = PANEL_TOLERANCE) -> np.ndarray:
        return self._rough_quantiles(levels, tolerance)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self._tails(self.support.edge(y))[0]
