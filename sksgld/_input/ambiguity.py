"""Text columns that are not categories: dates, numbers, IDs and free text."""

import re
from typing import Any

MAX_LEVELS = 255
_FEW_LEVELS = 20  # Up to here, indicators lose little even if the values are not categories.

_NUMBER = r"[-+\u2212(]?[$€£]?\s?[-+]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s?"
_NUMBER_TEXT = re.compile(_NUMBER + r"[%$€£)-]?")
_QUANTITY_TEXT = re.compile(_NUMBER + r"([%$€£)-]|[A-Za-zµ°/²]{0,8})")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DATE_FORMS = (
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}",
    r"\d{1,2}[- ][a-z]{3,9}[- ,]+\d{2,4}",
    r"[a-z]{3,9}\.? \d{1,2},? \d{4}",
    r"\d{1,2}:\d\d(:\d\d)?",
    r"(19|20)\d\d([-/]\d\d|[- ]?q[1-4])",
    r"\d\d/(19|20)\d\d",
    _MONTH + r"[- ]\d\d(\d\d)?",
)
_DATE_TEXT = re.compile(f"({'|'.join(_DATE_FORMS)})([T ].*)?", re.IGNORECASE)


def dates_error(name: Any) -> ValueError:
    """Return the error for a column of dates."""
    return ValueError(
        f"Column {name!r} holds dates or times. Turn it into numbers that matter for the target "
        "(days since some start, month, weekday), or drop it."
    )


def _count(pattern: re.Pattern[str], levels: list[str]) -> int:
    return sum(bool(pattern.fullmatch(level)) for level in levels)


def refuse_ambiguous(name: Any, levels: list[str], n_filled: int, *, declared: bool) -> None:
    """Raise unless `levels`, the distinct values of `n_filled` cells, look like categories.

    A column that is `declared` as a category is only held to `MAX_LEVELS`.
    """
    example, most = levels[len(levels) // 2], 0.8 * len(levels)
    if not declared and _count(_DATE_TEXT, levels) >= most:
        raise dates_error(name)
    if not declared and (
        _count(_NUMBER_TEXT, levels) >= most
        or _count(_QUANTITY_TEXT, levels) > max(_FEW_LEVELS, len(levels) / 2)
    ):
        odd = next((v for v in levels if v != example and not _NUMBER_TEXT.fullmatch(v)), None)
        raise ValueError(
            f"Column {name!r} holds numbers typed as text, such as {example!r}"
            + (f" (and also {odd!r})" if odd else "")
            + ". Convert it to numbers (see decimal=, thousands= and na_values= of "
            "pandas.read_csv), or give it a category dtype if these are codes."
        )
    identifies = not declared and len(levels) > max(_FEW_LEVELS, 0.6 * n_filled)
    if identifies or len(levels) > MAX_LEVELS:
        raise ValueError(
            f"Column {name!r} has {len(levels)} distinct values in {n_filled} cells, such as "
            f"{example[:40]!r}: it looks like an ID or free text. Drop it, or encode it first "
            "(TargetEncoder, TfidfVectorizer)."
            + (" A category dtype keeps it as it is." if len(levels) <= MAX_LEVELS else "")
        )
