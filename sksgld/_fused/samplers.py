"""SGHMC and SGLD, with all the steps between two adaptations in one call."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from sksgld._fused.arguments import NOTHING, floats
from sksgld._fused.kernels import steps
from sksgld._fused.kernels.metric import Rotations
from sksgld._fused.posterior import FusedPosterior
from sksgld.samplers._base import Info, Phase, Stepper
from sksgld.samplers._metric import Metric
from sksgld.samplers._sghmc import SGHMCStepper
from sksgld.samplers._sgld import SGLDStepper


class _FusedMetric(Metric):
    """The kernels observe the gradients, and rotate the floor, for themselves."""

    _density: FusedPosterior

    def _each_block(self, task: Callable[[int], object]) -> None:
        self._density.team.each(lambda _, block: task(block), range(len(self.shapes)))

    def observe(self) -> None:
        return

    def reload(self) -> None:
        if not self.sides:
            super().reload()

    def rotations(self) -> Rotations:
        """Describe the metric, with memory for one thread."""
        sizes, start, largest = np.prod(self.shapes, axis=1), 0, 0
        blocks = np.full((len(sizes), 5), -1, dtype=np.int64)
        blocks[:, 0], blocks[:, 1:3] = sizes.cumsum() - sizes, self.shapes
        for side in self.sides:
            blocks[side.block, 3 if side.left else 4] = start
            start += side.basis[0].numel()
            largest = max(largest, side.basis[0].numel(), sizes[side.block])
        state = self.bases.numpy(), self.covariances.numpy(), len(self.scale)
        memory = floats(3, start), floats(2, largest)
        kept = np.float32(self._density.tuning.covariance_memory)
        return Rotations(blocks, *state, kept, *memory)


class _Fused(Stepper):
    """The sampler's own `adapt` runs before each stretch of steps."""

    density: FusedPosterior
    _metric: Any
    _metric_type = _FusedMetric

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        (n_chains, size), members = self.position.shape, range(self.density.team.size)
        keys = self.position.new_empty(n_chains, dtype=torch.int64)
        self._keys = self.rng.bits_(keys).numpy().view(np.uint64)
        self._rotations = [self._metric.rotations() for _ in members]
        self._memory = [(np.empty(-(-size // 8), np.uint64), floats(3, size)) for _ in members]
        self._chains = steps.Chains(
            position=self.position.numpy(),
            step_size=self.base_step_size.numpy()[:, 0],
            mean_square=self.state["mean_square"].numpy(),
            scale=self.state["scale"].numpy(),
            floor=self.density.gradient_floor.numpy(),
            momentum=NOTHING,
            move=NOTHING,
            search_rate=floats(0),
            friction=np.float32(0),
        )

    @abstractmethod
    def _controls(self, phase: Phase) -> tuple[float, ...]:
        """Return a row of `Stretch.controls`."""

    @abstractmethod
    def _adapts_at(self, step: int) -> bool:
        """Tell whether `adapt` may have work for the host at this step."""

    def _given_noise(self, n_steps: int) -> np.ndarray:
        return floats(0, 0, 0)

    def stretch(self, step: int, most: int) -> int:
        most = min(most, self.density.longest_stretch)
        return next((count for count in range(1, most) if self._adapts_at(step + count)), most)

    def advance(self, phases: Sequence[Phase]) -> Info:
        self.prepare(phases[0])
        controls = np.array([self._controls(phase) for phase in phases], dtype=np.float32)
        energies, batches = self.density.with_batches(len(phases))
        common = phases[0].step, controls, self._given_noise(len(phases)), self._keys

        def work(member: int, part: slice) -> None:
            stretch = steps.Stretch(*common, *self._memory[member])
            own = self._chains, self._rotations[member], stretch
            steps.advance(energies[member], batches, *own, part.start, part.stop)

        self.density.share_out(work, len(phases) * self.density.batch_size)
        torch.mul(self.base_step_size, phases[-1].multiplier, out=self.step_size)
        return {}


class FusedSGHMC(_Fused, SGHMCStepper):
    """`SGHMCStepper` in kernels."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._chains = self._chains._replace(
            momentum=self._momentum.numpy(),
            move=self._move.numpy(),
            search_rate=self._search_rate.numpy()[:, 0],
            friction=np.float32(self.sampler.friction),
        )

    def _adapts_at(self, step: int) -> bool:
        rebases = self._metric.rebases_at(step, self.tuning.rebase_interval)
        return rebases or step % self.refresh_interval == 0

    def _controls(self, phase: Phase) -> tuple[float, ...]:
        learning = self._metric.observes_at(phase.step)
        return phase.multiplier, self._rate(phase), learning, self._searches(phase)


class FusedSGLD(_Fused, SGLDStepper):
    """`SGLDStepper` in kernels."""

    def _adapts_at(self, step: int) -> bool:
        return self._began is None or self._tunes_at(step - self._began)

    def _remember(self, phase: Phase) -> None:
        return

    def _controls(self, phase: Phase) -> tuple[float, ...]:
        if self._only_remembers(phase := self._own_phase(phase)):
            return phase.multiplier, self._metric.learning_rate(phase, self.learn_interval), 1, 0
        return phase.multiplier, 0, 0, 0

    def _given_noise(self, n_steps: int) -> np.ndarray:
        if self.sampler.preconditioned:
            return super()._given_noise(n_steps)
        noise = self.position.new_empty(n_steps, *self.position.shape)
        for step in noise:  # One at a time, so that the numbers do not depend on the stretches.
            self.rng.normal_(step)
        return noise.numpy()

    def advance(self, phases: Sequence[Phase]) -> Info:
        info = super().advance(phases)
        self._gradient = self.density.last_gradient
        return info
