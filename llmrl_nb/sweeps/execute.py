"""The process that runs one cell of a sweep: python -m llmrl_nb.sweeps.execute NOTEBOOK FOLDER."""

import sys
from pathlib import Path

import papermill

from llmrl_nb.runs.files import read_json


def main(notebook: str, folder: str) -> None:
    parameters = read_json(Path(folder, "cell.json"))["parameters"] | {"run_dir": folder}
    # papermill reads braces in a path as a template.
    source, output = (
        str(path).replace("{", "{{").replace("}", "}}") for path in (notebook, Path(folder, "notebook.ipynb"))
    )
    try:
        papermill.execute_notebook(
            source, output, parameters, kernel_name="python3", progress_bar=False, start_timeout=300
        )
    except papermill.PapermillExecutionError as error:
        sys.exit(f"{error.ename}: {' '.join(error.evalue.split())}")


if __name__ == "__main__":
    main(*sys.argv[1:])
