"""Walking from a task or an algorithm to everything that it depends on, and giving each thing a name and a digest.

The names are what a refusal shows, such as "Lamp.describe" or "BONUS in exact".
"""

import inspect
import json
import sys
from collections import deque
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import PurePath
from types import FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium
import numpy as np
import pandas as pd

from llmrl_nb import digests
from llmrl_nb.runs import user_code
from llmrl_nb.runs.user_code import data_file, is_users

SCALARS = (type(None), bool, int, float, complex, str, bytes, range, np.generic)
EDITABLE_IN_PLACE = (list, dict, set, deque, np.ndarray)
MANY_ITEMS = 100  # a longer list is first tried as JSON, which is far quicker than walking it


@dataclass
class Part:
    """`digests` has the key "code" or "value", and "file" if the part names a file. A task's option has "setting"."""

    digests: dict[str, str]
    holder: object = None  # the object in which this part could change, without anything being defined again


class Walk:
    def __init__(self) -> None:
        self.parts: dict[str, Part] = {}
        self.unreadable: list[str] = []
        self._visited: dict[int, object] = {}  # which also keeps each object alive, so that no id is used twice

    def add_subject(self, name: str, subject: object, settings: Mapping[str, Any]) -> None:
        """A task or an algorithm. Its plain `settings` are saved in config.json, and compared there."""
        self._visit(subject)
        users_classes = [kind for kind in type(subject).__mro__ if is_users(kind)]
        if users_classes:
            library_class = next(kind for kind in type(subject).__mro__ if kind not in users_classes)
            lineage = " ".join(kind.__name__ for kind in (*users_classes, library_class))
            self.parts[f"the {name}'s class"] = Part({"value": digests.of_text(lineage)})
        for kind in users_classes:
            self.add_class(kind, except_for=settings)
        for setting, value in settings.items():
            self.add(f"{name}.{setting}", value, subject)
            part = self.parts.get(f"{name}.{setting}")
            if part and _is_plain(value):
                part.digests["setting"] = part.digests.pop("value")
        internal_names = _names_used_by_library_classes(type(subject))
        for attribute, value in vars(subject).items():
            if attribute not in settings and attribute not in internal_names:
                self.add(f"{name}.{attribute}", value, subject)

    def add_class(self, kind: type, except_for: Collection[str] = ()) -> None:
        if not self._visit(kind):
            return
        for attribute, member in vars(kind).items():
            name = f"{kind.__name__}.{attribute}"
            function = _function_behind(member)
            if isinstance(function, FunctionType):
                if not user_code.is_generated(function):
                    self.add(name, function, kind)
            elif not (attribute in except_for or _is_bookkeeping(attribute) or inspect.isdatadescriptor(member)):
                self.add(name, member, kind)
        for base in filter(is_users, kind.__bases__):
            self.add_class(base)

    def add(self, name: str, value: Any, holder: object) -> None:
        if isinstance(value, FunctionType) and is_users(value):
            short_name = _short_name(value)
            is_already_named = name == short_name or name.startswith(f"{short_name} in ")
            self._add_function(name if is_already_named else f"{name} ({short_name})", value)
            return
        try:
            text = self._encode(name, value, within=[], is_whole_part=True)
        except RecursionError:
            text = self._give_up_on(name, value)
        part = Part({"value": digests.of_text(text)}, value if isinstance(value, EDITABLE_IN_PLACE) else holder)
        if file := data_file(value):
            part.digests["file"] = digests.of_file(file)
        self.parts[name] = part

    def _add_function(self, name: str, function: FunctionType) -> None:
        while name in self.parts:  # as for two lambdas in one list
            name += "'"
        self.parts[name] = Part({"code": digests.of_text(user_code.listing(function.__code__))})
        if not self._visit(function):
            return
        for text, file in user_code.files_named_in(function).items():
            self.parts[f"the file {text}, which {name} reads"] = Part({"file": digests.of_file(file)})
        for parameter in inspect.signature(function, follow_wrapped=False).parameters.values():
            if parameter.default is not parameter.empty:
                self.add(f"{parameter.name} in {name}", parameter.default, function)
        for reference in user_code.references(function):
            self._add_reference(reference, name, function)

    def _add_reference(self, reference: user_code.Reference, where: str, function: FunctionType) -> None:
        name, value = reference
        if isinstance(value, ModuleType) and is_users(value):
            for attribute in user_code.attribute_names(function.__code__):
                if attribute in vars(value) and attribute not in name.split("."):
                    member = user_code.Reference(f"{name}.{attribute}", vars(value)[attribute])
                    self._add_reference(member, where, function)
        elif inspect.isbuiltin(value) and not is_users(value):  # such as `sqrt`, after `from math import sqrt`
            self.add(f"{name} in {where}", value.__name__, function)
        else:
            self.add(f"{name} in {where}", value, function)

    def _encode(self, name: str, value: Any, within: list[int], is_whole_part: bool = False) -> str:
        """Text that identifies `value`. The user's functions and classes that it holds become parts of their own."""
        if type(value) in SCALARS or isinstance(value, PurePath | np.generic):
            file = None if is_whole_part else data_file(value)
            return f"file {digests.of_file(file)}" if file else _scalar_text(value)
        if id(value) in within:
            return "itself"
        encode = partial(self._encode, name, within=[*within, id(value)])
        if isinstance(value, list | tuple | dict) and len(value) > MANY_ITEMS:
            with suppress(TypeError, ValueError):
                return json.dumps(value)
        if isinstance(value, list | tuple | deque):
            return f"[{', '.join(map(encode, value))}]"
        if isinstance(value, set | frozenset):
            return f"{{{', '.join(sorted(map(encode, value)))}}}"
        if isinstance(value, Mapping):
            return f"{{{', '.join(f'{encode(key)}: {encode(item)}' for key, item in value.items())}}}"
        if (text := _data_text(value)) is not None:
            return text
        if isinstance(value, MethodType):
            return encode((value.__func__, value.__self__))
        if inspect.isclass(value) or isinstance(value, FunctionType | ModuleType):
            return self._encode_definition(name, value, encode)
        if is_users(type(value)):
            return self._encode_users_object(name, value, encode, is_whole_part)
        return self._encode_library_object(name, value, encode)

    def _encode_definition(self, name: str, value: Any, encode: Any) -> str:
        if inspect.isclass(value) and is_users(value):
            self.add_class(value)
        elif isinstance(value, FunctionType) and is_users(value):
            self._add_function(f"{name} ({_short_name(value)})", value)
        elif isinstance(value, FunctionType) and hasattr(value, "__wrapped__"):  # a library's decorator
            encode(value.__wrapped__)
        return str(value.__name__)

    def _encode_users_object(self, name: str, value: Any, encode: Any, is_whole_part: bool) -> str:
        self.add_class(type(value))
        state = _state_of(value)
        if not is_whole_part:
            return f"{type(value).__name__}({encode(state)})"
        if self._visit(value):
            for attribute, item in state.items():
                self.add(f"{name}.{attribute}", item, value)
        return type(value).__name__

    def _encode_library_object(self, name: str, value: Any, encode: Any) -> str:
        package = type(value).__module__.partition(".")[0]
        if hasattr(value, "__wrapped__"):  # as from functools.cache
            return str(encode(value.__wrapped__))
        if package == "llmrl_nb":  # such as an Agent that serves as a judge
            return type(value).__name__
        if package in sys.stdlib_module_names and not inspect.isbuiltin(value):
            with suppress(TypeError, ValueError):  # an object that holds a socket, a lock or an open file
                return str(encode(value.__reduce_ex__(4)))  # the recipe from which Python would copy the object
        return self._give_up_on(name, value)

    def _give_up_on(self, name: str, value: Any) -> str:
        self.unreadable.append(f"{name} (a {type(value).__name__})")
        return value.__name__ if inspect.isbuiltin(value) else type(value).__name__

    def _visit(self, thing: object) -> bool:
        """False if it has been visited before."""
        is_new = id(thing) not in self._visited
        self._visited[id(thing)] = thing
        return is_new


