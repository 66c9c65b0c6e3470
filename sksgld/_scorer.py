"""Scorers that take weights as scikit-learn's do. `make_scorer` cannot ask for a distribution."""

from collections.abc import Callable
from functools import update_wrapper
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import MetadataRequest


class Scorer:
    """Decorates a function of (estimator, X, y, sample_weight) in `sksgld.metrics`."""

    __name__: str
    __wrapped__: Callable[..., float]
    _functions: ClassVar[dict[str, Callable[..., float]]] = {}

    def __init__(self, function: Callable[..., float]) -> None:
        update_wrapper(self, function)
        self._functions[self.__name__] = function
        self._request: bool | str | None = None

    def __call__(
        self, estimator: BaseEstimator, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        return self.__wrapped__(estimator, X, y, sample_weight)

    def __repr__(self) -> str:
        return self.__name__

    # The function cannot be saved by reference, since its name now belongs to a scorer.
    def __getstate__(self) -> dict[str, Any]:
        return {"name": self.__name__, "request": self._request}

    def __setstate__(self, state: dict[str, Any]) -> None:
        update_wrapper(self, self._functions[state["name"]])
        self._request = state["request"]

    def _accept_sample_weight(self) -> bool:
        """What a search asks of its scorers when metadata routing is off."""
        return True

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether, or under which name, to take weights. To keep both ways, copy the scorer."""
        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError(
                "set_score_request needs sklearn.set_config(enable_metadata_routing=True)."
            )
        self._routing(sample_weight)  # It refuses an invalid request.
        self._request = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the request. Until one is set, a router that has weights raises an error."""
        return self._routing(self._request)

    def _routing(self, alias: bool | str | None) -> MetadataRequest:
        request = MetadataRequest(owner=self.__name__)
        request.score.add_request(param="sample_weight", alias=alias)
        return request
