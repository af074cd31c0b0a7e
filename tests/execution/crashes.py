"""Work for a child process, in a module that is quick to import."""

import os


def crash(signal, tell):
    tell("begun")
    if signal:
        os.kill(os.getpid(), signal)
    os._exit(3)


def survive(tell):
    tell("begun")
