"""From checked data to a fitted state.

The state is a dictionary of NumPy arrays and built-in types (and the user's `module`, if any).
It is what gets saved, so its layout is a file format: see `FORMAT`.
"""

import time
import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from sksgld._convergence import assess, find_problems
from sksgld._driver.loop import Arrays, Course, Run
from sksgld._estimators.chains import Job, count_groups, run_chains
from sksgld._estimators.settings import (
    Settings,
    check_memory,
    choose_batch_size,
    choose_chains,
    choose_layers,
    choose_plan,
)
from sksgld._estimators.training import EnoughDraws, Table
from sksgld._estimators.warm_start import continued, describe_structure
from sksgld._input.features import describe_inputs
from sksgld._model.spec import Spec, build_model, describe_model
from sksgld.samplers._base import describe_sampler
from sksgld.samplers._schedules import as_schedule

State = dict[str, Any]

#: Raise this with any change of layout or meaning, and migrate older states in `upgrade`.
FORMAT = 1

_SAMPLING_SHARE = 0.95  # Of max_time; the rest is for the diagnostics.


def upgrade(state: State) -> State:
    """Return a saved state in the current format."""
    if state["format"] > FORMAT:
        raise ValueError(
            f"This model was saved in format {state['format']}, and this version of sksgld reads "
            f"formats up to {FORMAT}. Upgrade sksgld to load it."
        )
    return state


def _approximations(job: Job, run: Run) -> tuple[str, ...]:
    found = list(job.settings.sampler._approximations)
    if job.batch_size < job.data.n_rows:
        found.append(f"minibatches of {job.batch_size} of {job.data.n_rows} rows")
    if len(np.unique(run.draws.get("noise_bound", 0))) > 1:
        found.append("chains pool different noise models")
    return tuple(found)


def _report(job: Job, run: Run, traces: Arrays) -> dict[str, Any]:
    """Return the fields of `Diagnostics`, but for the problems."""
    n_chains = len(run.draws["position"])
    groups = run.state.get("noise_bound", np.zeros(n_chains)).reshape(n_chains, -1)[:, 0]
    tuned = run.state["step_size"][:, 0, 0].astype(np.float64)
    return assess(traces, groups) | {
        "acceptance_rate": run.rates.get("acceptance_rate"),
        "swap_rate": run.rates.get("swap_rate"),
        "temperatures": 1 / run.state["power"][..., 0] if "power" in run.state else None,
        "step_size": np.full(n_chains, job.settings.step_size or tuned),
        "divergences": run.divergences,
        "n_dropped_chains": int((~run.kept).sum()),
        "approximations": _approximations(job, run),
    }


def sample_posterior(
    estimator: Any,
    settings: Settings,
    table: Table,
    likelihood: Spec,
    previous: State | None,
    *,
    same_data: bool,
    started: float,
) -> State:
    """Sample, continuing the chains of `previous` if given, and return that part of the state.

    On the `same_data` there is no second burn-in, and the new draws join the old.
    """
    e, sampler, n_rows = estimator, settings.sampler, len(table.rows)
    seed = int(check_random_state(e.random_state).randint(2**31 - 1))
    if previous is None:
        kinds = describe_inputs(table.features)[0]
        layers = choose_layers(e, sampler, *table.targets.shape)
        scale = e.prior_scale if isinstance(e.prior_scale, str) else float(e.prior_scale)
        model = describe_model(likelihood, kinds, layers, e.activation, scale, e.module, seed)
        n_chains, n_kept = choose_chains(e), 0
    else:
        model = previous["model"]
        n_chains, n_kept = previous["draws"]["position"].shape[:2]
    network, batch_size = build_model(model).network, choose_batch_size(e, sampler, n_rows)
    plan = choose_plan(e, settings, network, n_rows, n_chains, burn=not same_data)
    check_memory(settings, network, plan.n_draws + n_kept * same_data, n_chains, batch_size)
    data, probe = table.training_data(settings.dtype), table.probe(model)
    n_groups = count_groups(e.n_jobs, n_chains)
    course = Course(
        plan,
        as_schedule(e.schedule),
        first_step=previous["run"]["n_steps"] if previous and not plan.burn_in else 0,
        max_time=e.max_time and _SAMPLING_SHARE * e.max_time - (time.perf_counter() - started),
        enough=e.target_ess and EnoughDraws(probe, e.target_ess / n_groups),
        verbose=bool(e.verbose),
    )
    job = Job(settings, model, data, batch_size, course, seed, previous and previous["chains"])
    run = run_chains(job, n_chains, n_groups)
    if previous and same_data:
        run = continued(previous, run)
    report = _report(job, run, probe.traces(run.draws))
    problems = find_problems(report, run.plan.n_steps, table.weights.sum(), e.target_ess)
    if run.interrupted:
        problems.insert(
            0, f"The fit was interrupted; the draws of {run.plan.n_steps} steps are kept."
        )
    return {
        "format": FORMAT,
        "structure": describe_structure(e, settings),
        "model": model,
        "draws": run.draws,
        "chains": run.state,
        "diagnostics": report | {"problems": tuple(problems)},
        "run": {
            "sampler": describe_sampler(sampler),
            "n_steps": run.plan.n_steps,
            "burn_in": run.plan.burn_in,
            "thin": run.plan.thin,
            "batch_size": batch_size,
            "device": str(settings.device),
        },
    }


def warn_of_problems(state: State) -> None:
    """Raise the `ConvergenceWarning`, pointing at the caller of `fit`."""
    if problems := state["diagnostics"]["problems"]:
        message = " ".join([*problems, "See diagnostics_ for the figures."])
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
