"""Planning `train.freeze: backbone`: each input is embedded once, and trials train heads on the vectors."""

from functools import cache

from orbis_ray.data.inputs import Inputs
from orbis_ray.embedding.encoder import Encoder
from orbis_ray.embedding.features import FeatureSource, FeaturesStage, feature_stages
from orbis_ray.embedding.scan import EmbeddingTable
from orbis_ray.graph.builder import Builder
from orbis_ray.graph.promises import Promise, all_of
from orbis_ray.graph.resources import ResourceSettings
from orbis_ray.models.weights import WeightsStage
from orbis_ray.planning.labelled import LabelledData
from orbis_ray.planning.scans import Scans, Tables
from orbis_ray.spec.setup import Setup
from orbis_ray.training.inputs import TrialData


class Features:
    """Plans the stages that turn labelled and open inputs into a frozen backbone's vectors."""

    def __init__(self, builder: Builder, tables: Tables) -> None:
        self._builder = builder
        self._table_of = cache(lambda *encoder: tables[EmbeddingTable(Encoder(*encoder))])

    def table(self, setup: Setup, data: LabelledData, weights: WeightsStage) -> Scans:
        """The table of the cell's backbone. It is the open set's too, if that has the same encoder."""
        geometry = data.geometry if data.kind == "image" else None
        return self._table_of(weights, setup.spec.hardware, geometry, setup.spec.train.normalize)

    def trial_data(self, data: LabelledData, table: Scans, resources: ResourceSettings) -> Promise[TrialData]:
        """The data set as vectors."""

        async def trial_data() -> TrialData:
            splits = data.manifest.splits
            started = [self.source(split.inputs, table, resources, name == "test") for name, split in splits.items()]
            return TrialData(
                data.manifest, data.geometry, sources=dict(zip(splits, await all_of(started), strict=True))
            )

        return self._builder.tasks.once((TrialData, data, table), trial_data)

    def source(
        self, inputs: Inputs, table: Scans, resources: ResourceSettings, for_export: bool = False
    ) -> Promise[FeatureSource]:
        """Some inputs as vectors."""

        def build(stage: FeaturesStage) -> Promise[None]:
            async def prepare() -> None:
                stage.segments = await table.cover(stage.embedded, resources)

            return self._builder.build(stage, resources, prepare)

        async def source() -> FeatureSource:
            stages = feature_stages(table.table, inputs)
            await all_of(map(build, stages))
            made = FeatureSource(stages, self._builder.store[stages[0].ref].meta["width"])
            if for_export:
                made.record_backbone(stages[0])
            return made

        return self._builder.tasks.once((FeatureSource, inputs.digest, table, for_export), source)
