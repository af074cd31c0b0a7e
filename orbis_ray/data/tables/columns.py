"""The settings of a table, and what each of its columns is taken to mean."""

import fnmatch
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, field_validator

from orbis_ray.data.images.listing import is_image
from orbis_ray.data.own_data import OwnDataSettings
from orbis_ray.data.tables.cells import MAYBE_NO_VALUE, NO_VALUE, header_key, looks_numeric, plain_value, tidy
from orbis_ray.data.tables.grid import Wanted
from orbis_ray.data.tables.parquet import image_columns, is_parquet
from orbis_ray.data.tables.profiles import MANY_VALUES
from orbis_ray.data.tables.sheet import Sheet
from orbis_ray.data.tables.sheet_files import read_sheet
from orbis_ray.data.tables.split_column import USUAL_NAMES, find_split_column
from orbis_ray.data.text import some_of
from orbis_ray.errors import InputError, suggestion

# The usual names for each role. The first tier that a table has decides, and two columns of that tier are ambiguous.
_PATH = (
    ["path"],
    [
        "filename",
        "file_name",
        "filepath",
        "file_path",
        "img_filename",
        "image_filename",
        "image_path",
        "img_path",
        "image_file",
    ],
    ["file", "image", "img", "image_name", "img_name", "fname"],
    ["image_id", "img_id", "imageid"],
    ["id"],
)
_LABEL = (
    ["label"],
    ["y", "class", "target", "labels", "class_name", "label_name", "gold_label"],
    ["category", "class_id", "label_id"],
)
_BIAS = (["bias"], ["a", "bias_label", "spurious", "spurious_label", "confounder"])
_TEXT = (["text"], ["sentence", "comment_text", "review", "tweet"])
_TEXT_PAIRS = (("premise", "hypothesis"), ("sentence1", "sentence2"), ("question1", "question2"))
_SAMPLED_ROWS = 1000


def _as_names(value: Any) -> list[Any]:
    """YAML reads the name 2019 as a number."""
    names = value if isinstance(value, list | tuple) else [value]
    return [str(name) if type(name) is int else name for name in names]


Names = Annotated[tuple[str, ...], BeforeValidator(_as_names, json_schema_input_type=str | int | list[str | int])]
"""One name, or a list of them."""


