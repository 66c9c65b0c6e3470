"""Speed: against version 0.2, the processor's limit, blackjax, deepuq, NGBoost and bde.

Contenders take turns, round after round, so that a noisy machine slows them alike. Run nothing else
meanwhile. For the step rates every one runs SGLD on kin8nm with a 50 x 50 ReLU network and batches
of 128.
"""

import pickle
import warnings
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pandas as pd
import peers
import timings
import torch
from quality import regression_scores
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import scale
from tables import LARGE, SMALL, Results, both_versions, load, parser, timed

from sksgld import SGLDRegressor

CHAINS, BATCH, HIDDEN, STEPS, NOISE = 8, 128, (50, 50), 6000, 0.3
SAME_MODEL = {"activation": "relu", "noise": NOISE, "prior_scale": 1.0}
MORE_TIME = {"n_steps": 20_000, "batch_size": 400}
ROUNDS = 5
#: Fits of today's version alone: the table, the estimator and the settings.
OTHER_FITS = {
    "200 inputs": ("kin8nm", "regressor", {"n_columns": 200}),
    "400 inputs": ("kin8nm", "regressor", {"n_columns": 400}),
    "batches of 2,000": ("kin8nm", "regressor", {"batch_size": 2000, "n_steps": 3300}),
    "concrete on torch": ("concrete", "regressor", {"backend": "torch"}),
}
PREDICTIONS = [
    *product(["predict", "predict_proba", "predict_interval"], ["array", "frame", "many"]),
    ("crps", "many"),
    ("predict", "many", 32),
]

# A contender runs once and returns the chain-steps that it took.
Contender = Callable[[], int]


def sksgld_fit(X: np.ndarray, y: np.ndarray, **settings: object) -> Contender:
    """The whole of `fit`, with its validation, scaling and diagnostics."""
    model = SGLDRegressor(HIDDEN, sampler="sgld", n_steps=STEPS, n_chains=CHAINS, batch_size=BATCH)
    model.set_params(random_state=0, **settings)
    return lambda: model.fit(X, y).n_steps_ * CHAINS


