"""Choosing a device and a dtype by what the hardware does fast."""

import os
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from llmrl_nb.checks import check_name

QUANTISED = ("8bit", "4bit")  # the frozen weights are stored so, and multiplied in the automatic dtype


def pick_device(name: str) -> torch.device:
    """CUDA, else MPS, else the CPU. Under torchrun, each process takes its own GPU."""
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    name = next(kind for kind in available if available[kind]) if name == "auto" else str(name)
    kind = name.partition(":")[0]
    check_name("device", kind, ["auto", *available])
    if not available[kind]:
        raise ValueError(f"This torch finds no {kind} device. Use device='cpu', or install a torch built for {kind}.")
    return torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if name == "cuda" else name)


def pick_dtype(name: str, device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively. Emulated, it is several times slower than float32."""
    name = str(name).removeprefix("torch.")
    check_name("dtype", name, ("auto", "float32", "bfloat16", *QUANTISED))
    if name in ("auto", *QUANTISED):
        if device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            features = torch.cpu.get_capabilities()
            native = device.type == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
        name = "bfloat16" if native else "float32"
    return torch.bfloat16 if name == "bfloat16" else torch.float32


def cache_bytes(network: Any) -> int:
    """The most memory for the prefix cache. A larger model needs more for as many replies."""
    if network.device.type == "cuda":
        card_bytes = torch.cuda.get_device_properties(network.device).total_memory
        allowed_share = torch.cuda.get_per_process_memory_fraction(network.device)
        return int(card_bytes * allowed_share) // 8
    return 2**30 if network.num_parameters() * network.dtype.itemsize < 2**30 else 3 * 2**30


def slot_bytes(network: Any) -> int:
    """The most memory for long replies. The more of them are written at once, the faster a product of matrices runs."""
    return max(cache_bytes(network), 2 * 2**30) if network.device.type == "cpu" else cache_bytes(network)


def token_budget(device: torch.device) -> int:
    return 2048 if device.type == "cuda" else 512


def chunk_elements(device: torch.device) -> int:
    """How many logits or keys to work on at once: what a CPU's cache holds, or enough to keep a GPU busy."""
    return 2**18 if device.type == "cpu" else 2**25


def tokens_between_syncs(device: torch.device) -> int:
    """Reading a result makes the host wait for a GPU, which then idles until it is given more work."""
    return 1 if device.type == "cpu" else 16


def attention_kernels(device: torch.device) -> AbstractContextManager[Any]:
    """All but cuDNN's, which makes a plan for each new shape, where nearly every pass here has one."""
    if device.type != "cuda":
        return nullcontext()
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])


def release_unused_memory(device: torch.device) -> None:
    """MPS keeps buffers and a compiled graph for every shape that it has seen, until it is told to let go."""
    if device.type == "mps":
        torch.mps.empty_cache()


def most_logits(device: torch.device) -> int:
    """How many logits a pass with gradients may keep. The rest are computed again in the backward pass."""
    return 2**28 if device.type == "cuda" else 2**26


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return str(torch.cpu.get_capabilities().get("cpu_name", "unknown"))
