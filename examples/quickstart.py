"""Both estimators on scikit-learn's bundled data, with no tuning and no scaling."""

import numpy as np
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.model_selection import train_test_split

from sksgld import SGLDClassifier, SGLDRegressor, metrics

X, X_test, y, y_test = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
classifier = SGLDClassifier(random_state=0).fit(X, y)
uq, wrong = classifier.predict_uq(X_test), classifier.predict(X_test) != y_test
print(f"Breast cancer: accuracy {1 - wrong.mean():.1%}")
print(f"  entropy where right {uq.entropy[~wrong].mean():.2f}", end=", ")
print(f"where wrong {uq.entropy[wrong].mean():.2f}")

X, X_test, y, y_test = train_test_split(*load_diabetes(return_X_y=True), random_state=0)
regressor = SGLDRegressor(bounds=(0, None), random_state=0).fit(X, y)  # y cannot be negative.
coverage = metrics.interval_coverage(y_test, regressor.predict_interval(X_test, 0.9))
print(f"Diabetes: 90% intervals cover {coverage:.1%} of the test rows")
for name, rows in [("test rows", X_test), ("rows five times further out", 5 * X_test[:10])]:
    uq = regressor.predict_uq(rows)
    epistemic, noise = np.sqrt([uq.epistemic_var.mean(), uq.aleatoric_var.mean()])
    print(f"  uncertainty on {name}: epistemic {epistemic:.0f}, noise {noise:.0f}")
print(regressor.diagnostics_)
