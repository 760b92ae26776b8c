"""Chat messages in the forms that people write them, as (role, text) pairs."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

Message = tuple[str, str]
ROLES = ("system", "user", "assistant", "tool")


def as_messages(given: Any) -> list[Message]:
    """From text (one user message), one message, or a list of pairs or of dicts with a role and content."""
    if isinstance(given, str):
        return [("user", given)]
    if isinstance(given, Mapping) or _is_pair(given):
        given = [given]
    if not isinstance(given, Sequence) or not given:
        raise ValueError(f"expected text or a list of chat messages, not {given!r:.80}")
    return [_as_message(message) for message in given]


def as_conversation(given: Any) -> tuple[list[Message], str]:
    """What a `conversation` method returned: messages, with or without the start of the assistant's reply."""
    has_reply_start = isinstance(given, tuple | list) and len(given) == 2 and isinstance(given[1], str)
    if has_reply_start and not _is_pair(given):
        return as_messages(given[0]), given[1]
    return as_messages(given), ""


def tool_call_text(name: str, arguments: Any) -> str:
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments}, ensure_ascii=False)}\n</tool_call>"


def _is_pair(given: Any) -> bool:
    is_two_texts = isinstance(given, tuple | list) and len(given) == 2 and all(isinstance(each, str) for each in given)
    return is_two_texts and given[0] in ROLES


def _as_message(message: Any) -> Message:
    if isinstance(message, tuple | list) and len(message) == 2 and all(isinstance(each, str) for each in message):
        return message[0], message[1]
    if not (isinstance(message, Mapping) and isinstance(message.get("role"), str)):
        raise ValueError(f"a chat message needs a role and its content, unlike {message!r:.80}")
    content, calls = message.get("content"), [call.get("function", call) for call in message.get("tool_calls") or ()]
    if isinstance(content, list):  # of parts, as in [{"type": "text", "text": "Hello"}]
        content = "".join(part["text"] for part in content if part.get("text"))
    if not (isinstance(content, str) or (content is None and calls)):
        raise ValueError(f"a chat message's content must be text, unlike {message!r:.80}")
    texts = [content] if content else []
    for call in calls:
        arguments = call.get("arguments") or {}
        texts.append(tool_call_text(call["name"], json.loads(arguments) if isinstance(arguments, str) else arguments))
    return message["role"], "\n".join(texts)
