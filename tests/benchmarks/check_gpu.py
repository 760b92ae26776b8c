"""python tests/benchmarks/check_gpu.py: check and time the package on a GPU, with random weights and no network.

It prints a table for docs/performance.md, and exits with 1 if any check fails. A check that would begin after
--minutes is skipped. Where the GPU's machine lacks gymnasium and minigrid, run this with --fetch-wheels FOLDER on a
machine that has a network, and then with --wheels FOLDER on the other.
"""

import argparse
import gc
import json
import os
import subprocess
import sys
import tempfile
import time
import traceback
from functools import partial
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WHEELS = ("gymnasium", "minigrid", "pygame-ce", "farama-notifications", "cloudpickle")
# Hidden size, blocks, query heads, key heads, MLP size and vocabulary: those of Qwen2.5, and a toy for the tests.
SHAPES = {
    "0.5B": (896, 24, 14, 2, 4864, 151936),
    "1.5B": (1536, 28, 12, 2, 8960, 151936),
    "3B": (2048, 36, 16, 2, 11008, 151936),
    "tiny": (32, 3, 4, 2, 64, 512),
}
QUESTIONS = 300
TOLERANCES = {"float32": 1e-3, "bfloat16": 0.05}  # the mean difference in a token's log-probability, in nats
QUIET = {"eval_episodes": 4, "progress": False}


def fetch_wheels(folder):
    pins = (ROOT / "requirements.txt").read_text(encoding="utf-8").split()
    wanted = [next((pin for pin in pins if pin.startswith(f"{name}==")), name) for name in WHEELS]
    subprocess.run([sys.executable, "-m", "pip", "download", "--no-deps", "--dest", folder, *wanted], check=True)


def use_wheels(folder, scratch):
    """Unpacked into a temporary folder, since the machine's own environment may be read-only or have no pip."""
    import zipfile

    for wheel in Path(folder).glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(scratch / "site")
    sys.path.append(str(scratch / "site"))


def sizes_of(shape):
    width, blocks, heads, key_heads, inner, vocabulary = SHAPES[shape]
    sizes = {"hidden_size": width, "num_hidden_layers": blocks, "intermediate_size": inner, "vocab_size": vocabulary}
    return sizes | {"num_attention_heads": heads, "num_key_value_heads": key_heads}


def build_model(folder, shape, device):
    import torch
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

    sizes = sizes_of(shape)
    words = ["<unk>", "<end>", "stick", "hit", *map(str, range(sizes["vocab_size"] - 4))]
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, unk_token="<unk>"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.WhitespaceSplit(), decoders.WordPiece(cleanup=False)
    template = "{% for m in messages %}{{ m.content }} <end> {% endfor %}"
    special = {"eos_token": "<end>", "pad_token": "<unk>"}
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, chat_template=template, **special).save_pretrained(folder)
    torch.manual_seed(0)
    with torch.device(device):
        config = LlamaConfig(**sizes, tie_word_embeddings=True, eos_token_id=1)
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)


def write_questions(path):
    import random

    rng = random.Random(0)
    questions = (" ".join(str(rng.randrange(500)) for _ in range(rng.randint(30, 90))) for _ in range(QUESTIONS))
    path.write_text("".join(json.dumps({"question": text}) + "\n" for text in questions), encoding="utf-8")


def agrees_with_transformers(options):
    import torch
    from contenders import peer_network

    import llmrl_nb as rl

    model, network = rl.Agent(options.model, device=options.device, dtype=options.dtype).model, peer_network(options)
    prompts = [[5, 6, 7, *range(10 * n, 10 * n + 5 * n)] for n in range(1, 9)]
    replies = model.sample(prompts, 80)
    scored, differences = model.log_probs(prompts, [reply.tokens for reply in replies]), []
    for prompt, reply, learners in zip(prompts, replies, scored, strict=True):
        with torch.no_grad():
            logits = network(torch.tensor([prompt + reply.tokens], device=model.device)).logits[0, len(prompt) - 1 : -1]
        theirs = logits.float().log_softmax(-1)[range(len(reply.tokens)), reply.tokens]
        differences.append(torch.stack([theirs.new_tensor(reply.log_probs) - theirs, learners.detach() - theirs]))
    sampler, learner = torch.cat(differences, dim=1).abs().mean(dim=1).tolist()
    assert max(sampler, learner) < TOLERANCES[str(model.dtype).removeprefix("torch.")], (sampler, learner)
    return f"mean difference in nats: sampler {sampler:.1e}, learner {learner:.1e}"


