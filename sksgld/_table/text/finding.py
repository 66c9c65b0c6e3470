"""Which columns hold free text, tags, keys, or categories whose levels are phrases."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from sksgld._table.columns.ambiguity import are_unique, typed_as_text
from sksgld._table.columns.levels import label
from sksgld._table.frames import DATE_TYPES, DURATION_TYPES, Column, Reading
from sksgld._table.rows import distinct_rows
from sksgld._table.targets.observations import Observations
from sksgld._table.text.terms import hashed, split

_LEAST_TEXTS, _SAMPLE = 8, 2000
# Between tags: the usual marks alone, and then with others that a tag may also hold.
_SEPARATORS = ["|;,\u3001" + more for more in ("", "/", "+&\xb7", " ")]
_SPACED_TAGS = 100  # More are the words of prose.
_SHARING = 0.2  # Of phrases: those that have a word in common with some of the others.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff]")  # From Thai to Burmese, and Khmer.
# Phrases are free text if this share of the rows is alone with its own, or if they are long.
_ALONE, _LONG, _ROWS_OF_LONG = 0.2, 40, 20
# What pandas, R and polars call the row labels that they save, and what people call an ID.
_KEY_NAME = re.compile(
    r"(?i:unnamed: \d+|\.\.\.1|row[ _.]?(names?|nr|num|number)?|index|(.*[ _.])?id|)|.*[a-z]I[dD]"
)


def _are_tags(texts: list[str], separators: str) -> bool:
    """Tags recur, and in different places. The parts of "Austin, TX" keep to theirs."""
    counts, places = Counter[str](), defaultdict(set)
    for text in texts:
        counts.update(tags := split(text, separators))
        for place, tag in enumerate(tags):
            places[tag].add(place)
    moving = sum(count for tag, count in counts.items() if len(places[tag]) > 1)
    return 2 * moving > counts.total() and (" " not in separators or len(counts) <= _SPACED_TAGS)


def _separators(texts: list[str]) -> str:
    """Return those between tags, or none if the texts are no lists of tags."""
    return next((marks for marks in _SEPARATORS if _are_tags(texts, marks)), "")


def _are_phrases(texts: list[str]) -> bool:
    words = [set(split(text)) for text in texts]
    counts = Counter(word for own in words for word in own)
    sharing = [len(own) > 1 and any(1 < counts[w] < len(texts) for w in own) for own in words]
    unspaced = [bool(_UNSPACED.search(text)) for text in texts]
    return max(sum(sharing), sum(unspaced)) >= _SHARING * len(texts)


def _some_texts(column: Column) -> list[str]:
    """Return a sample of the distinct ones, which does not depend on the rows' order."""
    texts = np.array([label(value) for value in column.distinct[0]], dtype=object)
    return texts[np.argsort(hashed(texts))[:_SAMPLE]].tolist() if len(texts) > _SAMPLE else [*texts]


def _guess(column: Column, rows: np.ndarray) -> Reading | None:
    """Tell how to read a column, given the distinct `rows`."""
    if typed_as_text(texts := _some_texts(column)):
        return None
    places = column.distinct[1][rows]
    counts, texts = np.bincount(places[places >= 0]), [text.casefold() for text in texts]
    separators, filled, count = _separators(texts), counts.sum(), len(counts.nonzero()[0])
    if are_unique(count, filled, declared=column.declared):
        return Reading(separators, free=True)
    if not (separators or _are_phrases(texts)):
        return None
    long = np.mean([len(text) for text in texts]) >= _LONG and filled < _ROWS_OF_LONG * count
    listed = bool(separators) and " " not in separators
    free = listed or long or np.count_nonzero(counts == 1) >= _ALONE * filled
    return Reading(separators, free=free and not column.declared)


def _may_be_text(column: Column) -> bool:
    if column.values.dtype != object or column.order or len(column.distinct[0]) < _LEAST_TEXTS:
        return False
    return not any(isinstance(v, (*DATE_TYPES, *DURATION_TYPES)) for v in column.distinct[0])


def find_texts(
    columns: Sequence[Column], observed: Observations, spared: Collection[int]
) -> dict[int, Reading]:
    """Guess the readings of all columns but the `spared`. Copies of a row count once."""
    numbers = [n for n, column in enumerate(columns) if n not in spared and _may_be_text(column)]
    if not numbers:
        return {}
    codes = np.array([pd.factorize(column.values)[0] for column in columns], dtype=np.float64).T
    rows = distinct_rows(codes, observed.identity, observed.weights)[0]
    return {n: reading for n in numbers if (reading := _guess(columns[n], rows))}


def find_keys(columns: Sequence[Column], spared: Collection[int]) -> dict[int, Reading]:
    """Return those that number the rows. It takes the name to tell one from a week or a dose.

    Files are often sorted by y, so such numbers can seem to predict what no later row will show.
    """

    def is_key(column: Column) -> bool:
        if column.values.dtype != float or not _KEY_NAME.fullmatch(str(column.name)):
            return False
        values = column.values[~np.isnan(column.values)]
        whole = bool(np.isfinite(values).all() and not (values % 1).any())
        return whole and are_unique(len(np.unique(values)), len(values), declared=False)

    found = [n for n, column in enumerate(columns) if n not in spared and is_key(column)]
    return dict.fromkeys(found if len(found) < len(columns) else (), Reading("", True, True))


def named_text(column: Column) -> Reading:
    """Return the reading of a column of `text_features`."""
    if column.values.dtype != object and not pd.isna(column.values).all():
        raise ValueError(
            f"text_features has the column {column.name!r}, which holds numbers or dates, and no "
            "text. Take it out, or convert it to strings."
        )
    texts = [text.casefold() for text in _some_texts(column)]
    return Reading(_separators(texts), free=True)
