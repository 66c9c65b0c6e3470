"""From a model and its training rows to draws."""

import time
from dataclasses import replace
from functools import partial

from sksgld._diagnostics.probe import EnoughDraws, Probe
from sksgld._estimators.warm_start import continued
from sksgld._model.posterior import Model
from sksgld._model.terms.intercepts import starting_intercepts
from sksgld._predict.backends import ensemble_of
from sksgld._predict.ensemble import IMPUTATION
from sksgld._sampling.chains import ChainSetup, count_groups, run_chains
from sksgld._sampling.defaults import choose_batch_size, choose_chains, choose_plan
from sksgld._sampling.loop import ChainResults, LoopOptions
from sksgld._sampling.memory import check_memory
from sksgld._sampling.plan import Steps
from sksgld._sampling.settings import Settings
from sksgld._sampling.training import draw_imputations, training_data
from sksgld._storage.fitted import FittedModel
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.arrays import Arrays

_SAMPLING_SHARE = 0.95  # Of max_time; the rest is for the diagnostics.


def sample(
    settings: Settings,
    model: Model,
    training: TrainingRows,
    seed: int,
    started: float,
    resume: Arrays | None = None,
    same: FittedModel | None = None,
) -> tuple[ChainResults, Steps]:
    """Chains may `resume` from a state. Those of a fit to the `same` rows add to its draws."""
    n_rows = len(training)
    n_chains = len(resume["position"]) if resume else choose_chains(settings)
    batch_size = choose_batch_size(settings, model, n_rows)
    plan = choose_plan(settings, model, n_rows, n_chains, same.steps if same else None)
    n_draws = plan.n_draws + (same.shape[1] if same else 0)
    check_memory(settings, model, n_draws, n_chains, batch_size)
    data = training_data(training, settings.dtype, batch_size, settings.tuning)
    n_groups, enough = count_groups(settings.n_jobs, n_chains), None
    if settings.target_ess:
        probe = Probe.of(training, partial(ensemble_of, settings.backend, model))
        enough = EnoughDraws(probe, settings.target_ess / n_groups)
    spent = time.perf_counter() - started
    options = LoopOptions(
        plan,
        settings.schedule,
        first_step=same.steps.n_steps if same else 0,
        max_time=settings.max_time and _SAMPLING_SHARE * settings.max_time - spent,
        enough=enough,
        verbose=settings.verbose,
    )
    start = {} if same else starting_intercepts(model, training)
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
    if not same or IMPUTATION in same.draws:
        imputations = draw_imputations(
            training, model, results.draws["position"], [seed, options.first_step]
        )
        results = replace(results, draws=results.draws | {IMPUTATION: imputations})
    if same:
        draws, steps = continued(same, results, steps)
        results = replace(results, draws=draws)
    return results, steps
