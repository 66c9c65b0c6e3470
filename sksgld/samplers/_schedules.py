"""Step-size schedules: functions of (step, n_steps) that give a factor on the step size."""

import math
from collections.abc import Callable
from typing import Any

from sksgld._utils.checks import check_option

Schedule = Callable[[int, int], float]

_FLOOR = 0.01  # The cosines stop short of zero, where a chain would stand still.
_CYCLES = 4


def _constant(step: int, n_steps: int) -> float:
    return 1.0


def _polynomial(step: int, n_steps: int) -> float:
    """Decay with the exponent of Welling & Teh (2011), to about a tenth."""
    return (1 + 64 * step / n_steps) ** -0.55


def _cosine(step: int, n_steps: int) -> float:
    return _FLOOR + (1 - _FLOOR) * (1 + math.cos(math.pi * step / n_steps)) / 2


def _cyclical(step: int, n_steps: int) -> float:
    """Restart the cosine, as in Zhang et al. (2020)."""
    return _cosine(step * _CYCLES % n_steps, n_steps)


SCHEDULES: dict[str, Schedule] = {
    "constant": _constant,
    "polynomial": _polynomial,
    "cosine": _cosine,
    "cyclical": _cyclical,
}


def as_schedule(schedule: Any) -> Schedule:
    """Return the schedule that a name stands for, or the callable itself."""
    if callable(schedule):
        return schedule
    check_option("schedule", schedule, SCHEDULES, "a callable (step, n_steps) -> factor")
    return SCHEDULES[schedule]
