"""Statistics of (chain, draw, ...) traces, and the verdict drawn from them."""

from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import ndtri
from scipy.stats import rankdata

from sksgld.diagnostics import Diagnostics

_MIN_DRAWS = 4  # Below this, neither ESS nor R-hat is defined.
_MIN_STEPS = 200
# Independent runs of a neural network never agree as those of a simple model do, so R-hat alone
# would condemn every fit. Disagreement is a problem only where it is large and also matters.
_MAX_RHAT = 1.5
_MAX_DISAGREEMENT = 0.5
_MAX_VARIANCE_RATIO = 20  # Between chains to within them.
# A rise of the log likelihood counts once it exceeds both so many fluctuations and so many nats.
_MAX_DRIFT, _MAX_DRIFT_A_ROW = 3.0, 0.5
_MIN_ACCEPTANCE, _MIN_SWAP_RATE = 0.05, 0.01


class Traces(NamedTuple):
    """The (chain, draw) log likelihood, and (chain, draw, row) predictions and noise."""

    log_likelihood: np.ndarray
    predictions: np.ndarray
    noise_variance: np.ndarray


def _halves(traces: np.ndarray) -> np.ndarray:
    half = max(1, traces.shape[1] // 2)
    return np.concatenate([traces[:, :half], traces[:, -half:]])


def _normal_scores(traces: np.ndarray) -> np.ndarray:
    """Rank-normalise all quantities at once. ArviZ would take longer than a small fit does.

    As there, the middle one of an odd number of draws is left out.
    """
    kept = np.hstack(np.split(_halves(traces), 2))
    ranks = rankdata(kept.reshape(-1, *kept.shape[2:]), axis=0)
    return ndtri((ranks - 3 / 8) / (len(ranks) + 1 / 4)).reshape(kept.shape)


def _statistic(name: str, method: str, traces: np.ndarray, worst: float) -> np.ndarray:
    if traces.shape[1] < _MIN_DRAWS:
        return np.full(traces.shape[2:], worst)
    scores = _normal_scores(traces)
    with np.errstate(all="ignore"):
        values = getattr(array_stats, name)(scores, chain_axis=0, draw_axis=1, method=method)
    return np.where(np.isnan(values), worst, values)


def effective_size(traces: np.ndarray) -> np.ndarray:
    """Return the bulk effective sample size; 1 where there are too few draws to tell."""
    return _statistic("ess", "mean", traces, 1.0)


def r_hat(traces: np.ndarray) -> np.ndarray:
    """Return the rank-normalised split R-hat; infinity where there are too few draws to tell."""
    chains = traces if len(traces) > 1 else _halves(traces)
    return _statistic("rhat", "split", chains, np.inf)


def center_by_group(traces: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Subtract from each chain the mean of the chains in its group."""
    _, labels = np.unique(groups, return_inverse=True)
    return traces - (np.bincount(labels, traces.mean(1)) / np.bincount(labels))[labels, None]


def disagreement(predictions: np.ndarray, noise_variance: np.ndarray) -> float:
    """Return the share of the predictive variance that lies between chains, averaged over rows."""
    chains = predictions if len(predictions) > 1 else _halves(predictions)
    # The quietest chain sets the noise: one that is stuck explains its errors as noise.
    total = predictions.var((0, 1)) + noise_variance.mean(1).min(0)
    return float(np.mean(chains.mean(1).var(0) / np.maximum(total, 1e-300)))


def _still_improving(log_likelihood: np.ndarray, n_rows: float) -> bool:
    """Compare the first third of the draws with the last."""
    third = log_likelihood.shape[1] // 3
    first, last = log_likelihood[:, :third], log_likelihood[:, -third:]
    allowed = np.maximum(_MAX_DRIFT * last.std(1), _MAX_DRIFT_A_ROW * n_rows)
    return bool(np.median(last.mean(1) - first.mean(1) - allowed) > 0)


def _hardly_moving(predictions: np.ndarray) -> bool:
    between, within = predictions.mean(1).var(0), predictions.var(1).mean(0)
    return bool(np.median(between - _MAX_VARIANCE_RATIO * within) > 0)


def too_short(n_steps: int, n_draws: int) -> bool:
    """Tell whether chains of this length leave nothing to judge."""
    return n_steps < _MIN_STEPS or n_draws < 2 * _MIN_DRAWS


def find_problems(
    report: Diagnostics, n_steps: int, n_rows: float, target_ess: float | None
) -> list[str]:
    """Say in plain words what is wrong with a run, and what to change."""
    traces, problems = report.traces, []
    ess, rhat = np.median(report.prediction_ess), np.median(report.prediction_rhat)
    n_draws = traces["log_likelihood"].shape[1]
    if too_short(n_steps, n_draws):
        problems.append(
            f"The run is too short to judge ({n_steps} steps, {n_draws} draws a chain). "
            "Raise n_steps or max_time, or lower thin."
        )
    elif _still_improving(traces["log_likelihood"], n_rows):
        problems.append(
            "The fit was still improving after burn-in, so the intervals reflect that rather than "
            "the posterior. Raise n_steps or burn_in."
        )
    elif rhat > _MAX_RHAT and report.disagreement > _MAX_DISAGREEMENT:
        problems.append(
            f"The chains are stuck apart (R-hat {rhat:.2f}): their disagreement makes up "
            f"{report.disagreement:.0%} of the predictive variance. Raise n_steps, and leave "
            "step_size and sampler at 'auto'."
        )
    elif _hardly_moving(traces["predictions"]):
        problems.append(
            f"The chains are stuck apart (R-hat {rhat:.2f}), each hardly moving from where it is. "
            "Raise n_steps, and leave step_size and sampler at 'auto'."
        )
    elif target_ess is not None and ess < target_ess:
        problems.append(
            f"The effective sample size is {ess:.0f}, short of target_ess={target_ess}. "
            "Raise n_steps or max_time, or continue with warm_start=True."
        )
    if report.n_dropped_chains:
        problems.append(
            f"{report.n_dropped_chains} chain(s) diverged and were dropped. "
            "Give a smaller step_size."
        )
    if (rates := report.acceptance_rate) is not None and rates.min() < _MIN_ACCEPTANCE:
        problems.append(
            f"A chain accepted only {rates.min():.1%} of its proposals. Lower step_size, or use "
            "step_size='auto' with a longer burn_in."
        )
    if (rates := report.swap_rate) is not None and rates.mean(0).min() < _MIN_SWAP_RATE:
        problems.append(
            "Some neighbouring temperatures almost never swap. Raise n_temperatures, or lower "
            "max_temperature."
        )
    return problems
