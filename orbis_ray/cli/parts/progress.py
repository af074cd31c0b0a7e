"""The progress of a sweep on standard error: a live bar on a terminal, and a line now and then in a log."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from orbis_ray.execution.status import Status

_FIRST_LINE_SECONDS = 3.0
_LINE_SECONDS = (10.0, 300.0)


def in_words(status: Status) -> str:
    """A line on the whole sweep, and one on each of its slowest trials."""
    parts = [status.activity]
    if (counts := status.counts) and counts.trials:
        parts.append(f"{counts.trials - counts.left:,} of {counts.trials:,} trials")
        parts += [f"{counts.failed:,} failed"] * bool(counts.failed)
    if status.seconds_left is not None:
        parts.append(f"about {_roughly(status.seconds_left)} left")
    lines = [" · ".join(parts)]
    for label, share, score in status.slowest:
        lines.append(f"  {label}: {share:.0%}" + (f" · {score[0]} {score[1]:.3f}" if score else ""))
    return "\n".join(lines)


def _roughly(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


@contextlib.contextmanager
def progress_display() -> Iterator[Callable[[Status], None]]:
    """A function that shows a status, in the way that suits standard error."""
    if not sys.stderr.isatty():
        yield progress_lines()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (SpinnerColumn(), TimeElapsedColumn(), BarColumn(20), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("", total=1.001)  # never quite finished, which would stop the clock

        def show(status: Status) -> None:
            bar.update(task, description=in_words(status), completed=status.share if status.counts else None)

        yield show


def progress_lines() -> Callable[[Status], None]:
    """A function that prints a status now and then, less often as time goes on."""
    began, next_line = time.monotonic(), _FIRST_LINE_SECONDS

    def show(status: Status) -> None:
        nonlocal next_line
        elapsed, (shortest, longest) = time.monotonic() - began, _LINE_SECONDS
        if elapsed >= next_line:
            print(f"[{_roughly(elapsed)}] {in_words(status)}", file=sys.stderr, flush=True)
            next_line = elapsed + min(longest, max(shortest, elapsed / 10))

    return show
