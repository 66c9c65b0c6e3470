"""Checks of arguments. Each error names the argument, the value and what is allowed."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def _is_word(value: Any, words: Collection[str | None]) -> bool:
    return (value is None or isinstance(value, str)) and value in words


def _refusal(name: str, value: Any, expected: str, words: Collection[str | None]) -> ValueError:
    allowed = [repr(word) for word in words] + ([expected] if expected else [])
    return ValueError(f"{name} must be {' or '.join(allowed)}; got {value!r}.")


def is_integer(value: Any) -> bool:
    """Tell whether `value` is an integer other than a boolean."""
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_number(value: Any) -> bool:
    """Tell whether `value` is a finite real number other than a boolean."""
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def check_option(name: str, value: Any, words: Collection[str | None], other: str = "") -> None:
    """Refuse anything but one of `words`; `other` describes what the caller accepts besides."""
    if not _is_word(value, words):
        raise _refusal(name, value, other, words)


def check_flag(name: str, value: Any) -> None:
    """Refuse anything but a boolean."""
    if not isinstance(value, bool | np.bool_):
        raise _refusal(name, value, "True or False", ())


def check_count(name: str, value: Any, *words: str | None, minimum: int = 1) -> None:
    """Refuse anything but an integer of at least `minimum`, or one of `words`."""
    if not (_is_word(value, words) or (is_integer(value) and value >= minimum)):
        raise _refusal(name, value, f"an integer of at least {minimum}", words)


def check_positive(name: str, value: Any, *words: str | None, zero: bool = False) -> None:
    """Refuse anything but a finite positive number (or 0, with `zero`), or one of `words`."""
    if not (_is_word(value, words) or (is_number(value) and (value > 0 or (zero and value == 0)))):
        raise _refusal(
            name, value, "a number of at least 0" if zero else "a positive number", words
        )


def check_fraction(name: str, value: Any, *, closed: bool = False) -> None:
    """Refuse anything but a number between 0 and 1, ends included only if `closed`."""
    if not (is_number(value) and (0 <= value <= 1 if closed else 0 < value < 1)):
        ends = "included" if closed else "excluded"
        raise _refusal(name, value, f"a fraction between 0 and 1 (ends {ends}), such as 0.9", ())
