"""From checked data to a fitted model."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from sksgld._diagnostics.importance import measure_importances
from sksgld._diagnostics.overlap import check_overlap
from sksgld._diagnostics.probe import Probe
from sksgld._diagnostics.report import diagnose
from sksgld._estimators.assignment import Clusters, find_clusters, with_slopes
from sksgld._estimators.columns import check_unshrunk
from sksgld._estimators.propensity import with_propensity
from sksgld._estimators.rows import Rows
from sksgld._estimators.warm_start import last_positions
from sksgld._forecast.measure import measure_drift
from sksgld._model.completions import COMPLETION
from sksgld._model.likelihoods.base import Likelihood
from sksgld._model.likelihoods.far_tail import FarTail
from sksgld._model.model import Model
from sksgld._predict.backends import ensemble_of
from sksgld._predict.copies import NOTHING_RECALLED, learn_recall
from sksgld._predict.correlation import learn_correlation
from sksgld._predict.row_numbers import find_row_numbers
from sksgld._predict.watch import Watch
from sksgld._sampling.backends import sampling_backend
from sksgld._sampling.defaults import choose_model, suited_to_device
from sksgld._sampling.loop import ChainResults
from sksgld._sampling.plan import Steps
from sksgld._sampling.run import Run, sample
from sksgld._sampling.settings import Settings
from sksgld._storage.fitted import FittedModel
from sksgld._table.pilot import Pilot
from sksgld._table.targets.observations import Observations
from sksgld._table.training_rows import TrainingRows

_BACKTEST_SHARE, _LEAST_SECONDS = 0.4, 1e-3  # Of max_time.


def fit_model(
    settings: Settings,
    rows: Rows,
    learn_likelihood: Callable[[Observations, Pilot], Likelihood],
    previous: FittedModel | None,
    names: list[Any],
    started: float,
    *,
    continuing: bool,
) -> FittedModel:
    """Set up a model and sample it, or else go on `continuing` the chains of `previous`."""
    seed = int(check_random_state(settings.random_state).randint(2**31 - 1))
    same, observed = previous if continuing else None, rows.evidence.observed
    if same:
        likelihood = same.model.likelihood.continued(observed)
    else:
        likelihood = learn_likelihood(observed, rows.pilot)
    training = TrainingRows(rows.cells, rows.evidence, rows.encoder, likelihood.encode(observed))
    if same:
        model = replace(same.model, likelihood=likelihood)
    else:
        check_unshrunk(rows.encoder, names)
        model = choose_model(settings, rows.encoder.describe(), len(training), likelihood, seed)
    settings = suited_to_device(settings, len(training))
    clusters = find_clusters(training, names, linear=not settings.deep)
    spent = time.perf_counter() - started  # Before the back end is loaded, which does not count.
    sampling_backend(settings, model)
    started = time.perf_counter() - spent
    if (limit := settings.max_time) and rows.encoder.time and not same:
        settings = replace(settings, max_time=(1 - _BACKTEST_SHARE) * limit)
    if rows.encoder.unshrunk and not same:
        if settings.scaling == "rich":
            training = replace(training, encoder=with_slopes(training.encoder, clusters))
        training = with_propensity(settings, training, clusters, seed, started)
        model = choose_model(settings, training.encoder.describe(), len(training), likelihood, seed)
    if clusters.treatments:
        tuning = replace(settings.tuning, n_chains=settings.tuning.cluster_chains)
        settings = replace(settings, tuning=tuning)
    evaluator = partial(ensemble_of, settings.backend, model)
    results, steps = sample(
        settings,
        model,
        training,
        seed,
        started,
        positions=last_positions(settings, previous, training.encoder, model),
        same=Run(same.draws, same.chains, same.steps) if same else None,
        effective_size=Probe.of(training, evaluator).effective_size
        if settings.target_ess
        else None,
    )
    if COMPLETION in results.state:  # From here on, blanks are as the first chain last had them.
        training = training.complete(results.state[COMPLETION][0, 0])
    likelihood, added = likelihood.finish(training, evaluator(results.draws), settings.tuning)
    model = replace(model, likelihood=likelihood)
    results = replace(results, draws=results.draws | added)
    fitted = _finish(settings, model, training, rows.listed, clusters, results, steps, names)
    if same or not training.encoder.time:
        drift, words = (same.drift, same.diagnostics.backtest) if same else (None, ())
    else:
        left = limit and max(limit - (time.perf_counter() - started), _LEAST_SECONDS)
        kinds, ensemble = None if results.interrupted else rows.kinds, evaluator(results.draws)
        drift, words = measure_drift(
            replace(settings, max_time=left), kinds, training, ensemble, names, seed
        )
    return replace(fitted, drift=drift, diagnostics=replace(fitted.diagnostics, backtest=words))


def _finish(
    settings: Settings,
    model: Model,
    training: TrainingRows,
    listed: Observations,
    clusters: Clusters,
    results: ChainResults,
    steps: Steps,
    names: list[Any],
) -> FittedModel:
    """Learn all that takes the draws, and judge them."""
    evidence, evaluator = training.evidence, partial(ensemble_of, settings.backend, model)
    ensemble, probe = evaluator(results.draws), Probe.of(training, evaluator)
    report = diagnose(settings, results, steps, training, listed, probe, names)
    recall = learn_recall(training, ensemble) if evidence.weighting == "copies" else None
    if evidence.weighting == "copies" and not recall:
        report = replace(report, problems=(*report.problems, NOTHING_RECALLED))
    row_numbers = find_row_numbers(training, ensemble)
    assumed = (
        f"column {names[c]!r} only numbers the rows, so a new number counts as a blank"
        for c in row_numbers
    )
    report = replace(
        report,
        assumptions=(*report.assumptions, *assumed, *clusters.assumptions(names)),
        problems=(*check_overlap(training, clusters.codes, names), *report.problems),
    )
    return FittedModel(
        structure=settings.structure,
        encoder=training.encoder,
        model=model,
        draws=results.draws,
        chains=results.state,
        steps=steps,
        diagnostics=report,
        importances=measure_importances(ensemble, training, hurried=bool(settings.max_time)),
        fingerprint=evidence.fingerprint,
        weighting=evidence.weighting,
        class_factors=None,
        recall=recall,
        follow_up=training.observed.follow_up,
        n_rows=len(training),
        n_listed=int(np.count_nonzero(listed.weights)),
        far_tails=tuple(FarTail.of(far, evidence.observed) for far in evidence.far if far.real),
        drift=None,
        row_numbers=row_numbers,
        watch=Watch.of(training, list(row_numbers), far_cells=bool(settings.structure.likelihood)),
        correlation=learn_correlation(training, ensemble),
    )
