"""Tiny random models and probe tasks, shared by the tests and by the scripts that they start."""

import json
import socket
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import gymnasium
import nbformat
import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, PreTrainedTokenizerFast

import llmrl_nb as rl
from llmrl_nb.learning.batch import Batch
from llmrl_nb.settings.notebook_cells import declared
from llmrl_nb.settings.recipes import resolve
from llmrl_nb.training.loop import Loop

ROOT = Path(__file__).resolve().parents[1]
DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MARKUP = "</pre><script>alert(1)</script><i>$x$ & y</i>"
TEMPLATE = "{% for m in messages %}<{{ m.role }}> {{ m.content }} <end> {% endfor %}<assistant> "
TEXT = """<unk> <end> <system> <user> <assistant> Action: left right stick hit I will try something. red blue green
Against with hard soft Cart: Pole: leaning swinging far fast left, right, left. right. Push go stop <b>bold</b>"""
WORDS = TEXT.split()
WORDS += [str(n) for n in range(2, 22)] + [f"{n}," for n in range(2, 11)]
SIZES = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4, "max_position_embeddings": 256}
LLAMA = SIZES | {"intermediate_size": 64, "num_key_value_heads": 2, "attention_dropout": 0.3}
GRANITE = LLAMA | {"logits_scaling": 0.5, "embedding_multiplier": 2.0, "attention_multiplier": 0.2}
GRANITE |= {"residual_multiplier": 0.7}
DENSE_ATTENTION = {"layer_types": ["attention"] * 3, "num_local_experts": 0, "num_experts_per_tok": 0}
DENSE_ATTENTION |= {"shared_intermediate_size": 64, "position_embedding_type": "rope", "mamba_n_heads": 4}
ARCHITECTURES = {
    "llama": LLAMA,
    "qwen2": LLAMA,
    "qwen3": LLAMA | {"head_dim": 8},
    "gpt2": SIZES,  # has dropout by default
    "mistral": LLAMA | {"sliding_window": 12},
    "gemma3_text": LLAMA
    | {
        "head_dim": 8,
        "sliding_window": 12,
        "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
    },
    "granite": GRANITE,
    "granitemoehybrid": GRANITE | DENSE_ATTENTION,
    "gpt_neox": SIZES | {"intermediate_size": 64},  # takes the plain path
}


def build_tokenizer(folder, template):
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, unk_token="<unk>"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.WhitespaceSplit(), decoders.WordPiece(cleanup=False)
    fast = PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<end>", chat_template=template)
    fast.save_pretrained(folder)


def build_seq2seq(folder):
    build_tokenizer(folder, template=None)
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 2, "num_heads": 4}
    config = AutoConfig.for_model("t5", vocab_size=len(WORDS), decoder_start_token_id=0, **sizes)
    torch.manual_seed(0)
    network = AutoModelForSeq2SeqLM.from_config(config)
    network.get_output_embeddings().weight.data *= 3
    network.save_pretrained(folder)
    return str(folder)


def build_model(folder, architecture="llama", template=TEMPLATE):
    build_tokenizer(folder, template)
    ids = {"vocab_size": len(WORDS), "eos_token_id": 1, "bos_token_id": None, "pad_token_id": None}
    config = AutoConfig.for_model(architecture, initializer_range=0.2, **ids, **ARCHITECTURES[architecture])
    torch.manual_seed(0)
    network = AutoModelForCausalLM.from_config(config)
    network.get_output_embeddings().weight.data *= 3  # so that an adapter can make one token all but certain
    network.save_pretrained(folder)
    return str(folder)


def disturb(agent, scale=0.1):
    """Make a new adapter do something, so that a test of it cannot pass by its being zero."""
    generator = torch.Generator().manual_seed(1)
    with torch.no_grad():
        for weight in agent.parameters():
            weight += scale * torch.randn(weight.shape, generator=generator).to(weight.device)
    return agent


