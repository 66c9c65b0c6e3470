"""The tables of Chandra & Simmons' MCMC tutorial: 10 logistic units, 5 chains of 10,000 steps."""

from functools import partial
from pathlib import Path

import numpy as np
from tables import Results, parser, read, timed

from sksgld import SGLDClassifier, SGLDRegressor

TABLES = {
    "sunspot": SGLDRegressor,
    "abalone": SGLDRegressor,
    "iris": SGLDClassifier,
    "ionosphere": SGLDClassifier,
}


def evaluate(data: Path, table: str, sampler: str) -> dict[str, float]:
    """Return the test RMSE or accuracy: the mean of each draw's, and that of the mean."""
    (X, y), (X_test, y_test) = (read(data / f"tutorial/{table}.{s}.csv") for s in ("train", "test"))
    model = TABLES[table]((10,), activation="logistic", sampler=sampler, random_state=0)
    model, seconds = timed(model.set_params(n_chains=5, n_steps=10_000, thin=10).fit, X, y)

    def score(predictions: np.ndarray) -> float:
        if isinstance(model, SGLDClassifier):
            return np.mean(model.classes_[predictions.argmax(-1)] == y_test)
        return np.sqrt(np.mean((predictions - y_test) ** 2, axis=-1)).mean()

    draws, report = model.predict_draws(X_test), model.diagnostics_
    ess = np.median(report.prediction_ess)
    return {
        "per_draw": score(draws),
        "of_mean": score(draws.mean((0, 1))),
        "ess": ess,
        "rhat": np.median(report.prediction_rhat),
        "ess_per_second": ess / seconds,
    }


def main() -> None:
    options = parser(__doc__).parse_args()
    results = Results(options.out, "tutorial")
    for table in TABLES:
        for sampler in ("langevin", "random_walk"):
            key = {"table": table, "sampler": sampler}
            results.measure(key, partial(evaluate, options.data, table, sampler))
    print(*results.rows, sep="\n")


if __name__ == "__main__":
    main()
