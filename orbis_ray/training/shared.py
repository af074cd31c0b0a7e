"""What the trials of a lockstep group compute once for all of them."""

import contextlib
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")


class Shared:
    """Work that runs in lockstep have in common. A key must name all that its value depends on."""

    def __init__(self) -> None:
        self._parts: dict[Hashable, Any] = {}
        self._results: dict[Hashable, Any] = {}

    def part(self, key: Hashable, make: Callable[[], T]) -> T:
        """An object that lives as long as the runs do."""
        if key not in self._parts:
            self._parts[key] = make()
        return self._parts[key]

    @contextlib.contextmanager
    def joining(self) -> Iterator[None]:
        """Surrounds the start of a run. If that fails, the parts that it made go too, as they may be half set up."""
        before = dict(self._parts)
        try:
            yield
        except Exception:
            self._parts = before
            raise

    def this_step(self, key: Hashable, compute: Callable[[], T]) -> T:
        """A value computed by the first run that asks for it in this step. No run may change it."""
        if key not in self._results:
            try:
                self._results[key] = compute()
            except Exception as error:  # it may have half updated a shared part, so nobody may try it again
                self._results[key] = error
        if isinstance(result := self._results[key], Exception):
            raise result
        return result

    def end_step(self) -> None:
        """Forget this step's values, once every run has taken the step."""
        self._results.clear()
