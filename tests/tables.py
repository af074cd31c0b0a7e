"""Writing small tables, and reading them as `init` and its sweep file do."""

from pathlib import Path

import pandas as pd

from orbis_ray.cli.parts.starter import starter_file
from orbis_ray.planning.labelled import LabelledData
from tests.readers import finder
from tests.sweeps import sweep_of


def write(path: Path, content, **options) -> Path:
    """Text as it is, or columns through pandas."""
    path.parent.mkdir(exist_ok=True)
    if isinstance(content, str):
        path.write_bytes(content.encode())
    elif path.suffix == ".parquet":
        pd.DataFrame(content).to_parquet(path, **options)
    else:
        pd.DataFrame(content).to_csv(path, index=False, **options)
    return path


def lines_of(split) -> list[int]:
    """The lines of the file that a split's rows are on, sorted."""
    return sorted(int(split.inputs.name(row).rpartition(" ")[2]) for row in range(len(split)))


class Started:
    """The sweep file that `init` writes for some data, and what its trials would train on."""

    def __init__(self, path: Path, *overrides: str) -> None:
        text = starter_file(str(path), None, str(path.parent), overrides)
        self.file = write(path.parent / "sweep.yaml", text)
        self.comments = " ".join(line.lstrip("# ") for line in text.splitlines() if line.startswith("#"))
        choice = sweep_of(self.file, "model=linear", "train.freeze=none").cells[0].setup.data
        self.settings = choice.settings
        self.manifest = LabelledData(choice, finder()).manifest
        self.count = sum(map(len, self.manifest.splits.values()))
