"""Default fits of the targets that analysts predict: amounts, counts, ratings and caps."""

import pickle

import numpy as np
import pytest
import skops.io
from helpers import Projected, all_predictions, quick, shifted, short_runs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler

import sksgld
from sksgld import SGLDRegressor, metrics

SHAPES = {
    "normal": lambda x, g: np.sin(3 * x) + 0.3 * g.normal(size=len(x)),
    "skew": lambda x, g: 2 * x + g.lognormal(size=len(x)),
    "heavy tails": lambda x, g: 2 * x + g.standard_t(2.5, len(x)),
    "two modes": lambda x, g: x + g.choice([-2, 2], len(x)) + 0.3 * g.normal(size=len(x)),
    "zeros": lambda x, g: (g.random(len(x)) < 0.1 + 0.4 * x) * g.gamma(2, 500, len(x)),
    "cap": lambda x, g: np.minimum(2 * x + g.normal(size=len(x)), 1.5),
    "counts": lambda x, g: g.negative_binomial(2, 2 / (2 + np.exp(2 * x))),
    "half stars": lambda x, g: np.clip(np.round(5 + 4 * x + 2 * g.normal(size=len(x))) / 2, 1, 5),
}


def simulate(shape, n_rows, seed=0):
    rng = np.random.default_rng(shifted(seed))
    X = rng.random((n_rows, 2))
    return X, SHAPES[shape](X[:, 0], rng)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("shape", "likelihood"), [(s, "auto") for s in SHAPES] + [("counts", "negative_binomial")]
)
def test_pit_values_are_uniform_on_new_rows(shape, likelihood):
    X, y = simulate(shape, 4500)
    model = SGLDRegressor(likelihood=likelihood, n_steps=2000, random_state=shifted(0))
    pit = metrics.pit_values(y[1500:], model.fit(X[:1500], y[:1500]).predict_dist(X[1500:]))
    # By chance alone, samples of these sizes lie 0.07 apart once in ten thousand times.
    assert stats.kstest(pit, "uniform").statistic < 0.07
    assert model.diagnostics_.problems == ()
    assert abs(model.diagnostics_.fit_check["mean_error"]) < 0.06


@pytest.mark.thorough
def test_mostly_zeros():
    rng = np.random.default_rng(shifted(0))
    X = rng.random((3000, 5))
    chance = 0.02 + 0.2 * X[:, 0]
    y = (rng.random(3000) < chance) * rng.gamma(2, 500, 3000)
    dist = SGLDRegressor(random_state=shifted(0)).fit(X, y).predict_dist(X)
    assert dist.mean().mean() == pytest.approx(y.mean(), rel=0.08)
    assert np.std(dist.mean() - 1000 * chance) < 45
    assert np.abs(dist.cdf(0) - (1 - chance)).mean() < 0.035
    assert_allclose(np.exp(dist.logpdf(0)), dist.cdf(0))
    assert (dist.interval()[:, 0] == 0).all()


@pytest.mark.thorough
def test_the_mean_of_a_skewed_target():
    X, y = simulate("skew", 3000)
    mean = SGLDRegressor(random_state=shifted(0)).fit(X, y).predict(X)
    assert np.sqrt(np.mean((mean - 2 * X[:, 0] - np.exp(0.5)) ** 2)) < 0.2


@pytest.mark.parametrize(
    ("shape", "cause"), [("zeros", r"\d\d% of y is exactly 0"), ("two modes", "tails or modes")]
)
def test_a_likelihood_that_does_not_fit_is_reported(shape, cause):
    model = SGLDRegressor(likelihood="gaussian", n_steps=1000, random_state=shifted(0))
    with pytest.warns(ConvergenceWarning, match=f"does not fit y.*{cause}.*likelihood='flexible'"):
        model.fit(*simulate(shape, 1500))
    assert model.diagnostics_.fit_check["pit_distance"] > 0.1


def test_a_wrong_noise_is_reported():
    with pytest.warns(ConvergenceWarning, match="noise=5.0 may be wrong"):
        SGLDRegressor((), noise=5.0, random_state=shifted(0)).fit(*simulate("normal", 1000))


@short_runs
@pytest.mark.parametrize("likelihood", ["flexible", "negative_binomial"])
def test_counts_are_predicted_as_counts(likelihood):
    X, y = simulate("counts", 200)
    model = quick(likelihood=likelihood, n_steps=600, thin=20).fit(X, y)
    dist, counts = model.predict_dist(X[:5]), np.arange(400)
    for values in (dist.interval(0.99), dist.sample(50, shifted(0))):
        assert np.isin(values, counts).all()
    masses = np.exp([dist.logpdf(count) for count in counts])
    assert_allclose(masses.sum(0), 1, rtol=1e-6)
    # Where a log scale has turned straight, the moments leave out the rounding.
    assert_allclose(counts @ masses, dist.mean(), rtol=3e-4)
    assert_allclose(counts**2 @ masses - dist.mean() ** 2, dist.std() ** 2, rtol=1e-3)
    assert np.isfinite([dist.logpdf(odd) for odd in (-3, 0.5, 1e300)]).all()
    trusted = ["sksgld.SGLDRegressor"]
    for loaded in (
        pickle.loads(pickle.dumps(model)),
        skops.io.loads(skops.io.dumps(model), trusted=trusted),
    ):
        assert_array_equal(all_predictions(loaded, X), all_predictions(model, X))


