"""A new term, likelihood or kind of column is a class and a line, as docs/contributing.md says."""

import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from helpers import all_predictions, normals, quick, shifted, short_runs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

from sksgld._model.likelihoods import NUMERIC_LIKELIHOODS
from sksgld._model.likelihoods.base import NumericLikelihood
from sksgld._model.likelihoods.components import Components
from sksgld._model.priors import SHARED, Precisions
from sksgld._model.terms import TERMS
from sksgld._model.terms.base import Term
from sksgld._table import encoding
from sksgld._table.columns.base import ColumnEncoder
from sksgld._utils.late import libraries_of

pytestmark = short_runs


@dataclass(frozen=True, kw_only=True)
class Gumbels(Components):
    loc: np.ndarray

    def moments(self):
        return self.loc + np.euler_gamma, np.full_like(self.loc, np.pi**2 / 6)

    def logpdf(self, y):
        return self.loc - y - libraries_of(y)[0].exp(self.loc - y)

    def cdf(self, y):
        return np.exp(-np.exp(self.loc - y))

    def sf(self, y):
        return -np.expm1(-np.exp(self.loc - y))

    def bracket(self, level):
        ends = self.loc + stats.gumbel_r.ppf(level)
        return ends.min(1), ends.mean(1), ends.max(1)

    def sample(self, draws, uniforms):
        return self.loc[:, draws] + stats.gumbel_r.ppf(uniforms)


class UnitGumbel(NumericLikelihood):
    name, n_outputs = "gumbel", 1

    @classmethod
    def learn(cls, observed, options):
        return cls(center=np.zeros(1), scale=np.ones(1), standardized=False, noise=1, output_gain=8)

    def components(self, outputs, hyper):
        return [Gumbels(loc=outputs[:, 0].T)]

    def log_density(self, outputs, targets, hyper):
        return Gumbels(loc=outputs).logpdf(targets).sum(1)


def test_a_skewed_likelihood(data, monkeypatch):
    monkeypatch.setitem(NUMERIC_LIKELIHOODS, "gumbel", UnitGumbel)
    X, y = data[0], data[0][:, 0] + np.random.default_rng(shifted(1)).gumbel(size=80)
    model = quick(likelihood="gumbel", n_steps=400, thin=10).fit(X, y)
    assert np.corrcoef(model.predict(X), X[:, 0])[0, 1] > 0.8
    with pytest.raises(ValueError, match="no kernel for likelihood='gumbel'"):
        quick(likelihood="gumbel", backend="fused").fit(X, y)
    dist = model.predict_dist(X[:1])
    draws = stats.gumbel_r(model.predict_draws(X[:1]).ravel() - np.euler_gamma)
    for level in (1e-9, 0.3, 0.9):
        assert_allclose(draws.cdf(dist.ppf(level)).mean(), level)
    assert_allclose(draws.sf(dist.ppf(1 - 2**-40)).mean(), 2**-40)
    below = integrate.quad(lambda t: draws.cdf(t).mean() ** 2, -30, 1)[0]
    above = integrate.quad(lambda t: draws.sf(t).mean() ** 2, 1, 50)[0]
    assert_allclose(dist.crps(1.0), below + above, rtol=1e-6)
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(all_predictions(loaded, X), all_predictions(model, X))


@dataclass(frozen=True, eq=False, kw_only=True)
class Sine(Term):
    """a sin(9 x) + b cos(9 x) of the first input, under a learned prior scale."""

    name, shapes = "a sine", ((1, 2),)

    frequency: float

    @classmethod
    def of(cls, request):
        return cls(frequency=9.0)

    def precisions(self):
        return [Precisions("sine_precision", 0, slice(None), SHARED, shape=1, variance=1.0)]

    def evaluate(self, weights, read):
        (xp, _), angles = libraries_of(read), self.frequency * read[..., :1, :]
        return weights[0] @ xp.concatenate([xp.sin(angles), xp.cos(angles)], -2)


@pytest.mark.parametrize("layers", [(), (4,)])
@pytest.mark.parametrize("sampler", ["sghmc", "langevin"])
def test_a_term(layers, sampler, monkeypatch):
    """Beside it are a linear model, or else a network and embeddings."""
    monkeypatch.setattr("sksgld._model.model.TERMS", [*TERMS, Sine])
    x, (other, noise) = np.linspace(0, 1, 120), normals(2, 120)
    X = pd.DataFrame({"x": (x - x.mean()) / x.std(), "other": other})
    truth = 2 * np.sin(9 * X["x"]) + other
    X = X.assign(shop=[f"shop {i % 20}" for i in range(120)]) if layers else X
    settings = {"hidden_layer_sizes": layers, "sampler": sampler, "likelihood": "gaussian"}
    model = quick(**settings, n_steps=1000).fit(X, truth + 0.3 * noise)
    assert np.sqrt(np.mean((model.predict(X) - truth) ** 2)) < 0.25  # Without it, over 1.
    assert model._state.draws["sine_precision"].std() > 0
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(all_predictions(loaded, X), all_predictions(model, X))
    with pytest.raises(ValueError, match="no kernel for a sine"):
        model.set_params(backend="fused").predict(X)


class Bearings(ColumnEncoder):
    """Text such as "90°", as a point on a circle."""

    @classmethod
    def claim(cls, columns):
        found = [n for n, column in columns.items() if str(column.values[0]).endswith("°")]
        return [cls(columns=np.array([number])) for number in found]

    def read(self, columns, *, fitting):
        return [np.radians([float(text[:-1]) for text in columns[0].values])]

    def describe(self):
        return 2 * super().describe()

    def inputs(self, cells):
        return np.hstack([np.cos(cells), np.sin(cells)])


def test_a_kind_of_column(data, monkeypatch):
    monkeypatch.setattr(encoding, "KINDS", [Bearings, *encoding.KINDS])
    degrees = np.arange(80) * 4
    X = pd.DataFrame({"x": data[0][:, 0], "wind": [f"{d}°" for d in degrees], "k": ["a", "b"] * 40})
    model = quick(n_steps=600).fit(X, np.cos(np.radians(degrees)) + data[0][:, 1] / 10)
    assert model.feature_importances_.argmax() == 1
    loaded = pickle.loads(pickle.dumps(model))
    assert_allclose(loaded.predict(X[:2].assign(wind=["720°", "-180°"])), [1, -1], atol=0.25)
