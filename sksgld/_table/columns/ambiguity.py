"""Text columns that are not categories: dates, durations, numbers, IDs and free text."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

_MOST = 0.8  # Of a column's distinct values.
_NEARLY_ALL = 0.9  # Of its filled cells.
# Up to here, little is lost even if the values are not categories.
_FEW_LEVELS, _FEW_DECLARED_LEVELS = 20, 255

_NUMBER = r"[-+\u2212(]?[$€£]?\s?[-+]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s?"
_NUMBER_TEXT = re.compile(_NUMBER + r"[%$€£)-]?")
_QUANTITY_TEXT = re.compile(_NUMBER + r"([%$€£)-]|[A-Za-zµ°/²]{0,8})")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_WORD, _DAY = r"[^\W\d]{3,9}\.?", r"\d{1,2}(st|nd|rd|th|\.)?"
_DATE_FORMS = (
    r"\d{1,4}[-/.年]\d{1,2}[-/.月]\d{1,4}日?",
    rf"({_WORD},? )?({_DAY}[- /]{_WORD}[- /,]+\d{{2,4}}|{_WORD} {_DAY},? \d{{4}})",
    r"\d{1,2}:\d\d(:\d\d)?",
    rf"(19|20)\d\d([-/]\d\d|[- ]?q[1-4]|-w\d\d(-\d)?|\d{{4}}t\d{{4}}\S*|[- ]{_MONTH}(-\d\d)?)",
    r"\d\d/(19|20)\d\d",
    rf"{_MONTH}([- ]\d\d|([-/]\d\d)?[-/ ]\d{{4}})|\d\d{_MONTH}\d{{4}}",
)
_DATE_TEXT = re.compile(f"({'|'.join(_DATE_FORMS)})([T ,].*)?", re.IGNORECASE)
_TIME = r"([T ,]+\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[AP]M)?( ?(Z|UTC|GMT|[-+]\d\d:?\d\d))?)?"
_PLAIN_FORMS = (
    r"\d{4}([/.](0?[1-9]|1[0-2])[/.]|-[1-9]-|-(0[1-9]|1[0-2])-(?=\d\b))\d{1,2}",
    rf"({_WORD},? )?({_DAY}[- /]?{_MONTH}|{_MONTH}[- /]{_DAY}(?=\D))[- /,]*\d{{4}}",
    rf"{_MONTH}[- /]\d{{4}}|\d{{4}}[- /]{_MONTH}([- /]\d{{1,2}})?",
)
#: Not ISO 8601, but with the year first or the month named, so that it reads only one way.
PLAIN_DATE = re.compile(f"({'|'.join(_PLAIN_FORMS)}){_TIME}", re.IGNORECASE)
OPEN_NUMBER = re.compile(r"(?P<side>[<>]=?|[≤≥]|) ?(?P<number>[-+]?\d*\.?\d+([eE][-+]?\d+)?)\+?")
_CLOCK = r"\d+:\d\d:\d\d(\.\d+)?"
_AMOUNT = r"\d+([.,]\d+)?"
#: Months and years are left out: their length varies.
ISO_DURATION = re.compile(
    rf"-?P(?=.*\d)({_AMOUNT}[WD])?(T({_AMOUNT}H)?({_AMOUNT}M)?({_AMOUNT}S)?)?"
)
#: As pandas and Python write them. The first is pandas' ISO form, whose days alone are negative.
PANDAS_DURATION = re.compile(
    rf"P-\d+D(T(\d+H)?(\d+M)?(\d+(\.\d+)?S)?)?|-?(\d+ days?(,? \+?{_CLOCK})?|{_CLOCK})"
)


def _count(pattern: re.Pattern[str], levels: Sequence[Any]) -> int:
    return sum(isinstance(level, str) and bool(pattern.fullmatch(level)) for level in levels)


def look_like_dates(levels: Sequence[Any]) -> bool:
    """Tell whether a column's distinct values are dates or times as text, in any spelling."""
    return _count(_DATE_TEXT, levels) >= _MOST * len(levels) > 0


def look_like_durations(levels: Sequence[Any]) -> bool:
    """Tell whether they are durations as text. A few such as "30 days" or "P1W" are only labels."""
    timed = any(re.search(r"[:T]\d", level) for level in levels if isinstance(level, str))
    count = _count(ISO_DURATION, levels) + _count(PANDAS_DURATION, levels)
    return count >= _MOST * len(levels) and (timed or len(levels) > _FEW_LEVELS)


def look_like_open_numbers(levels: list[str]) -> bool:
    """Tell whether they are numbers but for a few open ends, such as "<1"."""
    n_plain = _count(_NUMBER_TEXT, levels)
    return _count(OPEN_NUMBER, levels) == len(levels) > n_plain >= _MOST * len(levels)


def first_non_number(levels: Iterable[str]) -> str | None:
    """Return the text that would stop a column from being read as numbers."""
    for level in levels:
        try:
            float(level)
        except ValueError:
            return level
    return None


def refuse_ambiguous(name: Any, levels: list[str], n_filled: int, *, declared: bool) -> None:
    """Raise unless `levels`, the distinct values of `n_filled` cells, look like categories."""
    example = levels[len(levels) // 2]
    if not declared and (
        _count(_NUMBER_TEXT, levels) >= _MOST * len(levels)
        or _count(_QUANTITY_TEXT, levels) > max(_FEW_LEVELS, len(levels) / 2)
    ):
        raise ValueError(
            f"Column {name!r} holds numbers typed as text, such as "
            f"{first_non_number(levels) or example!r}. Convert it to numbers (see decimal=, "
            "thousands= and na_values= of pandas.read_csv) or, if these are codes, name it in "
            "categorical_features or give it a category dtype."
        )
    if len(levels) > max(_FEW_DECLARED_LEVELS if declared else _FEW_LEVELS, _NEARLY_ALL * n_filled):
        raise ValueError(
            f"Column {name!r} has {len(levels)} distinct values in {n_filled} cells, such as "
            f"{example[:40]!r}: it looks like an ID or free text. Drop it, or encode it first "
            "(TfidfVectorizer)."
            + (" A category dtype keeps it." if len(levels) <= _FEW_DECLARED_LEVELS else "")
        )
