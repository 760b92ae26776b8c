"""Set up .venv beside this file, if it is not set up yet, and open the course or run the tests."""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(requirements: str, torch_build: str) -> None:
    """Does nothing if the last install finished and its files have not changed since."""
    stamp = VENV / f"installed-{requirements}"
    files = ("pyproject.toml", "requirements.txt", requirements)
    wanted = str(ROOT) + "".join((ROOT / name).read_text(encoding="utf-8") for name in files)
    if not torch_build and stamp.exists() and stamp.read_text(encoding="utf-8") == wanted:
        return
    print(f"Installing into {VENV}. The first time takes a few minutes.", flush=True)
    if not PYTHON.with_name("pip.exe" if os.name == "nt" else "pip").exists():
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    pip = [str(PYTHON), "-m", "pip", "install"]
    if torch_build:
        pin = next(line for line in wanted.splitlines() if line.startswith("torch=="))
        index = f"https://download.pytorch.org/whl/{torch_build}"
        subprocess.run([*pip, f"{pin}+{torch_build}", "--index-url", index], check=True)
    subprocess.run([*pip, "-r", requirements, "-e", "."], cwd=ROOT, check=True)
    stamp.write_text(wanted, encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to JupyterLab or pytest.")
    parser.add_argument("what", nargs="?", default="lab", choices=("lab", "test", "install"))
    parser.add_argument("--torch", default="", metavar="BUILD", help="on Linux and Windows: cpu, or CUDA's, as cu130")
    arguments, others = parser.parse_known_args()
    if not (3, 11) <= sys.version_info[:2] <= (3, 13):
        parser.error(f"this needs Python 3.11 to 3.13, not {sys.version.split()[0]}. Try: python3.12 start.py")
    try:
        install("requirements-dev.txt" if arguments.what == "test" else "requirements.txt", arguments.torch)
    except subprocess.CalledProcessError:
        parser.exit(1, "The install failed, as the lines above say. The same command carries on where it stopped.\n")
    if arguments.what == "install":
        return 0
    module = ["pytest"] if arguments.what == "test" else ["llmrl_nb", "lab"]
    process = subprocess.Popen([str(PYTHON), "-m", *module, *others], cwd=ROOT)
    while True:
        try:
            return process.wait()
        except KeyboardInterrupt:  # the child gets it too, and JupyterLab asks before it quits
            continue


if __name__ == "__main__":
    sys.exit(main())
