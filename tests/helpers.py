"""Cheap estimators, and posteriors whose answer is known."""

import os
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, partialmethod

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.base import is_classifier

from sksgld import SGLDClassifier, SGLDRegressor
from sksgld._model.batches import Batches, TrainingData
from sksgld._model.likelihoods import NUMERIC_LIKELIHOODS
from sksgld._model.likelihoods.base import Batch, NoiseOptions
from sksgld._model.model import Model
from sksgld._model.posterior import Posterior
from sksgld._model.terms.base import Request
from sksgld._model.terms.levels import Embeddings
from sksgld._table.inputs import PLAIN, Input, InputGroup, Tier
from sksgld._table.targets.censoring import Censored
from sksgld._table.targets.observations import Observations
from sksgld._utils.random import RandomSource
from sksgld._utils.threads import Team
from sksgld._utils.tuning import Tuning
from sksgld.samplers import Langevin
from sksgld.samplers._base import Phase, Stepper, sampler_classes

SAMPLERS = sorted(sampler_classes())
ESTIMATORS = [SGLDRegressor, SGLDClassifier]
TUNING = Tuning()
# After a burn-in of 100 steps, SGLD drops a chain in one flexible fit of forty, and says so.
KEEPS_ITS_CHAINS = {"likelihood": "gaussian"}
#: For tests whose runs are too short to be judged. In any other, the warning is an error.
short_runs = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
#: For tests that make a whole column blank or new on purpose.
whole_columns = pytest.mark.filterwarnings("ignore:X may be broken")


def with_workers(test):
    """Keep a test with those that need joblib's processes, which take seconds to start."""
    return pytest.mark.thorough(pytest.mark.xdist_group("workers")(test))


NOISE, PRIOR_SCALE = 0.5, 2.0


def shifted(seed):
    """Move a seed by `--seed-shift`, which reaches other processes through the environment."""
    return seed + 10_000 * int(os.environ.get("SKSGLD_TEST_SEED_SHIFT", 0))


def quick(kind=SGLDRegressor, **settings):
    defaults = {"hidden_layer_sizes": (8,), "n_steps": 200, "n_chains": 2, "thin": 5}
    return kind(**defaults | {"random_state": shifted(0)} | settings)


def target_for(kind, y):
    return (y > np.median(y)).astype(int) if kind is SGLDClassifier else y


def all_predictions(model, X, *, joint=True):
    """Every prediction method's result, side by side, one row for each of X's.

    Those that are `joint` over rows tell unknown cells apart.
    """
    uq, draws = model.predict_uq(X), np.moveaxis(model.predict_draws(X), 2, 0)
    parts = [uq.mean, uq.epistemic_var, uq.total_var, *[draws] * joint]
    if is_classifier(model):
        parts += [model.predict_proba(X), model.predict_log_proba(X), uq.entropy]
        parts += [np.searchsorted(model.classes_, model.predict(X))]
    else:
        parts += [*model.predict(X, return_std=True), model.predict_interval(X)]
        parts += [
            model.predict_dist(X).mean(),
            *[model.sample_y(X, 2, include_noise=False)] * joint,
        ]
    result = np.hstack([part.reshape(len(part), -1) for part in parts])
    assert np.isfinite(result).all()
    return result


def linear_problem(n_rows, seed=0):
    """Return correlated X, y, test rows, and the exact posterior mean and std of f there."""
    rng = np.random.default_rng(shifted(seed))
    mixing = np.array([[1.0, 0.6, 0.0], [0.0, 0.8, 0.3], [0.0, 0.0, 0.5]])
    X, X_test = rng.normal(size=(n_rows, 3)) @ mixing, rng.normal(size=(8, 3)) @ mixing
    y = X @ [1.0, -2.0, 0.5] + 0.7 + NOISE * rng.normal(size=n_rows)
    design, test = (np.column_stack([a, np.ones(len(a))]) for a in (X, X_test))
    covariance = np.linalg.inv(design.T @ design / NOISE**2 + np.eye(4) / PRIOR_SCALE**2)
    mean = test @ covariance @ design.T @ y / NOISE**2
    return X, y, X_test, mean, np.sqrt(np.diag(test @ covariance @ test.T))


