"""The agent: history -> prompt -> reply -> action."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from llmrl_nb.checks import check_count, check_name, check_number
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.model import LanguageModel
from llmrl_nb.model.chat import Chat, Prompt, spaced
from llmrl_nb.model.loading import is_seq2seq, load_tokenizer
from llmrl_nb.model.scoring import Scores, entropy, score_choices, score_replies
from llmrl_nb.seeds import derive, draw
from llmrl_nb.tasks.base import MODES, Task

MARKER = "Action:"  # in reason mode, what follows the last of these is the action
INSTRUCTIONS = {
    "choose": "Actions: {actions}.",
    "direct": "Reply with one action and nothing else: {actions}.",
    "reason": f"Think briefly, then end with '{MARKER}' and one action: {{actions}}.",
}


class Agent:
    """A language model as a policy, with an adapter and a value head of its own.

    `mode`: "choose" scores the task's actions and samples among them, "direct" writes the action, and
    "reason" writes a thought first. `history` is how many earlier turns the prompt shows. LoRA goes on
    the top `lora_layers` blocks (None: all of them), and `lora_rank=0` trains all weights.

    `layout`: in "chat", each observation is a user message. In "transcript", the default unless the agent
    reasons, it is part of the assistant's own text, right before the action, where a small model can use it.
    "numbered" is GLAM's plain list, with no chat template, and the default for an encoder-decoder model.
    """

    def __init__(
        self,
        model: str | Path | LanguageModel = "HuggingFaceTB/SmolLM2-135M-Instruct",
        mode: str = "choose",
        seed: int = 0,
        *,
        history: int = 0,
        scoring: str = "sum",
        temperature: float = 1.0,
        max_new_tokens: int | None = None,
        layout: str | None = None,
        instruction: str | None = None,
        chat_template: str | None = None,
        lora_rank: int = 8,
        lora_alpha: float = 16,
        lora_layers: int | None = 2,
        pretrained: bool = True,
        gradient_checkpointing: bool = False,
        device: str = "auto",
        dtype: str = "auto",
    ) -> None:
        check_name("mode", mode, MODES)
        check_name("scoring", scoring, ("sum", "token", "word"))
        check_name("layout", layout or "chat", ("chat", "transcript", "numbered"))
        self.mode, self.history, self.scoring, self.temperature = mode, history, scoring, temperature
        self.max_new_tokens = (48 if mode == "reason" else 8) if max_new_tokens is None else max_new_tokens
        self.instruction = INSTRUCTIONS[mode] if instruction is None else instruction
        for name, count in {"seed": seed, "history": history, "lora_rank": lora_rank}.items():
            check_count(name, count, least=0)
        check_count("lora_layers", 1 if lora_layers is None else lora_layers)
        check_count("max_new_tokens", self.max_new_tokens)
        check_number("temperature", temperature, zero=False)
        check_number("lora_alpha", lora_alpha, zero=False)
        if isinstance(model, LanguageModel):
            tokenizer, seq2seq = model.tokenizer, model.seq2seq
        else:  # the weights come last, so that a model without a template is refused before their download
            tokenizer, seq2seq = load_tokenizer(model), is_seq2seq(model)
        self.layout = layout or ("numbered" if seq2seq else "chat" if mode == "reason" else "transcript")
        self.chat = Chat(tokenizer, chat_template, self.layout == "numbered", seq2seq)
        if not isinstance(model, LanguageModel):
            model = LanguageModel(model, device, dtype, pretrained=pretrained)
        elif model.pretrained and not pretrained:
            raise ValueError("This LanguageModel is already loaded. Pass pretrained=False to it, or give its name.")
        self.model = model.trainable(lora_rank, lora_alpha, lora_layers, seed)
        self.model.checkpointing = gradient_checkpointing
        self._fixed: dict[str, Any] = {"seed": seed, "chat_template": chat_template, "pretrained": model.pretrained}
        self._fixed |= {"lora_rank": lora_rank, "lora_alpha": lora_alpha, "lora_layers": lora_layers}
        self._encode = lru_cache(maxsize=4096)(self.chat.prompt)

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that build this agent again."""
        own = {
            name: getattr(self, name)
            for name in ("mode", "history", "scoring", "temperature", "max_new_tokens", "layout", "instruction")
        }
        dtype = self.model.quantised or str(self.model.dtype).removeprefix("torch.")
        return {"model": self.model.name, "dtype": dtype} | own | self._fixed

    def prompt(self, task: Task, episode: Episode) -> Prompt:
        """The next turn's prompt. If it is too long the oldest turns go, never the system prompt or the goal."""
        seen = episode.observation
        instruction = self.instruction.replace("{actions}", ", ".join(task.actions))
        system = " ".join(filter(None, (task.system_prompt, task.goal(seen), instruction)))
        prefill = "" if self.mode == "reason" else task.prefill
        past = episode.turns[-self.history :] if self.history else []
        while True:
            told = [task.describe(turn.observation) for turn in past] + [task.describe(seen)]
            said = [prefill + turn.reply for turn in past] + [prefill]
            if self.layout == "chat":
                chat = [item for a, b in zip(told, said, strict=True) for item in (("user", a), ("assistant", b))]
                prompt = self._encode((("system", system), *chat[:-1]), prefill, tuple(task.actions))
            elif self.layout == "numbered":
                replies = [turn.reply for turn in past] + [""]
                lines = [
                    f"Observation {n}: {a}\nAction {n}:{b}" for n, (a, b) in enumerate(zip(told, replies, strict=True))
                ]
                prompt = self._encode((), "\n".join([system, *lines]), tuple(task.actions))
            else:
                transcript = "\n".join(f"{a} {b.lstrip()}" for a, b in zip(told, said, strict=True))
                prompt = self._encode((("system", system), ("user", task.opening)), transcript, tuple(task.actions))
            reply = max(map(len, prompt.candidates)) if self.mode == "choose" else self.max_new_tokens
            if not past or len(prompt.ids) + reply <= self.model.context:
                self.model.check_length(len(prompt.ids) + reply)
                return prompt
            past = past[1:]

    def act(self, task: Task, episodes: Sequence[Episode], greedy: bool = False) -> list[Turn]:
        """The next turn of each episode."""
        check_name(f"mode for {type(task).__name__}", self.mode, task.modes)
        prompts = [self.prompt(task, episode) for episode in episodes]
        turns = [Turn(e.observation, None, p.text, prompt_ids=p.ids) for e, p in zip(episodes, prompts, strict=True)]
        seeds = [derive(episode.seed, episode.number, len(episode.turns)) for episode in episodes]
        if self.mode == "choose":
            for turn, prompt, (log_policy, value), seed in zip(
                turns, prompts, self._choose(prompts), seeds, strict=True
            ):
                odds = tuple(map(math.exp, log_policy))
                action = odds.index(max(odds)) if greedy else draw(odds, seed)
                turn.action, turn.log_probs, turn.value = action, (log_policy[action],), value
                turn.candidates, turn.probabilities = prompt.candidates, odds
                turn.reply, turn.reply_ids = spaced(prompt.text, task.actions[action]), prompt.candidates[action]
        else:
            temperature, stop = 0.0 if greedy else self.temperature, ["\n"] if self.mode == "direct" else []
            replies = self.model.sample([p.ids for p in prompts], self.max_new_tokens, temperature, stop, seeds)
            for turn, reply in zip(turns, replies, strict=True):
                turn.action, turn.log_probs, turn.value = (
                    self.parse(task, reply.text),
                    tuple(reply.log_probs),
                    reply.value,
                )
                turn.reply, turn.reply_ids = reply.text, tuple(reply.tokens)
        return turns

    def parse(self, task: Task, reply: str) -> int | None:
        """The action in a written reply, or None. Nothing is guessed."""
        if self.mode == "direct":
            return task.parse(reply)
        _, *answers = re.split(re.escape(MARKER), reply, flags=re.IGNORECASE)
        return task.parse(answers[-1]) if answers else None

    def score(self, turns: Sequence[Turn]) -> Scores:
        """The turns' decisions under the present weights, with gradients, from the ids that were really used."""
        if self.mode != "choose":
            return score_replies(self.model, [(turn.prompt_ids, turn.reply_ids) for turn in turns], self.temperature)
        choices = [(turn.prompt_ids, turn.candidates) for turn in turns]
        log_policy, values = score_choices(self.model, choices, self.temperature, self.scoring)
        actions = torch.tensor([[turn.action or 0] for turn in turns], device=log_policy.device)
        return Scores(log_policy.gather(1, actions)[:, 0], entropy(log_policy), values)

    def values(self, task: Task, episodes: Sequence[Episode]) -> list[float]:
        """The critic's estimate of where each episode stands."""
        return self.model.values([self.prompt(task, episode).ids for episode in episodes])

    def parameters(self) -> list[torch.Tensor]:
        """The weights that training moves, for an optimiser of your own."""
        return list(self.model.weights.values())

    def action_probabilities(self, task: Task, observations: Sequence[Any]) -> NDArray[Any]:
        """[observations, actions]: the policy in choose mode, with no history."""
        if self.mode != "choose":
            raise ValueError(f"action_probabilities needs mode='choose'. In {self.mode} mode, use rl.evaluate.")
        prompts = [self.prompt(task, Episode(0, observation=observation)) for observation in observations]
        return np.exp([log_policy for log_policy, _ in self._choose(prompts)]).reshape(-1, len(task.actions))

    def _choose(self, prompts: Sequence[Prompt]) -> list[tuple[list[float], float]]:
        return self.model.choose([(p.ids, p.candidates) for p in prompts], self.temperature, self.scoring)
