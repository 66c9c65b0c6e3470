"""Predictions beside those of NumPyro's NUTS, on a network of about the default size."""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.diagnostics import split_gelman_rubin
from numpyro.distributions import InverseGamma, Normal
from numpyro.infer import MCMC, NUTS
from tables import timed

from sksgld import SGLDRegressor

HIDDEN, PRIOR_SCALE, NOISE_PRIOR, N_ROWS = (32, 32, 32), 0.4, (2.0, 0.1), 200
N_CHAINS, N_DRAWS, TREE_DEPTH = 4, 400, 8
SETTINGS = {
    "the default": {},
    "30,000 steps": {"n_steps": 30_000, "thin": 30},
    "batches of 25": {"batch_size": 25},
    "langevin": {"sampler": "langevin"},
}


def forward(layers, X):
    for layer in layers[:-1]:
        X = jax.nn.silu(PRIOR_SCALE * (X @ layer[:-1] + layer[-1]))
    return PRIOR_SCALE * (X @ layers[-1][:-1] + layers[-1][-1])[:, 0]


def model(X, y):
    sizes = enumerate(pairwise([X.shape[1], *HIDDEN, 1]))
    layers = [numpyro.sample(str(i), Normal().expand((m + 1, n))) for i, (m, n) in sizes]
    variance = numpyro.sample("variance", InverseGamma(*NOISE_PRIOR))
    numpyro.sample("y", Normal(forward(layers, X), jnp.sqrt(variance)), obs=y)


def nuts(X, y, X_test, seed):
    kernel = NUTS(model, target_accept_prob=0.9, max_tree_depth=TREE_DEPTH)
    lengths = {"num_warmup": N_DRAWS // 2, "num_samples": N_DRAWS}
    run = MCMC(
        kernel, num_chains=N_CHAINS, chain_method="sequential", progress_bar=False, **lengths
    )
    run.run(jax.random.key(seed), X, y)
    draws = run.get_samples()
    layers = [draws[str(i)] for i in range(len(HIDDEN) + 1)]
    means = np.asarray(jax.vmap(forward, in_axes=(0, None))(layers, X_test))
    worst = split_gelman_rubin(means.reshape(N_CHAINS, N_DRAWS, -1)).max()
    print(f"NUTS: the largest R-hat of a prediction is {worst:.3f}")
    return means, float(draws["variance"].mean())


def ours(X, y, X_test, settings):
    estimator = SGLDRegressor(HIDDEN, prior_scale=PRIOR_SCALE, standardize=False, **settings)
    estimator.set_params(noise="constant", noise_prior=NOISE_PRIOR, random_state=0)
    means = estimator.fit(X, y).predict_draws(X_test).reshape(-1, len(X_test))
    return means, estimator.predict_uq(X_test).aleatoric_var.mean()


def main() -> None:
    rng = np.random.default_rng(0)
    X, X_test = rng.normal(size=(N_ROWS, 2)), 1.5 * rng.normal(size=(200, 2))
    y = np.sin(2 * X[:, 0]) + 0.5 * X[:, 0] * X[:, 1] + 0.2 * rng.normal(size=len(X))
    rows, contrasts = np.vstack([X_test, X]), np.c_[np.ones(len(X)), X[:, 1] > 0, X[:, 0]]

    def summary(means: np.ndarray, noise: float) -> tuple[np.ndarray, ...]:
        """Last come the sd of the training rows' average, of a half's average and of a slope."""
        new, seen = np.hsplit(means, [len(X_test)])
        return new.mean(0), new.std(0), np.sqrt(new.var(0) + noise), (seen @ contrasts).std(0)

    mean, epistemic, total, averages = summary(*nuts(X, y, rows, 0))
    runs = {"NUTS, another seed": timed(nuts, X, y, rows, 1)}
    runs |= {name: timed(ours, X, y, rows, own) for name, own in SETTINGS.items()}
    for name, (draws, seconds) in runs.items():
        moments = summary(*draws)
        gap = np.abs(moments[0] - mean) / epistemic
        ratios = (
            np.quantile(r, [0.5, 0.05, 0.95]) for r in (moments[1] / epistemic, moments[2] / total)
        )
        cells = " | ".join("{:.2f} ({:.2f} to {:.2f})".format(*ratio) for ratio in ratios)
        cells += " | " + ", ".join(f"{ratio:.2f}" for ratio in moments[3] / averages)
        print(f"| {name} | {np.median(gap):.2f} ({gap.max():.2f}) | {cells} | {seconds:.0f} |")


if __name__ == "__main__":
    main()
