"""An estimator's arguments, checked before the data are touched."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from sksgld._model.likelihoods import NUMERIC_LIKELIHOODS
from sksgld._model.likelihoods.base import NoiseOptions
from sksgld._model.likelihoods.negative_binomial import NegativeBinomial
from sksgld._model.likelihoods.noise_level import NOISE_MODELS
from sksgld._model.terms.activations import RISING
from sksgld._model.terms.module import ModuleFactory
from sksgld._sampling.plan import StepPlan
from sksgld._table.marking import Directions, Marks, check_column, check_directions, check_marks
from sksgld._table.scaling import Scaling
from sksgld._table.targets.bounds import Bounds, check_bounds
from sksgld._table.weighting import WEIGHTINGS
from sksgld._utils.checks import (
    check_count,
    check_flag,
    check_option,
    check_positive,
    is_integer,
    is_number,
)
from sksgld._utils.late import count_gpus, torch
from sksgld._utils.saved import Saved
from sksgld._utils.tuning import Tuning
from sksgld.samplers._base import Sampler, SavedSampler, as_sampler
from sksgld.samplers._schedules import Schedule, as_schedule

Seed = int | np.random.RandomState | None


class Arguments(Protocol):
    """The arguments that both estimators have, as the user gave them."""

    hidden_layer_sizes: Sequence[int] | str
    activation: str
    sampler: Sampler | str
    step_size: float | str
    schedule: str | Callable[[int, int], float]
    n_steps: int | str
    burn_in: float
    thin: int | str
    n_chains: int | str
    batch_size: int | str
    prior_scale: float | str
    categorical_features: Any
    text_features: Any
    unshrunk_features: Any
    monotonic_cst: Any
    time: str | int | None
    weighting: str
    standardize: bool
    module: ModuleFactory | None
    device: str
    backend: str
    max_time: float | None
    target_ess: float | None
    warm_start: bool
    n_jobs: int | None
    verbose: int
    random_state: Seed


@dataclass(frozen=True, kw_only=True)
class Structure(Saved):
    """The arguments that define the posterior or the chains, which a warm start cannot change."""

    hidden_layer_sizes: tuple[int, ...] | str
    activation: str
    prior_scale: float | str
    standardize: bool
    #: Whether there is one.
    module: bool
    sampler: SavedSampler
    n_chains: int | str
    categorical_features: Marks | str
    text_features: Marks | str
    unshrunk_features: Marks
    monotonic_cst: Directions
    time: str | int | None
    weighting: str
    noise: float | str | None = None
    noise_prior: tuple[float, float] | str | None = None
    likelihood: str | None = None
    bounds: Bounds = "auto"
    exposure: str | int | None = None

    @property
    def monotone(self) -> bool:
        """Whether any column is constrained."""
        own = self.monotonic_cst
        return any(own.values() if isinstance(own, dict) else own)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What the user asked for. Where it has a number or None, None is "auto" or "not given"."""

    structure: Structure
    sampler: Sampler
    module: ModuleFactory | None
    step_size: float | None
    schedule: Schedule
    n_steps: int | None
    burn_in: float
    thin: int | None
    batch_size: int | None
    device: "torch.device"
    backend: str
    max_time: float | None
    target_ess: float | None
    warm_start: bool
    n_jobs: int | None
    verbose: bool
    random_state: Seed
    tuning: Tuning

    @property
    def deep(self) -> bool:
        """Whether the network is an MLP with a hidden layer."""
        return self.module is None and self.structure.hidden_layer_sizes != ()

    @property
    def scaling(self) -> Scaling:
        """How the columns are to be scaled."""
        if not self.structure.standardize:
            return "none"
        return "rich" if self.deep and isinstance(self.structure.prior_scale, str) else "plain"

    @property
    def dtype(self) -> "torch.dtype":
        """An accept step takes small differences of large energies; unscaled data may be huge."""
        single = self.structure.standardize and not self.sampler._exact
        return torch.float32 if single else torch.float64

    @property
    def noise_options(self) -> NoiseOptions:
        """What a likelihood of the regressor needs to know."""
        asked = self.structure
        return NoiseOptions(
            noise=asked.noise or "auto",
            noise_prior=None if isinstance(asked.noise_prior, str) else asked.noise_prior,
            standardize=asked.standardize,
            expressive=self.deep and not self.sampler._exact,
            tuning=self.tuning,
            bounds=asked.bounds,
        )


def _layer_sizes(value: Any) -> tuple[int, ...] | str:
    if isinstance(value, str) and value == "auto":
        return value
    sizes = tuple(value) if np.iterable(value) else (value,)
    if not all(is_integer(size) and size > 0 for size in sizes):
        raise ValueError(
            "hidden_layer_sizes must be 'auto' or a tuple of positive integers, such as (50, 50), "
            f"or () for a linear model; got {value!r}."
        )
    return tuple(map(int, sizes))


def _device(value: Any) -> "torch.device":
    if isinstance(value, str) and value == "auto":
        value = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(value)
    except (RuntimeError, TypeError):
        device = torch.device("meta")
    if device.type not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'cpu', 'cuda', 'cuda:N' or 'auto'; got {value!r}.")
    if device.type == "cuda" and (device.index or 0) >= (found := count_gpus()):
        raise ValueError(
            f"device={value!r}, but torch can use {found} CUDA device(s). "
            "Use device='cpu' or 'auto'."
        )
    return device


def _count(value: int | str) -> int | None:
    return None if isinstance(value, str) else int(value)


