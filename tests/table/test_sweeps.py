"""A table crosses each threshold a row at a time, and the predictions must not jump."""

import numpy as np
import pandas as pd
import pytest
from helpers import covered, default, normals, quick, shifted, short_runs, whole_columns

from sksgld._table.tails import far_sides
from sksgld._table.targets.observations import Observations
from sksgld._table.weighting import weigh
from sksgld._utils.tuning import Tuning

pytestmark = [pytest.mark.thorough, pytest.mark.filterwarnings("ignore:Some predictions of y")]


@short_runs
def test_ties_at_the_top():
    """The top rows are evenly spaced, so that each further tie is as much evidence."""
    x = np.linspace(0, 1, 300)[:, None]
    y = 4 * x[:, 0] - 2 + 0.3 * normals(300)
    y[np.argsort(y)[-20:]] = np.sort(y)[-20] + 0.035 * np.arange(20)
    near, stopping = [], []
    for count in range(1, 15):
        model = default(n_steps=600).fit(x, np.minimum(y, np.sort(y)[-count]))
        near.append(model.predict([[0.97]])[0])
        stopping.append(model._state.draws["stops_at_ties"][..., 0, 1].mean() * (count > 1))
    assert np.abs(np.diff(near)).max() < 0.15
    assert stopping[1] < 0.15 < 0.85 < stopping[-1]
    assert np.abs(np.diff(stopping)).max() < 0.6


@pytest.mark.filterwarnings("ignore:The (model does not fit|predicted total of) y")
@pytest.mark.parametrize(
    ("kind", "odd"),
    [("amounts", -0.5), ("amounts", 0.0), ("costs", -0.5), ("counts", 0.37), ("counts", 2.5)],
    ids=str,
)
def test_a_few_values_of_the_other_sign_or_off_the_lattice(kind, odd):
    rng, X = np.random.default_rng(shifted(1)), normals(1100, 2)
    y = np.exp(1 + X[:, 0] + 0.8 * rng.normal(size=1100))
    y = {"amounts": y, "costs": y * (rng.random(1100) < 0.4), "counts": rng.poisson(y**0.5)}[kind]
    scores, means = [], []
    n_steps = "auto" if kind == "costs" else 600  # A short chain leaves their mean unsettled.
    for count in range(3):
        train = y[:500].astype(float)
        train[np.argsort(train)[:count]] = odd * np.arange(1, count + 1)
        model = default(n_steps=n_steps).fit(X[:500], train)
        scores.append(model.predict_dist(X[500:]).crps(y[500:]).mean())
        means.append(model.predict(X[500:]).mean())
        assert covered(model, X[500:], y[500:]) > 0.83
    assert np.abs(np.diff(np.log([scores, means]))).max() < 0.1


@pytest.mark.filterwarnings("ignore:The (model does not fit|predicted total of) y")
def test_refunds_among_costs_that_are_nearly_all_zero():
    rng, X = np.random.default_rng(shifted(1)), normals(1500, 2)
    y = np.exp(1 + X[:, 0] + 0.8 * rng.normal(size=1500)) * (rng.random(1500) < 0.08)
    y[:2] = -0.5, -1
    model = default(n_steps="auto").fit(X[:500], y[:500])
    assert covered(model, X[500:], y[500:]) > 0.87
    assert model.predict(X[:500]).mean() == pytest.approx(y[:500].mean(), rel=0.2)


@pytest.mark.parametrize("as_levels", [False, True])
@whole_columns
def test_blanks(as_levels):
    x, other, noise = normals(3, 1600)
    x = (x * 3).round().astype(int).clip(-5, 5) / 3 if as_levels else x
    X = pd.DataFrame({"x": x.astype(str) if as_levels else x, "other": other})
    y, new = 3 * x + other + 0.3 * noise, X[600:].assign(x=None if as_levels else np.nan)
    for count in (0, 1, 2, 5, 6, 20, 100):
        train = X[:600].assign(x=X["x"][:600].mask(np.arange(600) < count))
        model = default(categorical_features=["x"] * as_levels).fit(train, y[:600])
        # Eleven levels have a range, all of which an interval may hold.
        assert 0.8 < covered(model, new, y[600:]) <= (1 if as_levels else 0.97), count


def test_a_value_moving_out_is_set_aside_once_and_for_all():
    y, nats = normals(500), Tuning().far_nats
    sides = [far_sides(np.r_[far, y], np.ones(501), nats)[0] for far in np.arange(4, 40, 0.5)]
    assert (sides[0], sides[-1]) == (0, 1)
    assert sides == sorted(sides)


def test_repeats():
    rng = np.random.default_rng(shifted(0))
    X = rng.integers(4, size=(300, 4)).astype(float)
    y, evidence = np.round(X[:, :1] / 2 + rng.normal(size=(300, 1))), []
    for count in range(300):
        rows = np.r_[:300, :count]
        weighed = weigh(X[rows], Observations(y[rows], np.ones(len(rows))), "auto")
        evidence.append(weighed.observed.weights.sum())
    assert evidence[0] == 300
    assert weighed.n_copies > 150  # It went from observations to copies.
    assert np.abs(np.diff(np.log(evidence))).max() < 0.02


@short_runs
def test_the_span_of_the_dates():
    """No day more brings a cycle in at once."""
    days, sizes = pd.DataFrame({"day": pd.date_range("2021", periods=470)}), []
    for count in [*range(272, 278), *range(363, 369), 470]:
        (dates,) = (
            quick(n_steps=2, thin=1).fit(days[:count], normals(count))._state.encoder.encoders
        )
        sizes.append(max([wave.size for wave in dates.waves if wave.unit == "Y"], default=0))
    assert (sizes[0], sizes[-1]) == (0, 1)
    assert np.diff(np.reshape(sizes[:-1], (2, -1))).max() < 0.01


@short_runs
def test_levels_turning_into_an_id():
    """A column that is nearly an ID changes nothing, and nor does one that is."""
    x, noise = normals(2, 400)
    y, means = x + 0.5 * noise, []
    for count in (179, 180, 181):
        X = pd.DataFrame({"x": x, "id": [f"row {i % count}" for i in range(400)]})
        model = default(n_steps=600).fit(X[:200], y[:200])
        means.append(model.predict(X[200:]))
        assert covered(model, X[200:], y[200:]) > 0.8
    assert np.diff(means, axis=0).std() < 0.15
