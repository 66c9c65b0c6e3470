"""Which inputs show a link with y by themselves. It sets where chains start, not the posterior."""

import numpy as np
from scipy import stats

from sksgld._config.tuning import Tuning
from sksgld._input.training_rows import TrainingRows

_MAX_ROWS, _MAX_CELLS = 2000, 2**21


def _unit(columns: np.ndarray) -> np.ndarray:
    centred = columns - columns.mean(0)
    return centred / np.linalg.norm(centred, axis=0).clip(1e-9)


def screen(training: TrainingRows, n_targets: int, tuning: Tuning) -> np.ndarray:
    """Return for each input a number from 0, for no more than chance, to 1 for a clear link.

    The ranks of each target are correlated with those of the input, and with their distance from
    the middle, which shows a hump.
    """
    inputs, n_rows = training.encoder.describe(), len(training)
    count = min(n_rows, _MAX_ROWS, max(1, _MAX_CELLS // len(inputs)))
    numbers = np.linspace(0, n_rows - 1, count).astype(np.intp)
    x = _unit(stats.rankdata(training.inputs(numbers)[:, :-1], axis=0))
    y = _unit(stats.rankdata(training.targets[numbers, :n_targets], axis=0))
    largest = np.maximum(*(np.abs(shape.T @ y).max(1) for shape in (x, _unit(np.abs(x)))))
    chance = np.sqrt(2 * np.log(2 * len(inputs) * n_targets))
    links = ((largest * np.sqrt(count) - chance) / tuning.clear_link).clip(0, 1)
    return np.where([item.n_levels for item in inputs], 1, links)  # A level's place has no rank.
