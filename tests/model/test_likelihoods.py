"""The flexible and the count likelihoods against SciPy, autograd and their own priors."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from helpers import (
    Z_LIMIT,
    advance,
    censor,
    largest_z,
    learned,
    make_model,
    make_posterior,
    observed,
    rng_for,
    shifted,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

from sksgld._model.likelihoods import metropolis
from sksgld._model.likelihoods.base import Batch, Likelihood
from sksgld._model.likelihoods.flexible import ties
from sksgld._model.likelihoods.flexible.mixture import NormalMixture
from sksgld._model.likelihoods.flexible.ties import half_widths, learn_support
from sksgld._model.likelihoods.flexible.warp import WarpedSupport
from sksgld._model.likelihoods.normal_cells import Cell
from sksgld._model.likelihoods.student_t import StandardT
from sksgld._predict.mixture import Mixture
from sksgld._table.targets.censoring import Censored
from sksgld.samplers import Langevin

LATENT = np.random.default_rng(shifted(0)).normal(size=(200, 1))
TARGETS = {
    "line": LATENT,
    "zeros": np.maximum(LATENT, 0),
    "caps": np.clip(LATENT, -0.5, 0.5),
    "counts": np.round(np.maximum(2 * LATENT, 0)),
    "half stars": np.clip(np.round(2 * LATENT) / 2 + 3, 1, 4),
}
CASES = [("flexible", name) for name in TARGETS] + [
    ("negative_binomial", "counts"),
    ("poisson", "counts"),
]


CENSORING = ["flexible", "gaussian", "student_t"]


def components(likelihood, outputs, hyper):
    return likelihood.components(outputs.numpy(), {name: a.numpy() for name, a in hyper.items()})


def at_random_outputs(family, values, spread=1.0):
    likelihood, like = learned(family, values), torch.zeros(3, 1).double()
    hyper = likelihood.initial_hyper(like) | likelihood.fixed_hyper(like, torch.arange(3))
    outputs = spread * rng_for().normal_(like.new_empty(3, likelihood.n_outputs, len(values)))
    return likelihood, outputs, torch.tensor(likelihood.encode(observed(values)).T), hyper


@pytest.mark.parametrize("spread", [1, 30])
@pytest.mark.parametrize(
    ("family", "values"),
    [(kind, TARGETS[name]) for kind, name in CASES]
    + [("flexible", np.hstack(list(TARGETS.values())))]
    + [(kind, censor(LATENT)) for kind in CENSORING],
)
def test_the_gradient_matches_differences_of_the_density(family, values, spread):
    likelihood, outputs, targets, hyper = at_random_outputs(family, values)
    outputs[:, : likelihood.n_targets] *= spread  # Far into the tails.
    outputs.clamp_(max=25 if family == "poisson" else np.inf)  # Its gradient stops at e³⁰.
    if "shape_freedom" in hyper:
        hyper["shape_freedom"][1] = 0.5
    weights = torch.linspace(0.5, 2, len(values)).double()
    gradient = likelihood.gradient(outputs, Batch(None, targets, weights), hyper)
    for number, step in enumerate(1e-5 * torch.eye(likelihood.n_outputs).double()[:, :, None]):
        below, above = (likelihood.log_density(outputs + d, targets, hyper) for d in (-step, step))
        slope = (below - above) / 2e-5 * weights
        assert_allclose(gradient[:, number], slope, rtol=5e-3, atol=2e-3 * spread)


@pytest.mark.parametrize(("family", "name"), CASES)
def test_sampling_and_prediction_use_one_density(family, name):
    y = TARGETS[name]
    likelihood, outputs, targets, hyper = at_random_outputs(family, y)
    (parts,) = components(likelihood, outputs, hyper)
    jacobian = np.where(parts.support.nearest_atom(y) == y, 0, np.log(likelihood.scale))
    expected = likelihood.log_density(outputs, targets, hyper).T
    assert_allclose(parts.logpdf(y) + jacobian, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("family", "name"), [(kind, "line") for kind in CENSORING] + [("flexible", "counts")]
)
def test_the_density_of_censored_rows_matches_scipy(family, name):
    rows = censor(TARGETS[name] + 1)
    likelihood, outputs, targets, hyper = at_random_outputs(family, rows)
    (parts,), (lower, upper) = (
        components(likelihood, outputs, hyper),
        rows.ranges.T[..., None, None],
    )
    loc, scale = (a.reshape(200, 3, -1) for a in (parts.loc, parts.scale))
    shares = parts.share if family == "flexible" else 1
    exact = stats.t(4, loc, scale / 2**0.5) if family == "student_t" else stats.norm(loc, scale)
    if name == "counts":
        lower, upper = np.where(lower == upper, lower - 0.5, lower + 0.5), upper + 0.5
    within = np.where(
        lower > loc, exact.sf(lower) - exact.sf(upper), exact.cdf(upper) - exact.cdf(lower)
    )
    density = np.where(lower == upper, exact.pdf(upper) * likelihood.scale, within)
    expected = np.log((shares * density).sum(2))
    assert_allclose(
        likelihood.log_density(outputs, targets, hyper).T, expected, rtol=1e-4, atol=1e-6
    )
    found = Mixture(parts).draw_levels(rows.ranges)[1]
    assert_allclose(np.log(found[~rows.exact]), expected[~rows.exact], rtol=1e-4, atol=1e-6)


def test_a_cell_matches_scipy_far_into_the_tail():
    z = np.array([-1e3, -45, -8, -0.3, 0, 2, 29, 45])
    cell, exact = (
        Cell.around(torch.tensor(z), *torch.tensor([0.5, 1.0]).double()),
        stats.truncnorm(z - 0.5, z + 1),
    )
    near = np.minimum(np.abs(z - 0.5), np.abs(z + 1))
    expected = stats.norm.logpdf(np.copysign(near, z)) - exact.logpdf(np.copysign(near, z))
    assert_allclose(cell.log_probability(), expected, rtol=1e-3)
    assert_allclose(cell.log_probability()[2:-1], expected[2:-1])
    assert_allclose(cell.moments()[0], exact.mean(), rtol=1e-3)


def random_mixture(support, width):
    rng, shape = np.random.default_rng(shifted(1)), (4, 3, 2)
    share, loc = rng.dirichlet([1, 1], shape[:2]), rng.normal(1, 2 * max(width, 1), shape)
    scale = width * rng.lognormal(0, 0.7, shape)
    fields = {"share": share, "loc": loc, "scale": scale}
    parts = NormalMixture(support=support, **fields)

    def latent(method, x):
        return (getattr(stats.norm(loc, scale), method)(x[..., None, None, None]) * share).sum(-1)

    return Mixture(parts), latent


def assert_matches_table(mixture, points, masses, precision=1e-5):
    """`masses` are (point, row, draw)."""
    mean = np.einsum("p,prd->rd", points, masses)
    variance = ((points[:, None, None] - mean) ** 2 * masses).sum(0)
    assert_allclose(mixture.component_moments(), (mean, variance), rtol=precision, atol=precision)
    summed = sum(node.weights * np.tanh(node.points / 50) for node in mixture.quadrature())
    assert_allclose(summed, np.einsum("p,prd->rd", np.tanh(points / 50), masses), atol=1e-4)
    masses = masses.mean(-1).T
    levels, grid = masses.cumsum(1), np.tile(points, (len(masses), 1))
    some = np.s_[:, :: max(1, len(points) // 200)]
    assert_allclose(mixture.cdf(grid[some]), levels[some], atol=1e-10)
    assert_allclose(mixture.cdf(grid[some] + 0.1), levels[some], atol=1e-10)
    assert_allclose(np.exp(mixture.logpdf(grid[some])), masses[some], atol=1e-10)
    wanted = np.array([1e-4, 0.05, 0.5, 0.9, 0.9999])
    assert_array_equal(mixture.ppf(wanted), points[(levels[..., None] < wanted).sum(1)])
    for y in (points[0] - 3, 1.0, 1.2, 40.0):
        distance = masses @ np.abs(points - y)
        half_spread = (levels * (1 - levels))[:, :-1] @ np.diff(points)
        score = mixture.crps(np.full((len(masses), 1), y))[:, 0]
        assert_allclose(score, distance - half_spread, rtol=1e-4, atol=1e-7)
    rng = np.random.default_rng(shifted(0))
    samples = mixture.sample(rng.random(20_000), rng.random((len(masses), 20_000)))
    assert np.isin(samples, points).all()
    for row, level in zip(samples, levels, strict=True):
        assert_allclose(np.searchsorted(np.sort(row), points, "right") / len(row), level, atol=0.02)


@pytest.mark.parametrize("width", [0.05, 0.7, 30])
@pytest.mark.parametrize(
    "support",
    [
        WarpedSupport(step=1.0),
        WarpedSupport(step=1.0, low=0.0),
        WarpedSupport(step=0.5, low=-1.0, high=2.5),
    ],
)
def test_normals_on_a_lattice_match_scipy(support, width):
    mixture, latent = random_mixture(support, width)
    points = np.arange(max(support.low, -1500), min(support.high, 1500) + 0.1, support.step)
    edges = np.r_[-np.inf, points[1:] - support.step / 2, np.inf]
    assert_matches_table(mixture, points, np.diff(latent("cdf", edges), axis=0))


@pytest.mark.parametrize("log_size", [-0.5, 2.0, 9.0])
def test_the_negative_binomial_matches_scipy(log_size):
    likelihood, outputs, _, hyper = at_random_outputs("negative_binomial", TARGETS["counts"][:4])
    hyper["log_size"] += log_size
    mean, size = likelihood.center * np.exp(outputs[:, 0].T.numpy()), np.exp(log_size)
    points = np.arange(2000.0)
    masses = stats.nbinom.pmf(points[:, None, None], size, size / (size + mean))
    assert_matches_table(Mixture(*components(likelihood, outputs, hyper)), points, masses)


def test_poisson_matches_scipy():
    likelihood, outputs, _, hyper = at_random_outputs("poisson", TARGETS["counts"][:4] + 2, 0.5)
    mean, points = likelihood.center * np.exp(outputs[:, 0].T.numpy()), np.arange(2000.0)
    masses = stats.poisson.pmf(points[:, None, None], mean)
    assert_matches_table(Mixture(*components(likelihood, outputs, hyper)), points, masses)


@pytest.mark.parametrize("family", ["negative_binomial", "poisson"])
def test_an_exposure_multiplies_the_mean(family):
    y, exposure = TARGETS["counts"], np.geomspace(1e-3, 10, 200)
    likelihood, outputs, _, hyper = at_random_outputs(family, y)
    targets = torch.tensor(likelihood.encode(observed(y, exposure)).T)
    mean = likelihood.center * exposure * np.exp(outputs[:, 0].numpy())
    exact = stats.poisson(mean) if family == "poisson" else stats.nbinom(1, 1 / (1 + mean))
    assert_allclose(likelihood.log_density(outputs, targets, hyper), exact.logpmf(y.T))


@pytest.mark.parametrize(
    "support", [WarpedSupport(), WarpedSupport(low=0.0), WarpedSupport(low=-1.0, high=2.5)]
)
def test_normals_between_piles_match_scipy(support):
    mixture, latent = random_mixture(support, 1.0)
    low, high = max(support.low, -80), min(support.high, 80)

    def cdf(x):
        return np.where(x >= high, 1, latent("cdf", np.array(x)) * (x >= low))

    def integral(function, start=low, end=high):
        return integrate.quad_vec(function, start, end)[0]

    mean = high - integral(cdf)
    square = high**2 - integral(lambda x: 2 * x * cdf(x))
    assert_allclose(mixture.component_moments(), (mean, square - mean**2), atol=1e-6)
    assert_allclose(sum(n.weights * n.points**2 for n in mixture.quadrature()), square, rtol=1e-6)
    y = np.full((4, 1), 0.4)
    assert_allclose(np.exp(mixture.logpdf(y))[:, 0], latent("pdf", np.array(0.4)).mean(-1))
    assert_allclose(mixture.mass(0 * y + low)[:, 0], cdf(low).mean(-1), atol=1e-12)
    below = integral(lambda x: cdf(x).mean(-1) ** 2, end=0.4)
    above = integral(lambda x: (1 - cdf(x).mean(-1)) ** 2, start=0.4)
    assert_allclose(mixture.crps(y)[:, 0], below + above, rtol=1e-4)
    for level in (1e-6, 0.3, 0.95):
        quantiles = mixture.ppf(np.array([level]))
        reached, atom = mixture.cdf(quantiles), mixture.mass(quantiles)
        assert (reached - atom - 1e-9 <= level).all()
        assert (level <= reached + 1e-9).all()
    assert np.isfinite([mixture.logpdf(0 * y + far) for far in (-1e308, -3, 1e308)]).all()


@pytest.mark.parametrize(
    ("values", "low", "high", "step"),
    [
        (LATENT, -np.inf, np.inf, 0),
        (np.exp(LATENT), 0, np.inf, 0),
        (-np.exp(LATENT), -np.inf, 0, 0),
        (np.minimum(LATENT, 0.7), -np.inf, 0.7, 0),
        (np.maximum(5 + LATENT, 4.5), 4.5, np.inf, 0),
        (1000 * TARGETS["counts"], 0, np.inf, 1000),
        (np.round(TARGETS["counts"] / 3, 3), 0, np.inf, 1 / 3),
        ((0.1 * TARGETS["counts"]).astype("f4"), 0, np.inf, 0.1),
        (np.round(1e5 * np.exp(LATENT)), 0, np.inf, 1),
        (np.round(1e5 * np.exp(LATENT), 2), 0, np.inf, 0),
    ],
)
def test_the_support_is_read_from_the_ties(values, low, high, step):
    support = learn_support(values[:, 0].astype(float))
    assert support.low == low
    assert support.high == high or (step and support.outer[1] == high)  # Counts may tie by chance.
    assert support.step == pytest.approx(step, rel=1e-3)
    assert support.holds(values.astype(float)).all()


def test_a_sample_of_a_large_table_gives_the_noise_level_as_closely_as_all_rows():
    """Beside a pile the mean moves with the noise level, and would scatter as widely."""
    y = np.random.default_rng(shifted(0)).normal(size=(200_000, 1))
    likelihood = learned("flexible", y)
    model = make_model(likelihood, (1,), "tanh", n_inputs=1, scale=1.0)
    position = torch.zeros(1, model.size).double()
    target = make_posterior(model, y, likelihood.encode(observed(y)), position, batch_size=100)
    levels = []
    for burn_in_done in [0.99] * 100 + [1] * 1500:
        target.refresh(position, burn_in_done)
        levels.append(target.hyper["inverse_noise"].log().item())
    assert 0 < np.std(levels[700:]) * np.sqrt(2 * len(y)) < 2.5


def visits(y):
    """Hide what is under -1 or over 1, and give the range alone for what is between 0 and 1."""
    y = y[:, 0]
    ends = np.array([[-np.inf, -1], [0, 0], [0, 1], [1, np.inf]])[np.digitize(y, [-1, 0, 1])]
    ranges = np.where(ends[:, :1] == ends[:, 1:], y[:, None], ends)
    return Censored.of(ranges, np.ones(len(y)), np.full(2, np.nan))


def geweke_z(family, name, observe=observed):
    """Alternate y | parameters with parameters | y on a tiny MLP: the prior must be kept."""
    rng, numpy_rng, n = rng_for(), np.random.default_rng(shifted(0)), 4000
    likelihood, start = learned(family, TARGETS[name]), {}
    if family in CENSORING:
        likelihood = replace(likelihood, prior=(3.0, [2.0]), bounds=(2.0,))
        start = {"inverse_noise": numpy_rng.gamma(3, 1 / 2, (n, 1, 1)) ** 0.5}
    elif family == "negative_binomial":
        likelihood = replace(likelihood, size_prior=(0.5, 1.0))
        start = {"log_size": numpy_rng.normal(0.5, 1, (n, 1, 1))}
    model = make_model(likelihood, (1,), "tanh", n_inputs=2, scale=1.0)
    X, position = numpy_rng.normal(size=(4, 2)), torch.zeros(n, model.size).double()
    start_targets = likelihood.encode(observed(np.zeros((4, 1))))
    target = make_posterior(model, X, start_targets, position)
    for key, values in start.items():
        target.hyper[key][:] = torch.tensor(values)
    first = rng.normal_(position).clone()
    stepper = Langevin()._stepper(Langevin(), target, position, rng, 0.03)
    inputs, _, weights, _ = target._batches.current

    def predictive():
        return components(likelihood, model.outputs(position, inputs), target._all_hyper)[0]

    for _ in range(15):
        y = predictive().sample(np.arange(n), numpy_rng.random((4, n)))
        with mock.patch.object(ties, "_MIN_TIES", np.inf):  # The chains' rows are not one table.
            encoded = likelihood.encode(observe(y.reshape(-1, 1)))
        encoded = encoded.reshape(4, n, -1).transpose(1, 2, 0)
        target._batches.current = Batch(inputs, torch.tensor(encoded), weights)
        stepper.reload()
        advance(stepper, 4)
        outputs = model.outputs(position, inputs)
        likelihood.resample(outputs, target._batches.current, target._all_hyper, target.power, rng)
    assert (position - first).square().median() > 0.05, "the chains hardly moved"
    if not start:
        return max(largest_z(position, 0), largest_z(position**2, 1))
    (key,) = start
    assert (target.hyper[key].numpy() != start[key]).mean() > 0.9
    if family in CENSORING:
        levels = stats.gamma(3, scale=1 / 2).cdf(target.hyper[key] ** 2)
    else:
        levels = special.ndtr(target.hyper[key].numpy() - 0.5)
    return max(
        largest_z(position, 0),
        largest_z(position**2, 1),
        largest_z(levels, 1 / 2),
        largest_z((levels - 0.5) ** 2, 1 / 12),
    )


@pytest.mark.thorough
@pytest.mark.parametrize(("family", "name"), [c for c in CASES if c[1] != "half stars"])
def test_geweke(family, name):
    assert geweke_z(family, name) < Z_LIMIT


@pytest.mark.thorough
@pytest.mark.parametrize("family", CENSORING)
def test_geweke_under_censoring(family):
    assert geweke_z(family, "line", visits) < Z_LIMIT


@pytest.mark.thorough
def test_geweke_fails_when_censoring_is_ignored():
    assert geweke_z("gaussian", "line", lambda y: observed(visits(y).values)) > Z_LIMIT


@pytest.mark.thorough
@pytest.mark.parametrize("family", ["flexible", "negative_binomial"])
def test_geweke_fails_when_the_step_for_the_noise_drops_its_prior(family, monkeypatch):
    def flat(start, rows, prior, *rest):
        return metropolis.metropolis_step(start, rows, lambda x: (-x.abs(), 0 * x), *rest)

    module = "noise_level" if family == "flexible" else family
    monkeypatch.setattr(f"sksgld._model.likelihoods.{module}.metropolis_step", flat)
    assert geweke_z(family, "counts") > Z_LIMIT


@pytest.mark.parametrize(
    ("rows", "half"),
    [
        ({0.125: 1, 1: 50}, 1 / 2),  # An odd value among counts.
        ({0.125: 1, 0.3: 1, 0.7: 1, 1.1: 1}, 1 / 16),  # Amounts.
        ({0.125: 1, 0.3: 1, 1: 5}, 1 / 16),  # Amounts, of which a few tie by chance.
    ],
)
def test_the_cell_of_a_tie_passes_over_rare_values_alone(rows, half):
    rows = {-2: 1, 0: 100} | rows
    y = np.repeat(list(rows), list(rows.values()))
    assert_array_equal(half_widths(y, WarpedSupport())[y == 0], half)


@pytest.mark.parametrize("family", ["gaussian", "student_t", "negative_binomial", "poisson"])
def test_autograds_gradient_is_the_one_written_by_hand(family):
    likelihood, outputs, targets, hyper = at_random_outputs(family, TARGETS["counts"])
    batch = Batch(None, targets, torch.linspace(0.5, 2, targets.shape[1]).double())
    expected = likelihood.gradient(outputs, batch, hyper)
    torch.testing.assert_close(Likelihood.gradient(likelihood, outputs, batch, hyper), expected)


@pytest.mark.parametrize("family", ["negative_binomial", "poisson"])
def test_sampled_counts_are_scipys_quantiles(family):
    likelihood, outputs, _, hyper = at_random_outputs(family, TARGETS["counts"], spread=3)
    (parts,), draws = components(likelihood, outputs, hyper), np.arange(30) % 3
    levels = np.random.default_rng(shifted(0)).random((200, 30))
    mean = parts.moments()[0][:, draws]
    exact = stats.poisson(mean) if family == "poisson" else stats.nbinom(1, 1 / (1 + mean))
    assert_array_equal(parts.sample(draws, levels), exact.ppf(levels))


def test_the_quantiles_of_students_t_match_scipy():
    levels = np.array([1e-30, 1e-9, 0.05, 0.499, 0.5, 0.7, 1 - 1e-9])
    assert_allclose(StandardT().ppf(levels), stats.t(4).ppf(levels) / 2**0.5, rtol=1e-9, atol=1e-15)
