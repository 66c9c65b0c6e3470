"""Groups of chains started, run through joblib and joined."""

import gc
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch
from joblib import Parallel, cpu_count, delayed, effective_n_jobs

from sksgld._model.batches import TrainingData
from sksgld._model.model import Model
from sksgld._model.posterior import Posterior
from sksgld._sampling.backends import fused
from sksgld._sampling.cuda import lacks_memory, on_gpu
from sksgld._sampling.loop import ChainResults, LoopOptions, drive
from sksgld._sampling.recovery import StepSizeError
from sksgld._sampling.settings import Settings
from sksgld._utils.arrays import Arrays
from sksgld._utils.blocks import total_size
from sksgld._utils.forks import is_fork
from sksgld._utils.late import plain_torch
from sksgld._utils.random import RandomSource
from sksgld._utils.threads import Team, limited_threads
from sksgld.samplers._base import Stepper

_THREAD_GRAIN = 32768  # torch gives a thread at least this many elements.


@dataclass(frozen=True)
class ChainSetup:
    """All that a worker needs. `resume` is the `ChainResults.state` of the chains to continue.

    On other rows it is only their positions: the old noise and tuning would stall a new burn-in.
    """

    settings: Settings
    model: Model
    data: TrainingData
    batch_size: int
    options: LoopOptions
    seed: int
    resume: Arrays | None = None
    #: The values that chains start with at some places of a position.
    start: dict[int, float] = field(default_factory=dict)


def start_chains(setup: ChainSetup, chains: np.ndarray, team: Team | None = None) -> Stepper:
    """Set up the chains numbered `chains`, seeded by those numbers and not by the worker.

    With a `team` to run them, they are the fused back end's.
    """
    settings, model = setup.settings, setup.model
    entropy = [setup.seed, setup.options.first_step, *chains.tolist()]
    rng = RandomSource(int(np.random.SeedSequence(entropy).generate_state(1)[0]), settings.device)
    numbers = torch.as_tensor(chains.repeat(settings.sampler._replicas), device=settings.device)
    position = numbers.new_empty(
        len(numbers), total_size(model.sampled_shapes), dtype=settings.dtype
    )
    model.initialize(position, rng, settings.tuning)
    if setup.resume is not None:
        position.copy_(torch.from_numpy(setup.resume["position"][chains]).flatten(0, 1))
    position[:, list(setup.start)] = position.new_tensor(list(setup.start.values()))
    posterior, kind = Posterior, settings.sampler._stepper
    if team:
        posterior = partial(fused().FusedPosterior, team=team)  # type: ignore[assignment]
        kind = fused().stepper_type(settings.sampler)
    density = posterior(
        model, setup.data, setup.batch_size, position, numbers, rng, settings.tuning
    )
    stepper = kind(settings.sampler, density, position, rng, settings.step_size)
    if setup.resume is not None and setup.options.first_step:
        for name, tensor in (stepper.state | density.hyper | density.fixed).items():
            # A step size given as a number is used as given, whatever the last fit's was.
            if name in setup.resume and (name != "step_size" or stepper.tunes_step_size):
                tensor.copy_(torch.from_numpy(setup.resume[name][chains]).flatten(0, 1))
        density.reload()
        stepper.reload()
    if model.needs_autograd:
        stepper.graphs.rehearse(partial(density.gradient, position))
    return stepper


