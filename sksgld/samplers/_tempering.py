"""Parallel tempering around a Metropolis sampler."""

import math
from typing import Any, cast

from sksgld._utils.late import Tensor, torch
from sksgld._utils.random import RandomSource
from sksgld.samplers._base import Info, Phase, Stepper, TargetDensity, as_sampler
from sksgld.samplers._metropolis import MetropolisStepper, accept

# A round of swaps costs one more evaluation of the density.
_SWAP_EVERY = 4


def log_swap_ratio(power: Tensor, log_likelihood: Tensor) -> Tensor:
    """Return the log acceptance ratio of swapping each pair of neighbours on a ladder."""
    return -power.diff(dim=1) * log_likelihood.diff(dim=1)


class TemperingStepper(Stepper):
    """Each chain is a ladder of neighbouring rows of the batch, coldest first.

    Positions and their `hyper` travel; step sizes and metrics stay with their temperature.
    """

    initial_step_size = MetropolisStepper.initial_step_size
    refresh_interval = MetropolisStepper.refresh_interval

    def __init__(
        self,
        sampler: Any,
        density: TargetDensity,
        position: Tensor,
        rng: RandomSource,
        step_size: float | None,
    ) -> None:
        super().__init__(sampler, density, position, rng, step_size)
        self._rungs = sampler.n_temperatures
        self._span = math.log(sampler.max_temperature)
        self._power = density.power.view(-1, self._rungs)
        self._gaps = torch.ones_like(self._power[:, 1:])
        self._set_ladder()
        wrapped = as_sampler(sampler.sampler)
        inner = wrapped._stepper(wrapped, density, position, rng, step_size)
        self._inner = cast(MetropolisStepper, inner)
        self.base_step_size, self.step_size = inner.base_step_size, inner.step_size
        self.state |= inner.state | {"power": density.power}
        self._swapping, self._tuning_ladder, self._gain = False, False, position.new_zeros(())

    def _set_ladder(self) -> None:
        self._gaps.mul_(self._span / self._gaps.sum(1, keepdim=True))
        below = self._gaps[:, None].expand(-1, self._rungs - 1, -1).tril()
        self._power[:, 1:] = (-below.sum(2)).exp()  # On CUDA, `cumsum` adds in no fixed order.

    def reload(self) -> None:
        self._gaps.copy_(-self._power.log().diff(dim=1))
        self._inner.reload()

    def prepare(self, phase: Phase) -> None:
        self._inner.prepare(phase)
        self.adapt(phase)

    def adapt(self, phase: Phase) -> None:
        self._swapping = phase.step % _SWAP_EVERY == 0 or phase.burn_in_done == 1
        self._tuning_ladder = phase.burning_in
        self._gain.fill_(0.1 * (1 - phase.burn_in_done))

    @property
    def _branches(self) -> tuple[bool, bool]:
        return self._swapping, self._swapping and self._tuning_ladder

    def step(self) -> Info:
        info = self._inner.step()
        return info | self._swap() if self._swapping else info

    def _swap(self) -> Info:
        """Offer a swap to the even pairs, then to the odd ones (Syed et al. 2022)."""
        order = torch.arange(len(self.position), device=self.position.device).view(-1, self._rungs)
        even = torch.arange(self._rungs - 1, device=order.device) % 2 == 0
        rates = torch.zeros_like(self._gaps)
        for offered in (even, ~even):
            log_ratio = log_swap_ratio(self._power, self._inner.log_likelihood[order])
            rates += offered * log_ratio.clamp_max(0).exp().nan_to_num(0.0)
            shift = (offered & accept(log_ratio, self.rng)) * order.diff(dim=1)
            order[:, :-1] += shift
            order[:, 1:] -= shift
        for tensor in (self.position, *self.density.hyper.values()):
            tensor.copy_(tensor[order.flatten()])
        if self._tuning_ladder:
            # Gaps that swap easily widen, until all swap equally often (Vousden et al. 2016).
            self._gaps.mul_((self._gain * rates).exp())
            self._set_ladder()
        self.density.reload()
        self._inner.reload()
        return {"swap_rate": rates}