def assert_recovers(mean, variance, exact_mean, exact_std):
    assert_allclose((mean - exact_mean) / exact_std, 0, atol=0.25)
    assert_allclose(np.sqrt(variance) / exact_std, 1, atol=0.15)


def assert_fit_recovers_linear_regression(n_rows, **settings):
    X, y, X_test, *exact = linear_problem(n_rows)
    model = SGLDRegressor((), prior_scale=PRIOR_SCALE, noise=NOISE, standardize=False)
    model.set_params(
        **{"n_steps": 3000, "n_chains": 16, "thin": 5, "random_state": shifted(0)} | settings
    )
    uq = model.fit(X, y).predict_uq(X_test)
    assert_recovers(uq.mean, uq.epistemic_var, *exact)


def rng_for(seed=0):
    return RandomSource(shifted(seed), torch.device("cpu"))


def location_scale(family, variance, bounds, prior=None):
    """A likelihood for targets that need no scaling."""
    return NUMERIC_LIKELIHOODS[family](
        center=np.zeros(len(variance)),
        scale=np.ones(len(variance)),
        standardized=True,
        noise="constant",
        variance=variance,
        prior=prior or (1.0, variance),
        bounds=bounds,
        damping=0.2,
        output_gain=8,
    )


def observed(values, exposure=None):
    if isinstance(values, Observations):
        return values
    return Observations(values, np.ones(len(values)), exposure)


def censor(values):
    """Leave a quarter of the (row, 1) values exact, and put the others in ranges of every kind."""
    y, kind = values[:, 0], np.arange(len(values)) % 4
    width = np.geomspace(1e-3, 3, len(y))[::-1]
    lower = np.choose(kind, [y, y, -np.inf, np.floor(y) if (y % 1 == 0).all() else y - width])
    upper = np.choose(kind, [y, np.inf, y, y + (1 if (y % 1 == 0).all() else width)])
    return Censored.of(np.c_[lower, upper], np.ones(len(y)), np.full(2, np.nan))


def learned(likelihood, values, pilot=None):
    """The likelihood that a default fit sets up for a (row, target) y."""
    options = NoiseOptions(
        "auto", None, standardize=True, expressive=True, tuning=TUNING, pilot=pilot
    )
    return NUMERIC_LIKELIHOODS[likelihood].learn(observed(values), options)


def model_of(likelihood, inputs, hidden, activation, *, scale=None, gained=False, module=None):
    shape = {"hidden": hidden, "activation": activation, "module": module}
    prior = {"prior_scale": scale or "auto", "gained": gained}
    return Model.of(
        Request(
            inputs=inputs, likelihood=likelihood, **shape, **prior, tuning=TUNING, seed=shifted(0)
        )
    )


def make_model(likelihood, hidden, activation, n_inputs=3, **settings):
    groups = PLAIN, PLAIN, InputGroup("derived", 0.1, 1.0)
    inputs = [Input(Tier.PLAIN, j, groups[j % 3]) for j in range(n_inputs)]
    return model_of(likelihood, inputs, hidden, activation, **settings)


def gain_model(likelihood, hidden, activation):
    """Its inputs are a number, that number's second harmonic, and a category."""
    inputs = [
        Input(Tier.PLAIN, 0, PLAIN),
        Input(
            Tier.DERIVED, 0, InputGroup("harmonic 2", 0.1 / TUNING.derived_variance, 0.0), order=2
        ),
        Input(Tier.PLAIN, 1, InputGroup("column 1", 2.0, 1.0)),
    ]
    return model_of(likelihood, inputs, hidden, activation, gained=True)


