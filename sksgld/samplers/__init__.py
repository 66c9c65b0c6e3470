"""Sampler settings for the estimators' `sampler` argument.

They are scikit-learn parameter objects, so a search can reach `sampler__friction` and the like.
"""

# They are defined here because a saved estimator names each class by the module that defines it.

from sksgld._utils.checks import check_count, check_flag, check_fraction, check_positive, is_number
from sksgld.samplers._base import Sampler, as_sampler
from sksgld.samplers._langevin import LangevinStepper
from sksgld.samplers._metropolis import MetropolisStepper
from sksgld.samplers._random_walk import RandomWalkStepper
from sksgld.samplers._sghmc import SGHMCStepper
from sksgld.samplers._sgld import SGLDStepper
from sksgld.samplers._tempering import TemperingStepper

__all__ = ["SGHMC", "SGLD", "Langevin", "ParallelTempering", "RandomWalk"]


class SGHMC(Sampler):
    """Stochastic gradient Langevin dynamics with momentum (Chen et al. 2014), `"sghmc"`.

    With h = √(2η), a = 1 - friction and a learned preconditioner S:
    m' = m - h Sᵀ∇Û(θ), then m ← a m' + √(1 - a²) ξ and θ ← θ + h S (m' + m) / 2.
    On a minibatch, ∇Û includes a second friction, which takes out the heat that the batch's error
    puts in (Shang et al. 2015). Draws are taken halfway along a step. This is the default sampler.
    It has no accept step.

    Parameters
    ----------
    friction : float, default=0.03
        The share of the momentum lost in each step, between 0 and 1. Less explores faster;
        more absorbs more of the error of the steps.
    """

    _name = "sghmc"
    _stepper = SGHMCStepper
    _offsets_batch_noise = True
    _approximations = ("no accept step", "the preconditioner keeps adapting")

    def __init__(self, *, friction: float = 0.03) -> None:
        self.friction = friction

    def _check(self, step_size: float | None) -> None:
        check_fraction("friction", self.friction)


class SGLD(Sampler):
    """Stochastic gradient Langevin dynamics (Welling & Teh 2011), `sampler="sgld"`.

    θ ← θ - η P ∇Û(θ) + √(2ηP) ξ, with unit-variance noise ξ and no accept step.

    Parameters
    ----------
    preconditioned : bool, default=True
        If True, P is diagonal, the reciprocal of the mean squared gradient plus the prior
        precision, learned during burn-in and then fixed, and ξ is uniform, which is cheaper.
        If False, P = 1 and ξ is normal.
    """

    _name = "sgld"
    _stepper = SGLDStepper
    _approximations = ("no accept step",)
    _effort = 2

    def __init__(self, *, preconditioned: bool = True) -> None:
        self.preconditioned = preconditioned

    def _check(self, step_size: float | None) -> None:
        check_flag("preconditioned", self.preconditioned)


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
    _stepper = LangevinStepper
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


class RandomWalk(Sampler):
    """Random-walk Metropolis on the full data, `sampler="random_walk"`.

    It proposes θ' = θ + √(2η) ξ. It is exact, and practical for a few dozen weights at most.
    """

    _name = "random_walk"
    _stepper = RandomWalkStepper
    _exact = True
    _effort = 2


class ParallelTempering(Sampler):
    """Parallel tempering (Geyer 1991) around a Metropolis sampler, `"parallel_tempering"`.

    Each chain has replicas that sample likelihood ** (1 / T) * prior, all in one batch.
    Neighbours swap positions, which lets the replica at T = 1 cross between modes. Only that
    one is recorded. During burn-in the inner temperatures move until all pairs swap equally often.

    Parameters
    ----------
    sampler : {"langevin", "random_walk"}, Langevin or RandomWalk, default="langevin"
        The sampler of each replica.
    n_temperatures : int, default=8
        Replicas for each chain. Raise it if `diagnostics_.swap_rate` is under about 0.1.
    max_temperature : float, default=100.0
        The hottest temperature.
    """

    _name = "parallel_tempering"
    _stepper = TemperingStepper
    _exact = True

    def __init__(
        self,
        sampler: str | Sampler = "langevin",
        *,
        n_temperatures: int = 8,
        max_temperature: float = 100.0,
    ) -> None:
        self.sampler = sampler
        self.n_temperatures = n_temperatures
        self.max_temperature = max_temperature

    @property
    def _replicas(self) -> int:
        return self.n_temperatures

    def _check(self, step_size: float | None) -> None:
        check_count("n_temperatures", self.n_temperatures, minimum=2)
        if not (is_number(self.max_temperature) and self.max_temperature > 1):
            raise ValueError(f"max_temperature must be above 1; got {self.max_temperature!r}.")
        wrapped = as_sampler(self.sampler)
        if not issubclass(wrapped._stepper, MetropolisStepper):
            raise ValueError(
                "ParallelTempering swaps by the exact likelihood, so its sampler must be "
                f"'langevin' or 'random_walk' (or such an object); got {self.sampler!r}."
            )
        wrapped._check(step_size)
