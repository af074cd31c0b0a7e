"""MIMIC-CXR (Johnson et al. 2019), as SubpopBench splits it."""

from typing import Any, ClassVar

from orbis_ray.data.sets._subpopbench import SubpopBench, layout


class MimicCxr(SubpopBench):
    """Chest X-rays. The class is `no finding`, and the bias is sex crossed with three ethnic groups."""

    name = "mimic_cxr"
    folder, table = "MIMIC-CXR-JPG", "subpop_bench_meta/metadata_no_finding.csv"
    layout = layout(folder, table)
    recipe: ClassVar[dict[str, Any]] = {"train.steps": 20_001}
