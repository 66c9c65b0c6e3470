"""Which steps of a run are burn-in and which are recorded, and the steps that were taken."""

from dataclasses import dataclass, replace
from typing import Any

from sksgld._utils.checks import check_count, is_integer, is_number
from sksgld._utils.saved import Saved


@dataclass(frozen=True)
class StepPlan:
    """Counts for each chain. `wanted_draws` is set when `thin` was chosen to give that many."""

    n_steps: int
    burn_in: int
    thin: int
    wanted_draws: int | None = None
    #: Steps at the end that are taken only if needed, and are the first to go when time is short.
    reserve: int = 0
    #: Steps that chains which are being continued have taken since their last draw.
    lead: int = 0

    @classmethod
    def of(cls, n_steps: int, burn_in: Any, thin: Any, wanted_draws: int) -> "StepPlan":
        """Read `burn_in` as a fraction or a count, and refuse a plan that records nothing."""
        check_count("n_steps", n_steps)
        check_count("thin", thin, "auto")
        if is_integer(burn_in) and burn_in >= 0:
            count = int(burn_in)
        elif is_number(burn_in) and 0 <= burn_in < 1:
            count = int(burn_in * n_steps)
        else:
            raise ValueError(
                f"burn_in must be a fraction in [0, 1) or a whole number of steps; got {burn_in!r}."
            )
        if count >= n_steps:
            raise ValueError(
                f"burn_in={burn_in!r} leaves none of n_steps={n_steps} to sample with. "
                "n_steps includes the burn-in: raise it, or lower burn_in."
            )
        if thin == "auto":
            return cls(int(n_steps), count, 1, wanted_draws).shortened(n_steps)
        if thin > n_steps - count:
            raise ValueError(
                f"thin={thin!r} keeps no draw of the {n_steps - count} steps after burn-in. "
                "Lower thin, or raise n_steps."
            )
        return cls(int(n_steps), count, int(thin))

    @property
    def n_draws(self) -> int:
        """Draws recorded for each chain."""
        return (self.lead + self.n_steps - self.burn_in) // self.thin

    def records(self, done: int) -> bool:
        """Tell whether the position after `done` steps is a draw."""
        return done > self.burn_in and (self.lead + done - self.burn_in) % self.thin == 0

    def steps_to_record(self, done: int) -> int:
        """Return how many steps after `done` the next draw is."""
        start = max(done, self.burn_in)
        return start - done + self.thin - (self.lead + start - self.burn_in) % self.thin

    def shortened(self, n_steps: int) -> "StepPlan":
        """Return the plan for at most `n_steps` steps, with the same share of burn-in."""
        n_steps, regular = int(min(n_steps, self.n_steps)), self.n_steps - self.reserve
        if n_steps > regular:
            return replace(self, n_steps=n_steps, reserve=n_steps - regular)
        burn_in = self.burn_in * n_steps // regular
        thin = min(self.thin, n_steps - burn_in)
        if self.wanted_draws:
            thin = max(1, round((n_steps - burn_in) / self.wanted_draws))
        return replace(self, n_steps=n_steps, burn_in=burn_in, thin=thin, reserve=0)


@dataclass(frozen=True, kw_only=True)
class Steps(Saved):
    """What each chain has done, over all warm starts on the same data."""

    n_steps: int
    burn_in: int
    thin: int
    #: The step since which every `thin`-th one has been a draw.
    even_since: int
    batch_size: int
    device: str
    backend: str
