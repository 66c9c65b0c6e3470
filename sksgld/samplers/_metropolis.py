"""The accept step and the step-size tuning that all Metropolis samplers share."""

from abc import abstractmethod
from typing import Any

from sksgld._utils.late import Tensor, torch
from sksgld._utils.random import RandomSource
from sksgld.samplers._base import Info, Phase, Stepper
from sksgld.samplers._sgld import langevin_move

# Optimal acceptance rates (Roberts & Rosenthal 2001).
RANDOM_WALK_ACCEPTANCE, LANGEVIN_ACCEPTANCE = 0.234, 0.574

# With a tuned step, burn-in opens with this many gradient moves that need no accepting: from a
# random start, accepted steps alone can take thousands to reach the mode.
_DESCENT_STEPS, _DESCENT_SHARE, _DESCENT_RATE = 100, 0.4, 0.15


def accept(log_ratio: Tensor, rng: RandomSource) -> Tensor:
    """Accept where u < exp(log_ratio). A NaN compares as false, and so is a rejection."""
    return rng.uniform_(torch.empty_like(log_ratio)).log_() < log_ratio


class MetropolisStepper(Stepper):
    """A subclass gives a proposal and the log ratio of its densities."""

    refresh_interval = 10
    initial_step_size = 1e-4
    target_acceptance: float
    #: The gradients at the position and at the proposal, for proposals that use them.
    gradient: Tensor | None = None
    proposed_gradient: Tensor | None = None

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.log_likelihood = self.position.new_zeros(len(self.position))
        self._log_prior = torch.zeros_like(self.log_likelihood)
        self._log_ratio = torch.zeros_like(self.log_likelihood)
        self.noise = torch.empty_like(self.position)
        self._squares: Tensor | None = None

    def reload(self) -> None:
        log_likelihood, log_prior = self.density.evaluate(self.position, self.gradient)
        self.log_likelihood.copy_(log_likelihood)
        self._log_prior.copy_(log_prior)

    def _descend(self, remaining: float) -> None:
        """Make an SGLD move with RMSprop's stride. Without its noise, learned scales collapse."""
        self.density.evaluate(self.position, gradient := torch.empty_like(self.position))
        squares = gradient.nan_to_num_(0, 0, 0).square()
        self._squares = squares if self._squares is None else self._squares.lerp_(squares, 0.2)
        step = _DESCENT_RATE * remaining * (self._squares + self.density.prior_precision).rsqrt()
        step = torch.minimum(step, 0.5 / self.density.prior_precision)
        langevin_move(
            self.position, gradient, self.rng.normal_(self.noise), step, (2 * step).sqrt()
        )
        self.reload()

    def adapt(self, phase: Phase) -> None:
        descent = min(_DESCENT_STEPS, _DESCENT_SHARE * phase.burn_in_steps)
        if self.tunes_step_size and phase.step < descent:
            self._descend(1 - phase.step / descent)
        if self.tunes_step_size and phase.burning_in and phase.step:
            probability = self._log_ratio.clamp_max(0).exp_().nan_to_num_(0.0)
            gain = 0.02 + min(3, 0.6 + 150 / phase.burn_in_steps) * (1 - phase.burn_in_done) ** 2
            self.base_step_size.mul_(
                (gain * (probability - self.target_acceptance)).exp_()[:, None]
            )

    @abstractmethod
    def propose(self) -> Tensor:
        """Return a proposed position."""

    def log_proposal_ratio(self) -> Tensor | float:
        """Return log q(θ | θ') - log q(θ' | θ), once the proposal has been evaluated."""
        return 0.0

    def step(self) -> Info:
        proposal = self.propose()
        log_likelihood, log_prior = self.density.evaluate(proposal, self.proposed_gradient)
        tempered = self.density.power[:, 0] * (log_likelihood - self.log_likelihood)
        torch.add(tempered, log_prior - self._log_prior, out=self._log_ratio)
        accepted = accept(self._log_ratio.add_(self.log_proposal_ratio()), self.rng)
        torch.where(accepted, log_likelihood, self.log_likelihood, out=self.log_likelihood)
        torch.where(accepted, log_prior, self._log_prior, out=self._log_prior)
        torch.where(accepted[:, None], proposal, self.position, out=self.position)
        if self.gradient is not None and self.proposed_gradient is not None:
            torch.where(accepted[:, None], self.proposed_gradient, self.gradient, out=self.gradient)
        return {"acceptance_rate": accepted}
