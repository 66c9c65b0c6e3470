"""Steps of SGLD a second, against blackjax and deepuq, on one network with a fixed prior."""

import warnings
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from tables import timed

from sksgld import SGLDRegressor

CHAINS, BATCH, HIDDEN, STEPS, NOISE = 8, 128, (50, 50), 6000, 0.3

# A contender runs once and returns the chain-steps that it took.
Contender = Callable[[], int]


def sksgld_fit(X: np.ndarray, y: np.ndarray) -> Contender:
    """The whole of `fit`, with its validation, scaling and diagnostics."""
    model = SGLDRegressor(HIDDEN, sampler="sgld", n_steps=STEPS, n_chains=CHAINS, batch_size=BATCH)
    model.set_params(activation="relu", noise=NOISE, prior_scale=1.0, random_state=0)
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


def race(X: np.ndarray, y: np.ndarray) -> Callable[[], dict[str, float]]:
    """Return a function that runs each contender once."""
    contenders = {
        "sksgld": sksgld_fit(X, y),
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

    return one_round
