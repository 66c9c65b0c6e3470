"""Forecast what eleven firms will invest, and the budget for each year and each firm.

The data are Grunfeld's (1958), in millions of 1947 dollars, as the package statsmodels has them.
"""

import sys

from matplotlib import pyplot
from statsmodels.datasets import grunfeld

from sksgld import SGLDRegressor, plots, predict_total

X = grunfeld.load_pandas().data
y = X.pop("invest")
later = X["year"] > 1950

model = SGLDRegressor(random_state=0).fit(X[~later], y[~later])
print(f"The time is {model.time_!r}.", *model.diagnostics_.backtest, sep="\n  ")

for by in ("year", "firm"):
    budget = predict_total(model, X[later], by=by)
    print(budget.assign(actual=y[later].groupby(X[by]).sum()).round(1))

plots.PredictionBandDisplay.from_estimator(model, X, y, feature="year").ax_.set_yscale("log")
if "--quick" not in sys.argv:
    pyplot.show()
