"""The replies of one call as they are being written: picking each one's next token, and knowing when it ends."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from transformers import TopKLogitsWarper, TopPLogitsWarper

from llmrl_nb.episodes import Tokens
from llmrl_nb.model.chat import tokens_after
from llmrl_nb.model.devices import chunk_elements
from llmrl_nb.seeds import uniform

if TYPE_CHECKING:
    from llmrl_nb.model.language_model import LanguageModel

NOT_FINITE = "The model's output is not finite. Start from a fresh agent or a checkpoint, with a lower lr."
FLOAT32_STEPS = 2**24


@dataclass
class Reply:
    """A sampled reply. `tokens` includes the token that stopped it, and `log_probs` leaves out the `forced` places."""

    tokens: list[int] = field(default_factory=list)
    log_probs: list[float] = field(default_factory=list)
    forced: list[int] = field(default_factory=list)
    value: float = 0.0  # of the prompt
    text: str = ""
    finished: bool = False  # False if it was cut off at the limit


@dataclass
class Replies:
    """A *row* is a reply's number. Its next token is the one whose slice of [0, 1) holds its next random number."""

    model: "LanguageModel"
    prompts: Sequence[Tokens]
    seeds: Sequence[int]
    limit: int
    temperature: float
    stop: Sequence[str | int]
    top_k: int
    top_p: float
    tool: Callable[[int, str], str] | None

    def __post_init__(self) -> None:
        self.stop_ids = {*self.model.stop_tokens, *(item for item in self.stop if not isinstance(item, str))}
        self.stop_texts = [item for item in self.stop if isinstance(item, str)]
        self.longest_stop = max((len(text.encode()) + 1 for text in self.stop_texts), default=0)  # in tokens, at most
        self.all = [Reply() for _ in self.prompts]

    def __getitem__(self, row: int) -> Reply:
        return self.all[row]

    def context(self, row: int) -> Tokens:
        return (*self.prompts[row], *self[row].tokens)

    def is_open(self, row: int) -> bool:
        return not self[row].finished and len(self[row].tokens) < self.limit

    def draw(self, row: int, place: int | None = None) -> float:
        """The random number for a place in a reply, by default the next. It is rounded to what float32 holds."""
        place = len(self[row].tokens) if place is None else place
        return int(uniform(self.seeds[row], place) * FLOAT32_STEPS) / FLOAT32_STEPS

    def pick(self, logits: Tensor, draws: Tensor, likeliest: int = 0) -> Tensor:
        """logits [contexts, vocabulary], draws [contexts, n] -> [contexts, n, (low, high, token, log-probability)]

        Low and high are the ends of the token's slice. The slices of the `likeliest` tokens follow those drawn.
        """
        rows_at_once = max(2 * chunk_elements(logits.device) // logits.shape[1], 1)
        chunks = zip(logits.split(rows_at_once), draws.split(rows_at_once), strict=True)
        return torch.cat([self._pick(*chunk, likeliest) for chunk in chunks])

    def _pick(self, logits: Tensor, draws: Tensor, likeliest: int) -> Tensor:
        if self.temperature not in (0, 1):
            logits = logits / self.temperature
        logits = TopKLogitsWarper(self.top_k)(None, logits) if self.top_k else logits
        logits = TopPLogitsWarper(self.top_p)(None, logits) if self.top_p < 1 else logits
        probabilities = logits.softmax(-1)
        if not self.temperature:
            tokens = probabilities.argmax(-1, keepdim=True).expand_as(draws)
            low, high = torch.zeros_like(draws), torch.ones_like(draws)
        else:
            edges = probabilities.cumsum(-1)
            edges /= edges[:, -1:].clone()
            tokens = torch.searchsorted(edges, draws.contiguous(), right=True).clamp(max=edges.shape[1] - 1)
            if likeliest:
                tokens = torch.cat([tokens, probabilities.topk(min(likeliest, edges.shape[1])).indices], dim=1)
            low = edges.gather(1, (tokens - 1).clamp(min=0)) * (tokens > 0)
            high = edges.gather(1, tokens)
        return torch.stack([low, high, tokens.float(), probabilities.gather(1, tokens).log()], dim=-1)

    def append(self, row: int, token: float, log_prob: float, value: float = 0.0) -> bool:
        """Add a sampled token, and whatever the tool then writes. False if the next token cannot simply follow."""
        if math.isnan(log_prob):
            raise FloatingPointError(NOT_FINITE)
        reply = self[row]
        if not reply.tokens:
            reply.value = value
        reply.tokens.append(int(token))
        reply.log_probs.append(log_prob)
        tail = self.text(reply.tokens[-self.longest_stop :]) if self.longest_stop else ""
        reply.finished = token in self.stop_ids or any(stop in tail for stop in self.stop_texts)
        if self.tool and self.is_open(row) and (text := self.tool(row, self.text(reply.tokens))):
            forced = tokens_after(self.model.tokenizer, self.context(row), text)[: self.limit - len(reply.tokens)]
            reply.forced += range(len(reply.tokens), len(reply.tokens) + len(forced))
            reply.tokens += forced
            return False
        return self.is_open(row)

    def text(self, tokens: list[int]) -> str:
        without_stop = tokens[:-1] if tokens[-1] in self.model.stop_tokens else tokens
        return str(self.model.tokenizer.decode(without_stop))
