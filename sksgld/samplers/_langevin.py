"""Langevin-gradient Metropolis-Hastings."""

from typing import Any

from sksgld._utils.late import Tensor, torch
from sksgld.samplers._base import Phase
from sksgld.samplers._metric import Metric
from sksgld.samplers._metropolis import (
    LANGEVIN_ACCEPTANCE,
    RANDOM_WALK_ACCEPTANCE,
    MetropolisStepper,
)
from sksgld.samplers._sgld import langevin_move

# The metric is fixed before burn-in ends, so that the step size is tuned to its final form.
_METRIC_ENDS = 0.8


class LangevinStepper(MetropolisStepper):
    """The proposal is an SGLD move in the coordinates that the metric whitens."""

    gradient: Tensor
    proposed_gradient: Tensor

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        share, choice = self.sampler.langevin_probability, self.sampler.preconditioned
        self.target_acceptance = share * LANGEVIN_ACCEPTANCE + (1 - share) * RANDOM_WALK_ACCEPTANCE
        self._preconditioned = self.tunes_step_size if choice == "auto" else choice
        self._metric = Metric(self.density, self.position, rotate=self._preconditioned)
        self.gradient = torch.empty_like(self.position)
        self.proposed_gradient = torch.empty_like(self.position)
        self.state |= self._metric.state
        self.reload()

    def reload(self) -> None:
        super().reload()
        self._metric.reload()

    def adapt(self, phase: Phase) -> None:
        super().adapt(phase)
        if self._preconditioned and phase.burn_in_done < _METRIC_ENDS:
            self._metric.learn_bases(phase, 50)
            self._metric.learn_scale(phase, self.gradient)

    def _whiten(self, gradient: Tensor) -> Tensor:
        return self._metric.rotate(gradient) * self._metric.scale

    def propose(self) -> Tensor:
        # Choosing the kind of proposal first makes the step a mixture of two valid steps.
        chosen = self.rng.uniform_(torch.empty_like(self.step_size))
        self._drift = self.step_size * (chosen < self.sampler.langevin_probability)
        self._std = (2 * self.step_size).sqrt()
        if self.sampler.proposal_std is not None:
            self._std.fill_(self.sampler.proposal_std)
        noise, gradient = self.rng.normal_(self.noise), self._whiten(self.gradient)
        self._move = langevin_move(torch.zeros_like(noise), gradient, noise, self._drift, self._std)
        return self.position + self._metric.displacement(self._move, self._metric.scale)

    def log_proposal_ratio(self) -> Tensor:
        # The noise that would lead back, under the drift at the proposal.
        reverse = (self._drift * self._whiten(self.proposed_gradient) - self._move) / self._std
        return (self.noise.square() - reverse.square()).sum(1) / 2
