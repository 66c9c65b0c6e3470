"""A whole SGLD run over a data loader."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor, nn

from sksgld._model.terms.module import evaluating, refuse_batch_norm
from sksgld._sampling.plan import StepPlan
from sksgld._utils.warn import warn
from sksgld.torch._optimizer import SGLDOptimizer

_MAX_WEIGHT = 1e7  # A chain can be lost long before it overflows.


def snapshot(model: nn.Module, lr: float) -> dict[str, Tensor]:
    """Copy the state dict to the CPU, unless the chain has diverged."""
    if not all((weight.abs() < _MAX_WEIGHT).all() for weight in model.parameters()):
        raise ValueError(
            f"The chain diverged: the step size lr={lr:.3g} is too large. The gradient is that of "
            "the whole data set, so lr must shrink as the number of rows grows. Inputs and targets "
            "should be of order one."
        )
    return {name: value.to("cpu", copy=True) for name, value in model.state_dict().items()}


def count_rows(loader: Any) -> int:
    """Count the rows that a loader draws from, which a subset sampler may have narrowed."""
    try:
        if isinstance(loader, Sequence):
            return sum(len(x) for x, _ in loader)
        if isinstance(loader.batch_sampler, Sequence):
            return sum(map(len, loader.batch_sampler))
        # With no batch sampler, an item of the data set may be a whole batch: that fails here.
        sampler = loader.batch_sampler.sampler
        listed = hasattr(sampler, "__getitem__")
        return len(sampler if listed else getattr(sampler, "indices", loader.dataset))
    except (AttributeError, TypeError):
        raise ValueError("The data loader does not tell its number of rows. Pass n_data.") from None


def mean_batch_size(loader: Any) -> float | None:
    """Return the mean size of a loader's batches, if it may end on a short one.

    That batch must count for less, or each of its rows would count for more than the others.
    """
    try:
        if isinstance(loader, Sequence):
            return count_rows(loader) / len(loader)
        regular = loader.drop_last or not loader.batch_size
        return None if regular else len(loader.sampler) / len(loader)
    except (AttributeError, TypeError, ZeroDivisionError):
        return None


def _endless(loader: Iterable[Any]) -> Iterator[Any]:
    while True:
        batch = None
        for batch in loader:
            yield batch
        if batch is None:
            raise ValueError("data_loader is empty, or is an iterator that cannot start again.")


def collect_posterior_samples(
    model: nn.Module,
    data_loader: Any,
    n_steps: int = 1000,
    lr: float = 1e-4,
    weight_decay: float = 1e-4,
    burn_in: float = 0.2,
    loss_fn: Callable[[Tensor, Tensor], Tensor] | None = None,
    device: Any = "cpu",
    *,
    thin: int = 1,
    n_data: float | None = None,
    seed: int | None = None,
) -> list[dict[str, Tensor]]:
    """Run SGLD from the model's weights, and return the draws as state dicts on the CPU.

    Ctrl-C after the first draw returns the draws so far, with a warning.

    Parameters
    ----------
    model : torch.nn.Module
        Moved to `device`, and left at the chain's last position. Dropout is off during the run,
        and batch norm is refused.
    data_loader : iterable of (x, y)
        Batches, gone through as often as needed. Shuffle them.
    n_steps : int, default=1000
        Steps, burn-in included.
    lr : float, default=1e-4
        The step size.
    weight_decay : float, default=1e-4
        The precision of the normal prior on each parameter.
    burn_in : float or int, default=0.2
        The fraction or the number of steps before the first draw.
    loss_fn : callable, default=None
        `(outputs, y) ->` the mean negative log likelihood of a row; cross-entropy by default. A
        loss whose `reduction` is "sum" is divided by the batch size. For normal noise of standard
        deviation s, it is the mean squared error divided by 2 s².
    device : str or torch.device, default="cpu"
        Where to sample.
    thin : int, default=1
        Keep every `thin`-th step after burn-in.
    n_data : float or None, default=None
        The number of training rows; by default, the size of the loader's data set.
    seed : int or None, default=None
        Seeds the noise and the loader's shuffling, and leaves torch's global generator as it was.
    """
    plan, loss_fn = StepPlan.of(n_steps, burn_in, thin, 256), loss_fn or nn.CrossEntropyLoss()
    refuse_batch_norm(model)
    summed = getattr(loss_fn, "reduction", None) == "sum"
    n_data = count_rows(data_loader) if n_data is None else n_data
    samples = []
    with (
        torch.random.fork_rng([], seed is not None),
        torch.inference_mode(False),
        torch.enable_grad(),
        evaluating(model.to(device)),
    ):
        if seed is not None:
            torch.default_generator.manual_seed(seed)
        optimizer = SGLDOptimizer(model.parameters(), lr, weight_decay, n_data=n_data)
        batches, batch_size = _endless(data_loader), mean_batch_size(data_loader)
        try:
            for done in range(1, n_steps + 1):
                x, y = (part.to(device) for part in next(batches))
                optimizer.zero_grad()
                loss = loss_fn(model(x), y)
                (loss * (1 if summed else len(x)) / (batch_size or len(x))).backward()
                optimizer.step()
                if plan.records(done):
                    samples.append(snapshot(model, lr))
        except KeyboardInterrupt:
            if not samples:
                raise
            message = f"The run was interrupted; its first {len(samples)} draws are kept."
            warn(message, ConvergenceWarning)
    return samples
