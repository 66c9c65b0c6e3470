"""Any fit gives sound predictions, or an error of ours that names the cause."""

import re
import traceback

import hypothesis
import numpy as np
import pytest
from helpers import ESTIMATORS, SAMPLERS, all_predictions, shifted, short_runs
from hypothesis import given, settings
from hypothesis import strategies as st

from sksgld import SGLDRegressor

SCALES = st.sampled_from([1e-30, 1e-6, 1.0, 1.0, 1e6, 1e30])
SETTINGS = st.fixed_dictionaries(
    {
        "hidden_layer_sizes": st.sampled_from([(), (1,), (4, 3)]),
        "activation": st.sampled_from(["relu", "tanh", "logistic", "silu"]),
        "sampler": st.sampled_from(SAMPLERS),
        "n_steps": st.integers(1, 70),
        "n_chains": st.integers(1, 3),
    },
    optional={
        "step_size": st.sampled_from([1e-9, 1e-2, 100.0]),
        "schedule": st.sampled_from(["polynomial", "cosine", "cyclical"]),
        "burn_in": st.sampled_from([0, 0.9, 20]),
        "thin": st.integers(1, 9),
        "batch_size": st.integers(1, 40),
        "prior_scale": st.sampled_from([1e-4, 1.0, 1e4, "per_unit"]),
        "standardize": st.booleans(),
    },
)
NOISE = st.fixed_dictionaries(
    {},
    optional={
        "noise": st.sampled_from(["constant", "heteroscedastic", 1e-3, 10.0]),
        "likelihood": st.just("student_t"),
    },
)


@short_runs
@pytest.mark.thorough
@hypothesis.seed(shifted(0))
@settings(max_examples=250, deadline=None, database=None)
@given(
    kind=st.sampled_from(ESTIMATORS),
    shape=st.tuples(st.integers(1, 30), st.integers(1, 5)),
    dtype=st.sampled_from(["float64", "float32", "int64", "bool"]),
    scales=st.tuples(SCALES, SCALES, st.sampled_from([1e-3, 1.0, 1.0, 1e5])),
    missing=st.sampled_from([0, 0.3, 1]),
    options=SETTINGS,
    noise=NOISE,
    seed=st.integers(0, 1000),
)
def test_sound_or_refused(kind, shape, dtype, scales, missing, options, noise, seed):
    rng = np.random.default_rng(shifted(seed))
    X = (3 * rng.normal(size=shape)).astype(dtype)
    if dtype.startswith("float"):
        X = np.where(rng.random(shape) < missing, np.nan, X * scales[0]).astype(dtype)
    regression = kind is SGLDRegressor
    y = rng.normal(size=len(X)) * scales[1] if regression else rng.integers(3, size=len(X))
    model = kind(random_state=shifted(seed), **options, **(noise if regression else {}))
    try:
        model.fit(X, y, rng.uniform(0.5, 2, len(X)) * scales[2])
    except ValueError as error:
        origin, message = traceback.extract_tb(error.__traceback__)[-1].filename, str(error)
    else:
        all_predictions(model, X)
        uq = model.predict_uq(X)
        assert (uq.epistemic_var >= 0).all()
        assert (uq.aleatoric_var > 0).all() if regression else np.allclose(uq.probs.sum(1), 1)
        assert "nan" not in model.diagnostics_.summary()
        return
    assert "sksgld" in origin
    # An error may blame only what was set: a divergence under step_size="auto" is a fault.
    causes = {
        "step_size": "step_size=[\\d.e+-]+ is too large",
        "burn_in": "^burn_in=",
        "thin": "^thin=",
        "batch_size": "^batch_size=",
        "prior_scale": "^prior_scale='per_unit'",
    }
    allowed = [pattern for name, pattern in causes.items() if name in options]
    if not options.get("standardize", True) and max(scales[:2]) > 1:
        allowed.append("Keep standardize=True")
    tiny_noise = regression and isinstance(noise.get("noise"), float) and scales[1] > 1
    if tiny_noise or options.get("prior_scale") == 1e4:
        allowed.append("any given noise or prior_scale")
    assert re.search("|".join([*allowed, "1 sample", "one class"]), message)
