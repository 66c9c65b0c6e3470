"""Draws the pictures of the README and the manual, into the folder that is given."""

import re
import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from sksgld import SGLDRegressor
from sksgld.plots import EffectDisplay, PredictionBandDisplay

ROOT = Path(__file__).parents[2]


def first_snippet(page: str) -> dict[str, Any]:
    """Run a page's first snippet, and return its names."""
    names: dict[str, Any] = {}
    exec(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)[0], names)
    return names


def shops() -> Figure:
    found = first_snippet("README.md")
    new, totals, curve = found["new"], found["totals"], found["curve"]
    sales, own = found["y"][new.index], new["shop"] == "C"
    figure, (rows, sums, effect) = plt.subplots(
        1, 3, figsize=(10, 2.8), layout="constrained", width_ratios=[4, 2, 3]
    )
    rows.vlines(np.arange(1, own.sum() + 1), *found["intervals"][own].T, lw=5, alpha=0.4)
    rows.scatter(np.arange(1, own.sum() + 1), sales[own], 12, "black", label="what happened")
    rows.set(title="predict_interval", xlabel="days ahead, in shop C", ylabel="Sales")
    sums.vlines(totals.index, totals["lower"], totals["upper"], lw=14, alpha=0.4)
    sums.scatter(totals.index, [sales[new["shop"] == s].sum() for s in totals.index], 12, "black")
    sums.set(title="predict_total", xlabel="shop", ylabel="Sales in four weeks", xmargin=0.3)
    EffectDisplay([curve], name="estimate", ylabel="Mean sales").plot(ax=effect)
    truth = np.mean([30, 40, 60]) * 9 / 7 / curve.index
    effect.plot(curve.index, truth, "k--", lw=1, label="truth")
    effect.set(title="effect_curve")
    rows.set_ylim(0, 60)
    rows.legend(loc="upper left")
    effect.legend()
    return figure


def bands() -> Figure:
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(-3, -0.8, 120), rng.uniform(0.8, 3, 120)]
    y = np.sin(2 * x) + (0.2 + 0.05 * x) * rng.normal(size=len(x))
    model = SGLDRegressor(random_state=0).fit(x[:, None], y)
    figure, ax = plt.subplots(figsize=(8, 3.2), layout="constrained")
    ax.scatter(x, y, 5, "black", label="training rows", zorder=3)
    PredictionBandDisplay.from_estimator(model, np.linspace(-4, 4, 400)[:, None], ax=ax)
    ax.set(ylim=(-2.5, 2.5), xlim=(-4, 4))
    ax.legend(ncols=4, loc="lower center")
    return figure


def survival() -> Figure:
    first_snippet("docs/survival.md")
    return plt.gcf()


def panel() -> Figure:
    first_snippet("docs/forecasts.md")
    plt.gcf().set_size_inches(8, 4)
    return plt.gcf()


def reasons() -> Figure:
    first_snippet("docs/explanations.md")
    return plt.gcf()


if __name__ == "__main__":
    for draw in (shops, bands, survival, panel, reasons):
        draw().savefig(Path(sys.argv[1]) / f"{draw.__name__}.png", dpi=100)
