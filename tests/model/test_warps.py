"""Normals on a warped scale, and ends that only some draws have, against SciPy."""

import numpy as np
import pytest
from helpers import shifted
from numpy.testing import assert_allclose
from scipy import integrate, stats
from test_likelihoods import assert_matches_table

from sksgld._model.likelihoods.flexible.mixture import NormalMixture
from sksgld._model.likelihoods.flexible.warp import Warp, WarpedSupport
from sksgld._predict.mixture import Mixture

INF = np.inf
CONTINUOUS = {
    "log": WarpedSupport(low=0.0, warp=Warp(unit=0.5, knees=(0.2, 30), limits=(0, INF))),
    "log with zeros": WarpedSupport(low=0.0, warp=Warp(unit=2.0, knees=(0, 10))),
    "both signs": WarpedSupport(warp=Warp(unit=1.0, knees=(-3, 8))),
    "a share": WarpedSupport(low=0.0, high=3.0, warp=Warp(knees=(0.3, 2.8), limits=(0, 3))),
    "an uncertain cap": WarpedSupport(uncertain=(-INF, 1.5)),
}
STOPS = np.array([[0, 1], [0, 0], [1, 1]])


def mixture_on(support, width):
    rng, shape = np.random.default_rng(shifted(1)), (4, 3, 2)
    share, loc = rng.dirichlet([1, 1], shape[:2]), rng.normal(1, 1.5, shape)
    fields = {"share": share, "loc": loc, "scale": width * rng.uniform(0.5, 1.5, shape)}
    return Mixture(NormalMixture(support=support, stops=STOPS, **fields)), *fields.values()


@pytest.mark.parametrize("name", CONTINUOUS)
def test_a_warp_is_smooth_and_can_be_undone(name):
    warp, u = CONTINUOUS[name].warp, np.linspace(-2, 5, 701)
    y = warp.inverse(u)
    assert_allclose(warp.forward(y), u, atol=1e-8)
    assert_allclose(2e-4 / (warp.inverse(u + 1e-4) - warp.inverse(u - 1e-4)), warp.slope(y), 1e-3)


@pytest.mark.parametrize("width", [0.01, 1])
@pytest.mark.parametrize("name", CONTINUOUS)
def test_warped_normals_match_scipy(name, width):
    support = CONTINUOUS[name]
    mixture, share, loc, scale = mixture_on(support, width)
    caps = np.where(STOPS[:, 1:], support.uncertain[1], INF)

    def y_at(z):
        y = support.warp.inverse(loc + scale * z)
        return np.minimum(y.clip(support.low, support.high), caps)

    def mean_of(function):
        z = np.linspace(-9, 9, 20_001)[:, None, None, None]
        return (integrate.trapezoid(function(y_at(z)) * stats.norm.pdf(z), z, axis=0) * share).sum(
            -1
        )

    mean = mean_of(lambda y: y)
    variance = mean_of(lambda y: (y - mean[..., None]) ** 2)
    assert_allclose(mixture.component_moments(), (mean, variance), rtol=2e-4, atol=1e-6)
    assert_allclose(sum(n.weights * n.points for n in mixture.quadrature()), mean, 2e-2, 1e-3)
    levels = np.array([1e-3, 0.3, 0.6, 0.95])
    points = mixture.ppf(levels)
    reached, atoms = mixture.cdf(points), mixture.mass(points)
    assert ((reached - atoms - 1e-9 <= levels) & (levels <= reached + 1e-9)).all()
    rng = np.random.default_rng(shifted(0))
    samples = mixture.sample(rng.random(20_000), rng.random((4, 20_000)))
    assert_allclose((samples[..., None] <= points[:, None]).mean(1), reached, atol=0.02)
    y = np.full((4, 1), 0.9)
    slope = (mixture.cdf(y + 1e-7) - mixture.cdf(y - 1e-7)) / 2e-7
    assert_allclose(np.exp(mixture.logpdf(y)), slope, rtol=1e-4, atol=1e-5)


def test_a_limit_has_no_probability():
    mixture, zero = mixture_on(CONTINUOUS["log"], 1)[0], np.zeros((4, 1))
    assert not mixture.cdf(zero).any()
    assert not mixture.mass(zero).any()
    assert np.isfinite(mixture.logpdf(zero)).all()


@pytest.mark.parametrize("width", [0.05, 0.7])
def test_an_uncertain_end_of_a_lattice_matches_scipy(width):
    mixture, share, loc, scale = mixture_on(WarpedSupport(step=1.0, uncertain=(0, 2)), width)
    points = np.arange(-15.0, 16)
    edges = np.r_[-INF, points[1:] - 0.5, INF][:, None, None, None]
    low, high = np.where(STOPS, [0, 2], [-INF, INF]).T[..., None]
    edges = np.where(edges < low, -INF, np.where(edges > high, INF, edges))
    masses = np.diff((stats.norm.cdf(edges, loc, scale) * share).sum(-1), axis=0)
    mean = np.einsum("p,prd->rd", points, masses)
    assert_allclose(mixture.component_moments()[0], mean, atol=1e-5)
    assert_allclose(mixture.mass(np.tile(points, (4, 1))), masses.mean(-1).T, atol=1e-6)
    assert_allclose(mixture.cdf(np.tile(points, (4, 1))), masses.mean(-1).T.cumsum(1), atol=1e-10)


@pytest.mark.parametrize("width", [0.02, 0.3, 1])
def test_a_warped_lattice_matches_scipy(width):
    support = WarpedSupport(step=1.0, low=0.0, warp=Warp(unit=2.0, knees=(0, 60)))
    mixture, share, loc, scale = mixture_on(support, width)
    points = np.arange(600.0)
    edges = np.r_[-INF, support.warp.forward(points[1:] - 0.5), INF]
    levels = (stats.norm.cdf(edges[:, None, None, None], loc, scale) * share).sum(-1)
    assert_matches_table(mixture, points, np.diff(levels, axis=0), precision=2e-4)
