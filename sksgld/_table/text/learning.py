"""What is learned of the columns that have words: whether they tell of y, and their inputs."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from sksgld._table.columns.base import Sample
from sksgld._table.columns.texts import BLANK_KEY, Text
from sksgld._table.columns.words import Words, vectors_of
from sksgld._table.encoding import TableEncoder
from sksgld._table.pilot import Pilot
from sksgld._table.scaling import Scaler
from sksgld._table.text.corpus import Corpus
from sksgld._table.text.ridge import fit_ridge

_NATS = 4  # By which held-out predictions must beat none. Chance seldom does.
_COMPONENTS, _TAGS = 24, 64  # The inputs of one column, beside its scores.
# All columns share these, which bounds what they add to a saved model.
_TERM_BYTES, _TEXT_BYTES, _COMMON_TERMS, _INPUTS, _LEVELS = 2**19, 2**20, 4096, 64, 250
_DECOMPOSED_TEXTS = 10_000
_LEAST_REPEATS = 2  # The rows of a text that is a level.
_WORTH = 3  # However many rows have a text, they tell of its words as much as so many texts do.
_UNEXPLAINED = 0.9  # Where the other columns leave less of y's variance, that rest is scored too.


def _commonest(counts: np.ndarray, least: int, most: int) -> np.ndarray:
    """Return the sorted places of the `most` largest counts that reach the `least`."""
    return np.sort(np.argsort(-counts, kind="stable")[: min(most, np.sum(counts >= least))])


def _sums(groups: np.ndarray, weights: np.ndarray, count: int) -> sparse.csr_array:
    """Return what adds up the weighted rows of each group that is numbered under `count`."""
    rows = np.flatnonzero((groups >= 0) & (groups < count))
    return sparse.csr_array((weights[rows], (groups[rows], rows)), (count, len(groups)))


def _tells(traits: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> bool:
    """Tell whether held-out predictions beat 0 by more than chance, for any of the traits."""
    before, after = (weights @ np.square(own) + 1e-12 for own in (traits, traits - predicted))
    count = weights.sum() ** 2 / np.square(weights).sum()
    return bool(count / 2 * np.log(before / after).max() > _NATS + np.log(len(before)))


def _traits(pilot: Pilot, scores: np.ndarray) -> np.ndarray:
    """Return y's normal scores and their errors, in which a strong column hides no weak text."""
    scores = scores - scores.mean(0)
    errors = scores - pilot.predict_all(scores)
    return np.hstack([scores, errors[:, errors.var(0) < _UNEXPLAINED * scores.var(0)]])


def _share(total: int, sharing: int, sample: Sample) -> int:
    """Return a column's part of the inputs or levels. Each takes more room in a wider network."""
    tuning = sample.tuning
    wide = sample.scores.shape[1] >= tuning.many_targets
    return -(
        -total * tuning.width // (tuning.many_targets_width if wide else tuning.width) // sharing
    )


