"""Sampling replies token by token, each from its own seed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from os.path import commonprefix
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList, TopKLogitsWarper, TopPLogitsWarper

from llmrl_nb.episodes import Tokens
from llmrl_nb.model import devices
from llmrl_nb.model.plain import padded
from llmrl_nb.model.tuned import TunedPath
from llmrl_nb.seeds import uniform

if TYPE_CHECKING:
    from llmrl_nb.model.language_model import LanguageModel

LIKELIEST = 8  # slices remembered for each context
NOT_FINITE = "The model's output is not finite. Start from a fresh agent or a checkpoint, with a lower lr."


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
class Sampler:
    """One call's worth of replies. A token is the one whose slice of [0, 1) holds its row's next random number."""

    model: "LanguageModel"
    prompts: Sequence[Tokens]
    seeds: Sequence[int]
    limit: int
    temperature: float
    stop: Sequence[str | int]
    top_k: int
    top_p: float
    tool: Callable[[int, str], str] | None

    def run(self) -> list[Reply]:
        self.stop_ids = {*self.model.stop_tokens, *(item for item in self.stop if not isinstance(item, str))}
        self.stop_texts = [item for item in self.stop if isinstance(item, str)]
        self.reach = max((len(text.encode()) + 1 for text in self.stop_texts), default=0)  # in tokens, at the most
        self.replies = [Reply() for _ in self.prompts]
        self.trunk = len(commonprefix(list(self.prompts)))  # noqa: RUF071 (tokens, not paths)
        path = self.model.path_for(max(map(len, self.prompts), default=0) + self.limit)
        rows = sorted(range(len(self.prompts)), key=self.prompts.__getitem__)
        while rows := [row for row in rows if self._open(row)]:
            self.model.within_memory(lambda: self._tuned(path, rows) if path else self._plain(rows))
        for reply in self.replies:
            reply.text = self._text(reply.tokens)
        return self.replies

    def _tuned(self, path: TunedPath, rows: list[int]) -> None:
        """One pass for the first rows that fit. Those that end make room for the next."""
        # A context that comes again needs no pass, so long as its number falls in one of the wide slices.
        memo = self.model.memo(f"slices at {self.temperature}, {self.top_k}, {self.top_p}", limit=2**15)
        ahead = min(devices.tokens_between_syncs(self.model.device), self.limit) - 1
        waiting: dict[Tokens, list[int]] = {}
        prompts: set[Tokens] = set()
        nodes = self.trunk
        for row in rows:
            prompt, reply = self.prompts[row], self.replies[row]
            while self._open(row):
                context, draw = (*prompt, *reply.tokens), self._draw(row)
                known = next((each for each in memo.get(context, ()) if each[0] <= draw < each[1]), None)
                if known is None:
                    break
                self._append(row, *known[2:])
            else:
                continue
            if ahead or context not in waiting:
                nodes += max(len(reply.tokens), self.limit // 2) + ahead
                nodes += (len(prompt) - self.trunk) * (prompt not in prompts)
                if waiting and (nodes > 0.7 * path.capacity or len(waiting) >= self.model.token_budget // 2):
                    break
            prompts.add(prompt)
            waiting.setdefault(context, []).append(row)
        if not waiting:
            return
        groups = [[row] for group in waiting.values() for row in group] if ahead else list(waiting.values())
        contexts = [(*self.prompts[row], *self.replies[row].tokens) for row, *_ in groups]
        reading = self.model.read(contexts, [1] * len(contexts), spare=ahead * len(contexts))
        order = [row for (row,) in reading.rows]
        logits, values = reading.logits[order], self.model.value_head(reading.hidden[order]).tolist()
        if ahead:
            return self._run_ahead(path, [row for (row,) in groups], contexts, logits, values, ahead)
        most = max(map(len, groups))
        draws = [[self._draw(row) for row in group] + [0.0] * (most - len(group)) for group in groups]
        picks = self._pick(logits, logits.new_tensor(draws), likeliest=LIKELIEST).tolist()
        for context, group, own, value in zip(contexts, groups, picks, values, strict=True):
            for row, pick in zip(group, own, strict=False):
                self._append(row, pick[2], pick[3], value)
            memo.setdefault(context, set()).update((*pick, value) for pick in own if pick[1] - pick[0] > 1e-3)

    def _run_ahead(
        self, path: TunedPath, rows: list[int], contexts: list[Tokens], logits: Tensor, values: list[float], steps: int
    ) -> None:
        """On a GPU: several tokens for each row before the host looks at any. What follows a stop is thrown away."""
        steps = min(steps, self.model.context - max(map(len, contexts)))
        draws = logits.new_tensor([[[self._draw(row, step)] for row in rows] for step in range(steps + 1)])
        stream, picks = path.run_ahead(contexts, steps), [self._pick(logits, draws[0])]
        next(stream)
        with self.model.autocast():
            for step in range(steps):
                picks.append(self._pick(stream.send(picks[-1][:, 0, 2].long()), draws[step + 1]))
        for row, own, value in zip(rows, torch.cat(picks, dim=1).tolist(), values, strict=True):
            for pick in own:
                if not self._append(row, pick[2], pick[3], value):
                    break

    def _plain(self, rows: list[int]) -> None:
        """transformers' `generate` keeps the cache, whatever its kind, and is told which token to take."""
        rows = rows[: max(self.model.token_budget // 4, 1)]
        values = self.model.values([self.prompts[row] for row in rows])
        begun, fed = [len(self.replies[row].tokens) for row in rows], 0
        if self.model.seq2seq:  # the decoder is fed what a reply already has, one token at a time
            begun = [0] * len(rows)

        def choose(_: Tensor, logits: Tensor) -> Tensor:
            nonlocal fed
            picks = self._pick(logits.float(), logits.new_tensor([[self._draw(row)] for row in rows]).float()).tolist()
            taken = []
            for row, start, (pick,), value in zip(rows, begun, picks, values, strict=True):
                tokens = self.replies[row].tokens
                if self._open(row) and len(tokens) == start + fed:  # else it has ended, or has forced tokens to feed
                    self._append(row, pick[2], pick[3], value)
                taken.append([tokens[min(start + fed, len(tokens) - 1)]])
            fed += 1
            return torch.zeros_like(logits).scatter(1, torch.tensor(taken, device=logits.device), 1.0)

        def finished(ids: Tensor, *_: Any, **__: Any) -> Tensor:
            return torch.full((len(rows),), not any(map(self._open, rows)), device=ids.device)

        contexts = [(*self.prompts[row], *self.replies[row].tokens[:n]) for row, n in zip(rows, begun, strict=True)]
        ids, real = padded(contexts, self.model.device, "right" if self.model.seq2seq else "left")
        network = self.model.network
        own, network.generation_config = network.generation_config, GenerationConfig()  # no top-k or penalties
        try:
            with self.model.autocast():
                network.generate(
                    ids,
                    attention_mask=real.long(),
                    decoder_start_token_id=own.decoder_start_token_id,
                    max_new_tokens=self.limit - min(begun),
                    pad_token_id=0,
                    logits_processor=LogitsProcessorList([choose]),
                    stopping_criteria=[finished],
                )
        finally:
            network.generation_config = own

    def _pick(self, logits: Tensor, draws: Tensor, likeliest: int = 0) -> Tensor:
        """logits [contexts, vocabulary], draws [contexts, n] -> [contexts, n, (low, high, token, log-probability)]

        The slices of the `likeliest` tokens follow those that were drawn.
        """
        if self.temperature not in (0, 1):
            logits = logits / self.temperature
        logits = TopKLogitsWarper(self.top_k)(None, logits) if self.top_k else logits
        logits = TopPLogitsWarper(self.top_p)(None, logits) if self.top_p < 1 else logits
        odds = logits.softmax(-1)
        if self.temperature:
            edges = odds.cumsum(-1)
            edges /= edges[:, -1:].clone()
            tokens = torch.searchsorted(edges, draws, right=True).clamp(max=edges.shape[1] - 1)
            tokens = torch.cat([tokens, odds.topk(min(likeliest, odds.shape[1])).indices], dim=1)
            low, high = edges.gather(1, (tokens - 1).clamp(min=0)) * (tokens > 0), edges.gather(1, tokens)
        else:
            tokens, low, high = odds.argmax(-1, keepdim=True).expand_as(draws), 0 * draws, 0 * draws + 1
        return torch.stack([low, high, tokens.float(), odds.gather(1, tokens).log()], dim=-1)

    def _draw(self, row: int, ahead: int = 0) -> float:
        """Rounded down to what float32 holds exactly."""
        return int(uniform(self.seeds[row], len(self.replies[row].tokens) + ahead) * 2**24) / 2**24

    def _open(self, row: int) -> bool:
        return not self.replies[row].finished and len(self.replies[row].tokens) < self.limit

    def _append(self, row: int, token: float, log_prob: float, value: float) -> bool:
        """Add a sampled token, and whatever the tool then writes. False if the next token cannot simply follow."""
        if log_prob != log_prob:
            raise FloatingPointError(NOT_FINITE)
        reply = self.replies[row]
        reply.value = reply.value if reply.tokens else value
        reply.tokens.append(int(token))
        reply.log_probs.append(log_prob)
        tail = self._text(reply.tokens[-self.reach :]) if self.reach else ""
        reply.finished = token in self.stop_ids or any(stop in tail for stop in self.stop_texts)
        if self.tool and self._open(row) and (text := self.tool(row, self._text(reply.tokens))):
            forced = self.model.tokenizer.encode(text, add_special_tokens=False)[: self.limit - len(reply.tokens)]
            reply.forced += range(len(reply.tokens), len(reply.tokens) + len(forced))
            reply.tokens += forced
            return False
        return self._open(row)

    def _text(self, tokens: list[int]) -> str:
        return str(self.model.tokenizer.decode(tokens[: -1 if tokens[-1] in self.model.stop_tokens else None]))
