"""Whether the model suits the training rows, which good sampling says nothing about."""

from typing import NamedTuple

import numpy as np

from sksgld._diagnostics.probe import log_densities
from sksgld._diagnostics.totals import check_totals
from sksgld._model.likelihoods.base import NumericLikelihood, Tie
from sksgld._predict.ensemble import Ensemble
from sksgld._predict.mixture import Mixture
from sksgld._table.scaling import has_spread
from sksgld._table.targets.labels import name_target
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.arrays import fill_by_chunks

_DRAWS = 8  # For each chain.
# An error counts once it exceeds what would matter by so many times what chance would give.
_MEAN_ERROR, _MEAN_CHANCE = 0.01, 4
_PIT_DISTANCE, _PIT_CHANCE = 0.06, 1.5
_MAX_OPTIMISM = 0.02
_MIN_EVIDENCE = 0.1  # Of what the rows could give.
_MIN_TIED_SHARE = 0.1


class Adequacy(NamedTuple):
    """The figures of `Diagnostics.fit_check`, and what is wrong with the weights and the model."""

    figures: dict[str, float]
    problems: list[str]


def _pit(mixture: Mixture, ranges: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Return each draw's own PIT values.

    Unlike the mixture's, those are uniform under a true model even on the rows that it has seen.
    """
    below, within = mixture.draw_levels(ranges)
    return below + within * (1 - uniforms)


def _distance_from_uniform(pit: np.ndarray, shares: np.ndarray) -> float:
    weights = np.broadcast_to(shares[:, None] / pit.shape[1], pit.shape)
    counts, edges = np.histogram(pit.clip(0, 1), 200, (0, 1), weights=weights)
    return float(np.abs(counts.cumsum() - edges[1:]).max())


def _commonest(y: np.ndarray, shares: np.ndarray) -> Tie | None:
    """Return the value that most rows share, if they are many."""
    values, places, counts = np.unique(y, return_inverse=True, return_counts=True)
    tied = np.bincount(places, shares) * (counts > 1)
    text = f"{tied.max():.0%} of y is exactly {values[tied.argmax()]:.6g}"
    at_end = tied.argmax() in (0, len(values) - 1)
    return Tie(text, at_end) if tied.max() > _MIN_TIED_SHARE else None


def _judge_target(
    y: np.ndarray, mean: np.ndarray | None, pit: np.ndarray, shares: np.ndarray, scale: float
) -> tuple[float, float, list[str]]:
    """Return the error of the mean in y's scale, the distance of the PIT, and any symptoms.

    There is no `mean` to compare with unless every y is exact.
    """
    if not has_spread(y.min(), y.max()):
        return 0.0, 0.0, []
    mean = y if mean is None else mean
    errors, chance = (mean - y) / scale, np.sqrt(shares @ shares)
    bias, distance, symptoms = float(shares @ errors), _distance_from_uniform(pit, shares), []
    if abs(bias) > _MEAN_ERROR + _MEAN_CHANCE * chance * np.sqrt(shares @ errors**2):
        symptoms.append(f"its mean prediction is {shares @ mean:.4g} where y's is {shares @ y:.4g}")
    if distance > _PIT_DISTANCE + _PIT_CHANCE * chance:
        symptoms.append(f"its quantiles are off by up to {100 * distance:.0f} percentage points")
    return bias, distance, symptoms


def _weight_problems(training: TrainingRows, optimism: float) -> list[str]:
    evidence, weights = training.evidence, training.observed.weights
    counted = f"{len(evidence.rows)} distinct rows count as {weights.sum():.6g}"
    if optimism > _MAX_OPTIMISM:
        return [
            f"Under weighting='frequency', {counted}, but they look like copies or survey weights "
            "rather than new observations. The model has memorised them, so it is too confident. "
            "Use weighting='auto'."
        ]
    if evidence.excess < _MIN_EVIDENCE:
        return [
            f"Under weighting='frequency', {counted}, so little is learned. Use weighting='auto'."
        ]
    if len(evidence.rows) < _MIN_EVIDENCE * evidence.n_copies:
        return [
            f"{evidence.n_copies} rows repeat others more often than chance would explain, so they "
            f"were taken for copies: {counted}. If each is a new observation, use "
            "weighting='frequency'; if not, 'relative'."
        ]
    if evidence.weighting != "frequency" and weights.mean() < _MIN_EVIDENCE:
        return [
            f"A few rows hold most of the weight, so {counted} and little is learned. Drop any "
            "copies or trim sample_weight; for rare classes use class_weight, and for true counts "
            "weighting='frequency'."
        ]
    return []


def check_adequacy(whole: Ensemble, training: TrainingRows, n_rows: int) -> Adequacy:
    """Compare what some draws predict with up to `n_rows` of the training rows."""
    ensemble, likelihood = whole.few(_DRAWS), whole.model.likelihood
    numbers, shares = training.sample(n_rows)
    observed = training.observed.take(numbers, shares)
    values, ranges, exact = observed.values, observed.target_ranges, training.observed.exact.all()

    def measure(rows: slice) -> list[np.ndarray]:
        outputs = ensemble.outputs(training.inputs(numbers[rows]))
        densities = log_densities(ensemble, outputs, training.targets[numbers[rows]].T)
        found = [densities.reshape(*ensemble.shape, -1).var(1).mean(0)]
        if isinstance(likelihood, NumericLikelihood):
            mixtures = ensemble.training_mixtures(training, numbers[rows])
            rng = np.random.default_rng(rows.start)
            for mixture, own in zip(mixtures, ranges[:, rows], strict=True):
                pit = _pit(mixture, own, rng.random(densities.T.shape))
                found += [mixture.moments()[0], pit]
        return found

    variances, *by_target = fill_by_chunks(
        len(numbers), ensemble.chunk_rows, measure, threaded=ensemble.threaded
    )
    # By WAIC's expansion, leaving out w copies of a row costs w times this variance, in nats.
    copies = training.observed.weights[numbers] * max(0, 1 - 1 / training.evidence.excess)
    figures, problems = {"copy_optimism": float(shares @ (copies * variances))}, []
    if isinstance(likelihood, NumericLikelihood):
        scales = likelihood.spreads(values)
        parts = zip(values.T, by_target[::2], by_target[1::2], scales, strict=True)
        verdicts = [
            _judge_target(y, mean if exact else None, pit, shares, scale)
            for y, mean, pit, scale in parts
        ]
        exposed = observed.exposure is not None
        biases, distances, symptoms = zip(*verdicts, strict=True)
        figures |= {"mean_error": max(biases, key=abs)} if exact else {}
        figures["pit_distance"] = max(distances)
        problems = [
            f"The model does not fit {name_target(j, len(symptoms))}: on the "
            f"training rows, {' and '.join(found)}. "
            + likelihood.advice(_commonest(values[:, j], shares * observed.exact), exposed=exposed)
            for j, found in enumerate(symptoms)
            if found
        ]
        if exact:
            off, found = check_totals(whole, training, n_rows)
            figures, problems = figures | off, found + problems
    return Adequacy(figures, _weight_problems(training, figures["copy_optimism"]) + problems[:3])
