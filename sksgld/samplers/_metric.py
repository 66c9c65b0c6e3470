"""A preconditioner learned from the gradients that a chain meets.

At stationarity E[∇U ∇Uᵀ] = E[∇²U], so gradients alone reveal the curvature. Each weight matrix
is rotated into the eigenbases of E[G Gᵀ] and E[Gᵀ G], where that curvature is nearly diagonal,
and there every coordinate has the scale (E[g²] + prior precision)^(-1/2). This is the geometry
of EKFAC (George et al. 2018) and SOAP (Vyas et al. 2024). With no rotation it is RMSprop's.
"""

import math

from sksgld._utils.blocks import BlockBuffer, split_blocks
from sksgld._utils.late import Tensor, torch
from sksgld.samplers._base import LEARN_INTERVAL, Phase, TargetDensity

#: The metric makes the curvature about 1, where a step is stable only under this size. Beyond, it
#: would hide the instability, by shrinking its scales as the gradients blow up.
UNSTABLE_STEP_SIZE = 2
_EARLY_REBASES = (10, 30)


def _orthonormal(vectors: Tensor) -> Tensor:
    """Return the Q of a QR decomposition of float64 matrices, unless their rank is low.

    This is shifted Cholesky QR (Fukaya et al. 2020). On CUDA, `qr` and `eigh` take the matrices one
    at a time, and `eigh` makes the host wait.
    """
    vectors = vectors / vectors.norm(dim=1, keepdim=True)
    for shift in (1e-13 * vectors.shape[1], 0, 0):
        overlaps = vectors.mT @ vectors
        overlaps.diagonal(dim1=1, dim2=2).add_(shift)
        factor, _ = torch.linalg.cholesky_ex(overlaps)
        vectors = torch.linalg.solve_triangular(factor.mT, vectors, upper=True, left=False)
    return vectors


class _Side:
    """The gradient covariance along the rows or the columns of a block, and its eigenbasis."""

    def __init__(self, block: int, left: bool, covariance: Tensor, basis: Tensor) -> None:
        self.block, self.left, self.covariance, self.basis = block, left, covariance, basis
        basis.diagonal(dim1=1, dim2=2).fill_(1)

    def operands(self, matrix: Tensor, basis: Tensor) -> tuple[Tensor, Tensor]:
        """Return the two factors whose product expresses `matrix` in `basis`."""
        return (basis.mT, matrix) if self.left else (matrix, basis)

    def observe(self, gradient: Tensor, memory: float) -> None:
        factor = gradient if self.left else gradient.mT
        self.covariance.baddbmm_(factor, factor.mT, beta=memory)

    def rebase(self) -> Tensor:
        """Turn towards the eigenbasis, and return the new basis in the old one's coordinates.

        That is one step of the power method, as in SOAP: the covariance changes little meanwhile.
        """
        size = self.covariance.diagonal(dim1=1, dim2=2).amax(1)[:, None, None]
        covariance = (self.covariance / size.clamp_min(1e-30)).double()
        covariance.diagonal(dim1=1, dim2=2).mul_(1 + 1e-5).add_(1e-12)  # For a full rank.
        basis = _orthonormal(covariance @ self.basis.double()).to(self.basis)
        errors = basis.mT @ basis
        errors.diagonal(dim1=1, dim2=2).sub_(1)
        # Any basis is valid, so one that was not found stays as it was.
        basis = basis.where(errors.abs_().amax((1, 2), keepdim=True) < 1e-5, self.basis)
        change = self.basis.mT @ basis
        self.basis.copy_(basis)
        return change


class _Rotation:
    """The products that take `source` into or out of the eigenbases, laid out once."""

    def __init__(self, metric: "Metric", source: Tensor, *, inverse: bool) -> None:
        self.out = torch.zeros_like(source)
        unrotated = set(range(len(metric.shapes))) - {side.block for side in metric.sides}
        self._result, self._products = BlockBuffer(source, metric.shapes, unrotated), []
        for block, matrix in enumerate(split_blocks(source, metric.shapes)):
            final = self._result.blocks[block]
            sides = [side for side in metric.sides if side.block == block]
            for side in sides:
                out = final if side is sides[-1] else torch.empty_like(final)
                basis = side.basis.mT if inverse else side.basis
                self._products.append((*side.operands(matrix, basis), out))
                matrix = out

    def __call__(self) -> Tensor:
        for first, second, out in self._products:
            torch.bmm(first, second, out=out)
        return self._result.flatten(self.out)


