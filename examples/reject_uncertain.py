"""Hand the most uncertain digits to a person, and classify the rest."""

import sys

import numpy as np
from sklearn.datasets import load_digits

import sksgld

X, y = load_digits(return_X_y=True)
model = sksgld.SGLDClassifier(n_steps=300 if "--quick" in sys.argv else "auto", random_state=0)
uq = sksgld.cross_val_predict_uq(model, X, y, cv=3)

wrong = uq.probs.argmax(1) != y
for share in (0, 0.05, 0.1, 0.2):
    kept = uq.entropy <= np.quantile(uq.entropy, 1 - share)
    print(f"Rejecting {share:.0%}: error {wrong[kept].mean():.2%} on the rest")