def with_levels(model, *columns):
    """Let the last inputs look up levels. A column is its number of inputs, and of levels."""
    return replace(model, terms=(*model.terms, Embeddings(columns=columns)))


def make_posterior(model, X, targets, position, weights=None, batch_size=None, rng=None):
    weights = np.ones(len(X)) if weights is None else weights
    table = np.column_stack([X, np.ones(len(X)), targets, weights])
    data = TrainingData(table, len(X), X.shape[1] + 1)
    chains = torch.arange(len(position))
    return Posterior(model, data, batch_size or len(X), position, chains, rng or rng_for(), TUNING)


def alternate(target, position, rng, step_size, rounds, noise):
    """Geweke's chain: draw y around the outputs, then move the position, and so on."""
    stepper = Langevin._stepper(Langevin(), target, position, rng, step_size)
    inputs, _, weights, _ = target._batches.current
    for _ in range(rounds):
        outputs = target._forward(position).clone()
        y = outputs + noise * rng.normal_(outputs.clone())
        target._batches.current = Batch(inputs, y, weights)
        stepper.reload()
        for _ in range(4):
            stepper.advance([Phase(1, 2.0)])


def sabotage(monkeypatch, at_step, value, chains=3, group_size=None):
    """Multiply some chains' positions by `value`, just before a step."""
    from sksgld._sampling.fused.samplers import _Fused

    def broken(self, phases, advance):
        if at_step in [p.step for p in phases] and group_size in (None, len(self.position)):
            self.position[chains] *= value
        return advance(self, phases)

    for stepper in (Stepper, _Fused):
        monkeypatch.setattr(stepper, "advance", partialmethod(broken, advance=stepper.advance))


@contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def largest_z(values, expected):
    """Return the largest z-score of the column means of independent rows."""
    values = np.asarray(values)
    return np.abs((values.mean(0) - expected) / values.std(0) * np.sqrt(len(values))).max()


class Projected(torch.nn.Module):
    """A module with a random buffer. Saved models name it, so it must stay here."""

    def __init__(self, n_inputs, n_outputs):
        super().__init__()
        self.register_buffer("projection", torch.randn(n_inputs, 3))
        self.head = torch.nn.Linear(3, n_outputs)

    def forward(self, x):
        return self.head((x @ self.projection).tanh())


def default(**settings):
    return SGLDRegressor(**{"n_steps": 1000, "random_state": shifted(0)} | settings)


def covered(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


def normals(*shape, stream=0):
    return np.random.default_rng(shifted(stream)).normal(size=shape)


def assumed(model):
    return "; ".join(model.diagnostics_.assumptions)


def assert_close(found, expected, tolerance=1e-4):
    expected = np.asarray(expected)
    assert_allclose(found, expected, rtol=tolerance, atol=tolerance * np.abs(expected).max() / 10)


def advance(stepper, n_steps):
    """Step with all adaptation at rest."""
    for _ in range(n_steps):
        stepper.prepare(Phase(10**6 + 2, 1))
        if hasattr(stepper, "_metric"):
            stepper._metric._rate.zero_()
        stepper.step()


Z_LIMIT = 5


EVERY_ROW = replace(TUNING, friction_share=np.inf)


def posteriors(model, table, position, batch_size=None, dtype=torch.float64, tuning=EVERY_ROW):
    """The fused posterior, and its twin. They draw the same batches."""
    from sksgld._sampling.fused import FusedPosterior

    common = model, TrainingData(table, len(table), model.n_inputs + 1), batch_size or len(table)
    fused = FusedPosterior(*common, position, torch.arange(3), rng_for(), tuning, team=Team())
    fused._batches._draw_rows = partial(Batches._draw_rows, fused._batches)
    fused._batches._row_rng = rng_for().sibling()
    return fused, Posterior(*common, position.to(dtype), torch.arange(3), rng_for(), tuning)
