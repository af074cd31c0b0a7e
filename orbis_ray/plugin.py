"""All that a plug-in needs, in one place: `from orbis_ray.plugin import Method, Settings`.

Importing it does not import torch. `torch`, `nn` and `F` here do so on first use, which keeps dry runs and reruns
quick. docs/own-method.md shows each kind of plug-in.
"""

from orbis_ray.data.dataset import Dataset, DataSettings
from orbis_ray.data.manifest import UNKNOWN, Labels, Manifest, Split
from orbis_ray.data.packed.texts import Texts
from orbis_ray.data.packed.vectors import Vectors
from orbis_ray.errors import InputError, StageError
from orbis_ray.evaluation.metric import Answers, Metric
from orbis_ray.lazy import F, nn, torch
from orbis_ray.methods.parts.groups import groups_of
from orbis_ray.methods.vanilla import Vanilla
from orbis_ray.models.backbone import Backbone
from orbis_ray.settings import Count, NonNegative, Positive, PositiveShare, Settings, Share
from orbis_ray.training.batch import Batch, Terms, total
from orbis_ray.training.context import Context, TrainingSet
from orbis_ray.training.estimator import Estimator, Examples
from orbis_ray.training.finder import Finder
from orbis_ray.training.findings import Findings
from orbis_ray.training.method import AddOn, Method
from orbis_ray.training.spec import TrialSpec
from orbis_ray.training.task import Task

__all__ = [
    "UNKNOWN",
    "AddOn",
    "Answers",
    "Backbone",
    "Batch",
    "Context",
    "Count",
    "DataSettings",
    "Dataset",
    "Estimator",
    "Examples",
    "F",
    "Finder",
    "Findings",
    "InputError",
    "Labels",
    "Manifest",
    "Method",
    "Metric",
    "NonNegative",
    "Positive",
    "PositiveShare",
    "Settings",
    "Share",
    "Split",
    "StageError",
    "Task",
    "Terms",
    "Texts",
    "TrainingSet",
    "TrialSpec",
    "Vanilla",
    "Vectors",
    "groups_of",
    "nn",
    "torch",
    "total",
]
