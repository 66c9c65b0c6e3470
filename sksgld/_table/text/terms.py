"""From texts to counts of their terms. A term is known by its hash alone, so no word is kept."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
import sklearn  # Its modules load on first use, and few models need this one.
from scipy import sparse

from sksgld._table.rows import scramble

# Each of these is a word by itself: kana, Chinese characters, emoji, and marks that say something.
_SIGNS = "\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff\u2600-\u27bf\U0001f000-\U0001faff!?$%@"
# Whatever is no punctuation is part of a word. `\w` would cut words at the vowels of Indic scripts.
_BREAKS = r"\s!-/:-@\[-`{-\xbf\u060c\u061f\u0964\u2000-\u206f\u3000-\u303f\ufe0f"
_WORD = re.compile(f"[{_SIGNS}]|[^{_BREAKS}{_SIGNS}]+[+#]*")
_AROUND_TAGS = " '\"[]{}"
_BITS = 30  # Of a hash. The two above them tell the kind of term.
_PAIR, _LETTERS = 1 << _BITS, 2 << _BITS


class Counts(NamedTuple):
    """How often each text has each of the `terms`, which are sorted."""

    matrix: sparse.csr_array
    terms: np.ndarray


def split(text: str, separators: str = "") -> list[str]:
    """Return the tags between any of the `separators`, or else the words."""
    if not separators:
        return _WORD.findall(text)
    tags = (tag.strip(_AROUND_TAGS) for tag in re.split(f"[{separators}]", text))
    return [tag for tag in tags if tag]


def canonical(text: str, separators: str) -> str:
    """Return one spelling for texts that differ only in case, or in the order of their tags."""
    if not separators:
        return text.casefold()
    return separators[0].join(sorted(split(text.casefold(), separators)))


def hashed(texts: Sequence[str] | np.ndarray) -> np.ndarray:
    """Return whole numbers that a float holds exactly."""
    data = [text.encode(errors="surrogatepass") for text in texts]
    return pd.util.hash_array(np.array(data, dtype=object), categorize=False) >> np.uint64(12)


def _counted(rows: np.ndarray, terms: np.ndarray, n_rows: int) -> Counts:
    places, found = pd.factorize(terms.astype(np.uint32), sort=True)
    where = rows.astype(np.int32), places.astype(np.int32)
    return Counts(
        sparse.csr_array((np.ones(len(rows), np.float32), where), (n_rows, len(found))), found
    )


def count_terms(texts: Sequence[str] | np.ndarray, separators: str) -> Counts:
    """Count the tags of `canonical` texts; or else words, pairs of them, and runs of letters.

    Runs of letters are found once for each distinct word, which is many times faster.
    """
    listed = [split(text, separators) for text in texts]
    rows = np.arange(len(texts)).repeat([len(words) for words in listed])
    codes, words = pd.factorize(np.fromiter(chain.from_iterable(listed), object, len(rows)))
    hashes = hashed(words)[codes]
    if separators or not len(rows):
        return _counted(rows, hashes % _PAIR, len(texts))
    inside = rows[1:] == rows[:-1]
    pairs = scramble(scramble(hashes[:-1]) + hashes[1:])[inside] % _PAIR + _PAIR
    own = _counted(np.r_[rows, rows[1:][inside]], np.r_[hashes % _PAIR, pairs], len(texts))
    vectorizer = sklearn.feature_extraction.text.HashingVectorizer(
        analyzer="char_wb", ngram_range=(3, 4), n_features=_PAIR, norm=None, lowercase=False
    )
    runs = vectorizer.transform([word.encode(errors="replace") for word in words]).tocoo()
    letters = _counted(runs.row, runs.col.astype(np.uint32) + _LETTERS, len(words))
    spelled = _counted(rows, codes, len(texts)).matrix @ letters.matrix
    spelled.sort_indices()  # Or the rounding of its sums would depend on the other texts.
    return Counts(
        sparse.hstack([own.matrix, spelled], format="csr"), np.r_[own.terms, letters.terms]
    )


def tf_idf(counts: sparse.csr_array, terms: np.ndarray, idf: np.ndarray) -> sparse.csr_array:
    """Weigh counts. A text's words have half of its squared length, and its letters the rest."""
    values = (1 + np.log(counts.data)) * idf[counts.indices]
    parts = 2 * np.arange(counts.shape[0], dtype=np.int32).repeat(np.diff(counts.indptr))
    parts += (terms >= _LETTERS)[counts.indices]
    values /= np.sqrt(2 * np.bincount(parts, values**2)).astype(np.float32)[parts]
    return sparse.csr_array((values, counts.indices, counts.indptr), counts.shape)
