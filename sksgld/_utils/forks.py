"""What keeps a child from hanging, as a fork copies pools and locks but not their threads."""

import functools
import os
import sys
import threading
from contextlib import nullcontext
from typing import TYPE_CHECKING

import filelock  # noqa: F401  # Its hooks for a fork must be older than those of `fork_safe_lock`.

_IMPORTED_BY = os.getpid()


def is_fork() -> bool:
    """Tell whether this process is a copy of another, whose pools it may hold without threads."""
    return os.getpid() != _IMPORTED_BY


def fork_safe_lock() -> "threading.RLock":
    """Return a lock that a fork waits for, so that no child inherits it from a thread it lacks."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        release = lock.release
        os.register_at_fork(before=lock.acquire, after_in_parent=release, after_in_child=release)
    return lock


if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property
else:

    class cached_property(functools.cached_property):
        """As from Python 3.12, it takes no lock, which a child could inherit while it is held."""

        def __init__(self, function: object) -> None:
            super().__init__(function)
            self.lock = nullcontext()


def _keep_one_thread() -> None:
    """With more, a child would wait for ever for those of its parent's OpenMP pool."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_keep_one_thread)

__all__ = ["cached_property", "fork_safe_lock", "is_fork"]
