"""Text columns that are not categories: dates, durations, numbers, IDs and free text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from pandas.tseries.api import guess_datetime_format

from sksgld._utils.warn import holding_warnings

_MOST = 0.8  # Of a column's distinct values.
_NEARLY_ALL = 0.9  # Of its filled cells.
# Up to here, little is lost even if the values are not categories.
_FEW_LEVELS, _FEW_DECLARED_LEVELS = 20, 255

_NUMBER = r"[-+\u2212(]?[$€£]?\s?[-+]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s?"
_NUMBER_TEXT = re.compile(_NUMBER + r"[%$€£)-]?")
_QUANTITY_TEXT = re.compile(_NUMBER + r"([%$€£)-]|[A-Za-zµ°/²]{0,8})")
_DIGITS, _FRACTION = re.compile(r"\d([.,' ]?\d)*"), re.compile(r"\d[.,]\d")
_CODE = re.compile(r"0[-_/]0|0[^\W\d]+0.*0")
_SHORT, _FORMS = 50, 5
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
#: A date that was saved as a number, such as 20240331.
DATE_NUMBER = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\.0)?")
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


def are_unique(n_levels: int, n_filled: int, *, declared: bool) -> bool:
    """Tell whether nearly every cell has a value of its own, so that none is a level."""
    return n_levels > max(_FEW_DECLARED_LEVELS if declared else _FEW_LEVELS, _NEARLY_ALL * n_filled)


def _look_like_numbers(levels: Sequence[str]) -> bool:
    quantities = _count(_QUANTITY_TEXT, levels) > max(_FEW_LEVELS, len(levels) / 2)
    return quantities or _count(_NUMBER_TEXT, levels) >= _MOST * len(levels)


def _are_amounts(levels: Sequence[str]) -> bool:
    """Tell whether most are numbers in a few set words, as "USD 1.50" is. "ID150" is a key."""
    forms = Counter(
        _DIGITS.sub("0", level)
        for level in levels
        if level[0].isdigit()
        or _FRACTION.search(level)
        or (_DIGITS.search(level) and "Sc" in map(unicodedata.category, level[:_SHORT]))
    )
    # Parts of a code, such as those of "555-0100", are not words.
    usual = [n for form, n in forms.most_common(_FORMS) if not _CODE.search(form)]
    return 2 * sum(usual) > len(levels) > _FEW_LEVELS


def typed_as_text(levels: Sequence[str]) -> bool:
    """Tell whether distinct values are mostly numbers, dates or durations, in whatever form."""
    if _look_like_numbers(levels) or look_like_durations(levels) or _are_amounts(levels):
        return True
    some = levels[:: -(-len(levels) // _FEW_LEVELS)]
    with holding_warnings():
        guessed = [guess_datetime_format(text) or "" for text in some if len(text) < _SHORT]
    dated = sum("%Y" in form and "%d" in form for form in guessed) / len(some)
    return max(dated, _count(_DATE_TEXT, levels) / len(levels)) > 1 / 2


def refuse_ambiguous(name: Any, levels: list[str], n_filled: int, *, declared: bool) -> None:
    """Raise unless `levels`, the distinct values of `n_filled` cells, look like categories."""
    example = levels[len(levels) // 2]
    if not declared and _look_like_numbers(levels):
        raise ValueError(
            f"Column {name!r} holds numbers typed as text, such as "
            f"{first_non_number(levels) or example!r}. Convert it to numbers (see decimal=, "
            "thousands= and na_values= of pandas.read_csv) or, if these are codes, name it in "
            "categorical_features or give it a category dtype."
        )
    if are_unique(len(levels), n_filled, declared=declared):
        cause = "an ID or free text. Drop it, or name it in text_features."
        if typed_as_text(levels):
            cause = (
                "numbers or dates typed as text. Convert it or, if it is an ID, drop it or name it "
                "in text_features."
            )
        raise ValueError(
            f"Column {name!r} has {len(levels)} distinct values in {n_filled} cells, such as "
            f"{example[:40]!r}: it looks like {cause}"
            + (" A category dtype keeps it." if len(levels) <= _FEW_DECLARED_LEVELS else "")
        )
