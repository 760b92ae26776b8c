"""Settings files, read as they were typed.

YAML gives the structure alone. Each value stays text, with its line, until the setting's type says what it means.
So `12:00:00` is no number of seconds, `010` is not octal, and `no` is False only where a flag may stand.
"""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, NoReturn, get_args

import charset_normalizer
import yaml
from yaml.composer import Composer
from yaml.cyaml import CParser  # type: ignore[attr-defined]
from yaml.resolver import BaseResolver

from llmrl_nb.checks import as_flag, check_name

MOST_BYTES = 256 * 1024
MOST_VALUES = 50_000  # with every alias written out
MOST_LEVELS = 20
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what editors save. The first that fits is taken

NOTHING = ("", "~", "null", "Null", "NULL", "None")
FLAG = re.compile(r"true|false|yes|no|on|off", re.IGNORECASE)
WHOLE_NUMBER = re.compile(r"[-+]?\d+(_\d+)*")
NUMBER = re.compile(r"[-+]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d+)?")
LEFT_AS_TEXT_BY_PAPERMILL = re.compile(r"None|[-+]?[\d.]+[eE][-+]?\d+")
BLANK_LINE = re.compile(r"^[ \t]+(?=\r?$)", re.MULTILINE)  # YAML would refuse a tab there, which nobody can see
STANDARD_TAG = "tag:yaml.org,2002:"
HARMLESS_TAGS = ("", "str", "int", "float", "bool", "null", "seq", "map")
MERGE = "<<"


class SettingError(ValueError):
    """A mistake whose message says where it was typed."""


@dataclass(frozen=True)
class Entry:
    """A setting, or a block or a list of them, with the place where it was typed."""

    content: Any  # from YAML, it is text, a list of entries or a dict of them. From Python, it is anything
    name: str = ""  # the keys that lead to it, joined by dots
    place: str = ""  # its file and line. A value from Python has none
    is_unquoted: bool = False  # so it may be a number, a flag or nothing
    is_reused: bool = False  # through an alias

    @classmethod
    def given(cls, value: Any, name: str = "") -> "Entry":
        """An entry for a value from Python."""
        if isinstance(value, Entry):
            return value
        is_unquoted = isinstance(value, str) and bool(LEFT_AS_TEXT_BY_PAPERMILL.fullmatch(value))
        return cls(value, name, is_unquoted=is_unquoted)

    @property
    def is_nothing(self) -> bool:
        return self.content is None or (self.is_unquoted and self.content in NOTHING)

    @property
    def where(self) -> str:
        return ", ".join(filter(None, (self.place, self.name)))

    def refuse(self, problem: object) -> NoReturn:
        raise SettingError(f"{self.where}: {problem}" if self.place else str(problem)) from None

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """A ValueError from within is said to be this entry's, unless it has a place already."""
        try:
            yield
        except SettingError:
            raise
        except ValueError as error:
            self.refuse(error)

    def pairs(self, known: Iterable[str] | None = None) -> dict[str, "Entry"]:
        """The entries of a block, which may be empty. Any whose key is not `known` is refused."""
        if self.is_nothing:
            return {}
        if not isinstance(self.content, dict):
            self.refuse(f"Expected `name: value` pairs, with a space after each colon, not {self.value()!r:.80}.")
        entries = {str(key): Entry.given(item, str(key)) for key, item in self.content.items()}
        if known is not None:
            for key, entry in entries.items():
                with entry.blamed():
                    check_name("key", key, known)
        return entries

    def listed(self) -> list["Entry"]:
        """The entries of a list. One value alone is a list of one."""
        return list(self.content) if isinstance(self.content, list) else [self]

    def text(self) -> str:
        if not isinstance(self.content, str):
            self.refuse(f"Expected text, not {self.value()!r:.80}. If that is the text, put it in quotes.")
        return self.content

    def value(self, annotation: Any = Any) -> Any:
        """What it means, for a setting with this type. If the type is not known, that goes by its look."""
        if self.is_nothing:
            return None
        if isinstance(self.content, str):
            with self.blamed():
                return self._meaning(_plain_types_in(annotation))
        if not self.place:
            return self.content
        if isinstance(self.content, list):
            return [item.value(annotation) for item in self.content]
        return {key: item.value(annotation) for key, item in self.content.items()}

    def _meaning(self, types: set[Any]) -> Any:
        if Any in types or not types & {str, bool, int, float}:
            return _by_look(self.content) if self.is_unquoted else self.content
        if str in types:
            return self.content
        if bool in types:
            return as_flag(self.name, self.content)
        if not NUMBER.fullmatch(self.content):
            raise ValueError(f"Expected a number, such as 3 or 0.5, or a list such as [0, 1, 2], not {self.content!r}.")
        return _by_look(self.content)


