"""What a model needs to know of an input."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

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
#: A number's two curves. In a table, both inputs hold the number's place along them, from 0 to 1.
CURVES = derived("curves")


def n_columns(groups: Sequence[InputGroup]) -> float:
    """Return how many columns the inputs amount to, and at least one."""
    return max(1, sum(group.share for group in groups))


class Tier(IntEnum):
    """Where an input comes among the others."""

    PLAIN, MISSING, DERIVED, CURVE, EMBEDDED, SLOPE, INTERCEPT = range(7)


class Input(NamedTuple):
    """One input of the network. Inputs are in order of `tier`, and then of raw `column`."""

    tier: Tier
    column: int
    group: InputGroup
    #: An EMBEDDED input is the place of one of so many levels, or that count for an unknown one.
    n_levels: int = 0
    #: Which harmonic of a trend it is, if any.
    order: int = 0
    #: Whether its weight in the linear term has a wide prior.
    unshrunk: bool = False
    #: Whether what tells columns apart can switch it off.
    selected: bool = True
    #: An INTERCEPT input is such a place too. What it looks up is added to this target's f.
    target: int | None = None
    #: So is a SLOPE. What it looks up is multiplied by this one of the columns' unshrunk inputs.
    factor: int | None = None
    #: 1 if f may only rise with it, and -1 if f may only fall.
    direction: int = 0


def factors_of(inputs: Sequence[Input]) -> list[int]:
    """Return the input that each is multiplied by, counted from the end. The constant is -1."""
    own = [n - len(inputs) - 1 for n, i in enumerate(inputs) if i.unshrunk and not i.selected]
    return [-1 if item.factor is None else own[item.factor] for item in inputs]
