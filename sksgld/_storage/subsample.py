"""A fitted model with fewer draws."""

from dataclasses import replace

import numpy as np

from sksgld._storage.fitted import FittedModel


def subsampled(fitted: FittedModel, count: int) -> FittedModel:
    """Keep `count` draws, evenly spread over all chains, and nothing that only a warm start needs.

    If the chains cannot each give as many, the draws are pooled into one chain.
    """
    n_chains, n_draws = fitted.shape
    count = min(count, n_chains * n_draws)
    places = np.arange(1, count + 1) * n_chains * n_draws // count - 1
    chosen = np.divmod(places.reshape(1 if count % n_chains else n_chains, -1), n_draws)
    report = fitted.diagnostics
    report = replace(report, traces={name: a[chosen] for name, a in report.traces.items()})
    if len(chosen[0]) < n_chains:
        report = replace(report, step_size=np.median(report.step_size, keepdims=True))
    draws = {name: array[chosen] for name, array in fitted.draws.items()}
    return replace(fitted, draws=draws, chains={}, diagnostics=report)
