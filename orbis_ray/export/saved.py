"""Exporting an estimator's model, which is the files that its own `save` wrote."""

from orbis_ray.errors import InputError
from orbis_ray.export.choice import Choice
from orbis_ray.store import files
from orbis_ray.store.entries import Entry
from orbis_ray.training.fitting import write_saved


def write_saved_model(choice: Choice, entry: Entry, destination: str) -> None:
    """Write the saved files of the row's trial into a new folder."""
    if files.stat(destination) or files.children(destination):
        raise InputError(f"--to: {destination} is not empty. Name a new folder.")
    if not write_saved(entry, destination):
        raise InputError(
            f"{choice.cell.method} saved no model, so there is none to export. `orbis-ray evaluate` scores it on new "
            "data, and `orbis-ray report --predictions FILE` writes its predictions."
        )
