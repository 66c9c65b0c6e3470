"""What a fit may carry on from the `previous` fitted state, and what it may not."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from sksgld._driver.loop import Run
from sksgld._estimators.settings import Settings
from sksgld._input.columns import source_columns
from sksgld._input.features import unused_columns
from sksgld._model.spec import build_model
from sksgld.samplers._base import describe_sampler

# These define the posterior or the chains, so a warm start cannot change them.
_STRUCTURE = (
    *("hidden_layer_sizes", "activation", "prior_scale", "standardize", "module", "sampler"),
    *("n_chains", "noise", "noise_prior", "likelihood"),
)


def describe_structure(estimator: Any, settings: Settings) -> dict[str, Any]:
    """Return the arguments that must stay as they are, in built-in types."""
    values = {name: getattr(estimator, name, None) for name in _STRUCTURE}
    values["sampler"] = describe_sampler(settings.sampler)
    values["module"] = values["module"] is not None
    return {name: np.asarray(value).tolist() for name, value in values.items()}


def check_warm_start(estimator: Any, settings: Settings, previous: dict[str, Any]) -> None:
    """Refuse to continue chains under another model."""
    before, now = dict(previous["structure"]), describe_structure(estimator, settings)
    if before["module"] and now["module"]:
        # By what the factories build: a factory itself need not equal its own saved copy.
        before["module"] = str(build_model(previous["model"]).network)
        now["module"] = str(build_model(previous["model"] | {"module": estimator.module}).network)
    for name, value in now.items():
        if value != before[name]:
            raise ValueError(
                f"warm_start=True continues the last fit's chains, but {name} has changed from "
                f"{before[name]!r} to {value!r}. Set warm_start=False to start anew."
            )


def warn_of_unused_columns(
    estimator: Any, previous: dict[str, Any], X: Any, rows: np.ndarray
) -> None:
    """Name the columns that the network has no input for, although they now vary."""
    unused = source_columns(previous["levels"])[unused_columns(previous["features"], X, rows)]
    if len(unused):
        names = getattr(estimator, "feature_names_in_", np.arange(estimator.n_features_in_))
        warnings.warn(
            f"warm_start=True ignores the columns {names[np.unique(unused)][:10].tolist()}, which "
            "did not vary in the first fit. Set warm_start=False to use them.",
            stacklevel=4,
        )


def continued(previous: dict[str, Any], run: Run) -> Run:
    """Put the draws and steps of the last fit before those of its continuation."""
    draws = {
        name: np.concatenate([previous["draws"][name][run.kept], array], axis=1)
        for name, array in run.draws.items()
    }
    steps = previous["run"]
    plan = replace(run.plan, n_steps=steps["n_steps"] + run.plan.n_steps, burn_in=steps["burn_in"])
    return replace(run, draws=draws, plan=plan)
