"""All that prediction and a warm start need."""

from dataclasses import dataclass

import numpy as np

from sksgld._model.likelihoods.far_tail import FarTail
from sksgld._model.model import Model
from sksgld._predict.backends import ensemble_of, predicting_backend
from sksgld._predict.drift import Drift
from sksgld._predict.ensemble import Ensemble
from sksgld._predict.propensity import WithPropensities
from sksgld._predict.recall import Recall
from sksgld._predict.watch import Watch
from sksgld._sampling.plan import Steps
from sksgld._sampling.settings import Structure, check_backend
from sksgld._table.encoding import TableEncoder
from sksgld._utils.arrays import Arrays
from sksgld._utils.forks import cached_property
from sksgld._utils.late import count_gpus, torch
from sksgld._utils.saved import Saved
from sksgld.diagnostics import Diagnostics


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedModel(Saved):
    """A posterior, with every constant that defines it, and its draws."""

    structure: Structure
    encoder: TableEncoder
    model: Model
    #: (chain, draw, ...): the position, the hyperparameters, and what was added after sampling.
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
    #: What each class's probability is multiplied by. None for a regressor.
    class_factors: np.ndarray | None
    #: The training rows' y, if rows that copy them are to be recalled.
    recall: Recall | None
    #: Of the normal scores of several targets' noises. None if they are sampled independently.
    correlation: np.ndarray | None
    #: The greatest y that was watched for, if some rows went on beyond their own; else infinite.
    follow_up: float
    #: The distinct rows that the chains sampled on, and all that were given any weight.
    n_rows: int
    n_listed: int
    #: What is predicted beside the network, where some rows lay far out and were taken for real.
    far_tails: tuple[FarTail, ...]
    #: What is added beyond the training times, if a column is the time.
    drift: Drift | None
    #: The training range of each column that only numbers the rows. Beyond it, it is blank.
    row_numbers: dict[int, tuple[float, float]]
    watch: Watch

    @property
    def shape(self) -> tuple[int, ...]:
        """The chains, and the draws of each."""
        return self.draws["position"].shape[:2]

    @cached_property
    def _served(self) -> dict[str, tuple[TableEncoder, Ensemble]]:
        """What has predicted so far, by the `backend` that was asked for. It is not saved."""
        return {}

    def served(self, asked: str, device: object) -> tuple[TableEncoder, Ensemble]:
        """Return what predicts, given the estimator's `backend` and `device` as they are now."""
        check_backend(asked)
        if self.model.needs_torch and "cpu" not in (self.steps.device, str(device)):
            usable = (torch.device(self.steps.device).index or 0) < count_gpus()
            if usable and asked != "fused":
                return self.encoder, Ensemble(self.model, self.draws, self.steps.device)
        if asked not in self._served:
            backend, encoder = predicting_backend(asked, self.model, self.draws), self.encoder
            encoder = encoder.on(backend) if isinstance(encoder, WithPropensities) else encoder
            self._served[asked] = encoder, ensemble_of(backend, self.model, self.draws)
        return self._served[asked]
