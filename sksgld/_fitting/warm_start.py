"""What a fit may carry on from the `previous` one, and what it may not."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from sksgld._arrays import Arrays
from sksgld._config.settings import Settings
from sksgld._driver.loop import ChainResults
from sksgld._driver.plan import Steps
from sksgld._input.training_rows import TrainingRows
from sksgld._model.module import ModuleNetwork
from sksgld._storage.fitted import FittedModel
from sksgld._warn import warn


def check_warm_start(settings: Settings, previous: FittedModel) -> None:
    """Refuse to continue chains under another model."""
    before, now = (
        {item.name: getattr(structure, item.name) for item in fields(structure)}
        for structure in (previous.structure, settings.structure)
    )
    if isinstance(network := previous.model.network, ModuleNetwork) and settings.module:
        # By what the factories build: a factory itself need not equal its own saved copy.
        before["module"], now["module"] = (
            str(network),
            str(replace(network, factory=settings.module)),
        )
    if not previous.chains:  # A lighter copy starts new ones, of any number.
        del now["n_chains"]
    for name, value in now.items():
        if value != before[name]:
            raise ValueError(
                f"warm_start=True continues the last fit's chains, but {name} has changed from "
                f"{before[name]!r} to {value!r}. Set warm_start=False to start anew."
            )


def warn_of_unused_columns(
    previous: FittedModel, cells: Any, rows: np.ndarray, names: np.ndarray
) -> None:
    """Name the columns that the network has no input for, although they now vary."""
    if len(unused := previous.encoder.unused_columns(cells, rows)):
        warn(
            f"warm_start=True ignores the columns {names[unused][:10].tolist()}, which did not "
            "vary in the first fit. Set warm_start=False to use them.",
        )


def on_same_data(previous: FittedModel | None, training: TrainingRows) -> FittedModel | None:
    """Return the last fit, if its chains go on with the rows that it had."""
    same = previous and previous.chains and previous.fingerprint == training.evidence.fingerprint
    return previous if same else None


def continued(previous: FittedModel, results: ChainResults, steps: Steps) -> tuple[Arrays, Steps]:
    """Put the draws and steps of the last fit before those of its continuation."""
    draws = {
        name: np.concatenate([previous.draws[name][results.kept], array], axis=1)
        for name, array in results.draws.items()
    }
    done = previous.steps
    return draws, replace(
        steps,
        n_steps=done.n_steps + steps.n_steps,
        burn_in=done.burn_in,
        even_since=done.even_since if steps.thin == done.thin else done.n_steps,
    )
