"""YAML as people mean it: `1e-3` is a number, `010` is ten, `no` is a word, and a repeated key is an error."""

import itertools
import re
from typing import Any, ClassVar

import yaml

from orbis_ray.data.images.decode import is_web_page
from orbis_ray.data.text import why_not_a_file
from orbis_ray.errors import InputError
from orbis_ray.spec import limits
from orbis_ray.store import files

_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]+(_[0-9]+)*",
    "float": r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}
_MAY_BE_ONE_NUMBER = re.compile(r"[0-9],[0-9]")
_IS_ONE_NUMBER = re.compile(r"^[0-9]+,(0[0-9]+|[0-9]+ ?%)$")
"""Even in a list that has no spaces at all."""
_SLIPS = {
    rb"^ *\t": "Indent with spaces, not tabs.",
    rb"^```": "Remove the ``` lines.",
    rb"\xc2\xa0": "It holds non-breaking spaces, as text copied from a web page may. Replace them with plain ones.",
    rb"^ *[\w.]+:[^\s]": "Put a space after each key's colon.",
    rb"": "Check the indentation of this line and the one before, and quote text that has a colon.",
}


class LinedMapping(dict[str, Any]):
    """A mapping that was read from YAML, and knows its line numbers."""

    lines: dict[str, int]
    """The line on which each key was written."""


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def lined_mapping(self, node: yaml.MappingNode) -> LinedMapping:
        written: set[str] = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a key must be a name", problem_mark=key.start_mark)
            if key.value in written:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
            written.add(key.value)
        # A copy, since merging `<<` into the node itself would look like repeated keys to its next reader.
        merged = yaml.MappingNode(node.tag, list(node.value))
        self.flatten_mapping(merged)
        mapping = LinedMapping((key.value, self.construct_object(value, deep=True)) for key, value in merged.value)
        mapping.lines = {key.value: key.start_mark.line + 1 for key, _ in merged.value}
        return mapping


for _name, _pattern in _SCALARS.items():
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(f"(?:{_pattern})$"), None)
_Loader.add_constructor(_TAG + "map", _Loader.lined_mapping)
_Loader.add_constructor(_TAG + "int", lambda loader, node: int(node.value))


def read_yaml(location: str, label: str) -> Any:
    """The content of a YAML file. `label` names the file in messages."""
    try:
        stat = files.stat(location)
        if stat is None:
            raise InputError(why_not_a_file(location, label))
        _check_size(stat.size, label)
        content = files.read(location)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {label}: {error}") from None
    if is_web_page(content):
        raise InputError(f"{label} is a page of HTML, not YAML. Download the raw file.")
    return parse_yaml(content, label)


def parse_yaml(content: bytes, label: str) -> Any:
    _check_size(len(content), label)
    if found := re.search(rb"^ *\xc2\xa0", content, re.MULTILINE):  # YAML would silently take them for part of a key
        number = content.count(b"\n", 0, found.start()) + 1
        raise InputError(
            f"{label}, line {number}: it is indented with non-breaking spaces. Replace them with plain ones."
        )
    try:
        _check_limits(content)
        return yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = next((f" {advice}" for slip, advice in _SLIPS.items() if re.search(slip, content, re.MULTILINE)), "")
        hint = hint if isinstance(error, yaml.scanner.ScannerError | yaml.parser.ParserError) else ""
        raise InputError(f"{label}{line}: {' '.join(filter(None, (error.context, error.problem)))}.{hint}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{label} is not UTF-8 text (at byte {error.position}). Save it as UTF-8.") from None
    except (
        ValueError,
        TypeError,
        KeyError,
        IndexError,
        AttributeError,
    ) as error:  # from explicit tags, as in `!!int x`
        raise InputError(f"{label} holds a value that cannot be read: {str(error)[:200]}") from None


def parse_value(text: str, label: str) -> Any:
    """A value from the command line. Only brackets and quotes are YAML there, so `a: b #c` is a path like another."""
    text = text.strip()
    is_yaml = text.startswith(("[", "{", "'", '"')) or any(re.fullmatch(p, text) for p in _SCALARS.values())
    return parse_yaml(text.encode(errors="replace"), label) if is_yaml else text


def _check_size(size: int, label: str) -> None:
    if size > limits.FILE_BYTES:
        raise InputError(f"{label} is larger than the limit of {limits.FILE_BYTES:,} bytes")


def _check_commas(items: list[Any]) -> None:
    """YAML splits `[1,000, 2,500]` into four numbers, and `[0,5%, 1%]` into three."""
    pairs = list(itertools.pairwise(items))
    is_bare = [right.start_mark.index - left.end_mark.index == 1 for left, right in pairs]
    for (left, right), bare in zip(pairs, is_bare, strict=True):
        text = f"{left.value},{right.value}"
        pattern = _MAY_BE_ONE_NUMBER if not all(is_bare) else _IS_ONE_NUMBER
        if bare and not (left.style or right.style) and pattern.search(text):
            rest = (("," if tight else ", ") + item.value for item, tight in zip(items[1:], is_bare, strict=True))
            raise yaml.MarkedYAMLError(
                problem=f"[{(items[0].value + ''.join(rest))[:200]}]: {text} may be one number or two. Write numbers "
                "with a decimal point and no thousands separator, and put a space after each comma between them",
                problem_mark=left.start_mark,
            )


def _check_limits(content: bytes) -> None:
    """Refuse an oversized file from its events, before it is built: nested aliases load cheaply and explode when
    walked.
    """
    anchors: dict[str, tuple[int, int]] = {}  # the values and the depth that each stands for
    opened: list[list[Any]] = [[None, 0, 0]]  # the anchor, the count when it opened, and the depth inside it
    count = 0
    scalars: list[yaml.ScalarEvent] | None = None  # those of the innermost [list], while it has nothing else
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.SequenceEndEvent) and scalars:
            _check_commas(scalars)
        if isinstance(event, yaml.ScalarEvent) and scalars is not None:
            scalars.append(event)
        else:
            scalars = [] if isinstance(event, yaml.SequenceStartEvent) and event.flow_style else None
        problem, depth = None, 0
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append([event.anchor, count, 0])
            count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start, inside = opened.pop()
            anchors[anchor] = (count - start, depth := inside + 1)
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor or ""] = (1, 0)
            count += 1
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                problem = f"*{event.anchor} does not follow a finished &{event.anchor}"
            values, depth = anchors.get(event.anchor or "", (0, 0))
            count += values
        opened[-1][2] = max(opened[-1][2], depth)
        if len(opened) - 1 + depth > limits.NESTING:
            problem = f"the nesting is deeper than the limit of {limits.NESTING} levels"
        if count > limits.VALUES:
            problem = f"with its aliases written out, the file passes the limit of {limits.VALUES:,} values"
        if problem:
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)  # type: ignore[arg-type]
