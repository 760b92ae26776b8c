"""The ways to use a language model as a policy. Each mode acts, and scores what it did.

A *decision* is one thing that was sampled, and so one log-probability that training can move. In Choose a turn
is a single decision. In the other modes, each token of the reply is one.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray

from llmrl_nb.agent.prompts import split_reply
from llmrl_nb.episodes import Turn
from llmrl_nb.model.chat import Prompt, spaced
from llmrl_nb.model.replies import Reply
from llmrl_nb.model.scoring import Scores, entropy, score_choices, score_replies, token_values
from llmrl_nb.model.templates import OPEN_THOUGHT
from llmrl_nb.seeds import draw
from llmrl_nb.tasks.base import Task

if TYPE_CHECKING:
    from llmrl_nb.agent import Agent

DIRECT_TOKENS = 8  # room for an action's name
USUAL_THOUGHT_WORDS = 16
TOKENS_PER_WORD = 2
MARKER_AND_ACTION_TOKENS = 16
THOUGHT_SETTINGS = {"thought_words": None, "thought_prefill": None}  # with their defaults


class Mode:
    """What every mode has. It keeps no state, and reads its settings from the agent."""

    instruction: ClassVar[str] = ""  # ends the system prompt
    default_layout: ClassVar[str] = "transcript"
    writes: ClassVar[bool] = True  # whether it samples its reply token by token
    thinks: ClassVar[bool] = False  # whether a thought comes before the action
    ignores: ClassVar[dict[str, Any]] = {}  # the agent's settings that have no effect here, with their defaults

    def __init__(self, agent: "Agent") -> None:
        self.agent = agent

    def default_reply_tokens(self) -> int:
        return DIRECT_TOKENS

    def token_limit(self, task: Task) -> int:
        return self.agent.max_new_tokens

    def most_decisions(self, task: Task) -> int:
        """The most decisions that one turn can hold."""
        return self.token_limit(task)

    def room_for_reply(self, task: Task, prompt: Prompt) -> int:
        """How many tokens of the model's context must be left after `prompt`."""
        return self.token_limit(task)

    def prefill(self, task: Task) -> str:
        """The words that are written for the model, just before its reply."""
        return task.prefill

    def parse(self, task: Task, reply: str, observation: Any) -> Any:
        """The action in a written reply, or None."""
        return task.read(reply, observation)

    def act(
        self, task: Task, observations: Sequence[Any], prompts: Sequence[Prompt], seeds: Sequence[int], greedy: bool
    ) -> list[Turn]:
        raise NotImplementedError

    def score(self, turns: Sequence[Turn]) -> Scores:
        """The turns' decisions, from the token ids that were really used. Each tensor is [decisions]."""
        raise NotImplementedError

    def decision_values(self, turns: Sequence[Turn]) -> list[list[float]]:
        raise NotImplementedError

    def example(self, task: Task, observation: Any, prompt: Prompt, action: Any) -> Turn:
        """The turn in which the agent takes `action` with a well-formed reply, for it to imitate."""
        raise NotImplementedError


