"""All that prediction and a warm start need."""

from dataclasses import dataclass

import numpy as np

from sksgld._arrays import Arrays
from sksgld._config.settings import Structure
from sksgld._driver.plan import Steps
from sksgld._forks import cached_property
from sksgld._input.encoding import TableEncoder
from sksgld._model.posterior import Model
from sksgld._prediction.ensemble import Ensemble
from sksgld._prediction.recall import Recall
from sksgld._responses.far_tail import FarTail
from sksgld._saved import Saved
from sksgld.diagnostics import Diagnostics


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedModel(Saved):
    """A posterior, with every constant that defines it, and its draws."""

    structure: Structure
    encoder: TableEncoder
    model: Model
    #: (chain, draw, ...): the position, the hyperparameters and the imputations.
    draws: Arrays
    #: (chain, replica, ...): what lets the chains go on. Empty after `subsample_draws`.
    chains: Arrays
    steps: Steps
    diagnostics: Diagnostics
    #: Each raw column's share of what the predictions depend on, if that was measured.
    importances: np.ndarray | None
    #: A hash of the training rows and their weights.
    fingerprint: int
    #: What the `weighting` argument came to.
    weighting: str
    #: What each class's probability is multiplied by. None for a regressor, and for a classifier
    #: of the first release, whose `class_weight` is part of the rows' weights.
    class_factors: np.ndarray | None
    #: The training rows' y, if rows that copy them are to be recalled.
    recall: Recall | None
    #: Of the normal scores of several targets' noises. None if they are sampled independently.
    correlation: np.ndarray | None
    #: Whether draws and samples tell unknown cells apart. Those of the first two releases do not.
    tells_unknowns_apart: bool
    #: The greatest y that was watched for, if some rows went on beyond their own; else infinite.
    follow_up: float
    #: The distinct rows that the chains sampled on, and all that were given any weight.
    n_rows: int
    n_listed: int
    #: What is predicted beside the network, where some rows lay far out and were taken for real.
    far_tails: tuple[FarTail, ...]
    #: (2, column): the values past which a regressor warns of a cell, or NaN.
    fences: np.ndarray | None

    @property
    def shape(self) -> tuple[int, ...]:
        """The chains, and the draws of each."""
        return self.draws["position"].shape[:2]

    @cached_property
    def ensembles(self) -> dict[str, Ensemble]:
        """Those that have predicted so far, by back end. They are not saved."""
        return {}
