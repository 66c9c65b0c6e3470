"""Predictions averaged over state dicts."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from sksgld._model.terms.module import evaluating
from sksgld._predict.result import (
    DrawMoments,
    UQResult,
    class_moments,
    classification_result,
    regression_result,
)


def _as_function(model: nn.Module, x: Any, device: Any) -> Callable[[Mapping[str, Tensor]], Any]:
    """Return the model's output at x as a function of a state dict."""
    if isinstance(model, nn.DataParallel):
        inner = _as_function(model.module, x, device)
        return lambda sample: inner({n.removeprefix("module."): v for n, v in sample.items()})
    args, kwargs = ((), dict(x)) if isinstance(x, Mapping) else ((x,), {})
    if any(isinstance(layer, torch.jit.ScriptModule) for layer in model.modules()):
        # Compiled code may keep its own references to weights, so they cannot be swapped.
        with torch.no_grad():
            twin = copy.deepcopy(model).to(device).eval()

        def load_and_call(sample: Mapping[str, Tensor]) -> Any:
            twin.load_state_dict(sample)
            return twin(*args, **kwargs)

        return load_and_call
    buffers = {name: value.to(device) for name, value in model.named_buffers()}

    def swap_and_call(sample: Mapping[str, Tensor]) -> Any:
        weights = buffers | {name: value.to(device) for name, value in sample.items()}
        with evaluating(model):
            return functional_call(model, weights, args, kwargs, tie_weights=False)

    return swap_and_call


def outputs_by_draw(
    model: nn.Module, samples: Iterable[Mapping[str, Tensor]], x: Any, device: Any
) -> Iterator[Tensor]:
    """Evaluate the model at each draw without touching its own weights."""
    names, call = set(model.state_dict()), _as_function(model, x, device)
    for sample in samples:
        if odd := names.symmetric_difference(sample):
            raise ValueError(f"A sample does not fit the model; they differ in {sorted(odd)}.")
        with torch.no_grad():
            outputs = call(sample)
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
    outputs = outputs_by_draw(model, samples, x.to(device), device)
    first = next(outputs)
    draws = (draw[None].cpu().double() for draw in chain([first], outputs))
    if apply_softmax:
        moments = class_moments(draw.softmax(-1).numpy() for draw in draws)
        uq = classification_result(*moments, [], "sgld", len(samples))
    else:
        running = DrawMoments()
        for draw in draws:
            running.add(draw.numpy())
        uq = regression_result(running.mean, running.variance, None, "sgld", len(samples))
    tensors = {n: torch.tensor(a, dtype=first.dtype, device="cpu") for n, a in uq._arrays().items()}
    metadata = {name: value for name, value in uq.metadata.items() if name != "classes"}
    return replace(uq, **tensors, metadata=metadata | {"apply_softmax": bool(apply_softmax)})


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
        The architecture, which may be TorchScript or in `DataParallel`. Its weights, device and
        mode are left as they are.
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
