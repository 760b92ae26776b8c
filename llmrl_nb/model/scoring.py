"""Log-probabilities of given replies, and of a choice among candidates. Gradients flow where enabled."""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from llmrl_nb.episodes import Tokens
from llmrl_nb.model.devices import most_logits
from llmrl_nb.model.vocabulary import Picked

if TYPE_CHECKING:
    from llmrl_nb.model.language_model import LanguageModel

Choice = tuple[Tokens, tuple[Tokens, ...]]  # a prompt and its candidates


class Scores(NamedTuple):
    log_probs: Tensor  # [decisions]
    entropy: Tensor  # [decisions]
    values: Tensor  # [decisions], each read just before its decision


def score_replies(model: "LanguageModel", pairs: Sequence[tuple[Tokens, Tokens]], temperature: float) -> Scores:
    """Every token of every (prompt, reply) is a decision. A repeated pair is computed once."""
    distinct = list(dict.fromkeys(pairs))
    contexts = [prompt + reply[:-1] for prompt, reply in distinct]
    parts: list[Scores] = []
    place: dict[tuple[Tokens, Tokens], int] = {}  # where a pair's first token is in `parts`
    done = 0
    for batch in model.reply_batches(distinct):
        replies = [distinct[index][1] for index in batch]
        parts.append(_score_micro_batch(model, [contexts[index] for index in batch], replies, temperature))
        for index, reply in zip(batch, replies, strict=True):
            place[distinct[index]] = done
            done += len(reply)
    joined = Scores(*(torch.cat(column) for column in zip(*parts, strict=True)))
    tokens = [place[pair] + offset for pair in pairs for offset in range(len(pair[1]))]
    return Scores(*(column[tokens] for column in joined))


def _score_micro_batch(
    model: "LanguageModel", contexts: Sequence[Tokens], replies: Sequence[Tokens], temperature: float
) -> Scores:
    """[tokens of the replies]. A long reply over a large vocabulary has more logits than fit in memory at once."""
    lengths = [len(reply) for reply in replies]
    most_positions = max(most_logits(model.device) // model.vocabulary, 1)
    path = model.path_for(max(map(len, contexts))) if sum(lengths) > most_positions else None
    no_logits = torch.zeros(0, dtype=torch.long, device=model.device)
    hidden, logits, rows = model.read(contexts, lengths, no_logits if path else None)
    positions, tokens = (torch.tensor(list(chain(*lists)), device=model.device) for lists in (rows, replies))
    values = model.value_head(hidden)[positions]
    if path is None:
        log_probs, entropies = Picked.apply(logits, positions, tokens, temperature)
        return Scores(log_probs, entropies[positions], values)

    def score_part(part_hidden: Tensor, part_tokens: Tensor) -> tuple[Tensor, Tensor]:
        with model.autocast():
            part_logits = path.logits(part_hidden)
        return Picked.apply(part_logits, torch.arange(len(part_tokens), device=model.device), part_tokens, temperature)

    parts = zip(hidden[positions].split(most_positions), tokens.split(most_positions), strict=True)
    log_probs, entropies = zip(*(checkpoint(score_part, *part, use_reentrant=False) for part in parts), strict=True)
    return Scores(torch.cat(log_probs), torch.cat(entropies), values)


def score_choices(
    model: "LanguageModel", choices: Sequence[Choice], temperature: float, per: str = "sum"
) -> tuple[Tensor, Tensor]:
    """The log-policy [choices, candidates] and values [choices]. A repeated choice is computed once.

    The policy is softmax(score / temperature), where a score is the sum of a candidate's log-probabilities,
    or that sum `per` "token" or "word".
    """
    index = {choice: row for row, choice in enumerate(dict.fromkeys(choices))}
    most = max(len(own) for _, own in index)
    even = [(prompt, own + own[:1] * (most - len(own))) for prompt, own in index]  # repeats cost nothing
    single = all(len(candidate) == 1 for _, candidates in index for candidate in candidates)
    single &= per != "word"  # one token may be two words, and unequal divisors would not cancel the normaliser
    scores, values = (_single_tokens if single else _many_tokens)(model, even)
    if per != "sum":
        lengths = {c: len(c if per == "token" else model.tokenizer.decode(c).split()) for _, own in even for c in own}
        scores = scores / scores.new_tensor([[lengths[candidate] or 1 for candidate in own] for _, own in even])
    padding = torch.arange(most) >= torch.tensor([[len(own)] for _, own in index])
    rows = [index[choice] for choice in choices]
    return (scores / temperature).masked_fill(padding.to(scores.device), -1e4).log_softmax(-1)[rows], values[rows]


@torch.no_grad()
def token_values(model: "LanguageModel", pairs: Sequence[tuple[Tokens, Tokens]]) -> list[list[float]]:
    """For each (prompt, reply), the critic's estimate just before each of the reply's tokens."""
    found: list[list[float]] = [[] for _ in pairs]
    no_logits = torch.zeros(0, dtype=torch.long, device=model.device)
    for batch in model.reply_batches(pairs):
        contexts = [pairs[index][0] + pairs[index][1][:-1] for index in batch]
        hidden, _, rows = model.read(contexts, [len(pairs[index][1]) for index in batch], no_logits)
        values = model.value_head(hidden).tolist()
        for index, own in zip(batch, rows, strict=True):
            found[index] = [values[row] for row in own]
    return found


def _single_tokens(model: "LanguageModel", choices: list[Choice]) -> tuple[Tensor, Tensor]:
    """The vocabulary's normaliser cancels in the softmax, so only the candidates' own logits are needed."""
    tokens = torch.tensor([[token for (token,) in candidates] for _, candidates in choices])
    columns, where = (part.to(model.device) for part in tokens.unique(return_inverse=True))
    order: list[int] = []
    scores, values = [], []
    for batch in model.micro_batches([prompt for prompt, _ in choices]):
        hidden, logits, rows = model.read([choices[index][0] for index in batch], [1] * len(batch), columns)
        flat = [row for (row,) in rows]
        scores.append(logits[flat].gather(1, where[batch]))
        values.append(model.value_head(hidden[flat]))
        order += batch
    back = torch.tensor(order).argsort()
    return torch.cat(scores)[back], torch.cat(values)[back]


def _many_tokens(model: "LanguageModel", choices: list[Choice]) -> tuple[Tensor, Tensor]:
    pairs = [(prompt, candidate) for prompt, candidates in choices for candidate in candidates]
    scores = score_replies(model, pairs, temperature=1.0)
    lengths = [len(reply) for _, reply in pairs]
    sums = torch.stack([part.sum() for part in scores.log_probs.split(lengths)])
    return sums.view(len(choices), -1), scores.values[[0, *accumulate(lengths)][: -1 : len(choices[0][1])]]


def entropy(log_probs: Tensor) -> Tensor:
    """[..., options] -> [...], in nats."""
    return -(log_probs.exp() * log_probs.clamp(min=-1e4)).sum(-1)
