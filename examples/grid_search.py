"""A grid search by negative log likelihood over a pipeline with mixed columns."""

import sys

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, TargetEncoder

import sksgld
from sksgld.metrics import neg_nll_scorer

n_steps = 200 if "--quick" in sys.argv else "auto"

rng, n = np.random.default_rng(0), 400
area, street = rng.lognormal(4.3, 0.4, n), rng.integers(60, size=n)
heating = rng.choice(["gas", "electric", "district"], n)
price = 3 * area + 20 * np.sin(street) + 40 * (heating == "district") + 12 * rng.standard_t(2, n)
homes = pd.DataFrame({"area": area, "street": [f"street {s}" for s in street], "heating": heating})
homes.loc[::15, "heating"] = None

# "heating" passes through as text, with its missing cells: the estimator encodes it.
columns = make_column_transformer(
    (FunctionTransformer(np.log), ["area"]),
    (TargetEncoder(target_type="continuous"), ["street"]),
    remainder="passthrough",
).set_output(transform="pandas")
pipeline = make_pipeline(columns, sksgld.SGLDRegressor(n_steps=n_steps, random_state=0))
grid = {
    "sgldregressor__likelihood": ["gaussian", "student_t"],
    "sgldregressor__hidden_layer_sizes": [(), (16,)],
}
search = GridSearchCV(pipeline, grid, scoring=neg_nll_scorer, cv=3).fit(homes, price)

print(f"Best NLL {-search.best_score_:.2f} with {search.best_params_}")
print(sksgld.predict_uq(search, homes.head()).to_frame())
