"""The stored form of one invocation of a sweep. With the records that it names, it is all that a view needs."""

import os
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ValidationError

from orbis_ray.errors import InputError
from orbis_ray.store import files
from orbis_ray.store.cues import CueTest
from orbis_ray.store.entries import Ref, Store
from orbis_ray.store.records import SCORED_KIND, TRIAL_KIND

Text = Annotated[str, AfterValidator(lambda text: text.encode(errors="backslashreplace").decode())]
"""May quote a file name that is not UTF-8, which JSON cannot hold as it is."""
Design = Literal["factorial", "leave_one_out", "cumulative"]
FULL, NONE = "full", "none"
"""The variants of an ablation's rows that have all its components, and none of them."""


class DataSummary(BaseModel):
    """What the reports need to know about one labelled data set."""

    dataset: str
    rho: float | None
    classes: list[Text]
    positive: int = 1
    """Of two classes, the position of the one that `opportunity_gap` is about."""
    bias_values: list[Text]
    counts: dict[str, int]
    """The number of inputs in each split."""
    conflicting: dict[str, int]
    """Conflicting images per split, where that is known."""
    headline: str
    """The metric that tables show, without its split."""
    also_shown: list[str] = []
    """Further metrics that tables show beside the headline."""
    lower_is_better: list[str] = []
    missing_metrics: list[str]
    """The columns that this data cannot give."""
    notes: list[Text]
    unknown_bias: dict[str, int] = {}
    """By split: the rows whose bias value is not known."""
    biases: dict[str, list[Text]] = {}
    """With several biases, the values of each."""
    identities: list[Text] = []
    """The names of groups that may overlap."""
    encoding: dict[str, Any] = {}
    """How the columns of a table became vectors."""
    test_task: str = ""
    """A digest of the test labels in their order."""
    test_digests: list[str] = []
    """Digests of the labelled test examples, in any order. Figures are compared only if their data sets share one."""
    group_digests: list[str] = []
    """The same of the test examples with their bias values, if they have any. A metric of groups needs one shared."""
    side_digests: list[str] = []
    """The same with whether each is aligned, if that is known too."""
    group_metrics: list[str] = []
    """The test metrics that depend on the bias values."""
    digests: dict[str, str] = {}
    """By split: a digest of its inputs and of all its labels. Seeds are pooled only where these agree."""
    auto_select: str = "last"
    """The checkpoint rule that `select: auto` stands for, if the data sets of its rivals allow it too."""
    copies: dict[str, int] = {}
    """By split: the inputs left out as copies of held-out ones. `counts` is what remains."""
    unreadable: dict[str, int] = {}
    """By split: the images left out by `data.unreadable: skip`."""
    screen: str | None = None
    """Key of the `screens` entry whose meta lists those inputs: `leaked` has pairs of a copy and its original, and
    `skipped` has pairs of a path and a reason. None if nothing was left out."""
    cues: CueTest | None = None
    """What the test for shortcuts found, once it has ended."""
    new_split: str = ""
    """The further test split that `evaluate` has added, if this is its plan."""

    @property
    def shown_split(self) -> str:
        """The test split that a report is about: the new one, unless another has been asked for as the headline."""
        return self.new_split if self.new_split and self.headline.startswith(f"{self.new_split}_") else "test"

    def rewards_shortcut(self, split: str) -> bool:
        """Whether a shortcut that was found pays in `val`, or in the headline on `test`, as it does in training."""
        further = tuple(f"{name}_" for name in self.counts if name not in ("train", "val", "test"))
        if split == "test" and self.headline.startswith(further):
            return False
        return self.cues is not None and self.cues.rewards_shortcut(split)


class PoolSummary(BaseModel):
    """The open images that a trial drew on."""

    selected: int
    skipped: int
    """The number of unreadable files."""
    leaked: int
    """Duplicates of validation or test images."""
    screen: str
    """Key of the `screens` entry whose meta lists those files under `skipped` and `leaked`."""
    scores: str | None = None
    """Key of the `scores` entry. Its meta has `edges` and `counts`, a histogram of the usable open images' scores,
    `kept`, pairs of τ and the count that it keeps, and `best`, the highest score."""
    threshold: float | None = None
    """τ, or the lowest score that `top_k` kept."""
    per_class: list[int] = []
    """Selected images by nearest class."""
    gallery: str | None = None
    """Key of the `galleries` entry. Its files `open` and `train` are uint8 [n, 3, side, side] thumbnails, and its meta
    has `open_labels` (nearest class), `open_scores` and `train_labels`."""


