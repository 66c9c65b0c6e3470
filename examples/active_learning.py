"""Label the rows that the model knows least about, against labelling at random.

The pool is lopsided, as real ones are: most rows lie in one small region.
"""

import sys
import warnings

import numpy as np
from sklearn.metrics import root_mean_squared_error

from sksgld import SGLDRegressor

n_steps, n_rounds = (300, 3) if "--quick" in sys.argv else (1000, 8)
warnings.filterwarnings("ignore", "X may be broken")  # The first labels are unlike the test rows.


def truth(X):
    return np.sin(2 * X[:, 0]) + 0.5 * X[:, 1] ** 2


rng = np.random.default_rng(0)
pool = np.vstack([rng.normal(0, 0.3, (900, 2)), rng.uniform(-2, 2, (100, 2))])
labels, X_test = truth(pool) + 0.1 * rng.normal(size=1000), rng.uniform(-2, 2, (500, 2))

for strategy in ("epistemic variance", "random"):
    chosen, errors = list(range(20)), []
    for _ in range(n_rounds):
        model = SGLDRegressor(n_steps=n_steps, random_state=0).fit(pool[chosen], labels[chosen])
        errors.append(root_mean_squared_error(truth(X_test), model.predict(X_test)))
        score = rng.random(1000) if strategy == "random" else model.predict_uq(pool).epistemic_var
        score[chosen] = -1
        chosen += list(np.argsort(score)[-8:])
    print(f"RMSE by round, choosing by {strategy}:", *(f"{error:.2f}" for error in errors))
