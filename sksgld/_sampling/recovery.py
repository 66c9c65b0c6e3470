"""What happens to a chain that diverges."""

import numpy as np
import torch
from torch import Tensor

from sksgld.samplers._base import Phase, Stepper

_MAX_RESTARTS = 3
# Until this share of burn-in is done, a poor fit may only mean that a chain is still on its way.
_GRACE = 0.5


class StepSizeError(ValueError):
    """A run left no usable chain."""


def step_size_error(stepper: Stepper, what: str) -> StepSizeError:
    """Say `what` happened, and what to do about the step size."""
    size = f"{stepper.base_step_size.nanmedian().item():.3g}"
    if stepper.tunes_step_size:
        return StepSizeError(
            f"{what} with step_size='auto' (last at {size}). Keep standardize=True unless X and y "
            "are of order one, and any given noise or prior_scale near the data's scale. Or "
            "lengthen the burn-in, or give a smaller step_size as a number."
        )
    return StepSizeError(
        f"{what}: step_size={size} is too large. Lower it, or use step_size='auto'."
    )


class Recovery:
    """In burn-in a diverged chain restarts from a sound one; after burn-in it is dropped."""

    def __init__(self, stepper: Stepper, n_chains: int) -> None:
        self._stepper = stepper
        self._tensors = [*stepper.state.values(), *stepper.density.hyper.values()]
        self._start = [tensor.clone() for tensor in self._tensors]
        self._restarts = 0
        self.divergences = np.zeros(n_chains, dtype=np.int64)
        self.kept = np.ones(n_chains, dtype=bool)

    def check(self, misfits: Tensor, phase: Phase) -> None:
        """Deal with the chains that `refresh` found to be `misfits`, or are no longer finite."""
        lost = ~self._stepper.position.sum(1).isfinite()
        if phase.burn_in_done >= _GRACE:
            lost |= misfits | self._stepper.unstable()
        diverged = lost.cpu().numpy() & self.kept
        if not diverged.any():
            return
        self.divergences += diverged
        if phase.burning_in and not diverged.all():
            self._copy(self._tensors, np.flatnonzero(diverged), np.flatnonzero(~diverged))
        elif phase.burning_in and self._stepper.tunes_step_size and self._restarts < _MAX_RESTARTS:
            self._restarts += 1
            self._copy(self._start, np.flatnonzero(diverged), np.flatnonzero(diverged))
        else:
            self.kept &= ~diverged
            if not self.kept.any():
                raise step_size_error(self._stepper, f"Every chain diverged by step {phase.step}")

    def _copy(self, sources: list[Tensor], chains: np.ndarray, donors: np.ndarray) -> None:
        device = self._stepper.position.device
        to = torch.as_tensor(chains, device=device)
        origin = torch.as_tensor(np.resize(donors, len(chains)), device=device)
        for tensor, source in zip(self._tensors, sources, strict=True):
            tensor[to] = source[origin]
        if self._stepper.tunes_step_size:
            self._stepper.base_step_size[to] /= 4 ** max(1, self._restarts)
        self._stepper.density.reload()
        self._stepper.restart(from_scratch=sources is self._start)
