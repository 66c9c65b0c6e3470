"""The fit before the fit: the unshrunk columns, predicted from the others."""

from dataclasses import replace
from typing import cast

import numpy as np

from sksgld._estimators.assignment import Clusters
from sksgld._model.likelihoods.base import NoiseOptions
from sksgld._model.likelihoods.gaussian import Gaussian
from sksgld._model.terms.levels import Embeddings
from sksgld._predict.imputations import with_imputations
from sksgld._predict.propensity import Others, WithPropensities
from sksgld._sampling.defaults import choose_model, shortened
from sksgld._sampling.run import sample
from sksgld._sampling.settings import Settings
from sksgld._table.inputs import Tier
from sksgld._table.scaling import center_and_scale
from sksgld._table.targets.observations import Observations
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.arrays import chunk_size, fill_by_chunks
from sksgld._utils.tuning import Tuning

_TIME_SHARE = 0.4  # Of max_time.
_STEP_SHARE = 0.5  # More gains nothing. Fewer chains would miss more products of columns.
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
    settings: Settings, training: TrainingRows, clusters: Clusters, seed: int, started: float
) -> TrainingRows:
    """Return the rows with the propensities among their inputs, if there are other columns.

    They come from a network like the model's own, so it sees any confounding that the model can.
    """
    encoder, tuning = training.encoder, settings.tuning
    inputs = encoder.describe()
    hidden = (*encoder.unshrunk, *clusters.treatments)
    taken = np.array([*(i.column not in hidden and i.tier != Tier.SLOPE for i in inputs), True])
    if not taken[:-1].any():
        return training
    drawn = training.complete(None)
    numbers, predicted = np.arange(len(training)), np.array([*(i.unshrunk for i in inputs), False])
    (targets,) = fill_by_chunks(
        len(numbers), chunk_size(len(inputs)), lambda s: [drawn.inputs(numbers[s])[:, predicted]]
    )
    weights = training.observed.weights
    if clusters.treatments:
        weights = weights / np.bincount(clusters.codes, weights)[clusters.codes]
    observed = Observations(targets, _ROW_WEIGHT * weights)
    others = Others.without(encoder, hidden)
    evidence = replace(training.evidence, observed=observed)
    own = replace(drawn, evidence=evidence, encoder=others, targets=targets)
    model = choose_model(settings, others.describe(), len(own), _likelihood(observed, tuning), seed)
    limit = settings.max_time and _TIME_SHARE * settings.max_time
    short = shortened(replace(settings, max_time=limit), model, own, tuning.n_chains, _STEP_SHARE)
    results, _ = sample(short, model, own, seed + 1, started)
    if results.interrupted:  # The model itself has no draws yet.
        raise KeyboardInterrupt
    draws = results.draws
    # A new level's propensity is that of the spares, which no row has held: they are the prior's.
    positions = draws["position"].reshape(-1, model.size)
    for term, matrices in zip(model.terms, model.split(positions), strict=True):
        if isinstance(term, Embeddings):
            term.center_spares(matrices[0][:, 0])
    draws = with_imputations(draws, own, model, [seed])
    found = WithPropensities(*encoder.parts, model=model, draws=draws, taken=taken)
    return replace(training, encoder=found)
