"""Warnings that point at the user's own line, however deep in the package they arise."""

import inspect
import traceback
import warnings


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the caller of this thread's outermost frame of the package."""
    frames = traceback.walk_stack(inspect.currentframe())
    modules = [frame.f_globals.get("__name__", "") for frame, _ in frames]
    outermost = max(n for n, name in enumerate(modules) if name.partition(".")[0] == "sksgld")
    warnings.warn(message, category, stacklevel=outermost + 2)
