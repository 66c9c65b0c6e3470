"""Plain threads for work that releases the GIL. A second OpenMP runtime would fight torch's."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache, partial
from itertools import islice
from queue import SimpleQueue
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from sksgld._utils.late import torch
from sksgld._utils.warn import Held, holding_warnings, warn

_Item = TypeVar("_Item")
_Inbox = SimpleQueue[tuple[Future[Held], Callable[[], Held]] | None]


@cache
def _openmp(with_torch: bool) -> ThreadpoolController:
    """Return scikit-learn's runtime, and torch's once that has been imported."""
    return ThreadpoolController().select(user_api="openmp")


def _allowed_threads() -> int:
    """Follow OpenMP's limit, which joblib lowers in its workers, or torch's if that is in use."""
    if sys.modules.get("torch"):
        return torch.get_num_threads()
    limits = [runtime.num_threads for runtime in _openmp(False).lib_controllers]
    return min([cpu_count(only_physical_cores=True), *limits])


def limited_threads(limit: int) -> AbstractContextManager[object]:
    """Let the calling thread use at most so many, in torch and in teams.

    `torch.set_num_threads` would also set them, for good, for any thread that has yet to use torch.
    """
    limit = min(limit, _allowed_threads())  # It waits for any import of torch to end.
    return _openmp(bool(sys.modules.get("torch"))).limit(limits=limit)


def _serve(inbox: _Inbox) -> None:
    with limited_threads(1):
        for future, work in iter(inbox.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except BaseException as error:
                    future.set_exception(error)


class Team:
    """The calling thread, and any helpers that were `gathered`.

    They are no `ThreadPoolExecutor`, which takes no work once the main thread has ended.
    """

    def __init__(self) -> None:
        self._inbox: _Inbox = SimpleQueue()
        self._helpers: list[threading.Thread] = []

    @property
    def size(self) -> int:
        """The number of members."""
        return 1 + len(self._helpers)

    @classmethod
    @contextmanager
    def gathered(cls, limit: int) -> Iterator["Team"]:
        """Take over up to `limit` of the threads that are allowed."""
        team, size = cls(), min(limit, _allowed_threads())
        try:
            with suppress(RuntimeError):  # If no more threads can be started, fewer do the work.
                while team.size < size:
                    serve = partial(_serve, team._inbox)
                    helper = threading.Thread(target=serve, name="sksgld", daemon=True)
                    helper.start()
                    team._helpers.append(helper)
            with limited_threads(1):
                yield team
        finally:
            for _ in team._helpers:
                team._inbox.put(None)
            for helper in team._helpers:
                helper.join()

    def each(
        self, task: Callable[[int, _Item], object], items: Iterable[_Item], most_members: int
    ) -> None:
        """Call `task` on a member's number and each item, in the caller's inference mode.

        Items are drawn in order, and none after a failure. No member is at work once this ends.
        """
        left, lock, failed = iter(items), threading.Lock(), threading.Event()
        inference = sys.modules.get("torch") and torch.is_inference_mode_enabled()
        mode: Any = torch.inference_mode if inference else nullcontext

        def work(member: int) -> None:
            while not failed.is_set():
                with lock:
                    taken = list(islice(left, 1))
                if not taken:
                    return
                task(member, *taken)

        def help_out(member: int) -> Held:
            try:
                with mode(), holding_warnings() as held:
                    work(member)
                return held
            except BaseException:
                failed.set()
                raise

        futures: list[Future[Held]] = [Future() for _ in self._helpers[: most_members - 1]]
        try:
            for member, future in enumerate(futures, 1):
                self._inbox.put((future, partial(help_out, member)))
            work(0)
            for future in futures:
                if not future.cancel():  # One that has not woken yet has nothing left to do.
                    for warning in future.result():
                        warn(*warning)
        except BaseException:
            failed.set()
            wait([future for future in futures if not future.cancel()])
            raise


def for_each(task: Callable[[_Item], object], items: Iterable[_Item], most_threads: int) -> None:
    """Call `task` on each item, with a team of up to `most_threads`."""
    if most_threads > 1:
        with Team.gathered(most_threads) as team:
            team.each(lambda _, item: task(item), items, most_threads)
    else:
        for item in items:
            task(item)
