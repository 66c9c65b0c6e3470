"""Random numbers from a private generator that lives on the sampling device."""

import math

from numpy.random import SeedSequence

from sksgld._utils.late import Tensor, torch


class RandomSource:
    """The only source of randomness of a group of chains; global seeds are never touched."""

    def __init__(self, seed: int, device: "torch.device") -> None:
        self.device = device
        self.generator = torch.Generator(device).manual_seed(seed)
        #: Its own, and its sibling's.
        self.generators = [self.generator]

    def normal_(self, out: Tensor) -> Tensor:
        """Fill `out` with standard normal numbers."""
        return out.normal_(generator=self.generator)

    def uniform_(self, out: Tensor) -> Tensor:
        """Fill `out` with numbers from U(0, 1)."""
        return out.uniform_(generator=self.generator)

    def bits_(self, out: Tensor) -> Tensor:
        """Fill an int64 tensor with random bits."""
        return out.random_(-(2**63), None, generator=self.generator)

    def gamma(self, shape: float | Tensor, rate: Tensor) -> Tensor:
        """Draw one Gamma(shape, rate) number for each entry of `rate`."""
        # torch.distributions.Gamma calls this same kernel, but takes no generator.
        draw = torch._standard_gamma(torch.zeros_like(rate) + shape, generator=self.generator)
        return draw / rate

    def integers(self, n: int, shape: tuple[int, ...]) -> Tensor:
        """Return random numbers from 0 to `n` - 1."""
        return torch.randint(n, shape, generator=self.generator, device=self.device)

    def sibling(self) -> "RandomSource":
        """Return the one independent source that follows from this one's seed."""
        (seed,) = SeedSequence(self.generator.initial_seed()).generate_state(1)
        sibling = RandomSource(int(seed), self.device)
        self.generators.append(sibling.generator)
        return sibling


class CheapNoise:
    """Symmetric noise of unit variance, at a tenth of the cost of normal noise.

    Each random byte is one of 256 equally spaced values. Its first three moments are the normal's,
    which is all that a first-order scheme asks: a chain sums many terms before it forgets one.
    """

    def __init__(self, like: Tensor, rng: RandomSource) -> None:
        self._rng = rng
        self._words = torch.empty(-(-like.numel() // 8), dtype=torch.int64, device=like.device)
        self._bytes = self._words.view(torch.int8)[: like.numel()].view(like.shape)
        self._spacing = math.sqrt(12 / (256**2 - 1))
        self._offset = like.new_full((), self._spacing / 2)

    def __call__(self, out: Tensor) -> Tensor:
        """Fill `out` with fresh noise."""
        self._rng.bits_(self._words)
        return torch.add(self._offset, self._bytes, alpha=self._spacing, out=out)
