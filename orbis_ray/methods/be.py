"""BiasEnsemble (Lee et al. 2023), after the authors' code (kakaoenterprise/BiasEnsemble). It joins LfF or Disent.

First, M networks train briefly on the generalised cross-entropy, and each votes for the training images whose true
class it gives more than `threshold`. S holds the images with enough votes, nearly all of them aligned. Then the host
trains from fresh weights with one change: its biased network's loss is plain cross-entropy over the batch's part in S.

Departures: the voters vote at their last step, on unaugmented images; the code takes each one's best on validation,
which is step 500 or step 0, and augments. A batch with nothing in S gives a loss of 0, not NaN. On a user's
own data, a voter stops once it is sure of half of every class, since on a small training set it would go on to memorise
the conflicting images and vote for them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from orbis_ray.errors import StageError
from orbis_ray.lazy import F, torch
from orbis_ray.methods.parts.difficulty import BiasAmplifying, generalised_cross_entropy, hardness
from orbis_ray.methods.parts.finding import at_constant_rate
from orbis_ray.settings import Count, Positive, Settings
from orbis_ray.training.method import AddOn, Batch, Method, Terms
from orbis_ray.training.spec import TrialSpec

if TYPE_CHECKING:
    from orbis_ray.training.context import Context

_VOTERS = "be.voters"
_PUBLISHED_STEPS = 1000
_PUBLISHED_THRESHOLD = 0.99


class VoterSettings(Settings):
    """The `be.*` settings that the voters' stage depends on."""

    voters: Count = 5
    """M, the networks that vote."""
    q: Positive | None = None
    """The exponent of the voters' loss; by default the host's `q`, which has no other use under be."""


class BeSettings(VoterSettings):
    """The `be.*` settings."""

    steps: Count | Literal["auto"] = _PUBLISHED_STEPS
    """The updates of each voter, whatever `train.steps` is. `auto`, the default for `table` and `folder`, is up to
    1,000, and stops a voter once it is sure of half of every class."""
    threshold: Annotated[float, Field(ge=0, lt=1)] = _PUBLISHED_THRESHOLD
    """A voter votes for an image when it gives the true class more than this."""
    votes: Count | None = None
    """The votes that an image needs; by default a majority."""

    @property
    def votes_needed(self) -> int:
        """`votes`, or else a majority."""
        return self.votes or self.voters // 2 + 1

    @property
    def most_steps(self) -> int:
        """The updates of a voter that does not stop early."""
        return _PUBLISHED_STEPS if self.steps == "auto" else self.steps


class StoppingSettings(Settings):
    """When a voter stops early."""

    keyed_if_set: ClassVar[tuple[str, ...]] = ("stops_at",)

    stops_at: float | None = None
    """A voter stops once it has given half of every class more than this probability."""


class VotersStageSettings(VoterSettings, StoppingSettings):
    """All that the voters' stage depends on, apart from the recipe."""


def elected(confidences: np.ndarray, threshold: float, votes: int) -> np.ndarray:
    """S as boolean [N], from the [M, N] probabilities that the voters give each true class."""
    return (confidences > threshold).sum(0) >= votes


