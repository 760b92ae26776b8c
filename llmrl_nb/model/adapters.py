"""The trainable part of a model: a LoRA adapter or a copy of all weights, and a value head."""

import copy
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from peft.tuners.lora import Linear as PeftLinear
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers.pytorch_utils import Conv1D

from llmrl_nb.model import origin
from llmrl_nb.model.devices import attention_kernels
from llmrl_nb.model.loading import load_network, quietly
from llmrl_nb.model.lora import LeanLoRA

ADAPTER_FILE = "adapter_model.safetensors"
VALUE_GAIN = 0.25  # keeps one step of Adam from moving a value by much


class ValueHead(nn.Module):
    """A linear critic on the hidden vector at unit length, so that one learning rate suits any model."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width, 1)
        nn.init.zeros_(self.linear.bias)

    def forward(self, hidden: Tensor) -> Tensor:
        return self.linear(nn.functional.normalize(hidden.float(), dim=-1)).squeeze(-1) * VALUE_GAIN


def find_blocks(network: Any) -> Any:
    """The list of transformer blocks: the module list that holds the most weights."""
    lists = [module for module in network.modules() if isinstance(module, nn.ModuleList)]
    return max(lists, key=lambda blocks: sum(weight.numel() for weight in blocks.parameters()))


def frozen_blocks(network: Any) -> int:
    """How many blocks lie below every trained weight. None does if a weight outside the blocks is trained."""
    depth_of = {weight: depth for depth, block in enumerate(find_blocks(network)) for weight in block.parameters()}
    return min((depth_of.get(weight, 0) for weight in network.parameters() if weight.requires_grad), default=0)


@contextmanager
def rerouted(blocks: Sequence[Any], forward: Callable[..., Any]) -> Iterator[None]:
    """Within this, calling one of the blocks calls `forward(block, ...)`."""
    earlier_forwards = [vars(block).pop("forward", None) for block in blocks]
    try:
        for block in blocks:
            vars(block)["forward"] = partial(forward, block)
        yield
    finally:
        for block, earlier in zip(blocks, earlier_forwards, strict=True):
            vars(block).pop("forward", None)
            vars(block).update({"forward": earlier} if earlier else {})


def checkpointed(block: Any, *arguments: Any, **options: Any) -> Any:
    """Gradient checkpointing. transformers' own works only in train mode, which would turn dropout on."""

    def forward(*inputs: Any) -> Any:
        with attention_kernels(inputs[0].device):  # the second time too, which is outside the pass
            return type(block).forward(block, *inputs, **options)

    return checkpoint(forward, *arguments, use_reentrant=False)


def add_lora(base: Any, rank: int, alpha: float, top: int | None) -> PeftModel:
    """LoRA on every linear layer of the `top` blocks, in an encoder too. `base` lends its weights, and is unchanged."""
    shared = {id(tensor): tensor for tensor in (*base.parameters(), *base.buffers())}
    network = copy.deepcopy(base, shared)
    seq2seq = base.config.is_encoder_decoder
    stacks = (network.get_encoder(), network.get_decoder()) if seq2seq else (network,)
    adapted = {module for stack in stacks for module in find_blocks(stack)[-(top or 0) :].modules()}
    layers = {
        name: module
        for name, module in network.named_modules()
        if module in adapted and isinstance(module, nn.Linear | Conv1D)
    }
    if base.config.model_type.endswith(("mamba", "mamba2")):  # their kernels read these two weights directly
        layers = {name: module for name, module in layers.items() if not name.endswith(("out_proj", "dt_proj"))}
    transposed = any(isinstance(module, Conv1D) for module in layers.values())
    kind = "SEQ_2_SEQ_LM" if seq2seq else "CAUSAL_LM"
    config = LoraConfig(
        r=rank, lora_alpha=alpha, target_modules=list(layers), fan_in_fan_out=transposed, task_type=kind
    )
    wrapped = get_peft_model(network, config)
    for layer in wrapped.modules():
        if type(layer) is PeftLinear and type(layer.base_layer) is nn.Linear:
            layer.__class__ = LeanLoRA
    return wrapped.eval()


def unfreeze(base: Any) -> Any:
    """A copy with every weight trainable. It is float32, since small steps would round away in bfloat16."""
    return copy.deepcopy(base).float().requires_grad_(True)


def save_weights(tuned: Any, value_head: ValueHead, folder: Path) -> None:
    """Write the adapter in PEFT's layout, or a whole model in transformers', and the value head."""
    if isinstance(tuned, PeftModel):
        tuned.peft_config["default"].save_pretrained(str(folder))
        save_file(get_peft_model_state_dict(tuned, save_embedding_layers=False), folder / ADAPTER_FILE)
    else:
        with quietly():
            tuned.save_pretrained(folder)
    save_file(value_head.state_dict(), folder / "value_head.safetensors")


def read_weights(tuned: Any, folder: Path, base_digest: str) -> dict[str, Tensor]:
    """The adapter or the whole model that `save_weights` wrote. Weights that do not fit `tuned` are refused."""
    lora = isinstance(tuned, PeftModel)
    if lora != (folder / ADAPTER_FILE).exists():
        raise ValueError(f"{folder} holds {'no' if lora else 'a'} LoRA adapter. Match its agent's lora_rank.")
    if lora:
        saved = load_file(folder / ADAPTER_FILE)
        present = get_peft_model_state_dict(tuned, save_embedding_layers=False)
    else:
        saved = load_network(str(folder), torch.float32).state_dict()
        present = tuned.state_dict()
    has_other_alpha = lora and _saved_alpha(folder) != getattr(tuned.active_peft_config, "lora_alpha", None)
    if _shapes(saved) != _shapes(present) or has_other_alpha:
        raise ValueError(
            f"The weights in {folder} do not fit this agent. Give it the model, lora_rank, lora_alpha and "
            "lora_layers that they were trained with."
        )
    trained = origin.read(folder)
    if lora and trained and trained.base != base_digest:
        raise ValueError(
            f"The adapter in {folder} was trained on other base weights ({trained.base}) than this agent has in "
            f"{tuned.name_or_path} ({base_digest}). Use the model that it was trained on, with the same `pretrained`: "
            "restore its folder, or give a Hub model's commit to rl.LanguageModel(name, revision=...)."
        )
    return saved


def _shapes(weights: dict[str, Tensor]) -> dict[str, torch.Size]:
    return {name: weight.shape for name, weight in weights.items()}


def _saved_alpha(folder: Path) -> Any:
    """Read as plain JSON, since peft warns of every key that a newer peft has added."""
    return json.loads((folder / "adapter_config.json").read_text(encoding="utf-8")).get("lora_alpha")


def load_weights(tuned: Any, value_head: ValueHead, folder: Path, base_digest: str) -> None:
    saved = read_weights(tuned, folder, base_digest)
    if isinstance(tuned, PeftModel):
        set_peft_model_state_dict(tuned, saved)
    else:
        tuned.load_state_dict(saved)
    if (folder / "value_head.safetensors").exists():  # another trainer's adapter comes without one
        value_head.load_state_dict(load_file(folder / "value_head.safetensors"))
