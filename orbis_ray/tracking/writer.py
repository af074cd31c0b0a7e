"""The process that writes the mirror. Requests come as lines of JSON, and its one line of output is its problem."""

import gc
import json
import os
import queue
import sys
import threading
from typing import Any, NoReturn

_NICENESS = 5
"""Gives way to training, and is not starved by it: what is left at the end, the user waits for."""
_PAUSE_SECONDS_PER_ROW = 0.002
_LONGEST_PROBLEM = 200


def main() -> NoReturn:
    os.nice(_NICENESS)
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a library prints must not be taken for the answer
    target = json.loads(sys.stdin.readline())
    requests: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
    is_last = threading.Event()
    threading.Thread(target=_listen, args=(requests, is_last), daemon=True).start()

    # MLflow loads pandas and scipy if it finds them, and works without. With no collections meanwhile, that halves
    # the cost of importing it.
    sys.modules["pandas"] = None  # type: ignore[assignment]
    gc.disable()
    from orbis_ray.store.entries import Store
    from orbis_ray.store.plans import load_plan
    from orbis_ray.tracking.destination import Destination
    from orbis_ray.tracking.sync import Sync

    store, destination, problem = Store(target["out"]), Destination(**target["destination"]), None
    try:
        sync = Sync(store, destination)
        gc.freeze()
        gc.enable()
        while True:
            request = requests.get()
            while not requests.empty():
                request = requests.get()
            plan = load_plan(store, request["name"], request["invocation"])
            if request["last"]:
                sync.finish(plan)
                break
            sync.advance(plan)
            # A pass has a cost that grows with the plan, so the passes over a large plan are made rare.
            is_last.wait(len(plan.rows) * _PAUSE_SECONDS_PER_ROW)
    except Exception as error:
        problem = " ".join(destination.scrubbed(_cause(error)).split())[:_LONGEST_PROBLEM]
    print(json.dumps(problem), file=answers, flush=True)
    os._exit(0)


def _listen(requests: queue.SimpleQueue[dict[str, Any]], is_last: threading.Event) -> NoReturn:
    try:
        for line in sys.stdin:
            request = json.loads(line)
            if "key" in request:
                continue
            requests.put(request)
            if request["last"]:
                is_last.set()
    finally:
        os._exit(1)  # the pipe closes when the driver ends, however it ends


def _cause(error: BaseException) -> str:
    """The innermost error says "Connection refused" where the outermost has a paragraph."""
    while inner := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        error = inner
    return str(error) or type(error).__name__


if __name__ == "__main__":
    main()