def masked_cross_entropy(logits: torch.Tensor, labels: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """The mean cross-entropy over the rows in `mask`; 0 if there are none."""
    return (F.cross_entropy(logits, labels, reduction="none") * mask).sum() / mask.sum().clamp(min=1)


class OneVoterSettings(StoppingSettings):
    """Which of the voters a trial trains, and its exponent."""

    number: int
    q: Positive


class Voter(Method):
    """One voter, which is a trial of its own so that the voters of a seed can train side by side."""

    name = "voter"
    Settings = OneVoterSettings
    not_state = ("labels",)

    def __init__(self, context: Context, settings: OneVoterSettings) -> None:
        super().__init__(context, settings)
        rows, size = self.training_rows(), context.spec.train.batch_size
        self.sampler = context.sampler(f"be/batches {settings.number}", rows, size)
        self.labels = context.tensor(context.data.labels.label)
        self.is_sure = torch.zeros_like(self.labels, dtype=torch.bool)
        """For each training image, whether the voter passed `stops_at` on it when it last met it."""

    def build_network(self) -> torch.nn.Module:
        return self.context.classifier(f"voter {self.settings.number}")

    def update(self, batch: Batch) -> Terms:
        if self._has_stopped():
            return {}
        if self.settings.number > 0:  # the first voter has the batches of the seed, and each other one its own
            batch = self.context.batch(self.sampler, batch.step, "be/augment")
        logits = self.network(batch.inputs)
        loss = generalised_cross_entropy(logits, batch.labels, self.settings.q).mean()
        self.optimizer.descend(loss, batch.step)
        if self.settings.stops_at:
            is_sure = torch.exp(-hardness(logits, batch.labels)) > self.settings.stops_at
            self.is_sure.index_fill_(0, batch.rows, False)
            self.is_sure.index_fill_(0, batch.rows[is_sure], True)
        return {"biased": loss}

    def _has_stopped(self) -> bool:
        if not self.settings.stops_at:
            return False
        sizes = self.labels.bincount()
        sure = self.labels[self.is_sure].bincount(minlength=len(sizes))
        return bool((2 * sure >= sizes).all())

    def products(self) -> dict[str, np.ndarray]:
        probabilities = self.context.predict(self.network, self.context.data.inputs).softmax(1).cpu().numpy()
        return {"confidences": probabilities[np.arange(len(probabilities)), self.context.data.labels.label]}


class Voters(Method):
    """The first stage, which gathers the voters' probabilities. Unlike votes, those serve every threshold."""

    name = "voters"
    Settings = VotersStageSettings
    trains = False

    @classmethod
    def earlier(cls, settings: VotersStageSettings, spec: TrialSpec) -> dict[str, TrialSpec]:
        assert settings.q  # `Be` has filled in the host's
        voters = (
            OneVoterSettings(number=number, q=settings.q, stops_at=settings.stops_at)
            for number in range(settings.voters)
        )
        return {f"voter {voter.number}": spec.with_method(Voter, voter) for voter in voters}

    @classmethod
    def keys_earlier(cls, spec: TrialSpec) -> bool:
        # Release 0.2.0 trained the voters in this stage, with the same result unless dropout drew from one stream.
        has_own_backbone = type(spec.backbone).__module__.startswith("orbis_ray.models.backbones.")
        return spec.train.head != "linear" or not has_own_backbone

    def build_network(self) -> torch.nn.Module:
        return self.context.earlier_network("voter 0")

    def products(self) -> dict[str, np.ndarray]:
        voters = (self.context.earlier[f"voter {number}"] for number in range(self.settings.voters))
        return {"confidences": np.stack([voter.array("confidences") for voter in voters])}


class Be(AddOn):
    """An add-on that trains the host's biased network only on the examples that the voters elected."""

    name = "be"
    Settings = BeSettings
    order = 10
    cost = 0.0
    not_state = ("members", "mask")

    @classmethod
    def defaults(cls, dataset: str, given: dict[str, Any]) -> dict[str, Any]:
        return {"be.steps": "auto"} if dataset in ("table", "folder") else {}

    @classmethod
    def refusal(cls, settings: BeSettings, spec: TrialSpec) -> str | None:
        if not issubclass(spec.method.kind, BiasAmplifying):
            return (
                f"be changes the loss of a biased network, and {spec.method.kind.name} has none. Accepted: lff, disent"
            )
        if settings.votes_needed > settings.voters:
            return f"be.votes is {settings.votes}, more than be.voters. Accepted: 1 to {settings.voters}"
        return None

    @classmethod
    def earlier(cls, settings: BeSettings, spec: TrialSpec) -> dict[str, TrialSpec]:
        host: Any = spec.method.settings
        # All lower thresholds share one stage of voters.
        stops_at = max(settings.threshold, _PUBLISHED_THRESHOLD) if settings.steps == "auto" else None
        voters = VotersStageSettings(voters=settings.voters, q=settings.q or host.q, stops_at=stops_at)
        return {_VOTERS: at_constant_rate(spec.with_method(Voters, voters), settings.most_steps)}

    def __init__(self, context: Context, settings: BeSettings, host: Method) -> None:
        super().__init__(context, settings, host)
        confidences = context.earlier[_VOTERS].array("confidences")
        self.members = elected(confidences, settings.threshold, settings.votes_needed)
        if not self.members.any():
            reachable = np.sort(confidences, 0)[-settings.votes_needed].max()
            raise StageError(
                f"be's voters elected no image: after {settings.most_steps:,} steps, the most confidence that "
                f"{settings.votes_needed} of them share is {reachable:.3f}, and be.threshold is "
                f"{settings.threshold:g}. Raise be.steps or lower be.threshold."
            )
        # Images that another add-on has appended were not voted on.
        voted = self.members[context.split_rows]
        self.mask = context.tensor(np.pad(voted, (0, len(context.data) - len(voted))))

    def biased_loss(self, logits: torch.Tensor, labels: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        return masked_cross_entropy(logits, labels, self.mask[rows])

    def notes(self) -> dict[str, Any]:
        labels = self.context.true_task.labels["train"].take(np.flatnonzero(self.members))
        found: dict[str, Any] = {"by_class": np.bincount(labels.label, minlength=self.context.task.classes).tolist()}
        if labels.conflicting is not None:
            found["conflicting"] = int(labels.conflicting.sum())
        return {"elected": found}
