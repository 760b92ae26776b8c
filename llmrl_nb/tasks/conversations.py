"""Chat messages in the forms that people write them: OpenAI's, ShareGPT's, and (role, text) pairs."""

import json
import re
import unicodedata
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

from llmrl_nb import digests
from llmrl_nb.checks import check_name, check_number
from llmrl_nb.messages import UNREADABLE, Message, as_call, text_of

ROLES = ("system", "user", "assistant", "tool")
OTHER_NAMES = {
    "developer": "system",
    "human": "user",
    **dict.fromkeys(("gpt", "chatgpt", "model", "bot", "function_call"), "assistant"),
    **dict.fromkeys(("function", "observation", "function_response"), "tool"),
}
IDLE_SPACE = re.compile(r" (?:(?!\w)|(?<!\w ))")  # any but one between two words, which tells "1 23" from "12 3"


def as_messages(given: Any, any_role: bool = False) -> list[Message]:
    """From text (one user message), one message, or a list of pairs or of dicts. Each call and its result get an id."""
    if isinstance(given, str):
        return [{"role": "user", "content": given}]
    if isinstance(given, Mapping) or _is_pair(given):
        given = [given]
    if not isinstance(given, Sequence) or not given:
        raise ValueError(f"expected text or a list of chat messages, not {given!r:.80}")
    messages = []
    for each in given:
        try:
            messages.append(_as_message(each))
        except UNREADABLE:
            raise ValueError(
                f"a chat message needs a role, text as its content, and JSON in any call, unlike {each!r:.80}"
            ) from None
        if not (any_role or messages[-1]["role"] in ROLES):
            check_name("role", messages[-1]["role"], ROLES)
        if "weight" in messages[-1]:
            check_number("weight", messages[-1]["weight"])
    _link_results_to_calls(messages)
    return messages


def as_conversation(given: Any) -> tuple[list[Message], str]:
    """What a `conversation` method returned: messages, with or without the start of the assistant's reply."""
    has_reply_start = isinstance(given, tuple | list) and len(given) == 2 and isinstance(given[1], str)
    messages, reply_start = given if has_reply_start and not _is_pair(given) else (given, "")
    return as_messages(messages, any_role=True), reply_start


def with_system_prompt(messages: list[Message], system_prompt: str) -> list[Message]:
    """Unless they have one of their own, which is not empty."""
    first, *rest = messages
    if not system_prompt or (first["role"] == "system" and first["content"]):
        return list(messages)
    return [{"role": "system", "content": system_prompt}, *(rest if first["role"] == "system" else messages)]


def shared_system_prompt(conversations: Sequence[list[Message]], otherwise: str) -> str:
    """The system message that they all begin with, if there is one."""
    texts = {first["content"] if first["role"] == "system" else "" for first, *_ in conversations}
    return texts.pop() if len(texts) == 1 else otherwise


def prompt_key(prompt: str | list[Message]) -> str:
    """A digest of text or messages that ignores case, spacing, Unicode form, and a system message beside others."""
    if not isinstance(prompt, str):
        others = " ".join(text_of(each) for each in prompt if each["role"] != "system")
        prompt = others.strip() or " ".join(map(text_of, prompt))
    words = unicodedata.normalize("NFKC", prompt).casefold().split()
    return digests.of_text(IDLE_SPACE.sub("", " ".join(words)))


def _is_pair(given: Any) -> bool:
    return isinstance(given, tuple | list) and len(given) == 2 and given[0] in ROLES and isinstance(given[1], str)


def _as_message(given: Any) -> Message:
    if isinstance(given, dict) and len(given) == 2 and given.get("role") in ROLES and type(given.get("content")) is str:
        return dict(given)  # as most are
    if isinstance(given, tuple | list):
        given = dict(zip(("role", "content"), given, strict=True))
    given = {key: value for key, value in given.items() if value is not None}  # as Parquet fills in
    role = (given.get("role") or given["from"]).strip().lower()
    content = given.get("content", given.get("value"))
    calls = given.get("tool_calls") or given.get("function_call") or []
    if role == "function_call":
        content, calls = "", json.loads(content)
    role = OTHER_NAMES.get(role, role)
    if role == "tool" and not isinstance(content, str) and '"text":' not in json.dumps(content):
        content = json.dumps(content, ensure_ascii=False)
    parts = content if isinstance(content, list) else [content or "" if calls else content]
    message = {"role": role, "content": "".join(part if isinstance(part, str) else part["text"] for part in parts)}
    if calls:
        message["tool_calls"] = [as_call(call) for call in ([calls] if isinstance(calls, Mapping) else calls)]
    if thought := given.get("reasoning_content") or given.get("reasoning") or given.get("thinking"):
        message["reasoning_content"] = thought.strip()
    return message | {key: given[key] for key in ("name", "tool_call_id", "weight", "as_written") if key in given}


def _link_results_to_calls(messages: list[Message]) -> None:
    unanswered: deque[dict[str, Any]] = deque()
    number = 0
    for message in messages:
        if message["role"] != "tool":
            unanswered = deque(message.get("tool_calls", ()))
            for call in unanswered:
                call.setdefault("id", call_id(number))
                number += 1
        elif unanswered:
            call = next((each for each in unanswered if each["id"] == message.get("tool_call_id")), unanswered[0])
            unanswered.remove(call)
            message |= {"name": call["function"]["name"], "tool_call_id": call["id"]}


def call_id(number: int) -> str:
    """Nine letters and digits, which Mistral's templates insist on."""
    return f"call{number:05d}"
