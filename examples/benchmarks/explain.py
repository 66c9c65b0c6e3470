"""explain against exact Shapley values, against SHAP's KernelExplainer, and against known truths.

An error is the root mean square difference from the reference, over that of the reference itself.
"""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import comb, expit
from sklearn.datasets import load_breast_cancer
from tables import Results, fitted, parser, timed

from sksgld import SGLDClassifier, SGLDRegressor, explain

Function = Callable[[np.ndarray], np.ndarray]
TRUTHS: dict[str, Function] = {
    "linear": lambda X: X[:, :4] @ [1, -0.7, 0.4, 0.2],
    "curved": lambda X: np.sin(2 * X[:, 0]) + 0.5 * X[:, 1] ** 2 + np.tanh(X[:, 2]) + X[:, 3] / 3,
    "products": lambda X: X[:, 0] * X[:, 1] + X[:, 2] * np.tanh(X[:, 3]) + 0.5 * X[:, 0],
}


def exact_values(function: Function, rows: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Go through all subsets of the columns."""
    count = rows.shape[1]
    masks = np.arange(2**count)[:, None] >> np.arange(count) & 1 > 0
    others = masks.sum(1, keepdims=True) - masks
    factors = np.where(masks, 1, -1) / (count * comb(count - 1, others))
    mixed = (np.where(masks[:, None], row, background).reshape(-1, count) for row in rows)
    return np.array([function(own).reshape(len(masks), -1).mean(1) @ factors for own in mixed])


def model_of(X: np.ndarray, y: np.ndarray, seed: int = 0) -> tuple[Any, Function]:
    binary = len(np.unique(y)) == 2
    model = fitted(SGLDClassifier if binary else SGLDRegressor, X, y, seed)[0]
    return model, (lambda rows: model.predict_proba(rows)[:, 1]) if binary else model.predict


def ours(model: Any, rows: np.ndarray, background: np.ndarray) -> np.ndarray:
    return explain(model, rows, background=background).to_numpy().T.reshape(3, *rows.shape)


def error(found: np.ndarray, reference: np.ndarray) -> float:
    return float(np.linalg.norm(found - reference) / np.linalg.norm(reference))


def against_exact(X: np.ndarray, y: np.ndarray, n_background: int) -> dict[str, float]:
    model, function = model_of(X, y)
    rows, background = X[-5:], X[:n_background]
    (found, lower, upper), seconds = timed(ours, model, rows, background)
    exact = exact_values(function, rows, background)
    share = np.linalg.norm(found - exact) / np.linalg.norm(upper - lower)
    return {"error": error(found, exact), "over the width": share, "seconds a row": seconds / 5}


def against_kernel(X: np.ndarray, y: np.ndarray, n_background: int) -> dict[str, float]:
    """The reference is SHAP's own mean over 2,000 orders, each with the whole background."""
    import shap

    model, function = model_of(X, y)
    rows, background = X[-3:], X[:n_background]
    masker = shap.maskers.Independent(background, n_background)
    permuting = shap.PermutationExplainer(function, masker, seed=0)
    reference = permuting(rows, max_evals=1000 * (2 * X.shape[1] + 1), silent=True).values
    kernel = shap.KernelExplainer(function, background)
    methods = {
        "ours": lambda: ours(model, rows, background)[0],
        "kernel": lambda: kernel.shap_values(rows, silent=True),
        "kernel, no lasso": lambda: kernel.shap_values(rows, l1_reg=False, silent=True),
    }
    found = {}
    for name, method in methods.items():
        values, seconds = timed(method)
        found |= {f"{name}: error": error(values, reference), f"{name}: seconds a row": seconds / 3}
    return found


def coverage(truth: Function, n_rows: int, classes: bool, seed: int) -> dict[str, float]:
    """Of six columns, the last two have no effect."""
    rng = np.random.default_rng(seed)
    X, rows = rng.normal(size=(n_rows, 6)), rng.normal(size=(25, 6))
    mean = (lambda own: expit(2 * truth(own))) if classes else truth
    y = rng.random(n_rows) < mean(X) if classes else rng.normal(mean(X), 0.5)
    _, lower, upper = ours(model_of(X, y, seed)[0], rows, X)
    exact = exact_values(mean, rows, X)
    covered = (lower <= exact) & (exact <= upper)
    return {"all columns": covered.mean(), "those with an effect": covered[:, :4].mean()}


def table(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return its first 30 numeric columns, in up to 3,000 shuffled rows."""
    if name == "breast_cancer":
        frame = load_breast_cancer(as_frame=True).frame
    else:
        frame = pd.read_csv(folder / f"{name}.csv")
    frame = frame.sample(frac=1, random_state=0)[:3000].dropna()
    y = frame.pop("target").to_numpy()
    return frame.select_dtypes("number").to_numpy(float)[:, :30], y


def main() -> None:
    options = parser(__doc__).parse_args()
    results = Results(options.out, "explain")
    warnings.simplefilter("ignore")
    runs: list[tuple[Any, str, int]] = [
        (against_exact, name, count)
        for name in ("arena/concrete", "regression/kin8nm", "everyday/biopsy")
        for count in (1, 50, 600)
    ]
    wide = "breast_cancer", "classification/ionosphere", "everyday/deliveries"
    for method, name, count in runs + [(against_kernel, name, 50) for name in wide]:
        key = {"test": method.__name__, "table": name, "background": count}
        results.measure(key, lambda m=method, n=name, c=count: m(*table(options.data, n), c))
    for name, truth in TRUTHS.items():
        for classes in (False, True):
            for seed, n_rows in enumerate((300, 300, 1000, 1000, 3000, 3000)):
                key = {"test": "coverage", "table": name, "classes": classes, "seed": seed}
                results.measure(key, lambda own=(truth, n_rows, classes, seed): coverage(*own))
    rows = pd.DataFrame(results.rows).query("test == 'coverage'")
    print(rows.groupby(["classes", "table"])[["all columns", "those with an effect"]].mean())


if __name__ == "__main__":
    main()
