"""Describing the installed package's names, signatures and commands as plain data."""

import inspect
import json
from importlib import import_module

from llmrl_nb.__main__ import build_parser


def find(address):
    """The object at an address such as "llmrl_nb.agent:Agent.score"."""
    module, _, names = address.partition(":")
    found = import_module(module)
    for name in filter(None, names.split(".")):
        found = getattr(found, name)
    return found


def parameters(function):
    """[name, kind, default] for each parameter. A default that JSON cannot hold is given by its type."""
    is_python_class = inspect.isclass(function) and inspect.isfunction(function.__init__)
    signature = inspect.signature(function.__init__ if is_python_class else function)
    described = []
    for parameter in signature.parameters.values():
        default = "required" if parameter.default is parameter.empty else parameter.default
        default = json.loads(json.dumps(default, default=lambda value: type(value).__name__))
        described.append([parameter.name, parameter.kind.name, default])
    return described


def commands():
    """Each command's arguments and flags."""
    (subcommands,) = (action.choices for action in build_parser()._actions if action.choices)
    return {
        name: [flag for action in parser._actions for flag in action.option_strings or [action.dest]]
        for name, parser in subcommands.items()
    }
