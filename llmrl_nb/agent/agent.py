"""The Agent: a language model, its settings, and the mode in which it acts."""

import warnings
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from llmrl_nb.agent.modes import Choose, Direct, Mode, Reason, Write
from llmrl_nb.agent.prompts import lay_out
from llmrl_nb.checks import PromptTooLong, as_flag, check_count, check_name, check_number
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.messages import text_of
from llmrl_nb.model import LanguageModel
from llmrl_nb.model.chat import Chat, Prompt
from llmrl_nb.model.export import export
from llmrl_nb.model.loading import is_seq2seq, load_tokenizer
from llmrl_nb.model.scoring import Scores
from llmrl_nb.seeds import derive
from llmrl_nb.tasks.base import Task, WritingTask
from llmrl_nb.tasks.conversations import as_messages, with_system_prompt
from llmrl_nb.tasks.prompts.dialogue import Dialogue, DialogueTask, is_call, opening
from llmrl_nb.tasks.prompts.tools import Tools

MODE_CLASSES: dict[str, type[Mode]] = {"choose": Choose, "direct": Direct, "reason": Reason, "write": Write}
MOST_TURNS_IN_A_REPLY = 16  # of `Agent.reply`, in case the model never stops calling tools
LAYOUTS = ("chat", "transcript", "numbered")


class _Default(int):
    """An argument's default, which `is` can tell from the same number given on purpose."""


USUAL_LAYERS = _Default(2)
WRITE_LAYERS = 12  # sampling takes most of the time of a written reply, so a deeper adapter costs little


@dataclass
class Past:
    """What has trained an agent, so that a call that is made again can carry on. The digests are of its weights."""

    last_run: Path | None = None
    digest_after_run: str | None = None
    digest_when_stopped: str | None = None  # as the last call that ended early left them
    finetunings: dict[tuple[str, str], list[float]] = field(default_factory=dict)  # losses, by recipe and digest


class TurnsWithMask(Protocol):
    """What scoring needs of a learning.batch.Batch."""

    turns: list[Turn]
    mask: Tensor


