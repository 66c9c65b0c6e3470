"""torch, imported on first use, so that a process which only predicts does without it.

Every module that a loaded model needs takes `torch` and `Tensor` from here.
"""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from sksgld._utils.forks import fork_safe_lock

_LOADING = fork_safe_lock()


@cache
def load(name: str) -> ModuleType:
    """Import a module that is slow to import. A fork waits for that."""
    with _LOADING:
        return importlib.import_module(name)


class _LateTorch:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # Tools that search modules ask for those.
            raise AttributeError(name)
        return getattr(load("torch"), name)


if TYPE_CHECKING:
    import torch
    from torch import Tensor
    from torch.nn import Module
else:
    torch, Tensor, Module = _LateTorch(), Any, Any

#: A tensor in sampling, and a NumPy array in prediction.
Array = Any


def is_tensor(value: Any) -> bool:
    """Tell whether it is one, without importing torch."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def libraries_of(array: Array) -> tuple[Any, Any]:
    """Return NumPy and SciPy's special functions or, for a tensor, torch's of the same names.

    With these, a formula that both sampling and prediction need is written once.
    """
    return (torch, torch.special) if is_tensor(array) else (np, special)


def add_product(start: Array, first: Array, second: Array) -> Array:
    """Return start + first * second, which on tensors is one operation."""
    return torch.addcmul(start, first, second) if is_tensor(start) else start + first * second


def count_gpus() -> int:
    """Return how many torch can use. It also counts cards whose driver is too old for it."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


@contextmanager
def plain_torch(device: "torch.device | str" = "cpu", *, inference: bool = False) -> Iterator[None]:
    """Compute the same whatever gradient mode or autocast the caller is in.

    `inference` makes every operation a little cheaper, and rules out autograd.
    """
    with (
        torch.inference_mode(inference),
        torch.no_grad(),
        torch.autocast("cpu", enabled=False),
        torch.autocast(torch.device(device).type, enabled=False),
    ):
        yield


__all__ = [
    "Array",
    "Module",
    "Tensor",
    "add_product",
    "count_gpus",
    "is_tensor",
    "libraries_of",
    "load",
    "plain_torch",
    "torch",
]
