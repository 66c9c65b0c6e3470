"""Langevin-gradient Metropolis-Hastings."""

from typing import Any

import torch
from torch import Tensor

from sksgld._checks import check_flag, check_fraction, check_positive
from sksgld.samplers._base import Phase, Sampler
from sksgld.samplers._metric import Metric
from sksgld.samplers._metropolis import (
    LANGEVIN_ACCEPTANCE,
    RANDOM_WALK_ACCEPTANCE,
    MetropolisKernel,
)
from sksgld.samplers._sgld import langevin_move

# The metric is fixed before burn-in ends, so that the step size is tuned to its final form.
_METRIC_ENDS = 0.8


class LangevinKernel(MetropolisKernel):
    """The proposal is an SGLD move in the coordinates that the metric whitens."""

    gradient: Tensor
    proposed_gradient: Tensor

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        share, choice = self.sampler.langevin_probability, self.sampler.preconditioned
        self.target_acceptance = share * LANGEVIN_ACCEPTANCE + (1 - share) * RANDOM_WALK_ACCEPTANCE
        self._preconditioned = self.tunes_step_size if choice == "auto" else choice
        self._metric = Metric(self.target, self.position, rotate=self._preconditioned)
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
        # Choosing the kind of proposal first makes the step a mixture of two valid kernels.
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


class Langevin(Sampler):
    """Langevin-gradient Metropolis-Hastings on the full data, `sampler="langevin"`.

    It proposes θ' ~ N(θ - η ∇U(θ), Σ) and accepts with probability
    min(1, p(θ' | D) q(θ | θ') / (p(θ | D) q(θ' | θ))), so it is exact. Σ = 2η I gives MALA
    (Roberts & Tweedie 1996).

    Parameters
    ----------
    langevin_probability : float, default=1.0
        The probability that a proposal uses the gradient. Otherwise it is a random walk with
        the same Σ.
    proposal_std : float or None, default=None
        Sets Σ = proposal_std² I apart from η, which must then be given as a number.
    preconditioned : bool or "auto", default="auto"
        Whether to propose in coordinates whitened by the curvature met during burn-in.
        "auto" does so unless `step_size` is a number.
    """

    _name = "langevin"
    _kernel = LangevinKernel
    _exact = True
    _effort = 2

    def __init__(
        self,
        *,
        langevin_probability: float = 1.0,
        proposal_std: float | None = None,
        preconditioned: bool | str = "auto",
    ) -> None:
        self.langevin_probability = langevin_probability
        self.proposal_std = proposal_std
        self.preconditioned = preconditioned

    def _check(self, step_size: float | None) -> None:
        check_fraction("langevin_probability", self.langevin_probability, closed=True)
        check_positive("proposal_std", self.proposal_std, None)
        if self.preconditioned != "auto":
            check_flag("preconditioned, unless 'auto',", self.preconditioned)
        if self.proposal_std is not None and step_size is None:
            raise ValueError(
                f"proposal_std={self.proposal_std!r} leaves step_size='auto' nothing to tune the "
                "acceptance rate with. Give step_size a number, or set proposal_std=None."
            )
