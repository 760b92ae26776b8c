"""Run a part of the test suite with Windows's own Python and torch, under Wine on Linux x86-64.

It needs micromamba, and Debian's wine, wine64 and binutils-mingw-w64-x86-64. Give it other tests' paths to run those.
JupyterLab, start.py's install, the Stop button, several processes and CUDA have not been run under Wine.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from huggingface_hub import constants, snapshot_download

from llmrl_nb.course.fetching import WANTED

ROOT = Path(__file__).resolve().parents[1]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PYTHON_VERSION = "3.11"  # 3.12 crashes under Wine 8, in platform.platform()
LINKER = "x86_64-w64-mingw32-ld"
PROGRAMS = ("wine", "micromamba", LINKER)
SMOKE_CHECK = (
    "tests/learning/test_training.py::test_the_real_model_beats_the_best_constant_action",
    "tests/runs/test_resume.py::test_resume_is_exact",
    "tests/runs/test_run_folder.py",
    "tests/runs/test_held_files.py",
    "tests/settings",
    "tests/tasks/test_problem_files.py",
    "tests/tasks/test_grader.py",
    "tests/sweeps/test_sweeps.py::test_one_failure_stops_nothing_and_a_second_go_does_only_what_is_left",
)
# Asked for another process's processor time, Wine 8 gives the caller's own. So the grader's time limit never runs out.
NEEDS_PROCESSOR_TIME = "tests/tasks/test_grader.py::test_an_endless_comparison"
# Wheels that are written in Rust import this function, from a library that Wine 8 lacks.
RANDOM_LIBRARY = "LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng=advapi32.SystemFunction036\n"


def run(*command: str | Path, variables: dict[str, str] | None = None) -> None:
    """Through pipes, since Python under Wine does not start if its output goes to a file."""
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=ROOT, env=variables, encoding="utf-8", errors="replace", **pipes) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
    if process.returncode:
        sys.exit(f"{command[0]} failed with the status {process.returncode}, as the lines above say.")


def as_windows_path(path: str | Path) -> str:
    """Wine shows the Linux file system as drive Z."""
    return "Z:" + str(path).replace("/", "\\")


def install_python(python: Path) -> None:
    if not (python / "python.exe").exists():
        package = f"python={PYTHON_VERSION}"
        run("micromamba", "create", "--yes", "--platform=win-64", "--channel=conda-forge", "--prefix", python, package)
    for_windows = ["--python-platform=x86_64-pc-windows-msvc", f"--python-version={PYTHON_VERSION}"]
    wanted = ["-r", "requirements.txt", "-c", "requirements-dev.txt", "pytest", "pytest-xdist", "hypothesis"]
    target = python / "Lib" / "site-packages"
    install = [sys.executable, "-m", "uv", "pip", "install", "--no-python-downloads", "--only-binary=:all:"]
    run(*install, "--target", target, *for_windows, *wanted)
    definition = python / "bcryptprimitives.def"
    definition.write_text(RANDOM_LIBRARY, encoding="utf-8")
    run(LINKER, "--shared", "-e", "0", "-o", definition.with_suffix(".dll"), definition)


def wine_variables(folder: Path, python: Path) -> dict[str, str]:
    return os.environ | {
        "WINEPREFIX": str(folder / "prefix"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml=",  # Microsoft's C library, and no offer to install Mono
        "WINEPATH": ";".join(map(as_windows_path, (python, python / "Library" / "bin"))),
        "KMP_AFFINITY": "disabled",
        "PYTHONPATH": as_windows_path(ROOT),
        "HF_HUB_CACHE": as_windows_path(constants.HF_HUB_CACHE),
        "HF_HUB_OFFLINE": "1",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments go to pytest, in the check's place.")
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "wine", help="where Windows is set up")
    arguments, for_pytest = parser.parse_known_args()
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        parser.error(f"install these first: {', '.join(missing)}")
    folder = arguments.folder.resolve()
    python = folder / "python"
    variables = wine_variables(folder, python)
    install_python(python)
    snapshot_download(MODEL, allow_patterns=WANTED, ignore_patterns="*/*")
    run("wine", "winecfg", "-v", "win10", variables=variables)
    options = ["-n0", "-v", "--deselect", NEEDS_PROCESSOR_TIME, *(for_pytest or SMOKE_CHECK)]
    run("wine", python / "python.exe", "-m", "pytest", *options, variables=variables)


if __name__ == "__main__":
    main()
