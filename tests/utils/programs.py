"""Programs for `test_threads.py`, which need a process that has not imported the package.

Each runs in a fork of one that has imported the libraries, and prints its name when it is done.
"""

import importlib
import multiprocessing
import sys
import threading
import traceback
import warnings

import joblib
import numpy as np
import psutil
import torch
from numpy.testing import assert_array_equal
from sklearn.datasets import load_breast_cancer, load_diabetes

PATIENCE = 240  # Seconds, after which a child is taken to hang.


def fits(**settings):
    from helpers import ESTIMATORS, quick

    tables = load_diabetes(return_X_y=True), load_breast_cancer(return_X_y=True)
    settings = {"hidden_layer_sizes": "auto", "n_chains": 4, "n_steps": 100, "thin": 1} | settings
    return [
        (quick(kind, **settings).fit(X, y), X)
        for kind, (X, y) in zip(ESTIMATORS, tables, strict=True)
    ]


def predictions(fitted):
    from helpers import all_predictions

    found = [all_predictions(model, X[:n]).ravel() for model, X in fitted for n in (1, 60)]
    return np.concatenate(found)


def fit_and_predict(**settings):
    return predictions(fits(**settings))


def use_torchs_threads():
    assert torch.get_num_threads() == 2
    return torch.ones(10**6).exp().sum().item()


def in_a_fork(function, *args, **kwargs):
    context = multiprocessing.get_context("fork")
    results = context.Queue()

    def run():
        try:
            results.put(function(*args, **kwargs))
        except Exception:
            results.put(RuntimeError(traceback.format_exc()))

    child = context.Process(target=run)
    child.start()
    try:
        result = results.get(timeout=PATIENCE)
    finally:
        for process in [*psutil.Process(child.pid).children(recursive=True), child]:
            process.kill()
    if isinstance(result, Exception):
        raise result
    return result


def forks():
    fitted = fits()
    assert [model.backend_ for model, _ in fitted] == ["fused"] * 2
    expected = predictions(fitted)
    use_torchs_threads()
    assert_array_equal(in_a_fork(predictions, fitted), expected)
    use_torchs_threads()
    with joblib.parallel_config(backend="multiprocessing"):
        (found,) = joblib.Parallel(2, timeout=PATIENCE)([joblib.delayed(fit_and_predict)()])
    assert_array_equal(found, expected)
    found = in_a_fork(fit_and_predict, backend="torch", n_steps=20)
    assert in_a_fork(torch.get_num_threads) == 1
    assert torch.get_num_threads() == 2
    torch.set_num_threads(1)  # torch's rounding depends on that.
    assert_array_equal(found, fit_and_predict(backend="torch", n_steps=20))


def an_import_between_two_forks():
    def worker():
        torch.set_num_threads(1)
        return fit_and_predict(), in_a_fork(fit_and_predict)

    use_torchs_threads()
    assert_array_equal(*in_a_fork(worker))


def n_jobs_on_both_sides_of_a_fork():
    expected = fit_and_predict(n_jobs=2)
    assert_array_equal(in_a_fork(fit_and_predict, n_jobs=2), expected)


def a_fork_while_the_kernels_load():
    from sksgld._kernels.cache import KernelCache

    loading, forked, compile_kernel = threading.Event(), threading.Event(), KernelCache.compile

    def slowly(*arguments):
        if not loading.is_set():
            loading.set()
            forked.wait(2)
        compile_kernel(*arguments)

    KernelCache.compile = slowly
    thread = threading.Thread(target=importlib.import_module("sksgld._sampling.backends").fused)
    thread.start()
    loading.wait()
    found = in_a_fork(fit_and_predict)
    forked.set()
    thread.join()
    assert_array_equal(found, fit_and_predict())


def outliving_thread():
    import helpers  # noqa: F401

    def afterwards():
        threading.main_thread().join()
        assert np.isfinite([fit_and_predict(n_jobs=n_jobs) for n_jobs in (None, 2)]).all()
        print("outliving_thread")

    threading.Thread(target=afterwards).start()


def optional_imports():
    import sksgld  # noqa: F401

    assert not {"matplotlib", "skorch", "arviz", "sksgld._kernels.compiling"} & set(sys.modules)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:]:
        if name == "outliving_thread":
            outliving_thread()
        else:
            in_a_fork(globals()[name])
            print(name, flush=True)
