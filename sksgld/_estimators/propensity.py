"""The fit before the fit: the unshrunk columns, predicted from the others."""

import math
from dataclasses import replace
from typing import cast

import numpy as np

from sksgld._model.likelihoods.base import NoiseOptions
from sksgld._model.likelihoods.gaussian import Gaussian
from sksgld._predict.propensity import WithPropensities
from sksgld._sampling.defaults import choose_model
from sksgld._sampling.run import sample
from sksgld._sampling.settings import Settings
from sksgld._table.scaling import center_and_scale
from sksgld._table.targets.observations import Observations
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.arrays import chunk_size, fill_by_chunks
from sksgld._utils.tuning import Tuning

_TIME_SHARE = 0.4  # Of max_time.
_DRAWS = 32  # About so many are averaged. Every prediction evaluates them too.
# What a row counts for. At 1 the network follows the treatments of the training rows a little,
# which overcorrects by up to half of the bias that it removes.
_ROW_WEIGHT = 0.7
_NOISE_SHARE = 0.15  # Of a yes-or-no treatment's variance, which is added to the noise around it.


def _likelihood(observed: Observations, tuning: Tuning) -> Gaussian:
    """The inputs are scaled already. Yes or no is easy to memorise, so its noise has a floor."""
    options = NoiseOptions("constant", None, standardize=False, expressive=False, tuning=tuning)
    likelihood = Gaussian.learn(observed, options)
    shape, rates = cast(tuple[float, list[float]], likelihood.prior)
    binary = [len(np.unique(column)) <= 3 for column in observed.values.T]  # One may be a blank.
    variances = center_and_scale(observed.values, observed.weights)[1] ** 2
    floors = _NOISE_SHARE * variances * binary
    return replace(
        likelihood, prior=(shape, (rates + floors * observed.weights.sum() / 2).tolist())
    )


def with_propensity(
    settings: Settings, training: TrainingRows, seed: int, started: float
) -> TrainingRows:
    """Return the rows with the propensities among their inputs, if there are other columns.

    They come from a network like the model's own, so it sees any confounding that the model can.
    """
    encoder, tuning = training.encoder, settings.tuning
    inputs = encoder.describe()
    taken = np.array([*(item.column not in encoder.unshrunk for item in inputs), True])
    if not taken[:-1].any():
        return training
    numbers, predicted = np.arange(len(training)), np.array([*(i.unshrunk for i in inputs), False])
    (targets,) = fill_by_chunks(
        len(numbers), chunk_size(len(inputs)), lambda s: [training.inputs(numbers[s])[:, predicted]]
    )
    observed = Observations(targets, _ROW_WEIGHT * training.observed.weights)
    others = replace(encoder, ignored=encoder.ignored + encoder.unshrunk, unshrunk=())
    own = TrainingRows(
        training.cells, replace(training.evidence, observed=observed), others, targets
    )
    model = choose_model(settings, others.describe(), len(own), _likelihood(observed, tuning), seed)
    limit = settings.max_time and _TIME_SHARE * settings.max_time
    results, _ = sample(
        replace(settings, max_time=limit, target_ess=None), model, own, seed + 1, started
    )
    if results.interrupted:  # The model itself has no draws yet.
        raise KeyboardInterrupt
    every = max(1, math.prod(results.draws["position"].shape[:2]) // _DRAWS)
    draws = {name: array[:, ::-every].copy() for name, array in results.draws.items()}
    parts = encoder.encoders, encoder.ignored, encoder.exposure, encoder.unshrunk, encoder.time
    return replace(
        training, encoder=WithPropensities(*parts, model=model, draws=draws, taken=taken)
    )
