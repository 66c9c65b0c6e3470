"""What the prior needs to know of an input."""

from dataclasses import dataclass

from sksgld._saved import Saved


@dataclass(frozen=True)
class InputGroup(Saved):
    """Inputs whose prior scales have a common level, so that they can switch off together."""

    name: str
    #: The variance that its weights start at, relative to those of a plain input.
    start_variance: float
    #: The variance of one of its inputs over the training rows.
    input_variance: float


PLAIN = InputGroup("plain", 1.0, 1.0)