class Agent:
    """A language model as a policy, with an adapter and a value head of its own.

    `mode`: "choose" scores the task's actions and samples among them, "direct" writes the action, and
    "reason" writes a thought first. "write" is for a task whose action is the whole reply, such as a PromptTask.
    `history` is how many earlier turns the prompt shows. LoRA goes on the top `lora_layers` blocks (None: all of
    them; by default 2, or 12 in "write"), and `lora_rank=0` trains all weights.

    In "reason", the action follows the last `marker`, and `thought_words` asks for a thought of at most that
    length. `thought_prefill`, such as "Thought:", is written for the model before each reply, so that it does not skip
    the thought. A `reminder` opens the observation after an invalid reply.

    In "write", `thinking` turns a reasoning model's thought on. That is trained, and the answer alone is scored.

    `layout`: in "chat", each observation is a user message. In "transcript", the default unless the agent
    reasons, it is part of the assistant's own text, right before the action, where a small model can use it.
    "numbered" is GLAM's plain list, with no chat template, and the default for an encoder-decoder model.
    """

    def __init__(
        self,
        # A Hub name, a folder or an `rl.LanguageModel`.
        model: str | Path | LanguageModel = "HuggingFaceTB/SmolLM2-135M-Instruct",
        mode: str = "choose",  # `choose`, `direct`, `reason` or `write`.
        seed: int = 0,  # Sets the first adapter and value head.
        *,
        history: int = 0,  # How many earlier turns the prompt shows. The oldest go if they do not fit.
        scoring: str = "sum",  # In `choose`, an action's log-probability: its `sum`, or that per `token` or per `word`.
        temperature: float = 1.0,  # For sampling and training alike.
        # The longest reply. `None` is 8, or 48 in `reason`, or the task's own limit.
        max_new_tokens: int | None = None,
        # Observations are part of the model's own message (`transcript`), a user's messages (`chat`), or a plain list
        # (`numbered`). `None` is the first, but `chat` in `reason`, and `numbered` for an encoder-decoder.
        layout: str | None = None,
        # Ends the system prompt, with `{actions}`, `{marker}` and `{length}` filled in.
        instruction: str | None = None,
        marker: str = "Action:",  # In `reason`, the action is what follows the last of these.
        thought_words: int | None = None,  # Asks for a thought of at most so many words.
        thought_prefill: str | None = None,  # Text that begins each thought, and is not trained on.
        reminder: str | None = None,  # Text that opens the observation after an invalid reply.
        chat_template: str | None = None,  # `plain`, or Jinja text, for a model that has no template.
        thinking: bool = False,  # In `write`, whether a reasoning model thinks before it answers.
        lora_rank: int = 8,  # The adapter's rank. At 0, all weights are trained.
        lora_alpha: float = 16,  # The adapter's scale.
        lora_layers: int | None = USUAL_LAYERS,  # How many top blocks are adapted (12 in `write`). `None` is all.
        pretrained: bool = True,  # `False` makes all weights random but the word embeddings.
        gradient_checkpointing: bool = False,  # Saves memory, at the cost of one more forward pass.
        device: str = "auto",  # `auto` is CUDA, else MPS, else the CPU.
        # `auto` is `bfloat16` where that is native, else `float32`. `8bit` and `4bit` need bitsandbytes.
        dtype: str = "auto",
    ) -> None:
        check_name("mode", mode, MODE_CLASSES)
        check_name("scoring", scoring, ("sum", "token", "word"))
        check_name("layout", layout or "chat", LAYOUTS)
        check_count("seed", seed, least=0)
        check_count("history", history, least=0)
        check_count("lora_rank", lora_rank, least=0)
        check_count("lora_layers", lora_layers, optional=True)
        check_count("thought_words", thought_words, optional=True)
        check_count("max_new_tokens", max_new_tokens, optional=True)
        check_number("temperature", temperature, zero=False)
        check_number("lora_alpha", lora_alpha, zero=False)
        if not (isinstance(marker, str) and marker.strip()):
            raise ValueError(f"marker must be some text, such as 'final answer:', not {marker!r}.")
        if not isinstance(thought_prefill, str | None):
            raise ValueError(f"thought_prefill must be some text, such as 'Thought:', not {thought_prefill!r}.")
        thinking = as_flag("thinking", thinking)
        if thinking and mode != "write":
            raise ValueError("thinking=True is for mode='write'. For a thought before a game's action, use 'reason'.")
        pretrained = as_flag("pretrained", pretrained)
        self._checkpointing = as_flag("gradient_checkpointing", gradient_checkpointing)

        if lora_layers is USUAL_LAYERS:
            lora_layers = WRITE_LAYERS if mode == "write" else int(USUAL_LAYERS)
        self.mode = mode
        self.history = history
        self.scoring = scoring
        self.temperature = temperature
        self.marker = marker.strip()
        self.thought_words = thought_words
        trimmed_prefill = (thought_prefill or "").strip(" ")  # the reply brings its own space
        self.thought_prefill = trimmed_prefill or None
        self.reminder = reminder
        self.narrowing: dict[str, Any] = {}  # top_k and top_p, which only an evaluation sets
        self.has_token_limit = max_new_tokens is not None
        self.max_new_tokens = max_new_tokens or self.mode_for().default_reply_tokens()
        self.instruction = self._filled_in(self.mode_for().instruction if instruction is None else instruction)

        # The weights come last, so that a model without a chat template is refused before their download.
        if isinstance(model, LanguageModel):
            tokenizer, seq2seq = model.tokenizer, model.seq2seq
        else:
            tokenizer, seq2seq = load_tokenizer(model), is_seq2seq(model)
        self.layout = layout or ("numbered" if seq2seq else self.mode_for().default_layout)
        if self.thought_prefill and self.layout == "numbered":
            raise ValueError("The numbered layout has no place for a thought_prefill. Use layout='chat'.")
        self.chat = Chat(tokenizer, chat_template, self.layout == "numbered", seq2seq, thinking)
        if not isinstance(model, LanguageModel):
            model = LanguageModel(model, device, dtype, pretrained=pretrained)
        elif model.pretrained and not pretrained:
            raise ValueError("This LanguageModel is already loaded. Pass pretrained=False to it, or give its name.")

        self._fixed_settings: dict[str, Any] = {
            "seed": seed,
            "chat_template": chat_template,
            "thinking": thinking,
            "pretrained": model.pretrained,
            "lora_rank": lora_rank,
            "lora_alpha": lora_alpha,
            "lora_layers": lora_layers,
        }
        self.model = model
        self.start_afresh()
        if (end_of_turn := self.chat.end_of_turn()) is not None and end_of_turn not in self.model.stop_tokens:
            self.model.stop_tokens = [end_of_turn, *self.model.stop_tokens]

    def _filled_in(self, instruction: str) -> str:
        length = f"in at most {self.thought_words} words" if self.thought_words else "briefly"
        return instruction.replace("{length}", length).replace("{marker}", self.marker)

    def start_afresh(self) -> None:
        """Take a new adapter and value head, the same ones that this agent was created with."""
        fixed = self._fixed_settings
        self.model = self.model.trainable(fixed["lora_rank"], fixed["lora_alpha"], fixed["lora_layers"], fixed["seed"])
        self.model.checkpointing = self._checkpointing
        self.past = Past()
        self.framing: dict[str, Any] = {}  # the system_prompt, reply_tokens and stop of its last training

    def use_prompt_format(self, number: int) -> None:
        """Lay prompts out as the run that trained this agent did. See model/chat.py."""
        self.chat = replace(self.chat, format=number)

    def export(self, folder: str | Path, overwrite: bool = False) -> Path:
        """Write the model with its adapter merged in, and its tokenizer, for transformers, vLLM or llama.cpp.

        Its greedy replies are the agent's, within rounding. transformers takes three things from its caller alone:
        `tools`, `stop_strings`, and `sanitize_control_tokens=True`, which keeps a special token in a message as text.
        """
        path = Path(folder).expanduser()
        task = DialogueTask(**self.framing)
        sampling = {"temperature": float(self.temperature), "max_new_tokens": Write(self).token_limit(task)}
        export(self.model, path, self.chat, overwrite, task.system_prompt, **sampling)
        return path

    def reply(
        self,
        prompt: Any,
        greedy: bool = False,
        seed: int = 0,
        *,
        tools: Sequence[Callable[..., Any]] = (),
        **framing: Any,
    ) -> str:
        """The answer to a text or to a list of messages, without any thought. Calls to `tools` are run on the way.

        The `system_prompt`, `reply_tokens` and `stop` are those of the agent's last training, unless they are given.
        """
        check_count("seed", seed, least=0)
        agent = copy(self)
        agent.has_token_limit &= "reply_tokens" not in framing
        task, mode, offered = DialogueTask(**self.framing | framing), Write(agent), Tools(tools)
        first = opening(with_system_prompt(as_messages(prompt), task.system_prompt), offered.as_json())
        dialogue = Dialogue(lambda _: first, offered, MOST_TURNS_IN_A_REPLY)
        seen, _ = dialogue.reset()
        is_over = False
        while not is_over:
            asked = self._prompt(mode, task, Episode(seed, observation=seen))
            (turn,) = mode.act(task, [seen], [asked], [derive(seed, dialogue.turns)], as_flag("greedy", greedy))
            seen, _, is_over, _, _ = dialogue.step(turn.action)
        last = seen["written"][-1]
        return text_of(last) if is_call(last) else str(last["content"])

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that build this agent again."""
        return {
            "model": self.model.name,
            "dtype": self.model.quantised or str(self.model.dtype).removeprefix("torch."),
            "mode": self.mode,
            "history": self.history,
            "scoring": self.scoring,
            "temperature": self.temperature,
            "max_new_tokens": self.max_new_tokens,
            "layout": self.layout,
            "instruction": self.instruction,
            "marker": self.marker,
            "thought_words": self.thought_words,
            "thought_prefill": self.thought_prefill,
            "reminder": self.reminder,
            **self._fixed_settings,
        }

    def __repr__(self) -> str:
        return f"Agent({self.model.name!r}, {self.mode!r})"

    def mode_for(self, task: Task | None = None) -> Mode:
        """The object that acts and scores. In a WritingTask, "direct" and "reason" both write the whole reply."""
        mode_class = MODE_CLASSES[self.mode]
        if mode_class.writes and isinstance(task, WritingTask):
            return Write(self)
        return mode_class(self)

    def check_mode(self, task: Task) -> None:
        if self.mode not in task.usable_modes:
            raise ValueError(
                f"{type(task).__name__} cannot be played in the mode {self.mode!r}. Make the agent with one of "
                f"{', '.join(task.usable_modes)}, as in rl.Agent(model, {task.usable_modes[-1]!r})."
            )

    def warn_of_ignored_settings(self, task: Task) -> None:
        ignored = self.mode_for(task).ignores
        if isinstance(task, WritingTask) and self.instruction:  # such a task writes its own prompt
            ignored = ignored | {"instruction": self._filled_in(self.mode_for().instruction)}
        for name, default in ignored.items():
            if getattr(self, name) != default:
                where = f"in {self.mode} mode on {type(task).__name__}"
                warnings.warn(f"The agent's {name} has no effect {where}. Leave it out.", stacklevel=3)

    def token_limit(self, task: Task) -> int:
        return self.mode_for(task).token_limit(task)

    def prompt(self, task: Task, episode: Episode) -> Prompt:
        """The next turn's prompt. If it is too long the oldest turns go, never the system prompt or the goal."""
        return self._prompt(self.mode_for(task), task, episode)

    def _prompt(self, mode: Mode, task: Task, episode: Episode) -> Prompt:
        action_names = tuple(task.choices(episode.observation))
        tools_json = task.tools_for(episode.observation) if isinstance(task, WritingTask) else ""
        turns_shown = min(self.history, len(episode.turns))
        while True:
            messages, reply_start = lay_out(mode, task, episode, turns_shown)
            prompt = self.chat.prompt(messages, reply_start, action_names, tools_json)
            tokens_needed = len(prompt.ids) + mode.room_for_reply(task, prompt)
            if tokens_needed <= self.model.context or turns_shown == 0:
                self.model.check_length(tokens_needed)
                return prompt
            turns_shown -= 1

    def prompts_that_fit(self, task: Task, episodes: Sequence[Episode]) -> dict[int, Prompt]:
        """The episodes' next prompts by their index, without those that the model's context cannot hold."""
        mode = self.mode_for(task)
        prompts = {}
        for index, episode in enumerate(episodes):
            try:
                prompts[index] = self._prompt(mode, task, episode)
            except PromptTooLong as error:
                warnings.warn(f"An episode is cut off, and counted in overlong_prompts. {error}", stacklevel=1)
        return prompts

    def act(self, task: Task, episodes: Sequence[Episode], greedy: bool = False) -> list[Turn]:
        """The next turn of each episode. A prompt that is too long for the model gets an unanswered turn."""
        self.check_mode(task)
        prompts = self.prompts_that_fit(task, episodes)
        answerable = [episodes[index] for index in prompts]
        observations = [episode.observation for episode in answerable]
        seeds = [derive(episode.seed, episode.number, len(episode.turns)) for episode in answerable]
        answers = iter(self.mode_for(task).act(task, observations, list(prompts.values()), seeds, greedy))
        return [
            next(answers) if index in prompts else Turn(episode.observation, None, cut_off=True)
            for index, episode in enumerate(episodes)
        ]

    def parse(self, task: Task, reply: str, observation: Any = None) -> Any:
        """The action in a written reply, or None. Nothing is guessed."""
        return self.mode_for(task).parse(task, reply, observation)

    def score(self, turns: Sequence[Turn]) -> Scores:
        """The turns' decisions under the present weights, with gradients. Each tensor is [decisions]."""
        return self.mode_for().score(turns)

    def score_batch(self, batch: TurnsWithMask) -> Scores:
        """As `score`, but each tensor is [turns, tokens], and 0 wherever the batch's mask is False."""
        mask = batch.mask
        return Scores(*(flat.new_zeros(mask.shape).masked_scatter(mask, flat) for flat in self.score(batch.turns)))

    @torch.no_grad()
    def log_probs(self, turns: Sequence[Turn], prompts: Sequence[str] | None = None) -> list[Tensor]:
        """For each recorded turn, a tensor of its decisions' log-probabilities under this agent.

        Any agent with the same tokenizer and mode may have played them. `prompts` has a text to take the place of each
        `turn.prompt`, such as that text with one word changed.
        """
        if not all(self.chat.reads_as(turn.prompt_ids, turn.prompt) for turn in turns if turn.prompt):
            raise ValueError(f"These turns were played with another tokenizer than that of {self.model.name}.")
        if prompts is not None:
            pairs = zip(turns, prompts, strict=True)
            turns = [replace(turn, prompt_ids=self.chat.encode_prompt(prompt)) for turn, prompt in pairs]
        return list(self.score(turns).log_probs.split([len(turn.log_probs) for turn in turns]))

    def decision_values(self, turns: Sequence[Turn]) -> list[list[float]]:
        """For each turn, the critic's estimate just before each decision. The first is the state's own."""
        return self.mode_for().decision_values(turns)

    def values(self, task: Task, episodes: Sequence[Episode]) -> list[float]:
        """The critic's estimate of where each episode stands, or 0 where the prompt is too long to be read."""
        prompts = self.prompts_that_fit(task, episodes)
        estimates = iter(self.model.values([prompt.ids for prompt in prompts.values()]))
        return [next(estimates) if index in prompts else 0.0 for index in range(len(episodes))]

    def parameters(self) -> list[Tensor]:
        """The weights that training moves, for an optimiser of your own."""
        return list(self.model.weights.values())

    def action_probabilities(self, task: Task, observations: Sequence[Any]) -> NDArray[Any]:
        """[observations, actions]: the policy in choose mode, with no history."""
        mode = self.mode_for(task)
        if not isinstance(mode, Choose):
            raise ValueError(f"action_probabilities needs mode='choose'. In {self.mode} mode, use rl.evaluate.")
        prompts = [self.prompt(task, Episode(0, observation=observation)) for observation in observations]
        if any(task.choices(observation) is not task.actions for observation in observations):
            raise ValueError("This task's actions change from turn to turn. Read turn.probabilities from rl.evaluate.")
        self.model.expire()  # an edit through `.data` leaves no trace, so trust nothing that was cached
        log_policies = [log_policy for log_policy, _ in mode.policies(prompts)]
        return np.exp(log_policies).reshape(-1, len(task.actions))
