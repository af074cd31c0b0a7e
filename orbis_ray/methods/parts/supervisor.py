"""A program that runs a command, and ends all of that command's processes once it exits or its caller is gone.

    python supervisor.py SCRATCH WORD...

The caller holds the other end of standard input, which closes however the caller ends. The folder SCRATCH is then
deleted, since nobody else is left to do it. The exit status is the command's, or 128 plus the signal that ended it.
"""

import contextlib
import ctypes
import os
import shutil
import subprocess
import sys
import threading

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_SECONDS_TO_END = 3.0


def _end_descendants() -> None:
    while left := psutil.Process().children(recursive=True):
        for ask in (psutil.Process.terminate, psutil.Process.kill):
            for process in left:
                with contextlib.suppress(psutil.Error):
                    ask(process)
            _, left = psutil.wait_procs(left, _SECONDS_TO_END)


def _supervise(scratch: str, words: list[str]) -> int:
    os.setsid()
    if sys.platform == "linux":  # a process whose parent has exited then becomes our child, and is still found
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        command = subprocess.Popen(words, stdin=subprocess.DEVNULL)
    except OSError as error:
        print(f"cannot start {words[0]}: {error.strerror}", flush=True)
        return 127
    is_over, is_abandoned = threading.Event(), threading.Event()

    def watch_command() -> None:
        command.wait()
        is_over.set()

    def watch_caller() -> None:
        os.read(sys.stdin.fileno(), 1)
        is_abandoned.set()
        is_over.set()

    for watch in (watch_command, watch_caller):
        threading.Thread(target=watch, daemon=True).start()
    is_over.wait()
    _end_descendants()
    if is_abandoned.is_set():
        shutil.rmtree(scratch, ignore_errors=True)
    status = command.wait()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    # Ray kills a worker's own children outright, so the one that tidies up is a grandchild.
    if grandchild := os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(grandchild, 0)[1]))
    os._exit(_supervise(sys.argv[1], sys.argv[2:]))
