"""Saves the estimators and the skorch nets in the current format, with their predictions.

Run it once for each new format. Files of a released format are never written again.
"""

import lzma
import pickle
from pathlib import Path

import numpy as np
import torch

from sksgld import SGLDClassifier, SGLDRegressor
from sksgld._storage.formats import FORMAT
from sksgld.samplers import Langevin
from sksgld.skorch import SGLDNetClassifier, SGLDNetRegressor


def save(name, contents):
    with lzma.open(Path(__file__).with_name(f"{name}_format_{FORMAT}.pickle.xz"), "xb") as file:
        pickle.dump(contents, file, protocol=4)


rng = np.random.default_rng(0)
X = np.array([[a, b, "uvw"[i % 3]] for i, (a, b) in enumerate(rng.normal(size=(60, 2)))], object)
signal = X[:, 0].astype(float) + rng.normal(0, 0.3, 60)
X[::10, 1] = None
X_test = np.vstack([X[:4], np.array([[1e3, 0.0, "unseen"]], object)])
options = {
    "hidden_layer_sizes": (3, 2),
    "n_steps": 300,
    "thin": 15,
    "n_chains": 2,
    "random_state": 0,
}

for name, model, y in [
    ("regressor", SGLDRegressor(**options), 100 + 10 * signal),
    (
        "classifier",
        SGLDClassifier(sampler=Langevin(), **options),
        np.where(signal > 0, "up", "down"),
    ),
]:
    uq = model.fit(X, y).predict_uq(X_test)
    expected = {
        "mean": uq.mean,
        "total_var": uq.total_var,
        "importances": model.feature_importances_,
    }
    save(name, {"model": model, "X": X, "y": y, "X_test": X_test} | expected)

torch.manual_seed(0)
X, nets = X[:, :1].astype(np.float32), []
for kind, n_outputs, y in [
    (SGLDNetRegressor, 1, signal[:, None].astype(np.float32)),
    (SGLDNetClassifier, 2, (signal > 0).astype(np.int64)),
]:
    net = kind(torch.nn.Linear(1, n_outputs), max_epochs=6, thin=1, verbose=0).fit(X, y)
    nets.append((net, X, y, net.predict_uq(X).total_var))
save("skorch", nets)
