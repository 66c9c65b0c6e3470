"""What a fit may carry on from the `previous` one, and what it may not.

On the same rows the chains go on. On others the model is that of a fresh fit, and only the weights
that the chains start from may be the old ones.
"""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from sksgld._estimators.rows import Rows, weighed
from sksgld._model.model import Model
from sksgld._model.terms.module import ModuleNetwork
from sksgld._sampling.settings import Settings
from sksgld._storage.fitted import FittedModel
from sksgld._table.encoding import TableEncoder
from sksgld._table.targets.observations import Observations
from sksgld._utils.arrays import Arrays
from sksgld._utils.warn import holding_warnings

_LEAST_SHARE = 0.25  # Of the last fit's rows. With that many, the errors of f are twice as large.


def check_warm_start(settings: Settings, previous: FittedModel) -> None:
    """Refuse to continue chains under another model."""
    before, now = (
        {item.name: getattr(structure, item.name) for item in fields(structure)}
        for structure in (previous.structure, settings.structure)
    )
    if isinstance(network := previous.model.terms[0], ModuleNetwork) and settings.module:
        # By what the factories build: a factory itself need not equal its own saved copy.
        before["module"] = str(network)
        now["module"] = str(replace(network, factory=settings.module))
    if not previous.chains:  # A lighter copy starts new ones, of any number.
        del now["n_chains"]
    for name, value in now.items():
        if value != before[name]:
            raise ValueError(
                f"warm_start=True continues the last fit's chains, but {name} has changed from "
                f"{before[name]!r} to {value!r}. Set warm_start=False to start anew."
            )


def refuse_few_rows(previous: FittedModel, weights: np.ndarray) -> None:
    """Refuse what look like the new rows alone. Weights may stand for equal rows, listed once."""
    before = previous.n_rows if np.ptp(weights) else previous.n_listed
    if (count := np.count_nonzero(weights)) < _LEAST_SHARE * before:
        raise ValueError(
            f"warm_start=True got {count} row(s), and the last fit had {before}. A fit "
            "learns only from the rows that it is given, so it would forget the others. Pass all "
            "rows, old and new; or set warm_start=False to fit these alone."
        )


def same_rows(
    settings: Settings, previous: FittedModel, table: Any, observed: Observations
) -> Rows | None:
    """Return the rows as the last fit read them, if they are its own and its chains can go on."""
    if not previous.chains:
        return None
    try:
        with holding_warnings():  # Of cells that it does not know.
            cells = previous.encoder.read(table, fitting=True)
    except ValueError:  # A column is of another kind now.
        return None
    rows = weighed(settings, previous.encoder, cells, observed)
    if rows.evidence.fingerprint != previous.fingerprint:
        return None
    rows = rows.without_far_rows(settings)
    return rows if len(rows.evidence.rows) == previous.n_rows else None


def last_positions(
    settings: Settings, previous: FittedModel | None, encoder: TableEncoder, model: Model
) -> Arrays | None:
    """Return where the old chains stand, if those are weights for the same inputs and layers.

    A run of the usual length gains nothing by them, and is slow to unlearn what no longer holds.
    """
    if not settings.n_steps or settings.n_steps >= settings.tuning.min_steps:
        return None
    if not (previous and previous.chains and encoder.describe() == previous.encoder.describe()):
        return None
    suits = model.sampled_shapes == previous.model.sampled_shapes
    return {"position": previous.chains["position"]} if suits else None
