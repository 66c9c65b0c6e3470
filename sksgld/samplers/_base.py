"""What samplers ask of a target density, and what the driver asks of samplers."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple, Protocol

from sklearn.base import BaseEstimator

from sksgld._utils.blocks import Shapes
from sksgld._utils.checks import check_option
from sksgld._utils.graphs import Graphs
from sksgld._utils.late import Tensor, torch
from sksgld._utils.random import RandomSource
from sksgld._utils.saved import Saved
from sksgld._utils.tuning import Tuning

Info = dict[str, Tensor]

#: The steps from one gradient that a metric learns from to the next.
LEARN_INTERVAL = 5


class TargetDensity(Protocol):
    """A density over (chain, parameter) positions: likelihood ** power * prior."""

    #: (chain, 1); only `evaluate` and `refresh` use it.
    power: Tensor
    #: What the density samples by itself, each with the chain first.
    hyper: dict[str, Tensor]
    #: Settings that differ between chains. They stay with a chain, whatever its weights do.
    fixed: dict[str, Tensor]
    #: (chain, parameter): the least curvature that the energy has along each parameter.
    prior_precision: Tensor
    #: What a metric adds to the mean squared gradient: that, and more where few batches reach.
    gradient_floor: Tensor
    #: How many distinct rows the likelihood is a product over.
    n_rows: int
    #: The numbers of the `shapes` that a metric must not rotate.
    unrotated: set[int]
    #: The most steps that may be taken in one call.
    longest_stretch: int
    tuning: Tuning

    @property
    def shapes(self) -> Shapes:
        """The matrices that a position is made of."""

    @property
    def last_gradient(self) -> Tensor:
        """The buffer that `gradient` writes to."""

    def next_batch(self) -> None:
        """Move on to the next minibatch."""

    def gradient(self, position: Tensor, move: Tensor | None = None) -> Tensor:
        """Estimate the gradient of the energy from the current batch, in a reused buffer.

        Given the last `move`, add the friction that takes out the heat of the estimate's error.
        """

    def evaluate(self, position: Tensor, gradient: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the log likelihood and log prior; write the tempered energy's `gradient`."""

    def step_effect(self, position: Tensor, move: Tensor) -> Tensor:
        """Return by how much the last `move` changed the log density of a row that it affected."""

    def refresh(self, position: Tensor, burn_in_done: float = 1.0) -> Tensor:
        """Redraw `hyper` given the position, and return which chains have diverged."""

    def draw(self, position: Tensor) -> dict[str, Tensor]:
        """Return what is to be recorded of a position, and of `hyper` and `fixed`."""

    def reload(self) -> None:
        """Take account of new values in `hyper`."""


class Phase(NamedTuple):
    """Where a run stands: steps taken, share of burn-in done, and the schedule's factor."""

    step: int
    burn_in_done: float
    multiplier: float = 1.0
    burn_in_steps: int = 0

    @property
    def burning_in(self) -> bool:
        """Whether the sampler may still tune itself freely."""
        return self.burn_in_done < 1


