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

    def each(self, task: Callable[[int, _Item], object], items: Iterable[_Item]) -> None:
        """Call `task` on a member's number and each item, in the caller's inference mode.

        Items are drawn in order, and none after a failure. No member is at work once this ends.
        """
        left, lock, failed = iter(items), threading.Lock(), threading.Event()
        inference = torch.is_inference_mode_enabled()

        def work(member: int) -> None:
            while not failed.is_set():
                with lock:
                    taken = list(islice(left, 1))
                if not taken:
                    return
                task(member, *taken)

        def help_out(member: int) -> None:
            try:
                with torch.inference_mode(inference):
                    work(member)
            except BaseException:
                failed.set()
                raise

        futures = [self._pool.submit(help_out, member) for member in range(1, self.size)]
        try:
            work(0)
            for future in futures:
                if not future.cancel():  # One that has not woken yet has nothing left to do.
                    future.result()
        except BaseException:
            failed.set()
            wait(futures)
            raise


def for_each(task: Callable[[_Item], object], items: Iterable[_Item], most_threads: int) -> None:
    """Call `task` on each item, with a team of up to `most_threads`."""
    if most_threads > 1:
        with Team.gathered(most_threads) as team:
            team.each(lambda _, item: task(item), items)
    else:
        for item in items:
            task(item)
