"""rl.finetune: supervised learning from examples, to teach a form of reply that RL could never stumble on."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from jinja2 import TemplateError

from llmrl_nb import digests
from llmrl_nb.agent import Agent
from llmrl_nb.agent.modes import Write
from llmrl_nb.checks import PromptTooLong, check_count, check_number
from llmrl_nb.episodes import Turn
from llmrl_nb.learning.supervised import WeightedExamples, imitate
from llmrl_nb.messages import Message
from llmrl_nb.model.chat import Chat
from llmrl_nb.model.templates import THOUGHT
from llmrl_nb.tasks import Task, WritingTask
from llmrl_nb.tasks.conversations import shared_system_prompt
from llmrl_nb.tasks.prompts.table import Prompts
from llmrl_nb.tasks.prompts.tools import Tools
from llmrl_nb.training.interrupts import all_or_nothing, explaining_a_stop

STOPPED = "Stopped. The agent is as it was before this fine-tuning, which the same call does from the beginning."


def finetune(
    agent: Agent,
    examples: Any,
    epochs: int = 1,
    lr: float | None = None,
    seed: int = 0,
    *,
    system_prompt: str = "",
    tools: Sequence[Callable[..., Any]] = (),
) -> list[float]:
    """Train `agent` in place to write the examples' replies, and return each step's loss in nats a token.

    `examples` is a table with the columns `prompt` and `reply`, or with `messages`, whose every assistant message is
    taught unless its `weight` is 0. Give the `system_prompt` and `tools` of the task that will follow. Or `examples`
    is that task itself, whose training rows are then taught, and none that it is scored on.

    A reference that is a dict or a list is taught as JSON. A reply is taught with thinking on if it has a thought.
    """
    if not (isinstance(agent, Agent) and agent.mode_for().writes):
        raise ValueError("finetune teaches written replies. Give it an rl.Agent(model, 'write').")
    check_count("epochs", epochs)
    check_number("lr", 1 if lr is None else lr)
    with explaining_a_stop(agent, lambda: STOPPED), all_or_nothing(agent):
        taught: frozenset[str] = frozenset()
        framing: dict[str, Any] = {}
        if isinstance(examples, Task):
            task = examples
            examples, taught, tools = task.examples(), task.training_prompts(), getattr(task, "tools", tools)
            framing = {name: getattr(task, name) for name in ("reply_tokens", "stop")}
        prompts = Prompts(examples, "the examples")
        if "input" in prompts.columns and "instruction" not in prompts.columns:
            warnings.warn("The `input` column is not taught. To add it, call the prompts `instruction`.", stacklevel=2)
        conversations = [prompts.example(index, system_prompt) for index in range(len(prompts.texts))]
        framing["system_prompt"] = shared_system_prompt(conversations, system_prompt)
        states = _states(agent, prompts, conversations, Tools(tools))
        token_ids = [(turn.prompt_ids, turn.reply_ids, weight) for state in states for turn, weight in state]
        call = f"epochs={epochs},lr={lr}", digests.of_text(repr((token_ids, seed)))
        past = agent.past
        if call in past.finetunings and past.digest_when_stopped == agent.model.weights_digest():
            print("The agent had this fine-tuning before its training was stopped, so it is not repeated.")
            return past.finetunings[call]

        past.finetunings.pop(call, None)  # or a stop in this repeat would pass for its end
        rng = np.random.default_rng(seed)
        order = [index for _ in range(epochs) for index in rng.permutation(len(states))]
        agent.model.train_top(None)
        agent.model.forget()  # so that the result does not depend, even in rounding, on what the model has read before
        losses = imitate(agent, [states[index] for index in order], whiten=False, lr=lr)
        agent.model.taught |= taught | prompts.taught_keys()
        agent.framing = framing
        past.finetunings[call] = losses
        return losses


def _states(agent: Agent, prompts: Prompts, conversations: list[list[Message]], tools: Tools) -> list[WeightedExamples]:
    """For each row, a turn for each of the assistant's messages that is taught."""
    chats = {thinking: replace(agent.chat, thinking=thinking) for thinking in (False, True)}
    states = []
    for index, messages in enumerate(conversations):
        try:
            states.append(list(_turns(agent, chats, messages, tools.as_json(prompts.tools.get(index, ())))))
        except PromptTooLong as error:
            raise PromptTooLong(f"{prompts.table.where(index)}: {error}") from None
        except TemplateError as error:
            raise ValueError(
                f"{prompts.table.where(index)}: the chat template refuses these messages. {error}"
            ) from None
        if not states[-1]:
            raise ValueError(
                f"{prompts.table.where(index)} teaches nothing: every reply's weight is 0. Delete the row."
            )
    return states


def _turns(
    agent: Agent, chats: dict[bool, Chat], messages: list[Message], tools_json: str
) -> Iterator[tuple[Turn, float]]:
    """A reply is taught with thinking on if it has a thought, so that it never follows an empty or an open one."""
    task = WritingTask()
    for place, message in enumerate(messages):
        if message["role"] != "assistant" or place == 0 or not message.get("weight", 1):
            continue
        earlier, prefill = messages[:place], ""
        if earlier[-1]["role"] == "assistant" and earlier[-1].get("weight") == 0:
            prefill = earlier.pop()["content"]
        chat = chats["reasoning_content" in message or bool(THOUGHT.match(prefill + message["content"]))]
        prompt = chat.prompt(earlier, prefill, (), tools_json)
        turn = Write(agent).example(task, None, prompt, prefill.removeprefix(prompt.prefill) + chat.write(message))
        agent.model.check_length(len(turn.prompt_ids) + len(turn.reply_ids))
        yield turn, float(message.get("weight", 1))
