"""What the prior needs to know of an input."""

from collections.abc import Sequence
from dataclasses import dataclass

from sksgld._utils.saved import Saved


@dataclass(frozen=True)
class InputGroup(Saved):
    """Inputs whose prior scales have a common level, so that they can switch off together."""

    name: str
    #: The variance that its weights start at, relative to those of a plain input.
    start_variance: float
    #: How much of a whole column one of its inputs is. A derived input is none.
    share: float


def derived(name: str) -> InputGroup:
    """Return a group of inputs that are made from a column which has another."""
    return InputGroup(name, 1.0, 0.0)


PLAIN = InputGroup("plain", 1.0, 1.0)
#: The normal scores of numbers, which stand beside the numbers themselves.
SCORES = derived("normal scores")
#: What the other columns predict of an unshrunk one.
PROPENSITY = derived("propensity")


def n_columns(groups: Sequence[InputGroup]) -> float:
    """Return how many columns the inputs amount to, and at least one."""
    return max(1, sum(group.share for group in groups))
