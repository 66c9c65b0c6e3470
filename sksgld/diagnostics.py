"""The report on convergence and fit that a fitted estimator offers as `diagnostics_`."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from sksgld._utils.html import boxed, folded, named_rows
from sksgld._utils.saved import Saved

__all__ = ["Diagnostics"]

_NAMED_COLUMNS = 6  # Of one kind, in the summary.
_CHECKS = {
    "mean_error": ("bias", "{:+.3f} standard deviations of y, on the training rows"),
    "total_ratio": ("total", "the predicted one is {:.3f} times the observed one there"),
    "pit_distance": ("calibration", "quantiles are off by up to {:.1%} of the rows there"),
    "copy_optimism": ("copies", "they flatter the log loss by {:.3f} a row"),
    "average_scatter": ("averages", "their intervals are {:.2f} times as wide as the data allow"),
}


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Diagnostics(Saved):
    """How well the chains sampled, and whether the model suits the training rows.

    Print it, or show it in a notebook. Weights can permute without changing the network, so
    convergence is judged on predictions (at up to 32 training rows) and on the log likelihood
    (estimated from up to 128).

    Attributes
    ----------
    problems : tuple of str
        What is wrong and what to change: the text of the fit's `ConvergenceWarning`.
    prediction_ess, prediction_rhat : ndarray of shape (n_predictions,)
        The bulk effective sample size and rank-normalised split R-hat of each prediction.
        With under four draws a chain they are 1 and infinity. If a warm start changed `thin`,
        they are those of the draws since then.
    log_likelihood_ess, log_likelihood_rhat : float
        The same for the log likelihood. Chains with different noise models are centred first.
    disagreement : float
        The share of the predictive variance that is due to chains having different means.
    acceptance_rate : ndarray of shape (n_chains,) or None
        The share of proposals accepted after burn-in, for Metropolis samplers.
    swap_rate : ndarray of shape (n_chains, n_temperatures - 1) or None
        The probability of a swap between neighbours, for parallel tempering.
    temperatures : ndarray of shape (n_chains, n_temperatures) or None
        The tuned ladder, for parallel tempering.
    step_size : ndarray of shape (n_chains,)
        Each chain's step size after burn-in, before the schedule's factor.
    divergences : int
        How often a chain diverged. In burn-in it is restarted, and later it is dropped.
    n_dropped_chains : int
        The chains whose draws were discarded for that reason.
    cuda_graphs : bool or None
        Whether a GPU replayed the steps as CUDA graphs. It cannot if a `module` reads values back
        to the CPU or copies any from there; steps then run eagerly, which is slower and gives the
        same draws. None for a fit on the CPU.
    approximations : tuple of str
        The ways in which this run departed from exact MCMC.
    assumptions : tuple of str
        What was read from the data and then relied on: whole numbers, a floor or a ceiling, a log
        scale, far rows by their positions, rows taken for copies, an exposure that is an input too,
        and how odd columns were read.
    backtest : tuple of str
        How forecasts along the time column did within the training rows, and what later rows get
        for that. It is empty without such a column.
    fit_check : dict of float
        From up to 4,000 training rows. `"mean_error"` is
        the mean prediction less y's mean, in standard deviations of y. `"pit_distance"` is the
        largest gap between the distribution of the draws' PIT values and the uniform one. Both are
        for regression, and for the worst target. So is `"total_ratio"`, the predicted total over
        the observed one without any rows that were left out; a y centred on 0 has none.
        `"copy_optimism"` is how many nats a row the fit owes to counting copies or survey weights
        as observations. `"average_scatter"` is the standard deviation over draws of an average of
        the predictions, over what the likelihood allows: about 1, or less, for a true posterior.
        A censored y has only the PIT distance and the copy optimism.
    traces : dict of ndarray
        `"log_likelihood"`, (n_chains, n_draws), and `"predictions"`, (n_chains, n_draws,
        n_predictions): the mean of y, shifted and rescaled, or the probability of a wrong label.
    """

    problems: tuple[str, ...]
    prediction_ess: np.ndarray
    prediction_rhat: np.ndarray
    log_likelihood_ess: float
    log_likelihood_rhat: float
    disagreement: float
    acceptance_rate: np.ndarray | None
    swap_rate: np.ndarray | None
    temperatures: np.ndarray | None
    step_size: np.ndarray
    divergences: int
    n_dropped_chains: int
    cuda_graphs: bool | None = None
    approximations: tuple[str, ...]
    assumptions: tuple[str, ...]
    backtest: tuple[str, ...] = ()
    fit_check: dict[str, float]
    traces: dict[str, np.ndarray]
    _columns: tuple[tuple[Any, str], ...] = ()

    @property
    def columns(self) -> dict[Any, str]:
        """How each column of X was read, by its name or number: "category", "tags" and so on."""
        return dict(self._columns)

    def _readings(self) -> list[str]:
        kinds = defaultdict(list)
        for name, kind in self._columns:
            kinds[kind].append(repr(name))
        for names in kinds.values():
            if (more := len(names) - _NAMED_COLUMNS) > 1:
                names[_NAMED_COLUMNS:] = [f"and {more} more"]
        return [f"{', '.join(names)}: {kind}" for kind, names in kinds.items()]

    def _verdict(self) -> str:
        if self.problems:
            return "What to do before you rely on this fit:"
        checked = ", and no sign of a wrong model" * bool(self.fit_check)
        return f"Nothing to change. No sampling problem was found{checked}."

    def _findings(self) -> list[tuple[str, str]]:
        """Return what a user should read: first what to do, and then what to check."""
        parts = {
            "to do": self.problems,
            "assumed": self.assumptions,
            "forecasts": self.backtest,
            "columns": self._readings(),
        }
        return [(name, text) for name, texts in parts.items() for text in texts]

    def _figures(self) -> list[tuple[str, str]]:
        n_chains, n_draws = self.traces["log_likelihood"].shape
        rows = {
            "draws": f"{n_chains} chains of {n_draws}",
            "predictions": f"effective sample size {np.median(self.prediction_ess):.0f}, "
            f"R-hat {np.median(self.prediction_rhat):.2f} (medians over rows)",
            "log likelihood": f"effective sample size {self.log_likelihood_ess:.0f}, "
            f"R-hat {self.log_likelihood_rhat:.2f}",
            "disagreement": f"{self.disagreement:.0%} of the predictive variance is between chains",
            "step size": f"{self.step_size.min():.3g} to {self.step_size.max():.3g}",
            "divergences": f"{self.divergences} ({self.n_dropped_chains} chains dropped)",
        }
        if self.acceptance_rate is not None:
            rows["acceptance"] = f"{self.acceptance_rate.mean():.0%}"
        if self.swap_rate is not None:
            rows["swap rates"] = ", ".join(f"{rate:.0%}" for rate in self.swap_rate.mean(0))
        if self.cuda_graphs is not None:
            eager = "steps ran eagerly, which is slower: the module makes the CPU wait for the GPU"
            rows["CUDA"] = "steps were replayed as graphs" if self.cuda_graphs else eager
        rows["approximations"] = "; ".join(self.approximations) or "none"
        rows |= {_CHECKS[name][0]: _CHECKS[name][1].format(v) for name, v in self.fit_check.items()}
        return list(rows.items())

    def summary(self) -> str:
        """Return what to do, what was read from the data, and then the figures, as text."""
        lines = (f"  {name:<16}{text}" for name, text in [*self._findings(), *self._figures()])
        return "\n".join([self._verdict(), *lines])

    def _repr_html_(self) -> str:
        figures = folded("The figures of sampling and fit", named_rows(self._figures()))
        return boxed(self._verdict(), named_rows(self._findings()), figures)

    def __repr__(self) -> str:
        return self.summary()
