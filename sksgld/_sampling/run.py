"""From a model and its training rows to draws."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sksgld._model.model import Model
from sksgld._predict.imputations import with_imputations
from sksgld._sampling.backends import sampling_backend
from sksgld._sampling.chains import ChainSetup, count_groups, run_chains
from sksgld._sampling.defaults import choose_batch_size, choose_chains, choose_plan
from sksgld._sampling.loop import ChainResults, LoopOptions
from sksgld._sampling.memory import check_memory
from sksgld._sampling.plan import Steps
from sksgld._sampling.settings import Settings
from sksgld._sampling.training import training_data
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.arrays import Arrays

_SAMPLING_SHARE = 0.95  # Of max_time; the rest is for the diagnostics.


class Run(NamedTuple):
    """What chains have drawn, where they stand, and what they have done."""

    draws: Arrays
    chains: Arrays
    steps: Steps


def _continued(previous: Run, results: ChainResults, steps: Steps) -> tuple[ChainResults, Steps]:
    """Put the draws and steps of the last run before those of its continuation."""
    draws = {
        name: np.concatenate([previous.draws[name][results.kept], array], axis=1)
        for name, array in results.draws.items()
    }
    done = previous.steps
    return replace(results, draws=draws), replace(
        steps,
        n_steps=done.n_steps + steps.n_steps,
        burn_in=done.burn_in,
        even_since=done.even_since if steps.thin == done.thin else done.n_steps,
    )


def sample(
    settings: Settings,
    model: Model,
    training: TrainingRows,
    seed: int,
    started: float,
    positions: Arrays | None = None,
    same: Run | None = None,
    effective_size: Callable[[Arrays], float] | None = None,
) -> tuple[ChainResults, Steps]:
    """Chains may start from old `positions`. Those of a run on the `same` rows add to its draws.

    `target_ess` is compared with the `effective_size` of the draws so far.
    """
    settings = replace(settings, backend=sampling_backend(settings, model))
    resume = same.chains if same else positions
    n_chains = len(resume["position"]) if resume else choose_chains(settings, model, len(training))
    batch_size = choose_batch_size(settings, model, training)
    plan = choose_plan(settings, model, training, n_chains, same.steps if same else None)
    n_draws = plan.n_draws + (same.draws["position"].shape[1] if same else 0)
    check_memory(settings, model, n_draws, n_chains, batch_size)
    data = training_data(training, settings.dtype, batch_size)
    n_groups = count_groups(settings.n_jobs, n_chains)
    spent = time.perf_counter() - started
    options = LoopOptions(
        plan,
        settings.schedule,
        first_step=same.steps.n_steps if same else 0,
        max_time=settings.max_time and _SAMPLING_SHARE * settings.max_time - spent,
        effective_size=effective_size,
        target_ess=(settings.target_ess or 0) / n_groups,
        verbose=settings.verbose,
    )
    start = {} if same else model.start(training)
    setup = ChainSetup(settings, model, data, batch_size, options, seed, resume, start)
    results = run_chains(setup, n_chains, n_groups)
    steps = Steps(
        n_steps=results.plan.n_steps,
        burn_in=results.plan.burn_in,
        thin=results.plan.thin,
        even_since=results.plan.burn_in,
        batch_size=batch_size,
        device=str(settings.device),
        backend=settings.backend,
    )
    if same:
        results, steps = _continued(same, results, steps)
    draws = with_imputations(results.draws, training, model, [seed, options.first_step])
    return replace(results, draws=draws), steps
