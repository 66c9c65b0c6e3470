"""An estimator's arguments checked, and each "auto" resolved from the size of the data."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from sksgld._checks import check_count, check_flag, check_option, check_positive, is_integer
from sksgld._driver.plan import Plan
from sksgld._input.features import Scaling
from sksgld._model.activations import ACTIVATIONS
from sksgld._model.network import Network
from sksgld.samplers._base import Sampler, as_sampler
from sksgld.samplers._schedules import as_schedule

_N_CHAINS = 4
_N_DRAWS = 200  # Over all chains; fewer where they would exceed _STORED_WEIGHTS.
_STORED_WEIGHTS = 3_000_000
_MIN_STEPS, _MAX_STEPS = 2000, 20_000
_TARGET_ESS_STRETCH = 8  # With target_ess, sampling may go on this many times longer.
_STATE_COPIES = 20  # Tensors the size of a position that a sampler works with.


@dataclass(frozen=True)
class Settings:
    """The choices that do not depend on the data."""

    sampler: Sampler
    step_size: float | None
    device: torch.device
    dtype: torch.dtype
    scaling: Scaling
    #: Whether the network is an MLP with a hidden layer.
    deep: bool


def _layer_sizes(value: Any) -> tuple[int, ...] | None:
    """Return the hidden sizes, or None for "auto"."""
    if isinstance(value, str) and value == "auto":
        return None
    sizes = tuple(value) if np.iterable(value) else (value,)
    if not all(is_integer(size) and size > 0 for size in sizes):
        raise ValueError(
            "hidden_layer_sizes must be 'auto' or a tuple of positive integers, such as (50, 50), "
            f"or () for a linear model; got {value!r}."
        )
    return tuple(map(int, sizes))


def _device(value: Any) -> torch.device:
    if isinstance(value, str) and value == "auto":
        value = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(value)
    except (RuntimeError, TypeError):
        device = torch.device("meta")
    if device.type not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'cpu', 'cuda', 'cuda:N' or 'auto'; got {value!r}.")
    if device.type == "cuda" and (device.index or 0) >= (found := torch.cuda.device_count()):
        raise ValueError(
            f"device={value!r}, but torch sees {found} CUDA device(s). Use device='cpu' or 'auto'."
        )
    return device


def check_settings(estimator: Any) -> Settings:
    """Refuse bad arguments before the data are touched."""
    e = estimator
    sizes = _layer_sizes(e.hidden_layer_sizes)
    check_option("activation", e.activation, ACTIVATIONS)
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
    as_schedule(e.schedule)
    Plan.of(2**62 if e.n_steps == "auto" else e.n_steps, e.burn_in, e.thin, 1)
    step_size = None if e.step_size == "auto" else float(e.step_size)
    sampler = as_sampler(e.sampler)
    sampler._check(step_size)
    deep = e.module is None and sizes != ()
    if e.prior_scale == "per_unit" and not deep:
        raise ValueError("prior_scale='per_unit' needs hidden layers of the built-in MLP.")
    scaling: Scaling = "rich" if deep and isinstance(e.prior_scale, str) else "plain"
    # An accept step takes small differences of large energies, and unscaled data may be huge.
    dtype = torch.float32 if e.standardize and not sampler._exact else torch.float64
    return Settings(
        sampler, step_size, _device(e.device), dtype, scaling if e.standardize else "none", deep
    )


def choose_layers(
    estimator: Any, sampler: Sampler, n_rows: int, n_targets: int
) -> tuple[int, ...] | None:
    """Return the hidden sizes of the MLP, or None if a module takes its place."""
    if estimator.module is not None:
        return None
    sizes = _layer_sizes(estimator.hidden_layer_sizes)
    if sizes is not None:
        return sizes
    if sampler._exact:  # Metropolis steps shrink as weights are added.
        return (8,)
    # Many classes or targets need more features, where there are the rows to learn them from.
    return (64,) * 3 if n_targets >= 8 and n_rows >= 1000 else (32,) * 3


def choose_chains(estimator: Any) -> int:
    """Return the number of chains."""
    return _N_CHAINS if estimator.n_chains == "auto" else int(estimator.n_chains)


def choose_batch_size(estimator: Any, sampler: Sampler, n_rows: int) -> int:
    """Return the rows in a step; "auto" divides the data evenly, so that few sit an epoch out."""
    size = estimator.batch_size
    if size == "auto":
        wanted = 256 if n_rows < 4000 else 512
        return n_rows if sampler._exact else n_rows // max(1, round(n_rows / wanted))
    if sampler._exact and size < n_rows:
        raise ValueError(
            f"batch_size={size} is under the {n_rows} rows, but the {sampler._name!r} sampler "
            "needs them all for its accept step. Use batch_size='auto', or sampler='sghmc'."
        )
    return min(int(size), n_rows)


def count_weights(network: Network) -> int:
    """Return the length of a position."""
    return sum(rows * columns for rows, columns in network.shapes)


def choose_plan(
    estimator: Any, settings: Settings, network: Network, n_rows: int, n_chains: int, *, burn: bool
) -> Plan:
    """Return the steps to take; without `burn`, all of them come after burn-in."""
    e, n_steps = estimator, estimator.n_steps
    if n_steps == "auto":
        base = np.clip(3000 * (n_rows / 1500) ** 0.4, _MIN_STEPS, _MAX_STEPS)
        n_steps = int(round(base * settings.sampler._effort, -2))
        if is_integer(e.burn_in):
            n_steps = max(n_steps, e.burn_in + n_steps // 2)
    n_draws = np.clip(_STORED_WEIGHTS // count_weights(network), 64, _N_DRAWS)
    plan = Plan.of(n_steps, e.burn_in if burn else 0, e.thin, max(8, int(n_draws) // n_chains))
    if e.target_ess is not None and e.n_steps == "auto":
        reserve = (plan.n_steps - plan.burn_in) * (_TARGET_ESS_STRETCH - 1)
        plan = replace(plan, n_steps=plan.n_steps + reserve, reserve=reserve)
    return plan


def _physical_memory() -> int:
    try:
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError, OSError):
        return 16 * 2**30  # Windows has no sysconf.


def check_memory(
    settings: Settings, network: Network, n_draws: int, n_chains: int, batch_size: int
) -> None:
    """Refuse a run whose draws and buffers would take over half of this machine's memory."""
    n_weights, item = count_weights(network), settings.dtype.itemsize
    # Twice, because the recorded draws are copied once when they are stacked.
    draws = 2 * n_chains * n_draws * n_weights * item
    row = sum(3 * rows for rows, _ in network.shapes) + network.width
    work = n_chains * settings.sampler._replicas * (_STATE_COPIES * n_weights + row * batch_size)
    work = (work + 2 * batch_size * network.shapes[0][1]) * item
    if draws + work > (limit := _physical_memory() / 2):
        raise ValueError(
            f"These settings need {draws / 1e9:.3g} GB of memory for {n_chains} chains of "
            f"{n_draws} draws of {n_weights} weights, and {work / 1e9:.3g} GB to step them on "
            f"{batch_size} rows; the limit is {limit / 1e9:.3g} GB, half of this machine's. Raise "
            "thin, or lower n_steps, n_chains, hidden_layer_sizes or (with sampler='sghmc' or "
            "'sgld') batch_size."
        )
