"""A LanguageModel around a transformers or peft model that the user has already loaded."""

from functools import cached_property
from typing import Any

import torch
from peft import PeftModel
from transformers import PreTrainedModel

from llmrl_nb import digests
from llmrl_nb.model import devices
from llmrl_nb.model.language_model import LanguageModel
from llmrl_nb.seeds import derive


class Adopted(LanguageModel):
    """It trains, in place, whichever of the model's weights require gradients."""

    def __init__(self, model: Any, tokenizer: Any, device: object, seed: int) -> None:
        if not isinstance(model, PeftModel | PreTrainedModel):
            raise TypeError(
                f"Give a plain transformers or peft model, not {type(model).__name__}. Load it with "
                "AutoModelForCausalLM.from_pretrained: the value head is added here."
            )
        network = model.get_base_model() if isinstance(model, PeftModel) else model
        if not network.num_parameters(only_trainable=True):
            raise ValueError("None of this model's weights can be trained. Load an adapter with is_trainable=True.")
        if not getattr(network, "is_quantized", False):
            network.to(devices.pick_device(str(device)))
        self.device, self.dtype = network.device, network.dtype
        if network is model:
            network.float()  # small steps would round away in bfloat16
        model.eval()
        self.name, self.tokenizer, self.base = network.name_or_path, tokenizer, network
        self.pretrained, self.quantised, self.token_budget = True, None, devices.token_budget(self.device)
        self.revision, self.source_files = None, []
        self._inspect(tuned=True)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive("weights", seed))
            self._use(model)
        self.all_weights = self.weights

    @cached_property
    def base_digest(self) -> str:  # type: ignore[override]
        """From the weights themselves, since the user may have changed them after loading."""
        adapter = self.weights if isinstance(self.wrapped, PeftModel) else ()
        named = self.base.named_parameters()
        return digests.of_tensors(weight for name, weight in named if "lora_" not in name and name not in adapter)

    def trainable(self, rank: int, alpha: float, layers: int | None, seed: int) -> LanguageModel:
        return self
