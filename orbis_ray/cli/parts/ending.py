"""Exit statuses: 0 all done, 1 something failed, 2 bad input, 130 interrupted."""

import gc
import io
import os
import signal
import sys
from typing import Any, NoReturn

import typer

from orbis_ray.errors import InputError, OrbisError, describe
from orbis_ray.execution import check_platform

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def run_and_exit(app: typer.Typer, name: str) -> NoReturn:
    """Run the command, and end the process with one message and the status that fits."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # tables have ρ and ±, which an ASCII locale lacks
    gc.set_threshold(100_000)  # planning keeps nearly all that it makes, so frequent collections find nothing
    status: Any = 0
    try:
        check_platform()
        app(prog_name=name)
    except SystemExit as ending:
        status = ending.code or 0
    except KeyboardInterrupt:
        status = INTERRUPTED
    except (OrbisError, OSError) as error:
        print(f"error: {describe(error)}", file=sys.stderr)
        status = BAD_INPUT if isinstance(error, InputError) else FAILED
    if status == INTERRUPTED:
        print("Interrupted. The same command continues from here.", file=sys.stderr)
    if "ray" not in sys.modules and status != INTERRUPTED:
        gc.freeze()  # or Python takes a large plan apart before it exits
        sys.exit(status)
    # Threads may still be at work or waiting on Ray, which is stopped by now, and unloading it takes a second.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def _interrupt(number: int, frame: object) -> NoReturn:
    """The first signal lets the sweep clean up. A second ends it at once, which the store is built to survive."""
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, lambda *_: os._exit(INTERRUPTED))
    raise KeyboardInterrupt