@short_runs
def test_pit_values_are_spread_over_an_atom_by_their_seed():
    X, y = simulate("counts", 200)
    dist = quick().fit(X, y).predict_dist(X)
    first, again, other = (
        metrics.pit_values(y, dist, random_state=shifted(seed)) for seed in (1, 1, 2)
    )
    assert_array_equal(first, again)
    assert (first != other).all()
    assert ((dist.cdf(y - 1) - 1e-12 <= first) & (first <= dist.cdf(y))).all()


@short_runs
@pytest.mark.filterwarnings("ignore:Some predictions of y would go below 0")
def test_a_positive_target_has_no_negative_interval():
    X, y = simulate("skew", 100)
    with pytest.warns(UserWarning, match="X may be broken"):
        assert quick().fit(X, y).predict_interval(50 * (X - 0.5), 0.999).min() >= 0


@short_runs
def test_each_target_has_its_own_shape():
    X = simulate("normal", 300)[0]
    y = np.column_stack([simulate(shape, 300)[1] for shape in ("two modes", "counts", "cap")])
    samples = quick().fit(X, y).sample_y(X, 5)
    assert (samples[..., 0] % 1 != 0).all()
    assert np.isin(samples[..., 1], np.arange(1000)).all()
    assert samples[..., 2].max() == 1.5


@short_runs
@pytest.mark.parametrize("shape", ["counts", "zeros", "cap"])
@pytest.mark.parametrize("transformer", ["scaler", "log"])
def test_atoms_stay_atoms_through_a_transformation(shape, transformer):
    X, y = simulate(shape, 300)
    y, options = np.maximum(y, 0), {"transformer": StandardScaler()}
    if transformer == "log":
        options = {"func": np.log1p, "inverse_func": np.expm1}
    model = TransformedTargetRegressor(quick(n_steps=600, thin=20), **options).fit(X, y)
    dist = sksgld.predict_dist(model, X)
    assert dist.ppf(1e-6).min() == 0
    assert_allclose(np.exp(dist.logpdf(0)), dist.cdf(0), atol=1e-12)
    if transformer == "scaler":
        inner = model.regressor_.predict_dist(X)
        assert_allclose(dist.mean(), model.predict(X), rtol=1e-4)
        assert_allclose(dist.std(), inner.std() * y.std(), rtol=1e-3)


@pytest.mark.thorough
def test_a_guessed_tail_does_not_rule_the_mean_under_a_logarithm():
    X, y = simulate("zeros", 1000)
    model = TransformedTargetRegressor(
        SGLDRegressor(random_state=shifted(0)), func=np.log1p, inverse_func=np.expm1
    )
    assert 0.6 < sksgld.predict_uq(model.fit(X, y), X[:200]).mean.mean() / y.mean() < 2


@short_runs
def test_a_value_off_the_lattice_in_a_fold_or_a_warm_start():
    X, y = simulate("counts", 120)
    odd = np.r_[-0.25, y[1:]]
    dist = sksgld.cross_val_predict_uq(quick(), X, odd, cv=KFold(2), method="predict_dist")
    assert np.isfinite([dist.logpdf(odd), dist.crps(odd)]).all()
    model = quick(warm_start=True).fit(X, y).fit(X, y + X[:, 1] - 3)
    assert model.predict_interval(X).min() < 0


@short_runs
@pytest.mark.parametrize(
    ("settings", "likelihood"),
    [
        ({}, "flexible"),
        ({"sampler": "sgld"}, "flexible"),
        ({"noise": 0.3}, "gaussian"),
        ({"noise": "constant"}, "gaussian"),
        ({"noise_prior": (2, 1)}, "gaussian"),
        ({"hidden_layer_sizes": ()}, "gaussian"),
        ({"module": Projected}, "gaussian"),
        ({"sampler": "langevin"}, "gaussian"),
        ({"standardize": False}, "gaussian"),
    ],
)
def test_what_auto_comes_to(settings, likelihood, data):
    assert quick(n_steps=20, **settings).fit(*data).likelihood_ == likelihood


@short_runs
@pytest.mark.parametrize(
    ("settings", "first", "message"),
    [
        ({"likelihood": "negative_binomial"}, -1, "needs counts.*holds -1"),
        ({"likelihood": "negative_binomial"}, 0.5, "needs counts.*holds 0.5"),
        ({"likelihood": "negative_binomial", "noise": 1.0}, 1, "Leave noise"),
        ({"likelihood": "flexible", "noise": 1.0}, 1, "cannot have noise=1.0"),
    ],
)
def test_refusals(settings, first, message):
    X, y = simulate("counts", 30)
    with pytest.raises(ValueError, match=message):
        quick(**settings).fit(X, np.r_[first, y[1:]])


@short_runs
def test_a_target_of_two_values_leaves_its_noise_level_alone():
    X, other = simulate("normal", 40)
    y = np.column_stack([X[:, 0] > np.median(X[:, 0]), other])
    model = quick(n_steps=600).fit(X, y)
    levels = model._state.draws["inverse_noise"][..., 0]
    assert [len(np.unique(levels[..., j])) > 1 for j in range(2)] == [False, True]
    assert not model.diagnostics_.divergences
    assert np.abs(model.predict(X) - y)[:, 0].mean() < 0.3
