"""What the prior needs to know of an input."""

from collections.abc import Sequence
from dataclasses import dataclass

from sksgld._saved import Saved

_DERIVED_START = 0.1


@dataclass(frozen=True)
class InputGroup(Saved):
    """Inputs whose prior scales have a common level, so that they can switch off together."""

    name: str
    #: The variance that its weights start at, relative to those of a plain input.
    start_variance: float
    #: How much of a whole column one of its inputs is. A derived input is none.
    share: float


PLAIN = InputGroup("plain", 1.0, 1.0)


def n_columns(groups: Sequence[InputGroup]) -> float:
    """Return how many columns the inputs amount to, and at least one."""
    return max(1, sum(group.share for group in groups))


def derived(name: str) -> InputGroup:
    """Return a group that starts nearly off."""
    return InputGroup(name, _DERIVED_START, 0.0)
