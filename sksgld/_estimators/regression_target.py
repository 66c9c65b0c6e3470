"""The regressor's target and noise: from y's units to the network's, and back."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from sklearn.utils import check_array

from sksgld._checks import check_option, check_positive, is_number
from sksgld._estimators.fitting import State
from sksgld._estimators.settings import Settings
from sksgld._input.features import apply_features
from sksgld._input.labels import as_complete_array
from sksgld._input.scaling import center_and_scale, has_spread
from sksgld._model.likelihoods import NOISE_FAMILIES, LocationScale
from sksgld._model.spec import Spec
from sksgld._prediction.ensemble import Ensemble, as_double
from sksgld._prediction.mixture import Mixture

# How far the log noise variance may move from its overall level, for each chain in turn. Under
# "mixed", the chain with constant noise guards the others against a confident miss.
_BOUNDS = {"constant": (), "heteroscedastic": (4.0,), "mixed": (3.0, 0.0, 4.0, 2.0)}
_MAX_MIXED_ROWS = 2000  # More rows pin the noise down, and the guard only widens intervals.
# With fewer rows, some draws give a row a huge variance, which then rules the mean variance.
_MIN_FULL_BOUND_ROWS = 200
_CONSTANT_TARGET_WIDTH = 1e-6
_MAX_WARM_SHIFT = 10  # In standard deviations of the first fit's target.
_MAX_TARGET = 1e140  # Variances must not overflow.


def check_noise_settings(estimator: Any) -> None:
    """Refuse bad values of the arguments that only the regressor has."""
    check_positive("noise", estimator.noise, "auto", *_BOUNDS)
    check_option("likelihood", estimator.likelihood, NOISE_FAMILIES)
    prior = estimator.noise_prior
    pair = np.shape(prior) == (2,) and all(is_number(v) and v > 0 for v in prior)
    if not pair:
        check_option("noise_prior", prior, ["auto"], "a pair of positive numbers (shape, scale)")


def read_regression_target(y: Any, weights: np.ndarray, estimator: Any) -> np.ndarray:
    """Return y as a float64 (row, target) array."""
    y = as_complete_array(y)
    if y.dtype.kind in "mM":
        raise ValueError("y holds dates or durations. Turn it into numbers, such as days.")
    if y.dtype.kind in "OUS":
        try:
            y = y.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"y must hold numbers ({error}). For labels, use SGLDClassifier."
            ) from None
    values = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y", estimator=estimator)
    if np.count_nonzero(weights) == 1 and weights.sum() < 2:
        raise ValueError("Got 1 sample, which says nothing of the noise; at least 2 are needed.")
    if np.abs(values).max() > _MAX_TARGET:
        raise ValueError(
            f"y reaches {np.abs(values).max():.3g}: its variance overflows. Rescale it."
        )
    return values.reshape(len(values), -1)


def check_warm_target(values: np.ndarray, target: State, standardize: bool) -> None:
    """Refuse targets that the chains of the last fit, with its scaling, cannot reach."""
    if values.shape[1] != (known := len(target["scale"])):
        raise ValueError(f"warm_start=True needs {known} target(s); got {values.shape[1]}.")
    shift = np.median(np.abs(values - target["center"]) / target["scale"], axis=0).max()
    if standardize and shift > _MAX_WARM_SHIFT:
        raise ValueError(
            f"warm_start=True keeps the first fit's scaling, but y now lies {shift:.3g} standard "
            "deviations from that fit's mean. Set warm_start=False to start anew."
        )


def describe_regression(
    estimator: Any, values: np.ndarray, weights: np.ndarray, settings: Settings
) -> tuple[State, Spec]:
    """Return the target's scaling and the likelihood of the scaled target."""
    e, noise = estimator, estimator.noise
    center, spread = center_and_scale(values, weights, robust=NOISE_FAMILIES[e.likelihood].robust)
    fallback = _CONSTANT_TARGET_WIDTH * np.where(center == 0, 1, np.abs(center))
    spread = np.where(has_spread(values.min(0), values.max(0)) & (spread > 0), spread, fallback)
    if is_number(noise):
        spread = np.maximum(spread, noise)
    center, scale = (center, spread) if e.standardize else (0 * center, np.ones_like(spread))
    if noise == "auto":
        varying = "mixed" if len(values) < _MAX_MIXED_ROWS else "heteroscedastic"
        noise = varying if settings.deep and not settings.sampler._exact else "constant"
    reach = min(1, len(values) / _MIN_FULL_BOUND_ROWS) ** 0.5
    bounds = tuple(reach * bound for bound in _BOUNDS.get(noise, ()))
    likelihood: Spec = {"family": e.likelihood, "bounds": bounds}
    if is_number(noise):
        noise = float(noise)
        likelihood |= {"variance": ((noise / scale) ** 2).tolist(), "prior": None}
    else:
        variance = (spread / scale) ** 2
        if isinstance(e.noise_prior, str):
            # A few rows cannot show that the noise is tiny, and many can.
            shape, rate = 0.1, variance * (6 / max(weights.sum(), 6)) ** 2
        else:
            shape, rate = float(e.noise_prior[0]), e.noise_prior[1] / scale**2
        likelihood |= {"variance": (variance / 2).tolist(), "prior": (shape, rate.tolist())}
    return {"center": center, "scale": scale, "noise": noise}, likelihood


@dataclass(frozen=True)
class RegressionSource:
    """The predictive mixtures of the encoded rows `X`, in y's units."""

    X: Any
    ensemble: Ensemble
    state: State

    @property
    def chunk_rows(self) -> int:
        """How many rows to ask for at a time."""
        return self.ensemble.chunk_rows

    @property
    def target_shape(self) -> tuple[int, ...]:
        """The trailing axes of a prediction: none for a single target."""
        n_targets = len(self.state["target"]["scale"])
        return (n_targets,) if n_targets > 1 else ()

    def with_own_rows(self) -> "RegressionSource":
        """Return a source that shares no memory with the caller's X."""
        return replace(self, X=self.X.copy())

    def chunk(self, rows: np.ndarray | slice) -> Mixture:
        """Return the mixtures of some rows."""
        likelihood = cast(LocationScale, self.ensemble.model.likelihood)
        outputs = self.ensemble.outputs(apply_features(self.state["features"], self.X[rows]))
        mean, inverse = (
            a.permute(2, 1, 0) for a in likelihood.parameters(outputs, self.ensemble.hyper)
        )
        center, scale = (as_double(self.state["target"][k])[:, None] for k in ("center", "scale"))
        return Mixture(likelihood.family, mean * scale + center, scale / inverse)
