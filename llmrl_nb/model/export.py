"""Writing a trained model as an ordinary transformers folder, with its adapter merged into its weights."""

from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from peft import PeftModel, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict

from llmrl_nb.model.loading import load_network, quietly

if TYPE_CHECKING:
    from llmrl_nb.model.language_model import LanguageModel


def export(model: "LanguageModel", folder: Path, chat_template: str | None) -> None:
    """In float32, since bfloat16 would round away most of a small update. The model itself is left as it was."""
    if model.quantised:
        network = get_peft_model(
            load_network(model.name, torch.float32, model.revision), model.wrapped.active_peft_config
        )
        set_peft_model_state_dict(network, get_peft_model_state_dict(model.wrapped, save_embedding_layers=False))
    else:
        network = deepcopy(model.wrapped).to("cpu", torch.float32)
    if isinstance(network, PeftModel):
        network = network.merge_and_unload()
    network.generation_config.eos_token_id = list(dict.fromkeys(model.stop_tokens))
    tokenizer = deepcopy(model.tokenizer)
    tokenizer.chat_template = chat_template or tokenizer.chat_template
    with quietly():
        network.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
