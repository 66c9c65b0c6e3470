"""Speed: against the torch back end, version 0.1, blackjax, deepuq, NGBoost and bde.

Contenders take turns, round after round, so that a noisy machine slows them alike. Run nothing else
meanwhile. For the step rates every one runs SGLD on kin8nm with a 50 x 50 ReLU network and batches
of 128.
"""

import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path

import backends
import numpy as np
import peers
import torch
from quality import regression_scores
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import scale
from tables import LARGE, SMALL, Results, load, parser, timed

from sksgld import SGLDRegressor

CHAINS, BATCH, HIDDEN, STEPS, NOISE = 8, 128, (50, 50), 6000, 0.3
SAME_MODEL = {"activation": "relu", "noise": NOISE, "prior_scale": 1.0}
MORE_TIME = {"n_steps": 20_000, "batch_size": 400}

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
        before = torch.get_num_threads()
        torch.set_num_threads(1)
        steps = contender()
        torch.set_num_threads(before)
        return steps

    return run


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
            return {name: np.divide(*timed(run)) for name, run in contenders.items()}

    rounds = [results.measure({"rates": 0, "round": number}, one_round) for number in range(5)]
    print("| contender | chain-steps a second | sksgld's ratio to it |\n| --- | --- | --- |")
    for name in contenders:
        ratios = np.quantile([row["sksgld"] / row[name] for row in rounds], [0.5, 0, 1])
        rate = np.median([row[name] for row in rounds])
        print(f"| {name} | {rate:,.0f} | " + "{:.2f} ({:.2f} to {:.2f}) |".format(*ratios))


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
    arguments.add_argument("--released", type=Path, help="a folder with version 0.1 installed")
    options = arguments.parse_args()
    data, results = options.data, Results(options.out, "speed")
    results.measure({"start": "seconds"}, backends.start_seconds)
    backends.fits(data, results)
    if options.released:
        backends.predictions(data, options.released, results)
    results.measure({"subsample_draws": 32}, partial(backends.cost_of_fewer_draws, data))
    step_rates(data, results)
    for table in SMALL + LARGE:
        results.measure({"fit": table}, partial(fit_seconds, data, table))
    results.measure({"airfoil": "sksgld"}, partial(airfoil, data, None))
    if options.bde_python:
        results.measure({"airfoil": "bde"}, partial(airfoil, data, options.bde_python))
    results.measure({"cross_val_score": "concrete"}, partial(cross_validation_seconds, data))
    print(*(row for row in results.rows if "round" not in row), sep="\n")


if __name__ == "__main__":
    main()
