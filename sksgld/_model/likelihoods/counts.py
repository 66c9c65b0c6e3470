"""What the likelihoods for counts share: the mean m = (y's mean) (relative exposure) exp(f(x))."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from sksgld._kernels.constants import MAX_LOG_MEAN
from sksgld._model.likelihoods.base import Hyper, NoiseOptions, NumericLikelihood, Tie, surplus
from sksgld._model.likelihoods.components import Components
from sksgld._model.likelihoods.support import Support
from sksgld._table.scaling import center_and_scale
from sksgld._table.targets.observations import Observations
from sksgld._utils.arrays import Arrays, quietly
from sksgld._utils.constants import Constant
from sksgld._utils.forks import cached_property
from sksgld._utils.late import Tensor, torch

_SUPPORT = Support(low=0.0, step=1.0)
_MAX_COUNT = 1e9  # Beyond, differences of log-gamma functions lose their digits.
_LOG_OF_NOTHING = -1e6  # Unlike minus infinity, it gives 0 when multiplied by 0.
_SMALL_MEAN, _MAX_TERMS, _LAST_LEVEL = 100, 400, 1 - 1e-9  # Of samples that are summed up to.
_LEAST_MEAN = 1e-6
_OUTPUT_GAIN = 1  # For the logarithm of the mean.


@dataclass(frozen=True, kw_only=True)
class Counts(Components):
    """Distributions on 0, 1, 2, ..."""

    support: Support = _SUPPORT
    log_mean: np.ndarray

    @abstractmethod
    def _log_probability(self, y: np.ndarray) -> np.ndarray:
        """Return that of whole numbers."""

    @abstractmethod
    def _tail(self, after: np.ndarray, *, upper: bool) -> np.ndarray:
        """Return P(Y ≥ after), or else P(Y < after), for whole numbers from 1."""

    @abstractmethod
    def _quantiles(self, levels: np.ndarray, places: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        """Return one quantile for each of the (row, draw) `places`."""

    @quietly
    def logpdf(self, y: np.ndarray) -> np.ndarray:
        return self._never_impossible(self._log_probability(self.support.nearest(y)), y)

    def _either_tail(self, y: np.ndarray, *, upper: bool) -> np.ndarray:
        values = self._tail(np.floor(y).clip(0, 1e30) + 1, upper=upper)
        return np.where(y < 0, float(upper), values)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self._either_tail(y, upper=False)

    def sf(self, y: np.ndarray) -> np.ndarray:
        return self._either_tail(y, upper=True)

    def bracket(self, level: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Cantelli's inequality gives the ends."""
        mean, variance = self.moments()
        std, odds = np.sqrt(variance), math.sqrt(level / (1 - level))
        guess = np.median(mean + std * special.ndtri(level), axis=1)
        return np.floor((mean - std / odds).min(1)), guess, np.ceil((mean + std * odds).max(1))

    def sample(self, draws: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """SciPy's quantiles are slow, so small counts are found by adding up probabilities."""
        zero = np.exp(self._log_probability(np.zeros((1, 1))))[:, draws]
        samples, (rows, columns) = np.zeros(uniforms.shape), np.nonzero(uniforms > zero)
        mean, variance = (a[rows, draws[columns]] for a in self.moments())
        levels, found = uniforms[rows, columns], np.zeros(len(rows))
        going = np.flatnonzero((mean < _SMALL_MEAN) & (levels < _LAST_LEVEL))
        # Panjer's recursion: P(k + 1) = P(k) (first + k * growth) / (k + 1).
        ratio, mass = (mean / variance)[going], zero[rows, columns][going]
        state = np.array([mean[going] * ratio, 1 - ratio, mass, levels[going] - mass])
        for count in range(_MAX_TERMS):
            first, growth, mass, left = state
            mass *= (first + count * growth) / (count + 1)
            left -= mass
            found[going[left <= 0]] = count + 1
            going, state = going[left > 0], state.compress(left > 0, axis=1)
            if not len(going):
                break
        rest = found == 0
        found[rest] = self._quantiles(levels[rest], (rows[rest], draws[columns[rest]]))
        samples[rows, columns] = found
        return samples


@dataclass(frozen=True, eq=False, kw_only=True)
class CountLikelihood(NumericLikelihood):
    """The targets of a batch are the counts, and then the logarithm of the relative exposure."""

    takes_exposure, own_ends = True, (_SUPPORT.low, _SUPPORT.high)

    #: What an exposure is relative to.
    mean_exposure: float
    #: Of each target: the f past which m goes on in a straight line. No training row asks for as
    #: much, and a wild input would otherwise be exponentiated. A linear model stays as it is.
    knees: np.ndarray

    @classmethod
    def _check(cls, observed: Observations) -> None:
        values = observed.values
        if not len(odd := values[(values < 0) | (values % 1 != 0) | (values > _MAX_COUNT)]):
            return
        asked, advice = f"likelihood={cls.name!r}", "Use likelihood='flexible'."
        if observed.exposure is not None:
            asked = "exposure="
            advice = (
                "If y is a rate, multiply it by the exposure. If it is an amount, set "
                "exposure=None, which leaves that column as an input."
            )
        raise ValueError(
            f"{asked} needs counts, which are whole numbers from 0 to {_MAX_COUNT:.0e}, but y "
            f"holds {odd[0].item()!r}. {advice}"
        )

    @classmethod
    def _count_fields(cls, observed: Observations, options: NoiseOptions) -> dict[str, Any]:
        if options.noise not in ("auto", "constant") or options.noise_prior:
            raise ValueError(
                f"With likelihood={cls.name!r}, as with exposure=, the noise follows from the "
                "mean. Leave noise and noise_prior at 'auto'."
            )
        cls._check(observed)
        weights, exposure = observed.weights, observed.exposure
        mean, spread = center_and_scale(observed.values, weights)
        unit = np.average(exposure, weights=weights) if exposure is not None else 1
        center = np.maximum(mean, 0.5 / weights.sum()) if options.standardize else 0 * mean + 1
        unit = float(unit) if options.standardize else 1.0
        rates = (observed.values.T + 0.5) / (1 if exposure is None else exposure / unit)
        return {
            "center": center,
            "knees": np.log(rates.max(1) / center) + (1 if options.expressive else np.inf),
            "scale": np.maximum(spread, 1),
            "standardized": options.standardize,
            "noise": "constant",
            "output_gain": _OUTPUT_GAIN,
            "mean_exposure": unit,
        }

    @property
    def n_outputs(self) -> int:
        return self.n_targets

    def advice(self, tie: Tie | None, *, exposed: bool) -> str:
        if not exposed:
            return super().advice(tie, exposed=exposed)
        return (
            f"The counts have a shape that likelihood={self.name!r} lacks. With exposure=None and "
            "likelihood='auto' it is learned, and that column is an input."
        )

    def offsets(self, exposure: np.ndarray) -> np.ndarray:
        """Return what the rows' exposure adds to their outputs."""
        logs = np.log(exposure, out=np.full(len(exposure), _LOG_OF_NOTHING), where=exposure > 0)
        return logs - math.log(self.mean_exposure)

    def predicting(self, outputs: np.ndarray, exposure: np.ndarray | None) -> np.ndarray:
        knees = self.knees[:, None]
        outputs = np.minimum(outputs, knees) + np.log1p((outputs - knees).clip(0))
        return outputs if exposure is None else outputs + self.offsets(exposure)

    def encode(self, observed: Observations) -> np.ndarray:
        exposure = np.ones(len(observed)) if observed.exposure is None else observed.exposure
        return np.column_stack([observed.values, self.offsets(exposure)])

    def scaled(self, targets: np.ndarray) -> np.ndarray:
        return self._plain_outputs(torch.from_numpy(targets.T.astype(np.float64))).T.numpy()

    def fixed_hyper(self, like: Tensor, chains: Tensor) -> Hyper:
        return {"log_center": like.new_tensor(np.log(self.center))[:, None].repeat(len(like), 1, 1)}

    @staticmethod
    def _read(outputs: Tensor, targets: Tensor, hyper: Hyper) -> tuple[Tensor, Tensor]:
        """Return the counts and the logarithms of their means."""
        return targets[..., :-1, :], outputs + hyper["log_center"] + targets[..., -1:, :]

    @staticmethod
    def _log_means(outputs: np.ndarray, hyper: Arrays) -> np.ndarray:
        """Return them as (target, row, draw), from outputs that include any `offsets`."""
        return (outputs + hyper["log_center"]).clip(max=MAX_LOG_MEAN).transpose(1, 2, 0).copy()

    def summary(
        self, outputs: np.ndarray, targets: np.ndarray, hyper: Arrays
    ) -> tuple[np.ndarray, np.ndarray]:
        return super().summary(outputs + targets[-1], targets, hyper)

    def errors(self, outputs: np.ndarray, targets: np.ndarray, hyper: Arrays) -> list[np.ndarray]:
        scaled = self.summary(outputs, targets, hyper)
        mean, variance = (a.mean(0) * self.scale[:, None] ** n for n, a in enumerate(scaled, 1))
        mean = (mean + self.center[:, None]).clip(_LEAST_MEAN)
        factor = surplus(mean, targets[:-1])
        errors = (targets[:-1] / mean - 1) / factor
        return [outputs, errors, np.maximum(variance, _LEAST_MEAN) / mean**2 / factor]

    @cached_property
    def _centers(self) -> Constant:
        return Constant(self.center[:, None])

    def _plain_outputs(self, targets: Tensor) -> Tensor:
        """Return outputs that would about fit each count."""
        expected = self._centers.like(targets) * targets[-1].exp()
        return ((targets[:-1] + 0.5) / (expected + 0.5)).log()

    def misfit(self, outputs: Tensor, targets: Tensor) -> Tensor:
        # No output is too low for a count of 0.
        gap = outputs - self._plain_outputs(targets)
        return gap.abs().where(targets[:-1] > 0, gap.clamp_min(0)).mean(1)

    def null_misfit(self, targets: Tensor) -> Tensor:
        return self._plain_outputs(targets).abs().mean(0)
