"""From checked data to a fitted model."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast

from sklearn.utils import check_random_state

from sksgld._config.defaults import (
    choose_batch_size,
    choose_chains,
    choose_model,
    choose_plan,
)
from sksgld._config.settings import Settings
from sksgld._diagnostics.importance import measure_importances
from sksgld._diagnostics.probe import EnoughDraws, Probe
from sksgld._diagnostics.report import diagnose
from sksgld._driver.loop import ChainResults, LoopOptions
from sksgld._driver.plan import Steps
from sksgld._fitting.backends import choose_backend, ensemble_of
from sksgld._fitting.balance import balance_means
from sksgld._fitting.chains import ChainSetup, count_groups, run_chains
from sksgld._fitting.copies import NOTHING_RECALLED, learn_recall
from sksgld._fitting.correlation import learn_correlation
from sksgld._fitting.ends import weigh_ends
from sksgld._fitting.memory import check_memory
from sksgld._fitting.training import draw_imputations, training_data
from sksgld._fitting.warm_start import continued
from sksgld._input.bounds import stated_bounds
from sksgld._input.encoding import TableEncoder
from sksgld._input.holidays import mark_holidays
from sksgld._input.observations import Observations
from sksgld._input.outliers import discount_outliers
from sksgld._input.pilot import Pilot
from sksgld._input.training_rows import TrainingRows
from sksgld._input.weighting import weigh
from sksgld._model.posterior import Model
from sksgld._prediction.ensemble import IMPUTATION
from sksgld._responses.base import Response
from sksgld._responses.flexible import Flexible
from sksgld._storage.fitted import FittedModel

_SAMPLING_SHARE = 0.95  # Of max_time; the rest is for the diagnostics.


def _keeps_old_readings(previous: FittedModel | None) -> bool:
    return bool(previous and cast(Flexible, previous.model.response).stated is None)


def fit_model(
    settings: Settings,
    encoder: TableEncoder,
    cells: Any,
    observed: Observations,
    learn_response: Callable[[Observations, Pilot], Response],
    previous: FittedModel | None,
    names: list[Any],
    started: float,
) -> FittedModel:
    """Learn the scales and sample, or else continue the chains of `previous` under its own."""
    seed = int(check_random_state(settings.random_state).randint(2**31 - 1))
    evidence = weigh(encoder, cells, observed, settings.structure.weighting)
    if not previous:
        encoder = encoder.learn(
            cells, evidence.rows, evidence.observed, settings.scaling, settings.tuning
        )
    if settings.structure.likelihood == Flexible.name and not _keeps_old_readings(previous):
        bounds = stated_bounds(settings.structure.bounds, observed.values)
        pilot = Pilot(encoder, cells, evidence.rows)
        evidence = discount_outliers(evidence, pilot, bounds, settings.tuning)
    observed = evidence.observed
    if previous:
        model = replace(previous.model, response=previous.model.response.continued(observed))
        training = TrainingRows(cells, evidence, encoder, model.response.encode(observed))
    else:
        response = learn_response(observed, pilot := Pilot(encoder, cells, evidence.rows))
        targets = response.encode(observed)
        encoder = mark_holidays(pilot, response.scaled(targets), settings.tuning)
        training = TrainingRows(cells, evidence, encoder, targets)
        model = choose_model(settings, encoder.describe(), len(training), response, seed)
    spent = time.perf_counter() - started  # Before the back end is loaded, which does not count.
    settings = replace(settings, backend=choose_backend(settings, model))
    return _sample(settings, model, training, previous, names, seed, time.perf_counter() - spent)


def _settle_guesses(
    settings: Settings, model: Model, results: ChainResults, training: TrainingRows
) -> tuple[Model, ChainResults]:
    """Decide what only the fitted network can tell: y's ends, and how long its far tail is."""
    fitted = ensemble_of(settings.backend, model, results.draws)
    response, marks = weigh_ends(training, fitted, settings.tuning)
    draws = results.draws | marks
    response = balance_means(
        response,
        training,
        lambda r: ensemble_of(settings.backend, replace(model, response=r), draws),
    )
    return replace(model, response=response), replace(results, draws=draws)


def _sample(
    settings: Settings,
    model: Model,
    training: TrainingRows,
    previous: FittedModel | None,
    names: list[Any],
    seed: int,
    started: float,
) -> FittedModel:
    """On the same data as before there is no second burn-in, and the new draws join the old."""
    evidence, n_rows = training.evidence, len(training)
    resumed = previous if previous and previous.chains else None
    same = resumed if resumed and resumed.fingerprint == evidence.fingerprint else None
    n_chains = resumed.shape[0] if resumed else choose_chains(settings)
    batch_size = choose_batch_size(settings, model, n_rows)
    plan = choose_plan(settings, model, n_rows, n_chains, same.steps if same else None)
    n_draws = plan.n_draws + (same.shape[1] if same else 0)
    check_memory(settings, model, n_draws, n_chains, batch_size)
    evaluator = partial(ensemble_of, settings.backend, model)
    data = training_data(training, settings.dtype, batch_size, settings.tuning)
    probe = Probe.of(training, evaluator)
    n_groups, spent = count_groups(settings.n_jobs, n_chains), time.perf_counter() - started
    options = LoopOptions(
        plan,
        settings.schedule,
        first_step=resumed.steps.n_steps if resumed and not plan.burn_in else 0,
        max_time=settings.max_time and _SAMPLING_SHARE * settings.max_time - spent,
        enough=EnoughDraws(probe, settings.target_ess / n_groups) if settings.target_ess else None,
        verbose=settings.verbose,
    )
    setup = ChainSetup(
        settings, model, data, batch_size, options, seed, resumed.chains if resumed else None
    )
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
    if not previous or IMPUTATION in previous.draws:
        imputations = draw_imputations(
            training, model, results.draws["position"], [seed, options.first_step]
        )
        results = replace(results, draws=results.draws | {IMPUTATION: imputations})
    if same:
        draws, steps = continued(same, results, steps)
        results = replace(results, draws=draws)
    if isinstance(model.response, Flexible) and model.response.stated is not None:
        model, results = _settle_guesses(settings, model, results, training)
        evaluator = partial(ensemble_of, settings.backend, model)
    report = diagnose(
        settings, results, steps, training, replace(probe, ensemble_of=evaluator), names
    )
    recall = same.recall if same else None
    asked = evidence.weighting == "copies"
    # A saved model may recall under "auto". On other data it goes on to, if they have copies.
    if not recall and (asked or (previous and previous.recall and evidence.n_copies)):
        recall = learn_recall(training, evaluator(results.draws))
    if asked and not recall:
        report = replace(report, problems=(*report.problems, NOTHING_RECALLED))
    return FittedModel(
        structure=settings.structure,
        encoder=training.encoder,
        model=model,
        draws=results.draws,
        chains=results.state,
        steps=steps,
        diagnostics=report,
        importances=measure_importances(
            evaluator(results.draws), training, hurried=bool(settings.max_time)
        ),
        fingerprint=evidence.fingerprint,
        weighting=evidence.weighting,
        class_factors=None,
        recall=recall,
        tells_unknowns_apart=True,
        correlation=learn_correlation(training, evaluator(results.draws)),
    )
