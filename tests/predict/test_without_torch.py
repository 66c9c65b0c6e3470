"""A process that only predicts needs none of the packages that the manual says it can lack."""

import pickle
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import serve
from helpers import normals, quick, short_runs
from numpy.testing import assert_allclose

from sksgld import SGLDClassifier, censored
from sksgld._utils.late import load
from sksgld._utils.saved import Saved

ROOT = Path(__file__).parents[2]
# It prints the saved types that the package knows of, and loads models of every released format.
LOAD = """
import lzma, pickle, sys, sksgld
for path in sys.argv[1:]:
    saved = pickle.loads(lzma.open(path).read())
    saved["model"].predict_uq(saved["X_test"])
assert "torch" not in sys.modules
print(*sksgld._utils.saved.Saved._types)
"""


def needed_only_to_fit():
    """Return the dependencies that the recipe for serving leaves out."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    every = {re.match(r"[\w-]+", line)[0] for line in project["dependencies"]}
    recipe = re.search(r"--no-deps .*\npip install (.*)", (ROOT / "docs/serving.md").read_text())
    return sorted(n.replace("-", "_") for n in every - set(re.findall(r"[a-z][\w-]+", recipe[1])))


def cases():
    x, noise = normals(2, 150)
    X = pd.DataFrame(
        {"x": x, "arm": np.arange(150) % 2, "shop": [f"s{i % 20}" for i in range(150)]}
    )
    X = X.assign(day=pd.date_range("2024-01-01", periods=150), kind=list("abc") * 50)
    y, counts = x + noise, np.floor(np.exp(x / 2 + noise / 2))
    new = X.assign(x=X["x"].mask(x > 1), shop=X["shop"].mask(x < -1, "new"))
    yield "default", quick(unshrunk_features=["arm"]).fit(X, y), new, y
    yield "log scale", quick(backend="torch").fit(X, np.exp(2 * y)), new, np.exp(2 * y)
    yield "censored", quick().fit(X, z := censored(y, np.where(x > 1, np.inf, y))), new, z
    yield "classes", quick(SGLDClassifier, class_weight="balanced").fit(X, y > 1), new, y > 1
    X = np.c_[x, np.linspace(1, 2, 150)]
    yield "exposure", quick(exposure=1).fit(X, counts), X, counts
    yield "float64", quick(sampler="langevin", likelihood="student_t").fit(X, y), X, y


@short_runs
@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore:More than 20 figures", "ignore::UserWarning")
def test_every_call_gives_the_same_answer_where_torch_cannot_be_imported(tmp_path):
    absent, path = needed_only_to_fit(), tmp_path / "models"
    assert "torch" in absent
    path.write_bytes(pickle.dumps({name: (pickle.dumps(m), X, y) for name, m, X, y in cases()}))
    subprocess.run([sys.executable, serve.__file__, path, *absent], check=True)
    found = pickle.loads(path.with_suffix(".out").read_bytes())
    for name, expected in serve.all_answers(path).items():
        for own, other in zip(found[name], expected, strict=True):
            assert np.isfinite(own).all()
            assert_allclose(own, other, rtol=1e-9, err_msg=name)


@pytest.mark.thorough
def test_a_new_process_knows_every_saved_type_and_format():
    paths = [*(ROOT / "tests/saved").glob("regressor_*.pickle.xz")]
    paths += (ROOT / "tests/saved").glob("classifier_*.pickle.xz")
    known = subprocess.check_output([sys.executable, "-W", "ignore", "-c", LOAD, *paths], text=True)
    load("sksgld._estimators.fit")
    ours = {name for name, kind in Saved._types.items() if kind.__module__.startswith("sksgld")}
    assert len(paths) >= 6
    assert ours == set(known.split())
