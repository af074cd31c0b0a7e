"""A folder of views, and the note in the store that says which of its files are ours."""

import contextlib
import os

from pydantic import BaseModel, ValidationError

from orbis_ray.store import files
from orbis_ray.store.entries import Store
from orbis_ray.store.hashing import content_digest, value_digest
from orbis_ray.store.plans import Plan

_FOR_PAPERS = (".tex", ".pdf")
_ADDED_LATER = ("summary.", "tuning.", "compute.", "ablation.", "effects.", "frontier.", "shortcuts.")


class _Contents(BaseModel):
    digests: dict[str, str] = {}
    """Of each file that was written, by name."""
    invocation: str = ""
    select: str | None = None


class ReportFolder:
    """Where a report's files go. People keep their own files there too, so it deletes only what it wrote."""

    def __init__(self, store: Store, location: str, question: str = "") -> None:
        """`question` tells a report under another metric, rule or baseline from the sweep's own."""
        self.store, self.location, self.question = store, location, question
        self.notes = f"{store.root}/views/{value_digest(location.removeprefix(store.out))}"
        """The start of the names under which the store keeps what it knows of this folder."""
        self.earlier = _Contents()
        with contextlib.suppress(FileNotFoundError, ValidationError):
            self.earlier = _Contents.model_validate_json(files.read(f"{self.notes}-contents.json"))
        self.written: dict[str, str] = {}

    def own_name(self, name: str) -> str:
        """The name that a file gets. A question's tables and plots must not replace those that a paper includes."""
        stem, suffix = os.path.splitext(name)
        return f"{stem}-{self.question}{suffix}" if self.question and suffix in _FOR_PAPERS else name

    def write(self, name: str, content: bytes) -> None:
        """Create or replace a file, under its `own_name`."""
        if self.own_name(name) != name:  # a paper may include this one too, so no later report deletes it
            files.write(f"{self.location}/{self.own_name(name)}", content)
            return
        self.written[name] = content_digest(content).hex()
        # An earlier release may have written no file of this name, and promised to leave the user's own alone.
        is_new = name.startswith(_ADDED_LATER) and name not in self.earlier.digests
        if is_new and self._digest(name) not in (None, self.written[name]):
            files.write(f"{self.location}/{name}.bak", files.read(f"{self.location}/{name}"))
        files.write(f"{self.location}/{name}", content)

    def finish(self, invocation: str = "", select: str | None = None) -> None:
        """Remove what only the last report had, unless it was edited since, and note what the folder now shows."""
        for name, digest in self.earlier.digests.items():
            if self.own_name(name) != name:
                self.written[name] = digest
            elif name not in self.written and self._digest(name) == digest:
                files.delete(f"{self.location}/{name}")
        contents = _Contents(digests=self.written, invocation=invocation, select=select)
        files.write(f"{self.notes}-contents.json", contents.model_dump_json().encode())

    def _digest(self, name: str) -> str | None:
        location = f"{self.location}/{name}"
        return content_digest(files.read(location)).hex() if files.stat(location) else None


def shown_select(store: Store, plan: Plan) -> str | None:
    """The `--select` of the sweep's latest table, if that shows this invocation and was given one."""
    shown = ReportFolder(store, f"{store.out}/{plan.name}").earlier
    return shown.select if shown.invocation == plan.invocation else None
