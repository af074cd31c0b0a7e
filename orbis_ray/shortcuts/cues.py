"""Finding a cue by the name that reports and `without_cues` give it."""

from orbis_ray.data.manifest import Manifest
from orbis_ray.data.packed.vectors import Vectors
from orbis_ray.errors import InputError, suggestion
from orbis_ray.shortcuts.column_cues import Columns, column_cues
from orbis_ray.shortcuts.cue import Cue
from orbis_ray.shortcuts.image_cues import WHOLE_IMAGE_CUES, Region
from orbis_ray.shortcuts.text_cues import Length, Words


def named_cue(name: str, manifest: Manifest) -> Cue:
    """The cue of this data that has the name and can be swapped. Raises InputError if there is none."""
    inputs = manifest.splits["train"].inputs
    cues: list[Cue | None]
    if isinstance(inputs, Vectors):
        columns = column_cues(inputs, manifest.encoding)
        cues, patterns = [*columns, Columns.named(name, columns)], []
    elif inputs.kind == "text":
        cues, patterns = [Length(), Words.named(name)], ["word not"]
    else:
        cues, patterns = [*WHOLE_IMAGE_CUES, Region.named(name)], ["region A1", "region E5:F6"]
    for cue in cues:
        if cue and (cue.name == name or isinstance(cue, Words | Region | Columns)):
            return cue
    accepted = [cue.name for cue in cues if cue] + patterns
    raise InputError(f"without_cues: these {manifest.noun} have no cue '{name}' to swap. {suggestion(name, accepted)}")
