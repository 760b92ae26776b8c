"""llama.cpp's own batched benchmark, on a Llama of the model's shapes. Only the time matters, so any weights do."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch
from transformers import AutoConfig

PROMPT_TOKENS = 64  # about what a GSM8K question adds to the system prompt that all share
BATCHES = (16, 64)


def write_model(config, path):
    import gguf

    width, heads, key_heads = config.hidden_size, config.num_attention_heads, config.num_key_value_heads
    inner, key_width = config.intermediate_size, width // heads * key_heads
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(width)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(inner)
    writer.add_head_count(heads)
    writer.add_head_count_kv(key_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")

    block = {
        "attn_norm": (width,),
        "attn_q": (width, width),
        "attn_k": (key_width, width),
        "attn_v": (key_width, width),
    }
    block |= {"attn_output": (width, width), "ffn_norm": (width,), "ffn_gate": (inner, width), "ffn_up": (inner, width)}
    block |= {"ffn_down": (width, inner)}
    shapes = {"token_embd": (config.vocab_size, width), "output_norm": (width,)}
    shapes |= {
        f"blk.{index}.{name}": shape for index in range(config.num_hidden_layers) for name, shape in block.items()
    }
    rng = np.random.default_rng(0)
    for name, shape in shapes.items():
        values = 0.02 * rng.standard_normal(shape, dtype=np.float32)
        writer.add_tensor(f"{name}.weight", values + 1 if len(shape) == 1 else values.astype(np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def rates(options, notes):
    """Sampled tokens a second in float16, its usual unquantised form, with the prompts' time included."""
    tokens = options.tokens // 4
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.gguf")
        write_model(AutoConfig.from_pretrained(options.model), path)
        sizes = ["-npp", PROMPT_TOKENS, "-ntg", tokens, "-npl", ",".join(map(str, BATCHES))]
        context = ["-c", max(BATCHES) * (PROMPT_TOKENS + tokens), "-t", torch.get_num_threads()]
        command = ["llama-batched-bench", "-m", path, "--output-format", "jsonl", *sizes, *context]
        printed = subprocess.run(list(map(str, command)), capture_output=True, encoding="utf-8", check=True).stdout
    rows = [json.loads(line) for line in printed.splitlines() if line.startswith("{")]
    # It decodes a quarter of the token limit, and the time for the prompts is shared among three such quarters.
    best = max(rows, key=lambda row: row["speed_tg"])
    notes["batch"] = f"{best['pl']}, the best of {', '.join(map(str, BATCHES))}; decoding alone {best['speed_tg']:.0f}"
    return [3 * best["pl"] * tokens / (best["t_pp"] + 3 * best["t_tg"])]
