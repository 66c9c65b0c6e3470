"""From checked data to a fitted model."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from sklearn.utils import check_random_state

from sksgld._config.defaults import choose_model
from sksgld._config.settings import Settings
from sksgld._diagnostics.importance import measure_importances
from sksgld._diagnostics.probe import Probe
from sksgld._diagnostics.report import diagnose
from sksgld._driver.loop import ChainResults
from sksgld._driver.plan import Steps
from sksgld._fitting.backends import choose_backend, ensemble_of
from sksgld._fitting.balance import balance_means
from sksgld._fitting.columns import check_unshrunk
from sksgld._fitting.copies import NOTHING_RECALLED, learn_recall
from sksgld._fitting.correlation import learn_correlation
from sksgld._fitting.ends import weigh_ends
from sksgld._fitting.propensity import with_propensity
from sksgld._fitting.sampling import sample
from sksgld._fitting.warm_start import on_same_data
from sksgld._input.bounds import stated_bounds
from sksgld._input.censoring import Censored
from sksgld._input.encoding import TableEncoder
from sksgld._input.holidays import mark_holidays, without_holidays
from sksgld._input.observations import Observations
from sksgld._input.outliers import discount_outliers
from sksgld._input.pilot import Pilot
from sksgld._input.training_rows import TrainingRows
from sksgld._input.weighting import weigh
from sksgld._model.posterior import Model
from sksgld._responses.base import Response
from sksgld._responses.flexible import Flexible
from sksgld._storage.fitted import FittedModel


def _weighs_guesses(response: Response) -> bool:
    """Tell whether outliers and ends are judged. A model that 0.2 saved keeps its own readings."""
    return isinstance(response, Flexible) and response.stated is not None


def _seeks_outliers(
    settings: Settings, observed: Observations, previous: FittedModel | None
) -> bool:
    """Tell whether far values of y are doubted. Censoring hides the tail to judge them by."""
    if settings.structure.likelihood != Flexible.name or isinstance(observed, Censored):
        return False
    return not previous or _weighs_guesses(previous.model.response)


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
    if _seeks_outliers(settings, observed, previous):
        bounds = stated_bounds(settings.structure.bounds, observed.values)
        # With the inputs that a first fit has by now, so that a warm start weighs its rows alike.
        pilot = Pilot(replace(without_holidays(encoder), propensity=None), cells, evidence.rows)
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
        check_unshrunk(encoder, names)
        model = choose_model(settings, encoder.describe(), len(training), response, seed)
    spent = time.perf_counter() - started  # Before the back end is loaded, which does not count.
    settings = replace(settings, backend=choose_backend(settings, model))
    started = time.perf_counter() - spent
    if encoder.unshrunk and not on_same_data(previous, training):
        training = with_propensity(settings, training, seed, started)
    if encoder.unshrunk and not previous:
        inputs = training.encoder.describe()
        model = choose_model(settings, inputs, len(training), model.response, seed)
    sampled = sample(settings, model, training, previous, seed, started)
    return _finish(settings, model, training, sampled, previous, names)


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


def _finish(
    settings: Settings,
    model: Model,
    training: TrainingRows,
    sampled: tuple[ChainResults, Steps],
    previous: FittedModel | None,
    names: list[Any],
) -> FittedModel:
    """Learn all that takes the draws, and judge them."""
    (results, steps), evidence = sampled, training.evidence
    if _weighs_guesses(model.response) and not isinstance(training.observed, Censored):
        model, results = _settle_guesses(settings, model, results, training)
    evaluator = partial(ensemble_of, settings.backend, model)
    ensemble, same = evaluator(results.draws), on_same_data(previous, training)
    report = diagnose(settings, results, steps, training, Probe.of(training, evaluator), names)
    recall = same.recall if same else None
    asked = evidence.weighting == "copies"
    # A saved model may recall under "auto". On other data it goes on to, if they have copies.
    if not recall and (asked or (previous and previous.recall and evidence.n_copies)):
        recall = learn_recall(training, ensemble)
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
        importances=measure_importances(ensemble, training, hurried=bool(settings.max_time)),
        fingerprint=evidence.fingerprint,
        weighting=evidence.weighting,
        class_factors=None,
        recall=recall,
        tells_unknowns_apart=True,
        follow_up=training.observed.follow_up,
        correlation=learn_correlation(training, ensemble),
    )
