"""python scripts/save_study.py runs/NAME: copy a sweep's records, without weights or notebooks, to data/runs/NAME."""

import shutil
import sys
from pathlib import Path

RECORDS = ("cell.json", "main/config.json", "main/baselines.json", "main/metrics.jsonl", "main/summary.json")


def main(source: Path) -> None:
    target = Path(__file__).resolve().parents[1] / "data" / "runs" / source.name
    for summary in sorted(source.glob("*/*/main/summary.json")):
        cell = summary.parents[1].relative_to(source)
        (target / cell / "main").mkdir(parents=True, exist_ok=True)
        for record in RECORDS:
            shutil.copyfile(source / cell / record, target / cell / record)
        print(target / cell)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
