"""From texts to counts of their terms. A term is known by its hash alone, so no word is kept."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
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


def _listing(items: np.ndarray, sizes: np.ndarray, width: int) -> sparse.csr_array:
    """Return a matrix whose rows list so many of the `items` in turn."""
    starts = np.append(0, sizes.cumsum()).astype(np.int32)
    own = np.ones(len(items), np.float32), items.astype(np.int32), starts
    return sparse.csr_array(own, (len(sizes), width))


def _spellings(words: np.ndarray, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the terms of all words, and how many each has.

    Between two spaces, a word has a run of three for each letter. It has one run of four less,
    and in that place is its own hash.
    """
    text = f" {'  '.join(words)}  ".encode("utf-32-le", "surrogatepass")
    letters = np.frombuffer(text, np.uint32).astype(np.uint64)
    at = np.flatnonzero(letters != ord(" "))
    threes = scramble(letters[at - 1] << 42 | letters[at] << 21 | letters[at + 1])
    terms = np.column_stack([threes, scramble(threes + letters[at + 2])]) % _PAIR + _LETTERS
    terms[ends := np.flatnonzero(letters[at + 1] == ord(" ")), 1] = hashes % _PAIR
    return terms.ravel(), 2 * np.diff(ends, prepend=-1)


def count_terms(texts: Sequence[str] | np.ndarray, separators: str) -> Counts:
    """Count the tags of `canonical` texts; or else words, pairs of them, and runs of letters.

    A text lists items, and an item lists terms. So a word is spelled out once, however often it
    occurs.
    """
    listed = [split(text, separators) for text in texts]
    n_items = np.fromiter(map(len, listed), np.intp, len(listed))
    items, words = pd.factorize(np.fromiter(chain.from_iterable(listed), object, n_items.sum()))
    terms, n_terms = (hashes := hashed(words)) % _PAIR, np.ones(len(words), np.intp)
    if len(words) and not separators:
        terms, n_terms = _spellings(words, hashes)
        paired = np.ones(len(items), dtype=bool)  # Each word but a text's last starts a pair.
        paired[n_items.cumsum() - 1] = False
        pairs = scramble(scramble(hashes[items[:-1]]) + hashes[items[1:]])[paired[:-1]]
        terms, n_terms = np.append(terms, pairs % _PAIR + _PAIR), np.append(n_terms, paired)
        items = np.column_stack([items, len(words) + np.arange(len(items))]).ravel()
        n_items *= 2
    places, found = pd.factorize(terms.astype(np.uint32), sort=True)
    matrix = _listing(items, n_items, len(n_terms)) @ _listing(places, n_terms, len(found))
    matrix.sort_indices()  # Or the rounding of its sums would depend on the other texts.
    return Counts(matrix, found)


def tf_idf(counts: Counts, idf: np.ndarray) -> np.ndarray:
    """Weigh them. A text's words have half of its squared length, and its letters the rest."""
    matrix = counts.matrix
    values = (1 + np.log(matrix.data)) * idf[matrix.indices]
    parts = 2 * np.arange(matrix.shape[0], dtype=np.int32).repeat(np.diff(matrix.indptr))
    parts += (counts.terms >= _LETTERS)[matrix.indices]
    return values / np.sqrt(2 * np.bincount(parts, values**2)).astype(np.float32)[parts]
