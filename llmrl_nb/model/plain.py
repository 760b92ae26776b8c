"""The plain path: padded batches through the model's own forward pass. It serves any architecture."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from llmrl_nb.episodes import Tokens


class Reading(NamedTuple):
    """The model's output at the positions that were asked for."""

    hidden: Tensor  # [positions, width]
    logits: Tensor  # [positions, vocabulary], float32
    rows: list[list[int]]  # for each sequence, where its positions are in the two tensors


def read(network: Any, sequences: Sequence[Tokens], tails: Sequence[int], columns: Tensor | None = None) -> Reading:
    """Read the last `tails[i]` positions of each sequence. `columns` picks some of the vocabulary."""
    ids = pad_sequence([torch.tensor(sequence) for sequence in sequences], batch_first=True)
    lengths = torch.tensor([len(sequence) for sequence in sequences])[:, None]
    positions = torch.arange(ids.shape[1])
    real = positions < lengths
    wanted = real & (positions >= lengths - torch.tensor(tails)[:, None])
    hidden: list[Tensor] = []

    def keep_wanted(_: Any, inputs: tuple[Tensor, ...]) -> Tensor:
        hidden.append(inputs[0][wanted.to(network.device)])
        return hidden[0][None]

    # Narrowing the head's input, and not calling it ourselves, keeps a model's own scaling of its logits.
    with network.get_output_embeddings().register_forward_pre_hook(keep_wanted):
        output = network(ids.to(network.device), attention_mask=real.long().to(network.device), use_cache=False)
    logits = output.logits[0].float()
    rows = [part.tolist() for part in torch.arange(sum(tails)).split(list(tails))]
    return Reading(hidden[0], logits if columns is None else logits[:, columns], rows)
