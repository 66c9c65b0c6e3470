"""Stochastic gradient Langevin dynamics."""

from typing import Any

from sksgld._utils.late import Tensor, torch
from sksgld._utils.random import CheapNoise
from sksgld.samplers._base import LEARN_INTERVAL, Info, Phase, Stepper
from sksgld.samplers._metric import UNSTABLE_STEP_SIZE, Metric

_EARLY_STEPS = 50  # Until then, it is tuned whenever the metric learns.
_BIAS = 0.1  # By what share a step may inflate the variance along the stiffest direction.
_SEARCH_BIAS = 0.25  # The same early in burn-in.
# With fewer rows the step shrinks in proportion, as their curvature changes abruptly.
_FULL_STEP_ROWS = 200


def langevin_move(
    position: Tensor, gradient: Tensor, noise: Tensor, step_size: Tensor, noise_std: Tensor
) -> Tensor:
    """Apply θ ← θ - η ∇U + noise_std ξ in place; Langevin dynamics has noise_std = √(2η)."""
    return position.addcmul_(step_size, gradient, value=-1).addcmul_(noise_std, noise)


class SGLDStepper(Stepper):
    """SGLD with a diagonal preconditioner that is frozen after burn-in."""

    initial_step_size = 1e-6
    _metric_type = Metric

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._metric = self._metric_type(self.density, self.position, rotate=False)
        self._noise = torch.empty_like(self.position)
        cheap = CheapNoise(self.position, self.rng)
        self._fill = cheap if self.sampler.preconditioned else self.rng.normal_
        self._drift, self._noise_std = torch.empty_like(self._noise), torch.empty_like(self._noise)
        self._stiffest = self.rng.normal_(torch.empty_like(self.position))
        self._gradient_variance = torch.zeros_like(self.step_size)
        self.state |= self._metric.state
        self.state |= {"stiffest": self._stiffest, "gradient_variance": self._gradient_variance}
        self._gradient: Tensor | None = None
        self._multiplier: float | None = None
        # The step at which the chains last set out, and their tuning too. None is the next one.
        self._began: int | None = 0
        self.reload()

    def unstable(self) -> Tensor | bool:
        hidden = self.sampler.preconditioned and not self.tunes_step_size
        return hidden and self.step_size[:, 0] >= UNSTABLE_STEP_SIZE

    def restart(self, *, from_scratch: bool) -> None:
        self._gradient, self._began = None, None if from_scratch else self._began

    def reload(self) -> None:
        self._metric.reload()
        self._multiplier = None

    def prepare(self, phase: Phase) -> None:
        super().prepare(phase)
        if phase.multiplier != self._multiplier:
            self._multiplier = phase.multiplier
            torch.mul(self._metric.scale, (2 * self.step_size).sqrt(), out=self._noise_std)
            torch.mul(self._metric.scale.square(), self.step_size, out=self._drift)
        self._gradient = self.density.last_gradient  # The step will write it.

    def _own_phase(self, phase: Phase) -> Phase:
        if self._began is None:
            self._began = phase.step
        return Phase(phase.step - self._began, *phase[1:])

    def _tunes_at(self, step: int) -> bool:
        return step % (LEARN_INTERVAL if step <= _EARLY_STEPS else self.refresh_interval) == 0

    def _adapts_at(self, step: int) -> bool:
        if self._began is None:
            return True
        return (step - self._began) % LEARN_INTERVAL == 0 or self._tunes_at(step - self._began)

    def _only_remembers(self, phase: Phase) -> bool:
        """Between two tunings the metric's scale stays, since the step size was tuned to it."""
        learns = phase.burning_in and phase.step % LEARN_INTERVAL == 0
        return learns and self.sampler.preconditioned and not self._tunes_at(phase.step)

    def _last_gradient(self) -> Tensor:
        return self.density.gradient(self.position) if self._gradient is None else self._gradient

    def _remember(self, phase: Phase) -> None:
        self._metric.remember(phase, self._last_gradient(), LEARN_INTERVAL)

    def adapt(self, phase: Phase) -> None:
        if self._only_remembers(phase := self._own_phase(phase)):
            self._remember(phase)
        elif phase.step == 0 or (phase.burning_in and self._tunes_at(phase.step)):
            if self.sampler.preconditioned:
                self._metric.learn_scale(phase, self._last_gradient(), LEARN_INTERVAL)
            if self.tunes_step_size:
                self._tune(phase)
            self._multiplier = None

    def _tune(self, phase: Phase) -> None:
        """Find the stiffest direction by power iteration on differences of gradients.

        A step η inflates the variance along a direction of curvature λ and gradient-noise variance
        V by about η (λ + V) / 2.
        """
        gradient = self.density.gradient(self.position).clone()
        scale, direction = self._metric.scale, self._stiffest
        reach = 0.01 * self.position.abs().amax(1, keepdim=True).clamp_min(1)
        for _ in range(1 if phase.step else 10):
            direction /= direction.norm(dim=1, keepdim=True)
            length = reach / (scale * direction).norm(dim=1, keepdim=True)
            moved = self.density.gradient(self.position + length * scale * direction)
            direction.copy_((moved - gradient) * scale / length)
        curvature = direction.norm(dim=1, keepdim=True)
        self.density.next_batch()
        change = (self.density.gradient(self.position) - gradient) * scale * direction / curvature
        self._gradient_variance.lerp_(change.sum(1, keepdim=True).square() / 2, 0.1)
        # Early in burn-in only stability counts: the chain has a long way to go.
        care = min(1, max(0, 2.5 * phase.burn_in_done - 1))
        searching = 2 * _SEARCH_BIAS / curvature
        sampling = 2 * _BIAS / (curvature + self._gradient_variance)
        share = self.density.n_rows / _FULL_STEP_ROWS
        share = min(1, max(share, self.tuning.min_step_share))
        step_size = searching ** (1 - care) * sampling**care * share
        # One batch can miss the stiff rows, so the step may fall at once but only rise slowly.
        ceiling = 1.2 * self.base_step_size if phase.step else step_size
        self.base_step_size.copy_(torch.minimum(step_size, ceiling))

    def step(self) -> Info:
        gradient = self.density.gradient(self.position)
        noise = self._fill(self._noise)
        langevin_move(self.position, gradient, noise, self._drift, self._noise_std)
        return {}
