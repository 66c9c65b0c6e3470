"""Random-walk Metropolis."""

from typing import Any

from sksgld._utils.late import Tensor, torch
from sksgld.samplers._metropolis import RANDOM_WALK_ACCEPTANCE, MetropolisStepper


class RandomWalkStepper(MetropolisStepper):
    """An isotropic normal proposal."""

    target_acceptance = RANDOM_WALK_ACCEPTANCE

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.reload()

    def propose(self) -> Tensor:
        noise = self.rng.normal_(self.noise)
        return torch.addcmul(self.position, (2 * self.step_size).sqrt(), noise)
