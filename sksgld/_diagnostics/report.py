"""The diagnostics of a run."""

from dataclasses import replace
from typing import Any

import numpy as np

from sksgld._diagnostics.adequacy import check_adequacy
from sksgld._diagnostics.assumptions import list_assumptions, list_readings
from sksgld._diagnostics.convergence import (
    center_by_group,
    disagreement,
    effective_size,
    find_problems,
    r_hat,
    too_short,
)
from sksgld._diagnostics.far_rows import describe_far_rows
from sksgld._diagnostics.probe import Probe
from sksgld._diagnostics.scatter import check_scatter
from sksgld._sampling.loop import ChainResults
from sksgld._sampling.plan import Steps
from sksgld._sampling.settings import Settings
from sksgld._table.targets.observations import Observations
from sksgld._table.training_rows import TrainingRows
from sksgld.diagnostics import Diagnostics

_CHECKED_ROWS, _HURRIED_ROWS = 4000, 1000


def _approximations(
    settings: Settings, batch_size: int, n_rows: int, groups: np.ndarray
) -> tuple[str, ...]:
    found = list(settings.sampler._approximations)
    if batch_size < n_rows:
        found.append(f"minibatches of {batch_size} of {n_rows} rows")
    if len(np.unique(groups)) > 1:
        found.append("chains pool different noise models")
    return tuple(found)


def diagnose(
    settings: Settings,
    results: ChainResults,
    steps: Steps,
    training: TrainingRows,
    listed: Observations,
    probe: Probe,
    names: list[Any],
) -> Diagnostics:
    """Judge the draws of a run, which came from `steps`. `listed` is the y of all rows."""
    ensemble, traces = probe.ensemble_of(results.draws), probe.traces(results.draws)
    groups = ensemble.model.likelihood.chain_groups(results.draws)
    # An autocorrelation means nothing where the spacing of the draws changes.
    even = np.s_[:, -max(1, (steps.n_steps - steps.even_since) // steps.thin) :]
    log_likelihood = center_by_group(traces.log_likelihood[even], groups)
    tuned = results.state["step_size"][:, 0, 0].astype(np.float64)
    n_checked = _HURRIED_ROWS if settings.max_time else _CHECKED_ROWS
    adequacy = check_adequacy(ensemble, training, n_checked)
    # A range fixes a mean less than a value does, and by how much is not known.
    exact = training.observed.exact.all()
    scatter = check_scatter(ensemble, training, n_checked) if exact else None
    likelihood = ensemble.model.likelihood
    assumed, guesses = describe_far_rows(training, listed, takes_bounds=likelihood.takes_bounds)
    report = Diagnostics(
        problems=(),
        prediction_ess=effective_size(traces.predictions[even]),
        prediction_rhat=r_hat(traces.predictions[even]),
        log_likelihood_ess=float(effective_size(log_likelihood)),
        log_likelihood_rhat=float(r_hat(log_likelihood)),
        disagreement=disagreement(traces.predictions, traces.noise_variance),
        acceptance_rate=results.rates.get("acceptance_rate"),
        swap_rate=results.rates.get("swap_rate"),
        temperatures=1 / results.state["power"][..., 0] if "power" in results.state else None,
        step_size=np.full(len(tuned), settings.step_size or tuned),
        divergences=results.divergences,
        n_dropped_chains=int((~results.kept).sum()),
        cuda_graphs=results.replayed if settings.device.type == "cuda" else None,
        approximations=_approximations(settings, steps.batch_size, len(training), groups),
        assumptions=(*list_assumptions(likelihood, training, names), *assumed),
        _columns=list_readings(training.encoder, names),
        fit_check=adequacy.figures | ({"average_scatter": scatter.ratio} if scatter else {}),
        traces={"log_likelihood": traces.log_likelihood, "predictions": traces.predictions},
    )
    problems = find_problems(report, steps.n_steps, probe.weights.sum(), settings.target_ess)
    if not too_short(steps.n_steps, traces.log_likelihood.shape[1]):
        # First, because a model that does not suit the data often samples badly as well. Any other
        # fault of the chains would explain the scatter.
        problems = [*adequacy.problems, *(problems or (scatter.problems if scatter else []))]
    if results.interrupted:
        problems.insert(0, f"The fit was interrupted; the draws of {steps.n_steps} steps are kept.")
    return replace(report, problems=(*guesses, *problems))
