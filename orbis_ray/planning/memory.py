"""The most memory that any of a sweep's cells needs, known before its trials' keys are."""

from collections.abc import Iterator

from orbis_ray.embedding.features import on_features
from orbis_ray.models.shape import InputShape
from orbis_ray.planning.planner import Planner
from orbis_ray.spec.setup import uses_stored_features
from orbis_ray.training.estimator import Estimator
from orbis_ray.training.memory import Memory
from orbis_ray.training.stage import estimated_memory


def largest_memory(planner: Planner) -> tuple[str, Memory] | None:
    """The trial or encoder that needs most, by name, among the cells that have something left to train."""
    return max(_estimates(planner), key=lambda named: named[1].least, default=None)


def _estimates(planner: Planner) -> Iterator[tuple[str, Memory]]:
    for rows in planner.cells:
        if rows.trials and all(trial.stage and planner.builder.is_stored(trial.stage) for trial in rows.trials):
            continue
        setup = rows.cell.setup
        if issubclass(setup.spec.method.kind, Estimator):  # nothing is known of what it runs
            continue
        spec = on_features(setup.spec) if uses_stored_features(setup) else setup.spec
        data = planner.datasets[setup.data].trial_data(setup.spec.backbone)
        for each in (spec, *spec.earlier().values(), *filter(None, [spec.finder_trial()])):
            yield rows.cell.label, estimated_memory(each.looped, data)
        if (encoder := setup.encoder) and encoder.simclr:
            views = 2 * encoder.simclr.batch_size / encoder.simclr.workers
            shape = InputShape.of(encoder.settings.side)
            yield "SimCLR", Memory.of(encoder.backbone, shape, encoder.hardware.precision, views)
