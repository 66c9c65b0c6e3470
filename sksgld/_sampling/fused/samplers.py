"""SGHMC and SGLD, with all the steps between two adaptations in one call."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sksgld._kernels.metric import Rotations
from sksgld._model.fused import floats
from sksgld._sampling.fused.arguments import AT_REST, ONE_STEP
from sksgld._sampling.fused.batches import draw_keys
from sksgld._sampling.fused.posterior import FusedPosterior
from sksgld.samplers._base import LEARN_INTERVAL, Info, Phase, Stepper
from sksgld.samplers._metric import Metric
from sksgld.samplers._sghmc import SGHMCStepper
from sksgld.samplers._sgld import SGLDStepper


class _FusedMetric(Metric):
    """The kernels learn the bases, and rotate the floor, for themselves."""

    def learn_bases(self, phase: Phase, interval: int, momentum: Tensor | None = None) -> None:
        return

    def reload(self) -> None:
        if not self.sides:
            super().reload()

    def rotations(self, n_threads: int) -> list[Rotations]:
        """Describe the metric, with memory for each thread."""
        sizes, start, (n_chains, largest) = np.prod(self.shapes, axis=1), 0, self.scale.shape
        blocks = np.full((len(sizes), 5), -1, dtype=np.int64)
        blocks[:, 0], blocks[:, 1:3] = sizes.cumsum() - sizes, self.shapes
        for side in self.sides:
            blocks[side.block, 3 if side.left else 4] = start
            start += side.basis[0].numel()
            largest = max(largest, side.basis[0].numel())
        kept = np.float32(self._density.tuning.covariance_memory)
        state = self.bases.numpy(), self.covariances.numpy(), kept, floats(n_chains, 3, start)
        return [Rotations(blocks, *state, floats(3, largest)) for _ in range(n_threads)]


class _Fused(Stepper):
    """The sampler's own `adapt` runs before each stretch of steps.

    A phase's `_controls` are a row of `Stretch.controls`.
    """

    density: FusedPosterior
    _metric: Any
    _metric_type = _FusedMetric

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        (n_chains, size), n_threads = self.position.shape, self.density.team.size
        stretch = ONE_STEP._replace(keys=draw_keys(self.rng, n_chains))
        self._rotations = self._metric.rotations(n_threads)
        self._stretches = [
            stretch._replace(words=np.empty(-(-size // 8), np.uint64), spare=floats(2, size))
            for _ in range(n_threads)
        ]
        self._chains = AT_REST._replace(
            position=self.position.numpy(),
            step_size=self.base_step_size.numpy()[:, 0],
            mean_square=self.state["mean_square"].numpy(),
            scale=self.state["scale"].numpy(),
        )

    def _given_noise(self, n_steps: int) -> np.ndarray:
        return ONE_STEP.noise

    def advance(self, phases: Sequence[Phase]) -> Info:
        self.prepare(phases[0])
        controls = np.array([self._controls(phase) for phase in phases], dtype=np.float32)
        first, noise = phases[0].step, self._given_noise(len(phases))
        stretches = [
            stretch._replace(first_step=first, controls=controls, noise=noise)
            for stretch in self._stretches
        ]
        self.density.advance(self._chains, list(zip(self._rotations, stretches, strict=True)))
        torch.mul(self.base_step_size, phases[-1].multiplier, out=self.step_size)
        return {}


class FusedSGHMC(_Fused, SGHMCStepper):
    """`SGHMCStepper` in kernels."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._chains = self._chains._replace(
            floor=self.density.gradient_floor.numpy(),
            rotated_floor=floats(*self.position.shape),
            momentum=self._momentum.numpy(),
            move=self._move.numpy(),
            search_rate=self._search_rate.numpy()[:, 0],
            friction=np.float32(self.sampler.friction),
        )

    def _adapts_at(self, step: int) -> bool:
        return step % self.refresh_interval == 0

    def _controls(self, phase: Phase) -> tuple[float, ...]:
        learning = self._metric.observes_at(phase.step)
        rebasing = self._metric.rebases_at(phase.step, self.tuning.rebase_interval)
        return phase.multiplier, self._rate(phase), learning, self._searches(phase), rebasing


class FusedSGLD(_Fused, SGLDStepper):
    """`SGLDStepper` in kernels."""

    def _adapts_at(self, step: int) -> bool:
        return self._began is None or self._tunes_at(step - self._began)

    def _remember(self, phase: Phase) -> None:
        return

    def _controls(self, phase: Phase) -> tuple[float, ...]:
        if self._only_remembers(phase := self._own_phase(phase)):
            rate = self._metric.learning_rate(phase, LEARN_INTERVAL)
            return phase.multiplier, rate, 1, 0, 0
        return phase.multiplier, 0, 0, 0, 0

    def _given_noise(self, n_steps: int) -> np.ndarray:
        if self.sampler.preconditioned:
            return super()._given_noise(n_steps)
        noise = self.position.new_empty(n_steps, *self.position.shape)
        for step in noise:  # One at a time, so that the numbers do not depend on the stretches.
            self.rng.normal_(step)
        return noise.numpy()