def _short_name(function: FunctionType) -> str:
    return function.__qualname__.rpartition("<locals>.")[2]


def _scalar_text(value: Any) -> str:
    if isinstance(value, PurePath):
        return repr(value.as_posix())
    return repr(value.item() if isinstance(value, np.generic) else value)


def _data_text(value: Any) -> str | None:
    """For the libraries' usual containers of data, whose insides may change from one version to the next."""
    if isinstance(value, np.ndarray):
        return repr(value.tolist()) if value.dtype.hasobject else f"{value.shape} {digests.of_bytes(value.tobytes())}"
    if isinstance(value, pd.DataFrame | pd.Series):
        return str(value.to_csv(lineterminator="\n"))
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if isinstance(value, gymnasium.Space | np.ufunc):
        return repr(value)
    if torch := sys.modules.get("torch"):
        if isinstance(value, torch.Tensor):
            return digests.of_tensors([value])
        if isinstance(value, torch.nn.Module):
            return digests.of_tensors(filter(torch.is_tensor, value.state_dict().values()))
        if isinstance(value, torch.optim.Optimizer):  # its settings. Its moments are working state
            return f"{type(value).__name__} {value.defaults}"
    tokenizers = sys.modules.get("transformers.tokenization_utils_base")
    if tokenizers and isinstance(value, tokenizers.PreTrainedTokenizerBase):  # whose padding changes with each call
        return json.dumps([sorted(value.get_vocab().items()), value.chat_template])
    return None


def _state_of(instance: object) -> dict[str, Any]:
    slots = [name for name, member in inspect.getmembers(type(instance)) if inspect.ismemberdescriptor(member)]
    state = {name: getattr(instance, name, None) for name in slots} | getattr(instance, "__dict__", {})
    return {name: value for name, value in state.items() if not name.startswith("__")}


def _function_behind(member: Any) -> Any:
    if isinstance(member, property):
        return member.fget
    if isinstance(member, cached_property):
        return member.func
    return member.__func__ if isinstance(member, staticmethod | classmethod) else member


def _names_used_by_library_classes(kind: type) -> set[str]:
    """The attributes in which this package's own classes keep their workings, which an upgrade may change."""
    names = set()
    for base in kind.__mro__:
        for attribute, member in () if is_users(base) else vars(base).items():
            function = _function_behind(member)
            if isinstance(function, FunctionType):
                names |= {attribute, *(name for name in user_code.attribute_names(function.__code__) if name[0] == "_")}
    return names


def _is_bookkeeping(attribute: str) -> bool:
    """Python's own, such as __doc__, an Enum's _member_map_ or an abstract class's _abc_impl."""
    return attribute == "_abc_impl" or (attribute.startswith("_") and attribute.endswith("_"))


def _is_plain(value: Any) -> bool:
    """Whether config.json holds all there is to know of `value`, apart from the contents of a file that it names."""
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return all(_is_plain(item) and (len(value) > MANY_ITEMS or not data_file(item)) for item in items)
    return isinstance(value, type(None) | int | float | str | PurePath)
