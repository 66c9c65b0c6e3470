"""Predictive moments beside those of NumPyro's NUTS, on a small network and one of default size."""

from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.diagnostics import split_gelman_rubin
from numpyro.distributions import InverseGamma, Normal
from numpyro.infer import MCMC, NUTS
from tables import timed

from sksgld import SGLDRegressor

NOISE_PRIOR, N_CHAINS = (2.0, 0.1), 4


class Case(NamedTuple):
    hidden: tuple[int, ...]
    activation: str
    prior_scale: float
    n_rows: int
    #: Of NUTS: a chain's draws, after half as many of warm-up, and its deepest tree.
    n_draws: int
    depth: int
    settings: dict[str, dict]

    def forward(self, layers, X):
        for layer in layers[:-1]:
            X = getattr(jax.nn, self.activation)(self.prior_scale * (X @ layer[:-1] + layer[-1]))
        return self.prior_scale * (X @ layers[-1][:-1] + layers[-1][-1])[:, 0]

    def model(self, X, y):
        sizes = enumerate(pairwise([X.shape[1], *self.hidden, 1]))
        layers = [numpyro.sample(str(i), Normal().expand((m + 1, n))) for i, (m, n) in sizes]
        variance = numpyro.sample("variance", InverseGamma(*NOISE_PRIOR))
        numpyro.sample("y", Normal(self.forward(layers, X), jnp.sqrt(variance)), obs=y)

    def nuts(self, X, y, X_test, seed):
        kernel = NUTS(self.model, target_accept_prob=0.9, max_tree_depth=self.depth)
        lengths = {"num_warmup": self.n_draws // 2, "num_samples": self.n_draws}
        run = MCMC(
            kernel, num_chains=N_CHAINS, chain_method="sequential", progress_bar=False, **lengths
        )
        run.run(jax.random.key(seed), X, y)
        draws = run.get_samples()
        layers = [draws[str(i)] for i in range(len(self.hidden) + 1)]
        means = np.asarray(jax.vmap(self.forward, in_axes=(0, None))(layers, X_test))
        worst = split_gelman_rubin(means.reshape(N_CHAINS, self.n_draws, -1)).max()
        print(f"NUTS: the largest R-hat of a prediction is {worst:.3f}")
        return means, float(draws["variance"].mean())

    def ours(self, X, y, X_test, settings):
        estimator = SGLDRegressor(self.hidden, activation=self.activation, standardize=False)
        estimator.set_params(noise="constant", noise_prior=NOISE_PRIOR, random_state=0)
        estimator.set_params(prior_scale=self.prior_scale, **settings)
        means = estimator.fit(X, y).predict_draws(X_test).reshape(-1, len(X_test))
        return means, estimator.predict_uq(X_test).aleatoric_var.mean()


LONG, EXACT = {"n_steps": 30_000, "thin": 30}, {"sampler": "langevin"}
SHARED = {'`"auto"`': {}, '`"auto"`, 30,000 steps': LONG, '`"langevin"`': EXACT}
BATCHES = {f'`"auto"`, batches of {size}': {"batch_size": size} for size in (25, 200)}
CASES = [
    Case((8,), "tanh", 1.0, 100, 2000, 10, SHARED | {'`"langevin"`, 30,000 steps': EXACT | LONG}),
    Case((32, 32, 32), "silu", 0.4, 200, 400, 8, SHARED | BATCHES),
]


def compare(case: Case) -> None:
    rng = np.random.default_rng(0)
    X, X_test = rng.normal(size=(case.n_rows, 2)), 1.5 * rng.normal(size=(200, 2))
    y = np.sin(2 * X[:, 0]) + 0.5 * X[:, 0] * X[:, 1] + 0.2 * rng.normal(size=len(X))
    rows, contrasts = np.vstack([X_test, X]), np.c_[np.ones(len(X)), X[:, 1] > 0, X[:, 0]]

    def summary(means: np.ndarray, noise: float) -> tuple[np.ndarray, ...]:
        """Last come the sd of the training rows' average, of a half's average and of a slope."""
        new, seen = np.hsplit(means, [len(X_test)])
        return new.mean(0), new.std(0), np.sqrt(new.var(0) + noise), (seen @ contrasts).std(0)

    mean, epistemic, total, averages = summary(*case.nuts(X, y, rows, 0))
    runs = {"NUTS, another seed": timed(case.nuts, X, y, rows, 1)}
    runs |= {name: timed(case.ours, X, y, rows, own) for name, own in case.settings.items()}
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
    for case in CASES:
        print(f"\n{case.hidden} {case.activation} units", flush=True)
        compare(case)