class LampEnv(gymnasium.Env):
    """A lamp is red (0) or blue (1), and `rule` says which action pays. The pay comes `delay` steps later."""

    observation_space = gymnasium.spaces.Discrete(3)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, rule, delay, pay):
        self.rule, self.delay, self.pay = rule, delay, pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.lamp, self.left, self.won = int(self.np_random.integers(2)), self.delay, None
        return self.lamp, {}

    def step(self, action):
        if self.won is None:
            self.won = action == (self.lamp if self.rule == "match" else 1)
        self.left -= 1
        return 2, self.pay * (self.won and self.left < 0), self.left < 0, False, {}


class Lamp(rl.Task):
    """With rule="match", no policy that ignores the lamp earns more than 0.5."""

    actions = ("left", "right")
    rule = "match"
    delay = 0
    pay = 1.0

    def make_env(self, render_mode=None):
        return LampEnv(self.rule, self.delay, self.pay)

    def describe(self, observation):
        return ("red", "blue", "green")[observation]


class Guessing:
    """A text environment in the tiny models' words. The secret is 2, 3 or 4, and "left" means that it is lower."""

    def __init__(self, guesses=2):
        self.guesses = guesses

    def reset(self, seed):
        self.secret, self.left = 2 + seed % 3, self.guesses
        return "go", {}

    def step(self, reply):
        self.left -= 1
        guess = int(reply) if reply.strip().isdecimal() else 0
        won = guess == self.secret
        return "left" if self.secret < guess else "right", float(won), won or not self.left, False, {}


def assert_clean(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert outputs
    complaints = [output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"]
    assert not complaints, complaints
    assert "jupyter.widget" not in json.dumps(outputs)


def code_cells(lesson):
    notebook = nbformat.read(ROOT / "notebooks" / f"{lesson}.ipynb", as_version=4)
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def recipe_of(name, parameters):
    """A lesson's settings, with its own parameters cell under these parameters."""
    return resolve(name, declared(ROOT / "notebooks" / f"{name}.ipynb") | parameters)


def run_lesson(name, model, until, **parameters):
    """The lesson's namespace, after every cell before the one that holds `until`."""
    namespace = {"__name__": "__main__"}
    for cell in code_cells(name):
        if until in cell.source:
            return namespace
        if namespace.get("lesson") or not cell.source.startswith("%lesson_only"):
            exec(cell.source.replace("%reload_ext ", "import ").removeprefix("%lesson_only"), namespace)
        if cell.metadata.get("tags") == ["parameters"]:
            namespace |= {"profile": "smoke", "model": model} | parameters


def prepared(learner, episodes):
    """The batch that the learner would take its steps on."""
    return learner.prepare(Batch.of(episodes, learner.algorithm.credit(episodes)))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def weights(agent):
    return torch.cat([weight.detach().flatten().cpu() for weight in agent.parameters()])


def timeless(run):
    return run.metrics.drop(columns="seconds")


@contextmanager
def stopping_at(update):
    """Interrupt training, as the kernel's stop button does, just after `update`."""
    one_update = Loop._one_update

    def update_then_stop(self, number):
        one_update(self, number)
        if number + 1 == update:
            raise KeyboardInterrupt

    with patch.object(Loop, "_one_update", update_then_stop):
        yield


def final_weights(folder):
    checkpoint = rl.load_run(folder).checkpoints[-1]
    files = [load_file(checkpoint / f"{name}.safetensors") for name in ("adapter_model", "value_head")]
    return torch.cat([file[key].flatten() for file in files for key in sorted(file)])


def script(model, run_dir, case, updates, processes=1):
    """The command that trains in a process of its own, or in several under torchrun."""
    torchrun = ["-m", "torch.distributed.run", f"--nproc-per-node={processes}", "--master-addr=127.0.0.1"]
    launcher = [*torchrun, f"--master-port={free_port()}"] if processes > 1 else []
    return [sys.executable, *launcher, str(ROOT / "tests/train_script.py"), model, str(run_dir), case, str(updates)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
