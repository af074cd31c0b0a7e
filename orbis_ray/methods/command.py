"""Your own training script, in any language, as a row. It reads CSV files and writes a file of predictions."""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

from pydantic import ConfigDict, field_validator

from orbis_ray.errors import InputError, StageError, suggestion
from orbis_ray.evaluation.predictions import Predictions
from orbis_ray.graph.named_files import check_content, digests_if_files, digests_of_files
from orbis_ray.methods.parts.program import files_named, run_program, script_of
from orbis_ray.settings import Settings
from orbis_ray.store import files
from orbis_ray.training.estimator import Estimator, Examples
from orbis_ray.training.spec import TrialSpec

_PLACEHOLDER = re.compile(r"\{([A-Za-z_][\w.-]*)\}")
_OURS = ("data", "out", "seed")
_MOST_CARRIED_BYTES = 8 << 20


class CommandValues(Settings):
    """The `command.values.*` settings, whose names are the user's own."""

    model_config = ConfigDict(extra="allow")


class CommandSettings(Settings):
    """The `command.*` settings."""

    paths: ClassVar[tuple[str, ...]] = ("folder",)

    run: tuple[str, ...] = ()
    """The program and its arguments, run with no shell. `{data}`, `{out}`, `{seed}` and each value are filled in."""
    values: dict[str, Any] = {}  # noqa: RUF012
    """What `{lr}` and the like stand for. Grids and searches can set each, as `command.values.lr`."""
    depends_on: tuple[str, ...] = ()
    """Further files and folders whose content belongs in the key."""
    folder: str | None = None
    """Where the command runs. By default that is the folder of the file in which `command.run` is written."""
    bias_labels: bool = False
    """Whether the script is given the true bias labels of training and validation. The row is then marked."""

    @classmethod
    def locate(cls, name: str, value: Any, absolute: Callable[[str], str]) -> Any:
        if name == "depends_on" and isinstance(value, str | list):
            return [absolute(str(path)) for path in ([value] if isinstance(value, str) else value)]
        return super().locate(name, value, absolute)

    @field_validator("run", mode="before")
    @classmethod
    def _as_words(cls, value: Any) -> Any:
        if not isinstance(value, list | tuple):
            raise ValueError('it must be a list of words, as in [python, train.py, "{data}", "{out}"]')
        # YAML reads an unquoted {lr} as a mapping.
        return [f"{{{next(iter(word))}}}" if _is_bare_placeholder(word) else word for word in value]

    def words(self, **ours: str) -> list[str]:
        """The command with its values filled in, and with those of `data`, `out` and `seed` that are given."""
        texts = {name: value if isinstance(value, str) else json.dumps(value) for name, value in self.values.items()}
        texts |= ours
        return [_PLACEHOLDER.sub(lambda found: texts.get(found[1], found[0]), word) for word in self.run]

    def check_script(self, seed: int) -> None:
        """Refuse a script that the command's folder lacks. One that lies elsewhere may be on the nodes alone."""
        folder, script = self.folder or os.getcwd(), script_of(self.words(seed=str(seed)))
        if script is None or _PLACEHOLDER.search(script) or not os.path.isdir(folder):
            return
        location = os.path.join(folder, script)
        if os.path.normpath(location).startswith(f"{folder}/") and not os.path.exists(location):
            location = os.path.normpath(location)
            raise InputError(f"command.run: there is no file {location}{files.near_miss(location)}")

    def describe(self) -> dict[str, Any]:
        """JSON values for a key: the words and the content of the files, wherever the project lies."""
        folder = self.folder or os.getcwd()
        return {
            "run": [word.replace(f"{folder}/", "") for word in self.words()],
            "files": self.file_digests(self.words()),
            "depends_on": digests_of_files(self.depends_on, what="command.depends_on"),
        }

    def file_digests(self, words: Sequence[str]) -> dict[str, str]:
        """The digest of each file or folder that these words name, by its path from the command's folder."""
        folder = self.folder or os.getcwd()
        named = digests_if_files(files_named(words, folder), folder)
        return {name.removeprefix(f"{folder}/"): digest for name, digest in named.items()}


