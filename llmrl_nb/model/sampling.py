"""Sampling replies token by token, each from its own seed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList

from llmrl_nb.episodes import Tokens
from llmrl_nb.model.plain import padded
from llmrl_nb.seeds import uniform

if TYPE_CHECKING:
    from llmrl_nb.model.language_model import LanguageModel

BATCH = 64  # distinct contexts whose logits are held at once
SHORT = 4  # the distributions of a reply's first tokens are remembered, since those contexts repeat
NOT_FINITE = "The model's output is not finite. Start from a fresh agent or a checkpoint, with a lower lr."


@dataclass
class Reply:
    """A sampled reply. `tokens` includes the token that stopped it."""

    tokens: list[int] = field(default_factory=list)
    log_probs: list[float] = field(default_factory=list)
    value: float = 0.0  # of the prompt
    text: str = ""
    finished: bool = False  # False if it was cut off at the limit


class Distribution(NamedTuple):
    log_probs: Tensor  # [vocabulary]
    cumulative: Tensor  # [vocabulary]
    value: float


class Sampler:
    """One call's worth of replies."""

    def __init__(
        self,
        model: "LanguageModel",
        prompts: Sequence[Tokens],
        seeds: Sequence[int],
        limit: int,
        temperature: float,
        stop: Sequence[str | int],
    ) -> None:
        self.model, self.prompts, self.seeds, self.limit, self.temperature = model, prompts, seeds, limit, temperature
        self.stop_ids = {*model.stop_tokens, *(item for item in stop if not isinstance(item, str))}
        self.stop_texts = [item for item in stop if isinstance(item, str)]
        self.replies = [Reply() for _ in prompts]

    def run(self) -> list[Reply]:
        size = max(map(len, self.prompts), default=0) + self.limit
        path = self.model.path_for(size)
        width = (path.capacity - 1) // size if path else BATCH  # the rows in flight must fit the cache
        order = sorted(range(len(self.prompts)), key=self.prompts.__getitem__)
        for start in range(0, len(order), width):
            (self._tuned if path else self._plain)(order[start : start + width])
        for reply in self.replies:
            reply.text = self._text(reply)
        return self.replies

    def _tuned(self, rows: list[int]) -> None:
        for step in range(self.limit):
            waiting: dict[Tokens, list[int]] = {}
            for row in rows:
                if not self.replies[row].finished:
                    waiting.setdefault((*self.prompts[row], *self.replies[row].tokens), []).append(row)
            contexts = list(waiting)
            for start in range(0, len(contexts), BATCH):
                batch = contexts[start : start + BATCH]
                self._extend([waiting[context] for context in batch], self._next(batch, remember=step < SHORT))

    def _next(self, contexts: list[Tokens], remember: bool) -> list[Distribution]:
        memo = self.model.memo("next token", limit=2**25 // self.model.vocabulary) if remember else {}
        if new := [context for context in contexts if (context, self.temperature) not in memo]:
            reading = self.model.read(new, [1] * len(new))
            order = [row for (row,) in reading.rows]
            found = self._distributions(reading.logits[order], self.model.value_head(reading.hidden[order]).tolist())
            memo.update(zip([(context, self.temperature) for context in new], found, strict=True))
        return [memo[context, self.temperature] for context in contexts]

    def _plain(self, rows: list[int]) -> None:
        """transformers' `generate` keeps the cache, whatever its kind, and is told which token to take."""
        values = self.model.values([self.prompts[row] for row in rows])

        def choose(_: Tensor, logits: Tensor) -> Tensor:
            live = [index for index, row in enumerate(rows) if not self.replies[row].finished]
            found = self._distributions(logits[live].float(), [values[index] for index in live])
            self._extend([[rows[index]] for index in live], found)
            taken = torch.tensor([self.replies[row].tokens[-1:] for row in rows], device=logits.device)
            return torch.zeros_like(logits).scatter(1, taken, 1.0)

        def finished(ids: Tensor, *_: Any, **__: Any) -> Tensor:
            return torch.full((len(rows),), all(self.replies[row].finished for row in rows), device=ids.device)

        side = "right" if self.model.seq2seq else "left"
        ids, real = padded([self.prompts[row] for row in rows], self.model.device, side)
        network = self.model.network
        own, network.generation_config = network.generation_config, GenerationConfig()  # no top-k or penalties
        try:
            with self.model.autocast():
                network.generate(
                    ids,
                    attention_mask=real.long(),
                    decoder_start_token_id=own.decoder_start_token_id,
                    max_new_tokens=self.limit,
                    pad_token_id=0,
                    logits_processor=LogitsProcessorList([choose]),
                    stopping_criteria=[finished],
                )
        finally:
            network.generation_config = own

    def _distributions(self, logits: Tensor, values: list[float]) -> list[Distribution]:
        log_probs = (logits / (self.temperature or 1.0)).log_softmax(-1)
        cumulative = log_probs.exp().cumsum(-1)
        if not cumulative[:, -1].isfinite().all():
            raise FloatingPointError(NOT_FINITE)
        return [Distribution(*parts) for parts in zip(log_probs, cumulative / cumulative[:, -1:], values, strict=True)]

    def _extend(self, groups: list[list[int]], distributions: list[Distribution]) -> None:
        """Give each row of each group one more token, from its group's distribution."""
        rows = [row for group in groups for row in group]
        # Capped below 1, which float32 would round up to.
        draws = torch.tensor([min(uniform(self.seeds[row], len(self.replies[row].tokens)), 1 - 2**-24) for row in rows])
        parts = draws.to(self.model.device).split([len(group) for group in groups])
        picks = [
            torch.searchsorted(each.cumulative, part, right=True)
            if self.temperature
            else each.log_probs.argmax().expand(len(part))
            for each, part in zip(distributions, parts, strict=True)
        ]
        log_probs = torch.cat([each.log_probs[pick] for each, pick in zip(distributions, picks, strict=True)]).tolist()
        values = [each.value for each, group in zip(distributions, groups, strict=True) for _ in group]
        for row, token, log_prob, value in zip(rows, torch.cat(picks).tolist(), log_probs, values, strict=True):
            reply = self.replies[row]
            reply.value = reply.value if reply.tokens else value
            reply.tokens.append(token)
            reply.log_probs.append(log_prob)
            text = self._text(reply) if self.stop_texts else ""
            reply.finished = token in self.stop_ids or any(stop in text for stop in self.stop_texts)

    def _text(self, reply: Reply) -> str:
        ended = reply.tokens[-1] in self.model.stop_tokens
        return str(self.model.tokenizer.decode(reply.tokens[: -1 if ended else None]))