def _components(
    vectors: sparse.csr_array, frequencies: np.ndarray, room: int, sharing: int, *, tags: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the commonest terms and their loadings. A common tag is a component by itself."""
    count = min(_TAGS if tags else _COMPONENTS, room)
    common = _commonest(frequencies, 2, count if tags else _COMMON_TERMS // sharing)
    some = vectors[:_DECOMPOSED_TEXTS][:, common]
    if tags or not len(common):
        return common, np.eye(len(common))
    return common, randomized_svd(some, min(count, *some.shape), n_iter=2, random_state=0)[2].T


def _learn_words(
    corpus: Corpus, places: np.ndarray, traits: np.ndarray, sample: Sample, sharing: int
) -> tuple[Words, np.ndarray] | None:
    """Return them with no cells or scales yet, and each row's held-out prediction of its traits.

    Return None if they say nothing of y.
    """
    counts, n_traits, tags = corpus.sample, traits.shape[1], bool(corpus.separators)
    sums = _sums(places, sample.weights, counts.matrix.shape[0])
    used = np.flatnonzero(totals := sums.sum(1))[: _TEXT_BYTES // sharing // (8 + 2 * n_traits)]
    counts, totals = counts._replace(matrix=counts.matrix[used]), totals[used]
    frequencies = np.bincount(counts.matrix.indices, minlength=len(counts.terms))
    if frequencies.max(initial=0) < 2:
        return None
    kept = _commonest(frequencies, 1, _TERM_BYTES // sharing // (6 + 2 * n_traits))
    terms, frequencies = counts.terms[kept], frequencies[kept]
    idf = None if tags else (1 + np.log(len(used) / frequencies)).astype(np.float16)
    vectors = vectors_of(counts, terms, idf)
    room = _share(_INPUTS, sharing, sample)
    common, loadings = _components(vectors, frequencies, room, sharing, tags=tags)
    known = np.zeros((loadings.shape[1], len(terms)), np.float32)
    known[:, common] = loadings.T
    means = (sums @ traits)[used] / totals[:, None]
    weights = _WORTH * totals / (totals + _WORTH - 1)
    means -= (middle := weights @ means / weights.sum())
    ridge = fit_ridge(vectors, means, weights, known)
    if not _tells(means, ridge.whole, weights):
        return None
    # In the unit of the whole prediction, a score that adds little to the components stays small.
    unit = np.sqrt(np.square(ridge.whole).mean())
    scored = np.s_[:, : n_traits * (len(known) < min(vectors.shape))]
    coefficients, held_out = (
        (own[scored] / unit).astype(np.float16) for own in (ridge.coefficients, ridge.held_out)
    )
    words = Words(
        columns=np.arange(0),
        source=corpus.column,
        separators=corpus.separators,
        terms=terms,
        idf=idf,
        common=common.astype(np.int32),
        loadings=loadings.astype(np.float16),
        coefficients=coefficients,
        keys=corpus.keys[used],
        held_out=held_out,
        blank=np.zeros(len(known) + held_out.shape[1]),
    )
    predicted = np.zeros((len(corpus.texts) + 1, n_traits))
    predicted[used] = ridge.whole + middle
    return words, predicted[places]


def _with_cells(
    words: Words, corpus: Corpus, rows: np.ndarray, sample: Sample, start: int
) -> tuple[Words, np.ndarray]:
    """Return them scaled, and all rows' cells, which are numbered from `start`.

    Components share one scale, so that the lesser ones have less say.
    """
    first = words.project(corpus.sample, corpus.keys[: corpus.sample.matrix.shape[0]])
    cells, filled = words.complete(corpus, first), corpus.places[rows] >= 0
    own, weights = cells[rows[filled]], sample.weights[filled]
    center = np.average(own, axis=0, weights=weights)
    variances = np.average(np.square(own - center), axis=0, weights=weights)
    scales, count = np.ones(len(center)), words.loadings.shape[1]
    scales[:count] = np.sqrt(variances[:count].sum() / max(count, 1))
    used = np.flatnonzero(variances > 1e-12)
    scaler = Scaler(used, center[used], center[used], scales[used], sample.tuning.linear_range)
    # A blank lists no tags. Any other is imputed, unless the training rows show what it means.
    blank = words.blank if corpus.separators else center * (np.nan if filled.all() else 1)
    cells[corpus.places < 0] = blank
    return replace(words, columns=start + np.arange(len(center)), scaler=scaler, blank=blank), cells


def _recurring(sample: Sample, errors: np.ndarray, most: int) -> np.ndarray:
    """Return the hashes of the texts that recur, if their rows' errors are alike."""
    cells, weights = np.fmax(sample.cells[:, 0], BLANK_KEY), sample.weights
    keys, groups, counts = np.unique(cells, return_inverse=True, return_counts=True)
    kept, sums = _commonest(counts, _LEAST_REPEATS, most), _sums(groups, weights, len(keys))
    errors = errors - np.average(errors, axis=0, weights=weights)
    others = np.isin(groups, kept)[:, None] * ((sums @ errors)[groups] - weights[:, None] * errors)
    totals = (sums.sum(1)[groups] - weights)[:, None]
    telling = any(_tells(errors, others / (totals + prior), weights) for prior in (1, 10))
    return keys[kept] if telling else keys[:0]


def with_texts(
    table: TableEncoder, samples: Mapping[Corpus, Sample], cells: np.ndarray, rows: np.ndarray
) -> tuple[TableEncoder, np.ndarray]:
    """Add the inputs of some columns' texts to a learned encoder, and their cells to the raw."""
    found, parts, encoders = [], [cells], list(table.encoders)
    others = replace(table, ignored=(*table.ignored, *(corpus.column for corpus in samples)))
    traits = _traits(Pilot(others, cells, rows), next(iter(samples.values())).scores)
    for corpus, sample in samples.items():
        errors = traits
        if learned := _learn_words(corpus, corpus.places[rows], traits, sample, len(samples)):
            start, errors = sum(part.shape[1] for part in parts), traits - learned[1]
            words, own = _with_cells(learned[0], corpus, rows, sample, start)
            found.append(words)
            parts.append(own)
        if isinstance(text := table.encoder_of(corpus.column), Text):
            keys = _recurring(sample, errors, _share(_LEVELS, len(samples), sample))
            encoders[encoders.index(text)] = text.with_levels(keys, sample)
    return replace(table, encoders=tuple(encoders), words=tuple(found)), np.hstack(parts)
