"""What the other columns predict of the unshrunk ones, as further inputs.

A prior that shrinks many confounders a little each leaves their joint effect to a treatment that
goes with them. Beside its propensity, a treatment is told only by where it departs from that
(Hahn, Murray & Carvalho 2020).
"""

from dataclasses import dataclass

import numpy as np

from sksgld._model.posterior import Model
from sksgld._predict.ensemble import Ensemble
from sksgld._utils.arrays import Arrays
from sksgld._utils.forks import cached_property
from sksgld._utils.saved import Saved


@dataclass(frozen=True, eq=False)
class PropensityNetwork(Saved):
    """A few draws of a regression of the unshrunk inputs on the other columns' inputs."""

    model: Model
    draws: Arrays
    #: Which of the columns' inputs it takes. The last is the constant.
    taken: np.ndarray

    def __len__(self) -> int:
        return self.model.likelihood.n_targets

    @cached_property
    def ensemble(self) -> Ensemble:
        """Always torch's, so that the inputs do not depend on the back end."""
        return Ensemble(self.model, self.draws)

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """Map the columns' (row, input) inputs to (row, propensity) ones.

        A training row's own treatment counts, as it must: that too tells of the row's confounders.
        Leaving it out would bring back nearly all of the bias.
        """
        return self.ensemble.outputs(inputs[:, self.taken]).mean(0).T.numpy()

    def missingness(self, inputs: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Return the standard deviations that unknown inputs give those."""
        found = np.zeros((len(inputs), len(self)))
        if (rows := factors[:, self.taken].any(1)).any():
            own, unsure = inputs[rows][:, self.taken], factors[rows][:, self.taken]
            changes = self.ensemble.outputs(own, unsure) - self.ensemble.outputs(own)
            found[rows] = changes.square().mean(0).sqrt().T.numpy()
        return found
