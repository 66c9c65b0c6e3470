"""Effects in clusters, and the designs in which no effect can be told."""

import numpy as np
import pandas as pd
import pytest
from helpers import assumed, normals, quick, shifted, short_runs
from scipy import special, stats
from sklearn.exceptions import ConvergenceWarning

from sksgld import SGLDRegressor, average_effect


def study(X, y):
    return SGLDRegressor(unshrunk_features=["treated"], random_state=shifted(0)).fit(X, y)


def grouped(count, size, rng):
    group = np.arange(count).repeat(size)
    return group, pd.DataFrame({"x": rng.normal(size=len(group)), "site": [f"s{n}" for n in group]})


def compared(effect, estimate, error, dof):
    """Return the gap in standard errors, and the ratio of the 90% intervals' widths."""
    found, lower, upper = effect.iloc[-1]
    return (found - estimate) / error, (upper - lower) / (2 * stats.t.ppf(0.95, dof) * error)


@pytest.mark.thorough
@pytest.mark.parametrize(("count", "size"), [(10, 30), (60, 5)])
def test_a_treatment_of_whole_clusters_gets_what_their_means_give(count, size):
    found = []
    for seed in range(4):
        group, X = grouped(count, size, rng := np.random.default_rng(shifted(seed)))
        X["treated"] = group % 2
        rest = X["treated"] + 0.7 * rng.normal(size=count)[group] + rng.normal(size=len(X))
        model, means = study(X, rest + X["x"]), rest.groupby(group).mean().to_numpy()
        gap = means[1::2].mean() - means[::2].mean()
        error = gap / stats.ttest_ind(means[1::2], means[::2]).statistic
        found.append(compared(average_effect(model, X, "treated"), gap, error, count - 2))
    gap, width = np.mean(found, axis=0)
    assert abs(gap) < 0.5
    assert width == pytest.approx(1, abs=0.3)
    assert "whole clusters, the levels of column 'site'" in assumed(model)


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore:Column 'site' holds")
@pytest.mark.parametrize("count", [12, 30])
def test_new_levels_carry_the_spread_of_the_slopes(count):
    found, spreads = [], []
    for seed in range(3):
        group, X = grouped(count, 20, rng := np.random.default_rng(shifted(seed)))
        X["treated"] = np.arange(len(X)) % 2
        level, slope = rng.normal(size=(2, count))[:, group]
        rest = level + (1 + 0.8 * slope) * X["treated"] + 0.7 * rng.normal(size=len(X))
        model = study(X, rest + X["x"])
        slopes = (rest * (2 * X["treated"] - 1)).groupby(group).sum() / 10
        many = average_effect(model, X.assign(site=[f"new {n}" for n in range(len(X))]), "treated")
        found.append(compared(many, slopes.mean(), slopes.sem(), count - 1))
        one = average_effect(model, X.assign(site="new"), "treated")
        spreads.append(compared(one, 0, slopes.std(), count - 1)[1])
    gap, width = np.mean(found, axis=0)
    assert abs(gap) < 0.4
    assert width == pytest.approx(1, abs=0.25)
    assert np.mean(spreads) == pytest.approx(1, abs=0.3)


TREATED = np.arange(240) // 10 % 2
FIXING = {
    "a multiple": 20 * TREATED,
    "a noisy multiple": 20 * TREATED + np.sin(np.arange(240)),
    "its name": np.where(TREATED, "drug", "placebo"),
    "a dose": TREATED * (1 + np.arange(240) % 7),
    "the names of doses": [f"dose {n}" for n in TREATED * (1 + np.arange(240) % 7)],
    "a blank": np.where(TREATED, np.sin(np.arange(240)), np.nan),
    "too few clusters": [f"site {n}" for n in np.arange(240) // 10 % 4],
    "the numbers of clusters": np.arange(240) // 10,
}


@pytest.mark.parametrize("name", FIXING)
def test_a_column_that_fixes_the_treatment_is_named(name):
    X = pd.DataFrame({"x": normals(240), "treated": TREATED, "cost": FIXING[name]})
    with pytest.raises(ValueError, match="'cost' fixes the unshrunk column 'treated'"):
        quick(unshrunk_features=["treated"]).fit(X, normals(240, stream=1))


@short_runs
def test_what_is_the_same_within_a_cluster_is_no_cause_for_an_error():
    site = np.arange(240) // 10
    X = pd.DataFrame(
        {"treated": TREATED, "site": site, "size": normals(24)[site], "x": normals(240)}
    )
    X.loc[0, "treated"] = 1  # One row that crossed over.
    X["site"] = X["site"].mask(X.index % 7 == 3)
    model = quick(unshrunk_features=["treated"], categorical_features=["site"])
    assert "whole clusters" in assumed(model.fit(X, normals(240, stream=1)))


@short_runs
@pytest.mark.parametrize("per_day", [1, 3])
def test_only_a_linear_model_tells_a_step_from_its_column(per_day):
    days = np.arange(240) // per_day
    X = pd.DataFrame({"day": pd.to_datetime(days, unit="D"), "treated": days > np.median(days)})
    y = X["treated"] + days / days.max() + 0.1 * normals(240)
    with pytest.raises(ValueError, match="'day' fixes"):
        study(X, y)
    X["day"] = days + np.arange(240) / 1000
    model = quick(hidden_layer_sizes=(), unshrunk_features=["treated"], n_steps=1000).fit(X, y)
    assert average_effect(model, X, "treated")["estimate"][True] == pytest.approx(1, abs=0.15)


def test_rows_without_counterparts_are_reported():
    X = pd.DataFrame(normals(800, 3), columns=["age", "weight", "other"])
    uniform, y = special.ndtr(normals(800, stream=1)), normals(800, stream=2)
    study(X.assign(treated=uniform < special.expit(X["age"])), y)
    with pytest.warns(ConvergenceWarning, match="above all 'age'.*fix 'treated'.*no overlap"):
        study(X.assign(treated=(uniform < 0.5) & (X["age"] > 0)), y)