def _useful_threads(stepper: Stepper, batch_size: int) -> int:
    """Threads that would only wait for one another slow a fit, and badly so on a busy machine."""
    n_positions, widest = len(stepper.position), max(rows for rows, _ in stepper.density.shapes)
    layer_size = max(n_positions * widest * batch_size, stepper.position.numel())
    return -(-layer_size // _THREAD_GRAIN)


def _sample_group(setup: ChainSetup, chains: np.ndarray) -> ChainResults:
    settings, options, team = setup.settings, setup.options, None
    with ExitStack() as stack:
        inference = not setup.model.needs_autograd
        stack.enter_context(plain_torch(settings.device, inference=inference))
        if settings.device.type == "cuda":
            stack.enter_context(on_gpu(settings.device))
        if settings.backend == "fused":
            # Before the clock starts, since a new worker has yet to load the kernels.
            most_threads = len(chains) * fused().count_parts(setup.model, setup.batch_size)
            team = stack.enter_context(Team.gathered(most_threads))
        started, stepper = time.perf_counter(), start_chains(setup, chains, team)
        max_time = options.max_time and options.max_time - (time.perf_counter() - started)
        options = replace(options, max_time=max_time, verbose=options.verbose and chains[0] == 0)
        stack.enter_context(limited_threads(_useful_threads(stepper, setup.batch_size)))
        return drive(settings.sampler, stepper, options)


def _run_group(setup: ChainSetup, chains: np.ndarray) -> ChainResults:
    try:
        return _sample_group(setup, chains)
    except RuntimeError as error:
        if not (setup.settings.device.type == "cuda" and lacks_memory(error)):
            raise
    # Outside the handler, or the traceback would hold on to the chains' memory.
    gc.collect()
    raise MemoryError(
        f"{setup.settings.device} ran out of memory for {len(chains)} chains of {setup.model.size} "
        f"weights, with batches of {setup.batch_size} rows from a table of {setup.data.n_rows} "
        f"rows and {setup.data.n_inputs} inputs. Lower n_chains, hidden_layer_sizes or (with "
        "sampler='sghmc' or 'sgld') batch_size, free the GPU of other work, or use device='cpu'."
    )


def _run_or_lose_group(setup: ChainSetup, chains: np.ndarray) -> ChainResults | StepSizeError:
    try:
        return _run_group(setup, chains)
    except StepSizeError as error:
        return error


def count_groups(n_jobs: int | None, n_chains: int) -> int:
    """Return the number of groups. It must not depend on the backend, as the results do on it."""
    wanted = 1 if n_jobs is None else n_jobs if n_jobs > 0 else cpu_count() + 1 + n_jobs
    return int(np.clip(wanted, 1, n_chains))


def run_chains(setup: ChainSetup, n_chains: int, n_groups: int) -> ChainResults:
    """Run the chains in groups. Groups that stop at different times are cut to the shortest."""
    if n_groups == 1:
        return _run_group(setup, np.arange(n_chains))
    groups = np.array_split(np.arange(n_chains), n_groups)
    # joblib's pools take no work once the main thread has ended, and in a fork its pool of
    # processes may be the parent's, which never answers.
    n_workers = 1 if getattr(threading, "_SHUTTING_DOWN", False) else n_groups
    parallel = Parallel(n_workers, prefer="threads" if is_fork() else None)
    if setup.options.max_time is not None:  # With too few workers, groups take turns.
        turns = -(-n_groups // effective_n_jobs(n_workers))
        setup = replace(
            setup, options=replace(setup.options, max_time=setup.options.max_time / turns)
        )
    results = parallel(delayed(_run_or_lose_group)(setup, chains) for chains in groups)
    runs, kept, divergences = [], np.zeros(n_chains, dtype=bool), 0
    for chains, result in zip(groups, results, strict=True):
        if isinstance(result, ChainResults):
            runs.append(result)
            kept[chains] = result.kept
        divergences += result.divergences if isinstance(result, ChainResults) else len(chains)
    if not runs:
        raise results[0]
    shortest = min(runs, key=lambda run: run.draws["position"].shape[1])
    n_draws = shortest.draws["position"].shape[1]

    def joined(parts: list[Arrays]) -> Arrays:
        names = [name for name in parts[0] if all(name in part for part in parts)]
        return {name: np.concatenate([part[name] for part in parts]) for name in names}

    draws = [{name: array[:, :n_draws] for name, array in run.draws.items()} for run in runs]
    return ChainResults(
        plan=shortest.plan,
        draws=joined(draws),
        state=joined([run.state for run in runs]),
        rates=joined([run.rates for run in runs]),
        divergences=divergences,
        kept=kept,
        interrupted=any(run.interrupted for run in runs),
        replayed=all(run.replayed for run in runs),
    )
