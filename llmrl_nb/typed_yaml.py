"""YAML as people type it: 3e-5 is a number, None is nothing, and a key given twice is a mistake."""

import re
from pathlib import Path
from typing import Any

import yaml

EXPONENT = re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$")


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"the key {key.value!r} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", EXPONENT, "-+.0123456789")
_Loader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"^None$"), "N")


def parse(text: str, source: str) -> dict[Any, Any]:
    """A mapping. `source` says, in errors, where the text came from."""
    try:
        found = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"{source}{line}: this is not valid YAML: {error.problem}.") from None
    except yaml.YAMLError as error:
        raise ValueError(f"{source}: this is not YAML text: {str(error).splitlines()[0]}.") from None
    if found is not None and not isinstance(found, dict):
        raise ValueError(f"{source} must hold `name: value` pairs, with a space after each colon, not {found!r:.80}.")
    return found or {}


def read(path: Path) -> dict[Any, Any]:
    try:
        return parse(path.read_text(encoding="utf-8-sig"), str(path))
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def retyped(value: Any) -> Any:
    """What another YAML reader left as text, read as this one would."""
    if isinstance(value, str) and EXPONENT.match(value):
        return float(value)
    return None if value == "None" else value
