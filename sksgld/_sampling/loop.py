"""The loop itself."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from sksgld._sampling.plan import StepPlan
from sksgld._sampling.recovery import Recovery, step_size_error
from sksgld._utils.arrays import Arrays
from sksgld._utils.checks import check_positive
from sksgld.samplers._base import Phase, Sampler, Stepper
from sksgld.samplers._schedules import Schedule

_FIRST_STOP_CHECK = 16  # Draws for each chain; later checks come a quarter further each.
_REPLAN_EVERY = 10


@dataclass(frozen=True)
class LoopOptions:
    """What the loop is to do. `first_step` counts the steps that the chains have behind them."""

    plan: StepPlan
    schedule: Schedule
    first_step: int = 0
    max_time: float | None = None
    #: If it is given, the loop stops once this measure of the draws reaches `target_ess`.
    effective_size: Callable[[Arrays], float] | None = None
    target_ess: float = 0
    verbose: bool = False


@dataclass(frozen=True)
class ChainResults:
    """What chains leave, on the CPU and with the chain first. Dropped chains are left out.

    `draws` are (chain, draw, ...), `state` lets the chains go on, and `rates` are the means of
    what the steps after burn-in reported. `kept` and `divergences` cover the dropped chains too.
    """

    plan: StepPlan
    draws: Arrays
    state: Arrays
    rates: Arrays
    divergences: int
    kept: np.ndarray
    interrupted: bool
    #: Whether steps ran as CUDA graphs.
    replayed: bool


class _Recorder:
    """Copies draws to the CPU as they come; nothing that thinning skips is ever stored."""

    def __init__(self, stepper: Stepper, replicas: int) -> None:
        self._stepper, self._replicas = stepper, replicas
        self._draws: list[Arrays] = []

    def __len__(self) -> int:
        return len(self._draws)

    def record(self) -> None:
        sources = self._stepper.density.draw(self._stepper.sample)
        self._draws.append({name: _to_numpy(t[:: self._replicas]) for name, t in sources.items()})

    def arrays(self, chains: np.ndarray) -> Arrays:
        return {
            name: np.stack([draw[name][chains] for draw in self._draws], axis=1)
            for name in self._draws[0]
        }


def _to_numpy(tensor: Tensor) -> np.ndarray:
    return tensor.to("cpu", copy=True).numpy()


@contextmanager
def _progress(options: LoopOptions) -> Iterator[Callable[[int, StepPlan], None]]:
    if not options.verbose:
        yield lambda done, plan: None
        return
    from tqdm.auto import tqdm  # Imported late: in a notebook the import itself may print.

    with tqdm(total=options.plan.n_steps, unit="step") as bar:

        def show(done: int, plan: StepPlan) -> None:
            bar.total = plan.n_steps
            bar.set_description("burn-in" if done < plan.burn_in else "sampling", refresh=False)
            bar.update(done - bar.n)

        yield show


class _Loop:
    def __init__(self, sampler: Sampler, stepper: Stepper, options: LoopOptions) -> None:
        self._sampler, self._stepper, self._options = sampler, stepper, options
        self._plan, self._done = options.plan, 0
        self._n_chains = len(stepper.position) // sampler._replicas
        self._recorder = _Recorder(stepper, sampler._replicas)
        self._recovery = Recovery(stepper, self._n_chains)
        self._sums: dict[str, Tensor] = {}
        self._counts: dict[str, int] = defaultdict(int)
        self._next_stop_check = _FIRST_STOP_CHECK
        self._started = time.perf_counter()
        #: The steps done and the seconds spent, each time that the plan was looked at.
        self._marks: list[tuple[int, float]] = []

    def run(self) -> ChainResults:
        interrupted = False
        try:
            with _progress(self._options) as show:
                while self._done < self._plan.n_steps:
                    self._advance()
                    show(self._done, self._plan)
        except KeyboardInterrupt:
            if not len(self._recorder):
                raise
            interrupted = True
        self._refresh(self._phase())
        return self._result(interrupted)

    def _phase(self, ahead: int = 0) -> Phase:
        done, plan, first = self._done + ahead, self._plan, self._options.first_step
        multiplier = self._options.schedule(
            first + min(done, plan.n_steps - 1), first + plan.n_steps
        )
        if multiplier != 1:
            check_positive("The factor that schedule returns", multiplier)
        share = done / plan.burn_in if plan.burn_in else 1 + done
        return Phase(first + done, share, float(multiplier), plan.burn_in)

    def _steps_to_go(self) -> int:
        """Return the steps that may be taken before the loop has anything to do."""
        done, plan, interval = self._done, self._plan, self._stepper.refresh_interval
        steps = min(plan.n_steps - done, plan.steps_to_record(done), interval - done % interval)
        if self._options.max_time is None:
            return steps
        return min(steps, _REPLAN_EVERY - done % _REPLAN_EVERY)

    def _advance(self) -> None:
        count = self._stepper.stretch(self._options.first_step + self._done, self._steps_to_go())
        phases = [self._phase(ahead) for ahead in range(count)]
        info, phase = self._stepper.advance(phases), phases[-1]
        self._done += count
        if not phase.burning_in:
            for name, value in info.items():
                self._sums[name] = self._sums.get(name, 0) + value
                self._counts[name] += 1
        if self._done % self._stepper.refresh_interval == 0:
            self._refresh(phase)
        if self._plan.records(self._done):
            self._recorder.record()
            self._stop_if_enough()
        if self._options.max_time is not None:
            self._keep_time(self._options.max_time, phase)

    def _refresh(self, phase: Phase) -> None:
        misfits = self._stepper.density.refresh(self._stepper.sample, phase.burn_in_done)
        if not self._sampler._exact:  # An accept step never lets a chain diverge.
            self._recovery.check(misfits, phase)
        self._stepper.reload()

    def _stop_if_enough(self) -> None:
        measure, target = self._options.effective_size, self._options.target_ess
        if measure and len(self._recorder) >= self._next_stop_check:
            self._next_stop_check += self._next_stop_check // 4
            self._refresh(self._phase())
            if measure(self._recorder.arrays(self._recovery.kept)) >= target:
                self._plan = replace(self._plan, n_steps=self._done)

    def _keep_time(self, max_time: float, phase: Phase) -> None:
        """In burn-in, shrink the plan to the steps that time allows; later, stop when it is up."""
        spent = time.perf_counter() - self._started
        if spent >= max_time:
            if not len(self._recorder):
                self._recorder.record()
            burn_in = min(self._plan.burn_in, self._done - 1)
            self._plan = replace(self._plan, n_steps=self._done, burn_in=burn_in)
        elif self._done < self._plan.burn_in and self._done % _REPLAN_EVERY == 0:
            self._marks.append((self._done, spent))
            if len(self._marks) < 2:
                return
            # The later half sets the pace. First steps may be far slower, as on a GPU.
            done, then = self._marks[len(self._marks) // 2 - 1]
            rate = (self._done - done) / max(spent - then, 1e-9)
            plan = self._options.plan.shortened(int(self._done + rate * (max_time - spent)))
            burn_in = max(plan.burn_in, self._done)
            self._plan = replace(plan, n_steps=max(plan.n_steps, burn_in + 1), burn_in=burn_in)

    def _result(self, interrupted: bool) -> ChainResults:
        stepper, kept = self._stepper, self._recovery.kept

        def by_chain(tensor: Tensor) -> np.ndarray:
            array = _to_numpy(tensor)
            return array.reshape(self._n_chains, -1, *array.shape[1:])[kept]

        rates = {
            name: by_chain(total)[:, 0] / self._counts[name] for name, total in self._sums.items()
        }
        if not stepper.tunes_step_size and not rates.get("acceptance_rate", np.ones(1)).any():
            raise step_size_error(stepper, "No proposal was accepted after burn-in")
        draws = self._recorder.arrays(kept)
        if not all(np.isfinite(array).all() for array in draws.values()):
            raise step_size_error(stepper, "The chains overflowed")
        state = stepper.state | stepper.density.hyper | stepper.density.fixed
        return ChainResults(
            plan=replace(self._plan, n_steps=self._done),
            draws=draws,
            state={name: by_chain(tensor) for name, tensor in state.items()},
            rates=rates,
            divergences=int(self._recovery.divergences.sum()),
            kept=kept,
            interrupted=interrupted,
            replayed=stepper.graphs.active,
        )


def drive(sampler: Sampler, stepper: Stepper, options: LoopOptions) -> ChainResults:
    """Run the stepper's chains. Ctrl-C ends the run early once there is a draw to keep."""
    return _Loop(sampler, stepper, options).run()
