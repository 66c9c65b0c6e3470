"""From checked data to a fitted model."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from sksgld._driver.loop import Course
from sksgld._fitting.backends import ensemble_of
from sksgld._fitting.chains import Job, count_groups, run_chains
from sksgld._fitting.copies import learn_recall
from sksgld._fitting.defaults import (
    choose_batch_size,
    choose_chains,
    choose_model,
    choose_plan,
)
from sksgld._fitting.fitted import FittedModel, Steps
from sksgld._fitting.importance import measure_importances
from sksgld._fitting.memory import check_memory
from sksgld._fitting.report import diagnose
from sksgld._fitting.settings import Settings
from sksgld._fitting.training import EnoughDraws, Table
from sksgld._fitting.warm_start import continued, warn_of_unused_columns
from sksgld._input.encoding import TableEncoder
from sksgld._input.weighting import weigh
from sksgld._model.posterior import Model
from sksgld._prediction.ensemble import STAND_IN
from sksgld._responses.base import Response

_SAMPLING_SHARE = 0.95  # Of max_time; the rest is for the diagnostics.


class Target(NamedTuple):
    """y as (row, column) numbers. `learn` maps the distinct rows' y and weights to a response."""

    values: np.ndarray
    weights: np.ndarray
    learn: Callable[[np.ndarray, np.ndarray], Response]
    class_factors: np.ndarray | None = None


def fit_model(
    settings: Settings,
    encoder: TableEncoder,
    cells: Any,
    names: np.ndarray,
    target: Target,
    previous: FittedModel | None,
    started: float,
) -> FittedModel:
    """Learn the scales and sample, or else continue the chains of `previous` under its own."""
    seed = int(check_random_state(settings.random_state).randint(2**31 - 1))
    weighting = settings.structure.weighting
    evidence = weigh(encoder, cells, target.values, target.weights, weighting)
    rows, weights, values = evidence.rows, evidence.weights, target.values[evidence.rows]
    if previous:
        warn_of_unused_columns(previous, cells, rows, names)
        model = replace(previous.model, response=previous.model.response.continued(values))
        table = Table(cells, evidence, encoder, values, model.response.encode(values))
    else:
        encoder = encoder.learn(cells, rows, weights, settings.scaling)
        response = target.learn(values, weights)
        table = Table(cells, evidence, encoder, values, response.encode(values))
        model = choose_model(settings, table, response, seed)
    fitted = _sample(settings, model, table, previous, seed, started)
    return replace(fitted, class_factors=target.class_factors)


def _sample(
    settings: Settings,
    model: Model,
    table: Table,
    previous: FittedModel | None,
    seed: int,
    started: float,
) -> FittedModel:
    """On the same data as before there is no second burn-in, and the new draws join the old."""
    evidence, n_rows = table.evidence, len(table.evidence.rows)
    resumed = previous if previous and previous.chains else None
    same = resumed if resumed and resumed.fingerprint == evidence.fingerprint else None
    n_chains = previous.shape[0] if previous else choose_chains(settings)
    batch_size = choose_batch_size(settings, model, n_rows)
    plan = choose_plan(settings, model, n_rows, n_chains, same.steps if same else None)
    n_draws = plan.n_draws + (same.shape[1] if same else 0)
    check_memory(settings, model, n_draws, n_chains, batch_size)
    evaluator = partial(ensemble_of, settings.backend, model)
    data, probe = table.training_data(settings.dtype, batch_size), table.probe(evaluator)
    n_groups, spent = count_groups(settings.n_jobs, n_chains), time.perf_counter() - started
    course = Course(
        plan,
        settings.schedule,
        first_step=resumed.steps.n_steps if resumed and not plan.burn_in else 0,
        max_time=settings.max_time and _SAMPLING_SHARE * settings.max_time - spent,
        enough=EnoughDraws(probe, settings.target_ess / n_groups) if settings.target_ess else None,
        verbose=settings.verbose,
    )
    job = Job(
        settings, model, data, batch_size, course, seed, previous.chains if previous else None
    )
    run = run_chains(job, n_chains, n_groups)
    steps = Steps(
        n_steps=run.plan.n_steps,
        burn_in=run.plan.burn_in,
        thin=run.plan.thin,
        even_since=run.plan.burn_in,
        batch_size=batch_size,
        device=str(settings.device),
        backend=settings.backend,
    )
    if not previous or STAND_IN in previous.draws:
        stand_ins = table.stand_ins(model, run.draws["position"], [seed, course.first_step])
        run = replace(run, draws=run.draws | {STAND_IN: stand_ins})
    if same:
        draws, steps = continued(same, run, steps)
        run = replace(run, draws=draws)
    copied = (settings.structure.weighting, evidence.weighting) == ("auto", "relative")
    return FittedModel(
        structure=settings.structure,
        encoder=table.encoder,
        model=model,
        draws=run.draws,
        chains=run.state,
        steps=steps,
        diagnostics=diagnose(job, run, steps, table, probe),
        importances=measure_importances(
            evaluator(run.draws), table, hurried=bool(settings.max_time)
        ),
        fingerprint=evidence.fingerprint,
        weighting=evidence.weighting,
        class_factors=None,
        recall=learn_recall(table, evaluator(run.draws)) if copied else None,
    )
