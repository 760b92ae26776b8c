"""Plain Python functions as tools: describing them to a model, and carrying out the calls that it writes.

A call is read as JSON and nothing else. The model's text is never run as code.
"""

import inspect
import json
import re
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

LONGEST_RESULT = 2000  # characters
MOST_CALLS = 8  # in one reply
JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}
# The forms in which chat templates ask for a call: tags (Granite, Qwen), a marker (Mistral) and bare JSON (Llama 3).
TAGGED_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|$)", re.DOTALL)
UNTAGGED_CALL = re.compile(
    r'\s*(?:\[TOOL_CALLS\]|<\|python_tag\|>|(?=\{\s*"name"\s*:.*"(?:parameters|arguments)"))(.*)', re.DOTALL
)
EXPECTED = 'Write a call as {"name": "the tool\'s name", "arguments": {"argument": value}}.'


class Result(NamedTuple):
    text: str
    failed: bool


class Tools:
    def __init__(self, functions: Sequence[Callable[..., Any]]) -> None:
        for function in functions:
            if not (
                callable(function) and getattr(function, "__name__", "<").isidentifier() and inspect.getdoc(function)
            ):
                raise ValueError(
                    f"A tool is a named function whose docstring tells the model its use, unlike {function!r}."
                )
        self.functions = {function.__name__: function for function in functions}
        self.schemas = {name: _schema(function) for name, function in self.functions.items()}

    def as_json(self) -> str:
        """For a chat template. It is empty if there are no tools."""
        listed = [{"type": "function", "function": schema} for schema in self.schemas.values()]
        return json.dumps(listed) if listed else ""

    def calls_in(self, reply: str) -> list[str]:
        """The text of each call that a reply makes."""
        if not self.functions:
            return []
        untagged = UNTAGGED_CALL.match(reply)
        return (TAGGED_CALL.findall(reply) or ([untagged[1]] if untagged else []))[:MOST_CALLS]

    def carry_out(self, call_text: str) -> Result:
        """Whatever goes wrong becomes a message, which the model sees and may learn from."""
        try:
            name, arguments = self._parse(call_text)
            value = self.functions[name](**arguments)
            text, failed = (
                value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False),
                False,
            )
        except Exception as error:
            text, failed = f"Error: {type(error).__name__}: {error}", True
        if len(text) > LONGEST_RESULT:
            text = f"{text[:LONGEST_RESULT]} [cut at {LONGEST_RESULT} characters]"
        return Result(text, failed)

    def _parse(self, call_text: str) -> tuple[str, dict[str, Any]]:
        try:
            call = json.loads(call_text)
            call = call[0] if isinstance(call, list) and len(call) == 1 else call
            name, arguments = str(call["name"]), call.get("arguments", call.get("parameters", {}))
            arguments = dict(json.loads(arguments) if isinstance(arguments, str) else arguments)
        except (KeyError, TypeError, ValueError):
            raise ValueError(f"the call is malformed. {EXPECTED}") from None
        if name not in self.functions:
            raise ValueError(f"there is no tool {name!r}. The tools are: {', '.join(self.functions)}.")
        for argument, value in arguments.items():
            expected = self.schemas[name]["parameters"]["properties"].get(argument, {}).get("type")
            given = JSON_TYPES.get(type(value))
            if expected and given and given != expected and (expected, given) != ("number", "integer"):
                raise TypeError(f"{argument} must be of type {expected}, not {given}.")
        return name, arguments


def _schema(function: Callable[..., Any]) -> dict[str, Any]:
    """From the type hints and the docstring, whose `Args:` section, if it has one, describes the arguments."""
    description, _, arguments_section = (inspect.getdoc(function) or "").partition("Args:")
    described = dict(re.findall(r"^\s+(\w+)(?: \(.*?\))?: *(.+)$", arguments_section, re.MULTILINE))
    hints = typing.get_type_hints(function)
    properties, required = {}, []
    for name, parameter in inspect.signature(function).parameters.items():
        if name not in hints:
            raise ValueError(f"The tool {function.__name__} needs a type hint for {name}, as in `{name}: str`.")
        properties[name] = _json_type(hints[name]) | ({"description": described[name]} if name in described else {})
        if parameter.default is parameter.empty:
            required.append(name)
    parameters = {"type": "object", "properties": properties, "required": required}
    return {"name": function.__name__, "description": description.strip(), "parameters": parameters}


def _json_type(hint: Any) -> dict[str, Any]:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Literal:
        return {"enum": list(arguments)}
    if origin in (typing.Union, types.UnionType):
        options = [argument for argument in arguments if argument is not type(None)]
        return _json_type(options[0]) if len(options) == 1 else {}
    kind = origin or hint
    return {"type": JSON_TYPES[kind]} if kind in JSON_TYPES else {}
