"""python tests/benchmarks/speed.py [WORK...]: time the project and its peers in turn, and print a table.

Each contender runs in a process of its own, so that its peak memory is its own. Use an idle machine.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

# The work: its unit, its target, and its contenders. The first is the project, and those after "|" are its peers.
WORKS = {
    "direct": ("decisions", 8, "groups distinct | trl"),
    "reason": ("decisions", 4, "groups distinct | trl"),
    "gsm8k": ("solutions", 3, "groups distinct | trl"),
    "sampling": ("tokens", 2, "sample | generate generate_batch"),
    "scoring": ("GFLOP", 0.6, "score | matmul"),
    "dtype": ("tokens", 1, "auto | other"),
    "environments": ("steps", 1, "tenfold | once"),
    "length": ("steps", 1, "tenfold | once"),
}


def measure(work, contender, options):
    """The rate in each repeat, and the peak memory in bytes."""
    command = [sys.executable, Path(__file__).with_name("contenders.py"), work, contender, json.dumps(vars(options))]
    quiet = {"HF_HUB_DISABLE_TELEMETRY": "1", "TQDM_DISABLE": "1", "TRANSFORMERS_VERBOSITY": "error"}
    process, peak = psutil.Popen(command, stdout=subprocess.PIPE, encoding="utf-8", env=os.environ | quiet), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.05)
    if process.returncode:
        sys.exit(f"{contender} failed on {work}.")
    result = json.loads(process.stdout.read().splitlines()[-1])
    return result["rates"], result["device_bytes"] or peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", metavar="WORK", help=f"any of {', '.join(WORKS)} (default: all)")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--layers", type=int, default=2, help="how many top blocks get LoRA")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--gsm8k", default=str(Path(__file__).parents[3] / "shared/gsm8k/train.jsonl"))
    options = parser.parse_args()
    if unknown := set(options.works) - set(WORKS):
        parser.error(f"unknown work: {', '.join(unknown)}")
    print("| Work | Contender | Median a second | Slowest to fastest | Peak GB | Against the best peer | Target |")
    print("|---|---|---|---|---|---|---|")
    for work in options.works or WORKS:
        unit, target, contenders = WORKS[work]
        if work in ("gsm8k", "sampling") and not Path(options.gsm8k).is_file():
            print(f"| {work} | skipped: give GSM8K's train.jsonl with --gsm8k |")
            continue
        ours, peers = (names.split() for names in contenders.split("|"))
        results = {name: measure(work, name, options) for name in ours + peers}
        best = max(median(results[name][0]) for name in peers)
        for name, (rates, peak) in results.items():
            ratio = f"{median(rates) / best:.2f}x" if name in ours else ""
            figures = f"{median(rates):.3g} {unit} | {min(rates):.3g} to {max(rates):.3g} | {peak / 1e9:.1f}"
            print(f"| {work} | {name} | {figures} | {ratio} | {f'{target}x' * (name == ours[0])} |", flush=True)


if __name__ == "__main__":
    main()