class TableSettings(OwnDataSettings):
    """The `data.*` settings of a table. A column that is not named here is looked for under its usual names."""

    paths: ClassVar[tuple[str, ...]] = (*OwnDataSettings.paths, "images", "features")

    columns: Names | None = None
    """The names of the columns of a table that has no header; by default `column_1`, `column_2` and so on."""
    path_column: str | None = None
    """The column of image files."""
    images: str | None = None
    """The folder that the paths start from, or that holds the images somewhere; by default, the table's."""
    text_column: Names | None = None
    """The column of texts, or two for pairs."""
    feature_columns: Names | None = None
    """The columns of numbers and categories that are the input. Patterns such as `x*` leave out the other roles'."""
    without_columns: Names | None = None
    """The columns to leave out of `data.feature_columns`."""
    features: str | None = None
    """A .npy, .npz or .safetensors file whose rows are the input, one for each row of the table."""
    label_column: str | None = None
    """The column of classes."""
    labels: dict[str, str | None] = {}  # noqa: RUF012
    """The class of each label that is to be renamed, or kept as it is written; null leaves its rows out."""
    split_column: str | None = "split"
    """The column that says `train`, `val` or `test`, if the table has one; null ignores it."""
    bias_column: Names | None = ("bias",)
    """The column of bias values, if the table has one, or a list for several biases; null ignores it."""
    unit_column: str | None = None
    """A column such as the patient or the site. Its rows stay in one split, and count as one in intervals.
    null says that the table has none, whatever its columns look like."""
    missing: Names | None = None
    """The values that mean "not known", besides an empty cell; by default `NA`, `?`, `unknown` and `-1`, if rare.
    `column=value` holds for one column."""
    aligned: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    """The bias values aligned with each class; by default, the one most over-represented in its training rows."""

    @field_validator("aligned", mode="before")
    @classmethod
    def _as_lists_of_words(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            raise ValueError("accepted: a mapping from class to bias value, such as {cow: grass, camel: sand}")
        as_lists = {name: one if isinstance(one, list | tuple) else [one] for name, one in value.items()}
        return {str(name): [str(word) for word in words] for name, words in as_lists.items()}

    @field_validator("labels", mode="before")
    @classmethod
    def _as_words(cls, value: Any) -> Any:
        if not isinstance(value, dict) or any(isinstance(name, list | tuple | dict) for name in value.values()):
            raise ValueError('accepted: a mapping from label to class, such as {"yes.": "yes", "-": null}')
        return {tidy(str(label)): None if name is None else tidy(str(name)) for label, name in value.items()}

    @field_validator("text_column")
    @classmethod
    def _one_or_two(cls, value: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if value is not None and len(value) not in (1, 2):
            raise ValueError("accepted: one column, or two for pairs of texts")
        return value


@dataclass(frozen=True)
class Roles:
    """The columns of a table that a data set is made of."""

    kind: str
    """`image`, `text` or `vector`."""
    inputs: tuple[str, ...]
    """The column of images, those of texts, or the features; none if `data.features` holds the input."""
    label: tuple[str, ...]
    """The column of classes, or a column of 0 and 1 for each class."""
    split: str | None
    biases: tuple[str, ...]
    unit: str | None
    offered: tuple[str, ...] = ()
    """The features before `data.without_columns` took any away."""
    matched: frozenset[str] = frozenset()
    """The features that a pattern took in, and that are not named in full."""

    def wanted(self, header: Sequence[str]) -> Wanted:
        """What to look for in each table. `header` names the columns of one that has none."""
        needed = [*(() if self.kind == "vector" else self.inputs), *self.label, *filter(None, [self.split])]
        optional = [*self.inputs, *self.biases, *filter(None, [self.unit])]
        return Wanted(needed, optional, self.inputs if self.kind == "text" else (), header=header)

    def note(self) -> str:
        """The sentence of the plan that says which column has which role."""
        roles = {
            "features" if self.kind == "vector" else self.kind: self.inputs,
            "class": self.label,
            "split": [self.split] if self.split else [],
            "bias": self.biases,
            "unit": [self.unit] if self.unit else [],
        }
        shown = {role: some_of([f"'{name}'" for name in names], 6) for role, names in roles.items() if names}
        return f"Columns: {'; '.join(f'{role} {names}' for role, names in shown.items())}."


def sample_of(sources: dict[str, str], settings: TableSettings) -> Sheet:
    """The first rows of each split's table, with every column that any of them has. The first table names it."""
    named = [settings.path_column, settings.label_column, settings.split_column, settings.unit_column]
    named += [*(settings.text_column or ()), *(settings.bias_column or ()), *(settings.feature_columns or ())]
    usual = [
        name for tiers in (_PATH, _LABEL, [USUAL_NAMES], _BIAS, _TEXT, _TEXT_PAIRS) for tier in tiers for name in tier
    ]
    plain = [settings.path_column or "path", settings.label_column or "label", settings.split_column or "split"]
    wanted = Wanted(plain, [*filter(None, named), *usual], sample=_SAMPLED_ROWS, header=settings.columns or ())
    firsts = [next(shards) for _, shards in itertools.groupby(sources, sources.get)]
    return Sheet.joined([read_sheet(source, wanted) for source in firsts], firsts[0])


def roles_in(sample: Sheet, settings: TableSettings, is_split_by_file: bool = False) -> Roles:
    """What each column means: as the settings say, or else by its name. The kind of input is '' if none is found."""
    given = [settings.path_column, settings.label_column, settings.unit_column]
    given += [*(settings.text_column or ()), *(settings.feature_columns or ())]
    given += [name for name in (settings.split_column, *(settings.bias_column or ())) if name not in ("split", "bias")]
    taken = {header_key(name) for name in given if name} - {"bias", "label"}

    def usual(tiers: Sequence[Sequence[str]], setting: str) -> tuple[str, ...]:
        for tier in tiers:
            found = [name for name in sample.header if header_key(name) in set(tier) - taken]
            if len(set(map(header_key, found))) > 1:
                raise InputError(f"{sample.source}: '{found[0]}' or '{found[1]}' could be data.{setting}. Set it.")
            if found:
                return (found[0],)
        return ()

    def named(names: Sequence[str | None] | None) -> tuple[str, ...]:
        return tuple(sample.header[sample.position(name)] for name in names or () if name)

    label = named([settings.label_column]) or usual(_LABEL, "label_column")
    if settings.split_column == "split":
        split = named([find_split_column(sample, taken | set(map(header_key, label)), is_split_by_file)])
    else:
        split = named([settings.split_column])
    biases = named(settings.bias_column) if settings.bias_column != ("bias",) else _bias(sample, label, settings, usual)
    unit = named([settings.unit_column])
    if len(set(label + biases)) < len(label + biases):
        raise InputError(f"data.bias_column: {sample.source} cannot have one column as two of its class and its biases")
    others = (*label, *split, *biases, *unit)
    kind, inputs = _named_inputs(sample, settings, others, label) or _usual_inputs(sample, usual)
    label = label or _one_hot(sample, (*others, *inputs))
    if not label:
        raise sample.lacks("column 'label'", "Name the column of classes with data.label_column.")
    roles = Roles(kind, inputs, label, next(iter(split), None), biases, next(iter(unit), None), inputs)
    return _with_features_left_out(roles, settings)


def _with_features_left_out(roles: Roles, settings: TableSettings) -> Roles:
    keys = list(map(header_key, roles.inputs if settings.feature_columns else ()))
    for name in settings.without_columns or ():
        if header_key(name) not in keys:
            raise InputError(
                f"data.without_columns: '{name}' is not among data.feature_columns. {suggestion(name, keys)}"
            )
    left_out = set(map(header_key, settings.without_columns or ()))
    inputs = tuple(name for name in roles.inputs if header_key(name) not in left_out)
    if left_out and not inputs:
        raise InputError("data.without_columns leaves no feature")
    in_full = set(map(header_key, settings.feature_columns or ()))
    return replace(roles, inputs=inputs, matched=frozenset(name for name in inputs if header_key(name) not in in_full))


def _bias(sample: Sheet, label: Sequence[str], settings: TableSettings, usual: Any) -> tuple[str, ...]:
    """`bias`, or a column of few values under another usual name. Among features, `a` is one only beside `y`."""
    is_beside_y = list(map(header_key, label)) == ["y"]
    others = [name for name in _BIAS[1] if name != "a" or is_beside_y or not settings.feature_columns]

    most = max(10, min(len(sample), _SAMPLED_ROWS) / 4)

    def has_few_values(name: str) -> bool:
        return name in sample and sample.holds_text(name) and len(sample.text(name)[:_SAMPLED_ROWS].unique()) <= most

    tiers = [others, ["place"]] if is_beside_y else [others]  # as group_DRO writes its tables
    return usual([_BIAS[0], *(list(filter(has_few_values, tier)) for tier in tiers)], "bias_column")


def _named_inputs(
    sample: Sheet, settings: TableSettings, others: Sequence[str], label: Sequence[str]
) -> tuple[str, tuple[str, ...]] | None:
    given = [name for name in ("path_column", "text_column", "feature_columns", "features") if getattr(settings, name)]
    if len(given) > 1:
        raise InputError(f"data.{given[0]} and data.{given[1]} each name the input. Give one of them.")
    if settings.features:
        return "vector", ()
    if settings.feature_columns:
        free = [name for name in sample.names if name not in others]
        columns: list[str] = []
        for pattern in settings.feature_columns:
            matches = [name for name in free if fnmatch.fnmatchcase(name.lower(), pattern.lower())]
            columns += matches if matches and pattern not in sample else [sample.header[sample.position(pattern)]]
        if leaked := [name for name in columns if name in label]:
            raise InputError(f"data.feature_columns: '{leaked[0]}' is the class, so it cannot be an input")
        return "vector", tuple(dict.fromkeys(columns))
    if names := settings.text_column or ([settings.path_column] if settings.path_column else []):
        return "text" if settings.text_column else "image", tuple(sample.header[sample.position(n)] for n in names)
    return None


def _is_feature(sheet: Sheet, name: str) -> bool:
    """Whether a column such as `review` or `question1` holds ratings or a few short answers, and so no texts."""
    if not sheet.holds_text(name):
        return True
    cells = sheet.text(name)[:_SAMPLED_ROWS]
    values = [value for value in cells.unique().to_pylist() if value.lower() not in NO_VALUE | MAYBE_NO_VALUE]
    are_few = len(values) <= min(MANY_VALUES, len(cells) / 10)
    return all(map(looks_numeric, values)) or (are_few and all(len(value.split()) < 5 for value in values))


def _text_names(sheet: Sheet) -> list[list[str]]:
    """The tiers of usual names for texts, without those of this table's features."""
    return [_TEXT[0], [name for name in _TEXT[1] if name in sheet and not _is_feature(sheet, name)]]


def _usual_pair(sheet: Sheet) -> tuple[str, ...]:
    pairs = [pair for pair in _TEXT_PAIRS if all(name in sheet for name in pair)]
    pairs = [pair for pair in pairs if not all(_is_feature(sheet, name) for name in pair)]
    return tuple(sheet.header[sheet.position(name)] for name in pairs[0]) if pairs and "text" not in sheet else ()


def usual_texts(sheet: Sheet) -> tuple[str, ...]:
    """The column, or the pair, that has a usual name for texts."""
    return _usual_pair(sheet) or tuple(name for tier in _text_names(sheet) for name in tier if name in sheet)[:1]


def _usual_inputs(sample: Sheet, usual: Any) -> tuple[str, tuple[str, ...]]:
    """Images, unless there is a column of texts, and neither `path` nor a column of image files."""
    if is_parquet(sample.source) and (inside := image_columns(sample.source)):
        return "image", usual([["image"], list(map(header_key, inside))], "path_column")
    text = _usual_pair(sample) or usual(_text_names(sample), "text_column")
    files = [
        header_key(name)
        for name, cells in zip(sample.header, sample.columns, strict=True)
        if cells is not None and is_image(str(cells[0].as_py()))
    ]
    # Of several usual names, that of a column of image files wins; such a column under any name beats mere ids.
    tiers = [_PATH[0], *([name for name in tier if name in files] for tier in _PATH[1:])]
    path = usual(tiers if text else [*tiers, *_PATH[1:3], files, *_PATH[3:]], "path_column")
    if path and (not text or header_key(path[0]) in (*files, "path")):
        return "image", path
    return ("text", text) if text else ("", ())


def _one_hot(sample: Sheet, others: Sequence[str]) -> tuple[str, ...]:
    """The remaining columns, if each holds only 0 and 1, as in Roboflow's `_classes.csv`."""
    rest = tuple(name for name in sample.names if name not in others)
    is_flag = (
        sample.holds_text(name) and set(map(plain_value, sample.text(name).unique().to_pylist())) <= {"", "0", "1"}
        for name in rest
    )
    return rest if len(rest) > 1 and all(is_flag) else ()
