"""The user's program: the files that it is made of, and running it for one trial with its output in a log."""

import contextlib
import itertools
import os
import re
import signal
import subprocess
import sys
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from orbis_ray.errors import StageError
from orbis_ray.graph.code import parse_source, with_packages
from orbis_ray.store import files
from orbis_ray.training.estimator import Surroundings

_SUPERVISOR = Path(__file__).with_name("supervisor.py")
_SECONDS_BETWEEN_CHECKS = 0.5
_BETWEEN_PIECES = re.compile(r"""[\s;&|'"]+""")
_INTERPRETER = re.compile(r"python[\d.]*|Rscript|julia")
_QUOTED_LINES, _QUOTED_BYTES = 5, 1000


def files_named(words: Sequence[str], folder: str) -> list[str]:
    """What in these words may name a file, and the modules beside a Python script that it imports."""
    # One word may be a whole command, as after `sh -c`.
    pieces = [piece for word in words for piece in _BETWEEN_PIECES.split(word) if piece]
    names = [*words, *pieces]
    names += [name.partition("=")[2] for name in names if "=" in name]
    scripts = [(name, os.path.dirname(name)) for name in names]
    for flag, module in itertools.pairwise(pieces):
        if flag == "-m":
            for each in (*sorted(with_packages([module])), f"{module}.__main__"):
                scripts += [(name, "") for name in _module_files(each, "")]
    scripts = list(dict.fromkeys(scripts))
    for name, root in scripts:  # it grows, so that imports are followed however deep they go
        if name.endswith(".py") and os.path.isfile(os.path.join(folder, name)):
            scripts += [each for each in _imported_files(name, root, folder) if each not in scripts]
    return list(dict.fromkeys(name for name, _ in scripts))


def script_of(words: Sequence[str]) -> str | None:
    """The script that these words give an interpreter, where that is beyond doubt."""
    program, *arguments = words
    if not _INTERPRETER.fullmatch(os.path.basename(program)):
        return None
    first = next((word for word in arguments if word not in ("-u", "-O", "-B", "-S")), "")
    return first if first.endswith((".py", ".R", ".jl")) and not first.startswith("-") else None


def _imported_files(name: str, root: str, folder: str) -> list[tuple[str, str]]:
    """The files that a module imports, each with its root: the folder from which its dotted name starts."""
    home = os.path.dirname(name)
    package = home.removeprefix(root).strip("/").replace("/", ".")
    try:
        modules = _imports(files.read(os.path.join(folder, name)), package)
    except (SyntaxError, ValueError):  # running it will say so
        return []
    # Python looks in the root. Scripts often add their own folder, or the working one, to `sys.path`.
    starts = {root, home, ""}
    candidates = (
        (each, start) for module in modules if module for start in starts for each in _module_files(module, start)
    )
    return sorted(each for each in candidates if os.path.isfile(os.path.join(folder, each[0])))


@lru_cache(maxsize=256)
def _imports(source: bytes, package: str) -> set[str]:
    return with_packages(parse_source(source, package)[1])


def _module_files(module: str, start: str) -> list[str]:
    stem = os.path.join(start, module.replace(".", "/"))
    return [f"{stem}.py", f"{stem}/__init__.py"]


def run_program(words: list[str], folder: str, scratch: str, device: str, surroundings: Surroundings) -> None:
    """Run the words in `folder`, with no shell. However this ends, none of the program's processes is left."""
    environment = os.environ | {
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)]),
        "OMP_NUM_THREADS": str(surroundings.threads),
        "PYTHONUNBUFFERED": "1",
    }
    if device == "cpu":
        environment["CUDA_VISIBLE_DEVICES"] = ""
    is_remote = files.is_remote(surroundings.log)
    log = Path(f"{scratch}/log" if is_remote else surroundings.log)  # a bucket's file cannot grow
    log.parent.mkdir(parents=True, exist_ok=True)
    with (
        log.open("wb") as output,
        subprocess.Popen(
            [sys.executable, "-P", str(_SUPERVISOR), scratch, *words],
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,  # leaving this block closes it, at which the supervisor ends the program
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as process,
    ):
        while process.returncode is None:
            surroundings.check_in()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_BETWEEN_CHECKS)
    if is_remote:
        files.write(surroundings.log, log.read_bytes())
    if process.returncode:
        raise StageError(f"the command {_ending(process.returncode)}. Its log is {surroundings.log}{_last_lines(log)}")


def _ending(status: int) -> str:
    if (number := abs(status) if status < 0 else status - 128) in signal.valid_signals():
        return f"was ended by a signal ({signal.strsignal(number)})"
    return f"exited with status {status}"


def _last_lines(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _QUOTED_BYTES))
        lines = file.read().decode(errors="replace").strip().splitlines()
    return "".join(f"\n  {line}" for line in lines[-_QUOTED_LINES:])
