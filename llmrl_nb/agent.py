"""The agent: history -> prompt -> reply -> action."""

import math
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
from llmrl_nb.model.scoring import Scores, entropy, score_choices, score_replies, token_values
from llmrl_nb.prompts import flatten, lay_out, split_reply
from llmrl_nb.seeds import derive, draw
from llmrl_nb.tasks.base import MODES, Task, WritingTask

INSTRUCTIONS = {
    "choose": "Actions: {actions}.",
    "direct": "Reply with one action and nothing else: {actions}.",
    "reason": "Think {length}, then end with '{marker}' and one action: {actions}.",
}


class Agent:
    """A language model as a policy, with an adapter and a value head of its own.

    `mode`: "choose" scores the task's actions and samples among them, "direct" writes the action, and
    "reason" writes a thought first. `history` is how many earlier turns the prompt shows. LoRA goes on
    the top `lora_layers` blocks (None: all of them), and `lora_rank=0` trains all weights.

    In "reason", the action follows the last `marker`, and `thought_words` asks for a thought of at most that
    length. A `reminder` opens the observation after an invalid reply.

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
        marker: str = "Action:",
        thought_words: int | None = None,
        reminder: str | None = None,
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
        if not (isinstance(marker, str) and marker.strip()):
            raise ValueError(f"marker must be some text, such as 'final answer:', not {marker!r}.")
        check_count("thought_words", 1 if thought_words is None else thought_words)
        self.marker, self.thought_words, self.reminder = marker.strip(), thought_words, reminder
        usual = 2 * (thought_words or 16) + 16 if mode == "reason" else 8
        self.max_new_tokens, self._own_limit = usual if max_new_tokens is None else max_new_tokens, max_new_tokens
        self.narrowing: dict[str, Any] = {}  # top_k and top_p, which only an evaluation sets
        length = f"in at most {thought_words} words" if thought_words else "briefly"
        self.instruction = INSTRUCTIONS[mode] if instruction is None else instruction
        self.instruction = self.instruction.replace("{length}", length).replace("{marker}", self.marker)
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
        self._piece = lru_cache(maxsize=None)(lambda token: str(tokenizer.decode([token])))

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that build this agent again."""
        names = ("mode", "history", "scoring", "temperature", "max_new_tokens", "layout", "instruction", "marker")
        own = {name: getattr(self, name) for name in (*names, "thought_words", "reminder")}
        dtype = self.model.quantised or str(self.model.dtype).removeprefix("torch.")
        return {"model": self.model.name, "dtype": dtype} | own | self._fixed

    def token_limit(self, task: Task) -> int:
        return task.reply_tokens if isinstance(task, WritingTask) and not self._own_limit else self.max_new_tokens

    def prompt(self, task: Task, episode: Episode) -> Prompt:
        """The next turn's prompt. If it is too long the oldest turns go, never the system prompt or the goal."""
        shown = min(self.history, len(episode.turns))
        names = tuple(task.choices(episode.observation))
        if self.mode == "choose" and not names:
            raise ValueError(f"{type(task).__name__} lists no actions to choose from. Use mode='direct' or 'reason'.")
        while True:
            if isinstance(task, WritingTask):
                messages, begun = task.conversation(episode.observation)
                messages, begun = (messages, begun) if self.layout != "numbered" else ((), flatten(messages, begun))
            else:
                messages, begun = lay_out(self, task, episode, shown)
            prompt = self._encode(tuple(messages), begun, names)
            reply = max(map(len, prompt.candidates)) if self.mode == "choose" else self.token_limit(task)
            if not shown or len(prompt.ids) + reply <= self.model.context:
                self.model.check_length(len(prompt.ids) + reply)
                return prompt
            shown -= 1

    def act(self, task: Task, episodes: Sequence[Episode], greedy: bool = False) -> list[Turn]:
        """The next turn of each episode."""
        check_name(f"mode for {type(task).__name__}", self.mode, task.modes)
        prompts = [self.prompt(task, episode) for episode in episodes]
        turns = [Turn(e.observation, None, p.text, prompt_ids=p.ids) for e, p in zip(episodes, prompts, strict=True)]
        seeds = [derive(episode.seed, episode.number, len(episode.turns)) for episode in episodes]
        if self.mode == "choose":
            policies = self._choose(prompts)
            for turn, prompt, (log_policy, value), seed in zip(turns, prompts, policies, seeds, strict=True):
                odds = tuple(map(math.exp, log_policy))
                index = draw(odds, seed, greedy)
                name = task.choices(turn.observation)[index]
                turn.action, turn.log_probs, turn.value = task.action_of(name), (log_policy[index],), value
                turn.candidates, turn.probabilities = prompt.candidates, odds
                turn.reply, turn.reply_ids = spaced(prompt.text, name), prompt.candidates[index]
            return turns
        options: dict[str, Any] = {"stop": ["\n"] if self.mode == "direct" else [], "seed": seeds, **self.narrowing}
        if isinstance(task, WritingTask):
            options |= {"stop": task.stop, "tool": lambda _, text: task.tool(text)}
        temperature = 0.0 if greedy else self.temperature
        replies = self.model.sample([p.ids for p in prompts], self.token_limit(task), temperature, **options)
        for turn, reply in zip(turns, replies, strict=True):
            turn.action, turn.value = self.parse(task, reply.text, turn.observation), reply.value
            turn.reply, turn.reply_ids, turn.log_probs = reply.text, tuple(reply.tokens), tuple(reply.log_probs)
            turn.forced, turn.cut_off = tuple(reply.forced), not reply.finished
            turn.pieces = tuple(map(self._piece, reply.tokens))
            if self.mode == "reason" and not isinstance(task, WritingTask):
                turn.thought = split_reply(reply.text, self.marker)[0]
        return turns

    def parse(self, task: Task, reply: str, observation: Any = None) -> Any:
        """The action in a written reply, or None. Nothing is guessed."""
        if self.mode == "direct" or isinstance(task, WritingTask):
            return task.read(reply, observation)
        _, answer = split_reply(reply, self.marker)
        return None if answer is None else task.read(answer, observation)

    def score(self, turns: Sequence[Turn]) -> Scores:
        """The turns' decisions under the present weights, with gradients, from the ids that were really used."""
        if self.mode != "choose":
            scores = score_replies(self.model, [(turn.prompt_ids, turn.reply_ids) for turn in turns], self.temperature)
            own = [place not in turn.forced for turn in turns for place in range(len(turn.reply_ids))]
            return scores if all(own) else Scores(*(column[np.flatnonzero(own)] for column in scores))
        choices = [(turn.prompt_ids, turn.candidates) for turn in turns]
        log_policy, values = score_choices(self.model, choices, self.temperature, self.scoring)
        taken = torch.tensor([[_chosen(turn)] for turn in turns], device=log_policy.device)
        return Scores(log_policy.gather(1, taken)[:, 0], entropy(log_policy), values)

    def decision_values(self, turns: Sequence[Turn]) -> list[list[float]]:
        """For each turn, the critic's estimate just before each decision. The first is the state's own."""
        if self.mode == "choose":
            return [[turn.value] for turn in turns]
        values = token_values(self.model, [(turn.prompt_ids, turn.reply_ids) for turn in turns])
        return [np.delete(own, list(turn.forced)).tolist() for turn, own in zip(turns, values, strict=True)]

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
        if any(task.choices(observation) is not task.actions for observation in observations):
            raise ValueError("This task's actions change from turn to turn. Read turn.probabilities from rl.evaluate.")
        return np.exp([log_policy for log_policy, _ in self._choose(prompts)]).reshape(-1, len(task.actions))

    def _choose(self, prompts: Sequence[Prompt]) -> list[tuple[list[float], float]]:
        return self.model.choose([(p.ids, p.candidates) for p in prompts], self.temperature, self.scoring)


def _chosen(turn: Turn) -> int:
    """Its place among the candidates. Two names may have the same ids, so a plain index is trusted first."""
    plain = isinstance(turn.action, int) and turn.candidates[turn.action :][:1] == (turn.reply_ids,)
    return int(turn.action) if plain else turn.candidates.index(turn.reply_ids)
