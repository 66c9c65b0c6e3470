"""Work on a GPU, recorded once as a CUDA graph and then replayed without Python."""

import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from sksgld._utils.forks import fork_safe_lock
from sksgld._utils.late import plain_torch, torch
from sksgld._utils.random import RandomSource

_Result = TypeVar("_Result")
# Threads share the warning filters, and the default generator, which every capture takes hold of.
_CAPTURING = fork_safe_lock()


@contextmanager
def _noting_waits() -> Iterator[list[warnings.WarningMessage]]:
    """Collect the warnings that torch gives whenever the host waits for the GPU."""
    with _CAPTURING, warnings.catch_warnings(record=True, action="ignore") as waits:
        warnings.filterwarnings("always", ".*synchronizing CUDA operation")
        before = torch.cuda.get_sync_debug_mode()
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield waits
        finally:
            torch.cuda.set_sync_debug_mode(before)


class Graphs:
    """Runs functions that launch the same operations on the same addresses each time.

    While it is `active`, a function's first call is a rehearsal, and its second is captured. The
    caller must be on a stream other than the default one. A replay gives the eager results.
    """

    def __init__(self, rng: RandomSource, *, active: bool) -> None:
        self._rng, self.active = rng, active
        self._rehearsed: set[Hashable] = set()
        self._captured: dict[Hashable, tuple[torch.cuda.CUDAGraph, Any]] = {}

    def rehearse(self, function: Callable[[], object]) -> None:
        """Call foreign code, and give up on graphs if it makes the host wait for the GPU.

        It cannot simply be tried, since a failed capture breaks torch's allocator and generators.
        """
        if self.active:
            function()  # Its first call may move constants to the GPU.
            with _noting_waits() as waits:
                function()
            self.active = not waits

    def run(self, key: Hashable, function: Callable[[], _Result]) -> _Result:
        """Call or replay what the `key` stands for. Its result lasts until the next call."""
        if not self.active or key not in self._rehearsed:
            self._rehearsed.add(key)
            return function()
        if key not in self._captured:
            self._captured[key] = self._capture(function)
        graph, result = self._captured[key]
        graph.replay()
        return result

    def _capture(self, function: Callable[[], _Result]) -> tuple["torch.cuda.CUDAGraph", _Result]:
        graph, inference = torch.cuda.CUDAGraph(), torch.is_inference_mode_enabled()
        # No two run at once, so they share their working memory.
        pool = next((other.pool() for other, _ in self._captured.values()), None)
        # What a capture adds to the default generator, later ones write to in any mode.
        with _CAPTURING, torch.inference_mode(False):
            if not self._captured:
                torch.cuda.empty_cache()  # That of earlier graphs, which a capture cannot reclaim.
            for generator in self._rng.generators:
                graph.register_generator_state(generator)
            graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                with plain_torch(self._rng.device, inference=inference):
                    return graph, function()
            finally:
                graph.capture_end()