class Metric:
    """Rotations and scales for each chain. Until it has seen a gradient it is the identity."""

    def __init__(self, density: TargetDensity, like: Tensor, *, rotate: bool) -> None:
        self.shapes, self._density = density.shapes, density
        rotated = [
            (block, left, (len(like), size, size))
            for block, shape in enumerate(self.shapes)
            for size, left in zip(shape, (True, False), strict=True)
            if rotate
            and block not in density.unrotated
            and 1 < size <= density.tuning.max_rotated_side
        ]
        lengths = [math.prod(shape) for *_, shape in rotated]
        #: Those of all sides, end to end.
        self.covariances, self.bases = like.new_zeros(sum(lengths)), like.new_zeros(sum(lengths))
        self.sides = [
            _Side(block, left, covariance.view(shape), basis.view(shape))
            for (block, left, shape), covariance, basis in zip(
                rotated, self.covariances.split(lengths), self.bases.split(lengths), strict=True
            )
        ]
        self.scale = torch.ones_like(like)
        self._mean_square, self._floor = torch.zeros_like(like), torch.ones_like(like)
        self._rate = like.new_zeros(())
        self._gradient, self._move = torch.zeros_like(like), torch.zeros_like(like)
        self._gradient_blocks = split_blocks(self._gradient, self.shapes)
        self._rotate = _Rotation(self, self._gradient, inverse=False)
        self._unrotate = _Rotation(self, self._move, inverse=True)
        #: The last `displacement`.
        self.move = self._unrotate.out
        self.state = {"scale": self.scale, "mean_square": self._mean_square}
        for number, side in enumerate(self.sides):
            self.state |= {f"covariance_{number}": side.covariance, f"basis_{number}": side.basis}

    def rotate(self, gradient: Tensor) -> Tensor:
        """Express a gradient in the eigenbases, in a reused buffer."""
        self._gradient.copy_(gradient)
        return self._rotate()

    def displacement(self, direction: Tensor, scale: Tensor) -> Tensor:
        """Return the change of position for `scale * direction` in the eigenbases."""
        torch.mul(direction, scale, out=self._move)
        return self._unrotate()

    def update_scale(self, rotated_gradient: Tensor) -> None:
        """Fold a gradient into the running mean square, and recompute `scale`."""
        squares = torch.mul(rotated_gradient, rotated_gradient, out=self.scale)
        self._mean_square.lerp_(squares, self._rate)
        torch.add(self._mean_square, self._floor, out=self.scale).rsqrt_()

    def set_rate(self, rate: float) -> None:
        """Give each new gradient that weight in the running mean."""
        self._rate.fill_(rate)

    @staticmethod
    def learning_rate(phase: Phase, every: int) -> float:
        """Return the rate for every `every`-th gradient of a burn-in. It soon forgets at first."""
        span = phase.burn_in_steps // (40 if phase.burn_in_done < 0.6 else 10)
        return 1 / min(max(10, span // every), phase.step // every + 1)

    def remember(self, phase: Phase, gradient: Tensor, every: int) -> None:
        """Fold a gradient of a burn-in into the running mean square alone."""
        self._mean_square.lerp_(self.rotate(gradient).square(), self.learning_rate(phase, every))

    def learn_scale(self, phase: Phase, gradient: Tensor, every: int = 1) -> None:
        """Update `scale` from every `every`-th step of a burn-in, to be fixed afterwards.

        Far from the mode a gradient is large because of the distance, not the curvature, and its
        scale would brake the very direction to go in. So the scales start out all equal.
        """
        self.set_rate(self.learning_rate(phase, every))
        self.update_scale(self.rotate(gradient))
        trust = max(0, (phase.burn_in_done - 0.1) / 0.4)
        if trust < 1:
            self.scale.log2_().lerp_(self.scale.mean(1, keepdim=True), 1 - trust).exp2_()

    @staticmethod
    def observes_at(step: int) -> bool:
        """Tell whether `learn_bases` looks at the last gradient before this step."""
        return step % LEARN_INTERVAL == 1

    @staticmethod
    def rebases_at(step: int, interval: int) -> bool:
        """Tell whether `learn_bases` changes the bases before this step."""
        return step in _EARLY_REBASES or (step > 0 and step % interval == 0)

    def learns_at(self, step: int, interval: int) -> bool:
        """Tell whether it does either."""
        return self.observes_at(step) or self.rebases_at(step, interval)

    def learn_bases(self, phase: Phase, interval: int, momentum: Tensor | None = None) -> None:
        """Learn from the gradient last rotated; a `momentum` follows any change of basis."""
        if self.observes_at(phase.step):
            memory = self._density.tuning.covariance_memory
            for side in self.sides:
                side.observe(self._gradient_blocks[side.block], memory)
        if not self.rebases_at(phase.step, interval):
            return
        mean_squares = split_blocks(self._mean_square, self.shapes)
        momenta = None if momentum is None else split_blocks(momentum, self.shapes)
        for side in self.sides:
            change = side.rebase()
            self._transform(side, mean_squares, change.square())
            if momenta is not None:
                self._transform(side, momenta, change)
        self.reload()

    def reload(self) -> None:
        """Express the floor under the mean squares in the eigenbases."""
        blocks = split_blocks(self._floor.copy_(self._density.gradient_floor), self.shapes)
        for side in self.sides:
            self._transform(side, blocks, side.basis.square())

    @staticmethod
    def _transform(side: _Side, blocks: list[Tensor], basis: Tensor) -> None:
        blocks[side.block].copy_(torch.bmm(*side.operands(blocks[side.block], basis)))