def trains(options):
    import llmrl_nb as rl
    from llmrl_nb.learning.variants import ALGORITHMS

    model, task = (
        rl.LanguageModel(options.model, options.device, options.dtype),
        rl.make_task("blackjack", max_invalid=1),
    )
    for name, kind in ALGORITHMS.items():
        agent = rl.Agent(model, "choose" if name in ("ppo", "dapo") else "reason", max_new_tokens=24)
        run = rl.train(agent, task, kind(episodes=16, kl=0.01), 1, run_dir=tempfile.mkdtemp(dir="."), **QUIET)
        assert run.metrics["grad_norm"].iloc[0] > 0 and agent.model.weights_digest() != agent.model.fresh_digest, name
    return ", ".join(ALGORITHMS)


def resumes(options):
    import torch

    import llmrl_nb as rl

    model, task = rl.LanguageModel(options.model, options.device, options.dtype), rl.make_task("blackjack")

    def train(folder, *callbacks):
        agent = rl.Agent(model)
        rl.train(agent, task, rl.PPO(episodes=64), 3, run_dir=folder, callbacks=callbacks, **QUIET)
        return torch.cat([weight.detach().flatten() for weight in agent.parameters()])

    def fail_in_update_2(training):
        if training.update == 2:
            raise InterruptedError

    whole, folder = train(tempfile.mkdtemp(dir=".")), tempfile.mkdtemp(dir=".")
    try:
        train(folder, fail_in_update_2)
    except InterruptedError:
        difference = float((train(folder) - whole).norm() / whole.norm())
    assert difference < 0.01, difference  # a GPU's kernels may add in another order each time
    return f"weights differ from an unbroken run's by {difference:.1e} of their norm"


def speed(work, contenders, options):
    """In this process, since starting one for each contender would take much of the time."""
    from contenders import rates_of

    rates = {name: rates_of(work, name, options)[-1] for name in contenders if "trl" not in name or find_spec("trl")}
    ours, *peers = rates.values()
    ratio = f": {ours / max(peers):.1f}x" if peers else ""
    return ", ".join(f"{name} {rate:.3g} a second" for name, rate in rates.items()) + ratio


CHECKS = {
    "Equals transformers": agrees_with_transformers,
    "Trains": trains,
    "Resumes": resumes,
    "Sampled tokens": partial(speed, "sampling_groups", ["sample", "generate"]),
    "GRPO solutions": partial(speed, "gsm8k", ["groups", "trl_8"]),
}


def run_checks(arguments, scratch):
    """Yields a row of the table, and whether its check failed."""
    import torch

    from llmrl_nb.model import devices

    device, deadline = devices.pick_device(arguments.device), time.monotonic() + 60 * arguments.minutes
    write_questions(scratch / "questions.jsonl")
    for shape in arguments.shapes:
        build_model(scratch / shape, shape, device)
        options = argparse.Namespace(**vars(arguments), model=str(scratch / shape), layers=2, repeats=1)
        options.gsm8k = str(scratch / "questions.jsonl")
        for name, check in CHECKS.items():
            began, failed = time.monotonic(), False
            try:
                result = check(options) if began < deadline else "skipped, for lack of time"
            except Exception as error:
                traceback.print_exc()
                result, failed = f"**FAILED**: {error!r:.200}", True
            gc.collect()
            torch.cuda.empty_cache()
            seconds = time.monotonic() - began
            yield f"| {devices.describe(device)} | {shape} | {name} | {result} | {seconds:.0f} |", failed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--shapes", nargs="+", default=["0.5B", "3B"], choices=SHAPES)
    parser.add_argument("--replies", type=int, default=128)
    parser.add_argument("--tokens", type=int, default=256)
    parser.add_argument("--minutes", type=float, default=6.5)
    parser.add_argument("--wheels", metavar="FOLDER")
    parser.add_argument("--fetch-wheels", metavar="FOLDER")
    arguments = parser.parse_args()
    if arguments.fetch_wheels:
        return fetch_wheels(arguments.fetch_wheels)
    os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "TQDM_DISABLE": "1"}
    sys.path.insert(0, str(ROOT))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        if arguments.wheels:
            use_wheels(arguments.wheels, Path(name))
        os.chdir(name)
        rows = []
        for row, failed in run_checks(arguments, Path(name)):
            print(row, file=sys.stderr, flush=True)  # so that a run which is cut short still shows something
            rows.append((row, failed))
        os.chdir(ROOT)
    print("| Device | Shape | Check | Result | Seconds |\n|---|---|---|---|---|", *(row for row, _ in rows), sep="\n")
    return int(any(failed for _, failed in rows))


if __name__ == "__main__":
    sys.exit(main())
