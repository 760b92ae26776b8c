"""The first promise: a program written against release 0.1.0 keeps working."""

import json

import interface
import pytest
from helpers import ROOT
from trainings import RELEASE

import llmrl_nb as rl

# The old loop's plumbing, which no document, notebook or example used, and which has no counterpart now.
INTERNAL_AND_GONE = {
    "analysis.estimate": {"announce_estimate"},
    "display.progress": {"showing_progress"},
    "learning.arguments": {"with_defaults"},
    "learning.batches": {"by_prompt", "split_by_prompt"},
    "runs.checkpoints": {"save", "restore"},
    "runs.folder": {"prepare"},
    "runs.tracking": {"check_installed", "mirroring"},
}


def recorded(name):
    return json.loads((RELEASE / name).read_text(encoding="utf-8"))


def incompatibilities(released, present):
    """The ways in which a call that fits the `released` parameters could fail, or mean something else."""
    places = {name: place for place, (name, _, _) in enumerate(present)}
    for place, (name, kind, default) in enumerate(released):
        if kind.startswith("VAR_"):  # a caller never writes the name of *args or **options
            if kind not in [present_kind for _, present_kind, _ in present]:
                yield f"{name} is gone"
            continue
        if name not in places:
            yield f"{name} is gone"
            continue
        _, present_kind, present_default = present[places[name]]
        if kind == "POSITIONAL_OR_KEYWORD" and (present_kind, places[name]) != (kind, place):
            yield f"{name} has moved"
        if default not in ("required", present_default):
            yield f"{name} has another default"
    released_names = {name for name, _, _ in released}
    for name, kind, default in present:
        if name not in released_names and default == "required" and not kind.startswith("VAR_"):
            yield f"{name} is new and required"


def test_every_released_call_still_fits():
    problems = []
    for address, released in recorded("signatures.json").items():
        found = interface.find(address)
        if released is not None:
            problems += [f"{address}: {each}" for each in incompatibilities(released, interface.parameters(found))]
    assert not problems


@pytest.mark.parametrize(
    ("changed", "problem"),
    [
        (lambda a: 0, "b is gone"),
        (lambda a, c=0, b=1: 0, "b has moved"),
        (lambda a, *, b=1: 0, "b has moved"),
        (lambda a, b=2: 0, "b has another default"),
        (lambda a, b=1, *, c: 0, "c is new and required"),
    ],
)
def test_the_comparison_notices_each_kind_of_break(changed, problem):
    released = interface.parameters(lambda a, b=1: 0)
    assert list(incompatibilities(released, interface.parameters(changed))) == [problem]


def test_every_released_import_path_still_works():
    for module, names in recorded("modules.json").items():
        interface.find(module)
        for name in set(names) - INTERNAL_AND_GONE.get(module.removeprefix("llmrl_nb."), set()):
            assert callable(interface.find(f"{module}:{name}"))


def test_every_released_command_and_flag_is_still_there():
    present = interface.commands()
    for command, flags in recorded("commands.json").items():
        assert set(flags) <= set(present[command])


def test_every_task_option_keeps_its_default():
    for name, options in recorded("tasks.json").items():
        present = json.loads(json.dumps(rl.make_task(name).settings))
        assert {option: present[option] for option in options} == options


def test_the_data_that_released_notebooks_read_keeps_its_paths():
    paths = (RELEASE / "data_paths.txt").read_text(encoding="utf-8").splitlines()
    assert [path for path in paths if not (ROOT / path).is_file()] == []