class PlannedCell(BaseModel):
    """One combination of settings, which has a row for each seed."""

    variant: str
    """The variant's name, which is empty in a sweep without variants."""
    method: str
    dataset: str
    rho: float | None
    swept: dict[str, Any]
    """This cell's value of each of the plan's `axes` and `variant_settings` that it sets or uses."""
    axes: list[str] = []
    """The settings that it has from a grid, which may include `method` and `rho`."""
    variant_size: int = 0
    """How many settings its variant gives."""
    switched_off: list[str] = []
    """The add-ons in its name that its settings switch off, as a weight of 0 does."""
    searched: list[str] = []
    """The settings that a search or a tuned grid decides before its rows train. Their values are in its rows."""
    settings: dict[str, Any]
    """Every setting that the cell uses, under its dotted name."""
    data: int
    """Position in the plan's `data`."""
    select: str
    baseline: int | None = None
    """Position of the cell that this one is paired with; None for a baseline, or if there is none."""
    bias_labels: list[str] = []
    """The splits whose bias labels this cell uses: `train`, `val`."""
    method_bias_labels: list[str] | None = None
    """The splits among `bias_labels` that the cell would use under any checkpoint rule."""
    finder: str | None = None
    """The name of the finder that infers its bias labels."""
    finder_train: dict[str, Any] | None = None
    """The `train.*` settings of that finder, which come from the sweep's `base` and so are not all in `settings`."""
    objective: str | None = None
    """The `val_<metric>` that ranks this cell among its tuned alternatives; None where validation cannot rank it."""
    fits_on_validation: bool = False
    """Whether its method trains on the validation split, whose scores then rank nothing."""
    rules: dict[str, str] = {}
    """Further inference rules, each with what it needs from the test set (empty if nothing)."""


class PlannedRow(BaseModel):
    """One cell with one seed, and the key of the trial behind it."""

    cell: int
    seed: int
    key: str | None = None
    """The trial's key. It is None while it waits for an earlier stage, or if that stage failed."""
    attempt: str | None = None
    """Which training of that key the row shows, once there is one. `--rerun` gives the same key another."""
    scoring: str | None = None
    """Key of the `scored` entry that has its figures, if its trial was trained beside other test data or metrics."""
    has_thresholds: bool = False
    """Whether its `scoring` applies thresholds, so that its figures are never those of the trial by itself."""
    scored_on: str | None = None
    """A digest of the test data that its figures must rest on. Until an entry has that, the row is not done."""
    swapped: str | None = None
    """Key of the `scored` entry that has its predictions for the inputs with swapped cues."""
    error: Text | None = None
    pool: PoolSummary | None = None
    finder: str | None = None
    """Key of the `trials` entry that holds this row's inferred bias labels."""
    reused: bool = False
    """Whether the record was stored before this invocation."""
    searched: dict[str, Any] = {}
    """The winning values of the cell's search."""

    @property
    def predictions(self) -> Ref | None:
        """The entry that the row's predictions and figures are read from."""
        if self.scoring:
            return Ref(SCORED_KIND, self.scoring)
        return Ref(TRIAL_KIND, self.key) if self.key and not self.has_thresholds else None

    @property
    def shown_key(self) -> str | None:
        """The key that tables give the row. With thresholds it is not its trial's, which other rows share."""
        return self.scoring if self.has_thresholds else self.key


class SearchPoint(BaseModel, validate_assignment=True):
    """One set of values that a search tried."""

    number: int
    values: dict[str, Any]
    score: float | None
    """The validation objective at the last step reached; None for a failed trial."""
    steps: int
    tradeoff: list[float] = []
    """Its validation score on each metric of the sweep's `tradeoff`, if it ran to its end."""
    stopped_early: bool = False
    """Whether halving stopped it before the end of the run."""
    dropped_out: bool = False
    """Whether a race gave it no further seeds, as it could no longer win."""
    is_widened: bool = False
    """Whether `search.widen` added it."""
    seeds: int | None = None
    """How many of the search's seeds it was trained with; None for all."""
    trials: list[str] = []
    """The key of each seed's trial, without those that failed."""
    paused: list[str] = []
    """If halving stopped them, the keys of their `paused` entries. None is stored where the whole trial was."""
    error: Text | None = None


class SearchSummary(BaseModel):
    """The search or tuned grid of one cell: the points that it tried, and the one that won."""

    cell: int
    objective: str
    seeds: list[int] = []
    """What the points were trained with. No row of the sweep has these."""
    points: list[SearchPoint] = []
    winner: int | None = None
    """The number of the winning point."""
    importances: dict[str, float] = {}
    ranges: dict[str, dict[str, list[Any]]] = {}
    """Each setting's `{kind: values}`, after any widening."""
    searches: list["SearchSummary"] = []
    """For a tuned grid, the searches of its cells."""


