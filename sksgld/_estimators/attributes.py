"""The fitted attributes that both estimators have, and their saved form."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from sksgld._model.terms.network import MLP
from sksgld._storage import formats, migrations
from sksgld._storage.fitted import FittedModel
from sksgld._utils.saved import Plain
from sksgld.diagnostics import Diagnostics
from sksgld.samplers._base import Sampler


class FittedAttributes(BaseEstimator):
    """Properties over one `FittedModel`, which is saved as plain data."""

    _state: FittedModel

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    def __getstate__(self) -> Plain:
        saved = dict(super().__getstate__())
        return saved | {"_state": formats.write(self._state)} if "_state" in saved else saved

    def __setstate__(self, saved: Plain) -> None:
        names = self._get_param_names()
        added = {name: value for name, value in migrations.OLD_BEHAVIOUR.items() if name in names}
        fitted = {"_state": formats.read(saved["_state"])} if "_state" in saved else {}
        super().__setstate__(added | saved | fitted)

    @property
    def _fitted(self) -> FittedModel:
        if not self.__sklearn_is_fitted__():  # It is asked often, and scikit-learn's check is slow.
            check_is_fitted(self)
        return self._state

    @property
    def hidden_layer_sizes_(self) -> tuple[int, ...] | None:
        """The hidden sizes used; None with a `module`."""
        return self._fitted.model.hidden_sizes

    @property
    def sampler_(self) -> Sampler:
        """The sampler used, as an object from `sksgld.samplers`."""
        return self._fitted.structure.sampler.restore()

    @property
    def step_size_(self) -> float:
        """The step size after burn-in: the median over chains."""
        return float(np.median(self._fitted.diagnostics.step_size))

    @property
    def n_steps_(self) -> int:
        """The steps that each chain took, burn-in included."""
        return self._fitted.steps.n_steps

    @property
    def burn_in_(self) -> int:
        """The steps of burn-in."""
        return self._fitted.steps.burn_in

    @property
    def thin_(self) -> int:
        """The steps between two draws."""
        return self._fitted.steps.thin

    @property
    def n_chains_(self) -> int:
        """The chains whose draws were kept."""
        return self._fitted.shape[0]

    @property
    def n_draws_(self) -> int:
        """The draws kept from each chain."""
        return self._fitted.shape[1]

    @property
    def batch_size_(self) -> int:
        """The distinct rows in a step."""
        return self._fitted.steps.batch_size

    @property
    def weighting_(self) -> str:
        """How weights and repeats counted: "frequency", "relative" or "copies"."""
        return self._fitted.weighting

    @property
    def time_(self) -> str | int | None:
        """The name or number of the column along which rows are forecast, or None."""
        if (time := self._fitted.encoder.time) is None:
            return None
        names, column = vars(self).get("feature_names_in_"), int(time.columns[0])
        return column if names is None else str(names[column])

    @property
    def device_(self) -> str:
        """The device that sampled."""
        return self._fitted.steps.device

    @property
    def backend_(self) -> str:
        """The back end that sampled: "fused" or "torch"."""
        return self._fitted.steps.backend

    @property
    def acceptance_rate_(self) -> float | None:
        """The share of proposals accepted after burn-in; None for a sampler with no accept step."""
        rates = self._fitted.diagnostics.acceptance_rate
        return None if rates is None else float(rates.mean())

    @property
    def diagnostics_(self) -> Diagnostics:
        """The report on convergence and on the fit to the training rows."""
        return self._fitted.diagnostics

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of how much the predictions depend on the columns; they sum to 1."""
        if (importances := self._fitted.importances) is None:
            raise AttributeError(
                "feature_importances_ is measured only for the built-in network. Use "
                "sklearn.inspection.permutation_importance."
            )
        return importances

    @property
    def n_active_units_(self) -> np.ndarray:
        """The hidden units in use, (n_chains, n_draws, n_layers), with `prior_scale="per_unit"`."""
        if not (isinstance(network := self._fitted.model.terms[0], MLP) and network.per_unit):
            raise AttributeError("n_active_units_ needs a fit with prior_scale='per_unit'.")
        return network.active_units(self._fitted.draws)