class Choose(Mode):
    """Scores each open action by its log-probability after the prompt, and samples one. No reply is invalid."""

    instruction = "Actions: {actions}."
    writes = False
    ignores: ClassVar = {**THOUGHT_SETTINGS, "reminder": None}

    def most_decisions(self, task: Task) -> int:
        return 1

    def room_for_reply(self, task: Task, prompt: Prompt) -> int:
        if not prompt.candidates:
            raise ValueError(f"{type(task).__name__} lists no actions to choose from. Use mode='direct' or 'reason'.")
        return max(map(len, prompt.candidates))

    def policies(self, prompts: Sequence[Prompt]) -> list[tuple[list[float], float]]:
        """For each prompt, the log-probability of each action, and the critic's value."""
        choices = [(prompt.ids, prompt.candidates) for prompt in prompts]
        return self.agent.model.choose(choices, self.agent.temperature, self.agent.scoring)

    def act(
        self, task: Task, observations: Sequence[Any], prompts: Sequence[Prompt], seeds: Sequence[int], greedy: bool
    ) -> list[Turn]:
        turns = []
        policies = self.policies(prompts)
        for observation, prompt, seed, (log_policy, value) in zip(observations, prompts, seeds, policies, strict=True):
            probabilities = tuple(map(math.exp, log_policy))
            index = draw(probabilities, seed, greedy)
            turn = self._turn(task, observation, prompt, index)
            turn.probabilities = probabilities
            turn.log_probs = (log_policy[index],)
            turn.value = value
            turns.append(turn)
        return turns

    def score(self, turns: Sequence[Turn]) -> Scores:
        agent = self.agent
        choices = [(turn.prompt_ids, turn.candidates) for turn in turns]
        log_policy, values = score_choices(agent.model, choices, agent.temperature, agent.scoring)  # [turns, actions]
        chosen = torch.tensor([_chosen_index(turn) for turn in turns], device=log_policy.device)
        log_probs = log_policy.gather(1, chosen[:, None])[:, 0]
        return Scores(log_probs, entropy(log_policy), values)

    def decision_values(self, turns: Sequence[Turn]) -> list[list[float]]:
        return [[turn.value] for turn in turns]

    def example(self, task: Task, observation: Any, prompt: Prompt, action: Any) -> Turn:
        index = list(task.choices(observation)).index(_action_name(task, observation, action))
        turn = self._turn(task, observation, prompt, index)
        turn.action = action
        turn.log_probs = (0.0,)
        return turn

    def _turn(self, task: Task, observation: Any, prompt: Prompt, index: int) -> Turn:
        name = task.choices(observation)[index]
        reply, reply_ids = spaced(prompt.text, name), prompt.candidates[index]
        return Turn(observation, task.action_of(name), prompt.text, reply, prompt.ids, reply_ids, prompt.candidates)


class Written(Mode):
    """What the modes that sample a reply token by token have in common."""

    def sampling_options(self, task: Task) -> dict[str, Any]:
        """Keywords for LanguageModel.sample."""
        return {}

    def act(
        self, task: Task, observations: Sequence[Any], prompts: Sequence[Prompt], seeds: Sequence[int], greedy: bool
    ) -> list[Turn]:
        agent = self.agent
        replies = agent.model.sample(
            [prompt.ids for prompt in prompts],
            max_new_tokens=self.token_limit(task),
            temperature=0.0 if greedy else agent.temperature,
            seed=seeds,
            **self.sampling_options(task),
            **agent.narrowing,
        )
        return [self.turn(task, *each) for each in zip(observations, prompts, replies, strict=True)]

    def turn(self, task: Task, observation: Any, prompt: Prompt, reply: Reply) -> Turn:
        action, thought = self.action_and_thought(task, observation, prompt, reply.text)
        return Turn(
            observation,
            action,
            prompt=prompt.text,
            reply=reply.text,
            prompt_ids=prompt.ids,
            reply_ids=tuple(reply.tokens),
            log_probs=tuple(reply.log_probs),
            value=reply.value,
            forced=tuple(reply.forced),
            cut_off=not reply.finished,
            thought=thought,
            pieces=self.agent.chat.pieces(reply.tokens),
        )

    def action_and_thought(self, task: Any, observation: Any, prompt: Prompt, reply: str) -> tuple[Any, str]:
        return self.parse(task, reply, observation), self.thought_in(reply)

    def thought_in(self, reply: str) -> str:
        return ""

    def score(self, turns: Sequence[Turn]) -> Scores:
        pairs = [(turn.prompt_ids, turn.reply_ids) for turn in turns]
        scores = score_replies(self.agent.model, pairs, self.agent.temperature)
        if not any(turn.forced for turn in turns):
            return scores
        decisions = places_of_decisions(turns)
        return Scores(*(per_token[decisions] for per_token in scores))

    def decision_values(self, turns: Sequence[Turn]) -> list[list[float]]:
        all_values = token_values(self.agent.model, [(turn.prompt_ids, turn.reply_ids) for turn in turns])
        return [np.delete(values, list(turn.forced)).tolist() for turn, values in zip(turns, all_values, strict=True)]

    def example(self, task: Task, observation: Any, prompt: Prompt, action: Any) -> Turn:
        text = self.well_formed_reply(task, observation, _action_name(task, observation, action))
        reply_ids = self.agent.chat.continuation(prompt.text, text) + self.agent.model.end_of_reply
        turn = Turn(observation, action, prompt.text, spaced(prompt.text, text), prompt.ids, reply_ids)
        turn.log_probs = (0.0,) * len(reply_ids)
        return turn

    def well_formed_reply(self, task: Task, observation: Any, action_name: str) -> str:
        return action_name


