"""Predictive moments beside those of NumPyro's NUTS, on one small model with 8 tanh units."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.diagnostics import split_gelman_rubin
from numpyro.distributions import InverseGamma, Normal
from numpyro.infer import MCMC, NUTS
from tables import timed

from sksgld import SGLDRegressor

UNITS, NOISE_PRIOR = 8, (2.0, 0.1)


def forward(weights, X):
    hidden = jnp.tanh(X @ weights["first"][:-1] + weights["first"][-1])
    return hidden @ weights["second"][:-1] + weights["second"][-1]


def model(X, y):
    shapes = {"first": (X.shape[1] + 1, UNITS), "second": (UNITS + 1,)}
    weights = {name: numpyro.sample(name, Normal().expand(shape)) for name, shape in shapes.items()}
    variance = numpyro.sample("variance", InverseGamma(*NOISE_PRIOR))
    numpyro.sample("y", Normal(forward(weights, X), jnp.sqrt(variance)), obs=y)


def nuts(X, y, X_test, seed):
    kernel = NUTS(model, target_accept_prob=0.9)
    lengths = {"num_warmup": 1000, "num_samples": 2000, "num_chains": 4}
    run = MCMC(kernel, chain_method="sequential", progress_bar=False, **lengths)
    run.run(jax.random.key(seed), X, y)
    draws = run.get_samples()
    means = np.asarray(jax.vmap(forward, in_axes=(0, None))(draws, X_test))
    worst = split_gelman_rubin(means.reshape(4, 2000, -1)).max()
    print(f"NUTS: the largest R-hat of a prediction is {worst:.3f}")
    return means.mean(0), means.std(0), np.sqrt(means.var(0) + float(draws["variance"].mean()))


def ours(X, y, X_test, settings):
    estimator = SGLDRegressor((UNITS,), activation="tanh", prior_scale=1.0, standardize=False)
    estimator.set_params(noise="constant", noise_prior=NOISE_PRIOR, random_state=0, **settings)
    uq = estimator.fit(X, y).predict_uq(X_test)
    return uq.mean, np.sqrt(uq.epistemic_var), np.sqrt(uq.total_var)


def main() -> None:
    rng = np.random.default_rng(0)
    X, X_test = rng.normal(size=(100, 2)), 1.5 * rng.normal(size=(200, 2))
    y = np.sin(2 * X[:, 0]) + 0.5 * X[:, 0] * X[:, 1] + 0.2 * rng.normal(size=100)
    mean, epistemic, total = nuts(X, y, X_test, 0)
    runs = {"NUTS, another seed": timed(nuts, X, y, X_test, 1)}
    for sampler in ("auto", "langevin"):
        for settings in ({}, {"n_steps": 30_000, "thin": 30}):
            name = f'`"{sampler}"`, {settings.get("n_steps", "default")} steps'
            runs[name] = timed(ours, X, y, X_test, settings | {"sampler": sampler})
    for name, (moments, seconds) in runs.items():
        gap = np.abs(moments[0] - mean) / epistemic
        ratios = (
            np.quantile(r, [0.5, 0.05, 0.95]) for r in (moments[1] / epistemic, moments[2] / total)
        )
        cells = " | ".join("{:.2f} ({:.2f} to {:.2f})".format(*ratio) for ratio in ratios)
        print(f"| {name} | {np.median(gap):.2f} ({gap.max():.2f}) | {cells} | {seconds:.0f} |")


if __name__ == "__main__":
    main()
