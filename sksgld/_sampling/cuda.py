"""What chains need around them on a GPU."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from sksgld._utils.forks import fork_safe_lock


class _FullPrecision:
    """Switches TF32 off, with its three digits. That holds for all threads, until the last ends."""

    def __init__(self) -> None:
        self._lock, self._users, self._undo = fork_safe_lock(), 0, ExitStack()

    def __enter__(self) -> None:
        backends: Any = torch.backends
        with self._lock:
            self._users += 1
            for kind in (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn):
                if kind.fp32_precision == "tf32":
                    kind.fp32_precision = "ieee"
                    self._undo.callback(setattr, kind, "fp32_precision", "tf32")

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


_FULL_PRECISION = _FullPrecision()


@contextmanager
def on_gpu(device: torch.device) -> Iterator[None]:
    """Work in full precision, and on a stream of its own, as CUDA graphs require."""
    with _FULL_PRECISION, torch.cuda.device(device), torch.cuda.stream(torch.cuda.Stream(device)):
        yield


def lacks_memory(error: RuntimeError) -> bool:
    """Tell whether a GPU's memory ran out. CUDA and its libraries say so in their own words."""
    return any(words in str(error) for words in ("out of memory", "_ALLOC_FAILED"))