class PlannedAblation(BaseModel):
    """Which of a plan's cells make up its ablation."""

    components: list[str]
    design: Design
    retune: bool
    combinations: list[list[str]]
    """The components that each row has."""
    tables: list[list[int]]
    """For each condition of the grid, the position of each combination's cell."""
    sweep: str = ""
    """The name of its sweep, in a report that joins several ablations."""

    @property
    def full_cells(self) -> list[int]:
        """For each condition, the position of the full method's cell."""
        place = self.combinations.index(self.components)
        return [table[place] for table in self.tables]


class Plan(BaseModel):
    """One invocation of a sweep: its cells and rows, with the keys of their results."""

    name: str
    invocation: str
    """The invocation's ID, which is unique and sorts by starting time."""
    source: Text
    """The sweep file as it was typed."""
    file: Text = ""
    """The sweep file's location; empty for a sweep without one. From release 0.1.0, only the end of its path."""
    file_from_out: Text = ""
    """The sweep file's path from the output folder, if both are local."""
    overrides: list[Text]
    axes: list[str]
    """The dotted names that grids sweep, in the file's order, apart from method, dataset and rho."""
    variant_settings: list[str]
    """The other dotted names that variants set."""
    tuned: list[str] = []
    """The `axes` that are hyperparameters, of which a summary shows only the best on validation."""
    metric: str | None = None
    """The headline of the tables, without its split; None for each data set's own."""
    objective: str | None = None
    """`search.objective`, if the sweep gives one."""
    subject_to: list[tuple[str, bool, float]] = []
    """Bounds on validation: each a metric, whether the limit is its most or its least, and the limit."""
    tradeoff: list[str] = []
    """The two metrics of the frontier, if one is asked for."""
    baseline: str | None
    margin: float = 0.01
    """A difference whose interval lies within this of 0 is `same`."""
    seed_cap: int | None = None
    """The most seeds that `seeds: auto` gives a row; None if the number of seeds is fixed."""
    ablation: PlannedAblation | None = None
    joined_ablations: list[PlannedAblation] = []
    """In a report of several sweeps, the ablations that follow the first."""
    data: list[DataSummary]
    cells: list[PlannedCell]
    rows: list[PlannedRow]
    searches: list[SearchSummary] = []
    entries: list[str] = []
    """Every store entry that the plan used, as `<kind>/<key>`."""
    previews: dict[str, str] = {}
    """The keys of the entries that hold the names and thumbnails of inputs, for the report."""
    plugins: list[str] = []
    """The absolute path or the module name of each."""
    pieces: list[str] = []
    """The other invocations whose seeds a report has added to this one's."""
    finished: bool = False
    wall_seconds: float = 0.0

    @property
    def ablations(self) -> list[PlannedAblation]:
        """All its ablations. Only a report that joins sweeps has more than one."""
        return [self.ablation, *self.joined_ablations] if self.ablation else []

    def is_from(self, location: str) -> bool:
        """Whether the plan was made from the sweep file at `location`, which is empty for a sweep without a file."""
        return self.file == location or (bool(self.file) and location.endswith(f"/{self.file}"))

    def row_names(self) -> list[str]:
        """For each row, a text that is equal for the same row of another invocation."""
        cells = [repr((cell.variant, cell.method, cell.dataset, cell.rho, cell.swept)) for cell in self.cells]
        return [f"{cells[row.cell]}{row.seed}" for row in self.rows]


def save_plan(store: Store, plan: Plan) -> None:
    files.write(f"{store.root}/plans/{plan.name}/{plan.invocation}.json", plan.model_dump_json().encode())


def sweep_names(store: Store) -> list[str]:
    return [name for name in files.children(f"{store.root}/plans") if files.is_folder(f"{store.root}/plans/{name}")]


def invocations(store: Store, name: str) -> list[str]:
    """The IDs of a sweep's stored invocations, oldest first."""
    found = files.children(f"{store.root}/plans/{name}")  # a file manager may have left files of its own
    return [file.removesuffix(".json") for file in found if file.endswith(".json") and not file.startswith(".")]


def load_plan(store: Store, name: str, invocation: str) -> Plan:
    """A stored plan of any release, in today's form."""
    location = f"{store.root}/plans/{name}/{invocation}.json"
    try:
        return _upgraded(Plan.model_validate_json(files.read(location)))
    except (FileNotFoundError, ValidationError):
        raise InputError(f"the stored plan {location} is missing or damaged") from None


def _upgraded(plan: Plan) -> Plan:
    """Fill in the fields that an earlier release did not store, where their defaults would be wrong.

    What takes other entries to find is filled in by `results/upgrade.py`.
    """
    if "file" not in plan.model_fields_set and plan.source != "the sweep":
        # There is only what was typed, from a working directory that is not known.
        plan.file = os.path.normpath(plan.source).rpartition("../")[2]
    for cell in plan.cells:
        if "fits_on_validation" not in cell.model_fields_set:
            cell.fits_on_validation = cell.method.partition("+")[0] == "dfr"
    return plan
