"""Fits sklearn-contrib-bde's small published example on the arrays in a file, and overwrites it.

`peers.bde` runs this under another interpreter, because bde pins its own JAX and scikit-learn.
"""

import os
import sys
import time

import numpy as np

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=8"

from bde import BdeRegressor
from bde.loss import GaussianNLL

arrays = dict(np.load(sys.argv[1]))
model = BdeRegressor(
    n_members=8,
    hidden_layers=[16, 16],
    loss=GaussianNLL(),
    epochs=200,
    patience=10,
    warmup_steps=5000,
    n_samples=2000,
    n_thinning=2,
    seed=0,
)
started = time.perf_counter()
model.fit(arrays["X"], arrays["y"])
seconds = time.perf_counter() - started
mean, std = model.predict(arrays["test"], mean_and_std=True)
np.savez(sys.argv[1], mean=np.ravel(mean), std=np.ravel(std), seconds=seconds)