class Command(Estimator):
    """Runs `command.run` once for each trial, on a folder of that trial's data."""

    name = "command"
    Settings = CommandSettings
    sees_test_inputs = True
    advice_on_drift = "Have the script seed all that it draws at random with {seed}."

    @classmethod
    def for_settings(cls, settings: CommandSettings) -> type[Command]:
        return CommandWithBiasLabels if settings.bias_labels else Command

    @classmethod
    def refusal(cls, settings: CommandSettings, spec: TrialSpec) -> str | None:
        if not settings.run:
            return 'it needs command.run, as in [python, train.py, "{data}", "{out}"]'
        asked = {name for word in settings.run for name in _PLACEHOLDER.findall(word)}
        if taken := sorted(settings.values.keys() & set(_OURS)):
            return f"{{{taken[0]}}} is filled in for each trial, so command.values.{taken[0]} needs another name"
        if unknown := sorted(asked - {*settings.values, *_OURS}):
            hint = suggestion(unknown[0], [*settings.values, *_OURS])
            return f"command.run has {{{unknown[0]}}}, and command.values.{unknown[0]} is not set. {hint}"
        if unused := sorted(settings.values.keys() - asked):
            return f"command.values.{unused[0]} would change nothing, since no word of command.run has {{{unused[0]}}}"
        if missing := [name for name in ("data", "out") if name not in asked]:
            return (
                f"no word of command.run has {{{missing[0]}}}. The script reads the folder {{data}} and writes {{out}}"
            )
        if spec.finder and settings.bias_labels:
            return "a finder's labels replace the true ones. Drop the finder, or command.bias_labels"
        return super().refusal(settings, spec)

    @classmethod
    def files_of_seed(cls, settings: CommandSettings, seed: int) -> dict[str, str]:
        of_any_seed = settings.file_digests(settings.words())
        of_this_seed = settings.file_digests(settings.words(seed=str(seed)))
        return {name: digest for name, digest in of_this_seed.items() if name not in of_any_seed}

    @classmethod
    def carried_files(cls, settings: CommandSettings, seed: int) -> dict[str, bytes]:
        folder = settings.folder or os.getcwd()
        carried: dict[str, int] = {}  # each file's size, by its location
        for name in (*files_named(settings.words(seed=str(seed)), folder), *settings.depends_on):
            location = os.path.normpath(os.path.join(folder, name))
            if location.startswith(f"{folder}/") and os.path.exists(location):
                stat = files.stat(location)
                carried |= {each.location: each.size for each in ([stat] if stat else files.walk(location))}
        if sum(carried.values()) > _MOST_CARRIED_BYTES:
            return {}
        return {location.removeprefix(f"{folder}/"): files.read(location) for location in carried}

    def fit_and_predict(self, train: Examples, val: Examples | None, tests: Sequence[Any]) -> list[Predictions]:
        from orbis_ray.methods.parts.exchange import read_answers, write_data

        with tempfile.TemporaryDirectory(prefix="orbis-command-", ignore_cleanup_errors=True) as scratch:
            data, out = Path(scratch, "data"), Path(scratch, "predictions.csv")
            asked = write_data(data, train, val, tests, self.classes, self.columns)
            words = self.settings.words(data=str(data), out=str(out), seed=str(self.seed))
            run_program(words, self._working_folder(scratch), scratch, self.device, self.surroundings)
            try:
                return read_answers(out, asked, self.classes)
            except InputError as error:
                cause = str(error).replace(str(out), "{out}")
                cause += "" if cause.endswith((".", "?")) else "."
                raise StageError(f"the command's predictions: {cause} Its log is {self.surroundings.log}") from None

    def _working_folder(self, scratch: str) -> str:
        """The command's own folder or, on a node that lacks its files, a copy of those."""
        folder, carried = self.settings.folder or os.getcwd(), self.surroundings.carried
        if os.path.isdir(folder) and all(os.path.exists(f"{folder}/{name}") for name in carried):
            return folder
        if not carried:
            raise StageError(f"this node has no folder {folder}, in which the command runs. Mount it on every node.")
        for name, content in carried.items():
            check_content(self.surroundings.hashed, f"{folder}/{name}", content)
            files.write(f"{scratch}/copy/{name}", content)
            os.chmod(f"{scratch}/copy/{name}", 0o755)  # the program itself may be among them
        return f"{scratch}/copy"


class CommandWithBiasLabels(Command):
    """A command under `command.bias_labels`."""

    needs_bias_labels = ("train", "val")


def _is_bare_placeholder(word: Any) -> bool:
    return isinstance(word, dict) and list(word.values()) == [None]
