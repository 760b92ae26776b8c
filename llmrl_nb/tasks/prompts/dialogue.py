"""The environment of a PromptTask: a prompt, the model's replies, and the results of its tool calls."""

import json
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from itertools import takewhile, zip_longest
from typing import Any

import gymnasium

from llmrl_nb.episodes import Episode
from llmrl_nb.messages import Message, text_of, with_calls
from llmrl_nb.tasks.base import WritingTask
from llmrl_nb.tasks.conversations import as_messages, call_id
from llmrl_nb.tasks.prompts.tools import Result, Tools

MOST_CALLS = 8  # in one reply
MALFORMED = Result("Error: ValueError: the call is malformed. Write it in the form that you were shown.", failed=True)


class DialogueTask(WritingTask):
    """Lays out a Dialogue's observations. An action is a reply's text, or its message if that holds more."""

    def conversation(self, observation: Any) -> tuple[list[Message], str]:
        messages = [*observation["prompt"], *observation["written"]]
        if messages[-1]["role"] == "assistant":  # a prefill
            return messages[:-1], messages[-1]["content"]
        return messages, ""

    def tools_for(self, observation: Any) -> str:
        return str(observation["tools"])

    def action_in(self, message: Message, observation: Any) -> Any:
        return message if "as_written" in message else message["content"]

    def name_of(self, action: Any) -> str:
        return text_of(action | {"as_written": ""}) if isinstance(action, dict) else str(action)


def opening(prompt: list[Message], tools_json: str = "") -> dict[str, Any]:
    """A Dialogue's first observation. `tools_json` describes the tools that are offered."""
    return {"prompt": prompt, "tools": tools_json, "written": [], "calls": 0, "failed_calls": 0}


class Recording:
    """The tool results of finished episodes. Episodes that wrote the same get theirs in the recorded order."""

    def __init__(self, episodes: Sequence[Episode]) -> None:
        self.sequels: dict[str, deque[tuple[list[str], int]]] = defaultdict(deque)  # by what was written before
        for episode in filter(lambda each: each.observation["written"], episodes):
            written = as_messages(episode.observation["written"])
            for length in range(1, len(written)):
                texts = [each["content"] for each in takewhile(lambda each: each["role"] == "tool", written[length:])]
                self.sequels[_key(episode.seed, written[:length])].append((texts, episode.observation["failed_calls"]))

    def results(self, seed: int, written: list[Message]) -> tuple[list[str], int]:
        """The texts that followed `written`, if any did, and how many calls failed in the whole episode."""
        sequels = self.sequels[_key(seed, written)]
        sequels.rotate(-1)
        return sequels[-1] if sequels else ([], 0)


def _key(seed: int, written: list[Message]) -> str:
    return json.dumps([seed, *map(text_of, written)])


class Dialogue(gymnasium.Env[Any, Any]):
    """A reply that calls tools gets their results and another turn. Any other is the last, as is turn `max_turns`."""

    def __init__(
        self, opening: Callable[[int], Any], tools: Tools, max_turns: int, recording: Recording | None = None
    ) -> None:
        self.opening = opening
        self.tools = tools
        self.max_turns = max_turns
        self.recording = recording

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self.start_seed = seed or 0
        self.seen = self.opening(self.start_seed)
        self.turns = 0
        return self.seen, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.turns += 1
        message = self._message(action)
        calls = message.get("tool_calls", [])
        written = [*self.seen["written"], message]
        is_last = self.turns >= self.max_turns or not (self.tools.functions and is_call(message))
        texts: list[str]
        if is_last:
            texts, failed_calls = [], self.seen["failed_calls"]
        elif self.recording:
            texts, failed_calls = self.recording.results(self.start_seed, written)
        else:
            results = [self.tools.carry_out(**call["function"]) for call in calls] or [MALFORMED]
            texts = [result.text for result in results]
            failed_calls = self.seen["failed_calls"] + sum(result.failed for result in results)
        for text, call in zip_longest(texts, calls[: len(texts)]):
            link = {"name": call["function"]["name"], "tool_call_id": call["id"]} if call else {}
            written.append({"role": "tool", **link, "content": text})
        self.seen = self.seen | {"written": written, "calls": self.seen["calls"] + len(texts)}
        self.seen["failed_calls"] = failed_calls
        return self.seen, 0.0, is_last, False, {}  # the reward comes in PromptTask.settle

    def _message(self, action: Any) -> Message:
        """A player with no model gives text, whose calls are read here."""
        message = dict(action) if isinstance(action, dict) else {"role": "assistant", "content": action}
        if self.seen["tools"]:
            message = with_calls(message)
        if "tool_calls" in message:
            numbered = enumerate(message["tool_calls"][:MOST_CALLS], start=self.seen["calls"])
            message["tool_calls"] = [{"id": call_id(number)} | call for number, call in numbered]
        return message


def is_call(message: Message) -> bool:
    return "tool_calls" in message or "malformed" in message
