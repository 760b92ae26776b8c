"""Shallow digests of the user's code, and of the values and files that it names.

They see a branch that no recorded episode takes, which the replay in witnesses.py cannot. Each digest has a name,
such as "Lamp.describe" or "BONUS in exact", which is what a refusal shows.
"""

import copyreg
import inspect
import json
import os
import sys
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path, PurePath
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from transformers import PreTrainedTokenizerBase

from llmrl_nb import digests
from llmrl_nb.agent import Agent
from llmrl_nb.model import LanguageModel
from llmrl_nb.runs import user_code
from llmrl_nb.runs.files import plain
from llmrl_nb.runs.user_code import data_file, is_users

MOST_PATHS = 100  # a longer list or dict is not searched for the paths of files


class Part(NamedTuple):
    kind: str  # "code", "file", "value", or "setting" for a value that config.json holds whole
    digest: str


class Fingerprint:
    def __init__(self) -> None:
        self.parts: dict[str, Part] = {}
        self.files: dict[str, Path] = {}  # by the name of their part
        self._words: set[str] = set()  # every name and text in the user's code so far
        self._modules: dict[str, ModuleType] = {}
        self._visited: dict[int, object] = {}  # which also keeps each object alive, so that no id is used twice

    def add_subject(self, name: str, subject: object, settings: Mapping[str, Any]) -> None:
        """A task or an algorithm, with the settings that config.json holds of it."""
        self._visit(subject)
        if users_classes := [kind.__name__ for kind in type(subject).__mro__ if is_users(kind)]:
            library_class = next(kind for kind in type(subject).__mro__ if not is_users(kind))
            self.add(f"the {name}'s class", [users_classes, library_class.__name__])
            self._add_class(type(subject), except_for=settings)
        self.add_settings(name, settings)
        for attribute, value in vars(subject).items():
            is_cached = isinstance(getattr(type(subject), attribute, None), cached_property)
            is_internal = (attribute.startswith("_") and attribute not in self._words) or is_cached
            if attribute not in settings and not is_internal:
                self.add(f"{name}.{attribute}", value)

    def add_settings(self, name: str, settings: Mapping[str, Any]) -> None:
        for setting, value in settings.items():
            is_whole = _is_json(value) and not isinstance(value, dict)  # a dict may hold a counter beside a setting
            self.add(f"{name}.{setting}", value, "setting" if is_whole else "value")

    def add(self, name: str, value: Any, kind: str = "value") -> None:
        if file := data_file(value):  # which counts by what it holds, so that it can be moved
            self.files[name] = file
            self.parts[name] = Part("file", digests.of_file(file))
        elif isinstance(value, FunctionType) and is_users(value):
            self._add_function(name, value)
        elif _is_users_method(value):
            self.add(name, value.__func__)
            self.add(f"{name}'s self", value.__self__)
        else:
            self.parts[name] = Part(kind, digests.of_text(self._text(name, self._split_up(name, value))))

    def follow_modules(self) -> None:
        """Call this last. Adds what the user's modules hold, under any name that the user's code mentions."""
        added: set[str] = set()
        while members := {
            f"{name}.{attribute}": member
            for name, module in self._modules.items()
            for attribute, member in vars(module).items()
            if (attribute in self._words or "getattr" in self._words) and not attribute.startswith("__")
            if f"{name}.{attribute}" not in added
        }:
            added |= members.keys()
            for name, member in members.items():
                self.add(name, member)

    def _split_up(self, name: str, value: Any) -> Any:
        """Give some of a container's items parts of their own, so that a counter hides no other. Returns the rest."""
        if is_users(type(value)):
            self._add_class(type(value))
            if _library_data(value) is None and not isinstance(value, Collection) and self._visit(value):
                for attribute, item in _attributes(value).items():
                    self.add(f"{name}.{attribute}", item)
                return type(value).__name__
        if not isinstance(value, dict | list | tuple) or (len(value) > MOST_PATHS and not isinstance(value, dict)):
            return value
        rest = dict(value if isinstance(value, dict) else enumerate(value))
        if isinstance(value, defaultdict) and value.default_factory:  # which gains an item whenever one is read
            default = rest["the default"] = value.default_factory()
            rest = {key: item for key, item in rest.items() if key == "the default" or plain(item) != plain(default)}
        for key, item in list(rest.items()):
            is_users_object = callable(item) and (is_users(type(item)) or _is_users_method(item))
            stands_apart = len(value) <= MOST_PATHS and (is_users_object or data_file(item))
            if (key in self._words or stands_apart) and item is not value:
                self.add(f"{name}[{key!r}]", rest.pop(key))
        return list(rest.items())

    def _add_function(self, name: str, function: FunctionType) -> None:
        short_name = function.__qualname__.rpartition("<locals>.")[2]
        if short_name not in name.split():
            name += f" ({short_name})"
        while name in self.parts:  # as for two lambdas in one list
            name += "'"
        instructions = user_code.instructions(function.__code__)
        self.parts[name] = Part("code", digests.of_text(repr(instructions)))
        if not self._visit(function):
            return
        words = dict.fromkeys(argument for _, argument in instructions if isinstance(argument, str))
        self._words |= words.keys()
        for word in words:
            if file := data_file(word) or data_file(Path(function.__code__.co_filename).parent / word):
                self.add(f"the file {word}, which {name} reads", file)
            if word in os.environ and ("environ" in words or "getenv" in words):
                self.parts[f"the environment variable {word}"] = Part("file", digests.of_text(os.environ[word]))
        for reference, value in user_code.references(function):
            self.add(f"{reference} in {name}", value)

    def _add_class(self, kind: type, except_for: Collection[str] = ()) -> None:
        for base in [base for base in kind.__mro__ if is_users(base) and self._visit(base)]:
            members = {attribute: _function_behind(member) for attribute, member in vars(base).items()}
            for attribute, member in sorted(members.items(), key=lambda item: not inspect.isfunction(item[1])):
                if inspect.isfunction(member):
                    is_counted = not user_code.is_generated(member)
                else:  # but not Python's own, such as __doc__, an Enum's _member_map_ or an ABC's _abc_impl
                    is_pythons = attribute == "_abc_impl" or (attribute.startswith("_") and attribute.endswith("_"))
                    is_counted = not (is_pythons or attribute in except_for or inspect.isdatadescriptor(member))
                if is_counted:
                    self.add(f"{base.__name__}.{attribute}", member)

    def _text(self, name: str, value: Any) -> str:
        try:
            return json.dumps(value, default=partial(self._stand_in, name))
        except (TypeError, ValueError, RecursionError):  # a key that is no text, or a list that holds itself
            return str(plain(repr(value)))

    def _stand_in(self, name: str, value: Any) -> Any:
        """What identifies a value that JSON has no form for. The user's code in it gets parts of its own."""
        if isinstance(value, set | frozenset):
            return sorted(self._text(name, item) for item in value)
        if isinstance(value, ModuleType):
            if is_users(value):
                self._modules[value.__name__] = value
            return value.__name__
        if inspect.isclass(value):
            self._add_class(value)
            return value.__name__
        if inspect.isfunction(value) and is_users(value):
            self._add_function(name, value)
            return value.__name__
        if inspect.isroutine(value) or hasattr(value, "__wrapped__"):  # a method, or a library's function or decorator
            return [getattr(value, link, None) for link in ("__name__", "__func__", "__self__", "__wrapped__")]
        self._add_class(type(value))
        if (data := _library_data(value)) is not None:
            return data
        if is_users(type(value)):
            return _attributes(value) if self._visit(value) else type(value).__name__
        if type(value).__module__.partition(".")[0] not in sys.stdlib_module_names:
            return plain(getattr(value, "settings", value))
        with suppress(TypeError, ValueError, NotImplementedError):  # a socket, a lock or an open file has no recipe
            recipe = copyreg.dispatch_table.get(type(value))  # from which Python would copy the object
            return recipe(value) if recipe else value.__reduce_ex__(4)
        return type(value).__name__

    def _visit(self, thing: object) -> bool:
        """False if it has been visited before."""
        is_new = id(thing) not in self._visited
        self._visited[id(thing)] = thing
        return is_new


