"""Inputs cast to the precision of a user's module."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import torch


def _in_precision_of(module: torch.nn.Module, x: Any, *, integers: bool) -> Any:
    """Cast the real tensors in x, and perhaps the others, unless weights have their type."""
    if isinstance(x, Mapping):
        return {name: _in_precision_of(module, v, integers=integers) for name, v in x.items()}
    if isinstance(x, list):
        return [_in_precision_of(module, part, integers=integers) for part in x]
    if not torch.is_tensor(x) or x.is_complex() or not (integers or x.is_floating_point()):
        return x
    dtypes = [weight.dtype for weight in module.parameters() if weight.is_floating_point()]
    return x if x.dtype in dtypes or not dtypes else x.to(dtypes[0])


def apply_to(x: Any, evaluate: Callable[[Any], Any], module: torch.nn.Module) -> Any:
    """Integers and booleans may be indices or masks, so they are cast only if they are refused."""
    try:
        return evaluate(_in_precision_of(module, x, integers=False))
    except (RuntimeError, ValueError):
        with suppress(RuntimeError, ValueError, IndexError):
            return evaluate(_in_precision_of(module, x, integers=True))
        raise
