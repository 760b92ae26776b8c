"""The chart of the generalisation tests."""

import numpy as np
import pandas as pd

from llmrl_nb.display.plots import COLOURS, Plot


def plot_tests(table: pd.DataFrame) -> Plot:
    """Success beside random play's. The paper's figures get a panel of their own, as they are another scale."""
    figure, rows = Plot(9, 1.5 + 0.33 * len(table)), np.arange(len(table))
    ours, theirs = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    errors = np.abs([table["success"] - table["low"], table["high"] - table["success"]])
    ours.barh(rows, table["success"], xerr=errors, color=COLOURS[5], label="this agent, with its 95% interval")
    ours.plot(table["random"], rows, "D", color=COLOURS[1], label="random play")
    ours.set_yticks(rows, [str(name).replace("_", " ") for name in table.index], parse_math=False)
    ours.invert_yaxis()
    theirs.barh(rows, table["paper"].fillna(0), color="#999999")
    for row in rows[table["paper"].isna()]:
        theirs.text(0.02, row, "no figure", va="center", color="#666666")
    theirs.set_title("GLAM, a different scale:\n780M weights, 1.5M steps, 8 distractors", size=10)
    for axes in (ours, theirs):
        axes.set(xlim=(0, 1.01), xlabel="success rate")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower left", ncols=2, frameon=False)
    return figure