ABSENT = Entry(None)


def _plain_types_in(annotation: Any) -> set[Any]:
    """For `Sequence[str] | None`, these are str and NoneType."""
    parts = get_args(annotation)
    return set().union(*map(_plain_types_in, parts)) if parts else {annotation}


def _by_look(text: str) -> Any:
    if FLAG.fullmatch(text):
        return as_flag("A flag", text)
    if WHOLE_NUMBER.fullmatch(text):
        return int(text)
    return float(text) if NUMBER.fullmatch(text) else text


class _Document(Composer, CParser, BaseResolver):
    """PyYAML's parser, with nothing that would interpret a value. It turns YAML's nodes into entries."""

    DEFAULT_SCALAR_TAG = DEFAULT_SEQUENCE_TAG = DEFAULT_MAPPING_TAG = ""  # type: ignore[misc]

    def __init__(self, text: str, source: str) -> None:
        CParser.__init__(self, text)
        Composer.__init__(self)
        BaseResolver.__init__(self)
        self.source = source
        self.values_read = count(1)
        self.reused: set[yaml.Node] = set()

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        is_alias = self.check_event(yaml.AliasEvent)
        node = super().compose_node(parent, index)
        if is_alias:
            self.reused.add(node)
        return node

    def entry(self, node: yaml.Node, keys: tuple[str, ...] = (), line: int = 0, level: int = 0) -> Entry:
        place = f"{self.source}, line {line + 1}"
        if level > MOST_LEVELS or next(self.values_read) > MOST_VALUES:
            raise _too_complex(place)
        tag = node.tag.removeprefix(STANDARD_TAG)
        if tag not in HARMLESS_TAGS:
            raise SettingError(f"{place}: A setting cannot have the tag {tag!r}. Remove it, or put the text in quotes.")
        content = node.value
        if isinstance(node, yaml.SequenceNode):
            content = [self.entry(item, keys, item.start_mark.line, level + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            content = self._block(node, keys, level + 1)
        is_unquoted = isinstance(node, yaml.ScalarNode) and not node.style and tag != "str"
        return Entry(content, ".".join(keys), place, is_unquoted, node in self.reused)

    def _block(self, node: yaml.MappingNode, keys: tuple[str, ...], level: int) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        for key_node, value_node in node.value:
            line = key_node.start_mark.line
            key = self.entry(key_node, keys, line, level)
            if key.text() in entries:
                key.refuse(f"The key {key.text()!r} is given twice. Keep one of them.")
            entries[key.text()] = self.entry(value_node, (*keys, key.text()), line, level)
        merged: dict[str, Entry] = {}
        for block in reversed(entries.pop(MERGE, ABSENT).listed()):
            merged |= block.pairs()
        return merged | entries


def _too_complex(place: str) -> SettingError:
    return SettingError(
        f"{place}: With its aliases written out, this passes the limit of {MOST_VALUES:,} values or {MOST_LEVELS} "
        "levels of nesting. Flatten it, or split it."
    )


def _check_size(size: int, source: str) -> None:
    if size > MOST_BYTES:
        raise SettingError(f"{source} is larger than {MOST_BYTES // 1024} KiB, the limit for settings. Split it.")


def load(text: str, source: str) -> Entry:
    """The entry that holds all the others. `source` says, in errors, where the text came from."""
    _check_size(len(text), source)
    try:
        document = _Document(BLANK_LINE.sub("", text), source)
        root = document.get_single_node()
    except RecursionError:
        raise _too_complex(source) from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise SettingError(
            f"{source}{line}: This is not valid YAML: {error.problem}. Indent with spaces, close each bracket, and "
            "put quotes around text that holds a colon."
        ) from None
    except yaml.YAMLError as error:
        raise SettingError(f"{source} is not YAML text: {str(error).splitlines()[0]}.") from None
    return Entry(None, place=source) if root is None else document.entry(root, line=root.start_mark.line)


def load_file(path: Path) -> Entry:
    _check_size(path.stat().st_size, str(path))
    readings = charset_normalizer.from_path(path, cp_isolation=ENCODINGS, threshold=math.inf)
    if not readings:
        raise SettingError(f"{path} is not text. Save it as UTF-8.")
    text = str(min(readings, key=lambda reading: ENCODINGS.index(reading.encoding)))
    return load(text, str(path))


# These three give plain values, each read by its look. Programs written against release 0.1.0 may call them.


def parse(text: str, source: str) -> dict[Any, Any]:
    return {key: entry.value() for key, entry in load(text, source).pairs().items()}


def read(path: Path) -> dict[Any, Any]:
    return {key: entry.value() for key, entry in load_file(path).pairs().items()}


def retyped(value: Any) -> Any:
    return Entry.given(value).value()
