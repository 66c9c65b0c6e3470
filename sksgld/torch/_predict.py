"""Predictions averaged over state dicts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from sksgld._prediction.result import UQResult


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Switch dropout off, and afterwards give each layer its own mode back."""
    modes = [(layer, layer.training) for layer in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for layer, mode in modes:
            layer.training = mode


def outputs_by_draw(
    model: nn.Module, samples: Iterable[Mapping[str, Tensor]], x: Any, device: Any
) -> Iterator[Tensor]:
    """Evaluate the model at each draw without touching its own weights."""
    args, kwargs = ((), dict(x)) if isinstance(x, Mapping) else ((x,), {})
    names = set(model.state_dict())
    buffers = {name: value.to(device) for name, value in model.named_buffers()}
    for sample in samples:
        if odd := names.symmetric_difference(sample):
            raise ValueError(f"A sample does not fit the model; they differ in {sorted(odd)}.")
        weights = buffers | {name: value.to(device) for name, value in sample.items()}
        with torch.no_grad(), evaluating(model):
            outputs = functional_call(model, weights, args, kwargs, tie_weights=False)
        outputs = outputs[0] if isinstance(outputs, tuple) else outputs
        if not outputs.isfinite().all():
            raise ValueError("The model's output is NaN or infinite. Check x and the samples.")
        yield outputs


def predict_with_samples_uq(
    model: nn.Module,
    samples: Sequence[Mapping[str, Tensor]],
    x: Tensor,
    apply_softmax: bool = True,
    device: Any = "cpu",
) -> UQResult:
    """Return the moments over draws as a `UQResult` of CPU tensors, with no noise term.

    The arguments are those of `predict_with_samples`.
    """
    if not len(samples):
        raise ValueError("samples is empty.")
    mean = squares = entropies = torch.zeros((), dtype=torch.float64)
    for count, outputs in enumerate(outputs_by_draw(model, samples, x.to(device), device), start=1):
        values = outputs.cpu().double().softmax(-1) if apply_softmax else outputs.cpu().double()
        change = values - mean
        mean = mean + change / count
        squares = squares + change * (values - mean)  # Welford's update: no cancellation.
        if apply_softmax:
            entropies = entropies + torch.special.entr(values).sum(-1)
    probs, variance = mean.to(outputs.dtype), (squares / count).to(outputs.dtype)
    metadata = {
        "method": "sgld",
        "num_samples": count,
        "task": "classification" if apply_softmax else "regression",
        "apply_softmax": bool(apply_softmax),
    }
    if not apply_softmax:
        return UQResult(probs, variance, None, variance, metadata=metadata)
    entropy = torch.special.entr(mean).sum(-1)
    information = (entropy - entropies / count).clamp_min(0).to(probs)
    return UQResult(
        probs, variance, None, variance, probs, variance, entropy.to(probs), information, metadata
    )


def predict_with_samples(
    model: nn.Module,
    samples: Sequence[Mapping[str, Tensor]],
    x: Tensor,
    apply_softmax: bool = True,
    device: Any = "cpu",
) -> tuple[Tensor, Tensor]:
    """Return the mean and the variance over draws, on the CPU.

    Parameters
    ----------
    model : torch.nn.Module
        The architecture. Its weights, device and mode are left as they are.
    samples : sequence of state dicts
        Draws, as from `collect_posterior_samples`.
    x : torch.Tensor
        The inputs.
    apply_softmax : bool, default=True
        Whether the outputs are logits, to be turned into probabilities first.
    device : str or torch.device, default="cpu"
        Where to compute.
    """
    uq = predict_with_samples_uq(model, samples, x, apply_softmax, device)
    return uq.mean, uq.epistemic_var
