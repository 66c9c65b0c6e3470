"""Makes every call that needs no fit. As a program, it does so where torch cannot be imported."""

import pickle
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np


def answers(model, X, y):
    import sksgld
    from sksgld import metrics, plots

    feature = X.select_dtypes("number").columns[0] if hasattr(X, "columns") else 0
    light = pickle.loads(pickle.dumps(model.subsample_draws(4)))
    found = [model.predict(X[:1]) == 0, model.predict_draws(X), light.predict_uq(X).to_frame()]
    found += [model.score(X, y), len(model.diagnostics_.summary()), model.feature_importances_]
    found += [sksgld.predict_uq(model, X).total_var, len(repr(model)), len(repr(model.sampler_))]
    found += [
        sksgld.predict_total(model, X),
        sksgld.predict_total(model, X, by=np.arange(len(X)) % 9),
    ]
    found += [ask(model, X, feature) for ask in (sksgld.average_effect, sksgld.effect_curve)]
    plots.EffectDisplay.from_estimator(model, X, feature).figure_.clear()
    if hasattr(model, "predict_proba"):
        return [*found, model.predict_proba(X), model.predict_log_proba(X)]
    dist, typical = sksgld.predict_dist(model, X), model.predict(X)
    found += [*model.predict(X, return_std=True), model.predict_interval(X), model.sample_y(X, 3)]
    found += [dist.std(), dist.ppf([1e-12, 0.5]), dist.sample(2, 0), dist.logpdf(y)]
    return [*found, dist.cdf(typical), dist.sf(typical), metrics.neg_crps_scorer(model, X, typical)]


def all_answers(path):
    import pandas as pd

    contents, found = pickle.loads(Path(path).read_bytes()), {}
    with warnings.catch_warnings(action="ignore"):
        for name, (saved, X, y) in contents.items():
            model = pickle.loads(saved)
            found[name] = [np.asarray(a, float) for a in answers(model, X, y)]
            rows = [X.iloc[[j]] if isinstance(X, pd.DataFrame) else X[[j]] for j in range(8)]
            with ThreadPoolExecutor(3) as threads:
                found[name] += [uq.total_var for uq in threads.map(model.predict_uq, rows * 4)]
    return found


class Absent:
    def find_spec(self, name, *_):
        if name.partition(".")[0] in sys.argv[2:]:
            raise ModuleNotFoundError(f"No module named {name!r}")


if __name__ == "__main__":
    sys.meta_path.insert(0, Absent())
    Path(sys.argv[1] + ".out").write_bytes(pickle.dumps(all_answers(sys.argv[1])))
