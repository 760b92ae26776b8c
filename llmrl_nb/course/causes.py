"""A gain on word problems, split into its causes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from llmrl_nb.evaluation import mean_interval


def split_gain(before: Mapping[str, Any], after: Mapping[str, Any]) -> pd.DataFrame:
    """From two evaluations' summaries: gains in the share solved, with paired 95% intervals.

    A problem's change counts towards "finishing" if either reply was cut off, else towards "format" if either
    marked no answer, else towards "working". The last row is the gain among that third kind of problem alone.
    """
    if "numbers" not in before or (before["numbers"], before["problems"]) != (after["numbers"], after["problems"]):
        raise ValueError("A gain is paired by problem. Give two evaluations of one gsm8k task, with the same seed.")
    (was, *was_fine), (now, *now_fine) = (
        [np.array(list(each[name]), dtype=int) for name in ("correct", "finished", "formatted")]
        for each in (before, after)
    )
    finished, formatted = (np.logical_and(a, b) for a, b in zip(was_fine, now_fine, strict=True))
    change, fine = now - was, finished & formatted
    parts = {
        "in all": (change, len(change)),
        "from finishing": (change * ~finished, (~finished).sum()),
        "from format": (change * (finished & ~formatted), (finished & ~formatted).sum()),
        "from working": (change * fine, fine.sum()),
        "among finished, well-formed replies": (change[fine], fine.sum()),
    }
    rows = {name: (x.mean() if len(x) else np.nan, *mean_interval(x), n) for name, (x, n) in parts.items()}
    return pd.DataFrame.from_dict(rows, orient="index", columns=["gain", "low", "high", "problems"])