class Stepper(ABC):
    """A sampler at work on a batch of chains. Constructing it is the sampler's `init`.

    `state` is all that is carried from step to step: tensors with the chain first, changed only
    in place. `prepare` does whatever needs the host. `step` then runs the same device operations
    on the same addresses, and returns what is to be reported. So on a GPU, `graphs` replay it.
    """

    def __init__(
        self,
        sampler: Any,
        density: TargetDensity,
        position: Tensor,
        rng: RandomSource,
        step_size: float | None,
    ) -> None:
        self.sampler, self.density, self.position, self.rng = sampler, density, position, rng
        self.tuning, self.tunes_step_size = density.tuning, step_size is None
        self.base_step_size = position.new_full(
            (len(position), 1), step_size or self.initial_step_size
        )
        self.step_size = self.base_step_size.clone()
        self.graphs = Graphs(rng, active=position.is_cuda and self.tuning.cuda_graphs)
        self.state = {"position": position, "step_size": self.base_step_size}

    @property
    @abstractmethod
    def initial_step_size(self) -> float:
        """Where `step_size="auto"` starts."""

    @property
    def refresh_interval(self) -> int:
        """The steps between two calls of `TargetDensity.refresh`."""
        return self.tuning.refresh_interval

    @property
    def sample(self) -> Tensor:
        """The point of each chain's path that stands for the density: what is recorded."""
        return self.position

    def _adapts_at(self, step: int) -> bool:
        """Tell whether `adapt` may have work to do at this step, other than set `_controls`."""
        return True

    def _controls(self, phase: Phase) -> tuple[float, ...]:
        """Return the numbers by which a phase affects a step."""
        return (phase.multiplier,)

    @property
    def _branches(self) -> Hashable:
        """What decides, as last prepared, which operations a step consists of."""
        return None

    def stretch(self, step: int, most: int) -> int:
        """Return how many steps `advance` should be given from `step` on, up to `most`."""
        most = min(most, self.density.longest_stretch)
        return next((count for count in range(1, most) if self._adapts_at(step + count)), most)

    def advance(self, phases: Sequence[Phase]) -> Info:
        """Take a step for each of the `phases`, and return what the last one reports.

        Only a stretch of the usual length is taken at once, so that few graphs serve a whole run.
        """
        usual = len(phases) == LEARN_INTERVAL and len(set(map(self._controls, phases))) == 1
        count = len(phases) if usual else 1
        for phase in phases[::count]:
            self.prepare(phase)
            info = self.graphs.run((count, self._branches), partial(self._steps, count))
        return info

    def _steps(self, count: int) -> Info:
        for _ in range(count - 1):
            self.step()
            self.density.next_batch()
        return self.step()

    def prepare(self, phase: Phase) -> None:
        """Load a batch, adapt, and set this step's size."""
        self.density.next_batch()
        self.adapt(phase)
        torch.mul(self.base_step_size, phase.multiplier, out=self.step_size)

    @abstractmethod
    def adapt(self, phase: Phase) -> None:
        """Tune the step size and the preconditioner."""

    @abstractmethod
    def step(self) -> Info:
        """Advance every chain once."""

    def unstable(self) -> Tensor | bool:
        """Tell which chains the step size has thrown out of control, though they stay finite."""
        return False

    def restart(self, *, from_scratch: bool) -> None:
        """Forget what diverged chains left outside `state`, now that theirs has been replaced."""
        return

    def reload(self) -> None:
        """Recompute whatever was derived from `state` or the density, after either changed."""
        return


class Sampler(BaseEstimator):
    """The settings of a sampler. Each subclass can be asked for by its `_name`."""

    _name: ClassVar[str]
    _stepper: ClassVar[type[Stepper]]
    #: Whether each step is a Metropolis step on the full data.
    _exact: ClassVar[bool] = False
    #: Whether it asks for the friction that takes out the heat of a minibatch's error.
    _offsets_batch_noise: ClassVar[bool] = False
    #: How it departs from exact MCMC after burn-in, for the diagnostics.
    _approximations: ClassVar[tuple[str, ...]] = ()
    #: How many times SGHMC's number of steps `n_steps="auto"` takes.
    _effort: ClassVar[float] = 1

    @property
    def _replicas(self) -> int:
        """Positions stepped for each chain that is recorded; that one comes first."""
        return 1

    def _check(self, step_size: float | None) -> None:
        """Refuse bad settings."""


def sampler_classes() -> dict[str, type[Sampler]]:
    """Return the samplers by name."""
    return {kind._name: kind for kind in Sampler.__subclasses__()}


def as_sampler(sampler: Any) -> Sampler:
    """Return the sampler that a name stands for, or the sampler itself."""
    if isinstance(sampler, Sampler):
        return sampler
    kinds = {"auto": sampler_classes()["sghmc"]} | sampler_classes()
    check_option("sampler", sampler, kinds, "an object from sksgld.samplers")
    return kinds[sampler]()


@dataclass(frozen=True)
class SavedSampler(Saved):
    """A sampler's settings, which later changes to the user's own object do not reach."""

    name: str
    params: dict[str, "float | str | SavedSampler | None"]

    @classmethod
    def of(cls, sampler: Sampler) -> "SavedSampler":
        """Write the settings down."""
        params = sampler.get_params(deep=False)
        inner = {name: cls.of(v) for name, v in params.items() if isinstance(v, Sampler)}
        return cls(sampler._name, params | inner)

    def restore(self) -> Sampler:
        """Return a new sampler with these settings."""
        inner = {n: v.restore() for n, v in self.params.items() if isinstance(v, SavedSampler)}
        return sampler_classes()[self.name](**self.params | inner)