def blackjax_vmap(X: np.ndarray, y: np.ndarray) -> Contender:
    """One compiled scan over steps, chains under vmap and sharing a batch; compiling is free."""
    import blackjax
    import jax
    import jax.numpy as jnp

    inputs, targets = jnp.asarray(X), jnp.asarray(y)

    def log_posterior(layers, batch):
        values = batch[0]
        for weights, bias in layers[:-1]:
            values = jax.nn.relu(values @ weights + bias)
        residuals = (values @ layers[-1][0] + layers[-1][1])[:, 0] - batch[1]
        prior = sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(layers))
        return -0.5 * (len(X) * jnp.mean(residuals**2) / NOISE**2 + prior)

    step = jax.vmap(blackjax.sgld(jax.grad(log_posterior)).step, in_axes=(0, 0, None, None))

    def advance(layers, key):
        keys = jax.random.split(key, CHAINS + 1)
        rows = jax.random.randint(keys[0], (BATCH,), 0, len(X))
        return step(keys[1:], layers, (inputs[rows], targets[rows]), 1e-7), None

    rng = np.random.default_rng(0)
    start = [
        (jnp.asarray(rng.normal(0, m**-0.5, (CHAINS, m, n))), jnp.zeros((CHAINS, n)))
        for m, n in pairwise([X.shape[1], *HIDDEN, 1])
    ]
    keys = jax.random.split(jax.random.key(0), STEPS // 2)
    run = jax.jit(lambda layers: jax.lax.scan(advance, layers, keys)[0]).lower(start).compile()
    return lambda: jax.block_until_ready(run(start)) and len(keys) * CHAINS


def deepuq_loop(X: np.ndarray, y: np.ndarray) -> Contender:
    """One chain, as it has no way to batch them, fed by a DataLoader as in its documentation."""
    from deepuq.methods import collect_posterior_samples
    from deepuq.models import MLP

    rows = torch.utils.data.TensorDataset(torch.tensor(X).float(), torch.tensor(y[:, None]).float())
    loader = torch.utils.data.DataLoader(rows, BATCH, shuffle=True)

    def run() -> int:
        model, steps = MLP(X.shape[1], list(HIDDEN), 1, p_drop=0.0), STEPS // 4
        collect_posterior_samples(model, loader, steps, 1e-6, loss_fn=torch.nn.MSELoss())
        return steps

    return run


def on_one_thread(contender: Contender) -> Contender:
    def run() -> int:
        with timings.torch_threads(1):
            return contender()

    return run


def spread(values: pd.Series) -> str:
    return "{:.5g} ({:.5g} to {:.5g})".format(*values.quantile([0.5, 0, 1]))


def in_rounds(
    results: Results, title: str, one_round: Callable[[], dict[str, float]], count: int = ROUNDS
) -> None:
    """Print the median and the range of each figure."""
    rounds = [results.measure({"part": title, "round": n}, one_round) for n in range(count)]
    print(f"\n{title}")
    for name, values in pd.DataFrame(rounds).drop(columns=["part", "round"]).items():
        print(f"| {name} | {spread(values)} |")


def compared(then: float, now: float) -> dict[str, float]:
    return {"then": then, "now": now, "times faster": then / now}


def starts(workers: dict[str, Executor]) -> dict[str, float]:
    then, now = (worker.submit(timings.start_seconds).result() for worker in workers.values())
    return compared(then["compiling"], now["compiling"]) | {"cached": now["cached"]}


def with_share(timing: dict[str, float]) -> dict[str, float]:
    return timing | {
        "share of the limit": timing["GFLOP/s"] / timings.limit(torch.get_num_threads())
    }


def same_fit(workers: dict[str, Executor], *task: object) -> dict[str, float]:
    """Today's version is given the layers, the steps and the batch that 0.2 chose."""
    then = workers["then"].submit(timings.fit, *task).result()
    same = {name: then[name] for name in ("n_steps", "batch_size")}
    same["hidden_layer_sizes"] = (then["width"],) * then["depth"]
    now = with_share(workers["now"].submit(timings.fit, *task, **same).result())
    return (
        compared(then["seconds"], now.pop("seconds"))
        | now
        | {"in kernels then": then["in kernels"]}
    )


def other_fit(data: Path, table: str, kind: str, settings: dict) -> dict[str, float]:
    return with_share(timings.fit(data, table, kind, **settings))


def one_chain(data: Path, batch_size: int) -> dict[str, float]:
    """Return how many times faster more threads make it."""
    fit = partial(timings.fit, data, "kin8nm", "regressor", n_chains=1, batch_size=batch_size)
    one, two, eight = (fit(threads=n, n_steps=4000)["seconds"] for n in (1, 2, 8))
    return {"two threads": one / two, "eight threads": one / eight}


def same_prediction(workers: dict[str, Executor], *task: object) -> dict[str, float]:
    times = [worker.submit(timings.prediction, *task).result() for worker in workers.values()]
    return compared(*(1000 * timing["seconds"] for timing in times))


def against_the_release(data: Path, released: Path, results: Results) -> None:
    in_rounds(
        results, "GFLOP/s of a large product", lambda: {n: timings.limit(int(n)) for n in "12"}
    )
    with both_versions(released) as workers:
        in_rounds(results, "seconds of a first fit", partial(starts, workers), 3)
        for task in product(["concrete", "kin8nm"], ["regressor", "classifier"]):
            in_rounds(results, f"seconds of {task}", partial(same_fit, workers, data, *task))
        for task in PREDICTIONS:
            in_rounds(
                results, f"milliseconds of {task}", partial(same_prediction, workers, data, *task)
            )


def cost_of_fewer_draws(data: Path) -> dict[str, list[float]]:
    """Return the test NLL and the megabytes saved, over five splits: with all draws, and 32."""
    found = {}
    for table in SMALL:
        rows = []
        for split in range(5):
            X, y, X_test, y_test = load(data, table, split)
            whole = SGLDRegressor(random_state=0).fit(X, y)
            models = whole, whole.subsample_draws(32)
            nlls = [-model.predict_dist(X_test).logpdf(y_test).mean() for model in models]
            rows.append(nlls + [len(pickle.dumps(model)) / 1e6 for model in models])
        found[table] = np.mean(rows, axis=0).tolist()
    return found


def step_rates(data: Path, results: Results) -> None:
    X, y = map(scale, load(data, "kin8nm", 0)[:2])
    same_model = sksgld_fit(X, y, **SAME_MODEL)
    contenders = {
        "sksgld": same_model,
        "sksgld, one thread": on_one_thread(same_model),
        "sksgld, torch back end": sksgld_fit(X, y, **SAME_MODEL, backend="torch"),
        "sksgld, default activation, prior and likelihood": sksgld_fit(X, y),
        "blackjax": blackjax_vmap(X, y),
        "deepuq": deepuq_loop(X, y),
    }

    def one_round() -> dict[str, float]:
        # These runs are for timing, and far too short for SGLD to converge.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            rates = {name: np.divide(*timed(run)) for name, run in contenders.items()}
        return rates | {
            f"ratio to {name}": rates["sksgld"] / rates[name] for name in list(rates)[1:]
        }

    in_rounds(results, "chain-steps a second", one_round)


def fit_seconds(data: Path, table: str) -> dict[str, float]:
    """Time default fits in turns; on a small table, take the median of three."""
    X, y, *_ = load(data, table, 0)
    names, turns = ["sksgld", "NGBoost"], range(3 if table in SMALL else 1)
    times = [[timed(peers.REGRESSORS[name], X, y)[1] for name in names] for _ in turns]
    return dict(zip(names, np.median(times, axis=0), strict=True))


def cross_validation_seconds(data: Path) -> dict[str, float]:
    """Time five folds of concrete. The first call with two workers starts them."""
    X, y, *_ = load(data, "concrete", 0)
    score = partial(cross_val_score, SGLDRegressor(random_state=0), X, y, cv=5)
    one, two = np.transpose(
        [[timed(partial(score, n_jobs=n))[1] for n in (1, 2)] for _ in range(4)]
    )
    return {"n_jobs=1": np.median(one), "n_jobs=2, first": two[0], "n_jobs=2": np.median(two[1:])}


def airfoil(data: Path, bde_python: Path | None) -> dict[str, float]:
    """Score by bde's protocol: a normal with the predictive mean and variance."""
    X, y, X_test, y_test = load(data, "airfoil", 0)
    if bde_python:
        prediction, seconds = peers.bde(bde_python, X, y, X_test)
    else:
        model, seconds = timed(SGLDRegressor(random_state=0, **MORE_TIME).fit, X, y)
        prediction = model.predict(X_test, return_std=True)
    return regression_scores(y_test, prediction) | {"seconds": seconds}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--bde-python", type=Path, help="an interpreter that has bde")
    arguments.add_argument("--released", type=Path, help="a folder that holds version 0.2")
    options = arguments.parse_args()
    data, results = options.data, Results(options.out, "speed")
    if options.released:
        against_the_release(data, options.released, results)
    for title, task in OTHER_FITS.items():
        in_rounds(results, title, partial(other_fit, data, *task), 3)
    for size in (512, 2000):
        in_rounds(results, f"one chain, batches of {size}", partial(one_chain, data, size), 3)
    step_rates(data, results)
    results.measure({"subsample_draws": 32}, partial(cost_of_fewer_draws, data))
    for table in SMALL + LARGE:
        results.measure({"fit": table}, partial(fit_seconds, data, table))
    results.measure({"airfoil": "sksgld"}, partial(airfoil, data, None))
    if options.bde_python:
        results.measure({"airfoil": "bde"}, partial(airfoil, data, options.bde_python))
    results.measure({"cross_val_score": "concrete"}, partial(cross_validation_seconds, data))
    print(*(row for row in results.rows if "round" not in row), sep="\n")


if __name__ == "__main__":
    main()
