"""Telling the user's own code from a library's, and reading what one of the user's functions does and refers to.

A function is identified by its bytecode and not by its source. The bytecode is what really runs, even if the file
has been edited since it was imported, and it holds no comments, line numbers or file names.
"""

import dis
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

# The compiler adds or leaves out these instructions by the layout of the file, and they change nothing.
LAYOUT_INSTRUCTIONS = ("NOP", "PUSH_NULL", "EXTENDED_ARG")
LONGEST_PATH = 1024


class Reference(NamedTuple):
    """Something outside a function that the function uses."""

    name: str
    value: Any


def is_users(thing: Any) -> bool:
    """Whether a function, class or module is from outside this package, the standard library and site-packages."""
    if isinstance(thing, FunctionType):
        return _is_users_file(thing.__code__.co_filename)
    module_name = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None) or "builtins"
    file = getattr(sys.modules.get(module_name), "__file__", None)
    if file:
        return _is_users_file(file)
    if module_name == "builtins":  # so says a class that `exec` made, as well as a built-in one
        return inspect.isclass(thing) and any(isinstance(item, FunctionType) for item in vars(thing).values())
    package = module_name.partition(".")[0]
    if package != module_name and package in sys.modules:
        return is_users(sys.modules[package])
    return package not in sys.stdlib_module_names and package not in sys.builtin_module_names


@cache
def _is_users_file(name: str) -> bool:
    if name.startswith("<"):
        return not name.startswith("<frozen")
    path = Path(name).resolve()
    libraries = [str(Path(__file__).parents[1]), sysconfig.get_path("stdlib"), *site.getsitepackages()]
    in_a_library = any(path.is_relative_to(Path(folder).resolve()) for folder in libraries)
    return not (in_a_library or "site-packages" in path.parts)


def is_generated(function: FunctionType) -> bool:
    """Whether @dataclass wrote this method, from fields that a later release may add to."""
    return "__create_fn__" in inspect.unwrap(function).__code__.co_qualname


def listing(code: CodeType) -> str:
    """The instructions as text, the same wherever and however the function's source is laid out."""
    instructions = [each for each in dis.get_instructions(code) if each.opname not in LAYOUT_INSTRUCTIONS]
    lines = [repr(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])]
    for instruction in instructions:
        argument = instruction.argval
        if isinstance(argument, CodeType):
            argument = listing(argument)
        elif isinstance(argument, frozenset):  # whose order differs from one process to the next
            argument = sorted(map(repr, argument))
        elif instruction.opcode in dis.hasjrel:
            argument = sum(earlier.offset < argument for earlier in instructions)
        lines.append(f"{instruction.opname.replace('LOAD_METHOD', 'LOAD_ATTR')} {argument!r}")
    return "\n".join(lines)


def references(function: FunctionType) -> Iterator[Reference]:
    """The variables that a function closes over, the globals that it reads, and the user's modules that it imports."""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable has no value yet
            yield Reference(name, cell.cell_contents)
    for name in _arguments_of(function.__code__, "LOAD_GLOBAL"):
        if name in function.__globals__ and not name.startswith("__"):
            yield Reference(name, function.__globals__[name])
    for name in _arguments_of(function.__code__, "IMPORT_NAME"):
        with suppress(ImportError, ValueError):
            origin = getattr(find_spec(name.partition(".")[0]), "origin", None)
            if origin and Path(origin).is_file() and _is_users_file(origin):
                yield Reference(name, import_module(name))


def attribute_names(code: CodeType) -> list[str]:
    """Every name that the code reads or writes after a dot, or imports from a module."""
    return _arguments_of(code, "LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "IMPORT_FROM")


def files_named_in(function: FunctionType) -> dict[str, Path]:
    """The data files whose names are written in the function, from the working directory or from its own file."""
    beside = Path(function.__code__.co_filename).parent
    texts = [each for each in _arguments_of(function.__code__, "LOAD_CONST") if isinstance(each, str)]
    files = {text: data_file(text) or data_file(beside / text) for text in texts}
    return {text: path for text, path in files.items() if path}


def data_file(value: object) -> Path | None:
    """The file that `value` is the path of, if there is one."""
    if not isinstance(value, str | Path) or len(str(value)) > LONGEST_PATH:
        return None
    try:
        path = Path(value).expanduser()
        return path if path.suffix != ".py" and path.is_file() else None
    except (OSError, RuntimeError, ValueError):  # text that could be no path on this system
        return None


def _arguments_of(code: CodeType, *opnames: str) -> list[Any]:
    """The distinct arguments of these instructions, in the code and in the functions that are defined inside it."""
    arguments = []
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, CodeType):
            arguments += _arguments_of(instruction.argval, *opnames)
        elif instruction.opname in opnames:
            arguments.append(instruction.argval)
    return list(dict.fromkeys(arguments))
