"""Plain threads for work that releases the GIL. A second OpenMP runtime would fight torch's."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

import torch

_Item = TypeVar("_Item")


@contextmanager
def torch_threads(limit: int) -> Iterator[None]:
    """Let torch use at most so many threads."""
    before = torch.get_num_threads()
    if before <= limit:
        yield
        return
    torch.set_num_threads(limit)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class Team:
    """The calling thread, and `size` - 1 others."""

    def __init__(self, size: int = 1) -> None:
        self.size, self._pool = size, ThreadPoolExecutor(max(1, size - 1), "sksgld")

    @classmethod
    @contextmanager
    def gathered(cls, limit: int) -> Iterator["Team"]:
        """Take over up to `limit` of torch's threads, whose number joblib lowers in its workers."""
        team = cls(max(1, min(limit, torch.get_num_threads())))
        with torch_threads(1), team._pool:
            yield team

    def _run(self, task: Callable[[int], object]) -> None:
        """Call `task` with each member's number. None is at work once this returns or fails."""
        futures = [self._pool.submit(task, member) for member in range(1, self.size)]
        try:
            task(0)
            for future in futures:
                future.result()
        except BaseException:
            wait(futures)
            raise

    def split(self, count: int, task: Callable[[int, slice], object]) -> None:
        """Call `task` with each member's number, and its part of `count` items."""
        edges = [count * member // self.size for member in range(self.size + 1)]
        self._run(lambda member: task(member, slice(*edges[member : member + 2])))

    def each(self, task: Callable[[_Item], object], items: Iterable[_Item]) -> None:
        """Call `task` on each item. They are drawn in order, and none once a call has failed."""
        left, lock, failed = iter(items), threading.Lock(), threading.Event()

        def work(_: int) -> None:
            try:
                while not failed.is_set():
                    with lock:
                        taken = list(islice(left, 1))
                    if not taken:
                        return
                    task(*taken)
            except BaseException:
                failed.set()
                raise

        self._run(work)


def for_each(task: Callable[[_Item], object], items: Iterable[_Item], most_threads: int) -> None:
    """Call `task` on each item, with a team of up to `most_threads`."""
    if most_threads > 1:
        with Team.gathered(most_threads) as team:
            team.each(task, items)
    else:
        for item in items:
            task(item)
