"""How much the predictions depend on each raw column.

A cell of a training row is swapped for that of another row, and the squared change of the mean
prediction is averaged by column: Sobol's total effect.
"""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from sksgld._model.likelihoods.base import NumericLikelihood
from sksgld._predict.ensemble import Ensemble
from sksgld._predict.propensity import WithPropensities
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.arrays import chunk_size, chunks
from sksgld._utils.late import plain_torch
from sksgld._utils.threads import for_each

_DRAWS = 16  # Over all chains.
# Many rows are searched, so that a rare value is met. They hold about so many inputs.
_MIN_ROWS, _MAX_ROWS, _SEARCHED_INPUTS = 256, 8192, 2**23
# Of the swaps that change a cell, so many are evaluated: in all, and within limits for a column.
_SWAPS, _MIN_SWAPS, _MAX_SWAPS = 2**13, 32, 1024
_HURRY = 8  # Under max_time, so many times fewer rows and swaps.


def _changes(
    ensemble: Ensemble,
    pairs: np.ndarray,
    targets: np.ndarray,
    swaps: sparse.coo_array,
    rows: np.ndarray,
    propensity: WithPropensities | None = None,
) -> Tensor:
    """Return each swap's (value, swap) effect. `swaps` marks the inputs that the donor gives.

    `pairs` are (own or donor, row, input), and `rows` say which pair each swap is of. Only the
    first layer's sums are updated, so that the cost is linear in the number of columns.
    """
    moves = torch.zeros(0, len(rows))
    if propensity:  # The first inputs, which follow from the others.
        taken = propensity.count + np.flatnonzero(propensity.taken)
        theirs = swaps.tocsc()[:, taken[:-1]].tocoo()
        moves = _changes(propensity.ensemble, pairs[..., taken], targets, theirs, rows)
    count, (numbers, changed) = pairs.shape[1], swaps.coords
    origins = np.concatenate([np.arange(count), rows])  # The rows as they are, and then the swaps.
    dtype, summaries = getattr(torch, ensemble.dtype.name), {}
    targets, model = targets[origins], ensemble.model

    columns = torch.from_numpy(pairs).mT.to(dtype)

    def inputs_at(draw: slice) -> tuple[Tensor, sparse.csr_array]:
        own, donor = (model.feed(torch.from_numpy(ensemble.weights(draw)), i)[0] for i in columns)
        steps = (donor - own).numpy()[changed, rows[numbers]]
        return own, sparse.csr_array((steps, (count + numbers, changed)), (len(origins), len(own)))

    shared = None if any(term.feeds for term in model.terms) else inputs_at(slice(1))

    def summarise(draw: slice) -> None:
        # Single precision is several times faster, and enough where it was enough to sample in.
        first = torch.from_numpy(model.matrices(ensemble.weights(draw))[0][0])
        own, changes = shared or inputs_at(draw)
        sums = torch.from_numpy(changes @ first.T.numpy())
        sums[count:] += moves.T.to(dtype) @ first.T[: len(moves)]
        sums += (own.T @ first.T).index_select(0, torch.from_numpy(origins))
        summaries[draw.start] = torch.from_numpy(
            ensemble.summary_of_sums(draw, sums.numpy(), targets)
        )

    for_each(summarise, chunks(ensemble.n_draws, 1), ensemble.n_draws if ensemble.threaded else 1)
    total = torch.stack([summaries[draw] for draw in range(ensemble.n_draws)]).mean(0)
    return (total - total[:, origins])[:, count:]


def measure_importances(
    whole: Ensemble, training: TrainingRows, *, hurried: bool
) -> np.ndarray | None:
    """Return each column's share, or None if a term reads the inputs in a way of its own."""
    if not whole.model.starts_with_sums:
        return None
    ensemble = whole.few(-(-_DRAWS // whole.shape[0]))
    sources, n_columns = [i.column for i in training.encoder.describe()], training.encoder.n_columns
    members = sparse.eye_array(n_columns, format="csr")[:, sources]
    propensity = training.encoder if isinstance(training.encoder, WithPropensities) else None
    members.data[members.indices < (propensity.count if propensity else 0)] = 0
    members.eliminate_zeros()
    saving = _HURRY if hurried else 1
    n_rows = np.clip(_SEARCHED_INPUTS // len(sources), _MIN_ROWS, _MAX_ROWS) // saving
    spread, rng = training.spread(min(n_rows, 4 * len(training))), np.random.default_rng(0)
    own, donors = rng.permutation(spread), rng.permutation(spread)
    quota = np.clip(_SWAPS // saving // n_columns, _MIN_SWAPS, _MAX_SWAPS)
    sums, n_changed = np.zeros((2, n_columns))
    units = np.ones(1)
    if isinstance(likelihood := ensemble.model.likelihood, NumericLikelihood):
        units = likelihood.scale / likelihood.spreads(training.observed.values)
    for part in chunks(len(own), chunk_size(len(sources))):
        pairs = np.stack([training.inputs(own[part]), training.inputs(donors[part])])
        changed = (members @ (pairs[0] != pairs[1]).T[:-1]).T > 0
        rows, columns = np.nonzero(changed & (n_changed + changed.cumsum(0) <= quota))
        n_changed += changed.sum(0)
        if len(rows):
            used, rows = np.unique(rows, return_inverse=True)
            targets, swaps = training.targets[own[part][used]], members[columns].tocoo()
            with plain_torch():
                changes = _changes(ensemble, pairs[:, used], targets, swaps, rows, propensity)
            sums += np.bincount(
                columns, np.square(units[:, None] * changes.numpy()).sum(0), n_columns
            )
    effects = sums * np.maximum(n_changed / quota, 1)
    return effects / effects.sum() if effects.any() else np.full(n_columns, 1 / n_columns)
