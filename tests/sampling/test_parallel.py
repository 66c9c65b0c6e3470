"""Chains through joblib, and on a real Dask cluster."""

import numpy as np
import pytest
from dask.distributed import Client, LocalCluster
from helpers import quick, short_runs, with_workers
from joblib import parallel_config
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV

from sksgld.metrics import neg_nll_scorer

pytestmark = short_runs


def draws(data, **settings):
    return quick(n_chains=3, n_jobs=2, **settings).fit(*data).predict_draws(data[0])


@with_workers
@pytest.mark.parametrize("settings", [{"batch_size": 20}, {"sampler": "parallel_tempering"}])
def test_every_backend_gives_the_same_chains(settings, data):
    expected = draws(data, **settings)
    assert len(expected) == 3
    assert not np.allclose(expected[0], expected[2])
    for backend in ("threading", "sequential"):
        with parallel_config(backend=backend):
            assert_array_equal(draws(data, **settings), expected)


@with_workers
def test_groups_continue_their_chains(data):
    model = quick(n_chains=3, n_jobs=2, warm_start=True).fit(*data).fit(*data)
    assert (model.n_chains_, model.n_draws_) == (3, 60)
    assert model.score(*data) > 0.9


@pytest.mark.slow
def test_a_dask_cluster(data):
    search = GridSearchCV(quick(), {"thin": [2, 9]}, scoring=neg_nll_scorer, cv=2, n_jobs=2)
    expected, scores = draws(data), search.fit(*data).cv_results_["mean_test_score"]
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, processes=True, **options) as cluster,
        Client(cluster) as client,
        parallel_config(backend="dask"),
    ):
        assert_array_equal(draws(data), expected)
        assert any(client.run(lambda: "sksgld" in __import__("sys").modules).values())
        assert_array_equal(search.fit(*data).cv_results_["mean_test_score"], scores)
