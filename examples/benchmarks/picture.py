"""Draws the README's picture."""

import sys

import matplotlib.pyplot as plt
import numpy as np

from sksgld import SGLDRegressor
from sksgld.plots import PredictionBandDisplay

rng = np.random.default_rng(0)
x = np.r_[rng.uniform(-3, -0.8, 120), rng.uniform(0.8, 3, 120)]
y = np.sin(2 * x) + (0.2 + 0.05 * x) * rng.normal(size=len(x))
model = SGLDRegressor(random_state=0).fit(x[:, None], y)

figure, ax = plt.subplots(figsize=(8, 3.2), layout="constrained")
ax.scatter(x, y, 5, "black", label="training rows", zorder=3)
PredictionBandDisplay.from_estimator(model, np.linspace(-4, 4, 400)[:, None], ax=ax)
ax.set(ylim=(-2.5, 2.5), xlim=(-4, 4))
ax.legend(ncols=4, loc="lower center")
figure.savefig(sys.argv[1], dpi=100)
