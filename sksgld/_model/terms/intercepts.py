"""Where the levels' intercepts start.

Under a heavy tail an intercept is either near zero or far from it, and steps do not lead from the
one to the other before the rows are taken for wide noise. So a level that stands out from a rough
fit starts there. The prior takes it back if the network can do without.
"""

import numpy as np
import pandas as pd
import sklearn  # Its modules load on first use, and prediction needs none of these.

from sksgld._model.likelihoods.base import Likelihood
from sksgld._table.pilot import with_waves
from sksgld._table.training_rows import TrainingRows

_MAX_CELLS = 2**21
_TYPICAL_SIZES = 6  # Four standard errors, for normal errors.


def _far_levels(errors: pd.Series, places: np.ndarray) -> pd.Series:
    """Return the median error of each level that lies far from the other levels."""
    levels = (errors - errors.median()).groupby(places)
    # Of two middle rows the nearer one counts, so that one far row cannot make a level stand out.
    lower, upper = levels.quantile(0.5, "lower"), levels.quantile(0.5, "higher")
    middle = lower.clip(lower=0) + upper.clip(upper=0)
    # Nor is it further than their mean, as where y has two values and a median jumps between them.
    means = levels.mean() - levels.mean().median()
    middle = middle.clip(means.clip(upper=0), means.clip(lower=0))
    sizes = middle.abs() * np.sqrt(counts := levels.size())
    noise = (errors - errors.groupby(places).transform("median")).abs().mean()
    return middle[(sizes > _TYPICAL_SIZES * max(sizes.median(), noise)) & (counts > 1)]


def standing_out(
    training: TrainingRows, likelihood: Likelihood, looked_up: slice
) -> dict[tuple[int, int], float]:
    """Return those that do not start at zero, by their input (counted from the end) and level."""
    items = training.encoder.describe()
    numbers = training.sample(_MAX_CELLS // len(items) + 1)[0]
    inputs, y = training.inputs(numbers), likelihood.scaled(training.targets[numbers])
    others = np.delete(with_waves(inputs, items), np.arange(len(items) + 1)[looked_up], axis=1)
    errors = pd.DataFrame(
        y - sklearn.linear_model.Ridge().fit(others, y).predict(others).reshape(y.shape)
    )
    found: dict[tuple[int, int], float] = {}
    for number, item in enumerate(items):
        if item.target in range(likelihood.n_targets):
            places = inputs[:, number].astype(np.intp)
            values = _far_levels(errors[item.target], places)
            errors[item.target] -= values.reindex(places, fill_value=0).to_numpy()
            found |= {(number - len(items), level): value for level, value in values.items()}
    return found