class Direct(Written):
    """Writes the action's name. The reply ends with its first line."""

    instruction = "Reply with one action and nothing else: {actions}."
    ignores: ClassVar = {**THOUGHT_SETTINGS, "scoring": "sum"}

    def sampling_options(self, task: Task) -> dict[str, Any]:
        return {"stop": ["\n"]}


class Reason(Written):
    """Writes a thought, then the agent's marker, then the action's name."""

    instruction = "Think {length}, then end with '{marker}' and one action: {actions}."
    default_layout = "chat"
    thinks = True
    ignores: ClassVar = {"scoring": "sum"}

    def default_reply_tokens(self) -> int:
        """Room for the thought, then the marker and the action."""
        thought_words = self.agent.thought_words or USUAL_THOUGHT_WORDS
        return thought_words * TOKENS_PER_WORD + MARKER_AND_ACTION_TOKENS

    def prefill(self, task: Task) -> str:
        return self.agent.thought_prefill or ""

    def parse(self, task: Task, reply: str, observation: Any) -> Any:
        _, answer = split_reply(reply, self.agent.marker)
        return None if answer is None else task.read(answer, observation)

    def thought_in(self, reply: str) -> str:
        thought, _ = split_reply(reply, self.agent.marker)
        return thought

    def well_formed_reply(self, task: Task, observation: Any, action_name: str) -> str:
        return f"{task.thought(observation)} {self.agent.marker} {action_name}"


class Write(Written):
    """Writes a whole reply, which is itself the action. The task is a WritingTask, and lays out its own prompt."""

    ignores: ClassVar = {"history": 0, **THOUGHT_SETTINGS, "reminder": None, "scoring": "sum"}

    def token_limit(self, task: Any) -> int:
        return self.agent.max_new_tokens if self.agent.has_token_limit else task.reply_tokens

    def sampling_options(self, task: Any) -> dict[str, Any]:
        return {"stop": task.stop_texts, "tool": (lambda _, so_far: task.tool(so_far)) if task.has_tool else None}

    def action_and_thought(self, task: Any, observation: Any, prompt: Prompt, reply: str) -> tuple[Any, str]:
        message = self.agent.chat.read(prompt, reply, task.tools_for(observation))
        return task.action_in(message, observation), message.get("reasoning_content", "")

    def example(self, task: Any, observation: Any, prompt: Prompt, action: Any) -> Turn:
        """`action` is the reply's text. It goes after the thought, if the prompt opens one and the text has none."""
        chat, model = self.agent.chat, self.agent.model
        text = f"\n</think>\n\n{action}" if OPEN_THOUGHT.search(prompt.text) and "</think>" not in action else action
        reply_ids = chat.encode(text) if chat.seq2seq else chat.encode_after(prompt.ids, text)
        forced = self._places_written_by_tool(task, reply_ids) if task.has_tool else ()
        if not (action.endswith(task.stop_texts) or set(reply_ids[-1:]) & set(model.stop_tokens)):
            reply_ids += model.end_of_reply
        turn = Turn(observation, action, prompt.text, text, prompt.ids, reply_ids, forced=forced)
        turn.log_probs = (0.0,) * (len(reply_ids) - len(forced))
        return turn

    def _places_written_by_tool(self, task: Any, reply_ids: Sequence[int]) -> tuple[int, ...]:
        places = []
        tool_writes_until = 0  # in characters
        for place in range(len(reply_ids)):
            reply_so_far = self.agent.model.tokenizer.decode(reply_ids[:place])
            tool_writes_until = max(tool_writes_until, len(reply_so_far) + len(task.tool(reply_so_far)))
            if len(reply_so_far) < tool_writes_until:
                places.append(place)
        return tuple(places)


def places_of_decisions(turns: Sequence[Turn]) -> NDArray[Any]:
    """Among all the turns' reply tokens in a row, the places of those that were sampled, and not written by a tool."""
    return np.flatnonzero([place not in turn.forced for turn in turns for place in range(len(turn.reply_ids))])


def _action_name(task: Task, observation: Any, action: Any) -> str:
    """A teacher's invalid reply has no action. Any name will do then, since that turn is given no weight."""
    return task.choices(observation)[0] if action is None else task.name_of(action)


def _chosen_index(turn: Turn) -> int:
    """The turn's place among its candidates. Two names may have the same ids, so the action is trusted first."""
    action = turn.action
    if isinstance(action, int) and action < len(turn.candidates) and turn.candidates[action] == turn.reply_ids:
        return action
    return turn.candidates.index(turn.reply_ids)
