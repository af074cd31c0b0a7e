"""The image benchmarks of SubpopBench (Yang et al. 2023), from the tables that its download script writes."""

from dataclasses import replace
from typing import Any, ClassVar

from orbis_ray.data.manifest import Manifest
from orbis_ray.data.sets._recipes import SUBPOPBENCH_IMAGES, evaluated_every
from orbis_ray.data.sets.table import TableDataset
from orbis_ray.store import files


def layout(folder: str, table: str) -> str:
    """What `data.root` holds, for the message when it does not."""
    return f"""
        {table} and the images that it lists, as in the folder {folder}/
        that SubpopBench's download script makes (https://github.com/YyzHarry/SubpopBench)
    """


class SubpopBench(TableDataset):
    """A table with the columns `filename`, `y`, `a` and `split`, whose paths may be another machine's."""

    chosen_by = "worst_group"
    folder: ClassVar[str]
    """The data set's folder among SubpopBench's data."""
    table: ClassVar[str]
    """The table's path within that folder."""
    recipe: ClassVar[dict[str, Any]]
    """The settings that the data set adds to the shared recipe."""
    evaluation_period: ClassVar[int] = 1000
    """The steps between SubpopBench's evaluations."""
    shifted_split: ClassVar[str | None] = None
    """The further test split that SubpopBench reports, where the main one is drawn as training is."""
    splits: ClassVar[dict[str, str]] = {}
    """The meaning of split values beyond 0, 1 and 2."""

    def __init__(self, settings: Any, *arguments: Any) -> None:
        columns = {"path_column": "filename", "label_column": "y"}
        published = {name: getattr(settings, name) or column for name, column in columns.items()}
        super().__init__(settings.model_copy(update=published | {"splits": self.splits | settings.splits}), *arguments)

    @classmethod
    def defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        return SUBPOPBENCH_IMAGES | cls.recipe | evaluated_every(cls.evaluation_period, given)

    def tables(self) -> tuple[dict[str, str], str | None]:
        if self.settings.root and files.stat(self.settings.root):
            return super().tables()
        root = self.find_root((self.table,), (self.folder,))
        return {f"{root}/{self.table}": ""}, self.settings.images or root

    def finish(self, manifest: Manifest) -> Manifest:
        headline = "worst_group"
        if self.shifted_split in manifest.splits:
            headline = f"{self.shifted_split}_worst_group"
        return replace(super().finish(manifest), headline=headline)
