"""Warnings that point at the user's own line, however deep in the package they arise."""

import inspect
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Held = list[tuple[str, type[Warning]]]

_held: ContextVar[Held | None] = ContextVar("held", default=None)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the caller of this thread's outermost frame of the package."""
    if (held := _held.get()) is not None:
        held.append((message, category))
        return
    frames = traceback.walk_stack(inspect.currentframe())
    modules = [frame.f_globals.get("__name__", "") for frame, _ in frames]
    outermost = max(n for n, name in enumerate(modules) if name.partition(".")[0] == "sksgld")
    warnings.warn(message, category, stacklevel=outermost + 2)


@contextmanager
def holding_warnings() -> Iterator[Held]:
    """Collect this thread's warnings instead, for a helper that has no line of the user's."""
    held: Held = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)