def _number_or_word(value: float | str) -> float | str:
    return value if isinstance(value, str) else float(value)


def check_backend(value: Any) -> str:
    """Refuse anything but the name of a back end, or "auto"."""
    check_option("backend", value, ("auto", "torch", "fused"))
    return value


def check_settings(arguments: Arguments, tuning: Tuning) -> Settings:
    """Refuse bad values of the arguments that both estimators have."""
    e = arguments
    sizes = _layer_sizes(e.hidden_layer_sizes)
    check_option("activation", e.activation, RISING)
    check_option("weighting", e.weighting, WEIGHTINGS)
    check_positive("step_size", e.step_size, "auto")
    check_positive("prior_scale", e.prior_scale, "auto", "per_unit")
    check_positive("max_time", e.max_time, None)
    check_positive("target_ess", e.target_ess, None)
    for name in ("n_steps", "n_chains", "batch_size"):
        check_count(name, getattr(e, name), "auto")
    check_flag("standardize", e.standardize)
    check_flag("warm_start", e.warm_start)
    if not isinstance(e.verbose, bool):
        check_count("verbose", e.verbose, minimum=0)
    if not (e.n_jobs is None or (is_integer(e.n_jobs) and e.n_jobs != 0)):
        raise ValueError(f"n_jobs must be None or an integer other than 0; got {e.n_jobs!r}.")
    schedule = as_schedule(e.schedule)
    StepPlan.of(_count(e.n_steps) or 2**62, e.burn_in, e.thin, 1)
    step_size = None if e.step_size == "auto" else float(e.step_size)
    sampler = as_sampler(e.sampler)
    sampler._check(step_size)
    if e.prior_scale == "per_unit" and not (e.module is None and sizes):
        raise ValueError("prior_scale='per_unit' needs hidden layers of the built-in MLP.")
    unshrunk = check_marks("unshrunk_features", e.unshrunk_features)
    if unshrunk and not (e.module is None and e.standardize):
        raise ValueError(
            "unshrunk_features needs the built-in network, for its linear term, and "
            "standardize=True, to know what a wide prior is."
        )
    structure = Structure(
        hidden_layer_sizes=sizes,
        activation=e.activation,
        prior_scale=_number_or_word(e.prior_scale),
        standardize=bool(e.standardize),
        module=e.module is not None,
        sampler=SavedSampler.of(sampler),
        n_chains=_count(e.n_chains) or "auto",
        categorical_features=check_marks(
            "categorical_features", e.categorical_features, "from_dtype"
        ),
        text_features=check_marks("text_features", e.text_features, "auto"),
        unshrunk_features=unshrunk,
        monotonic_cst=check_directions(e.monotonic_cst),
        time=None if e.time is None else check_column("time", e.time),
        weighting=e.weighting,
    )
    if structure.monotone and (structure.module or e.weighting == "copies"):
        raise ValueError(
            "monotonic_cst cannot be kept by a module, or by weighting='copies', which predicts a "
            "training row by its own y. Leave one of them out."
        )
    return Settings(
        structure=structure,
        sampler=sampler,
        module=e.module,
        step_size=step_size,
        schedule=schedule,
        n_steps=_count(e.n_steps),
        burn_in=e.burn_in,
        thin=_count(e.thin),
        batch_size=_count(e.batch_size),
        device=_device(e.device),
        backend=check_backend(e.backend),
        max_time=e.max_time,
        target_ess=e.target_ess,
        warm_start=bool(e.warm_start),
        n_jobs=e.n_jobs,
        verbose=bool(e.verbose),
        random_state=e.random_state,
        tuning=tuning,
    )


def with_likelihood(
    settings: Settings, likelihood: str, noise: float | str, prior: Any, bounds: Any, exposure: Any
) -> Settings:
    """Check the arguments that only the regressor has, and add them."""
    check_positive("noise", noise, "auto", *NOISE_MODELS)
    check_option("likelihood", likelihood, ["auto", *NUMERIC_LIKELIHOODS])
    if np.shape(prior) == (2,) and all(is_number(value) and value > 0 for value in prior):
        prior = tuple(map(float, prior))
    else:
        check_option("noise_prior", prior, ["auto"], "a pair of positive numbers (shape, scale)")
    bounds = check_bounds(bounds)
    inferred = noise in ("auto", "heteroscedastic", "mixed")
    stated = not isinstance(bounds, str) and np.isfinite(bounds).any() and inferred
    if exposure is not None:
        exposure = check_column("exposure", exposure)
        likelihood = NegativeBinomial.name if likelihood == "auto" else likelihood
    elif likelihood == "auto":
        free = noise == prior == "auto" and settings.structure.standardize
        likelihood = (
            "flexible" if stated or (free and settings.noise_options.expressive) else "gaussian"
        )
    kind = NUMERIC_LIKELIHOODS[likelihood]
    if exposure is not None and not kind.takes_exposure:
        raise ValueError(
            f"exposure= is for counts, and likelihood={likelihood!r} is not. Use "
            "likelihood='auto', or else exposure=None, which leaves that column as an input."
        )
    if not (kind.takes_bounds or isinstance(bounds, str) or set(bounds) == {kind.own_ends}):
        raise ValueError(
            f"likelihood={likelihood!r} cannot keep to other bounds than its own. Use "
            "likelihood='flexible' with noise='auto', or bounds='auto'."
        )
    structure = replace(
        settings.structure,
        likelihood=likelihood,
        noise=_number_or_word(noise),
        noise_prior=prior,
        bounds=bounds,
        exposure=exposure,
    )
    return replace(settings, structure=structure)
