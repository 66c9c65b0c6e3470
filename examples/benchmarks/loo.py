"""ArviZ's leave-one-out estimate from one fit, beside ten-fold cross-validation."""

import warnings
from functools import partial
from typing import Any

import arviz
import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold
from tables import CLASSIFICATION, Results, load, parser

from sksgld import SGLDClassifier, SGLDRegressor, cross_val_predict_uq, metrics

CASES = [
    ("diabetes", {"hidden_layer_sizes": ()}),
    ("diabetes", {}),
    ("breast_cancer", {}),
    ("concrete", {}),
    ("yacht", {}),
]


def compare(model: Any, X: np.ndarray, y: np.ndarray) -> dict[str, float]:
    with warnings.catch_warnings(action="ignore"):  # Of the high values of k, which are counted.
        loo = arviz.loo(model.fit(X, y).to_arviz(X, y), pointwise=True)
    folds = partial(cross_val_predict_uq, model, X, y, cv=KFold(10, shuffle=True, random_state=0))
    if is_classifier(model):
        held_out = log_loss(y, folds().probs)
    else:
        held_out = metrics.negative_log_likelihood(y, folds(method="predict_dist"))
    return {
        "LOO": -float(loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo) / len(y),
        "ten-fold": held_out,
        "share of high k": float(np.mean(loo.pareto_k > loo.good_k)),
        "good k": float(loo.good_k),
        "rows": len(y),
    }


def main() -> None:
    options = parser(__doc__).parse_args()
    results = Results(options.out, "loo")
    for table, settings in CASES:
        kind = SGLDClassifier if table in CLASSIFICATION else SGLDRegressor
        task = kind(random_state=0, **settings), *load(options.data, table, 0)[:2]
        results.measure({"table": table, "linear": bool(settings)}, partial(compare, *task))


if __name__ == "__main__":
    main()
