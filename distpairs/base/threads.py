"""The one way to start threads. They keep the notes of the job that gave them their work.

NumPy, hashlib and our C release the interpreter's lock, so threads do run together.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from threading import Thread
from typing import Any, TypeVar

T = TypeVar("T")


class Threads(ThreadPoolExecutor):
    """Each starts when it is first needed."""

    def __init__(self, count: int = 1, name: str = "work") -> None:
        super().__init__(count, f"distpairs-{name}")
        self.count = count

    def submit(self, work: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        return super().submit(copy_context().run, work, *arguments, **keywords)

    def each(self, work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        """The results in order, or the first failure. With no second thread, the caller works."""
        items = list(items)
        return list((self.map if self.count > 1 and len(items) > 1 else map)(work, items))

    def at_once(self, work: Callable[[int], object], count: int = 0) -> None:
        """`work(thread)` on every thread, or on so many. The caller is the first."""
        others = [self.submit(work, thread) for thread in range(1, count or self.count)]
        try:
            work(0)
        finally:
            if others:
                wait(others)  # they may be using the caller's arrays
        for other in others:
            other.result()


ALONE = Threads(1)  # for `each` and `at_once`, which then start none


def in_background(work: Callable[..., T], *arguments: Any) -> Future[T]:
    """For work that may hang or be abandoned, and so must not keep the process alive."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work(*arguments))
        except BaseException as error:
            future.set_exception(error)

    Thread(target=copy_context().run, args=[run], name="distpairs", daemon=True).start()
    return future
