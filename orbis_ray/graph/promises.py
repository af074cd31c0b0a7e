"""Coroutines that wait for stages. Unlike asyncio's loop, this one can run until all of them wait, and then return.

That moment is a wave of planning: everything that can be known without running a stage is known. Nor could asyncio's
loop run inside a notebook's.
"""

from collections import deque
from collections.abc import Callable, Coroutine, Generator, Hashable, Iterable
from typing import Any, Generic, TypeVar

from orbis_ray.errors import StageError

T = TypeVar("T")


class Promise(Generic[T]):
    """A value that coroutines can await, or the error that took its place."""

    __slots__ = ("done", "error", "value", "waiting")
    value: T

    def __init__(self) -> None:
        self.done = False
        self.error: StageError | None = None
        self.waiting: list[tuple[Coroutine[Any, Any, Any], Promise[Any]]] = []

    def __await__(self) -> Generator["Promise[T]", None, T]:
        if not self.done:
            yield self
        return self.result()

    def result(self) -> T:
        if self.error:
            raise self.error.with_traceback(None)
        return self.value


class Tasks:
    """The loop. A StageError ends one coroutine and reaches those that await it; any other error ends the sweep."""

    def __init__(self) -> None:
        self._runnable: deque[tuple[Coroutine[Any, Any, Any], Promise[Any]]] = deque()
        self.error_types: set[type] = set()
        self._started: dict[Hashable, Promise[Any]] = {}

    def start(self, coroutine: Coroutine[Any, Any, T]) -> Promise[T]:
        promise: Promise[T] = Promise()
        self._runnable.append((coroutine, promise))
        return promise

    def once(self, key: Hashable, make: Callable[[], Coroutine[Any, Any, T]]) -> Promise[T]:
        if key not in self._started:
            self._started[key] = self.start(make())
        return self._started[key]

    def resolve(self, promise: Promise[Any], value: Any = None, error: StageError | None = None) -> None:
        promise.done, promise.value, promise.error = True, value, error
        self.error_types.add(type(error))
        self._runnable.extend(promise.waiting)
        promise.waiting = []

    def settle(self) -> None:
        try:
            while self._runnable:
                coroutine, promise = self._runnable.popleft()
                try:
                    coroutine.send(None).waiting.append((coroutine, promise))
                except StopIteration as stop:
                    self.resolve(promise, stop.value)
                except StageError as error:
                    self.resolve(promise, error=error)
        finally:
            while self._runnable:  # only after an error; Python warns of a coroutine that was never started
                self._runnable.pop()[0].close()


async def all_of(promises: Iterable[Promise[T]]) -> list[T]:
    return [await promise for promise in list(promises)]
