"""The process that writes the mirror. Requests come as lines of JSON, and its one line of output is its problem."""

import json
import os
import queue
import signal
import sys
import threading
import time
from typing import Any, NoReturn

_NICENESS = 5
"""Gives way to training, and is not starved by it: what is left at the end, the user waits for."""
_SHORTEST_PAUSE_SECONDS, _PAUSE_SECONDS_PER_ROW = 1.0, 0.002
_SECONDS_TO_END_RUNS = 5
_LONGEST_PROBLEM = 200


class _DriverEnded(BaseException):
    """Cuts a pass short. MLflow would wrap an ordinary exception in one of its own."""


class _Requests:
    """The driver's messages, which a thread reads from the start so that the pipe never fills."""

    def __init__(self) -> None:
        self.is_last = threading.Event()
        self._queue: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        signal.signal(signal.SIGUSR1, self._interrupt)
        threading.Thread(target=self._listen, daemon=True).start()

    def take(self) -> list[dict[str, Any]]:
        """All the requests that have come, after waiting for at least one."""
        return [self._queue.get() for _ in range(max(1, self._queue.qsize()))]

    def _listen(self) -> NoReturn:
        try:
            for line in sys.stdin:
                self._queue.put(request := json.loads(line))
                if request.get("last"):
                    self.is_last.set()
        finally:  # the pipe closes when the driver ends, however it ends
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR1)
            time.sleep(_SECONDS_TO_END_RUNS)
            os._exit(1)

    @staticmethod
    def _interrupt(*_: object) -> NoReturn:
        raise _DriverEnded


def main() -> NoReturn:
    """Serve one sweep until its last request, a failure or the end of the driver."""
    os.nice(_NICENESS)
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a library prints must not be taken for the answer
    target = json.loads(sys.stdin.readline())
    requests = _Requests()

    from orbis_ray.store.entries import Store
    from orbis_ray.store.plans import load_plan
    from orbis_ray.tracking.destination import Destination
    from orbis_ray.tracking.sync import Sync

    store, destination = Store(target["out"]), Destination(**target["destination"])
    sync = plan = problem = None
    try:
        sync = Sync(store, destination)
        while True:
            latest = None
            for request in requests.take():
                if "key" in request:
                    sync.note(request["key"], request["point"])
                else:
                    latest = request
            plan = load_plan(store, latest["name"], latest["invocation"]) if latest else plan
            if plan and latest and latest["last"]:
                sync.finish(plan)
                break
            if plan:
                sync.advance(plan)
                # A pass has a cost that grows with the plan, so the passes over a large plan are made rare.
                requests.is_last.wait(max(_SHORTEST_PAUSE_SECONDS, len(plan.rows) * _PAUSE_SECONDS_PER_ROW))
    except _DriverEnded:
        if sync:
            sync.stop()
        os._exit(1)
    except Exception as error:
        problem = " ".join(destination.scrubbed(_cause(error)).split())[:_LONGEST_PROBLEM]
    print(json.dumps(problem), file=answers, flush=True)
    os._exit(0)


def _cause(error: BaseException) -> str:
    """The innermost error says "Connection refused" where the outermost has a paragraph."""
    while inner := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        error = inner
    return str(error) or type(error).__name__


if __name__ == "__main__":
    main()
