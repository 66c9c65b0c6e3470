"""What keeps a child from hanging, as a fork copies pools and locks but not their threads."""

import functools
import os
import sys
import threading
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import filelock  # noqa: F401  # Its hooks for a fork must be older than those of `fork_safe_lock`.

from sksgld._utils.threads import TORCH_LIBRARY, set_own_threads

_FORKED_WITHOUT_EXEC = 0x40  # Among a process's flags, on Linux.
_OMP_PAUSE_SOFT = 1


def is_fork() -> bool:
    """Tell whether this process is a copy of another, whose pools it may hold without threads."""
    with suppress(OSError):
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
        return bool(int(flags) & _FORKED_WITHOUT_EXEC)
    return False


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


# A child would wait for ever for the threads of GNU OpenMP's pool. So the pool is closed first, and
# each process opens a new one when it needs it. An old OpenMP cannot close it, nor can a process
# that inherited it before this import. Then the child keeps to one thread.
if hasattr(os, "register_at_fork"):
    if hasattr(TORCH_LIBRARY, "omp_pause_resource_all") and not is_fork():
        os.register_at_fork(before=lambda: TORCH_LIBRARY.omp_pause_resource_all(_OMP_PAUSE_SOFT))
    else:
        os.register_at_fork(after_in_child=lambda: set_own_threads(1))

__all__ = ["cached_property", "fork_safe_lock", "is_fork"]
