"""The fitted attributes that both estimators have, read from the saved state."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from sksgld._estimators.fitting import State, upgrade
from sksgld._input.columns import source_columns
from sksgld._input.features import describe_inputs
from sksgld._model.priors import UNIT_IN_USE_SCALE
from sksgld.diagnostics import Diagnostics
from sksgld.samplers._base import restore_sampler


class FittedAttributes(BaseEstimator):
    """Properties, so that no class of ours is pickled along with an estimator."""

    _state: State

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_state" in state:
            state = state | {"_state": upgrade(state["_state"])}
        super().__setstate__(state)

    @property
    def _fitted(self) -> State:
        check_is_fitted(self)
        return self._state

    @property
    def hidden_layer_sizes_(self) -> tuple[int, ...] | None:
        """The hidden sizes used; None with a `module`."""
        return self._fitted["model"]["hidden_layer_sizes"]

    @property
    def sampler_(self) -> Any:
        """The sampler used, as an object from `sksgld.samplers`."""
        return restore_sampler(self._fitted["run"]["sampler"])

    @property
    def step_size_(self) -> float:
        """The step size after burn-in: the median over chains."""
        return float(np.median(self._fitted["diagnostics"]["step_size"]))

    @property
    def n_steps_(self) -> int:
        """The steps that each chain took, burn-in included."""
        return self._fitted["run"]["n_steps"]

    @property
    def burn_in_(self) -> int:
        """The steps of burn-in."""
        return self._fitted["run"]["burn_in"]

    @property
    def thin_(self) -> int:
        """The steps between two draws."""
        return self._fitted["run"]["thin"]

    @property
    def n_chains_(self) -> int:
        """The chains whose draws were kept."""
        return self._fitted["draws"]["position"].shape[0]

    @property
    def n_draws_(self) -> int:
        """The draws kept from each chain."""
        return self._fitted["draws"]["position"].shape[1]

    @property
    def batch_size_(self) -> int:
        """The distinct rows in a step."""
        return self._fitted["run"]["batch_size"]

    @property
    def device_(self) -> str:
        """The device that sampled. Prediction always runs on the CPU."""
        return self._fitted["run"]["device"]

    @property
    def acceptance_rate_(self) -> float | None:
        """The share of proposals accepted after burn-in; None for a sampler with no accept step."""
        rates = self._fitted["diagnostics"]["acceptance_rate"]
        return None if rates is None else float(rates.mean())

    @property
    def diagnostics_(self) -> Diagnostics:
        """The report on convergence."""
        return Diagnostics(**self._fitted["diagnostics"])

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the first layer's learned prior variance; they sum to 1."""
        state = self._fitted
        if "input_precision" not in state["draws"]:
            raise AttributeError(
                "feature_importances_ comes from the prior scales learned for each input. It needs "
                "the built-in MLP, and a prior_scale that is not a number."
            )
        # The median, because the scale of an input that hardly matters has a heavy tail.
        variances = np.median(1 / state["draws"]["input_precision"].astype(float), axis=1)
        kinds, encoded = describe_inputs(state["features"])
        variances = variances.mean((0, 1)) / np.maximum(kinds, 1)  # Harmonic k has variance 1/k.
        columns = source_columns(state["levels"])[encoded]
        return np.bincount(columns, variances, len(state["levels"])) / variances.sum()

    @property
    def n_active_units_(self) -> np.ndarray:
        """The hidden units in use, (n_chains, n_draws, n_layers), with `prior_scale="per_unit"`."""
        draws = self._fitted["draws"]
        layers = [array for name, array in draws.items() if name.startswith("unit_precision")]
        if not layers:
            raise AttributeError("n_active_units_ needs a fit with prior_scale='per_unit'.")
        return np.stack([(a < UNIT_IN_USE_SCALE**-2).sum((2, 3)) for a in layers], axis=-1)
