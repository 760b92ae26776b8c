"""Loading a model and its tokenizer from the Hub or a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging


@contextmanager
def quietly() -> Iterator[None]:
    """Hide transformers' progress bars, which a saved notebook would keep as dead widgets."""
    previous = logging.set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(previous)


def _load(kind: Any, name: str, **options: Any) -> Any:
    try:
        with quietly():
            return kind.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"Could not load the model {name!r}. Give a causal language model's name on huggingface.co (such as "
            "'HuggingFaceTB/SmolLM2-135M-Instruct') or a folder written by save_pretrained. If the name is right, "
            f"check the connection, and run `hf auth login` for a gated model. Cause: {str(error).splitlines()[0]}"
        ) from error


def full_name(name: str | Path) -> str:
    """A Hub name as it is, and a folder by its absolute path."""
    folder = Path(name).expanduser()
    return str(folder.resolve() if folder.is_dir() else name)


def load_tokenizer(name: str | Path, revision: str | None = None) -> Any:
    return _load(AutoTokenizer, full_name(name), revision=revision)


def load_network(name: str, dtype: torch.dtype, revision: str | None = None) -> Any:
    """The model, frozen and in eval mode for good: with dropout on, we would not train what we sampled."""
    return _load(AutoModelForCausalLM, name, dtype=dtype, revision=revision).eval().requires_grad_(False)
