"""Running the released notebook 01's bare loop, to see the weights that it ends at."""

from unittest.mock import patch

import nbformat
from helpers import weights
from trainings import MODEL, RELEASE

import llmrl_nb as rl


def weights_after_the_bare_loop(whiten):
    notebook = nbformat.read(RELEASE / "course/notebooks/01_cartpole.ipynb", as_version=4)
    agents, make_agent = [], rl.Agent

    def remembered_agent(*arguments, **options):
        agents.append(make_agent(*arguments, **options))
        return agents[-1]

    namespace = {
        "profile": "smoke",
        "seed": 0,
        "model": MODEL,
        "overrides": {"agent.dtype": "float32"},
        "device": "cpu",
    }
    with patch.object(rl, "Agent", remembered_agent, create=True):
        for cell in (3, 7, 9):  # the imports, `advantages` and `reinforce`
            exec(notebook.cells[cell].source, namespace)
        namespace["reinforce"](whiten=whiten, rounds=3, batch=8)
    return weights(agents[-1])
