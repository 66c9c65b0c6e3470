"""Stochastic gradient Langevin dynamics with momentum."""

import math
from typing import Any

from sksgld._utils.late import Tensor, torch
from sksgld._utils.random import CheapNoise
from sksgld.samplers._base import Info, Phase, Stepper
from sksgld.samplers._metric import UNSTABLE_STEP_SIZE, Metric

# The kinetic temperature, mean(m²), is 1 for an exact sampler.
_UNSTABLE_TEMPERATURE = 4
_STEP_FACTORS = 0.6, 1.3  # The most that one noisy measurement moves the step.
_SEARCH_END = 0.85  # The share of burn-in in which `Tuning.search_rate` fades out.
# The steps that the mean squared gradient remembers. The curvature changes as a chain moves, and
# under a preconditioner that lags behind it, the chain heats up in bursts.
_MEMORY = 100


class SGHMCStepper(Stepper):
    """The BAOAB splitting (Leimkuhler & Matthews 2013), with momentum in the metric's bases."""

    _metric_type = Metric

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._metric = self._metric_type(self.density, self.position, rotate=True)
        self._momentum, self._move = torch.zeros_like(self.position), self._metric.move
        self._sum, self._stride = torch.empty_like(self.position), torch.empty_like(self.position)
        self._noise = torch.empty_like(self.position)
        self._fill = CheapNoise(self.position, self.rng)
        self._kept = self.position.new_full((), 1 - self.sampler.friction)
        self._noise_std = math.sqrt(1 - (1 - self.sampler.friction) ** 2)
        self._half_time = torch.empty_like(self.step_size)
        self._search_rate = torch.zeros_like(self.step_size)
        self._searching = False
        self.state |= self._metric.state | {"momentum": self._momentum, "move": self._move}
        self.reload()

    @property
    def initial_step_size(self) -> float:
        return self.tuning.step_size

    @property
    def sample(self) -> Tensor:
        """The middle of the last step.

        The weights that fit form a curved valley, which straight steps cross from wall to wall.
        So where steps end, the predictions' averages scatter too widely. Halfway they do not.
        """
        return torch.add(self.position, self._move, alpha=-0.5)

    def reload(self) -> None:
        self._metric.reload()

    def prepare(self, phase: Phase) -> None:
        super().prepare(phase)
        torch.div(self.step_size, 2, out=self._half_time).sqrt_()

    def _rate(self, phase: Phase) -> float:
        return 1 / min(_MEMORY, phase.step + 1)

    def _adapts_at(self, step: int) -> bool:
        interval = self.tuning.rebase_interval
        return step % self.refresh_interval == 0 or self._metric.learns_at(step, interval)

    def _controls(self, phase: Phase) -> tuple[float, ...]:
        return phase.multiplier, self._rate(phase), self._searches(phase)

    @property
    def _branches(self) -> bool:
        return self._searching

    def _searches(self, phase: Phase) -> bool:
        return self.tunes_step_size and phase.burn_in_done < _SEARCH_END

    def adapt(self, phase: Phase) -> None:
        early, tuning = phase.burning_in, self.tuning
        self._metric.set_rate(self._rate(phase))
        self._metric.learn_bases(phase, tuning.rebase_interval, self._momentum)
        self._searching = self._searches(phase)
        if not (self.tunes_step_size and early and phase.step % self.refresh_interval == 0):
            return
        search = min(1, max(0, 2 * (1 - phase.burn_in_done / _SEARCH_END)))
        size = self.position.square().mean(1, keepdim=True).sqrt().clamp_min(1)
        torch.mul(size, tuning.search_rate * search, out=self._search_rate)
        if self._searching:  # A small step would leave the search unfinished.
            return
        effect = self.density.step_effect(self.position, self._move)
        factor = (tuning.max_step_effect / effect).nan_to_num_(1).clamp_(*_STEP_FACTORS)
        least = self.initial_step_size * tuning.min_step_share
        self.base_step_size.mul_(factor).clamp_(least, self.initial_step_size)

    def unstable(self) -> Tensor | bool:
        if self.tunes_step_size:
            return False
        # A mean over few weights lies further from 1 by chance.
        hot = self._momentum.square().mean(1) > _UNSTABLE_TEMPERATURE + 40 / self.position.shape[1]
        return hot | (self.step_size[:, 0] >= UNSTABLE_STEP_SIZE)

    def step(self) -> Info:
        metric, momentum = self._metric, self._momentum
        gradient = metric.rotate(self.density.gradient(self.position, self._move))
        metric.update_scale(gradient)
        scale = metric.scale
        if self._searching:
            scale = torch.add(scale, self._search_rate, out=self._stride).mul_(scale)
            scale = scale.rsqrt_().reciprocal_()  # Faster than sqrt_ on the CPU.
        stride = torch.mul(scale, self._half_time, out=self._stride)
        kicked = torch.addcmul(momentum, stride, gradient, value=-2, out=self._sum)
        torch.mul(kicked, self._kept, out=momentum)
        momentum.add_(self._fill(self._noise), alpha=self._noise_std)
        self.position.add_(metric.displacement(kicked.add_(momentum), stride))
        return {}