def trained_weights(model: LanguageModel) -> str:
    """A fresh adapter follows from the seed, though its values may differ with torch's version."""
    digest = model.weights_digest()
    return "fresh" if digest == model.fresh_digest else digest


def _library_data(value: Any) -> Any:
    """For the usual holders of data and weights, whose insides may change from one version to the next."""
    match value:
        case PurePath():
            return value.as_posix()
        case bytes():
            return digests.of_bytes(value)
        case np.ndarray() | np.generic():
            return value.tolist() if value.dtype.hasobject else [value.shape, value.tobytes()]
        case np.random.Generator():
            return value.bit_generator.state
        case pd.DataFrame() | pd.Series():
            return value.to_csv(lineterminator="\n")
        case torch.Tensor():
            return digests.of_tensors([value])
        case torch.nn.Module():
            return digests.of_tensors(filter(torch.is_tensor, value.state_dict().values()))
        case PreTrainedTokenizerBase():  # whose padding changes with each call
            return [sorted(value.get_vocab().items()), value.chat_template]
        case LanguageModel():
            return [value.base_digest, hasattr(value, "all_weights") and trained_weights(value)]
        case Agent():
            return value.settings | {"model": value.model, "dtype": None}
    return None


def _is_users_method(value: Any) -> bool:
    return inspect.ismethod(value) and is_users(value.__func__)


def _attributes(instance: object) -> dict[str, Any]:
    slots = [name for name, member in inspect.getmembers(type(instance)) if inspect.ismemberdescriptor(member)]
    state = {name: getattr(instance, name, None) for name in slots} | getattr(instance, "__dict__", {})
    return {name: value for name, value in state.items() if not name.startswith("__")}


def _function_behind(member: Any) -> Any:
    if isinstance(member, property):
        return member.fget
    if isinstance(member, cached_property):
        return member.func
    return member.__func__ if isinstance(member, staticmethod | classmethod) else member


def _is_json(value: Any) -> bool:
    with suppress(TypeError, ValueError):
        return bool(json.dumps(value))
    return False
